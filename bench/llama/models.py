"""The benchmark's model files, and how each is made."""

import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from . import synthetic
from .processes import BenchError, run

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
SYNTHETIC = {"llama1b": synthetic.LLAMA_1B, "moe": synthetic.QWEN3_30B_A3B}
NAMES = ("smollm2", *SYNTHETIC)
TYPES = ("Q4_0", "Q4_K_M", "Q8_0", "MXFP4")


@dataclass(frozen=True)
class Model:
    name: str
    type: str

    def __str__(self) -> str:
        return f"{self.name}-{self.type}"

    def path(self, folder: Path) -> Path:
        return folder / f"{self}.gguf"


MODELS = [Model(n, t) for n in NAMES for t in TYPES if t != "MXFP4" or n == "moe"]


def convert_smollm2(source: Path | None, path: Path) -> None:
    if source is None:
        raise BenchError("converting SmolLM2 needs llama.cpp's source: give --llama-source")
    from huggingface_hub import snapshot_download

    snapshot = snapshot_download(SMOLLM2, allow_patterns=["*.json", "*.safetensors", "merges.txt"])
    converter = source / "convert_hf_to_gguf.py"
    run([sys.executable, "-B", converter, snapshot, "--outtype", "f16", "--outfile", path])


def make(model: Model, folder: Path, llama: Path, source: Path | None) -> None:
    """Makes the file unless it is there. An interrupted run leaves no part of one."""
    if model.path(folder).exists():
        return
    folder.mkdir(parents=True, exist_ok=True)
    quantize = llama / "llama-quantize"
    mix = "MXFP4_MOE" if model.type == "MXFP4" else model.type
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        floats, seed, made = (Path(scratch, name) for name in ("floats", "seed", "made"))
        if model.name in SYNTHETIC:
            synthetic.write_seed(SYNTHETIC[model.name], floats)
            run([quantize, floats, seed, mix])
            synthetic.expand(SYNTHETIC[model.name], seed, made)
        else:
            f16 = Model(model.name, "F16").path(folder)
            if not f16.exists():
                convert_smollm2(source, floats)
                floats.rename(f16)
            run([quantize, f16, made, mix])
        made.rename(model.path(folder))
