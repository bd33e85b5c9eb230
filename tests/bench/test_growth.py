"""bench/growth.py, which a developer runs on demand, still works."""

import json
import sys

from support.helpers import BUILD, SOURCE

sys.path.append(str(SOURCE / "bench"))
import growth


def test_every_case_of_many_tensors_runs(tmp_path):
    study = growth.STUDIES["limit"]
    workspace = growth.Workspace(BUILD, study, tmp_path / "model")
    usual, larger = study.inputs(3).values()
    assert (len(usual), len(larger)) == (3, 30)
    workspace.write_inputs(usual)
    for name in set(study.cases) - {"cold", "reports", "shard"}:  # needed by others, or slow
        assert workspace.run(name).cpu_seconds > 0
    outputs = {name: workspace.folder / f"{name}.out" for name in ("up-to-date", "gated")}
    again, gated = (json.loads(path.read_text()) for path in outputs.values())
    assert again["bundle"]["was_up_to_date"]
    assert gated["baseline"]["passed"]


def test_growth_past_twelve_times_in_any_measure_fails(capsys):
    class Known:
        def __init__(self, *measures):
            self.run = lambda name: growth.Cost(*measures)

    def passes(*larger):
        return growth.try_case("case", [Known(1, 1, 1), Known(10, 10, 10), Known(*larger)])

    assert passes(12, 12, 12)
    assert not any(passes(*cost) for cost in ((13, 1, 1), (1, 13, 1), (1, 1, 13)))
    assert capsys.readouterr().out.count("too much") == 3
