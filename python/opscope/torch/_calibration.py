"""Sums each layer's inputs as a model runs on samples."""

import os
import threading
from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from opscope import _native
from opscope._packed import floats_of
from opscope.torch._packed_layers import CONVOLUTIONS, matrix_shape_of, windows_of
from opscope.torch._samples import evaluating, run
from opscope.torch._shared_weights import SharedWeight

MIN_PASS_BYTES = 2 << 30

Calibrations = dict[SharedWeight, "_native.Calibration | None"]


class Pass:
    """One run over the samples, for as many weights as there is memory for.

    Each needs a K x K matrix. Those that get the very same tensor, as Q, K and V do, share one.
    """

    def __init__(self, spare_bytes: int) -> None:
        self.spare_bytes = spare_bytes
        self.calibrations: dict[SharedWeight, _native.Calibration] = {}
        self.deferred: dict[SharedWeight, None] = {}
        self.last_input: Tensor | None = None
        self.last_version = 0
        self.given_last: list[_native.Calibration] = []
        self.lock = threading.Lock()

    def hook(
        self, weight: SharedWeight, layer: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> None:
        x = (*args, *kwargs.values())[0]
        with self.lock, weight.named_in_errors("'s calibration inputs"):
            version = 0 if x.is_inference() else x._version
            is_convolution = isinstance(layer, CONVOLUTIONS)
            if is_convolution or x is not self.last_input or version != self.last_version:
                self.given_last = []
            self.last_input, self.last_version = None if is_convolution else x, version
            calibration = self.calibration_for(weight)
            if calibration is None or calibration in self.given_last:
                return
            self.given_last.append(calibration)
            for part in x.unbind() if x.is_nested else [x]:
                add_tokens(calibration, layer, part)

    def calibration_for(self, weight: SharedWeight) -> "_native.Calibration | None":
        if weight not in self.calibrations and weight not in self.deferred:
            cols = matrix_shape_of(weight.first_layer)[1]
            needed = 8 * cols * (cols + 512)
            if self.given_last:
                self.calibrations[weight] = self.given_last[0]
            elif needed <= self.spare_bytes or not self.calibrations:
                self.spare_bytes -= needed
                lapack = os.fsencode(torch._C.__file__)
                self.calibrations[weight] = _native.start_calibration(cols, lapack)
            else:
                self.deferred[weight] = None
        return self.calibrations.get(weight)

    def finish(self) -> Calibrations:
        """A weight that met only zeros has no calibration."""
        token_counts = {
            calibration: _native.finish_calibration(calibration, torch.get_num_threads())
            for calibration in set(self.calibrations.values())
        }
        return {weight: c if token_counts[c] else None for weight, c in self.calibrations.items()}


def add_tokens(calibration: "_native.Calibration", layer: nn.Module, x: Tensor) -> None:
    if isinstance(layer, CONVOLUTIONS):
        x = windows_of(layer, x)[0]
    # The layer itself will refuse an input of the wrong width.
    if x.numel() and x.shape[-1:] == matrix_shape_of(layer)[1:]:
        with floats_of(x.reshape(-1, x.shape[-1])) as (tokens, threads):
            _native.add_tokens(calibration, tokens, threads)


def calibrate(
    model: nn.Module, weights: list[SharedWeight], samples: list[Any]
) -> Iterator[Calibrations]:
    """Gives every weight once, with None if the samples never reach it.

    A pass's matrices may take as much memory as half of the weights. Clear each result before
    asking for the next, unless it has all the weights.
    """
    pass_bytes = max(MIN_PASS_BYTES, sum(weight.matrix.nbytes for weight in weights) // 2)
    while weights:
        current = Pass(pass_bytes)
        with evaluating(model) as hooks:
            for weight in weights:
                for layer in weight.layers:
                    if not isinstance(layer, nn.Embedding):
                        hook = partial(current.hook, weight)
                        hooks.enter_context(layer.register_forward_pre_hook(hook, with_kwargs=True))
            for sample in samples:
                run(model, sample)
        done = {
            weight: None for weight in weights if weight not in current.deferred
        } | current.finish()
        weights = list(current.deferred)
        current.calibrations.clear()
        yield done
