"""GGUF files that the gguf package wrote decode to what it decodes, with no second rounding."""

import json
import struct
import sys
from pathlib import Path

import gguf
import numpy as np
import pytest
from gguf import GGMLQuantizationType as Type
from support.helpers import (
    BRIEF,
    data,
    decode,
    error,
    gaussian,
    multiply,
    product,
    report,
    run,
    tool,
)
from support.packing import plans_of

# Each type's format, and the places of its blocks' f16 fields.
TYPES = {
    "Q4_0": ("int4-g32", [0]),
    "Q4_1": ("int4-g32z", [0, 2]),
    "Q5_0": ("int5-g32", [0]),
    "Q5_1": ("int5-g32z", [0, 2]),
    "Q8_0": ("int8-g32", [0]),
    "Q2_K": ("int2-g16z", [80, 82]),
    "Q3_K": ("int3-g16", [108]),
    "Q4_K": ("int4-g32z", [0, 2]),
    "Q5_K": ("int5-g32z", [0, 2]),
    "Q6_K": ("int6-g16", [208]),
    "IQ4_NL": ("lut4-g32", [0]),
    "IQ4_XS": ("lut4-g32", [0]),
    "TQ1_0": ("ternary-g256", [52]),
    "TQ2_0": ("ternary-g256", [64]),
    "MXFP4": ("mx-e2m1", []),
    "NVFP4": ("lut4-g16", []),
}


@pytest.fixture(autouse=True)
def _shared_kernels(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("OPSCOPE_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "reading"))


def quantized(kind, *shape):
    """Gaussian weights as the package quantizes them; where it cannot, random valid blocks."""
    random = np.random.default_rng(Type[kind])
    try:
        return gguf.quantize(random.standard_normal(shape, np.float32), Type[kind])
    except NotImplementedError:
        weights, size = gguf.GGML_QUANT_SIZES[Type[kind]]
    blocks = random.integers(256, size=(np.prod(shape) // weights, size), dtype=np.uint8)
    for at in TYPES[kind][1] if kind in TYPES else []:
        halves = random.normal(0, 0.01, (len(blocks), 1)).astype(np.float16)
        halves[1:3, 0] = 0, 2**-24
        blocks[:, at : at + 2] = halves.view(np.uint8)
    return blocks.reshape(*shape[:-1], -1)


def write(tensors, prepare=lambda _: None, **options):
    """Writes w.gguf. A tensor is an array, or a type's name and its bytes."""
    writer = gguf.GGUFWriter("w.gguf", "llama", **options)
    prepare(writer)
    for name, tensor in tensors.items():
        kind, array = tensor if isinstance(tensor, tuple) else (None, tensor)
        writer.add_tensor(name, array, raw_dtype=kind and Type[kind])
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def values_of(tensor):
    return gguf.dequantize(tensor[1], Type[tensor[0]]) if isinstance(tensor, tuple) else tensor


def generated(*arguments, path="w.gguf"):
    found = report("gen", "--tensor", path, "-o", "w.opscope", *BRIEF, *arguments)
    return {tensor["name"]: tensor for tensor in found["tensors"]}


def assert_holds(tensors, *arguments, path="w.gguf"):
    """Asks for f32, so that one kernel serves every type."""
    assert list(generated("--format", "f32", *arguments, path=path)) == list(tensors)
    for name, tensor in tensors.items():
        np.testing.assert_array_equal(decode("--name", name), values_of(tensor), name)


def refusal(*arguments, path="w.gguf"):
    return tool("probe", path, *arguments, status=2).stderr


def replace_once(old, new):
    content = Path("w.gguf").read_bytes()
    assert content.count(old) == 1
    Path("w.gguf").write_bytes(content.replace(old, new))


@pytest.mark.full
def test_every_block_type_keeps_its_codes_and_size():
    tensors = {kind: (kind, quantized(kind, 64, 768)) for kind in TYPES}
    write(tensors)
    found = generated("--batch", "1")
    x = gaussian(3, 768)
    for kind, tensor in tensors.items():
        assert found[kind]["format"] == TYPES[kind][0]
        np.testing.assert_array_equal(decode("--name", kind), values_of(tensor), kind)
        assert error(multiply(x, "--name", kind), product(x, values_of(tensor))) < 0.01, kind
    for kind in ("Q4_0", "Q4_K", "Q6_K", "Q8_0"):
        generated("--batch", "1", "--name", kind)
        (packed,) = Path("w.opscope").rglob("*.opw")
        assert 1 <= packed.stat().st_size / tensors[kind][1].nbytes <= 1.15, kind


def test_codes_that_ggml_reads_and_never_writes():
    threes = quantized("TQ2_0", 64, 768)
    threes[3, 70] = 0b11100100
    tiny = quantized("MXFP4", 64, 768)
    tiny[0, 0], tiny[1, 0] = 1, 0
    write({"threes": ("TQ2_0", threes), "tiny": ("MXFP4", tiny)})
    assert generated("--batch", "1")["threes"]["format"] == "int2-g256"
    np.testing.assert_array_equal(decode("--name", "threes"), values_of(("TQ2_0", threes)))
    expected = values_of(("MXFP4", tiny))
    assert expected[0, :32].any()
    assert 0 < abs(expected[1, :32]).max() < 4e-38
    expected[1, :32] = 0
    np.testing.assert_array_equal(decode("--name", "tiny"), expected)


@pytest.mark.parametrize("order", gguf.GGUFEndian)
def test_plain_types_and_metadata(order):
    def prepare(writer):
        writer.add_custom_alignment(256)
        writer.add_array("nested", [[["a", "bc"], [1.5]], [[True]]])
        writer.add_token_list([str(i) for i in range(5000)])
        writer.add_float64("wide", 1)

    values = np.arange(-16, 16).reshape(4, 8)
    tensors = {code: values.astype(code) for code in ("f4", "f2", "f8", "i1", "i2", "i4", "i8")}
    write(tensors, prepare, endianess=order)
    assert_holds(tensors, "--name", "*")


def test_big_endian_blocks():
    kinds = ("Q4_0", "Q8_0", "Q4_K", "Q6_K", "MXFP4", "BF16")
    tensors = {kind: (kind, quantized(kind, 4, 256)) for kind in kinds}
    write(tensors)
    run(sys.executable, "-m", "gguf.scripts.gguf_convert_endian", "w.gguf", "big", input="YES")
    assert Path("w.gguf").read_bytes()[:8] == b"GGUF\0\0\0\3"
    assert_holds(tensors)
    write({"w": ("Q5_0", quantized("Q5_0", 4, 32))}, endianess=gguf.GGUFEndian.BIG)
    assert "Q5_0 has no agreed big-endian form" in refusal()


@pytest.mark.parametrize("order", ["le", "be"])
def test_alignment_of_the_samples(order):
    """Their tensors are vectors, so one is given a second side, out of the header's padding."""
    content = data(f"files/gguf/test-{order}-v3.gguf").read_bytes()
    prefix = "<" if order == "le" else ">"
    start = content.index(struct.pack(prefix + "f", 100))
    Path("w.gguf").write_bytes(content[: start - 8] + content[start:])
    replace_once(struct.pack(prefix + "IQ", 1, 64), struct.pack(prefix + "IQQ", 2, 64, 1))
    assert_holds({"tensor2": np.full((1, 64), 101)})


def test_shapes():
    stack, row = quantized("Q4_K", 3, 4, 256), quantized("Q8_0", 1, 256)
    matrix = quantized("Q5_1", 4, 256)
    write(
        {
            "ffn_up_exps.weight": ("Q4_K", stack),
            "padded": ("Q5_1", matrix[None, None]),
            "row": ("Q8_0", row),
            "vector": ("Q8_0", row[0]),
            "convolution": ("Q8_0", quantized("Q8_0", 2, 2, 2, 32)),
        }
    )
    experts = {f"ffn_up_exps.weight.{i}": ("Q4_K", stack[i]) for i in range(3)}
    assert_holds(experts | {"padded": ("Q5_1", matrix), "row": ("Q8_0", row)})
    replace_once(struct.pack("<I4Q", 4, 256, 4, 1, 1), struct.pack("<I4Q", 4, 1, 1, 256, 4))
    assert_holds({"padded": ("Q5_1", matrix)}, "--name", "padded")
    replace_once(struct.pack("<I4Q", 4, 1, 1, 256, 4), struct.pack("<I4Q", 4, 1, 1, 16, 64))
    assert "not whole Q5_1 blocks" in refusal()


def test_shapes_that_comfyui_recut():
    def write_as(*shape):
        write({"w": blocks}, lambda writer: writer.add_array("comfy.gguf.orig_shape.w", shape))

    blocks = ("Q8_0", quantized("Q8_0", 2, 256))
    write_as(16, 32, 1, 1)
    assert_holds({"w": values_of(blocks).reshape(16, 32)})
    write_as(32, 32)
    assert "orig_shape does not fit" in refusal()


def test_other_types_are_refused_by_name():
    others = [kind.name for kind, (weights, _) in gguf.GGML_QUANT_SIZES.items() if weights > 1]
    others = [kind for kind in others if kind not in [*TYPES, "Q1_0", "Q2_0"]]
    assert {"IQ2_XXS", "IQ1_S", "Q8_K"} <= set(others)
    good = {"good": ("Q8_0", quantized("Q8_0", 4, 256))}
    write({f"x.{kind}": (kind, quantized(kind, 4, 256)) for kind in others} | good)
    for kind in others:
        assert f"type {kind} is not supported" in refusal("--name", f"x.{kind}")
    replace_once(struct.pack("<2QI", 256, 4, Type.Q8_K), struct.pack("<2QI", 256, 4, 1234))
    assert "type #1234 is not supported" in refusal("--name", "x.Q8_K")
    assert_holds(good, "--exclude", "x.*")


def test_other_types_do_not_stop_a_run():
    good = {"blk.0.good": ("Q8_0", quantized("Q8_0", 4, 256))}
    others = {"blk.0.a": "IQ2_XS", "blk.1.a": "IQ2_XS", "blk.1.b_exps": "IQ1_S"}
    write({name: (kind, quantized(kind, 4, 256)) for name, kind in others.items()} | good)
    for names in ((), ("--name", "blk.*")):
        done = tool("gen", "w.gguf", *BRIEF, "--quiet", "--json", *names)
        assert done.stderr.splitlines() == [
            "warning: skipped 3 tensors whose ggml type is not supported: IQ2_XS, IQ1_S"
        ]
        found = json.loads(done.stdout)
        assert [tensor["name"] for tensor in found["tensors"]] == list(good)
        assert {entry["name"]: entry["reason"] for entry in found["skipped"]} == {
            name: f"ggml's type {kind} is not supported" for name, kind in others.items()
        }
    np.testing.assert_array_equal(decode(), values_of(good["blk.0.good"]))
    assert "blk.1.a: ggml's type IQ2_XS" in refusal("--name", "*good", "--name", "blk.1.a")
    assert "blk.1.a: ggml's type IQ2_XS" in refusal("--name", "*good", "--name", "blk.1.*")
    assert "blk.0.a: ggml's type IQ2_XS" in refusal("--exclude", "*good")
    assert not tool("probe", "w.gguf", "--exclude", "*.a", "--exclude", "*_exps", "-q").stderr


@pytest.mark.full
def test_a_type_names_the_kernels_that_its_tensors_get():
    tensors = {kind: (kind, quantized(kind, 16, 256)) for kind in TYPES}
    write(tensors)
    shapes = {
        kind: report("gen", "--shape", "16x256", "--format", kind.lower(), *BRIEF, "-o", kind)
        for kind in TYPES
    }
    for kind, tensor in generated("--cache-only").items():
        (shape,) = shapes[kind]["tensors"]
        assert (shape["storage"], shape["activations"]) == (
            tensor["storage"],
            tensor["activations"],
        )
    tool("gen", "w.gguf", "--name", "Q4_K", "--weights-only", "--kernels", "Q4_K", "-o", "alone")
    x = gaussian(3, 256)
    y = multiply(x, "--kernels", "Q4_K", bundle="alone")
    assert error(y, product(x, values_of(tensors["Q4_K"]))) < 0.01


def test_k_quants_keep_int8_and_get_plans_for_llama_cpp():
    tensors = {kind: (kind, quantized(kind, 16, 512)) for kind in ("Q8_0", "Q4_K")}
    write(tensors)
    assert {tensor["activations"] for tensor in generated().values()} == {"int8"}
    signatures = json.loads(Path("w.opscope/manifest.json").read_text())["signatures"]
    coarse = [signature for signature in signatures if signature.endswith("int8-b256")]
    assert coarse == ["panels2 int4-g32z,scales=two-level,offsets=float 16x512 int8-b256"]

    x = gaussian(8, 512)
    x[:, 7::256] *= 30  # which int8-b256 would pay for with an error of about 0.03
    wanted = product(x, values_of(tensors["Q4_K"]))
    assert error(multiply(x, "--name", "Q4_K"), wanted) < 0.015
    alone = report("gen", "w.gguf", "--weights-only", "--kernels", "w.opscope", "-o", "alone")
    assert [tensor["activations"] for tensor in alone["tensors"]] == ["int8", "int8"]
    tool("run", "w.opscope", "--verify")


@pytest.mark.full
def test_plans_for_llama_cpp_give_way_to_tuned_ones():
    write({name: ("Q4_K", quantized("Q4_K", 16, 256)) for name in "ab"})
    Path("overrides").write_text("b activations=int8-b256\n")
    generated("--overrides", "overrides")
    plans = plans_of("w.opscope")
    assert {plan.activations for plan in plans} == {"int8", "int8-b256"}
    assert len(set(plans)) == len(plans)


def test_experts_share_one_search_and_each_is_verified():
    write({"ffn_up_exps.weight": ("Q8_0", quantized("Q8_0", 2, 16, 256)[[0, 1, 0]])})
    kernels = [tensor["kernels"][0] for tensor in generated("--cache-dir", "empty").values()]
    assert [kernel["cache"] for kernel in kernels] == ["miss", "hit", "hit"]
    errors = [kernel["output_error"] for kernel in kernels]
    assert errors[0] != errors[1]
    assert errors[0] == errors[2]  # the same weights, so they must have met the same tokens
    assert all(0 < value < 0.03 for value in errors)


def test_a_model_of_floats_is_told_how_to_keep_them():
    advice = "to tune for OPSCOPE_KERNELS add --format f16"
    halves = {"w": gaussian(16, 64).astype(np.float16)}
    write(halves)
    assert advice in tool("gen", "w.gguf", *BRIEF).stderr
    assert advice not in tool("gen", "w.gguf", *BRIEF, "--format", "f16").stderr
    write(halves | {"larger": ("Q8_0", quantized("Q8_0", 32, 64))})
    assert advice not in tool("gen", "w.gguf", *BRIEF).stderr


def test_split_model():
    tensors = {f"blk.{i}": ("Q8_0", quantized("Q8_0", 6, 256)[i : i + 4]) for i in range(3)}
    write(
        tensors, lambda w: w.add_custom_alignment(512), split_max_tensors=2, small_first_shard=True
    )
    parts = [Path(f"w-0000{i}-of-00003.gguf") for i in (1, 2, 3)]
    for path in (parts[0], parts[2], "."):
        assert_holds(tensors, path=path)
    content = parts[2].read_bytes()
    header = content[:512].rstrip(b"\0") + bytes(11)
    parts[2].write_bytes(header + bytes(-len(header) % 32) + content[512:1600])  # as llama.cpp pads
    assert_holds(tensors, path=parts[0])
    parts[2].rename("last.gguf")
    assert "a part is missing" in refusal(path=parts[0])
    assert "rename it to end in -00003-of-00003.gguf" in refusal(path="last.gguf")
    parts[2].write_bytes(parts[1].read_bytes())
    assert "it is not part 3" in refusal(path=parts[0])


def test_lora_adapter():
    a, b = gaussian(4, 64, 1), gaussian(40, 4, 2)
    half_a, half_b = a.astype(np.float16), b.astype(np.float16)
    blocks = ("Q8_0", gguf.quantize(a, Type.Q8_0))
    factors = {
        "q.weight": (half_a, half_b),
        "k.weight": (blocks, half_b),
        "token_embd.weight": (b, a.T.copy()),
        "up_exps.weight": (np.stack([a, -a]), np.stack([b, 2 * b])),
        "misfit": (a, a),
    }
    tensors = {
        f"{n}.lora_{s}": t for n, pair in factors.items() for s, t in zip("ab", pair, strict=True)
    }
    write(tensors, lambda writer: writer.add_float32(gguf.Keys.Adapter.LORA_ALPHA, 6))
    assert "do not fit together" in refusal()
    updates = {
        "q.weight": product(half_b, half_a.T),
        "k.weight": product(half_b, values_of(blocks).T),
        "token_embd.weight": b @ a,
        "up_exps.weight.0": b @ a,
        "up_exps.weight.1": -2 * b @ a,
    }
    found = generated("--exclude", "misfit", "--activations", "float")
    assert {name: found[name]["format"] for name in found} == dict.fromkeys(updates, "lowrank-4")
    x = gaussian(2, 64)
    for name, update in updates.items():
        assert error(decode("--name", name), 1.5 * update) < 1e-6, name
        assert error(multiply(x, "--name", name), product(x, 1.5 * update)) < 1e-5, name


def test_versions():
    tensors = {"w": gaussian(4, 8)}
    write(tensors)
    replace_once(b"GGUF\3", b"GGUF\2")
    assert_holds(tensors)
    replace_once(b"GGUF\2", b"GGUF\1")
    assert "version 1 is not supported" in refusal()


ARRAY = b"list" + struct.pack("<IIQ", 9, 5, 2)
ALIGNMENT = b"alignment" + struct.pack("<I", 4)
SHAPE = struct.pack("<I2Q", 2, 64, 4)
CORRUPTIONS = {
    "tensor count": (b"GGUF\3\0\0\0\2\0\0\0\0\0\0\0", b"GGUF\3\0\0\0" + b"\xff" * 8, "corrupt"),
    "value type": (ARRAY, b"list" + struct.pack("<IIQ", 9, 13, 2), "corrupt"),
    "wrapping array": (ARRAY, b"list" + struct.pack("<IIQ", 9, 5, 2**62 + 2), "corrupt"),
    "endless strings": (ARRAY, b"list" + struct.pack("<IIQ", 9, 8, 2**63), "corrupt"),
    "deep arrays": (ARRAY, b"list\x09\0\0\0" + struct.pack("<IQ", 9, 1) * 10**6, "corrupt"),
    "no alignment": (ALIGNMENT + b"\x40", ALIGNMENT + b"\0", "no power of two"),
    "rank": (SHAPE, struct.pack("<I2Q", 99, 64, 4), "corrupt"),
    "wrapping shape": (SHAPE, struct.pack("<I2Q", 2, 64, 2**63 + 4), "truncated"),
    "wrapping offset": (
        SHAPE + b"\2" + bytes(11),
        SHAPE + struct.pack("<IQ", 2, 2**64 - 64),
        "truncated",
    ),
    "odd offset": (SHAPE + b"\2" + bytes(11), SHAPE + struct.pack("<IQ", 2, 2), "no multiple"),
    "repeated name": (b"second", b"first.", "two tensors are called"),
}


def write_small_model():
    def prepare(writer):
        writer.add_custom_alignment(64)
        writer.add_array("list", [1, 2])

    write({"first.": ("Q4_0", quantized("Q4_0", 4, 64)), "second": gaussian(2, 8)}, prepare)


@pytest.mark.parametrize("case", CORRUPTIONS)
def test_corrupt_file(case):
    old, new, cause = CORRUPTIONS[case]
    write_small_model()
    replace_once(old, new)
    assert cause in refusal()


def test_truncated_file():
    write_small_model()
    content = Path("w.gguf").read_bytes()
    for size in [*range(4, len(content), 23), len(content) - 1]:
        Path("w.gguf").write_bytes(content[:size])
        assert "truncated" in refusal()


@pytest.mark.full
@pytest.mark.parametrize("kind", ["Q8_0", "Q4_1", "Q4_K", "IQ4_NL", "TQ2_0", "MXFP4"])
def test_a_scale_tensor_multiplies_its_layer_and_the_codes_are_kept(kind):
    tensor, scale = (kind, quantized(kind, 32, 256)), np.float32([1.7e-4])
    write({"q.weight": tensor, "q.scale": scale, "q.input_scale": np.float32([3])})
    [found] = generated().values()
    assert (found["format"], found["kept"]) == (TYPES[kind][0], True)
    assert error(decode(), values_of(tensor) * scale) < 1e-6
    x = gaussian(4, 256)
    assert error(multiply(x), product(x, values_of(tensor) * scale)) < 0.012


def test_each_expert_has_a_scale_and_a_routers_is_not_its_matrixs():
    blocks, floats = ("Q8_0", quantized("Q8_0", 2, 8, 64)), gaussian(16, 64).reshape(2, 8, 64)
    router = {"ffn_gate_inp.weight": floats[0], "ffn_gate_inp.scale": gaussian(1, 64)[0]}
    for scales in np.float32([0.5, -3]), np.float32([2, 0.25]):
        stacks = {"up_exps.weight": blocks, "down_exps.weight": floats}
        write(router | stacks | {"up_exps.scale": scales, "down_exps.scale": scales})
        generated("--format", "f32")
        np.testing.assert_array_equal(decode("--name", "ffn_gate_inp.weight"), floats[0])
        for name, stack in stacks.items():
            for i, scale in enumerate(scales):
                assert error(decode("--name", f"{name}.{i}"), scale * values_of(stack)[i]) < 1e-6


@pytest.mark.parametrize("is_float", [False, True])
def test_a_scale_of_another_shape_is_refused(is_float):
    tensor = gaussian(8, 64) if is_float else ("Q8_0", quantized("Q8_0", 8, 64))
    write({"q.weight": tensor, "q.scale": np.ones(8, np.float32)})
    assert "q.scale beside it is not understood" in refusal()


def test_keys_and_tensors_must_be_accounted_for():
    tensors = {name: ("Q8_0", quantized("Q8_0", 8, 64)) for name in ("q.weight", "k.weight")}

    def as_published(writer):
        writer.add_quantization_version(2)
        writer.add_quantized_by("me")
        writer.add_string("quantize.imatrix.file", "/a/b")
        writer.add_token_list(["rotation"])

    def rotated(writer):
        writer.add_uint32("prism.hadamard.version", 1)
        writer.add_array("prism.hadamard.weight_names", ["k.weight"])

    write(tensors, as_published)
    tool("probe", "w.gguf")
    write(tensors, rotated)
    assert "k.weight: prism.hadamard.* declares a rotation" in refusal()
    tool("probe", "w.gguf", "--exclude", "k.weight")
    write(tensors, lambda writer: writer.add_array("llama.rotation.signs", [1, -1]))
    assert "llama.rotation.signs=true in its header declares a rotation" in refusal()
    write(tensors, lambda writer: writer.add_string("novel.quant_order", "tiled"))
    assert "novel.quant_order=tiled in its header is not understood" in refusal()
    write(tensors | {"q.shift": gaussian(1, 8)[0]})
    assert "q.shift beside it" in refusal()


def test_an_adapter_with_no_alpha():
    a, b = gaussian(4, 64, 1), gaussian(40, 4, 2)
    write({"q.weight.lora_a": a, "q.weight.lora_b": b})
    assert "--lora-alpha" in refusal()
    generated("--lora-alpha", "2")
    assert error(decode(), b @ a / 2) < 1e-6


@pytest.mark.parametrize("kind", [kind for kind in TYPES if kind != "NVFP4"])
def test_a_scale_that_is_not_finite_stops_the_run(kind):
    """opscope-gen looks only at the scales, and at the weights if those leave doubt."""
    size = gguf.GGML_QUANT_SIZES[Type[kind]][1]
    for at, content in [(at, [0, 0x7C]) for at in TYPES[kind][1]] or [(0, [253, 0x77])]:
        blocks = quantized(kind, 3, 256)
        blocks[2, -size:][at : at + 2] = content
        write({"w": (kind, blocks)})
        assert "w: row 2, column" in tool("gen", "w.gguf", "--weights-only", status=2).stderr
