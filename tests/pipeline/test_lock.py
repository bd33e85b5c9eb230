"""A lock file rebuilds the same bytes, stays still in diffs, and names what has drifted."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from support.entries import spoil_objects
from support.gpus import needs_cuda
from support.helpers import SOURCE, gaussian, needs_avx2, report, snapshot, tool
from support.lavapipe import lavapipe, needs_vulkan

MODEL = {"a": gaussian(32, 64), "b": gaussian(32, 64, seed=1)}
OPTIONS = ("--tensor", "m.npz", "--batch", "4", "--time-limit", "0", "--lock", "m.lock")
LOCK = Path("m.lock")


@pytest.fixture
def locked():
    np.savez("m.npz", **MODEL)
    assert report("gen", *OPTIONS)["lock"] == {"path": "m.lock", "changed": True}
    return json.loads(LOCK.read_text())


def only_winner(lock):
    (device,) = lock["devices"].values()
    (winner,) = device["winners"].values()
    return winner


def kernels(whole):
    return [kernel for tensor in whole["tensors"] for kernel in tensor["kernels"]]


def test_locked_rebuilds_the_same_bytes_from_an_empty_cache():
    np.savez("m.npz", **MODEL)
    options = ("--tensor", "m.npz", "--batch", "1,9", "--effort", "quick", "--lock", "m.lock")
    tuned = report("gen", *options)
    text = LOCK.read_text()
    again = report("gen", *options, "--locked", "--cache-dir", "empty", "-o", "again")
    assert snapshot("again") == snapshot("m.opscope")
    assert [kernel["kernel"] for kernel in kernels(again)] == [
        kernel["kernel"] for kernel in kernels(tuned)
    ]
    for kernel in kernels(again):
        assert (kernel["tried"], kernel["microseconds"], kernel["verified"]) == (0, None, "device")
        assert kernel["locked"]
    assert not Path("empty/searches").exists()
    assert LOCK.read_text() == text
    assert str(Path.cwd()) not in text


@needs_cuda
@needs_vulkan
def test_locked_rebuilds_every_target():
    np.savez("m.npz", a=MODEL["a"])
    options = (*OPTIONS, "--target", "cpu,cuda,vulkan", "--arch", "portable,sm_80,core")
    tool("gen", *options, env=lavapipe())
    tool(
        "gen", *options, "--locked", "--cache-dir", "empty", "-o", "again/m.opscope", env=lavapipe()
    )
    assert snapshot("again/m.opscope") == snapshot("m.opscope")
    assert (
        "also had cuda sm_80"
        in tool("gen", *OPTIONS, "--locked", "--arch", "portable", status=1).stderr
    )


def test_winners_of_another_setting_are_replaced_with_a_warning(locked):
    assert "warning" not in tool("gen", *OPTIONS).stderr
    assert "so this run's replace them" in tool("gen", *OPTIONS, "--io-type", "f16").stderr
    assert json.loads(LOCK.read_text())["devices"] != locked["devices"]


def test_winners_stay_until_more_effort_is_asked_for(locked):
    only_winner(locked)["kernel"] = "untuned"
    LOCK.write_text(json.dumps(locked))
    assert kernels(report("gen", *OPTIONS))[0]["kernel"] == "untuned"  # whatever the cache says
    written = LOCK.stat().st_mtime_ns
    again = report("gen", *OPTIONS)
    assert (again["lock"]["changed"], again["bundle"]["was_up_to_date"]) == (False, True)
    assert LOCK.stat().st_mtime_ns == written
    harder = report("gen", *OPTIONS, "--time-limit", "600", "--effort", "quick")
    assert kernels(harder)[0]["tried"] > 0
    assert only_winner(json.loads(LOCK.read_text()))["effort"] == "quick"


@pytest.mark.usefixtures("locked")
def test_a_changed_tensor_changes_its_own_lines():
    before = LOCK.read_text().splitlines()
    np.savez("m.npz", **{**MODEL, "b": gaussian(32, 64, seed=2)})
    tool("gen", *OPTIONS)
    after = LOCK.read_text().splitlines()
    changed = [new.split('"')[1] for old, new in zip(before, after, strict=True) if old != new]
    assert changed == ["hash", "encoded"]


def test_devices_add_up_and_lend_their_winners(locked):
    tool("gen", *OPTIONS, "--threads", "7", "--batch", "4,9")
    both = json.loads(LOCK.read_text())["devices"]
    assert len(both) == 2
    assert locked["devices"].items() <= both.items()
    for batches in ("4", "4,9"):
        tool("gen", *OPTIONS, "--threads", "5", "--batch", batches, "--locked")
    tool("gen", *OPTIONS, "--format", "f16")
    assert len(json.loads(LOCK.read_text())["devices"]) == 1  # the other serves no tensor now


def test_drift_is_named_and_changes_nothing(locked):
    before = snapshot("m.opscope")

    def drift(*arguments, lock=locked):
        LOCK.write_text(json.dumps(lock))
        message = tool("gen", *OPTIONS, "--locked", *arguments, status=1).stderr
        assert json.loads(LOCK.read_text()) == lock
        return message

    def edited(old, new):
        assert old in json.dumps(locked)
        return json.loads(json.dumps(locked).replace(old, new))

    assert "b: the tensor is gone" in drift("--name", "a")
    assert "is format=int4" in drift("--format", "int4")
    assert "max-error=0.03" in drift("--max-error", "0.03")
    assert "batches was 4, and is 4,8" in drift("--batch", "4,8")
    assert "io_type was f32, and is f16" in drift("--io-type", "f16")
    np.save("x.npy", gaussian(8, 64))
    assert "a: calibration was none" in drift("--calibration", "x.npy")
    shutil.copytree(SOURCE / "templates/c", "c", copy_function=shutil.copyfile)
    Path("c/gemm.c").write_text(Path("c/gemm.c").read_text() + "\n")
    assert "templates was" in drift("--template-dir", "c")

    assert "compiler was an older" in drift(lock=edited('"compiler": "', '"compiler": "an older '))
    assert "a: encoded was 0" in drift(lock=edited('"encoded": "', '"encoded": "0'))
    assert "name was m, and is other" in drift("--bundle-name", "other")
    assert "generator was" in drift(lock=edited("opscope-gen 0", "opscope-gen 00"))
    assert "format was int6, and is int8" in drift(lock=edited('"int8"', '"int6"'))
    assert "M=4: code was 0" in drift(lock=edited('"code": "', '"code": "0'))
    assert "there is no kernel 'x" in drift(lock=edited('"kernel": "', '"kernel": "x'))
    assert "M=4: it has no winner" in drift(lock=edited("M=4", "M=5"))

    np.savez("m.npz", b=MODEL["b"], a=MODEL["a"])
    assert "another order" in drift()
    np.savez("m.npz", **{**MODEL, "b": gaussian(32, 64, seed=2), "c": MODEL["a"]})
    message = drift()
    assert "b: hash was" in message
    assert "c: the tensor is new" in message
    assert "a:" not in message
    assert snapshot("m.opscope") == before


@needs_avx2
@pytest.mark.usefixtures("locked")
def test_another_architecture_is_drift():
    assert (
        "portable: no device in the file"
        in tool("gen", *OPTIONS, "--locked", "--arch", "portable", status=1).stderr
    )


@pytest.mark.cold
def test_locked_verifies_even_the_code_that_the_lock_names(locked):
    spoil_objects()
    drifted = tool("gen", *OPTIONS, "--locked", status=1).stderr
    only_winner(locked)["code"] = re.search(r"code was \w+, and is (\w+)", drifted)[1]
    LOCK.write_text(json.dumps(locked))
    assert "Y[" in tool("gen", *OPTIONS, "--locked", status=1).stderr


@pytest.mark.usefixtures("locked")
def test_a_byte_order_mark_and_other_line_ends_read_the_same():
    edited = b"\xef\xbb\xbf" + LOCK.read_bytes().replace(b"\n", b"\r\n").replace(b"  ", b"\t")
    LOCK.write_bytes(edited)
    tool("gen", *OPTIONS, "--locked")
    assert not report("gen", *OPTIONS)["lock"]["changed"]
    assert LOCK.read_bytes() == edited


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("<<<<<<< HEAD\n", "m.lock:1:"),
        ('{"version": 1, "tensors": []}', "not a lock file"),
        ('{"kind": "opscope-gen lock", "version": 2}', "upgrade"),
    ],
)
def test_what_is_no_lock_file_is_left_alone(text, complaint):
    np.savez("m.npz", **MODEL)
    LOCK.write_text(text)
    assert complaint in tool("gen", *OPTIONS, status=2).stderr
    assert LOCK.read_text() == text


def test_options_that_cannot_go_together():
    np.savez("m.npz", **MODEL)
    assert "no lock file m.lock" in tool("gen", *OPTIONS, "--locked", status=2).stderr
    Path("m.opscope").mkdir()
    assert "only the bundle" in tool("gen", *OPTIONS, "--lock", "m.opscope/l", status=2).stderr
    assert "cannot write" in tool("gen", *OPTIONS, "--lock", "absent/l", status=2).stderr
    assert "add --lock" in tool("gen", "--tensor", "m.npz", "--locked", status=2).stderr
    assert "--shard" in tool("gen", *OPTIONS, "--shard", "1/2", status=2).stderr
    assert "--weights-only" in tool("gen", *OPTIONS, "--weights-only", status=2).stderr


def test_a_lock_can_be_added_to_a_bundle_that_is_up_to_date():
    np.savez("m.npz", **MODEL)
    tool("gen", *OPTIONS[:-2])
    tool("gen", *OPTIONS)
    tool("gen", *OPTIONS, "--locked")
    assert "lacks 1 of the tensors" in tool("gen", *OPTIONS, "--name", "a").stderr
