"""Measures some settings of one method on one model, and adds them to FOLDER/results.jsonl.

    python -m quantization FOLDER SmolLM2-135M --python 3.5bpw 4.5bpw --ggml IQ4_NL
    python -m quantization FOLDER --write docs/reference

Run it with bench/ on PYTHONPATH. It needs the opscope package, torch, transformers and gguf.
"""

import argparse
import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch

from quantization import methods, plot
from quantization.subject import CHECKPOINTS, Subject

SERIES = {
    "python": "quantize(), calibrated",
    "calibrated": "opscope-gen, calibrated",
    "plain": "opscope-gen",
    "ggml": "llama.cpp, with imatrix",
    "released": "0.1.0, calibrated",
}
RECORDED_ROWS = {"calibrated": 2048, "released": 512}  # Recorder's default in each version


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("folder", type=Path, help="for results, recorded inputs and bundles")
    parser.add_argument("model", nargs="?", choices=CHECKPOINTS)
    for method, title in SERIES.items():
        parser.add_argument(f"--{method}", nargs="+", default=[], metavar="SETTING", help=title)
    parser.add_argument("--generator", type=Path, default=Path("build/opscope-gen"))
    parser.add_argument("--released-generator", type=Path, help="0.1.0's opscope-gen")
    parser.add_argument(
        "--ggml-library", type=Path, default=Path("build/llama/bin/libggml-base.so")
    )
    parser.add_argument("--write", type=Path, metavar="DOCS", help="the plot; and print the table")
    return parser.parse_args()


def quantizer(
    options: argparse.Namespace, subject: Subject, method: str
) -> Callable[[str], methods.Quantized]:
    if method == "python":
        return partial(methods.in_python, subject)
    if method == "ggml":
        return partial(methods.with_ggml, subject, library=options.ggml_library)
    rows = RECORDED_ROWS.get(method)
    return partial(
        methods.with_generator,
        subject,
        generator=options.released_generator if method == "released" else options.generator,
        folder=options.folder,
        inputs=methods.recorded_inputs(subject, options.folder, rows) if rows else None,
    )


def measure(options: argparse.Namespace, results: Path) -> None:
    subject = Subject(options.model)
    for method in SERIES:
        for setting in getattr(options, method):
            matrices, bits, seconds = quantizer(options, subject, method)(setting)
            divergence = subject.divergence(matrices.items())
            result = {"model": subject.name, "method": method, "setting": setting}
            line = json.dumps({**result, "bits": bits, "kl": divergence, "seconds": seconds})
            print(line, flush=True)
            with results.open("a") as file:
                print(line, file=file)


def report(results: Path, docs: Path) -> None:
    """The last measurement of each setting counts."""
    rows: dict[tuple[str, str], dict[str, Any]] = {}
    for result in map(json.loads, results.read_text().splitlines()):
        rows.setdefault((result["method"], result["setting"]), {})[result["model"]] = result
    print(f"| Method | Setting | {' | '.join(CHECKPOINTS)} |\n|---|---|{'--:|' * len(CHECKPOINTS)}")
    for method, setting in sorted(rows, key=lambda row: (list(SERIES).index(row[0]), row[1])):
        cells = (rows[method, setting].get(model) for model in CHECKPOINTS)
        texts = (f"{cell['kl']:.3g} at {cell['bits']:.2f}" if cell else "" for cell in cells)
        print(f"| {SERIES[method]} | `{setting}` | {' | '.join(texts)} |")
    points = [
        plot.Point(model, SERIES[method], cell["bits"], cell["kl"], setting * (method == "ggml"))
        for model in CHECKPOINTS
        for (method, setting), cells in rows.items()
        if (cell := cells.get(model))
        and (methods.is_size(setting) or method in ("ggml", "released"))
    ]
    (docs / "quantization.svg").write_text(plot.draw(list(SERIES.values()), points))


def main() -> None:
    options = parse_arguments()
    options.folder.mkdir(parents=True, exist_ok=True)
    results = options.folder / "results.jsonl"
    torch.set_grad_enabled(False)
    if options.model:
        measure(options, results)
    if options.write:
        report(results, options.write)


main()
