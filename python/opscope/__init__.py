"""Runs the kernels that opscope-gen made, on NumPy arrays and PyTorch tensors.

    with opscope.Bundle("model.opscope") as bundle:
        y = bundle["h.0.mlp.c_fc.weight"](x, bias=bias)

`opscope.torch` puts them into a PyTorch model. Nothing else imports PyTorch before it is given a
tensor.
"""

from opscope._bundle import Bundle, Operation
from opscope._native import Error

__all__ = ["Bundle", "Error", "Operation"]
