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


def comparison(case, shape, m, seconds, peers, size=10**6):
    """The machine reads 10^9 bytes a second, and peaks at 2^32 operations."""
    limits = {
        key: {"name": key, "amount": amount, "seconds": [1, 1, 1]}
        for key, amount in [("read", 10**9), ("integer", 2**32)]
    }
    return {
        "cpu": "a CPU", "effort": "quick", "n": shape[0], "k": shape[1], "m": m, "threads": 1,
        "limits": limits, "ours": implementation("ours", case, seconds, size),
        "peers": [implementation(name.split()[0], name, time) for name, time in peers.items()],
    }  # fmt: skip


def report(folder, text):
    (folder / "results").mkdir()
    (folder / "results" / "made-up.json").write_text(text)
    command = [sys.executable, "-B", REPORT, folder, "--write", folder]
    return subprocess.run(command, capture_output=True, text=True, check=False)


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
    assert report(tmp_path, json.dumps(dict(enumerate(comparisons)))).returncode == 0
    page = (tmp_path / "benchmark.md").read_text()
    assert "| `int4` | q4 | 1.6, 2.1, 2.4 | 1.20† | **2.00** | **1.20** | 4.00 |" in page
    assert "| `int8` | q8 | 1.4, 1.9, 1.9 | - | 2.00 |" in page
    assert "| `int4` | slow, fast | - | **0.80** | - | **0.80** |" in page
    assert "| `lowrank-64` | f16 | **50%** | 75% |" in page
    assert "slower than a peer in 1 of 7 cells" in page
    assert "| `int4` | 4096 x 4096 | ik_llama.cpp fast | 64 | 1 | 0.80 | 50% | 62% |" in page
    assert "| `int4` | 1000.000 | 95% | 2 | 50% | 0.1 |" in page
    assert "no figure for fast at 4096 x 4096; slow at 4096 x 4096; fast at 768 x 3072" in page
    assert "int8" in ElementTree.parse(tmp_path / "benchmark.svg").getroot().itertext()


def test_report_refuses_damaged_results(tmp_path):
    done = report(tmp_path, '{"int4": {"m": 1}}')
    assert done.returncode == 2
    assert "made-up.json" in done.stderr
    assert not (tmp_path / "benchmark.md").exists()
