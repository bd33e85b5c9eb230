"""The ways to quantize a subject's layers. Each gives their N x K values, and their size."""

import ctypes
import json
import subprocess
import time
from collections import defaultdict
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import gguf
import numpy as np
import torch
from transformers.pytorch_utils import Conv1D

import opscope.torch
from quantization.subject import Subject


class Quantized(NamedTuple):
    matrices: dict[str, torch.Tensor]
    bits: float
    seconds: float


def is_size(setting: str) -> bool:
    return setting.endswith("bpw")


def in_python(subject: Subject, setting: str) -> Quantized:
    model = subject.load()
    others = [path for path, module in model.named_modules() if hasattr(module, "weight")]
    others = [
        p for p in others if model.get_submodule(p).weight.ndim == 2 and p not in subject.layers
    ]
    format, max_size = (None, setting) if is_size(setting) else (setting, None)
    start = time.perf_counter()
    report = opscope.torch.quantize(model, format, max_size, subject.samples, others)
    seconds = time.perf_counter() - start
    matrices = {}
    for path, layer in subject.layers.items():
        values = model.get_submodule(path).weight.source.dequantize(torch.float32)
        matrices[path] = values.T if isinstance(layer, Conv1D) else values
    return Quantized(matrices, 8 * report.packed_bytes / subject.weight_count, seconds)


def recorded_inputs(subject: Subject, folder: Path, rows: int) -> Path:
    inputs = folder / f"{subject.name}-{rows}.safetensors"
    if not inputs.exists():
        with opscope.torch.Recorder(subject.model, rows=rows) as recorder:
            for sample in subject.samples:
                subject.model.base_model(sample)
        recorder.save(inputs, checkpoint=subject.checkpoint)
    return inputs


def with_generator(
    subject: Subject, setting: str, generator: Path, folder: Path, inputs: Path | None
) -> Quantized:
    """A fresh cache makes the time that of a first run."""
    bundle, decoded = folder / "weights.opscope", folder / "decoded.npy"
    names = [f"--name=*{path.partition('.')[2]}.weight" for path in subject.layers]
    command = [str(generator), f"--tensor={subject.checkpoint}", *names, "--weights-only", "--json"]
    command += [f"--output={bundle}", f"--cache-dir={folder / f'cache-{time.time_ns()}'}"]
    command += [f"--calibration={inputs}"] * (inputs is not None)
    if setting != "default":
        command += [f"--max-size={setting}" if is_size(setting) else f"--format={setting}"]
    start = time.perf_counter()
    report = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
    seconds = time.perf_counter() - start
    matrices = {}
    for name in (tensor["name"] for tensor in report["tensors"]):
        runner = generator.with_name("opscope-run")
        decode = [str(runner), str(bundle), "--name", name, "--decode", str(decoded)]
        subprocess.run(decode, check=True, stdout=subprocess.DEVNULL)
        path = next(path for path in subject.layers if f".{path}.weight".endswith(f".{name}"))
        matrices[path] = torch.from_numpy(np.load(decoded))
    size = (bundle / "weights.opw").stat().st_size
    return Quantized(matrices, 8 * size / subject.weight_count, seconds)


@cache
def importance_matrix(subject: Subject) -> dict[str, torch.Tensor]:
    """As llama-imatrix gives it: each input's mean square."""
    sums: dict[str, Any] = defaultdict(float)

    def add(path: str, _: torch.nn.Module, inputs: tuple[torch.Tensor]) -> None:
        sums[path] += inputs[0].flatten(0, -2).square().mean(0) / len(subject.samples)

    with ExitStack() as hooks:
        for path, layer in subject.layers.items():
            hooks.enter_context(layer.register_forward_pre_hook(partial(add, path)))
        for sample in subject.samples:
            subject.model.base_model(sample)
    return sums


def with_ggml(subject: Subject, setting: str, library: Path) -> Quantized:
    """The call that llama-quantize makes, with one type for every layer."""
    quantize_chunk = ctypes.CDLL(str(library)).ggml_quantize_chunk
    quantize_chunk.argtypes = [
        ctypes.c_int,
        *[ctypes.c_void_p] * 2,
        *[ctypes.c_int64] * 3,
        ctypes.c_void_p,
    ]
    kind = gguf.GGMLQuantizationType[setting]
    block_weights, block_bytes = gguf.GGML_QUANT_SIZES[kind]
    importance, matrices = importance_matrix(subject), {}
    start = time.perf_counter()
    for path, original in subject.originals.items():
        rows, cols = original.shape
        if cols % block_weights:
            raise SystemExit(f"{path} has {cols} columns, which are not whole blocks of {setting}")
        weights = original.contiguous()
        blocks = np.empty((rows, cols // block_weights * block_bytes), np.uint8)
        quantize_chunk(
            kind, weights.data_ptr(), blocks.ctypes.data, 0, rows, cols, importance[path].data_ptr()
        )
        matrices[path] = torch.from_numpy(gguf.dequantize(blocks, kind))
    return Quantized(matrices, 8 * block_bytes / block_weights, time.perf_counter() - start)
