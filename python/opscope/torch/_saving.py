"""Saves and loads a quantized transformers model. _transformers.py has what that library calls."""

from __future__ import annotations

import json
import os
import sys
from importlib import metadata
from pathlib import Path
from typing import Any

from torch import nn

from opscope import Error
from opscope.torch._packed_layers import PackedLayer

METHOD = "opscope"


def has_transformers() -> bool:
    return any(
        int(found.version.partition(".")[0]) >= 5
        for found in metadata.distributions(name="transformers")
    )


def is_pretrained_model(model: object) -> bool:
    models = sys.modules.get("transformers.modeling_utils")
    return models is not None and isinstance(model, models.PreTrainedModel) and has_transformers()


def has_packed_layers(model: nn.Module) -> bool:
    return any(isinstance(module, PackedLayer) for module in model.modules())


def require_no_other_quantizer(model: nn.Module) -> None:
    """A saved model can name only one method."""
    for module in filter(is_pretrained_model, model.modules()):
        quantizer = getattr(module, "hf_quantizer", None)
        if quantizer and (method := quantizer.quantization_config.quant_method) != METHOD:
            raise Error(f"the model is quantized with {method} already; dequantize it first")


def mark_as_quantized(model: nn.Module) -> None:
    """Prepares the outermost transformers models within `model` for `save_pretrained`."""
    if not is_pretrained_model(model):
        for child in model.children():
            mark_as_quantized(child)
    elif has_packed_layers(model):
        from opscope.torch._transformers import attach_quantizer

        attach_quantizer(model)


def save(model: nn.Module, folder: str | os.PathLike[str]) -> None:
    """Writes a quantized transformers model, as its `save_pretrained` does."""
    if not is_pretrained_model(model):
        raise Error(
            f"`save` takes a model of transformers 5 or later, and not a {type(model).__name__}; "
            "save another model with torch.save"
        )
    if not has_packed_layers(model):
        raise Error("the model has no quantized layer; call opscope.torch.quantize first")
    if getattr(model, "_hf_peft_config_loaded", False):
        raise Error("transformers would save only the model's adapter; merge it before `quantize`")
    Path(folder).mkdir(parents=True, exist_ok=True)  # save_pretrained only logs that it is a file
    mark_as_quantized(model)
    model.save_pretrained(folder)


def load(folder: str | os.PathLike[str], **options: Any) -> nn.Module:
    """Reads what `save` wrote, as the class that was saved. `options` are `from_pretrained`'s."""
    if not has_transformers():
        raise Error("`load` needs transformers 5 or later")
    import transformers

    path = Path(folder, "config.json")
    try:
        config = json.loads(path.read_bytes())
        method = (config.get("quantization_config") or {}).get("quant_method")
        (class_name,) = config["architectures"]
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as failure:
        raise Error(f"{path} is not a saved model's config: {failure!r}") from None
    if method != METHOD:
        raise Error(f"{path} does not say that opscope quantized it; `save` writes one that does")
    model_class: Any = getattr(transformers, str(class_name), None)
    if transformers.PreTrainedModel not in getattr(model_class, "__mro__", ()):
        raise Error(f"transformers has no model {class_name}; use that class's from_pretrained")
    model: nn.Module = model_class.from_pretrained(os.fspath(folder), **options)
    return model
