"""Makes the models' ONNX files with their usual tools, once, in a folder."""

import subprocess
import sys
from importlib.resources import files
from pathlib import Path

from huggingface_hub import hf_hub_download, snapshot_download

MINILM = "Xenova/all-MiniLM-L6-v2"
BERT = "google-bert/bert-base-uncased"
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
ENCODER_INPUTS = ("input_ids", "attention_mask", "token_type_ids")


def minilm(folder: Path) -> Path:
    path = folder / "minilm.onnx"
    if not path.exists():
        path.write_bytes(Path(hf_hub_download(MINILM, "onnx/model.onnx")).read_bytes())
    return path


def bert(folder: Path) -> Path:
    path = folder / "bert.onnx"
    if path.exists():
        return path
    import torch
    import transformers

    model = transformers.AutoModel.from_pretrained(
        BERT, attn_implementation="eager", add_pooling_layer=False
    )
    padded = torch.ones(2, 8, dtype=torch.int64).tril(6)
    axes = {0: torch.export.Dim("batch"), 1: torch.export.Dim("tokens", max=512)}
    torch.onnx.export(
        model.eval(),
        f=path,
        kwargs={name: padded.clone() for name in ENCODER_INPUTS},
        dynamic_shapes=dict.fromkeys(ENCODER_INPUTS, axes),
        external_data=False,
    )
    return path


def dynamic_int8(original: Path) -> Path:
    path = original.with_suffix(".int8.onnx")
    if not path.exists():
        from onnxruntime import quantization  # type: ignore[import-untyped]

        quantization.quantize_dynamic(original, path, weight_type=quantization.QuantType.QInt8)
    return path


def smollm2(folder: Path) -> Path:
    """4-bit codes in blocks of 32 at accuracy level 4, from ONNX Runtime GenAI's model builder."""
    path = folder / "smollm2/model.onnx"
    if not path.exists():
        builder = files("onnxruntime_genai") / "models/builder.py"
        places = ["-i", snapshot_download(SMOLLM2), "-o", path.parent, "-c", folder / "cache"]
        command = [sys.executable, builder, *places, "-p", "int4", "-e", "cpu"]
        subprocess.run(list(map(str, command)), check=True, stdout=sys.stderr)
    return path
