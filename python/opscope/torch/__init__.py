"""Puts a bundle's kernels into a PyTorch model, and records inputs to calibrate one with."""

from opscope.torch._linear import Linear
from opscope.torch._record import Recorder
from opscope.torch._swap import Report, swap

__all__ = ["Linear", "Recorder", "Report", "swap"]
