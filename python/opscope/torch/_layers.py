"""Finds a model's linear layers, and the names that a checkpoint has for their weights."""

import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import chain

import torch
from torch import nn

from opscope import Error
from opscope.torch._write_guard import memory_identity

Rename = Callable[[str], str]


def plain_class(module: nn.Module) -> type[nn.Module] | None:
    """nn.Linear or transformers' Conv1D, if the module is one, without importing transformers."""
    for kind in type(module).__mro__:
        is_conv1d = kind.__name__ == "Conv1D" and kind.__module__.startswith("transformers.")
        if is_conv1d or kind is nn.Linear:
            return kind
    return None


def is_transposed(module: nn.Module) -> bool:
    """Conv1D stores W as K x N."""
    return plain_class(module) not in (None, nn.Linear)


@dataclass
class Layer:
    module: nn.Module
    paths: list[str]  # a module may be in several places
    weight_names: list[str]  # its own, and then those that it is tied to
    saved_names: list[str]  # the same, as transformers spells them in a checkpoint

    @property
    def name(self) -> str:
        return self.paths[0]

    @property
    def is_transposed(self) -> bool:
        return is_transposed(self.module)

    @property
    def weight(self) -> torch.Tensor:
        return self.module.get_parameter("weight")

    @property
    def has_float_weight(self) -> bool:
        """A parametrized layer has no weight of its own, and a quantized one has codes."""
        weight = self.module._parameters.get("weight")
        return weight is not None and weight.ndim == 2 and weight.is_floating_point()

    @property
    def matrix(self) -> torch.Tensor:
        """The weight as N x K."""
        return (self.weight.T if self.is_transposed else self.weight).detach()

    @property
    def bias(self) -> torch.Tensor | None:
        return getattr(self.module, "bias", None)


def identity(parameter: torch.Tensor | None) -> object:
    """Equal for tied weights, which may be two parameters over the same memory."""
    if parameter is None or type(parameter) is not nn.Parameter:
        return id(parameter)
    return memory_identity(parameter) if parameter.layout is torch.strided else id(parameter)


def find_layers(model: nn.Module) -> list[Layer]:
    aliases = defaultdict(list)
    for name, parameter in model.named_parameters(remove_duplicate=False):
        aliases[identity(parameter)].append(name)
    paths_by_module = defaultdict(list)
    for path, module in model.named_modules(remove_duplicate=False):
        if path and plain_class(module) and "packed" not in module._buffers:
            paths_by_module[module].append(path)
    renamed = checkpoint_names(model)
    layers = []
    for module, paths in paths_by_module.items():
        names = [f"{paths[0]}.weight", *aliases[identity(module._parameters.get("weight"))]]
        names = list(dict.fromkeys(names))
        layers.append(Layer(module, paths, names, [renamed.get(name, name) for name in names]))
    return layers


def parent(model: nn.Module, path: str) -> nn.Module:
    return model.get_submodule(path.rpartition(".")[0])


def reason_to_keep_forward(
    model: nn.Module, module: nn.Module, paths: list[str], plain: type[nn.Module] | None
) -> str:
    """Why a kernel cannot take the place of the forward method of `plain`; or empty."""
    if any(isinstance(parent(model, path), nn.MultiheadAttention) for path in paths):
        return "nn.MultiheadAttention takes the weight and never calls the layer"
    if getattr(module.forward, "__func__", None) is not getattr(plain, "forward", 0):
        return "its own forward method would be lost"
    return ""


def find_excluded(aliases: Mapping[str, list[str]], exclude: str | Iterable[str]) -> set[str]:
    """The layers of which a glob matches any alias."""
    excluded = set()
    for glob in [exclude] if isinstance(exclude, str) else exclude:
        matches = {
            layer
            for layer, names in aliases.items()
            if any(fnmatchcase(name, glob) for name in names)
        }
        if not matches:
            raise Error(f"`exclude` has {glob!r}, which matches no linear layer or weight of one")
        excluded |= matches
    return excluded


def describe_left(left: Mapping[str, str]) -> list[str]:
    """A line for each reason that layers were left."""
    return [
        f"Left {abbreviate([name for name, why in left.items() if why == reason])}: {reason}."
        for reason in dict.fromkeys(left.values())
    ]


def abbreviate(names: list[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")


def checkpoint_names(model: nn.Module, prefix: str = "") -> dict[str, str]:
    """transformers 5 renames some keys as it loads them. This asks it what it would save them as.

    A weight that it fuses, splits or reorders comes back as another tensor, and keeps its name.
    """
    loading = sys.modules.get("transformers.core_model_loading")
    if loading is None:
        return {}
    if not hasattr(model, "save_pretrained") or not hasattr(type(model), "base_model_prefix"):
        parts = (
            checkpoint_names(part, f"{prefix}{name}.") for name, part in model.named_children()
        )
        return {name: saved for part in parts for name, saved in part.items()}
    state = {
        name: torch.empty(parameter.shape, device="meta")
        for name, parameter in model.named_parameters(remove_duplicate=False)
    }
    names = {id(tensor): name for name, tensor in state.items()}
    try:
        saved = loading.revert_weight_conversion(model, dict(state))
    except Exception:  # the function is not public, and layers can still be matched by content
        return {}
    return {
        prefix + names[id(value)]: prefix + key
        for key, value in saved.items()
        if id(value) in names
    }


def splits(name: str) -> Iterator[tuple[str, str]]:
    """Each prefix that ends at a dot, from the empty one, with the rest."""
    for start in [0, *(i + 1 for i, letter in enumerate(name) if letter == ".")]:
        yield name[:start], name[start:]


def guess_rename(layer_names: set[str], stored: Collection[str]) -> Rename:
    """Drops or adds the one prefix that finds the most layers among the stored names.

    A prefix for each layer would pair a decoder's layers with an encoder's weights.
    """
    votes = Counter(
        (head, "") for name in layer_names for head, rest in splits(name) if rest in stored
    )
    votes.update(
        ("", head) for name in stored for head, rest in splits(name) if head and rest in layer_names
    )
    max_votes = max(votes.values(), default=0)
    if votes["", ""] == max_votes:
        return lambda name: name
    best = sorted(prefixes for prefixes, count in votes.items() if count == max_votes)
    if len(best) > 1:
        choices = " and ".join(repr(dropped + added) for dropped, added in best[:2])
        raise Error(f"the prefixes {choices} fit the names equally well; choose with `rename`")
    dropped, added = best[0]
    return lambda name: added + name.removeprefix(dropped) if name.startswith(dropped) else ""


def stored_names(
    layers: list[Layer], stored: Collection[str], rename: Rename | None
) -> list[list[str]]:
    """For each layer, the stored names that its weight has, its own first."""
    model_names = [layer.weight_names for layer in layers]
    if rename:
        return look_up(model_names, stored, rename)
    lookups = [
        look_up(names, stored, guess_rename(set(chain.from_iterable(names)), stored))
        for names in ([layer.saved_names for layer in layers], model_names)
    ]
    return max(lookups, key=lambda names: sum(map(bool, names)))


def look_up(names: list[list[str]], stored: Collection[str], rename: Rename) -> list[list[str]]:
    return [[name for name in map(rename, aliases) if name in stored] for aliases in names]
