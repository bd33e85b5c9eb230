"""bench/llama, on mock programs whose figures are known, and on a tiny synthetic model."""

import json
import shutil
import sys
import time
from contextlib import closing
from pathlib import Path

import gguf
import numpy as np
import pytest
from support.helpers import BUILD, SOURCE

sys.path.append(str(SOURCE / "bench"))
from llama import processes, speed, synthetic, tables
from llama.__main__ import main

TINY = synthetic.Architecture("qwen3moe", 1, 512, 256, 4, 2, 64, 256, 4, 1)


def script(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!{sys.executable} -IS\n{text}")
    path.chmod(0o755)


@pytest.fixture(scope="module")
def tiny_model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tiny")
    synthetic.write_seed(TINY, folder / "floats")
    writer = synthetic.start_file(TINY, folder / "seed")
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    for tensor in gguf.GGUFReader(folder / "floats").tensors:
        kind = gguf.GGMLQuantizationType["Q8_0" if tensor.data.ndim > 1 else "F32"]
        writer.add_tensor(tensor.name, gguf.quantize(tensor.data, kind), raw_dtype=kind)
    synthetic.finish_file(writer)
    synthetic.expand(TINY, folder / "seed", folder / "model")
    return folder / "model"


class Bench:
    """Folders of mock programs and models, and the benchmark's command line for them."""

    def __init__(self, folder, model, capsys):
        self.folder, self.capsys, self.results = folder, capsys, folder / "results.json"
        self.facts = {
            "rate": {
                "default": 100,
                "plain": 80,
                "ik0": 200,
                "ik1": 160,
                "ik10": 150,
                "plug-in": 240,
            },
            "buffer": {"default": "CPU_REPACK", "plug-in": "OPSCOPE", "tuned": "OPSCOPE"},
            "divergence": {"plain": 0.004, "no-fa": 0.002, "plug-in": 0.005},
            "perplexity": {"default": 10, "plain": 10, "no-fa": 10, "plug-in": 10.02},
            "log": {},
            "crashes": None,
        }
        for name in "llama/llama-bench", "llama/llama-perplexity", "ik/llama-bench":
            script(folder / name, Path(__file__).with_name("mock_llama.py").read_text())
        script(folder / "opscope-bandwidth", f"print({speed.bytes_per_token(model) * 600})")
        (folder / "libggml-opscope.so").write_text("one build")
        (folder / "text").write_text("words")
        for kind in "Q4_0", "Q8_0":
            shutil.copy(model, folder / f"smollm2-{kind}.gguf")

    def run(self, *flags):
        """Returns the status and the messages."""
        (self.folder / "facts.json").write_text(json.dumps(self.facts))
        paths = {"llama": "llama", "ik": "ik", "build": "", "models": "", "text": "text"}
        usual = [f"--{option}={self.folder / name}" for option, name in paths.items()]
        usual += ["--model", "smollm2", "--type", "Q4_0", "--threads", "1", "--rounds", "1"]
        status = main(["run", str(self.results), *usual, *flags])
        assert not [pid for pid in self.folder.glob("*.pid") if Path("/proc", pid.stem).exists()]
        return status, self.capsys.readouterr().err

    def report(self):
        assert main(["report", str(self.results)]) == 0
        return self.capsys.readouterr().out


@pytest.fixture
def bench(tmp_path, tiny_model, capsys):
    return Bench(tmp_path, tiny_model, capsys)


def test_a_synthetic_model_has_whole_matrices_with_distinct_rows(tiny_model):
    tensors = {tensor.name: tensor for tensor in gguf.GGUFReader(tiny_model).tensors}
    assert {name: tuple(t.shape[::-1]) for name, t in tensors.items()} == synthetic.tensor_shapes(
        TINY
    )
    experts = tensors["blk.0.ffn_up_exps.weight"]
    values = gguf.dequantize(experts.data, experts.tensor_type)
    assert values.std() == pytest.approx(1 / 16, rel=0.05)
    assert not np.array_equal(values[0], values[1])
    assert len(np.unique(values[0], axis=0)) > 128


def test_generation_reads_neither_the_embedding_nor_idle_experts(tiny_model):
    matrices = 256 * (512 + 256 + 128 + 128 + 256 + 4 + 3 * 256)
    assert speed.bytes_per_token(tiny_model) == matrices * 34 // 32 + 4 * (3 * 256 + 2 * 64)


def test_a_run_reports_each_figure_beside_its_target(bench):
    assert bench.run()[0] == 0
    report = bench.report()
    for row in (
        "against llama.cpp, geometric mean | 2.0x | 2.40x | yes |",
        "against ik_llama.cpp, geometric mean | 1.25x | 1.20x | **no** |",
        "| smollm2-Q4_0 | 1 | 100 | 80 | 200 | 240 | 2.40 | 1.20 | 0.3 | 40% |",
        "| 240 (2.40 / 3.00 / 1.20) |",
        "| 10200 | no repacking | 0.00400 | 0.00500 | 1.25 | 10.000 | +0.00% | +0.20% |",
        "| smollm2-Q4_0 | 105 / 105 |",
        "This is a part of the benchmark",
    ):
        assert row in report


@pytest.mark.parametrize(("rate", "met"), [(539, "**no**"), (541, "yes")])
def test_generation_may_meet_its_target_by_bandwidth(bench, rate, met):
    bench.facts["rate"] |= {"default": 500, "ik1": 600, "plug-in": rate}
    bench.run("--part", "speed")
    assert f"mean 1.08x | {met} |" in bench.report()
    assert "slower than ik_llama.cpp | none | 5 of 5; worst 0.90x | **no** |" in bench.report()


def test_flash_attention_is_the_yardstick_where_nothing_is_repacked(bench):
    del bench.facts["buffer"]["default"]
    bench.facts["perplexity"]["plug-in"] = 9.9
    (bench.folder / "llama/lose-a-line").touch()
    bench.run("--part", "accuracy")
    row = "no flash attention | 0.00200 | 0.00500 | **2.50** | 10.000 | +0.00% | **-1.00%** |"
    assert row in bench.report()


def test_both_programs_are_held_against_f16_weights(bench):
    script(bench.folder / "llama/llama-quantize", "")
    bench.facts["divergence"]["default"] = 0.01
    bench.facts["perplexity"]["f16"] = 8
    bench.run("--part", "f16")
    assert "| llama.cpp | 0.01000 | 0.00500 | 0.50 | 8.000 | +25.00% | +25.25% |" in bench.report()


def test_tuned_kernels_get_a_column_and_no_peer_inherits_the_plugin(bench, monkeypatch):
    monkeypatch.setenv("GGML_BACKEND_PATH", "left over")
    monkeypatch.setenv("OPSCOPE_KERNELS", "left over")
    bench.facts["rate"]["tuned"] = 260
    flags = "--part", "speed", "--kernels", str(bench.folder)
    bench.facts["log"]["tuned"] = "opscope: took 20 of 20 weights, 0 with tuned kernels"
    assert "no weight got a tuned kernel" in bench.run(*flags)[1]
    bench.facts["log"]["tuned"] = "opscope: took 20 of 20 weights, 10 with tuned kernels"
    bench.run(*flags)
    assert "| 100 | 80 | 200 | 240 | 260 | 2.40 | 1.20 |" in bench.report()


def test_a_run_resumes_but_never_mixes_builds(bench):
    bench.run("--part", "speed")
    bench.facts["rate"]["plug-in"] = 300
    bench.run("--part", "speed", "--type", "Q4_0", "Q8_0")
    assert "| smollm2-Q4_0 | 1 | 100 | 80 | 200 | 240 |" in bench.report()
    assert "| smollm2-Q8_0 | 1 | 100 | 80 | 200 | 300 |" in bench.report()
    bench.run("--part", "speed", "--again")
    assert "| smollm2-Q4_0 | 1 | 100 | 80 | 200 | 300 |" in bench.report()
    (bench.folder / "libggml-opscope.so").write_text("another build")
    status, message = bench.run()
    assert status == 2
    assert "other settings (plug-in)" in message


@pytest.mark.parametrize("part", ["speed", "accuracy", "load"])
def test_a_plugin_that_declines_is_not_measured(bench, part):
    del bench.facts["buffer"]["plug-in"]
    bench.facts["log"]["plug-in"] = "opscope: built for another ggml"
    status, message = bench.run("--part", part)
    assert status == 2
    assert "took no weights: opscope: built for another ggml" in message
    assert not bench.results.exists()


@pytest.mark.parametrize(
    ("facts", "flags", "cause"),
    [
        ({"crashes": "ik1"}, [], "out of memory"),
        ({"buffer": {"default": "OPSCOPE"}}, [], "which is a peer"),
        ({"buffer": {"plain": "CPU_REPACK"}}, [], "told not to"),
        ({"perplexity": {"default": "nan"}}, ["--part", "accuracy"], "not finite"),
        ({}, ["--type", "MXFP4"], "only moe has MXFP4"),
        ({}, ["--model", "moe"], "moe-Q4_0.gguf is missing"),
        ({}, ["--threads", "9999"], "more than the"),
    ],
)
def test_refusals_name_their_cause(bench, facts, flags, cause):
    bench.facts |= facts
    status, message = bench.run(*flags)
    assert status == 2
    assert cause in message


@pytest.mark.parametrize("text", ["", "[]", '{"version": 2}'])
def test_another_file_is_not_overwritten(bench, text):
    bench.results.write_text(text)
    assert "does not hold this benchmark's results" in bench.run()[1]
    assert bench.results.read_text() == text


def test_a_bench_is_stopped_while_the_others_have_their_turns(tmp_path):
    script(tmp_path / "bench", "print('  {\\n  }', flush=True)\nwhile True: pass")
    with closing(processes.SteppedBench([tmp_path / "bench"], {})) as stepped:
        assert stepped.next_test() == {}
        status, deadline = Path(f"/proc/{stepped.process.pid}/status"), time.monotonic() + 10
        while "(stopped)" not in status.read_text():
            assert time.monotonic() < deadline


def test_writing_the_page_keeps_its_method_and_other_cpus(bench):
    page = Path(shutil.copy(SOURCE / "docs/reference/llama-cpp-benchmark.md", bench.folder))
    page.chmod(0o644)
    bench.run("--part", "accuracy")
    heading = bench.report().partition("\n")[0]
    before = page.read_text().replace("\n## AMD", "\n## Another")
    page.write_text(tables.spliced(before, f"{heading}\n\nstale\n"))
    assert main(["report", str(bench.results), "--write", str(page)]) == 0
    assert page.read_text().replace(bench.report() + "\n", "") == before
    page.write_text("no markers")
    assert main(["report", str(bench.results), "--write", str(page)]) == 2


@pytest.mark.full
def test_the_bandwidth_program_prints_a_plausible_rate():
    assert 1e8 < float(processes.run([BUILD / "opscope-bandwidth", "1"])) < 1e12
    with pytest.raises(processes.BenchError, match="usage"):
        processes.run([BUILD / "opscope-bandwidth", "0"])
