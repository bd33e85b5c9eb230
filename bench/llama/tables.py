"""Turns results into the tables of docs/reference/llama-cpp-benchmark.md."""

import math
from collections.abc import Iterable, Sequence
from statistics import geometric_mean

from .models import MODELS, SYNTHETIC
from .pages import with_part
from .processes import BenchError
from .programs import DEFAULT, IK, PLAIN, PLUGIN, TUNED
from .results import BASE, BATCHES, Accuracy, Load, Results, Speed

START, END = "<!-- results -->\n", "<!-- end of results -->\n"

PROMPT_TARGETS = {DEFAULT: 2.0, IK: 1.25}
GENERATION_TARGET, ENOUGH_BANDWIDTH = 1.3, 0.9
MAX_DIVERGENCE, MAX_PERPLEXITY_CHANGE = 1.5, 0.005
MAX_LOAD_TIME, MAX_MEMORY = 1.5, 1.1

Row = Sequence[str]


def table(head: Row, rows: Iterable[Row]) -> str:
    rule = ["---"] + ["--:"] * (len(head) - 1)
    return "\n".join(f"| {' | '.join(row)} |" for row in [head, rule, *rows])


def marked(text: str, is_met: bool) -> str:
    return text if is_met else f"**{text}**"


def speedup(speed: Speed, batch: int, peer: str) -> float | None:
    ours, theirs = speed.best(batch, PLUGIN), speed.best(batch, peer)
    return ours / theirs if ours and theirs else None


def bandwidth_share(speed: Speed) -> float:
    return (speed.best(1, PLUGIN) or 0) * speed.bytes_per_token / speed.bandwidth


def generation_is_met(speed: Speed) -> bool:
    is_faster = (speedup(speed, 1, DEFAULT) or 0) >= GENERATION_TARGET
    return is_faster or bandwidth_share(speed) >= ENOUGH_BANDWIDTH


def divergence_ratio(accuracy: Accuracy) -> float:
    ours, theirs = accuracy.divergence[PLUGIN], accuracy.divergence[accuracy.yardstick]
    return ours / theirs if theirs > 0 else math.inf if ours > 0 else 1


def perplexity_change(accuracy: Accuracy, name: str = PLUGIN) -> float:
    return accuracy.perplexity[name] / accuracy.perplexity[BASE] - 1


def is_trained(accuracy: Accuracy) -> bool:
    return not accuracy.model.startswith(tuple(SYNTHETIC))


def time_ratio(load: Load) -> float:
    return load.seconds[PLUGIN] / load.seconds[DEFAULT]


def memory_ratio(load: Load) -> float:
    return load.peak_bytes[PLUGIN] / load.peak_bytes[DEFAULT]


def target_row(what: str, target: str, figure: str, is_met: bool) -> Row:
    return [what, target, figure, marked("yes" if is_met else "no", is_met)]


def speed_targets(speeds: Sequence[Speed]) -> Iterable[Row]:
    for peer, target in PROMPT_TARGETS.items():
        if ratios := [ratio for speed in speeds if (ratio := speedup(speed, 512, peer))]:
            mean = geometric_mean(ratios)
            what = f"Prompts of 512 against {peer}, geometric mean"
            yield target_row(what, f"{target}x", f"{mean:.2f}x", mean >= target)
    if speeds:
        met = sum(map(generation_is_met, speeds))
        mean = geometric_mean(speedup(speed, 1, DEFAULT) or 0 for speed in speeds)
        what = (
            f"Generation at {GENERATION_TARGET}x {DEFAULT} or {ENOUGH_BANDWIDTH:.0%} of bandwidth"
        )
        figure = f"{met} of {len(speeds)}; mean {mean:.2f}x"
        yield target_row(what, "every cell", figure, met == len(speeds))
    for peer in DEFAULT, PLAIN, IK:
        if ratios := [r for speed in speeds for m in BATCHES if (r := speedup(speed, m, peer))]:
            figure = f"{sum(r < 1 for r in ratios)} of {len(ratios)}; worst {min(ratios):.2f}x"
            yield target_row(f"Cells slower than {peer}", "none", figure, min(ratios) >= 1)


def other_targets(accuracies: Sequence[Accuracy], loads: Sequence[Load]) -> Iterable[Row]:
    repacked = [load for load in loads if load.packed_bytes[DEFAULT]]
    for what, limit, ratios in [
        (
            "KL divergence against llama.cpp's own",
            MAX_DIVERGENCE,
            map(divergence_ratio, accuracies),
        ),
        ("Load time, where llama.cpp repacks", MAX_LOAD_TIME, map(time_ratio, repacked)),
        ("Peak memory", MAX_MEMORY, map(memory_ratio, loads)),
    ]:
        if (worst := max(ratios, default=None)) is not None:
            yield target_row(f"{what}, worst", f"{limit}x", f"{worst:.2f}x", worst <= limit)
    if changes := [perplexity_change(a) for a in accuracies if is_trained(a)]:
        worst = max(changes, key=abs)
        is_met = abs(worst) <= MAX_PERPLEXITY_CHANGE
        what = "Change in SmolLM2's perplexity, worst"
        yield target_row(what, f"{MAX_PERPLEXITY_CHANGE:.1%}", f"{worst:+.2%}", is_met)


def speedup_cell(speed: Speed, batch: int, peer: str) -> str:
    ratio = speedup(speed, batch, peer)
    return marked(f"{ratio:.2f}", ratio >= 1) if ratio else "-"


def rate_table(speeds: Sequence[Speed], batch: int) -> str:
    names = [n for n in (DEFAULT, PLAIN, IK, PLUGIN, TUNED) if speeds[0].best(batch, n)]
    peers = [peer for peer in (DEFAULT, IK) if peer in names]
    head = ["Model", "Threads", *names, *(f"x {peer}" for peer in peers)]
    rows = []
    for speed in speeds:
        row = [speed.model, str(speed.threads), *(f"{speed.best(batch, n):.0f}" for n in names)]
        row += [speedup_cell(speed, batch, peer) for peer in peers]
        if batch == 1:
            share = marked(f"{bandwidth_share(speed):.0%}", generation_is_met(speed))
            row += [f"{speed.bandwidth / 1e9:.1f}", share]
        rows.append(row)
    return table(head + ["Bandwidth, GB/s", "Share"] * (batch == 1), rows)


def batch_table(speeds: Sequence[Speed]) -> str:
    def cell(speed: Speed, batch: int) -> str:
        ratios = " / ".join(speedup_cell(speed, batch, peer) for peer in (DEFAULT, PLAIN, IK))
        return f"{speed.best(batch, PLUGIN):.0f} ({ratios})"

    batches = BATCHES[1:-1]
    rows = ([s.model, str(s.threads), *(cell(s, batch) for batch in batches)] for s in speeds)
    return table(["Model", "Threads", *(f"Batch of {batch}" for batch in batches)], rows)


def accuracy_table(accuracies: Sequence[Accuracy], has_targets: bool) -> str:
    head = ["Model", "Tokens", "Yardstick", "Its KL", "Plug-in's KL", "Ratio"]
    head += ["Base's perplexity", "Yardstick's", "Plug-in's"]
    rows = []
    for accuracy in accuracies:
        ratio, change = divergence_ratio(accuracy), perplexity_change(accuracy)
        row = [accuracy.model, str(accuracy.tokens), accuracy.yardstick]
        row += [f"{accuracy.divergence[name]:.5f}" for name in (accuracy.yardstick, PLUGIN)]
        row.append(marked(f"{ratio:.2f}", ratio <= MAX_DIVERGENCE or not has_targets))
        perplexities = [
            f"{accuracy.perplexity[BASE]:.3f}",
            f"{perplexity_change(accuracy, accuracy.yardstick):+.2%}",
            marked(f"{change:+.2%}", abs(change) <= MAX_PERPLEXITY_CHANGE or not has_targets),
        ]
        rows.append(row + (perplexities if is_trained(accuracy) else [""] * len(perplexities)))
    return table(head, rows)


def load_row(load: Load) -> Row:
    names, time, memory = (DEFAULT, PLUGIN), time_ratio(load), memory_ratio(load)
    return [
        load.model,
        " / ".join(f"{load.packed_bytes[name] / 1e6:.0f}" for name in names),
        " / ".join(f"{load.seconds[name]:.2f}" for name in names),
        marked(f"{time:.2f}", time <= MAX_LOAD_TIME or not load.packed_bytes[DEFAULT]),
        " / ".join(f"{load.peak_bytes[name] / 1e6:.0f}" for name in names),
        marked(f"{memory:.2f}", memory <= MAX_MEMORY),
    ]


def render(results: Results) -> str:
    order = [str(model) for model in MODELS]
    speeds = sorted(results.speed.values(), key=lambda s: (order.index(s.model), s.threads))
    accuracies = [results.accuracy[name] for name in order if name in results.accuracy]
    loads = [results.load[name] for name in order if name in results.load]
    counts = len({speed.model for speed in speeds}), len(accuracies), len(loads)
    scope = "A figure in bold misses its target."
    if min(counts) < len(MODELS):
        scope += f" This is a part of the benchmark: of its {len(MODELS)} files, "
        scope += "{} have speeds, {} accuracy and {} load times.".format(*counts)
    targets = [*speed_targets(speeds), *other_targets(accuracies, loads)]
    parts = [
        f"## {results.setup['CPU']}",
        scope,
        table(["With the built-in kernels", "Target", "Measured", "Met"], targets),
    ]
    if speeds:
        legend = (
            f"The plug-in's tokens a second, and that as a multiple of {DEFAULT} / {PLAIN} / {IK}."
        )
        parts += ["### Prompts of 512 tokens", "Tokens a second.", rate_table(speeds, 512)]
        parts += ["### Generation", "Tokens a second.", rate_table(speeds, 1)]
        parts += ["### Small batches", legend, batch_table(speeds)]
    if accuracies:
        legend = "The base is llama.cpp's default path."
        parts += ["### Accuracy", legend, accuracy_table(accuracies, has_targets=True)]
    if f16 := [results.f16[name] for name in order if name in results.f16]:
        legend = (
            "The base has the same weights as F16, so its activations are not rounded to 8 bits."
        )
        parts += ["### Error of each program", legend, accuracy_table(f16, has_targets=False)]
    if loads:
        head = ["Model", "Packed, MB", "First token, s", "Ratio", "Peak memory, MB", "Ratio"]
        parts += ["### Loading", "llama.cpp / the plug-in.", table(head, map(load_row, loads))]
    return "\n\n".join(parts) + "\n"


def spliced(page: str, tables: str) -> str:
    """The tables come first, and replace the page's for the same CPU."""
    before, start, rest = page.partition(START)
    old, end, after = rest.partition(END)
    if not (start and end):
        raise BenchError(f"the page lacks the lines {START.strip()} and {END.strip()}")
    return f"{before}{START}\n{with_part(old, tables)}\n{END}{after}"
