"""Files that people edit read the same however an editor saved them, and in any locale."""

import json
import os
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file
from support.helpers import BRIEF, SOURCE, decode, gaussian, report, run, snapshot, tool

BOM = "\ufeff"
SAVINGS = {
    "a byte order mark": lambda text: BOM + text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "tabs": lambda text: text.replace("  ", "\t"),
    "spaces around lines": lambda text: "\n \n" + text.replace("\n", " \t\n\n  "),
    "no final newline": str.rstrip,
    "all that Notepad does": lambda text: BOM + text.rstrip().replace("\n", "\r\n"),
}
JSON_SAVINGS = {
    **SAVINGS,
    "one line": lambda text: json.dumps(json.loads(text), separators=(",", ":")),
    "sorted members": lambda text: json.dumps(json.loads(text), sort_keys=True, indent=4),
}
WIDE_ENCODINGS = ("utf-16", "utf-16-le", "utf-16-be")

# Two tensors, which are not in the alphabet's order, and which Turkish would case otherwise.
MODEL = {"wIde": gaussian(32, 64), "thin.größe": gaussian(32, 64, seed=1)}
JOB = ("--tensor", "m.npz", *BRIEF)
OVERRIDES = "# budgets\nwIde  max-error=0.001  # so f16\n*.größe  format=int4  activations=float\n"


@pytest.fixture(autouse=True)
def _model(_isolated):
    np.savez("m.npz", **MODEL)


def each_saving(name, savings):
    """Writes the file again in each way, and yields that way's name."""
    text = Path(name).read_text("utf-8")
    for way, save in savings.items():
        Path(name).write_bytes(save(text).encode())
        yield way
    Path(name).write_text(text, "utf-8")


def assert_wide_text_is_refused(name, *command):
    text = Path(name).read_text("utf-8")
    for encoding in WIDE_ENCODINGS:
        Path(name).write_bytes(text.encode(encoding))
        message = tool(*command, status=2).stderr
        assert Path(name).name in message
        assert "UTF-16 does; save it as UTF-8" in message
        assert Path(name).read_bytes() == text.encode(encoding)


def test_overrides():
    Path("overrides").write_text(OVERRIDES, "utf-8")
    command = ("gen", "--tensor", "m.npz", "--weights-only", "--overrides", "overrides")
    for way in each_saving("overrides", SAVINGS):
        got = [(tensor["format"], tensor["activations"]) for tensor in report(*command)["tensors"]]
        assert got == [("f16", "float"), ("int4", "float")], way
    assert_wide_text_is_refused("overrides", *command)


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_a_decimal_comma_is_refused_at_its_line(ending):
    Path("overrides").write_bytes(ending.join(["# first", "", "* max-error=0,05"]).encode())
    message = tool("gen", *JOB, "--overrides", "overrides", status=2).stderr
    assert "overrides:3: '0,05' is not a number" in message


def test_a_pipe_is_not_taken_for_an_empty_file():
    done = tool("gen", *JOB, "--overrides", "/dev/stdin", input=OVERRIDES, status=2)
    assert "a pipe" in done.stderr


def test_lock_file():
    command = ("gen", *JOB, "--lock", "m.lock")
    tool(*command)
    for way in each_saving("m.lock", JSON_SAVINGS):
        saved = Path("m.lock").read_bytes()
        (kernel,) = report(*command)["tensors"][0]["kernels"]
        assert kernel["locked"], way
        assert Path("m.lock").read_bytes() == saved, way
    assert_wide_text_is_refused("m.lock", *command)


def test_a_lock_file_keeps_members_that_this_release_does_not_know():
    command = ("gen", *JOB, "--lock", "m.lock")
    tool(*command)
    lock = json.loads(Path("m.lock").read_text("utf-8"))
    (device,) = lock["devices"].values()
    for entry in (lock, *lock["tensors"].values()):
        entry["later"] = {"member": 1}
    del lock["tensors"]["wIde"]["calibration"]
    Path("m.lock").write_text(json.dumps(lock))
    assert not report(*command)["lock"]["changed"]

    for entry in (device, device["setting"], device["bundle"], *device["winners"].values()):
        entry["later"] = 1
    Path("m.lock").write_text(json.dumps(lock))
    tool(*command, "--locked")

    np.savez("m.npz", **{**MODEL, "wIde": gaussian(32, 64, seed=2)})
    tool(*command)
    lock = json.loads(Path("m.lock").read_text("utf-8"))
    assert ["later" in entry for entry in (lock, *lock["tensors"].values())] == [True, False, True]


def test_baseline():
    earlier = report("gen", *JOB)
    for entry in (earlier, earlier["tensors"][0], earlier["tensors"][0]["kernels"][0]):
        entry["later"] = {"member": 1}
    Path("base.json").write_text(json.dumps(earlier, indent=2, ensure_ascii=False), "utf-8")
    command = ("gen", *JOB, "--baseline", "base.json", "--speed-tolerance", "off")
    expected = [tensor["weight_error"] for tensor in earlier["tensors"]]
    for way in each_saving("base.json", JSON_SAVINGS):
        compared = report(*command)["baseline"]["comparisons"]
        assert [c["baseline"] for c in compared if c["measure"] == "weight_error"] == expected, way
    assert_wide_text_is_refused("base.json", *command)


def write_adapter():
    """A sharded LoRA adapter: its index says where the factors are, and its config their scale."""
    Path("model").mkdir()
    factors = {"q.lora_A.weight": gaussian(2, 64), "q.lora_B.weight": gaussian(32, 2, seed=1)}
    shards = {name: f"{i}.safetensors" for i, name in enumerate(factors)}
    for name, shard in shards.items():
        save_file({name: factors[name]}, f"model/{shard}")
    files = {
        "model.safetensors.index.json": {"metadata": {}, "weight_map": shards},
        "adapter_config.json": {"peft_type": "LORA", "r": 2, "lora_alpha": 0.5},
    }
    for name, content in files.items():
        Path("model", name).write_text(json.dumps(content, indent=2) + "\n")
    return 0.25 * factors["q.lora_B.weight"] @ factors["q.lora_A.weight"]


@pytest.mark.parametrize("name", ["model.safetensors.index.json", "adapter_config.json"])
def test_config_and_index(name):
    largest = np.linalg.norm(write_adapter(), 2)
    for way in each_saving(f"model/{name}", JSON_SAVINGS):
        (tensor,) = report("probe", "model")["tensors"]
        assert tensor["sigma_max"] == pytest.approx(largest, rel=1e-2), way


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_an_index_in_utf_16_is_refused(encoding):
    write_adapter()
    index = Path("model/model.safetensors.index.json")
    index.write_text(BOM + index.read_text(), encoding)
    assert "UTF-16; save it as UTF-8" in tool("probe", "model", status=2).stderr


def test_a_config_in_utf_16_is_refused():
    write_adapter()
    assert_wide_text_is_refused("model/adapter_config.json", "probe", "model")


@pytest.fixture(scope="session")
def foreign(tmp_path_factory):
    """An environment with Turkish case rules and a decimal comma, whose tools speak Italian."""
    if not shutil.which("localedef") or not Path("/usr/share/i18n/locales/tr_TR").exists():
        pytest.skip("there are no locale sources; Debian and Ubuntu: apt install locales")
    folder = tmp_path_factory.mktemp("locales")
    # In this character set the dotless i is one byte, so that tolower() gives it for I.
    run("localedef", "-i", "tr_TR", "-f", "ISO-8859-9", folder / "tr_TR")
    settings = {"LOCPATH": str(folder), "LC_ALL": "tr_TR", "LANGUAGE": "it"}
    assert run("locale", "decimal_point", env={**os.environ, **settings}).stdout == ",\n"
    return settings


def test_the_programs_do_the_same_in_another_locale(foreign):
    Path("overrides").write_text(OVERRIDES.replace("0.001", "0.02"), "utf-8")
    job = (*JOB, "--overrides", "overrides", "--name", "wI*", "--lock", "m.lock")
    Path("base.json").write_text(tool("gen", *job, "--json").stdout)
    again = ("--locked", "--baseline", "base.json", "--speed-tolerance", "off", "-o", "again")
    done = tool("gen", *job, *again, env={**os.environ, **foreign})
    assert snapshot("again") == snapshot("m.opscope")
    assert re.search(r"\d\.\d\d bits per weight", done.stdout)


def test_the_libraries_do_the_same_in_a_program_that_sets_its_locale(foreign):
    tool("gen", *JOB, "--name", "wIde", "--format", "int4-g32z", "-o", "model.opscope")
    Path("locale.c").write_text(
        "#include <locale.h>\n#include <stdlib.h>\n"
        "__attribute__((constructor)) static void localize(void) {\n"
        '    if (!setlocale(LC_ALL, "")) abort();\n}\n'
    )
    libraries = [f"model.opscope/lib/libopscope{end}.a" for end in ("-model", "-pack", "")]
    sources = (SOURCE / "examples/packing.c", "locale.c", "-Imodel.opscope/include")
    run("cc", *sources, *libraries, "-lm")
    # Only weights that this format holds are within the example's budget.
    weights = decode(bundle="model.opscope")
    weights.tofile("w.raw")
    with Path("w.raw").open("rb") as source:
        sums = run("./a.out", *weights.shape, stdin=source, env={**os.environ, **foreign}).stdout
    assert "." not in sums
    got = np.array(sums.replace(",", ".").split(), float)
    np.testing.assert_allclose(got, weights.sum(1), atol=1e-3)
