#!/usr/bin/env python3
"""Stores small samples of all that this build writes, which every later release must open.

Usage: store.py NAME, for tests/samples/NAME.tar.xz. Samples are never replaced.
"""

import ast
import hashlib
import json
import os
import re
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))
from support.helpers import BUILD, SOURCE, decode, gaussian, report, run, tool
from support.package import install_package
from support.packing import Packer, offering

TARGETS = ("cpu", "cuda", "vulkan")
PROGRAMS = ("gen", "probe", "run", "cache")
COMMANDS = ("list", "show", "verify", "prune", "merge", "key", "export")
JOB = ("--tensor", "w.npy", "--batch", "4", "--time-limit", "0")
FORMATS = (
    *("int8", "int3", "int4-g32", "int5-g16z", "ternary", "lut4", "lut3-row", "lut4-g64", "lut8"),
    *("sparse24-int8", "sparse24-f16", "lowrank-4", "fp8-e4m3", "fp8-e5m2-b128", "mx-e2m1"),
    *("mx-e3m2", "int4-g32+outliers", "f16", "bf16", "f32"),
)
VERSIONED = {
    "kernel table": ("runtime/opscope_table.h", r"OPSCOPE_TABLE_VERSION (\d+)"),
    "weights": ("runtime/weights_file.h", r"WEIGHTS_VERSION = (\d+)"),
    "CPU layout": ("runtime/panel_shape.h", r'"(panels\d+)"'),
    "CUDA layout": ("weights/layout/fragments.c", r'"(fragments\d+)"'),
    "Vulkan layout": ("weights/layout/strips.c", r'"(strips\d+)"'),
    "manifest": ("bundle/manifest.c", r"MANIFEST_VERSION = (\d+)"),
    "cache entry": ("cache/store.c", r"ENTRY_VERSION = (\d+)"),
    "lock file": ("pipeline/lock/file.c", r"LOCK_VERSION = (\d+)"),
    "saved model": ("python/opscope/torch/_transformers.py", r"\nVERSION = (\d+)"),
    "report": ("tuner/timing/kernel_report.h", r"REPORT_VERSION = (\d+)"),
}


def versions():
    return {
        kind: re.search(pattern, (SOURCE / file).read_text())[1]
        for kind, (file, pattern) in VERSIONED.items()
    }


def options():
    commands = [(command,) for command in PROGRAMS] + [("cache", command) for command in COMMANDS]
    return sorted(
        " ".join((*words, option))
        for words in commands
        for pair in re.findall(
            r"^  (?:(-.), )?(--\S+)", tool(*words, "--help").stdout, re.MULTILINE
        )
        for option in filter(None, pair)
    )


def fields(value, prefix):
    if isinstance(value, dict):
        for key, member in value.items():
            yield f"{prefix}.{key}"
            yield from fields(member, f"{prefix}.{key}")
    elif isinstance(value, list):
        for member in value:
            yield from fields(member, prefix)


def report_fields():
    """Of each program's report on w.npy."""
    Path("fresh.json").write_text(json.dumps(report("gen", *JOB, "-o", "fresh.opscope")))
    gated = ("--baseline", "fresh.json", "--speed-tolerance", "off")
    commands = {
        "gen": ("gen", *JOB, "-o", "fresh.opscope"),
        "gated": ("gen", *JOB, "-o", "fresh.opscope", "--lock", "fresh.lock", *gated),
        "explained": ("gen", *JOB, "-o", "fresh.opscope", "--explain", "--calibration", "w.npy"),
        "shard": ("gen", *JOB, "--shard", "1/1", "--cache-dir", "shard"),
        "merge": ("cache", "merge", "shard"),
        "export": ("cache", "export", "--target", "cpu", "-o", "fresh-library"),
        "probe": ("probe", "w.npy"),
        "verify": ("run", "fresh.opscope", "--verify"),
        "bench": ("run", "fresh.opscope", "--bench", "--batch", "4"),
        "show": ("cache", "show", "--target", "cpu"),
        **{
            f"cache {command}": ("cache", command) for command in ("list", "verify", "prune", "key")
        },
    }
    return sorted(
        {path for name, words in commands.items() for path in fields(report(*words), name)}
    )


def members(node, prefix):
    """A definition's public names, and each parameter with its place if it has one."""
    if isinstance(node, ast.FunctionDef):
        yield from (f"{prefix}({i}: {child.arg})" for i, child in enumerate(node.args.args))
        yield from (f"{prefix}({child.arg})" for child in node.args.kwonlyargs)
    for child in node.body if isinstance(node, ast.ClassDef) else ():
        name = getattr(child, "name", None) or getattr(getattr(child, "target", None), "id", "_")
        if not re.match("_(?!_)|_$", name):
            yield f"{prefix}.{name}"
            yield from members(child, f"{prefix}.{name}")


def python_interface():
    found = []
    for package in (SOURCE / "python/opscope", SOURCE / "python/opscope/torch"):
        exported = re.findall(r'"(\w+)"', (package / "__init__.py").read_text().split("__all__")[1])
        found += [f"{package.name}.{name}" for name in exported]
        for file in package.glob("_*.py"):
            for node in ast.parse(file.read_text()).body:
                if getattr(node, "name", None) in exported:
                    found += members(node, f"{package.name}.{node.name}")
    return sorted(found)


def decoded_digest(folder, name, target):
    weights = decode("--name", name, "--target", target, bundle=folder)
    return hashlib.sha256(weights.tobytes()).hexdigest()


def store_weights(folder, formats):
    np.savez("all.npz", **{name: gaussian(17, 70) for name in formats})
    Path("overrides").write_text("".join(f"{name} format={name}\n" for name in formats))
    asked = ("--overrides", "overrides", "--target", ",".join(TARGETS), "--weights-only")
    tool("gen", "--tensor", "all.npz", *asked, "-o", folder)
    return [(folder.name, name) for name in formats]


def store_details(out):
    """The storages that only checkpoints and calibration lead to."""
    random, shape = np.random.default_rng(0), (17, 288)
    arrays = {
        "codes": random.integers(0, 16, shape, np.uint8),
        **{name: random.integers(0, 64, (17, 9)) for name in ("scales", "offsets")},
        **{name: gaussian(17, 2).astype(np.float16) for name in ("outer_scales", "outer_offsets")},
    }
    storages = {
        "int4-g32z,scales=two-level,offsets=float,gathered": {"columns": random.permutation(288)},
        "int4-g32z,scales=f32,offsets=float,column-scales": {"column_scales": gaussian(1, 288)},
    }
    tool("gen", *JOB, "-o", "model")
    for storage, more in storages.items():
        packer = Packer(Path("model").resolve(), offering(shape, storage))
        for target in range(len(TARGETS)):
            packer.codes(shape, arrays | more, format="int4-g32z", target=target)
        packer.save().rename(out / f"{storage}.opw")
    return [(f"{storage}.opw", "w") for storage in storages]


def drop_runtime(bundle):
    """All but the shared one, which Python loads, and the headers that programs were built on."""
    manifest = json.loads((bundle / "manifest.json").read_text())
    for name in list(manifest["files"]):
        if re.search(r"libopscope(-pack\.|\.c)|\.(cu|comp|ptx|spv|a)$", name):
            del manifest["files"][name]
            (bundle / name).unlink()
    (bundle / "manifest.json").write_text(json.dumps(manifest, indent=1))


def store_job(out):
    bundle = out / "model.opscope"
    asked = ("--target", ",".join(TARGETS), "--arch", "portable,sm_80,core")
    kept = ("--cache-dir", out / "cache", "--lock", out / "model.lock", "-o", bundle)
    tool("gen", *JOB, *asked, *kept)
    (out / "report.json").write_text(
        json.dumps(report("gen", *JOB, "-o", "w.opscope") | {"bundle": None})
    )
    drop_runtime(bundle)
    for entry in sorted((out / "cache/objects").iterdir(), key=lambda each: each.stat().st_size)[
        1:
    ]:
        entry.unlink()
    for file in ("w.npy", SOURCE / "examples/linear.c", SOURCE / "examples/packing.c"):
        shutil.copy(file, out)


def store_open_library(out):
    """Open plans of one part and of two, and weights for them."""
    storages = ("int4-g32", "int4-g32+outliers,columns=*")
    Path("tiles.json").write_text(json.dumps({f"panels2 {s} *x* int8": {} for s in storages}))
    tool("builtin", "--arch", "avx2", "-o", out / "open-library", "tiles.json")
    drop_runtime(out / "open-library")
    store_weights(out / "open.opscope", ("int4-g32", "int4-g32+outliers"))


def store_saved_models(out):
    """A folder of opscope.torch.save's for the default formats and for a size, with its logits."""
    sys.path[:0] = [str(install_package(Path("package").resolve())), str(SOURCE / "tests/python")]
    from models import logits, tiny_model

    import opscope.torch

    for name, max_size in (("default", None), ("sized", "8bpw")):
        model, inputs = tiny_model("llama", num_hidden_layers=1, tie_word_embeddings=True)
        opscope.torch.quantize(model, max_size=max_size, calibration=max_size and [inputs])
        opscope.torch.save(model, out / "saved-models" / name)
        tokens, expected = inputs["input_ids"].numpy(), logits(model, inputs).numpy()
        np.savez(out / "saved-models" / f"{name}.npz", tokens=tokens, logits=expected)


def main():
    archive = Path(__file__).resolve().parent / f"{sys.argv[1]}.tar.xz"
    if archive.exists():
        sys.exit(f"{archive} exists; give another name")
    with tempfile.TemporaryDirectory() as work:
        os.chdir(work)
        os.environ["OPSCOPE_CACHE_DIR"] = "cache"
        out = Path("sample")
        out.mkdir()
        np.save("w.npy", gaussian(20, 70))
        facts = {"versions": versions(), "options": options(), "fields": report_fields()}
        facts["python"] = python_interface()
        store_job(out)
        store_open_library(out)
        store_saved_models(out)
        facts["decoded"] = [
            (file, name, decoded_digest(out / file, name, "cpu"))
            for file, name in store_weights(out / "weights.opscope", FORMATS) + store_details(out)
        ]
        (out / "facts.json").write_text(json.dumps(facts))
        anonymous = ("--sort=name", "--mtime=@0", "--owner=0", "--group=0", "--numeric-owner")
        run("tar", "-cJf", archive, *anonymous, "-C", out, ".")
    print(f"Wrote {archive}, from {BUILD}")


if __name__ == "__main__":
    main()
