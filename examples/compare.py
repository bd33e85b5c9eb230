#!/usr/bin/env python3
"""Prints the size, accuracy and speed of several bundles of one language model.

Each bundle is given by its report, from opscope-gen --json; see docs/guides/choosing-a-format.md.
Needs the opscope package, torch and transformers.
"""

import json
import sys
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, logging

import opscope.torch

CONTEXT, MAX_CONTEXTS = 512, 4


def predict(folder: str, tokens: torch.Tensor, bundle: str | None = None) -> torch.Tensor:
    """Each next token's log-probabilities, from the model in f32 or with a bundle's layers."""
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    if bundle:
        opscope.torch.swap(model, bundle)
    contexts = tokens.split(CONTEXT, dim=1)[:MAX_CONTEXTS]
    with torch.no_grad():
        return torch.cat([model(context).logits[0].log_softmax(-1) for context in contexts])


def describe(report: dict[str, Any], reference: torch.Tensor, predicted: torch.Tensor) -> str:
    divergence = (reference.exp() * (reference - predicted)).sum(-1).mean()
    agreement = (reference.argmax(-1) == predicted.argmax(-1)).float().mean()
    total = report["total"]
    times = (
        f"{model_pass['microseconds'] / 1000:7.2f} ms at M = {model_pass['batch']}"
        for model_pass in total["passes"]
    )
    return (
        f"{report['bundle']['name']:<16}{total['bytes'] / 1e6:5.0f}{total['bits_per_weight']:7.2f}"
        f"{divergence:9.4f}{agreement:10.1%}{','.join(times)}"
    )


def main() -> None:
    if len(sys.argv) < 4:
        sys.exit(f"usage: {sys.argv[0]} MODEL TEXT REPORT.json...")
    folder, text, *report_paths = sys.argv[1:]
    logging.disable_progress_bar()
    tokenizer = AutoTokenizer.from_pretrained(folder)
    tokens = tokenizer(Path(text).read_text("utf-8"), return_tensors="pt", verbose=False).input_ids
    reference = predict(folder, tokens)
    print("bundle             MB   bits       KL  same top   time for all layers")
    for path in report_paths:
        report = json.loads(Path(path).read_text("utf-8"))
        predicted = predict(folder, tokens, report["bundle"]["path"])
        print(describe(report, reference, predicted), flush=True)


if __name__ == "__main__":
    main()
