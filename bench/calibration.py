#!/usr/bin/env python3
"""SmolLM2's KL divergence from f32 in several formats, with and without calibration data.

bench/calibration.py build/calibration --generator build/opscope-gen

Fails if calibration makes any format worse. Needs the opscope package, torch and transformers.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gpt2 import python_reference
from huggingface_hub import snapshot_download
from transformers import AutoModelForCausalLM, AutoTokenizer

import opscope.torch

CHECKPOINT = "HuggingFaceTB/SmolLM2-135M-Instruct"
CONTEXT = 512
LICENCES = ("Apache-2.0", "GPL-3", "MPL-2.0", "GFDL-1.3", "Artistic")
FORMATS = (
    *("default", "int4", "int4z", "int4-g32", "int4-g32z", "int4-g128z", "int4-g32+outliers"),
    *("lut4", "lut4-row", "lut4-g32", "mx-e2m1", "sparse24-int4-g32"),
)

Model = Any


def windows(text: str, count: int) -> torch.Tensor:
    tokens = AutoTokenizer.from_pretrained(CHECKPOINT)(text, verbose=False).input_ids
    return torch.tensor(tokens[: count * CONTEXT]).view(count, 1, CONTEXT)


def record(model: Model, checkpoint: Path, inputs: Path) -> None:
    texts = (Path("/usr/share/common-licenses", name).read_text() for name in LICENCES)
    with opscope.torch.Recorder(model) as recorder:
        for window in windows(" ".join(" ".join(texts).split()), 32):
            model.model(window)
    recorder.save(inputs, checkpoint=checkpoint)


def quantize(model: Model, generator: Path, bundle: Path, options: list[str]) -> float:
    """Gives every linear layer but the head a bundle's weights. Returns their bits per weight."""
    command = [str(generator), "--weights-only", "--exclude=*embed*", "--json", "-o", str(bundle)]
    done = subprocess.run(command + options, check=True, capture_output=True)
    report, decoded = json.loads(done.stdout), bundle.with_suffix(".npy")
    for name in (tensor["name"] for tensor in report["tensors"]):
        runner = generator.with_name("opscope-run")
        decode = [str(runner), str(bundle), "--name", name, "--decode", str(decoded)]
        subprocess.run(decode, check=True, stdout=subprocess.DEVNULL)
        model.get_parameter(name).copy_(torch.from_numpy(np.load(decoded)))
    return float(report["total"]["bits_per_weight"])


def log_probabilities(model: Model, text: torch.Tensor) -> torch.Tensor:
    return torch.cat([model(window).logits[0].log_softmax(-1) for window in text])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for the recorded inputs and the bundles")
    parser.add_argument("--generator", type=Path, required=True)
    parser.add_argument("--formats", nargs="+", default=FORMATS)
    options = parser.parse_args()
    options.folder.mkdir(exist_ok=True)
    torch.set_grad_enabled(False)
    checkpoint = Path(snapshot_download(CHECKPOINT, allow_patterns=["model.safetensors", "*.json"]))
    model = AutoModelForCausalLM.from_pretrained(checkpoint, dtype=torch.float32)
    inputs, bundle = options.folder / "inputs.safetensors", options.folder / "weights.opscope"
    if not inputs.exists():
        record(model, checkpoint, inputs)
    text = windows(python_reference(), 4)
    reference = log_probabilities(model, text)

    print("| Format | Bits | KL | Bits, calibrated | KL, calibrated |\n|---|--:|--:|--:|--:|")
    is_ever_worse = False
    for name in options.formats:
        job = [f"--tensor={checkpoint}"] + [f"--format={name}"] * (name != "default")
        row, divergences = f"| `{name}` |", []
        for calibration in ([], [f"--calibration={inputs}"]):
            bits = quantize(model, options.generator, bundle, job + calibration)
            gaps = reference - log_probabilities(model, text)
            divergences.append(float((reference.exp() * gaps).sum(-1).mean()))
            row += f" {bits:.2f} | {divergences[-1]:.3g} |"
        print(row, flush=True)
        is_ever_worse |= divergences[1] > divergences[0]
    return is_ever_worse


if __name__ == "__main__":
    sys.exit(main())
