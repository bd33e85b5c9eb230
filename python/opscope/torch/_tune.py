"""Tunes kernels for a quantized model's shapes, with opscope-gen."""

from __future__ import annotations

import os
import shutil
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import torch
from torch import nn

from opscope import Error, _native
from opscope.torch._narrowing import IO_TYPE_OPTIONS
from opscope.torch._packed_layers import PackedLayer
from opscope.torch._packed_ops import describe


def tune(
    model: nn.Module,
    folder: str | os.PathLike[str],
    *,
    batches: Iterable[int] | None = None,
    effort: str = "normal",
) -> None:
    """Writes a kernel library for the model's shapes, formats and type, and for PyTorch's present
    number of threads. This process then uses it, and so does any with `folder` in OPSCOPE_KERNELS.

    `batches` are the numbers of tokens to tune for, and `effort` is opscope-gen's.
    """
    generator = shutil.which("opscope-gen")
    if not generator:
        raise Error("opscope-gen is not on the PATH; the built-in kernels work without it")
    shapes = shapes_by_kind(model)
    if not shapes:
        raise Error("the model has no quantized layer that multiplies; call `quantize` first")
    common = ["--target", "cpu", "--threads", str(torch.get_num_threads())]
    common += ["--batch", ",".join(map(str, batches))] if batches else []
    with tempfile.TemporaryDirectory() as scratch:
        for (storage, activations, io_type), group in shapes.items():
            kind = ["--format", storage, "--activations", activations, "--io-type", io_type]
            job = ["--shape", ",".join(group), "--effort", effort, "-o", f"{scratch}/shapes"]
            run(generator, *common, *kind, *job)
    all_shapes = ",".join(sorted(set().union(*shapes.values())))
    exporter = str(Path(generator).with_name("opscope-cache"))
    run(exporter, "export", *common, "--shape", all_shapes, "-o", str(Path(folder).absolute()))
    _native.add_library(os.fsencode(folder))


def shapes_by_kind(model: nn.Module) -> dict[tuple[str, str, str], set[str]]:
    """A kind is a storage, activations and a type of X and Y."""
    shapes = defaultdict(set)
    for layer in model.modules():
        if isinstance(layer, PackedLayer) and not isinstance(layer, nn.Embedding):
            n, k, _, storage, activations = describe(layer.packed)
            io_type = IO_TYPE_OPTIONS.get(layer.like.dtype, "f32")
            shapes[storage, activations, io_type].add(f"{n}x{k}")
    return shapes


def run(*command: str) -> None:
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if done.returncode:
        raise Error(done.stderr.strip() or f"{command[0]} ended with status {done.returncode}")
