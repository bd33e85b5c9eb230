"""What the writers share. Each case is a folder of the current one, and beside it an .npz of the
matrices that the case's own library decodes from it."""

import json
import sys
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file
from transformers import LlamaConfig, LlamaForCausalLM

PACKERS = Path(sys.prefix) / "packers"


def weights(rows, cols, dtype=torch.float32):
    """Rows and columns differ in size, so that a misplaced scale shows; the mean is not 0."""
    sizes = (0.2 + torch.rand(rows, 1)) * (0.2 + torch.rand(cols))
    return (0.1 * (torch.randn(rows, cols) + 0.7) * sizes).to(dtype)


def linear(matrix):
    layer = torch.nn.Linear(matrix.shape[1], matrix.shape[0], bias=False)
    layer.weight.data = matrix
    return layer


def tiny_llama(dtype, hidden_size=64, intermediate_size=64):
    config = LlamaConfig(
        vocab_size=64,
        hidden_size=hidden_size,
        intermediate_size=intermediate_size,
        num_hidden_layers=1,
        num_attention_heads=2,
    )
    return LlamaForCausalLM(config).to(dtype)


def projections(model):
    return {
        f"{name}.weight": module for name, module in model.named_modules() if name.endswith("proj")
    }


def expect(case, matrices):
    np.savez(case, **{name: tensor.detach().float().numpy() for name, tensor in matrices.items()})


def save_tensors(case, tensors, matrices, config=None):
    Path(case).mkdir()
    copies = {name: tensor.detach().contiguous().clone() for name, tensor in tensors.items()}
    save_file(copies, f"{case}/model.safetensors")
    if config:
        Path(case, "config.json").write_text(json.dumps({"quantization_config": config}))
    expect(case, matrices)


def save(case, layers, config=None):
    """`layers` maps each module's name to its tensors and the matrix that they decode to."""
    tensors = {
        f"{name}.{key}": tensor
        for name, (state, _) in layers.items()
        for key, tensor in state.items()
    }
    matrices = {f"{name}.weight": matrix for name, (_, matrix) in layers.items()}
    save_tensors(case, tensors, matrices, config)
