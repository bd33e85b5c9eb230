"""The ways that a model is run: its type, its quantizer, and whether it is compiled."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

import opscope.torch

Model = Any


def dynamic_int8(model: Model) -> None:
    torch.ao.quantization.quantize_dynamic(model, {torch.nn.Linear}, torch.qint8, inplace=True)


def torchao(config: str) -> Callable[[Model], None]:
    def quantize(model: Model) -> None:
        from torchao import quantization

        quantization.quantize_(model, getattr(quantization, config)())

    return quantize


@dataclass(frozen=True)
class Variant:
    dtype: torch.dtype
    quantize: Callable[[Model], object] | None = None
    compiles: bool = True

    def of(self, model: Model) -> Model:
        """A copy. Rotary frequencies stay in f32, as when a model is loaded in the type."""
        model = copy.deepcopy(model)
        for parameter in model.parameters():
            parameter.data = parameter.data.to(self.dtype)
        if self.quantize:
            self.quantize(model)
        return model


VARIANTS = {
    "f32": Variant(torch.float32),
    "bf16": Variant(torch.bfloat16),
    "dynamic-int8": Variant(torch.float32, dynamic_int8, compiles=False),
    "torchao-w8": Variant(torch.bfloat16, torchao("Int8WeightOnlyConfig")),
    "torchao-w8a8": Variant(torch.bfloat16, torchao("Int8DynamicActivationInt8WeightConfig")),
    "ours-f32": Variant(torch.float32, opscope.torch.quantize),
    "ours-bf16": Variant(torch.bfloat16, opscope.torch.quantize),
    "ours-f16": Variant(torch.float16, opscope.torch.quantize),
}


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Freezing lets Inductor prepack float weights for oneDNN."""
    result: Callable[..., Any] = torch.compile(
        function, fullgraph=True, dynamic=False, options={"freezing": True}
    )
    return result
