"""The recipes in examples/ci/, with stand-ins for Slurm and for GitHub's actions."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml
from support.helpers import BUILD, SOURCE, gaussian, run

WORKFLOW = SOURCE / "examples/ci/github.yml"
SLURM = SOURCE / "examples/ci/slurm.sh"
QUICK = ("--effort", "quick", "--batch", "1", "--format", "f32")

# Runs each job at once. An array's number is 7, and it leaves `failed` if any of its tasks does.
SBATCH = """#!/bin/bash
echo "$*" >>submitted
tasks=0
while [[ $1 == --* ]]; do
    case $1 in
    --array=1-*) tasks=$(seq "${1#*=1-}") ;;
    --output=*) log=${1#*=} ;;
    --dependency=afterok:7) [ ! -e failed ] || tasks= ;;
    esac
    shift
done
for task in $tasks; do
    SLURM_ARRAY_TASK_ID=$task bash "$@" >"${log/\\%a/$task}" 2>&1 || touch failed
done
echo "7;cluster"
"""


@pytest.fixture(autouse=True)
def _programs_and_model(monkeypatch):
    Path("bin").mkdir()
    for name, text in {"sbatch": SBATCH, "sudo": "#!/bin/sh\n"}.items():
        Path("bin", name).write_text(text)
        Path("bin", name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{Path('bin').resolve()}:{BUILD}:{os.environ['PATH']}")
    np.savez("my model.npz", first=gaussian(8, 32), second=gaussian(16, 32))


def assert_nothing_was_tuned(report):
    tensors = json.loads(Path(report).read_text())["tensors"]
    kernels = [kernel for tensor in tensors for kernel in tensor["kernels"]]
    assert [(kernel["cache"], kernel["tried"]) for kernel in kernels] == [("hit", 0)] * 2


def test_slurm_shards_leave_nothing_to_tune():
    job = run(SLURM, 2, "my run", "--tensor", "my model.npz", *QUICK, "--", "-o", "my bundle")
    assert job.stdout == "7\n"
    assert not Path("failed").exists(), [log.read_text() for log in Path("my run").glob("*.log")]
    assert_nothing_was_tuned("my run/report.json")
    assert Path("my bundle/weights.opw").exists()
    assert Path("submitted").read_text().count("--exclusive") == 2


def test_slurm_keeps_the_last_good_report_as_a_baseline():
    job = (SLURM, 1, "run", "--tensor", "my model.npz", *QUICK)
    gated = ("--", "--baseline", "run/report.json", "--speed-tolerance", "off")
    run(*job, umask=0o002)
    run(*job, *gated)
    before = Path("run/report.json").read_text()
    assert json.loads(before)["baseline"]["passed"]
    run(*job, "--exclude", "first", *gated)
    assert "error" in json.loads(Path("run/failed.json").read_text())
    assert Path("run/report.json").read_text() == before


def test_slurm_does_not_merge_after_a_failed_shard():
    run(SLURM, 2, "run", "--tensor", "absent.npz")
    assert "absent.npz" in Path("run/shard-2.log").read_text()
    assert not Path("run/merge.log").exists()


def test_slurm_stops_if_the_array_is_refused():
    Path("bin/sbatch").write_text("#!/bin/sh\necho >>submitted; exit 1\n")
    run(SLURM, 2, "run", "--tensor", "my model.npz", status=1)
    assert Path("submitted").read_text() == "\n"
    assert "Usage" in run(SLURM, 0, "run", "--tensor", "my model.npz", status=2).stderr


@pytest.mark.full
def test_actionlint_passes_the_workflow_and_catches_a_mistake():
    actionlint = shutil.which("actionlint") or SOURCE / ".venv/actionlint/bin/actionlint"
    if not Path(actionlint).exists():
        pytest.skip("actionlint is not installed; scripts/setup.sh --full gets it with micromamba")
    run(actionlint, WORKFLOW)
    Path("wrong.yml").write_text(WORKFLOW.read_text().replace("matrix.shard", "matrix.share"))
    assert '"share" is not defined' in run(actionlint, "-shellcheck=", "wrong.yml", status=1).stdout


def run_job(name, folder, **variables):
    """Runs a job's shell steps in order, as a runner would, and returns what they print."""
    workflow = yaml.safe_load(WORKFLOW.read_text())
    settings = {
        **workflow["env"],
        "WEIGHTS": Path("my model.npz").resolve(),
        "ARCH": "portable",
        "OPTIONS": " ".join(QUICK),
        "GITHUB_OUTPUT": "outputs",
        "GITHUB_STEP_SUMMARY": "summary.md",
        **variables,
    }
    environment = os.environ | {key: str(value) for key, value in settings.items()}
    Path(folder).mkdir(exist_ok=True)
    scripts = [step["run"] for step in workflow["jobs"][name]["steps"] if "run" in step]
    shell = ("bash", "-eo", "pipefail", "-c")
    return "".join(run(*shell, script, cwd=folder, env=environment).stdout for script in scripts)


@pytest.mark.full
@pytest.mark.parametrize("downloads", [["shards/shard-1", "shards/shard-2"], ["shards"]])
def test_the_workflows_shards_leave_nothing_to_tune(downloads):
    for shard, download in enumerate(downloads, 1):
        run_job("shard", f"runner{shard}", SHARD=f"{shard}/{len(downloads)}")
        shutil.copytree(f"runner{shard}/opscope-cache", f"merger/{download}")
    assert "::warning::Nothing was compared" in run_job("merge", "merger", LAST_OPTIONS="--lock l")
    assert Path("merger/l").exists()
    assert_nothing_was_tuned("merger/reports/report.json")
    assert Path("merger/outputs").read_text().startswith("key=opscope-")
    for report in ("summary.md", "reports/junit.xml", "reports/report.html"):
        assert "second" in Path("merger", report).read_text()
