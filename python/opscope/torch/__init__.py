"""Quantizes, tunes, saves and loads PyTorch models; or puts a bundle's kernels into one."""

from opscope.torch._baseline import Baseline, Comparison
from opscope.torch._linear import Linear
from opscope.torch._packed_layers import PackedLayer
from opscope.torch._quantize import QuantizationReport, quantize
from opscope.torch._record import Recorder
from opscope.torch._saving import has_transformers, load, save
from opscope.torch._swap import Report, swap
from opscope.torch._tune import tune

__all__ = [
    "Baseline",
    "Comparison",
    "Linear",
    "PackedLayer",
    "QuantizationReport",
    "Recorder",
    "Report",
    "load",
    "quantize",
    "save",
    "swap",
    "tune",
]

if has_transformers():  # which must know our method before it loads a model
    from opscope.torch import _sdpa, _transformers  # noqa: F401
