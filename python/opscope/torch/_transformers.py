"""The quantization method that transformers' `from_pretrained` and `save_pretrained` call.

A checkpoint has each packed matrix under its weight's name, as a vector of bytes. Without this
method, transformers therefore stops at the mismatch of shapes, and never makes up weights.
"""

from __future__ import annotations

from functools import partial
from typing import Any

import torch
from safetensors import safe_open
from torch import Tensor, nn
from transformers.core_model_loading import WeightRenaming
from transformers.quantizers import HfQuantizer, register_quantization_config, register_quantizer
from transformers.utils.quantization_config import QuantizationConfigMixin

from opscope import Error, _native
from opscope.torch._packed_layers import (
    empty_bytes,
    install,
    layer_class,
    matrix_shape_of,
    packed_bytes_of,
    require_sound,
)
from opscope.torch._saving import METHOD

VERSION = 1


@register_quantization_config(METHOD)
class Config(QuantizationConfigMixin):
    """`buffer_dtypes` has the types of the buffers that a model computes for itself, such as rotary
    frequencies. Casting the model rounds those, and they must be rounded again to give its outputs.
    """

    def __init__(
        self, version: int = VERSION, buffer_dtypes: dict[str, str] | None = None, **_: object
    ) -> None:
        if version != VERSION:
            raise Error(f"the model has version {version} of opscope's format; upgrade opscope")
        self.quant_method = METHOD
        self.version = version
        self.buffer_dtypes = buffer_dtypes or {}


def only_renamings(conversions: list[Any] | None) -> list[Any]:
    """The others would cut up packed weights. So tensors are saved as the model itself has them."""
    return [step for step in conversions or [] if isinstance(step, WeightRenaming)]


def computed_buffers(model: nn.Module) -> dict[str, Tensor]:
    buffers = model.named_non_persistent_buffers()
    return {
        name: buffer for name, buffer in buffers if buffer.is_floating_point() and buffer.numel()
    }


@register_quantizer(METHOD)
class Quantizer(HfQuantizer):
    requires_calibration = True  # which means that it only loads
    is_trainable = is_compileable = True

    def is_serializable(self) -> bool:
        return True

    def get_state_dict_and_metadata(self, model: nn.Module) -> tuple[None, dict[str, str]]:
        self.quantization_config.buffer_dtypes = {
            name: str(buffer.dtype).removeprefix("torch.")
            for name, buffer in computed_buffers(model).items()
            if buffer.itemsize == 2
        }
        model.config.quantization_config = self.quantization_config
        return None, {METHOD: str(VERSION)}

    def update_weight_conversions(self, weight_conversions: list[Any], *_: Any) -> list[Any]:
        """A model that only shares its config with a quantized one is saved in the usual way."""
        if self.files and self.files[0].endswith(".safetensors"):
            with safe_open(self.files[0], "pt") as file:
                if METHOD in (file.metadata() or {}):
                    return only_renamings(weight_conversions)
        return weight_conversions

    def _process_model_before_weight_loading(self, model: nn.Module, **options: Any) -> None:
        """A layer is packed as its weight arrives, since ties and initializers read its shape."""
        self.files = list(map(str, options.get("checkpoint_files") or ()))
        self.waiting = {
            f"{path}.weight": module
            for path, module in model.named_modules(remove_duplicate=False)
            if layer_class(module)
        }
        for name, module in self.waiting.items():
            dtype = weight_dtype(model, name, module.weight.dtype)
            module.register_parameter = partial(self.receive, module, name, dtype)

    def param_needs_quantization(self, model: nn.Module, param_name: str, **_: Any) -> bool:
        """True spares it the check of shapes, which `receive` makes."""
        return param_name in self.waiting

    def receive(
        self, module: nn.Module, name: str, dtype: torch.dtype, member: str, value: Tensor | None
    ) -> None:
        if member == "weight" and value is not None:
            packed = packed_bytes_of(value)  # of a layer that this one is tied to
            if value.dtype is torch.uint8:
                packed = self.aligned_copy(value)
            if packed is not None:
                require_sound(name, matrix_shape_of(module), packed)
                module._is_hf_initialized = not module._buffers  # an initializer might write to it
                install(module, packed, dtype)
                return
            if value.shape != module.weight.shape:
                raise Error(f"{name} is {tuple(value.shape)}, not {tuple(module.weight.shape)}")
        elif value is not None and not getattr(value, "_is_hf_initialized", False):
            value.data.zero_()  # a bias that the checkpoint lacks
        nn.Module.register_parameter(module, member, value)

    def aligned_copy(self, value: Tensor) -> Tensor:
        """A tensor that was read from a file is ours to give up."""
        packed = empty_bytes(value.numel())
        if self.files and value.is_cpu and value.is_contiguous():
            _native.move(packed.data_ptr(), value.data_ptr(), value.numel())
            return packed
        return packed.copy_(value.flatten())

    def _process_model_after_weight_loading(self, model: nn.Module, **_: Any) -> nn.Module:
        for module in set(self.waiting.values()):
            del module.register_parameter
        self.waiting = {}
        dtype_name = str(model.dtype).removeprefix("torch.")
        for name, buffer in computed_buffers(model).items():
            if self.quantization_config.buffer_dtypes.get(name) == dtype_name:
                buffer.data = buffer.to(model.dtype)
        model.is_quantized = False  # which would forbid casting it
        return model


def weight_dtype(model: nn.Module, name: str, dtype: torch.dtype) -> torch.dtype:
    """Some layers overflow f16, so a model casts their inputs to the type of their weights."""
    wide = set(model._keep_in_fp32_modules_strict or ())
    wide |= set(model._keep_in_fp32_modules or ()) if dtype is torch.float16 else set()
    return torch.float32 if any(f".{part}." in f".{name}" for part in wide) else dtype


def attach_quantizer(model: nn.Module) -> None:
    model.config.quantization_config = Config()
    model.hf_quantizer = Quantizer(model.config.quantization_config)
    model._weight_conversions = only_renamings(getattr(model, "_weight_conversions", None))
