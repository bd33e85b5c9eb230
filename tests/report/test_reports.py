"""--junit, --markdown and --html, against the JSON report that they are rendered from."""

import json
import math
import os
import re
from pathlib import Path

import numpy as np
import pytest
from support.helpers import BRIEF, BUILD, gaussian, report, run, tool
from support.reports import FILES, read_files, rows, text_of

LIMITS = {
    "threads": 2,
    "gbps": 20,
    "float": {"instructions": "AVX2", "gops": 100},
    "int8": {"instructions": "AVX2", "gops": 400},
}


def render(**members):
    Path("r.json").write_text(json.dumps({"version": 1, **members}))
    run(BUILD / "render-report", "r.json", "r.xml", "r.md", "r.html")
    return read_files()


def percent(element, name):
    return float(element.get(name).rstrip("%"))


def scale(figure, name):
    """From a place to a value, as a reader goes by the ticks."""
    ticks = [
        (percent(tick, name), math.log(float(tick.text.rstrip("x"))))
        for tick in figure.findall(f".//text[@class='{name}-tick']")
        if re.fullmatch(r"[\d.e+-]+x?", tick.text)
    ]
    line = np.polyfit(*zip(*ticks, strict=True), 1)
    return lambda place: math.exp(np.polyval(line, place))


def marks(figure):
    matches = {element.findtext("title"): element for element in figure.findall("div/svg/use")}
    assert all(0 < percent(element, name) < 100 for element in matches.values() for name in "xy")
    return matches


def mark(figure, start):
    (matches,) = (element for title, element in marks(figure).items() if title.startswith(start))
    return matches


def value(figure, start, name):
    return pytest.approx(scale(figure, name)(percent(mark(figure, start), name)), rel=0.01)


def in_band(figure, start, name):
    return percent(mark(figure, start), name) > percent(figure.find(".//rect[@class='band']"), name)


def figures(page, name):
    return page.findall(f".//figure[@class='{name}']")


def kernel(batch=1, gops=30, gbps=15, **changes):
    return {
        "target": "cpu", "arch": "avx2", "device": "Some CPU", "batch": batch, "threads": 2,
        "kernel": "best", "activations": "int8", "output_error": 0.0125, "microseconds": 40.0,
        "reference_microseconds": 100.0, "gops": gops, "gbps": gbps, "verified": "device",
        "timing": "measured", **changes,
    }  # fmt: skip


def untimed(**changes):
    speeds = dict.fromkeys(("microseconds", "reference_microseconds", "gops", "gbps"))
    return kernel(timing="estimated", **speeds, **changes)


def tensor(name="w", kernels=(), **changes):
    return {
        "name": name, "rows": 64, "cols": 128, "source": "F32", "source_bytes": 32768,
        "format": "int8", "storage": "int8", "bits_per_weight": 8.25, "weight_error": 0.007,
        "reason": "it is small", "kernels": list(kernels), **changes,
    }  # fmt: skip


def comparison(outcome, name="w", **changes):
    return {
        "tensor": name, "target": "cpu", "arch": "avx2", "batch": 1, "measure": "speed",
        "baseline": 4.0, "now": 3.0, "outcome": outcome, "note": None, **changes,
    }  # fmt: skip


def baseline(comparisons, passed=False, path="old.json"):
    tolerances = {"speed_tolerance": 0.1, "error_tolerance": None}
    return {"path": path, **tolerances, "passed": passed, "comparisons": comparisons}


def test_a_run_s_files_agree_with_its_json():
    np.savez("m.npz", noisy=gaussian(64, 128), signs=np.sign(gaussian(64, 128)))
    result = report("gen", "--tensor", "m.npz", *BRIEF, "--threads", "1", *FILES)
    junit, markdown, page = read_files()
    assert markdown.splitlines()[0].endswith("opscope-gen: Passed")
    assert [case.get("name") for case in junit.iter("testcase")] == [
        "opscope-gen",
        "noisy (M = 4)",
        "signs (M = 4)",
    ]
    assert junit.get("failures") == junit.get("skipped") == "0"

    (errors,), (roofline,) = figures(page, "errors"), figures(page, "roofline")
    noisy, signs = result["tensors"]
    assert in_band(errors, f"signs: {signs['format']},", "y")
    measured = [entry for entry in noisy["nominees"] if entry["error"] and entry["bits_per_weight"]]
    assert len(measured) > 10
    for entry in measured:
        assert entry["bits_per_weight"] == value(errors, f"noisy: {entry['format']},", "x")
        assert entry["error"] == value(errors, f"noisy: {entry['format']},", "y")
    for entry in result["tensors"]:
        (winner,) = entry["kernels"]
        assert winner["gops"] == value(roofline, f"64 x 128 {entry['format']},", "y")
        assert winner["gops"] / winner["gbps"] == value(
            roofline, f"64 x 128 {entry['format']},", "x"
        )
        assert f"| {winner['gops']:.1f} |" in markdown
    assert len(figures(page, "search")) == len(result["searches"]) == 2

    limits = result["limits"]
    assert limits["threads"] == 1
    assert limits["gbps"] > 0
    for name in ("float", "int8"):
        roof = roofline.find(f".//line[@class='roof {name}']")
        peak = limits[name]["gops"]
        assert scale(roofline, "y")(percent(roof, "y1")) == pytest.approx(peak, rel=0.01)
        assert scale(roofline, "x")(percent(roof, "x1")) == pytest.approx(
            peak / limits["gbps"], rel=0.01
        )


def test_a_failed_run_is_an_error_with_its_message():
    name = os.fsdecode(b"no\xff<such>\n```")
    failed = report("gen", "--tensor", name, *FILES, status=2)
    junit, markdown, page = read_files()
    assert "no\\xff<such>\n```" in failed["error"]
    assert junit.find(".//error").get("message") == junit.find(".//error").text == failed["error"]
    assert markdown == f"## ❌ opscope-gen: Failed\n\n````\n{failed['error']}\n````\n\n"
    assert (page.findtext(".//h1"), page.findtext(".//pre")) == ("Failed", failed["error"])


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (("--junit", "absent/r.xml"), "--junit: cannot write absent/r.xml"),
        (("--html", "."), "--html: . is a folder"),
        (("--markdown", "r" * 256), "File name too long"),
        (("--junit", "r", "--html", "here/r"), "--junit: --html also names"),
        (("--junit", "here/absent.npy"), "--tensor also names"),
        (("--baseline", "b", "--html", "./b"), "--baseline also names"),
        (("-o", "here", "--html", "r"), "may hold only the bundle"),
    ],
)
def test_bad_paths_are_refused_before_the_run(arguments, complaint):
    Path("here").symlink_to(".")
    before = set(Path().iterdir())
    assert complaint in tool("gen", "--tensor", "absent.npy", *arguments, status=2).stderr
    assert set(Path().iterdir()) == before


def test_a_full_disk_spares_the_other_files():
    Path("r.json").write_text('{"version": 1, "error": "no"}')
    done = run(BUILD / "render-report", "r.json", "/dev/full", "r.md", "r.html", status=4)
    assert "/dev/full" in done.stderr
    assert "Failed" in Path("r.html").read_text()


def test_candidates_lie_at_their_times():
    times = {"best": 40.0, "close": 39.0, "slow": 90.0, "untuned": 300.0}
    candidates = [{"kernel": name, "microseconds": time} for name, time in times.items()]
    candidates.append({"kernel": "wrong", "microseconds": None, "rejected": "it is <off>"})
    search = {**tensor(), **kernel(), "candidates": candidates}
    *_, page = render(tensors=[tensor(kernels=[kernel()])], searches=[search], limits=LIMITS)
    (figure,) = figures(page, "search")
    for name, time in times.items():
        assert time / 40 == value(figure, f"{name}:", "x")
    assert in_band(figure, "wrong: rejected: it is <off>", "x")
    shapes = [mark(figure, name).get("href") for name in ("best", "slow", "untuned", "wrong")]
    assert len(set(shapes)) == 4
    assert [row[1:] for row in rows(page)[-5:-2]] == [
        ["close", "39.0 us", "0.97x", ""],
        ["best", "40.0 us", "1.00x", "winner"],
        ["slow", "90.0 us", "2.25x", ""],
    ]


def test_points_above_the_roof_are_shown_and_explained():
    dense = [kernel(1, 30, 15), kernel(2, 100, 25), kernel(32, 300, 30)]
    sparse = tensor("s", [kernel(512, 150, 1, activations="float")], format="sparse24", storage="s")
    *_, page = render(tensors=[tensor(kernels=dense), sparse], limits=LIMITS)
    assert len(marks(figures(page, "roofline")[0])) == 4
    assert [row[-2:] for row in rows(page)[-4:]] == [
        ["75%", ""],
        ["125%", "timing drift"],
        ["150%", "warm weights"],
        ["150%", "skips products"],
    ]


def test_a_gpu_has_no_roof_and_software_no_roofline():
    gpu = kernel(target="cuda", arch="sm_89", threads=None)
    software = kernel(target="vulkan", arch="dot", device="llvmpipe, software rendering")
    *texts, page = render(tensors=[tensor(kernels=[gpu, software])], limits=LIMITS)
    (figure,) = figures(page, "roofline")
    assert "sm_89" in "".join(marks(figure))
    assert not figure.findall(".//line[@class='roof memory']")
    assert "There is no roof" in text_of(page)
    for text in (text_of(texts[0]), texts[1], text_of(page)):
        assert "whose times say nothing about a GPU" in text


@pytest.mark.parametrize(
    ("verified", "label"),
    [
        ("simulator", "on the simulator, not on a GPU"),
        ("emulator", "under an emulator"),
        ("none", "compiled but not verified"),
        ("device", "on the device, but not timed"),
    ],
)
def test_untimed_kernels_have_no_speed(verified, label):
    winner = untimed(verified=verified)
    search = {**tensor(), **winner, "candidates": [{"kernel": "best", "microseconds": None}]}
    junit, markdown, page = render(tensors=[tensor(kernels=[winner])], searches=[search])
    for text in (text_of(junit), markdown, text_of(page)):
        assert label in text
        assert not re.search(r"\d (us|ms|GOP/s)", text)
    assert not figures(page, "roofline") + figures(page, "search")
    assert junit.get("skipped") == str(int(verified == "none"))
    assert ("not on hardware: 1 of 1" in markdown) == (verified in ("simulator", "emulator"))
    assert ("1 of 1 kernels not verified" in markdown.splitlines()[0]) == (verified == "none")


@pytest.mark.parametrize("passed", [False, True])
def test_each_comparison_is_a_case(passed):
    whole_tensor = {"target": None, "arch": None, "batch": None, "measure": "weight_error"}
    comparisons = [
        comparison("passed", **whole_tensor, baseline=0.007, now=0.007),
        comparison("unjudged", batch=8),
        comparison("incomparable", batch=64, baseline=None, note="it is new"),
    ]
    failure = {} if passed else {"error": "w is slower"}
    comparisons += [] if passed else [comparison("failed")]
    junit, markdown, page = render(
        tensors=[tensor()], baseline=baseline(comparisons, passed), **failure
    )
    assert [case[0].tag for case in junit.iter("testcase")] == (
        ["system-out", "system-out", "skipped", "skipped"]
        if passed
        else ["failure", "system-out", "skipped", "failure", "failure"]
    )
    assert "speed 10%, error off" in markdown
    shown = markdown[: markdown.index("<details>")]
    assert "| incomparable | `w` | speed | `cpu avx2` | 64 | - | 3.00x | it is new |" in shown
    assert (["failed", "w", "speed", "cpu avx2", "1", "4.00x", "3.00x", ""] in rows(page)) != passed


def test_shards_and_weights_alone():
    shard = {"index": 2, "count": 3}
    junit, markdown, _ = render(tensors=[], shard=shard)
    assert junit.get("tests") == "1"
    assert "Shard 2 of 3" in markdown
    assert "made no kernels" in render(tensors=[tensor()])[1]
    parts = [tensor("a", [kernel(1), kernel(8)]), tensor("b", [kernel(8, microseconds=60.0)])]
    _, markdown, _ = render(tensors=parts, shard=shard, limits=LIMITS)
    assert "2 tensors, from 65.5 kB to 16.9 kB at 8.25 bits" in markdown
    assert "One pass through every tensor" not in markdown


def test_names_stay_text():
    name = "`<script>\"'&amp;]]>|a\n\x1b\ufffe\u202eé😀%s"
    shown = "`<script>\"'&amp;]]>|a\\x0a\\x1b\\ufffe\\u202eé😀%s"
    candidate = {"format": "int4", "bits_per_weight": 4, "error": 0.1, "outcome": "too coarse"}
    junit, markdown, page = render(
        tensors=[tensor(name, [kernel(device="<b>*CPU*")], nominees=[candidate])],
        bundle={"path": name, "name": name},
        baseline=baseline([comparison("failed", name, note="[a](b) | <i>")], path=name),
        skipped=[{"name": name, "reason": "it is odd"}],
        limits=LIMITS,
    )
    assert [case.get("name") for case in junit.iter("testcase")][1:] == [f"{shown} (M = 1)"] * 2
    assert sum(row.count(shown) for row in rows(page)) == 3
    assert [element.text for element in page.iter("code")] == [shown] * 2
    assert mark(figures(page, "errors")[0], f"{shown}: int4") is not None
    assert markdown.count(f"`` {shown} ``") == 2
    assert markdown.count("| `` " + shown.replace("|", "\\|") + " `` |") == 3
    assert r"\<b\>\*CPU\*" in markdown
    assert r"| \[a\](b) \| \<i\> |" in markdown


def test_large_models_are_cut_short():
    count, long = 1100, "`\ufffe" * 150
    tensors = [
        tensor(f"{i}{long}", [kernel()], rows=i + 1, weight_error=i / count) for i in range(count)
    ]
    comparisons = [comparison("failed", entry["name"]) for entry in tensors]
    junit, markdown, page = render(tensors=tensors, baseline=baseline(comparisons), limits=LIMITS)
    assert junit.get("tests") == str(1 + 2 * count)
    assert len(markdown.encode()) < 65536
    assert "And 1080 more" in markdown
    assert f"`` {count - 1}`" in markdown, "the largest error is listed"
    assert [len(marks(entry)) for entry in page.iter("figure")] == [1000, 1000]
    assert "And 100 more" in text_of(page)


def test_a_report_never_replaces_a_file_of_the_model():
    Path("model").mkdir()
    Path("model/model.safetensors").write_text("weights")
    done = tool("gen", "--tensor", "model", "--junit", "model/model.safetensors", status=2)
    assert "left untouched" in done.stderr
    assert Path("model/model.safetensors").read_text() == "weights"
