"""The models, what is timed on each, and how each one's accuracy is measured."""

import json
from pathlib import Path
from typing import Protocol

import numpy as np
import onnx
from huggingface_hub import hf_hub_download
from prose import python_reference
from tokenizers import Tokenizer

from onnx_models import files
from onnx_models.sessions import Array, Feeds, Session


class Workload(Protocol):
    reference: Path  # ONNX Runtime's outputs for this file count as right
    ours: Path  # the file that the provider gets

    def peers(self) -> dict[str, Path]: ...

    def tasks(self) -> dict[str, Feeds]: ...

    def outputs(self, session: Session) -> Array: ...

    def accuracy(self, outputs: Array, expected: Array) -> str: ...


def tokenizer_of(name: str) -> Tokenizer:
    tokenizer = Tokenizer.from_file(hf_hub_download(name, "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer


def cosines(a: Array, b: Array) -> Array:
    return np.asarray((a * b).sum(1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1))


class Encoder:
    BATCH = 32

    def __init__(self, name: str, model: Path) -> None:
        self.reference = self.ours = model
        self.tokenizer = tokenizer_of(name)
        self.tokenizer.enable_padding()
        sentences = (" ".join(sentence.split()) for sentence in python_reference().split(". "))
        self.sentences = [text for text in sentences if 60 < len(text) < 140]

    def peers(self) -> dict[str, Path]:
        return {"f32": self.ours, "dynamic int8": files.dynamic_int8(self.ours)}

    def batch(self, first: int, count: int) -> Feeds:
        encoded = self.tokenizer.encode_batch(self.sentences[first : first + count])
        columns = zip(*((e.ids, e.attention_mask, e.type_ids) for e in encoded), strict=True)
        return dict(zip(files.ENCODER_INPUTS, map(np.array, columns), strict=True))

    def tasks(self) -> dict[str, Feeds]:
        batches = (self.batch(0, count) for count in (1, self.BATCH))
        return {"{} x {} tokens".format(*feeds["input_ids"].shape): feeds for feeds in batches}

    def outputs(self, session: Session) -> Array:
        """Each sentence's embedding, which is the sum over its tokens."""
        firsts = range(0, len(self.sentences), self.BATCH)
        batches = (self.batch(first, self.BATCH) for first in firsts)
        sums = [(session.run(b)[0] * b["attention_mask"][..., None]).sum(1) for b in batches]
        return np.concatenate(sums)

    def accuracy(self, outputs: Array, expected: Array) -> str:
        each = cosines(outputs, expected)
        below = f"{(each < 0.999).sum()} of {len(each)} under 0.999"
        return f"cosine {each.mean():.4f}, at worst {each.min():.4f}; {below}"


def with_float_activations(original: Path) -> Path:
    """The same model with no accuracy level. It shares the original's file of weights."""
    model = onnx.load(original, load_external_data=False)
    for node in model.graph.node:
        for attribute in node.attribute:
            if attribute.name == "accuracy_level":
                attribute.i = 0
    path = original.with_suffix(".level0.onnx")
    path.write_bytes(model.SerializeToString())
    return path


class LanguageModel:
    PROMPT, CONTEXT, WINDOWS = 256, 128, 4

    def __init__(self, model: Path, rounds_x: bool) -> None:
        self.reference = with_float_activations(model)
        self.ours = model if rounds_x else self.reference
        self.tokens = np.array(tokenizer_of(files.SMOLLM2).encode(python_reference()).ids)
        self.config = json.loads((model.parent / "genai_config.json").read_text())["model"]

    def peers(self) -> dict[str, Path]:
        return {"MatMulNBits": self.ours}

    def feeds(self, tokens: Array, past: int) -> Feeds:
        """A step takes as long whatever the cache holds, so that is random."""
        decoder = self.config["decoder"]
        shape = (1, decoder["num_key_value_heads"], past, decoder["head_size"])
        random = np.random.default_rng(0)
        cache = {
            f"past_key_values.{layer}.{kind}": random.standard_normal(shape, np.float32)
            for layer in range(decoder["num_hidden_layers"])
            for kind in ("key", "value")
        }
        mask = np.ones((1, past + len(tokens)), np.int64)
        return {"input_ids": tokens[None], "attention_mask": mask, **cache}

    def tasks(self) -> dict[str, Feeds]:
        return {
            f"a prompt of {self.PROMPT}": self.feeds(self.tokens[: self.PROMPT], 0),
            f"a token after {self.CONTEXT}": self.feeds(self.tokens[:1], self.CONTEXT),
        }

    def outputs(self, session: Session) -> Array:
        """The logarithms of each next token's probabilities."""
        windows = self.tokens[: self.WINDOWS * self.PROMPT].reshape(self.WINDOWS, -1)
        logits = np.concatenate([session.run(self.feeds(window, 0))[0][0] for window in windows])
        logits -= logits.max(1, keepdims=True)
        logits -= np.log(np.exp(logits).sum(1, keepdims=True))
        return logits

    def accuracy(self, outputs: Array, expected: Array) -> str:
        divergence = (np.exp(expected) * (expected - outputs)).sum(1, np.float64).mean()
        return f"KL divergence {abs(divergence):.4f}"


def load(name: str, folder: Path) -> Workload:
    folder.mkdir(parents=True, exist_ok=True)
    if name == "minilm":
        return Encoder(files.MINILM, files.minilm(folder))
    if name == "bert":
        return Encoder(files.BERT, files.bert(folder))
    return LanguageModel(files.smollm2(folder), rounds_x=name == "smollm2")


NAMES = ("minilm", "bert", "smollm2", "smollm2-level0")
