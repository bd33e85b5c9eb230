"""Measures what SmolLM2 costs to quantize, to load, and to call layer by layer.

It runs opscope-gen and opscope-run from the PATH. Give it the folder of the built-in kernels.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch
import transformers
from huggingface_hub import snapshot_download

import opscope.torch
from pytorch.__main__ import seconds_per_call
from pytorch.workloads import Chat, Model

LOAD_AND_GENERATE = """
import re, sys, torch, opscope.torch, transformers.models.llama.modeling_llama
def peak():
    return 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
imports = peak()
model = opscope.torch.load(sys.argv[1])
print(peak() - imports)
model.generate(torch.arange(16)[None], min_new_tokens=32, max_new_tokens=32)
print(peak() - imports)
"""


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def layers_over_kernels(model: Model, weights: Path, kernels: str, threads: int) -> float:
    """opscope-run makes the same calls from C. The two are timed in turn."""
    torch.set_num_threads(threads)
    layers = [module for module in model.modules() if isinstance(module, torch.nn.Linear)]
    inputs = {layer.in_features: torch.randn(1, 1, layer.in_features) for layer in layers}
    calls = [(layer, inputs[layer.in_features]) for layer in layers]

    def call_each() -> None:
        for layer, x in calls:
            layer(x)

    options = ("--kernels", kernels, "--bench", "--batch", "1", "--threads", str(threads), "--json")
    ratios = []
    for _ in range(7):
        (in_c,) = json.loads(output_of("opscope-run", weights, *options))["sweeps"]
        call_each()
        ratios.append(1000 * seconds_per_call(call_each) / in_c["milliseconds"])
    return float(statistics.median(ratios))


def main(kernels: str, scratch: Path) -> None:
    torch.set_grad_enabled(False)
    checkpoint = snapshot_download(Chat.NAME, allow_patterns=["config.json", "model.safetensors"])
    model = transformers.AutoModelForCausalLM.from_pretrained(checkpoint)
    start = time.perf_counter()
    opscope.torch.quantize(model)
    print(f"quantize: {time.perf_counter() - start:.1f} s")

    opscope.torch.save(model, scratch / "saved")
    size = sum(file.stat().st_size for file in (scratch / "saved").iterdir())
    peaks = output_of(sys.executable, "-c", LOAD_AND_GENERATE, scratch / "saved").split()
    loaded, generated = (int(peak) / size for peak in peaks)
    print(f"peak memory over the folder's {size / 1e6:.0f} MB: {loaded:.2f}, then {generated:.2f}")

    output_of("opscope-gen", checkpoint, "--weights-only", "-o", scratch / "weights")
    for threads in (1, 2):
        ratio = layers_over_kernels(model.float(), scratch / "weights", kernels, threads)
        print(f"layers over kernels, on {threads} of the threads: {ratio:.2f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(sys.argv[1], Path(folder))
