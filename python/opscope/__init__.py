"""Quantizes matrices, and runs opscope-gen's kernels on NumPy arrays and PyTorch tensors.

    y = opscope.pack(weights)(x, bias=bias)

    with opscope.Bundle("model.opscope") as bundle:
        y = bundle["h.0.mlp.c_fc.weight"](x, bias=bias)

`opscope.torch` does the same for a whole model. Nothing else imports PyTorch before it is given a
tensor.
"""

from opscope._bundle import Bundle, Operation
from opscope._native import Error
from opscope._packed import pack

__all__ = ["Bundle", "Error", "Operation", "pack"]
