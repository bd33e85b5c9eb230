"""Tensors' names and paths stay data wherever they go, and those that differ stay apart."""

import json
import os
import re
import shutil
import struct
import xml.etree.ElementTree as ET
from pathlib import Path

import numpy as np
import pytest
from support.gpus import HAS_CUDA
from support.helpers import (
    BRIEF,
    SOURCE,
    decode,
    gaussian,
    multiply,
    report,
    run,
    snapshot,
    tool,
    write_bin,
)
from support.lavapipe import IS_BUILT, UNVERIFIED, lavapipe, no_driver
from support.reports import FILES, read_files, rows

# Whatever runs one of these as a command leaves a file called "ran".
HAZARDS = [
    "a\"b'c",
    "*/ x /*",
    "??/",
    "back\\slash\\",
    "two\nlines",
    "../../up",
    "<script>x</script>]]>&amp;",
    "$(touch ran)`touch ran`",
    "${HOME}$HOME",
    "a;touch ran",
    "#a b|c",
    "-rf",
    "@options",
    "@NAME@%s%n",
    "a:b=c,d",
    "\x1b[2J\x9b2J\u202e\r",
    "größe 重み",
    os.fsdecode(b"caf\xe9 \xc3\xa9"),
]
LOOK_ALIKE = ["a.b", "a_b", "a-b", "a b", "A.b", "a?b", "a*", "a[.]b"]
WEIGHTS = gaussian(20, 70)
TARGETS = {"cpu": "portable"} | ({"cuda": "sm_80"} if HAS_CUDA else {})
TARGETS |= {"vulkan": "core"} if IS_BUILT else {}
EVERY_TARGET = ("--target", ",".join(TARGETS), "--arch", ",".join(TARGETS.values()))
CONTROLS = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]")


@pytest.fixture(autouse=True)
def _nothing_ran(_isolated):
    yield
    assert not list(Path().rglob("ran"))


def in_json(name):
    return os.fsencode(name).decode(errors="backslashreplace")


def in_reports(name):
    def spell(match):
        code = ord(match[0])
        return f"\\x{code:02x}" if code < 0x80 else f"\\u{code:04x}"

    return CONTROLS.sub(spell, in_json(name)).replace("\n", "\\x0a")


def write_model(path, names):
    """As GGUF, whose names may be any bytes. Tensor i is i + 1 times WEIGHTS."""
    content = b"GGUF" + struct.pack("<IQQ", 3, len(names), 0)
    for i, name in enumerate(map(os.fsencode, names)):
        content += struct.pack("<Q", len(name)) + name
        content += struct.pack("<IQQIQ", 2, *WEIGHTS.shape[::-1], 0, i * WEIGHTS.nbytes)
    content += bytes(-len(content) % 32)
    Path(path).write_bytes(content + b"".join((WEIGHTS * (i + 1)).data for i in range(len(names))))
    return path


def test_names_reach_no_source_and_come_back_from_every_file():
    names = HAZARDS + LOOK_ALIKE
    job = ("--format", "f32", "--io-type", "f32", *BRIEF, "--bundle-name", "model")
    job += EVERY_TARGET + UNVERIFIED
    odd = ("--tensor", write_model("odd.gguf", names), *job, "--lock", "m.lock")
    result = report("gen", *odd, *FILES, env=no_driver())
    tool("gen", "--tensor", write_model("plain.gguf", ["w"]), *job, env=no_driver())

    # C, CUDA, GLSL, headers, libraries, pkg-config and CMake files, and the names of them all.
    ours, plain = snapshot("odd.opscope"), snapshot("plain.opscope")
    assert set(ours) == set(plain)
    assert {name for name in ours if ours[name] != plain[name]} == {"weights.opw", "manifest.json"}

    spelled = [in_json(name) for name in names]
    assert [tensor["name"] for tensor in result["tensors"]] == spelled
    assert [tensor["name"] for tensor in json.loads(ours["manifest.json"])["tensors"]] == spelled
    assert list(json.loads(Path("m.lock").read_bytes())["tensors"]) == spelled

    junit, markdown, page = read_files()
    cases = {case.get("name") for case in junit.iter("testcase")}
    cells = {cell for row in rows(page) for cell in row}
    for name in names:
        assert f"{in_reports(name)} (M = 4)" in cases
        assert in_reports(name) in cells
    assert not CONTROLS.search(markdown)

    Path("base.json").write_text(json.dumps(result))
    checks = ("--locked", "--baseline", "base.json", "--speed-tolerance", "off")
    done = tool("gen", *odd, *checks, "--explain", "-v", env=no_driver())
    assert "größe 重み" in done.stdout
    assert not CONTROLS.search(done.stdout + done.stderr)

    x = gaussian(2, 70, seed=1)
    for target in TARGETS:  # all find their tensors in one way, so a GPU need only find some
        for name in names if target == "cpu" else HAZARDS[-1:]:
            chosen = (f"--name={name}", "--target", target)
            y = multiply(x, *chosen, bundle="odd.opscope", env=lavapipe())
            expected = (names.index(name) + 1) * x @ WEIGHTS.T
            np.testing.assert_allclose(y, expected, atol=1e-3, err_msg=ascii(name))


def test_names_that_json_would_spell_alike_are_refused_where_it_is_their_key():
    model = write_model("m.gguf", [os.fsdecode(b"a\xff"), "a\\xff"])
    done = tool("gen", "--tensor", model, *BRIEF, "--lock", "m.lock", status=2)
    assert "rename either" in done.stderr
    assert not Path("m.lock").exists()


def link_as_told(hint, folder):
    """Runs the printed command in a shell, on a program with the printed header and symbol."""
    header, symbol, command = re.search(
        r"include (\S+), pass &(\w+) to opscope_open, and:\n(.*)", hint, re.DOTALL
    ).groups()
    source = (SOURCE / "examples/linear.c").read_text()
    Path("main.c").write_text(
        source.replace("opscope-model.h", header).replace("model_kernels", symbol)
    )
    run("sh", "-c", command)
    sums = run("./a.out", f"./{folder}/weights.opw").stdout.split()
    np.testing.assert_allclose(np.array(sums, float), WEIGHTS.sum(1), atol=1e-3)


# The hazards that a file's name can have, a few at a time, and those that matter alone or in front.
STEMS = [
    "a\"b'c *?? back\\slash\\",
    "two\nlines<script>#|&",
    "$(touch ran)`touch ran`;${HOME}",
    "$LIB ${ORIGIN}",
    "\x1b[2J\x9b\u202e\rgröße@NAME@%s%n",
    "-rf",
    "@options",
    "a:b",
    "7b-0.5B+c,d@e",
]


@pytest.mark.full
@pytest.mark.parametrize("stem", STEMS, ids=ascii)
def test_any_file_name_gives_a_bundle_that_links_as_the_hint_says(stem):
    write_bin(f"{stem}.bin", WEIGHTS)
    done = tool("gen", "--tensor", f"{stem}.bin", "--format", "f32", "--arch", "portable", *BRIEF)
    assert not CONTROLS.search(done.stdout + done.stderr)
    link_as_told(done.stdout, f"{stem}.opscope")
    np.testing.assert_array_equal(decode("--name", stem, bundle=f"./{stem}.opscope"), WEIGHTS)


def test_every_path_may_be_odd():
    top = Path("-" + "".join(HAZARDS).replace("/", ""))
    for folder in ("tmp", "cache", "templates/c"):
        (top / folder).mkdir(parents=True, mode=0o700)
    (top / "cache/objects").symlink_to(Path("cache/objects").resolve())
    shutil.copyfile(SOURCE / "templates/c/gemm.c", top / "templates/c/gemm.c")
    np.savez_compressed(top / "in.npz", w=WEIGHTS)
    np.save(top / "x.npy", gaussian(8, 70))
    (top / "overrides").write_text("w format=f32")
    files = {
        "tensor": "in.npz",
        "output": "deep/../model.opscope",
        "cache-dir": "cache",
        "template-dir": "templates",
        "overrides": "overrides",
        "calibration": "x.npy",
        "lock": "m.lock",
        "junit": "r.xml",
        "markdown": "r.md",
        "html": "r.html",
    }
    job = [word for option, name in files.items() for word in (f"--{option}", top / name)]
    job += EVERY_TARGET
    settings = {**lavapipe(), "TMPDIR": str(top.resolve() / "tmp")}
    result = report("gen", *job, "--io-type", "f32", *BRIEF, env=settings)
    assert result["bundle"]["path"] == in_json(top / files["output"])
    assert {path.name for path in Path().iterdir()} == {top.name, "cache"}
    assert not any((top / "tmp").iterdir())
    assert ET.parse(top / "r.xml").getroot().get("errors") == "0"
    assert "<script" not in (top / "r.html").read_text("utf-8")
    assert not any(b"touch ran" in content for content in snapshot(top / "model.opscope").values())
    for target in TARGETS:
        tool("run", "--verify", "--target", target, "--", top / "model.opscope", env=settings)
    assert tool("cache", "list", "--cache-dir", top / "cache").stdout


@pytest.mark.parametrize("name", [*HAZARDS[:11], *HAZARDS[12:], "x" * 73], ids=ascii)
def test_a_bundle_name_that_is_not_safe_everywhere_is_refused(name):
    write_bin("w.bin", WEIGHTS)
    done = tool("gen", "--tensor", "w.bin", "--bundle-name", name, "--json", status=2)
    assert "letters, digits" in json.loads(done.stdout)["error"]
    assert not CONTROLS.search(done.stderr)


def test_bundles_whose_names_look_alike_share_a_program():
    stems = ["a_b", "a-b", "a.b", "a b", "a+b", "7b", "_7b", "-" * 72]
    job = ("--tensor", write_bin("w.bin", WEIGHTS), *BRIEF, "--format", "f32", "--arch", "portable")
    bundles = [report("gen", *job, "-o", f"größe <1>/{stem}.opscope")["bundle"] for stem in stems]
    symbols = [bundle["symbol"] for bundle in bundles]
    assert symbols[:3] == ["a_b_kernels", "a_b_kernels_h", "a_b_kernels_d"]
    assert len(set(symbols)) == len({bundle["name"] for bundle in bundles}) == len(stems)

    packages = [f"opscope-{bundle['name']}" for bundle in bundles]
    calls = [f'serves(&{bundle["symbol"]}, "{bundle["path"]}")' for bundle in bundles]
    Path("main.c").write_text(
        "".join(f"#include <{package}.h>\n" for package in packages) + "#include <stdio.h>\n"
        "static int serves(const opscope_kernel_table *kernels, const char *folder) {\n"
        "    opscope_model *linked, *found;\n    opscope_instance *cpu;\n    char weights[256];\n"
        '    snprintf(weights, sizeof weights, "%s/weights.opw", folder);\n'
        "    return !opscope_open(kernels, weights, &linked) && !opscope_bind(linked, 0, &cpu) &&\n"
        "           !opscope_open_bundle(folder, &found);\n}\n"
        f"int main(void) {{ return !({' && '.join(calls)}); }}\n"
    )
    folders = [str(Path(bundle["path"]).resolve()) for bundle in bundles]
    settings = {**os.environ, "PKG_CONFIG_PATH": ":".join(f"{f}/lib/pkgconfig" for f in folders)}
    command = 'eval "cc main.c $(pkg-config --cflags --libs "$@")"'  # its output is shell-quoted
    run("sh", "-c", command, "sh", *packages, env=settings)
    run("./a.out")

    Path("CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.16)\nproject(all C)\nadd_executable(main main.c)\n"
        + "".join(
            f"find_package({package} REQUIRED)\n"
            f"target_link_libraries(main opscope::{bundle['name']})\n"
            for package, bundle in zip(packages, bundles, strict=True)
        )
    )
    run("cmake", "-B", "built", f"-DCMAKE_PREFIX_PATH={';'.join(folders)}")
    run("cmake", "--build", "built")
    run("built/main")
