"""The models, what is timed on each, and how each one's accuracy is measured."""

import math
import wave
from collections.abc import Callable, Iterator
from difflib import SequenceMatcher
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from prose import python_reference
from transformers.modeling_outputs import BaseModelOutput

Model = Any
Call = Callable[[], object]
Prepare = Callable[[Callable[..., Any]], Callable[..., Any]]  # compiles, or does nothing

PROSE = python_reference()


class Workload:
    """`model` is in f32."""

    model: Model

    def calls(self, model: Model, prepare: Prepare) -> Iterator[tuple[str, Call]]:
        raise NotImplementedError

    def outputs(self, model: Model) -> torch.Tensor:
        """A vector for each of some real inputs."""
        raise NotImplementedError

    def accuracy(self, outputs: torch.Tensor, expected: torch.Tensor) -> str:
        cosines = torch.cosine_similarity(outputs.double(), expected.double(), dim=-1)
        return f"cosine {cosines.mean():.4f}, at worst {cosines.min():.4f}"


class Chat(Workload):
    NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
    PROMPT, FIRST_TOKENS, NEW_TOKENS = 256, 16, 48

    def __init__(self, data: Path) -> None:
        self.model = transformers.AutoModelForCausalLM.from_pretrained(self.NAME, dtype="float32")
        tokenizer = transformers.AutoTokenizer.from_pretrained(self.NAME)
        self.tokens = (
            tokenizer(PROSE, return_tensors="pt", verbose=False).input_ids[0, :8192].view(16, -1)
        )

    def calls(self, model: Model, prepare: Prepare) -> Iterator[tuple[str, Call]]:
        prompt, step = self.tokens[:1, : self.PROMPT], prepare(model.forward)
        yield (
            f"{self.PROMPT} tokens of prompt",
            lambda: step(prompt, logits_to_keep=1, use_cache=False),
        )
        # A static cache is the faster for compiled code, and a growing one otherwise.
        length = self.FIRST_TOKENS + self.NEW_TOKENS
        static = transformers.StaticCache(config=model.config, max_cache_len=length)

        def generate() -> None:
            static.reset()
            cache = transformers.DynamicCache() if step == model.forward else static
            logits = model(prompt[:, : self.FIRST_TOKENS], cache=cache).logits
            for _ in range(self.NEW_TOKENS):
                logits = step(logits[:, -1:].argmax(-1), cache=cache).logits

        yield f"generating {self.NEW_TOKENS}", generate

    def outputs(self, model: Model) -> torch.Tensor:
        """Each token's loss."""
        losses = [
            torch.nn.functional.cross_entropy(
                model(row[None]).logits[0, :-1].float(), row[1:], reduction="none"
            )
            for row in self.tokens
        ]
        return torch.cat(losses)

    def accuracy(self, outputs: torch.Tensor, expected: torch.Tensor) -> str:
        change = math.exp(outputs.mean() - expected.mean()) - 1
        return f"perplexity {outputs.mean().exp():.3f} ({change:+.2%})"


class Sentences(Workload):
    NAME = "sentence-transformers/all-MiniLM-L6-v2"

    def __init__(self, data: Path) -> None:
        self.model = transformers.AutoModel.from_pretrained(self.NAME, dtype="float32")
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(self.NAME)
        sentences = (" ".join(sentence.split()) for sentence in PROSE.split(". "))
        self.sentences = [sentence for sentence in sentences if 60 < len(sentence) < 140][:256]

    def batch(self, count: int) -> Any:
        return self.tokenizer(self.sentences[:count], padding=True, return_tensors="pt")

    def calls(self, model: Model, prepare: Prepare) -> Iterator[tuple[str, Call]]:
        forward = prepare(model.forward)
        for batch in map(self.batch, (1, 32)):
            yield "{} x {} tokens".format(*batch.input_ids.shape), partial(forward, **batch)

    def outputs(self, model: Model) -> torch.Tensor:
        batch = self.batch(len(self.sentences))
        return (model(**batch).last_hidden_state.float() * batch.attention_mask[..., None]).sum(1)


class Speech(Workload):
    NAME = "openai/whisper-base"

    def __init__(self, data: Path) -> None:
        self.whole = transformers.AutoModelForSpeechSeq2Seq.from_pretrained(
            self.NAME, dtype="float32"
        )
        self.model = self.whole.model.encoder
        samples = b""
        for path in sorted(data.glob("*.wav")):
            with wave.open(str(path)) as file:
                samples += file.readframes(file.getnframes())
        sound = np.frombuffer(samples, np.int16) / 2**15
        extract = transformers.WhisperFeatureExtractor.from_pretrained(self.NAME)
        self.features = extract(sound, sampling_rate=16000, return_tensors="pt").input_features

    def calls(self, model: Model, prepare: Prepare) -> Iterator[tuple[str, Call]]:
        forward, features = prepare(model.forward), self.features.to(model.dtype)
        yield "30 s of speech", lambda: forward(features)

    def outputs(self, model: Model) -> torch.Tensor:
        return model(self.features.to(model.dtype)).last_hidden_state[0]

    def accuracy(self, outputs: torch.Tensor, expected: torch.Tensor) -> str:
        """Also compares what the f32 decoder makes of them."""
        ours, theirs = (
            self.whole.generate(
                encoder_outputs=BaseModelOutput(frames[None].float()), language="en"
            )[0].tolist()
            for frames in (outputs, expected)
        )
        same = sum(block.size for block in SequenceMatcher(a=ours, b=theirs).get_matching_blocks())
        return f"{super().accuracy(outputs, expected)}; {same} of {len(theirs)} tokens as f32's"


class Images(Workload):
    NAME = "google/vit-base-patch16-224"

    def __init__(self, data: Path) -> None:
        from PIL import Image

        self.model = transformers.ViTForImageClassification.from_pretrained(
            self.NAME, dtype="float32"
        )
        paths = sorted([*data.glob("*.png"), *data.glob("*.jpg")])
        pixels = [np.array(Image.open(path).convert("RGB").resize((224, 224))) for path in paths]
        self.pixels = (torch.tensor(np.array(pixels)).movedim(-1, 1) / 127.5 - 1).contiguous()

    def calls(self, model: Model, prepare: Prepare) -> Iterator[tuple[str, Call]]:
        forward, pixels = prepare(model.forward), self.pixels[:1].to(model.dtype)
        yield "1 image", lambda: forward(pixels)

    def outputs(self, model: Model) -> torch.Tensor:
        return model(self.pixels.to(model.dtype)).logits

    def accuracy(self, outputs: torch.Tensor, expected: torch.Tensor) -> str:
        same = int((outputs.argmax(-1) == expected.argmax(-1)).sum())
        return f"{super().accuracy(outputs, expected)}; {same} of {len(outputs)} labels as f32's"


WORKLOADS = {"smollm2": Chat, "minilm": Sentences, "whisper": Speech, "vit": Images}
