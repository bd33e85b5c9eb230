"""Records layers' inputs, for opscope-gen --calibration."""

from __future__ import annotations

import os
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import safe_open
from safetensors.numpy import save_file
from torch import nn
from torch.utils.hooks import RemovableHandle

from opscope import Error
from opscope.torch._layers import Layer, Rename, find_layers, stored_names

EXTREME_SHARE = 16  # at most one kept row in this many is kept for being extreme
# More rows give better error feedback. By default there are as many as fit in the memory.
MIN_DEFAULT_ROWS, MAX_DEFAULT_ROWS, DEFAULT_BYTES = 512, 2048, 2 << 30


class Reservoir:
    """A reservoir sample of a layer's inputs: each token draws a random key, and the lowest stay.

    Extreme rows, such as a language model's first tokens, are too rare to be left to chance. Those
    in which the largest channels peak stay whatever their keys.
    """

    def __init__(self, max_rows: int) -> None:
        self.max_rows = max_rows
        self.parts: list[Any] = []  # which are joined once there are enough
        self.keys, self.peaks, self.channels = np.empty(0), np.empty(0), np.empty(0, np.int64)
        self.random = np.random.default_rng(0)
        self.lock = threading.Lock()

    @property
    def rows(self) -> Any:
        if len(self.parts) > 1:
            self.parts = [np.concatenate(self.parts)]
        return self.parts[0] if self.parts else None

    def __call__(self, module: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        x = (*args, *kwargs.values())[0].detach()
        for part in x.unbind() if x.is_nested else [x]:
            with self.lock:
                self.add(part.reshape(-1, part.shape[-1]))

    def add(self, x: torch.Tensor) -> None:
        old_count = len(self.keys)
        keys = np.concatenate([self.keys, self.random.random(len(x))])
        new_peaks, new_channels = x.abs().max(1)
        peaks = np.concatenate([self.peaks, new_peaks.float().cpu().numpy()])
        channels = np.concatenate([self.channels, new_channels.cpu().numpy()])
        by_peak = np.argsort(-peaks, kind="stable")
        highest_of_each_channel = np.sort(np.unique(channels[by_peak], return_index=True)[1])
        ranks = keys.copy()
        ranks[by_peak[highest_of_each_channel[: self.max_rows // EXTREME_SHARE]]] = -1
        kept = np.sort(np.argsort(ranks)[: self.max_rows])
        arrivals = kept[kept >= old_count]
        rows = x[torch.from_numpy(arrivals - old_count)].float().cpu().numpy()
        # Arrivals take the places of the rows that leave, and the rest are appended.
        vacant = np.setdiff1d(np.arange(old_count), kept)
        if len(vacant):
            self.rows[vacant] = rows[: len(vacant)]
        if len(rows) > len(vacant):
            self.parts.append(rows[len(vacant) :])
        order = np.concatenate([np.arange(old_count), arrivals[len(vacant) :]])
        order[vacant] = arrivals[: len(vacant)]
        self.keys, self.peaks, self.channels = keys[order], peaks[order], channels[order]


class Recorder:
    """While it is entered, samples up to `rows` inputs of each nn.Linear and Conv1D in `model`.

    with Recorder(model) as recorder:
        model(tokens)
    recorder.save("inputs.safetensors", checkpoint="path/to/model")
    """

    def __init__(self, model: nn.Module, *, rows: int | None = None) -> None:
        if rows is not None and rows < 1:
            raise ValueError(f"rows must be at least 1, not {rows}")
        self._layers = find_layers(model)
        self._matrices = own_matrix_names(model)
        if rows is None:
            row_bytes = 4 * sum(map(input_width, self._layers))
            rows = min(max(DEFAULT_BYTES // max(row_bytes, 1), MIN_DEFAULT_ROWS), MAX_DEFAULT_ROWS)
        self._reservoirs = [Reservoir(rows) for _ in self._layers]
        self._hooks: list[RemovableHandle] = []

    def __enter__(self) -> Recorder:
        for layer, reservoir in zip(self._layers, self._reservoirs, strict=True):
            self._hooks.append(layer.module.register_forward_pre_hook(reservoir, with_kwargs=True))
        return self

    def __exit__(self, *exception: object) -> None:
        while self._hooks:
            self._hooks.pop().remove()

    def save(
        self,
        path: str | os.PathLike[str],
        *,
        checkpoint: str | os.PathLike[str] | None = None,
        rename: Rename | None = None,
    ) -> list[str]:
        """Writes the inputs under the names in `checkpoint`, a safetensors file or their folder.

        With none, the names are the model's own. `rename` is as for `swap`. Returns the matrices
        that have no inputs, which opscope-gen must be told to `--exclude`.
        """
        if checkpoint is None:
            model_names = self._matrices + [
                name for layer in self._layers for name in layer.weight_names
            ]
            stored = dict.fromkeys(map(rename, model_names) if rename else model_names)
        else:
            stored = dict.fromkeys(matrix_names(Path(checkpoint)))
        inputs: dict[str, Any] = {}
        named = stored_names(self._layers, stored, rename)
        for reservoir, names in zip(self._reservoirs, named, strict=True):
            if reservoir.rows is not None and names:
                # Where layers are tied, a name goes to the one that owns it.
                inputs = {
                    **dict.fromkeys(names, reservoir.rows),
                    **inputs,
                    names[0]: reservoir.rows,
                }
        if not inputs:
            raise Error("no layer that the checkpoint has was run inside the recorder's `with`")
        save_file(inputs, os.fspath(path))
        return [name for name in stored if name not in inputs]


def input_width(layer: Layer) -> int:
    return int(layer.module.nx if layer.is_transposed else layer.module.in_features)


def own_matrix_names(model: nn.Module) -> list[str]:
    try:
        state = model.state_dict()
    except Error:  # some layers were swapped, and their weights are gone
        state = dict(model.named_parameters(remove_duplicate=False))
    return [name for name, value in state.items() if is_matrix(getattr(value, "shape", ()))]


def matrix_names(checkpoint: Path) -> list[str]:
    files = sorted(checkpoint.glob("*.safetensors")) if checkpoint.is_dir() else [checkpoint]
    if not files:
        raise Error(f"{checkpoint} has no .safetensors file")
    names = []
    for file in files:
        with safe_open(file, "numpy") as tensors:
            keys = tensors.keys()
            names += [key for key in keys if is_matrix(tensors.get_slice(key).get_shape())]
    return names


def is_matrix(shape: Sequence[int]) -> bool:
    """As opscope-gen sees it, for which a 1 x 1 convolution is one too."""
    return len(shape) >= 2 and all(size == 1 for size in shape[2:])
