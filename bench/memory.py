#!/usr/bin/env python3
"""Writes a synthetic checkpoint, and measures the private memory that converting it takes.

    bench/memory.py write llama.safetensors                 # Llama 3's shapes, 8.2 GB of bf16
    bench/memory.py write one.safetensors --shape 128256x4096
    bench/memory.py measure build/opscope-gen --tensor llama.safetensors --effort quick

Private memory is anonymous and shared memory, over the program and all its children, with what
they share counted once. Mapped files do not count, so keep the checkpoint off tmpfs.
"""

import argparse
import contextlib
import json
import os
import select
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np

Shapes = dict[str, tuple[int, int]]

ALLOWANCE = 10**9  # beyond twice the largest packed tensor
SAMPLE_SECONDS = 0.01


def llama_shapes(layers: int) -> Shapes:
    vocabulary, hidden, keys, inner = 128256, 4096, 1024, 14336
    shapes = {"model.embed_tokens.weight": (vocabulary, hidden)}
    for layer in range(layers):
        for name, shape in {
            "self_attn.q_proj": (hidden, hidden),
            "self_attn.k_proj": (keys, hidden),
            "self_attn.v_proj": (keys, hidden),
            "self_attn.o_proj": (hidden, hidden),
            "mlp.gate_proj": (inner, hidden),
            "mlp.up_proj": (inner, hidden),
            "mlp.down_proj": (hidden, inner),
        }.items():
            shapes[f"model.layers.{layer}.{name}.weight"] = shape
    return shapes | {"lm_head.weight": (vocabulary, hidden)}


def write_checkpoint(path: Path, shapes: Shapes, dtype: str = "BF16") -> None:
    """Each row is a slice of one long array of Gaussians, which is as quick as the disk."""
    header, end = {}, 0
    for name, (rows, cols) in shapes.items():
        start, end = end, end + 2 * rows * cols
        header[name] = {"dtype": dtype, "shape": [rows, cols], "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    random = np.random.default_rng(0)
    values = 0.02 * random.standard_normal(1 << 22, np.float32)
    samples = values.astype("<f2") if dtype == "F16" else (values.view("<u4") >> 16).astype("<u2")
    with path.open("wb", buffering=1 << 22) as out:
        out.write(struct.pack("<Q", len(text)) + text)
        for rows, cols in shapes.values():
            for start in random.integers(0, samples.size - cols, rows):
                out.write(samples[start : start + cols].tobytes())


def process_tree(process: Path) -> Iterator[Path]:
    """A child that is only forked so far has nothing but its parent's pages."""
    yield process
    with contextlib.suppress(OSError):
        command = (process / "cmdline").read_bytes()
        for task in (process / "task").iterdir():
            for child in (task / "children").read_text().split():
                if Path("/proc", child, "cmdline").read_bytes() != command:
                    yield from process_tree(Path("/proc", child))


def private_bytes(pid: int) -> int:
    """A file in memory counts whole, whether or not its pages are mapped."""
    anonymous, mapped, files = 0, 0, {}
    for process in process_tree(Path("/proc", str(pid))):
        with contextlib.suppress(OSError, KeyError):  # it has just ended
            lines = (process / "status").read_text().splitlines()
            fields = dict(line.split()[:2] for line in lines if line.startswith("Rss"))
            anonymous += 1024 * int(fields["RssAnon:"])
            mapped = max(mapped, 1024 * int(fields["RssShmem:"]))
            for link in (process / "fd").iterdir():
                if link.readlink().name.startswith("memfd:"):
                    status = link.stat()
                    files[status.st_ino] = 512 * status.st_blocks
    return anonymous + max(mapped, sum(files.values()))


@dataclass
class Cost:
    seconds: float
    cpu_seconds: float
    peak: int


def watch(command: Sequence[str | Path], output: IO[bytes], folder: Path | None = None) -> Cost:
    """What a command and its children take. It must succeed."""
    peak, start = 0, time.monotonic()
    with subprocess.Popen(command, stdout=output, cwd=folder) as program:
        ended = os.pidfd_open(program.pid)
        while not select.select([ended], [], [], SAMPLE_SECONDS)[0]:
            peak = max(peak, private_bytes(program.pid))
        os.close(ended)
        _, status, usage = os.wait4(program.pid, 0)
    if status != 0:
        raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), command)
    return Cost(time.monotonic() - start, usage.ru_utime + usage.ru_stime, peak)


@dataclass
class Conversion:
    peak: int
    largest_packed: int
    formats: set[str]

    @property
    def limit(self) -> int:
        return ALLOWANCE + 2 * self.largest_packed


def measure(command: Sequence[str | Path]) -> Conversion:
    """Runs an opscope-gen command line."""
    with tempfile.TemporaryFile() as output:
        peak = watch([*command, "--json"], output).peak
        output.seek(0)
        tensors = json.load(output)["tensors"]
    sizes = (tensor["rows"] * tensor["cols"] * tensor["bits_per_weight"] / 8 for tensor in tensors)
    return Conversion(peak, int(max(sizes)), {tensor["format"] for tensor in tensors})


def shape_of(text: str) -> tuple[int, int]:
    rows, cols = text.split("x")
    return int(rows), int(cols)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    actions = parser.add_subparsers(dest="action", required=True)
    write = actions.add_parser("write", help="write a safetensors file")
    write.add_argument("path", type=Path)
    write.add_argument("--layers", type=int, default=14, help="of 436 MB each")
    write.add_argument("--shape", type=shape_of, help="one tensor, RxC, in place of a model")
    write.add_argument("--dtype", choices=["BF16", "F16"], default="BF16")
    run = actions.add_parser("measure", help="run opscope-gen; exit with 1 past the limit")
    run.add_argument("command", nargs=argparse.REMAINDER)
    arguments = parser.parse_args()

    if arguments.action == "write":
        shapes = {"weight": arguments.shape} if arguments.shape else llama_shapes(arguments.layers)
        write_checkpoint(arguments.path, shapes, arguments.dtype)
        return 0
    conversion = measure(arguments.command)
    print(
        f"{', '.join(sorted(conversion.formats))}: peak {conversion.peak / 1e6:.0f} MB, limit "
        f"{conversion.limit / 1e6:.0f} MB "
        f"(largest packed tensor {conversion.largest_packed / 1e6:.0f} MB)"
    )
    return int(conversion.peak > conversion.limit)


if __name__ == "__main__":
    sys.exit(main())
