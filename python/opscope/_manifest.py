"""What a manifest says of the tensors in the weights file beside it."""

import json
import struct
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

WEIGHTS_FILE_NAME = "weights.opw"
DTYPE_NAMES = {"f32": "float32", "f16": "float16", "bf16": "bfloat16"}  # in opscope_type's order
SKETCH_SIZE = 8


@dataclass(frozen=True)
class ManifestEntry:
    """One tensor's entry. The defaults stand for weights that have no manifest."""

    weight_error: float | None = None
    storage: str = ""
    source_dtype: str | None = None  # of the checkpoint's tensor; None if that was quantized
    sketches: tuple[tuple[float, ...], ...] = ()  # of the source, and it rounded
    model_dtype: str | None = None  # for CUDA weights that have no kernels of their own


def read_manifest_entries(weights: Path) -> dict[str, ManifestEntry]:
    """libopscope does not need the manifest, so one that cannot be read is no failure."""
    if weights.name != WEIGHTS_FILE_NAME and weights.with_name(WEIGHTS_FILE_NAME).exists():
        return {}  # the manifest is that file's
    try:
        tensors = json.loads(weights.with_name("manifest.json").read_bytes())["tensors"]
        return {entry["name"]: parse_manifest_entry(entry) for entry in tensors}
    except (OSError, ValueError, LookupError, TypeError, AttributeError, struct.error):
        return {}


def parse_manifest_entry(entry: Mapping[str, Any]) -> ManifestEntry:
    sketch = entry.get("sketch", {})  # which 0.1.0 did not write
    return ManifestEntry(
        weight_error=float(entry["weight_error"]),
        storage=str(entry["storage"]),
        source_dtype=DTYPE_NAMES.get(sketch.get("stored", entry.get("source", "").lower())),
        sketches=tuple(
            struct.unpack(f">{SKETCH_SIZE}d", bytes.fromhex(sketch[name]))
            for name in DTYPE_NAMES
            if name in sketch
        ),
        model_dtype=DTYPE_NAMES.get(entry.get("io_type", "")),
    )


def weights_checksum(weights: Path) -> str:
    """The header's checksum of the directory, which has every tensor's own."""
    with weights.open("rb") as file:
        return file.read(48)[40:].hex()
