#!/usr/bin/env python3
"""GPT-2's perplexity and generating speed, in PyTorch's f32 and from three bundles.

bench/gpt2.py build/gpt2 --generator build/opscope-gen

Bundles that the folder lacks are made first. Needs the opscope package, torch and transformers.
"""

import argparse
import copy
import math
import os
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from itertools import product
from pathlib import Path
from statistics import median
from typing import Any

import torch
from huggingface_hub import snapshot_download
from prose import python_reference
from transformers import AutoTokenizer, DynamicCache, GPT2LMHeadModel

import opscope.torch

CHECKPOINT = "openai-community/gpt2"
CONTEXT = 1024
PROMPT_TOKENS = 16
PEER = "PyTorch f32"

Model = Any
Loop = Callable[[Model, torch.Tensor, int], torch.Tensor]


def windows(text: str, count: int) -> torch.Tensor:
    """The text's first `count` contexts of tokens."""
    tokens = AutoTokenizer.from_pretrained(CHECKPOINT)(text, verbose=False).input_ids
    if len(tokens) < count * CONTEXT:
        sys.exit(f"a text has {len(tokens)} tokens, and needs {count * CONTEXT}")
    return torch.tensor(tokens[: count * CONTEXT]).view(count, 1, CONTEXT)


def calibration_options(model: Model, checkpoint: Path, text: Path, inputs: Path) -> list[str]:
    with opscope.torch.Recorder(model) as recorder:
        for window in windows(" ".join(text.read_text().split()), 4):
            model(window)
    missing = recorder.save(inputs, checkpoint=checkpoint)
    return [f"--calibration={inputs}", *(f"--exclude={name}" for name in missing)]


def make_bundles(model: Model, checkpoint: Path, options: argparse.Namespace) -> dict[str, Path]:
    bundles = {}
    for name in ("default", "int4-g32", "int4-g32-calibrated"):
        bundle = bundles[name] = options.folder / f"{name}.opscope"
        if bundle.exists():
            continue
        command = [options.generator, f"--tensor={checkpoint}", "-o", str(bundle)]
        if name != "default":
            command.append("--format=int4-g32")
        if name.endswith("calibrated"):
            inputs = options.folder / "inputs.safetensors"
            command += calibration_options(model, checkpoint, options.calibration_text, inputs)
        subprocess.run(command, check=True, stdout=sys.stderr)
    return bundles


def swapped(model: Model, bundle: Path, split_outliers: bool = True) -> Model:
    """A copy, which shares the parameters that it keeps."""
    twin = copy.deepcopy(model, {id(parameter): parameter for parameter in model.parameters()})
    report = opscope.torch.swap(twin, bundle, split_outliers=split_outliers)
    if report.left:
        sys.exit(f"{bundle} does not cover the model. {report}")
    return twin


def perplexity(model: Model, text: torch.Tensor) -> float:
    losses = [float(model(window, labels=window).loss) for window in text]
    return math.exp(sum(losses) / len(losses))


def plain_loop(model: Model, prompt: torch.Tensor, count: int) -> torch.Tensor:
    cache, tokens = DynamicCache(config=model.config), [prompt]
    for _ in range(count):
        logits = model(tokens[-1], cache, use_cache=True, logits_to_keep=1).logits
        tokens.append(logits.argmax(-1))
    return torch.cat(tokens, 1)


def generate(model: Model, prompt: torch.Tensor, count: int) -> torch.Tensor:
    tokens: torch.Tensor = model.generate(
        prompt,
        attention_mask=torch.ones_like(prompt),
        do_sample=False,
        max_new_tokens=count,
        eos_token_id=None,
    )
    return tokens


LOOPS: dict[str, Loop] = {"plain loop": plain_loop, "generate()": generate}


def tokens_per_second(loop: Loop, model: Model, prompt: torch.Tensor, count: int) -> float:
    """The prompt's time counts, and its tokens do not."""
    start = time.perf_counter()
    tokens = loop(model, prompt, count)
    return int(tokens.numel() - prompt.numel()) / (time.perf_counter() - start)


def best_threads(model: Model, prompt: torch.Tensor) -> int:
    """This also warms the model up."""
    cpus = len(os.sched_getaffinity(0))

    def speed(threads: int) -> float:
        torch.set_num_threads(threads)
        return max(tokens_per_second(loop, model, prompt, 16) for loop in LOOPS.values())

    return max({cpus, *(2**power for power in range(cpus.bit_length()))}, key=speed)


def print_speeds(
    models: dict[str, Model], prompt: torch.Tensor, count: int, repetitions: int
) -> None:
    """Models take turns, and each is compared with the peer in every repetition."""
    threads = {name: best_threads(model, prompt) for name, model in models.items()}
    speeds: dict[tuple[str, str], list[float]] = defaultdict(list)
    for _, label, name in product(range(repetitions), LOOPS, models):
        torch.set_num_threads(threads[name])
        speeds[name, label].append(tokens_per_second(LOOPS[label], models[name], prompt, count))
    print(
        f"\nTokens per second: {count} after a prompt of {prompt.numel()}, "
        f"median of {repetitions} runs.\n"
    )
    print("| Model | best threads |", *(f"{label} | x f32 (range) |" for label in LOOPS))
    print("|---|--:|" + "--:|--:|" * len(LOOPS))
    for name in models:
        cells = []
        for label in LOOPS:
            ours, peer = speeds[name, label], speeds[PEER, label]
            ratios = [a / b for a, b in zip(ours, peer, strict=True)]
            spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
            cells.append(f"{median(ours):.1f} | {median(ratios):.2f} ({spread}) |")
        print(f"| {name} | {threads[name]} |", *cells)


def print_perplexities(model: Model, bundles: dict[str, Path], text: torch.Tensor) -> None:
    peer = perplexity(model, text)
    print(f"\nPerplexity on {text.numel()} tokens, in contexts of {CONTEXT}.\n")
    print("| Model | perplexity | with `split_outliers=False` |\n|---|--:|--:|")
    print(f"| {PEER} | {peer:.3f} | |", flush=True)
    for name, bundle in bundles.items():
        values = (perplexity(swapped(model, bundle, split), text) for split in (True, False))
        cells = (f"{value:.3f} ({value / peer - 1:+.2%})" for value in values)
        print(f"| {name} |", " | ".join(cells), "|", flush=True)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("folder", type=Path, help="where the bundles are kept")
    add("--generator", default="opscope-gen")
    add("--checkpoint", type=Path, help=f"a folder with {CHECKPOINT}; downloaded if not given")
    add("--text", type=Path, help="for perplexity; by default, Python's language reference")
    add("--calibration-text", type=Path, default=Path("/usr/share/common-licenses/GPL-3"))
    add("--contexts", type=int, default=8, help="of the text to read; 0 skips perplexity")
    add("--tokens", type=int, default=128, help="to generate in each repetition")
    add("--repetitions", type=int, default=7, help="0 skips the timing")
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    options.folder.mkdir(parents=True, exist_ok=True)
    checkpoint = options.checkpoint or Path(
        snapshot_download(CHECKPOINT, allow_patterns=["config.json", "model.safetensors"])
    )
    model = GPT2LMHeadModel.from_pretrained(checkpoint, dtype=torch.float32)
    text = options.text.read_text() if options.text else python_reference()
    with torch.inference_mode():
        bundles = make_bundles(model, checkpoint, options)
        print(f"Python {sys.version.split()[0]}, PyTorch {torch.__version__}")
        if options.contexts:
            print_perplexities(model, bundles, windows(text, options.contexts))
        if options.repetitions:
            models = {PEER: model} | {name: swapped(model, path) for name, path in bundles.items()}
            prompt = windows(text, 1)[0, :, :PROMPT_TOKENS]
            print_speeds(models, prompt, options.tokens, options.repetitions)


if __name__ == "__main__":
    main()
