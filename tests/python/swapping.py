"""Bundles and small models for the tests of the Python package."""

import numpy as np
from safetensors.numpy import save_file
from support.helpers import BRIEF, error, gaussian, product, tool

N, K = 512, 320  # enough for threads to share
W, BIAS = gaussian(N, K), gaussian(1, N, 1)[0]
EXACT = ("--format", "f32")


def make(folder, name, tensors, *options, **settings):
    save_file(tensors, folder / f"{name}.safetensors")
    bundle = folder / f"{name}.opscope"
    source = ("--tensor", folder / f"{name}.safetensors", "--cache-dir", folder / "cache")
    tool("gen", *source, *BRIEF, *options, "-o", bundle, **settings)
    return bundle


def is_product(y, x, added=0):
    return error(np.asarray(y), product(x, W) + added) < 1e-5


def linear(torch, weights, bias=None):
    layer = torch.nn.Linear(*weights.shape[::-1], bias=bias is not None)
    layer.weight.data = torch.tensor(weights)
    if bias is not None:
        layer.bias.data = torch.tensor(bias)
    return layer


def holder(torch, **children):
    return torch.nn.ModuleDict(children)


def tied(torch):
    model = holder(torch, embedding=torch.nn.Embedding(1, 1), head=linear(torch, W, BIAS))
    model.embedding.weight = model.head.weight
    return model


def swap_w(opscope, model, bundle, rename=lambda name: "w", **options):
    return opscope.torch.swap(model, bundle, rename=rename, **options)


def slightly_changed(weights, size=1e-3):
    """As a fine-tune would leave them: moved by `size` of their norm."""
    return weights + np.float32(size * weights.std()) * gaussian(*weights.shape, seed=99)
