"""The benchmark's report, on made-up results whose ratios are known."""

import json
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

REPORT = Path(__file__).parents[2] / "bench" / "report.py"
SQUARE, SMALL = (4096, 4096), (768, 3072)


def implementation(library, name, seconds, size=10**6):
    samples = seconds if isinstance(seconds, list) else [seconds] * 3
    return {
        "library": library, "name": name, "version": "", "weights": "gaussian", "bytes": size,
        "is_float": False, "error": 0.1, "seconds": samples,
    }  # fmt: skip


def comparison(case, shape, m, seconds, peers, size=10**6, study="peers", peak="AVX2"):
    """The machine reads 10^9 bytes a second, and peaks at 2^32 operations."""
    limits = {
        key: {"name": f"{key} {peak}", "amount": amount, "seconds": [1, 1, 1]}
        for key, amount in [("read", 10**9), ("integer", 2**32)]
    }
    return {
        "study": study, "cpu": "a CPU", "effort": "quick",
        "n": shape[0], "k": shape[1], "m": m, "threads": 1, "limits": limits,
        "was_contended": False,
        "ours": implementation("ours", case, seconds, size),
        "peers": [implementation(name.split()[0], name, time) for name, time in peers.items()],
    }  # fmt: skip


def report(folder, text):
    (folder / "results").mkdir(exist_ok=True)
    (folder / "results" / "made-up.json").write_text(text)
    command = [sys.executable, "-B", REPORT, folder, "--write", folder]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def page_of(folder, comparisons):
    done = report(folder, json.dumps(dict(enumerate(comparisons))))
    assert done.returncode == 0, done.stderr
    return (folder / "benchmark.md").read_text()


def test_report_marks_each_miss_and_nothing_else(tmp_path):
    two_types = {"ik_llama.cpp slow": 3, "ik_llama.cpp fast": 0.8}
    comparisons = [
        comparison("int4", SQUARE, 1, 1, {"ggml q4": 1.2}, size=95 * 10**7),
        comparison("int4", SMALL, 1, 1, {"ggml q4": 1.2}, size=50 * 10**7),
        comparison("int4", SQUARE, 64, 1, {"ggml q4": 2, **two_types}),
        comparison("int4", SMALL, 64, 1, {"ggml q4": 8}),
        # The ratio of the medians is 1, and the median of the ratios 2.
        comparison("int8", SQUARE, 64, [1, 4, 8], {"ggml q8": [2, 4, 16]}),
        comparison("lowrank-64", SQUARE, 1, 1, {"ours f16": 16}),
        comparison("lowrank-64", SQUARE, 64, 1, {"ours f16": 24}),
    ]
    page = page_of(tmp_path, comparisons)
    assert "| `int4` | q4 | 1.6, 2.1, 2.4 | 1.20† | **2.00** | **1.20** | 4.00 |" in page
    assert "| `int8` | q8 | 1.4, 1.9, 1.9 | - | 2.00 |" in page
    assert "| `int4` | slow, fast | - | **0.80** | - | **0.80** |" in page
    assert "| `lowrank-64` | f16 | **50%** | 75% |" in page
    assert "in 1 of 7 cells, and under the target of 0.95 in 1." in " ".join(page.split())
    assert "| `int4` | 4096 x 4096 | ik_llama.cpp fast | 64 | 1 | **0.80** | 50% | 62% |" in page
    assert "| `int4` | 1000.000 | 95% | 2 | 50% | 0.1 |" in page
    assert "no figure for fast at 4096 x 4096; slow at 4096 x 4096; fast at 768 x 3072" in page
    assert "int8" in ElementTree.parse(tmp_path / "benchmark-a-cpu.svg").getroot().itertext()


def test_avx512_has_targets_against_the_limits(tmp_path):
    def int8(shape, m, seconds, size=10**6):
        return comparison(
            "int8", shape, m, seconds, {"oneDNN s8": seconds / 2}, size, peak="AVX-512"
        )

    encoder_seconds = 2 * 64 * 384 * 384 / 2**32 / 0.8
    page = page_of(tmp_path, [
        int8(SQUARE, 1, 1, 8 * 10**8), int8(SQUARE, 4, 1.2, 10**9), int8(SQUARE, 16, 1.3, 10**9),
        int8(SQUARE, 64, 0.5 / 0.8), int8((384, 384), 64, encoder_seconds),
    ])  # fmt: skip
    assert "| `int8` | 4096 x 4096 | **80%** | 1.20 | **1.30** | **80%** | 85% | 0.50 |" in page
    assert "| `int8` | 384 x 384 | 80% | 76% | 0.50 |" in page


def test_no_kernel_exceeds_the_bandwidth(tmp_path):
    page = page_of(tmp_path, [
        comparison("int8", SQUARE, 1, 1, {}, size=2 * 10**9),
        comparison("int4", SQUARE, 1, 1, {}, size=10**9),
    ])  # fmt: skip
    assert "| `int8` | 4096 x 4096 | 100% |" in page
    assert "| `int4` | 4096 x 4096 | **50%** |" in page
    assert "the limits were 2 read" in page


def test_a_coarser_peer_does_not_hide_one_of_like_precision(tmp_path):
    cell = comparison("int8", SQUARE, 64, 1, {"ggml q2": 0.5, "oneDNN s8": 0.6, "ggml q8": 0.97})
    cell["peers"][0]["error"] = 0.3
    assert "| `int8` | 4096 x 4096 | ggml q8 | 64 | 1 | 0.97 |" in page_of(tmp_path, [cell])


def test_formats_and_our_other_kernels_have_targets(tmp_path):
    page = page_of(tmp_path, [
        comparison("lut5", SQUARE, 1, 1.6, {}, size=10**9, study="formats"),
        comparison("lut5", SQUARE, 64, 0.7, {}, size=10**9, study="formats"),
        comparison("int8", SQUARE, 1, 1, {"built-in": 1.21, "other": 0.81}, study="builtin"),
        comparison("q4_0", SMALL, 1, 1, {"built-in": 1, "other": 1}, study="builtin"),
        comparison("q4_0", SMALL, 8, 1, {"built-in": 0.9, "other": 2}, study="builtin"),
    ])  # fmt: skip
    assert "| `lut5` | 4096 x 4096 | **1.60** | 1.40 |" in page
    assert "| Mean | 2 shapes | **1.10** | 0.90 | 1.03 |" in page
    assert "| Mean | 2 shapes | **0.90** | 2.00 | 1.17 |" in page


def test_the_page_owns_up_to_a_busy_machine(tmp_path):
    cells = [comparison("int8", SQUARE, m, 1, {}) for m in (1, 8)]
    assert "waited" not in page_of(tmp_path, cells)
    cells[0]["was_contended"] = True
    assert "**1 of 2 cells were timed while threads waited" in page_of(tmp_path, cells)


def test_a_run_replaces_only_its_own_cpu(tmp_path):
    (tmp_path / "benchmark.md").write_text("# Title\n\n## a CPU\n\nold\n\n## a CPU 2\n\n### kept\n")
    comparisons = [comparison("int8", SQUARE, 1, 1, {})]
    page = page_of(tmp_path, comparisons)
    assert "\nold\n" not in page
    assert page.endswith("\n\n## a CPU 2\n\n### kept\n")
    assert page_of(tmp_path, comparisons) == page


def test_report_refuses_damaged_results(tmp_path):
    done = report(tmp_path, '{"int4": {"m": 1}}')
    assert done.returncode == 2
    assert "made-up.json" in done.stderr
    assert not (tmp_path / "benchmark.md").exists()
