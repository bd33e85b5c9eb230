"""make gpu-kit-publish, on made-up results whose figures are known, in a copy of its files."""

import json
import re
import shutil
import sys
from pathlib import Path

import pytest
from support.gpus import needs_cuda
from support.helpers import BUILD, SOURCE, run, snapshot, tool

sys.path.append(str(SOURCE / "bench"))
from kit import publish
from kit.results import Outcome, Results

pytestmark = needs_cuda
KNOWN_WEIGHTS = [1.5, 0.7, 2, 1.3, 1.2, 0.6, 1.8, 1.4, 0.8]
MACHINE = {"torch": "2.11", "multiprocessors": 0, "read_bandwidth": 2e12, "copy_bandwidth": 1.9e12}


@pytest.fixture(autouse=True)
def _source():
    for name in (publish.PAGE, publish.COST_WEIGHTS, f"{publish.FIXTURES}/README.md"):
        Path("source", name).parent.mkdir(parents=True)
        shutil.copyfile(SOURCE / name, Path("source", name))


def made_up_searches(arch):
    return json.loads(run(BUILD / "made-up-trials", arch, *KNOWN_WEIGHTS).stdout)


def timed(implementation, batch, microseconds):
    return {
        "implementation": implementation,
        "batch": batch,
        "microseconds": microseconds,
        "weight_bytes": 34e6,
    }


def race(searches, times):
    details = {"cell": "int4-g128/8192x8192/1,16,512", "machine": MACHINE, "times": times}
    return Outcome("passed", "", build="abc", details=details | {"report": {"searches": searches}})


def save(card="Made-up GPU", arch="sm_90", simulated=False):
    searches = made_up_searches(arch)
    times = [timed("opscope", 1, 19), timed("opscope", 16, 25), timed("opscope", 512, 100)]
    times += [timed("cuBLAS f16", 512, 80), timed("Humming", 1, 21.5)]
    times += [{"implementation": "GemLite", "batch": 1, "failure": "it is not installed"}]
    tasks = {"race/a": race(searches[3:], times), "race/b": race(searches[:3], [])}
    Path("results").mkdir(exist_ok=True)
    Results(card, simulated, tasks | {"vulkan/2": Outcome()}).save(Path("results"))


def run_publish():
    return publish.main(["results", "--source", "source", "--fit", str(BUILD / "opscope-fit")])


def published(name):
    return Path("source", name).read_text("utf-8")


def fitted_weights(arch):
    listed = re.search(rf'"{arch}", {{(.*?)}}', published(publish.COST_WEIGHTS))[1]
    return [float(weight) for weight in listed.split(",")]


def test_the_page_has_each_figure_beside_its_target():
    save()
    Path("results/fixtures.npz").write_text("recorded")
    assert run_publish() == 0
    page = published(publish.PAGE)
    assert "## Made-up GPU\n" in page
    assert "No kernel has been timed" not in page
    for row in (
        "(70B o) | 1 | 19.0 | 1.79 | 89.5% of bandwidth | 85% | yes |  | `Humming` 21.5 |",
        "| 16 | 25.0 | 1.36 | 68.0% of bandwidth | 85% | **no** |",
        "| 512 | 100.0 | 687 | 80.0% of `cuBLAS f16` | 90% | **no** | 80.0 |",
        "- Tasks, pending: `vulkan/2`.",
        "- `GemLite` has no time in some cells: it is not installed",
    ):
        assert row in page
    assert published(f"{publish.FIXTURES}/made-up-gpu.npz") == "recorded"


def test_the_fit_finds_known_weights_and_keeps_other_cards():
    save("First GPU", "sm_80")
    assert run_publish() == 0
    first = fitted_weights("sm_80")
    save("Second GPU", "sm_90a")
    assert run_publish() == 0
    once = snapshot("source")
    assert run_publish() == 0
    assert snapshot("source") == once

    assert fitted_weights("sm_80") == first == pytest.approx(KNOWN_WEIGHTS, rel=0.05)
    assert fitted_weights("sm_90a") == pytest.approx(KNOWN_WEIGHTS, rel=0.05)
    assert re.findall("## (.*) GPU", published(publish.PAGE)) == ["Second", "First"]
    flags = ("-fsyntax-only", "-Wall", "-Werror", "-D_GNU_SOURCE", "-I", SOURCE, "-I", BUILD)
    run("cc", *flags, Path("source", publish.COST_WEIGHTS))


@pytest.mark.parametrize(
    ("card", "simulated"), [("Made-up GPU", True), ("PTX simulator (sm_90)", False)]
)
def test_simulated_results_are_refused(card, simulated, capsys):
    save(card, simulated=simulated)
    before = snapshot("source")
    assert run_publish() == 2
    assert "is from the simulator" in capsys.readouterr().err
    assert snapshot("source") == before


def test_a_folder_with_nothing_to_publish(capsys):
    assert run_publish() == 2
    assert "does not hold the GPU kit's results" in capsys.readouterr().err
    Path("results").mkdir()
    Results("Made-up GPU", False, {"race/a": Outcome()}).save(Path("results"))
    assert run_publish() == 2
    assert "no race has finished" in capsys.readouterr().err


def test_unknown_and_rejected_kernels_are_not_fitted():
    search = made_up_searches("sm_80")[0]
    first, second, *_ = search["candidates"]
    search["candidates"] = [first, second | {"microseconds": None}, second | {"kernel": "gone"}]
    Path("trials.json").write_text(json.dumps({"arch": "sm_80", "searches": [search]}))
    assert "only 1 trials" in tool("fit", "trials.json", status=1).stderr
    Path("trials.json").write_text(json.dumps({"arch": "sm_80", "searches": [{}]}))
    assert 'a search has no "rows"' in tool("fit", "trials.json", status=2).stderr
