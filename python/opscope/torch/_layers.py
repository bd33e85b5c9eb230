"""Finds a model's linear layers, and the names that a checkpoint has for their weights."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass

import torch
from torch import nn

from opscope import Error

Rename = Callable[[str], str]


def plain_class(module: nn.Module) -> type[nn.Module] | None:
    """nn.Linear or transformers' Conv1D, if the module is one, without importing transformers."""
    for kind in type(module).__mro__:
        is_conv1d = kind.__name__ == "Conv1D" and kind.__module__.startswith("transformers.")
        if is_conv1d or kind is nn.Linear:
            return kind
    return None


@dataclass
class Layer:
    module: nn.Module
    paths: list[str]  # a module may be in several places
    weight_names: list[str]  # its own, and then those that it is tied to

    @property
    def name(self) -> str:
        return self.paths[0]

    @property
    def is_transposed(self) -> bool:
        """Conv1D stores W as K x N."""
        return not isinstance(self.module, nn.Linear)

    @property
    def weight(self) -> torch.Tensor:
        return self.module.get_parameter("weight")

    @property
    def bias(self) -> torch.Tensor | None:
        return getattr(self.module, "bias", None)


def find_layers(model: nn.Module) -> list[Layer]:
    aliases = defaultdict(list)
    for name, parameter in model.named_parameters(remove_duplicate=False):
        aliases[id(parameter)].append(name)
    places = defaultdict(list)
    for path, module in model.named_modules(remove_duplicate=False):
        if path and plain_class(module):
            places[module].append(path)
    layers = []
    for module, paths in places.items():
        names = [f"{paths[0]}.weight", *aliases[id(module._parameters.get("weight"))]]
        layers.append(Layer(module, paths, list(dict.fromkeys(names))))
    return layers


def splits(name: str) -> Iterator[tuple[str, str]]:
    """Each prefix that ends at a dot, from the empty one, with the rest."""
    for start in [0, *(i + 1 for i, letter in enumerate(name) if letter == ".")]:
        yield name[:start], name[start:]


def guess_rename(layers: list[Layer], stored: Collection[str]) -> Rename:
    """Drops or adds the one prefix that finds the most layers among the stored names.

    A prefix for each layer would pair a decoder's layers with an encoder's weights.
    """
    ours = {name for layer in layers for name in layer.weight_names}
    votes = Counter((head, "") for name in ours for head, rest in splits(name) if rest in stored)
    votes.update(
        ("", head) for name in stored for head, rest in splits(name) if head and rest in ours
    )
    most = max(votes.values(), default=0)
    if votes["", ""] == most:
        return lambda name: name
    best = sorted(prefixes for prefixes, count in votes.items() if count == most)
    if len(best) > 1:
        choices = " and ".join(repr(dropped + added) for dropped, added in best[:2])
        raise Error(f"the prefixes {choices} fit the names equally well; choose with `rename`")
    dropped, added = best[0]
    return lambda name: added + name.removeprefix(dropped) if name.startswith(dropped) else ""


def stored_names(
    layers: list[Layer], stored: Collection[str], rename: Rename | None
) -> list[list[str]]:
    """For each layer, the stored names that its weight has, its own first."""
    rename = rename or guess_rename(layers, stored)
    return [
        [name for name in map(rename, layer.weight_names) if name in stored] for layer in layers
    ]
