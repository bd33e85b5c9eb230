"""Shares `max_size` among a model's weights."""

from enum import IntEnum

from torch import nn

from opscope import Error, _native
from opscope._packed import floats_of
from opscope.torch._packed_layers import matrix_shape_of
from opscope.torch._shared_weights import SharedWeight


class Role(IntEnum):  # as tensor_role_t
    LAYER = 0
    HEAD = 1
    TABLE = 2


def role_of(model: nn.Module, weight: SharedWeight) -> Role:
    if not weight.is_multiplied:
        return Role.TABLE
    head = getattr(model, "get_output_embeddings", lambda: None)()
    is_head = any(layer is head or isinstance(layer, nn.Embedding) for layer in weight.layers)
    return Role.HEAD if is_head else Role.LAYER


class SizePlan:
    def __init__(
        self, model: nn.Module, weights: list[SharedWeight], max_size: str | float
    ) -> None:
        self.indices = {weight: index for index, weight in enumerate(weights)}
        tensors = tuple(
            (weight.paths[0], matrix_shape_of(weight.first_layer), role_of(model, weight))
            for weight in weights
        )
        try:
            self.plan = _native.start_size_plan(str(max_size), tensors)
        except Error as failure:
            raise ValueError(f"max_size: {failure}") from None

    def add(
        self, weight: SharedWeight, calibration: "_native.Calibration | None", sensitivity: float
    ) -> None:
        """A sensitivity of 0 was not measured. The usual one that replaces it does not allow for
        what error feedback gains."""
        with (
            weight.named_in_errors(),
            floats_of(weight.matrix, weight.is_transposed) as (floats, threads),
        ):
            _native.list_size_options(
                self.plan,
                self.indices[weight],
                floats,
                calibration if sensitivity else None,
                calibration is not None,
                sensitivity,
                threads,
            )

    def allocate(self) -> dict[SharedWeight, str]:
        try:
            return dict(zip(self.indices, _native.allocate_sizes(self.plan), strict=True))
        except Error as failure:
            raise Error(f"max_size: {failure}") from None
