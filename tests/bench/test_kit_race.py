"""The race and the checks of tensors, with PyTorch on the CPU and with mock peers."""

import importlib
import json
import sys
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest
from support.gpus import needs_cuda
from support.helpers import BUILD, SOURCE, decode, gaussian, generate, run
from support.package import install_package

sys.path.append(str(SOURCE / "bench"))
from kit import race_tasks, results
from kit.__main__ import main
from kit.cases import parse_cell

pytestmark = pytest.mark.full

# It takes Humming's packing, and is right but for one token of a batch.
HUMMING = """
import torch

class HummingLayer(torch.nn.Module):
    def __init__(self, shape_n, shape_k, weight_config, torch_dtype):
        super().__init__()
        self.group = weight_config["group_size"]

    def load_from_tensors(self, tensors):
        self.tensors = tensors

    def transform(self):
        codes = (self.tensors["weight"][:, :, None] >> 4 * torch.arange(8) & 15).flatten(1)
        scales = self.tensors["weight_scale"].float().repeat_interleave(self.group, 1)
        self.weights = (codes - 8) * scales

    def forward(self, x):
        y = x.float() @ self.weights.T
        y[1:2] *= 1.02
        return y
"""


@needs_cuda
def test_a_peer_that_is_wrong_or_crashes_is_recorded_and_stops_nothing(monkeypatch):
    Path("peers/humming").mkdir(parents=True)
    Path("peers/humming/layer.py").write_text(HUMMING)
    Path("peers/gemlite.py").write_text("import os\nos.write(2, b'it faulted')\nos._exit(9)")
    monkeypatch.setenv("PYTHONPATH", f"{SOURCE / 'bench'}:{Path('peers').resolve()}")
    monkeypatch.setenv("PTXSIM_DEVICES", "sm_80")
    cell = parse_cell("int4-g128/32x256/1,3")
    peers = ("GemLite", "_weight_int4pack_mm", "Humming")
    case = type(cell.case)(cell.case.name, cell.case.format, peers=peers)
    monkeypatch.setitem(sys.modules["kit.cases"].CASES, case.name, case)
    assert main(["out", "--kit", str(BUILD), "--rehearse", "--cell", str(cell)]) == 0

    saved = json.loads(Path("out/results.json").read_text())
    assert (saved["simulated"], saved["passed"]) == (True, False)  # the other tasks are pending
    details = saved["tasks"][f"race/{cell}"]["details"]
    assert [len(search["candidates"]) > 1 for search in details["report"]["searches"]] == [True] * 2
    times = {(time["implementation"], time["batch"]): time for time in details["times"]}
    assert not any("microseconds" in time for time in times.values())
    right = {key for key, time in times.items() if time.get("error", 1) < 1e-3}
    assert right == {
        ("Humming", 1),
        *((name, m) for name in ("opscope", "cuBLAS f16") for m in (1, 3)),
    }
    assert "its output is wrong: the error is 0.02" in times["Humming", 3]["failure"]
    assert times["GemLite", 3]["failure"] == "its process ended with status 9: it faulted"
    assert "NotImplementedError" in times["_weight_int4pack_mm", 1]["failure"]


def test_a_peer_that_keeps_running_out_of_time_is_dropped():
    late = {"times": race_tasks.failed("GemLite", {1, 16}, race_tasks.TIMED_OUT)}
    found = results.Results("a card", False, {"race/1": results.Outcome(details=late)})
    assert race_tasks.slow_peers(found) == set()
    found.tasks["race/2"] = results.Outcome(details=late)
    assert race_tasks.slow_peers(found) == {"GemLite"}


@pytest.fixture
def torch():
    return importlib.import_module("torch")


@pytest.mark.parametrize(("name", "peer"), [("fp8.fp8", "_scaled_mm"), ("int8.int8", "_int_mm")])
def test_the_peers_that_also_run_on_a_cpu(torch, name, peer):
    race = importlib.import_module("kit.race")
    cell, weights = parse_cell(f"{name}/128x256/24"), torch.from_numpy(gaussian(128, 256))
    (record,) = race.race_implementation(peer, cell, weights, None)
    assert cell.case.tolerance / 4 < record["error"] < cell.case.tolerance


def test_int4pack_gets_the_shapes_and_types_that_it_takes(torch):
    implementation = importlib.import_module("kit.implementations").int4pack(
        torch.empty(64, 256, device="meta")
    )
    y = implementation.load()(implementation.convert(torch.empty(3, 256, device="meta").half()))
    assert (y.shape, y.dtype) == ((3, 64), torch.bfloat16)
    assert implementation.weight_bytes == 64 * 256 // 2 + 64 * 2 * 4


class MockCuda:
    """A GPU on which a call takes 10 us, or 1 us if its weights are among the last 50 MB read."""

    def __init__(self):
        self.milliseconds, self.recent, self.captured = 0, [], None

    def get_device_properties(self, _):
        return SimpleNamespace(L2_cache_size=50e6)

    def multiply(self, copy, x):
        self.captured.append(copy)
        return x.clone()

    def CUDAGraph(self):
        calls = []

        def replay():
            for copy in calls:
                self.milliseconds += 0.001 if copy in self.recent[-2:] else 0.01
                self.recent.append(copy)

        return SimpleNamespace(calls=calls, replay=replay)

    @contextmanager
    def graph(self, graph):
        self.captured = graph.calls
        yield
        self.captured = None

    def Event(self, enable_timing):
        event = SimpleNamespace(synchronize=lambda: None)
        event.record = lambda: setattr(event, "time", self.milliseconds)
        event.elapsed_time = lambda end: end.time - event.time
        return event


def test_timed_calls_find_their_weights_cold(torch, monkeypatch):
    timing, cuda = importlib.import_module("kit.timing"), MockCuda()
    monkeypatch.setattr(timing, "torch", SimpleNamespace(cuda=cuda))

    def seconds(count):
        copies = [lambda x, copy=copy: cuda.multiply(copy, x) for copy in range(count)]
        return timing.time_calls(copies, torch.ones(1), 32)[0]

    assert seconds(timing.cold_copies(25_000_000)) == pytest.approx(10e-6)
    assert seconds(1) == pytest.approx(1e-6)


def test_a_timed_output_is_checked_too(torch, monkeypatch):
    class OnGpu(torch.Tensor):
        is_cuda = True

    race, gains = importlib.import_module("kit.race"), iter((1, 0))
    timing = SimpleNamespace(
        cold_copies=lambda size: 3 * 4096 // size,
        time_calls=lambda copies, x, _: (2e-6, next(gains) * copies[-1](x)),
    )
    monkeypatch.setattr(race, "timing", timing)
    weights = torch.from_numpy(gaussian(16, 128)).as_subclass(OnGpu)
    records = race.race_implementation("cuBLAS f16", parse_cell("int8/16x128/1,2"), weights, None)
    first = next(records)
    assert (first["microseconds"], first["copies"]) == (2, 3)
    with pytest.raises(results.KitError, match="its output is wrong"):
        next(records)


ON_A_CPU_BUNDLE = """
import numpy as np, pytest, torch
from kit import cases, race, results, tensor_checks

weights, cell = np.load("decoded.npy"), cases.parse_cell("int4-g128/32x256/3")
(record,) = race.race_implementation("opscope", cell, torch.from_numpy(weights), None)
assert record["error"] < 1e-5
tensor_checks.main("w.opscope", "decoded.npy", "cpu")

weights[7] = 0
np.save("decoded.npy", weights)
(record,) = race.race_implementation("opscope", cell, torch.from_numpy(weights), None)
assert "its output is wrong" in record["failure"]
with pytest.raises(results.KitError, match="its output is wrong"):
    tensor_checks.main("w.opscope", "decoded.npy", "cpu")
"""


def test_our_implementation_and_the_checks_of_tensors_on_a_cpu_bundle(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", f"{SOURCE / 'bench'}:{install_package(tmp_path)}")
    generate(gaussian(32, 256), "--format", "int4-g128", "--activations", "float")
    decode()
    assert "unaligned rows" in run(sys.executable, "-B", "-c", ON_A_CPU_BUNDLE).stdout
