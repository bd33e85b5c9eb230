"""The fuzz targets, and the inputs that each starts from. Its C file says what an input is."""

import functools
import json
import os
import re
import subprocess
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from model_seeds import onnx_seeds, torch_seeds
from tensor_seeds import tensor_seeds

SOURCE = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("OPSCOPE_BUILD", SOURCE / "build")).resolve()

FORMATS = (
    *("int3", "int4-g32", "int5-g16z", "ternary-g32", "lut2", "lut4-row", "lut7-g32", "f16"),
    *("sparse24-int4-g32", "sparse24-bf16", "lowrank-2", "fp8-e5m2-b128", "fp8-e4m3-tensor"),
    *("mx-e2m1", "mx-e3m2", "int4-g32+outliers"),
)
# What only imported checkpoints have.
STORAGES = (
    "int4-g32z,scales=two-level,offsets=float",
    "int8-g16z,scales=f32,gathered",
    "lut4-g16,table-bytes=4,column-scales",
    "lowrank-3,factors=f32",
)


def generate(*arguments):
    """Runs opscope-gen on one small matrix. Returns its report, and the files that it wrote."""
    with tempfile.TemporaryDirectory() as folder:
        weights = np.random.default_rng(0).standard_normal((8, 64), np.float32)
        np.save(Path(folder, "w.npy"), weights)
        command = [BUILD / "opscope-gen", "--tensor", "w.npy", "--cache-dir", "cache", "--json"]
        done = subprocess.run([*command, *arguments], cwd=folder, capture_output=True, check=False)
        assert done.returncode == 0, done.stderr
        files = sorted(path for path in Path(folder).rglob("*") if path.is_file())
        return done.stdout, {str(path.relative_to(folder)): path.read_bytes() for path in files}


@functools.cache
def tuned():
    """The problem of tuning.h."""
    return generate(
        *("--format", "int4-g32", "--activations", "float", "--batch", "4", "--threads", "1"),
        *(
            "--target",
            "cpu,cuda",
            "--arch",
            "portable,sm_80",
            "--time-limit",
            "0",
            "--lock",
            "lock",
        ),
    )


def written(pattern):
    return [content for name, content in tuned()[1].items() if re.fullmatch(pattern, name)]


def compact(value):
    return json.dumps(value, separators=",:").encode()


def cache_seeds():
    envelope, search, seeds, listing, choice, cuda_object = range(6)
    header, for_cuda = 80, 8
    readers = {"searches": [search, listing], "seeds": [seeds], "choices": [choice]}
    for kind, numbers in readers.items():
        for entry in written(f"cache/{kind}/.*"):
            yield bytes([envelope]) + entry[:48] + b"0" * 32 + entry[header:]
            content = json.loads(entry[header:])
            for flag in (0, for_cuda):
                yield from (bytes([number + flag]) + compact(content) for number in numbers)
                if kind == "searches":
                    yield bytes([seeds + flag]) + compact(content["trials"])
    for entry in written("cache/searches/.*") + written("cache/choices/.*"):
        content = compact(json.loads(entry[header:]))
        reader = bytes([listing if b"finalists" in content else choice])
        for name in (*FORMATS, *STORAGES):
            yield reader + content.replace(b"int4-g32", name.encode())
    # A CUDA object, with its cubin and its PTX cut short.
    for entry in written("cache/objects/.*"):
        content = entry[header:]
        if b".version" in content and not content.startswith(b"\x7fELF"):
            records = content[16 : content.index(b"\x7fELF")]
            size = (16).to_bytes(8, "little")
            yield bytes([cuda_object]) + content[:8] + size + records + bytes(16) + b".version\0"


def lock_seeds():
    is_baseline, is_strict = 1, 2
    yield bytes([is_baseline]) + compact(json.loads(tuned()[0]))
    lock = json.loads(*written("lock"))
    yield bytes([is_strict]) + b"\xef\xbb\xbf" + json.dumps(lock, indent=1).encode()
    for device in lock["devices"].values():  # as the target's run has them
        device["setting"].update(compiler="", templates="")
    yield from (bytes([options]) + compact(lock) for options in (0, is_strict))


def override_seeds():
    yield b"\xef\xbb\xbf# a comment\r\n\r\n*.mlp.* \tmax-error = 0.1 activations=float # more\r\n"
    yield b"wte.weight format=auto\nh.[0-3].* activations=int8-b256 max-error=1e-3"
    for name in FORMATS:
        yield f"* format={name} activations=int8-row\nw? activations={name}\n".encode()


def weight_seeds():
    _, files = generate("--weights-only", "--format", "int4-g32", "--target", "cpu,cuda,vulkan")
    packed = files["w.opscope/weights.opw"]
    yield packed
    for layout in re.findall(rb"\0(\w+) int4-g32 8x64 ", packed):
        for name in (*FORMATS, *STORAGES):
            details = ",table-bytes=4" * ("lut7" in name) + ",columns=2" * ("outliers" in name)
            yield layout + f" {name}{details} 5x70 int8\n".encode() + b"\1\0\0\0"


PTX_HEAD = ".version 9.0\n.target sm_90\n.address_size 64\n"
PTX_KERNEL = """\
.extern .shared .align 16 .b8 dynamic[]; .const .f32 table[2] = {{1.5, -0f3f800000}};
.visible .entry k(.param .u64 .ptr .global .align 8 data) .maxntid 64, 2 {{
.reg .pred %p<10>; .reg .b16 %rs<10>; .reg .b32 %r<10>, %f<10>; .reg .b64 %rd<10>;
.shared .b32 tile[4][8]; .local .b8 stack[8];
{}
}}
"""
# Forms that the generated kernel does not have.
PTX_LINES = (
    "again: { .reg .b32 t; fma.rn.f32 t, t, t, 1.0; @!%p1 bra.uni again; } /* end */ exit;",
    '.loc 1 2 3\n.pragma "nounroll"; mov.u32 %r1, tile; mov.u64 %rd1, table; trap;',
    "ld.local.v2.u8 {%r1, _}, [stack+2]; cvta.shared.u64 %rd1, dynamic; ld.param.u64 %rd1, [data];",
    "atom.global.add.u32 %r1, [%rd1-4], 1; red.shared.add.f32 [tile], %f1;",
    "shfl.sync.bfly.b32 %r1|%p1, %r2, 1, 31, -1; vote.sync.ballot.b32 %r1, !%p1, 0xffffffff;",
    "setp.lt.and.f32 %p1|%p2, %f1, %f2, !%p3; testp.finite.f32 %p1, %f1; bar.warp.sync -1;",
    "cvt.rn.satfinite.e4m3x2.f32 %rs1, %f1, %f2; cvt.rzi.ftz.sat.s8.f32 %r1, %f1;",
    "dp4a.u32.s32 %r1, %r2, %r3, %r4; div.rz.ftz.f32 %f1, %f2, 0d3ff0000000000000;",
    "mma.sp::ordered_metadata.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%f1, %f2, %f3, %f4},"
    " {%r1, %r2}, {%r3, %r4}, {%f1, %f2, %f3, %f4}, %r5, 0;",
    "mma.sync.aligned.m8n8k16.row.col.satfinite.s32.s8.u8.s32 {%r1, %r2}, {%r3}, {%r4}, {0, 0};",
    "ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {%r1, %r2}, [tile];",
    "cp.async.cg.shared.global.L2::128B [tile], [%rd1], 16, %r1; cp.async.wait_group 1;",
)


def ptx_seeds():
    """A whole kernel is too long to mutate well, so each kind of its instructions stands alone."""
    ptx = b"".join(written(r"w.opscope/src/.*\.ptx")).decode()
    kinds = dict(re.findall(r"^\s+([a-z][\w.:]+)\s+([^;]*%[^;]*);", ptx, re.MULTILINE))
    lines = (f"{mnemonic} {operands};" for mnemonic, operands in kinds.items())
    for line in (*PTX_LINES, *lines):
        line = re.sub(r"(%(?:p|rs|r|f|rd))\d*(\d)\b", r"\1\2", line)
        yield (PTX_HEAD + PTX_KERNEL.format(line)).encode()
    yield ptx[ptx.index(".version") :][:2000].encode()


class Target(NamedTuple):
    seeds: Callable[[], Iterable[bytes]]
    longest: int  # input, in bytes
    sources: list[str]  # of the dictionary's words


NAMES = ["weights/formats/names.c", "weights/formats/activations.c"]
TARGETS = {
    "tensors": Target(tensor_seeds, 4096, ["weights/files/*.c", "weights/import/*.c"]),
    "onnx": Target(onnx_seeds, 2048, ["weights/files/onnx*.c"]),
    "torch": Target(torch_seeds, 2048, ["weights/files/torch*.c", "weights/import/*.c"]),
    "cache": Target(cache_seeds, 2048, [*NAMES, "gen/*/architectures.c", "weights/layout/*.c"]),
    "weights": Target(weight_seeds, 8192, [*NAMES, "weights/layout/*.c"]),
    "locks": Target(lock_seeds, 4096, ["pipeline/lock/*.c", "pipeline/baseline/*.c"]),
    "overrides": Target(override_seeds, 512, [*NAMES, "cli/override_file.c"]),
    "ptx": Target(ptx_seeds, 2048, ["ptxsim/parse/*.c", "ptxsim/instructions/*.c"]),
}
