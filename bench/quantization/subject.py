"""A language model, the texts to calibrate and test it on, and the measure of its loss."""

from collections.abc import Iterable
from importlib.metadata import metadata
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import snapshot_download
from prose import python_reference
from transformers import AutoModelForCausalLM, AutoTokenizer
from transformers.pytorch_utils import Conv1D

import opscope.torch

CHECKPOINTS = {
    "SmolLM2-135M": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "GPT-2": "openai-community/gpt2",
    "Pythia-70M": "EleutherAI/pythia-70m",
}
CONTEXT, CALIBRATION_WINDOWS, TEST_WINDOWS = 512, 32, 4
LICENCES = ("Apache-2.0", "GPL-3")
PACKAGES = (
    *("torch", "transformers", "safetensors", "huggingface_hub"),
    *("accelerate", "peft", "pytest", "numpy"),
)


def licences() -> str:
    texts = (Path("/usr/share/common-licenses", name).read_text() for name in LICENCES)
    return " ".join(" ".join(texts).split())


def readmes() -> str:
    descriptions: list[Any] = [metadata(name).json["description"] for name in PACKAGES]
    return "\n\n".join(text[:6000] for text in descriptions)


class Subject:
    def __init__(self, name: str) -> None:
        self.name = name
        patterns = ["model.safetensors", "*.json", "merges.txt"]
        self.checkpoint = Path(snapshot_download(CHECKPOINTS[name], allow_patterns=patterns))
        self.tokenizer = AutoTokenizer.from_pretrained(self.checkpoint)
        self.model = self.load()
        head = self.model.get_output_embeddings()
        self.layers = {
            path: layer
            for path, layer in self.model.named_modules()
            if isinstance(layer, torch.nn.Linear | Conv1D) and layer is not head
        }
        self.originals = {path: self.matrix(path).clone() for path in self.layers}
        self.samples = [
            window
            for text in (licences(), readmes())
            for window in self.windows(text, CALIBRATION_WINDOWS // 2)
        ]
        self.baseline = opscope.torch.Baseline(
            self.model, self.windows(python_reference(), TEST_WINDOWS)
        )

    def load(self) -> Any:
        return AutoModelForCausalLM.from_pretrained(self.checkpoint, dtype=torch.float32)

    def windows(self, text: str, count: int) -> list[torch.Tensor]:
        tokens = self.tokenizer(text, verbose=False).input_ids
        return list(torch.tensor(tokens[: count * CONTEXT]).view(count, 1, CONTEXT))

    def matrix(self, path: str) -> torch.Tensor:
        """A view of the layer's weight as N x K."""
        weight: torch.Tensor = self.layers[path].weight.detach()
        return weight.T if isinstance(self.layers[path], Conv1D) else weight

    @property
    def weight_count(self) -> int:
        return sum(matrix.numel() for matrix in self.originals.values())

    def divergence(self, matrices: Iterable[tuple[str, torch.Tensor]]) -> float:
        """The KL divergence with these N x K weights, which must be all the layers'."""
        replaced = dict(matrices)
        for path in self.layers:
            self.matrix(path).copy_(replaced[path])
        divergence = self.baseline.compare(self.model).kl_divergence
        for path, original in self.originals.items():
            self.matrix(path).copy_(original)
        return divergence
