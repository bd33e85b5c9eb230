"""Faults that tools like this one have shipped, each on every target that it can touch.

Those that are tested elsewhere:

    int16 saturation and    integer_sums_never_saturate in cpu_kernels.c, on each instruction set;
    late widening           known_answers in vulkan/kernels.c, on each mainloop
    sums in f16             test_end_to_end.py: sums_do_not_overflow_half_precision, for CPUs
    ragged and odd shapes   awkward_shapes_get_right_kernels in cpu_kernels.c, for CPUs
    fp8 overflow            fp8_saturates in tests/weights/formats.c, for the encoder alone
    no portable path        test_bundle.py: sources_build_with_cc_or_name_the_instruction_set
    nearly 2:4              test_choice.py: nearly_2_4_is_not_exact
    a header past 32 bits   test_inputs.py: bad_file
    Fortran order           test_inputs.py: fortran_order_sample
    an empty batch          test_runtime.py: empty_batch_touches_nothing;
                            test_cuda_runtime.py: calls;
                            test_vulkan_runtime.py: an_empty_batch_records_nothing
    work during capture     test_cuda_runtime.py: calls;
                            test_vulkan_runtime.py: recording_does_not_allocate
    PTX past the driver     test_cuda.py: what_is_missing_is_named;
                            test_cuda_runtime.py: old_devices_and_drivers_are_refused
    inherited output        test_faults.py: "last row of X skipped", for CPUs
    a format for each       test_choice.py: tensors_of_one_shape_get_their_own_formats
    the cache's             test_cache*.py: races, half-written entries, keys, another CPU

OPSCOPE_TEST_ALL=1 adds 2^31 weights on the GPUs, zeros in the kernels of every format, and
opscope-gen's own verification on lavapipe.
"""

import json
import struct
from pathlib import Path

import gguf
import numpy as np
import pytest
from safetensors.numpy import save_file
from support.gpus import STAND_IN, driver, needs_cuda
from support.helpers import (
    SOURCE,
    TESTS_ALL,
    data,
    decode,
    error,
    gaussian,
    multiply,
    needs_x86_64,
    product,
    report,
    run,
    swept,
    tool,
)
from support.lavapipe import UNVERIFIED, lavapipe, needs_vulkan, no_driver


def write_model(tensors):
    """`tensors` has weights and their settings, by name. Returns the options that read them."""
    save_file({name: np.float32(w) for name, (w, _) in tensors.items()}, "w.safetensors")
    Path("overrides").write_text(
        "".join(f"{n} {settings}\n" for n, (_, settings) in tensors.items())
    )
    return "--tensor", "w.safetensors", "--overrides", "overrides"


class Target:
    """Makes w.opscope, and runs one of its architectures."""

    def __init__(self, name, arch):
        self.name, self.arch = name, arch
        # A CPU's bundle has the portable kernels too.
        self.options = ("--target", name, "--arch", "native" if name == "cpu" else arch)

    def settings(self, **keywords):
        if self.name != "vulkan":
            return driver(STAND_IN)
        # Kernels run so briefly that optimizing them, or the layers, would be most of the time.
        return lavapipe(**keywords) | {"GALLIVM_PERF": "nopt", "VK_INSTANCE_LAYERS": ""}

    def generate_from(self, *options, batch=2, verifies=TESTS_ALL):
        """Verifying on lavapipe is slow, and each test checks its kernel's outputs anyway."""
        verifies = verifies or self.name != "vulkan"
        brief = ("--batch", batch, "--time-limit", "0", "--io-type", "f32", "-o", "w.opscope")
        brief += () if verifies else UNVERIFIED
        settings = self.settings() if verifies else no_driver()
        generated = report("gen", *self.options, *brief, *options, env=settings)
        for tensor in generated["tensors"]:  # a wrong kernel must not be hidden by its successor
            assert tensor["kernels"][0]["rejected"] == 0
            assert (tensor["kernels"][0]["verified"] != "none") == verifies
        return {tensor["name"]: tensor for tensor in generated["tensors"]}

    def generate(self, tensors, **keywords):
        return self.generate_from(*write_model(tensors), **keywords)

    def multiply(self, name, x, **keywords):
        """X ends at a guard page or band, and Y starts as NaN."""
        options = ("--name", name, *(("--arch", self.arch) if self.arch else ()))
        return multiply(np.float32(x), *options, env=self.settings(**keywords))


CUDA, VULKAN = Target("cuda", "sm_80"), Target("vulkan", "dot")
GPUS = [
    pytest.param(CUDA, id="cuda", marks=needs_cuda),
    pytest.param(VULKAN, id="vulkan", marks=needs_vulkan),
]
CPUS = [
    pytest.param(Target("cpu", None), id="cpu"),
    pytest.param(Target("cpu", "portable"), id="portable"),
]
on_gpus = pytest.mark.parametrize("target", GPUS)
on_every_target = pytest.mark.parametrize("target", CPUS + GPUS)

FORMATS = [
    *("int2", "int3-g32", "int4", "int4-g32", "int4-g32z", "int6", "int8", "int8z"),
    *("ternary", "ternary-g32", "lut1", "lut2", "lut4", "lut4-row", "lut4-g32", "lut8"),
    *("sparse24-f16", "sparse24-int8", "sparse24-int4-g32", "lowrank-4", "int4-g32+outliers"),
    *(
        "fp8-e4m3",
        "fp8-e5m2-tensor",
        "fp8-e4m3-b128",
        "fp8-e4m3-g32",
        "mx-e4m3",
        "mx-e2m1",
        "mx-e3m0",
    ),
    *("f16", "bf16", "f32"),
]
# A kernel meets a zero in each kind of scale: a float with an offset, and a power of two. It
# meets the other formats in turn.
SCALINGS = list(dict.fromkeys(["int4-g32z", "mx-e4m3", *swept(FORMATS, 12)]))


def with_zeros(formats):
    """For each format, a matrix with a zero channel and a zero group, and one that is all zero."""
    partly_zero = gaussian(16, 128)
    partly_zero[3], partly_zero[5, 32:64] = 0, 0
    kinds = {"partly_zero": partly_zero, "zero": np.zeros_like(partly_zero)}
    return {
        f"{kind}.{name}": (weights, f"format={name}")
        for name in formats
        for kind, weights in kinds.items()
    }


def test_zeros_stay_zeros_in_every_format():
    tensors = with_zeros(FORMATS)
    for tensor in report("gen", *write_model(tensors), "--weights-only")["tensors"]:
        assert tensor["name"].endswith(tensor["format"])
        assert np.isfinite(tensor["weight_error"])
    decoded = {name: decode("--name", name) for name in tensors}
    assert [name for name, w in decoded.items() if not np.isfinite(w).all()] == []
    zero_channels = {name: ~weights.any(1) for name, (weights, _) in tensors.items()}
    assert [name for name, w in decoded.items() if w[zero_channels[name]].any()] == []


@pytest.mark.full
@on_every_target
def test_zero_channels_groups_and_matrices_give_zeros(target):
    target.generate(with_zeros(SCALINGS))
    x = gaussian(3, 128, seed=1)
    x[1], x[2, :32], x[2, 64:] = 0, 0, 0  # the last token meets only the zero group
    for name in SCALINGS:
        assert not target.multiply(f"zero.{name}", x).any()
        y = target.multiply(f"partly_zero.{name}", x)
        assert np.isfinite(y).all()
        assert y[0].any()
        assert not y[1].any()
        assert not y[:, 3].any()
        assert y[2, 5] == 0 or not name.endswith(("-g32", "-g32z"))


@pytest.mark.full
@pytest.mark.parametrize("target", [CPUS[0], *GPUS])
def test_tensors_of_one_shape_have_errors_of_their_own(target):
    plain, spiky = gaussian(16, 128), gaussian(16, 128)
    spiky[:, 7] *= 100
    tensors = {"plain": (plain, "format=int4-g32z"), "spiky": (spiky, "format=int4-g32z")}
    generated = target.generate(tensors, verifies=True)
    assert len({tensor["kernels"][0]["output_error"] for tensor in generated.values()}) == 2
    for name, (weights, _) in tensors.items():
        expected = error(decode("--name", name), weights)
        assert generated[name]["weight_error"] == pytest.approx(expected, rel=1e-3)


@pytest.mark.full
@on_gpus
def test_sums_outgrow_16_bits(target):
    extremes = np.repeat([[127], [-128]], 64, axis=1)
    ones = np.repeat([[1], [-1], [1], [-1]], 16384, axis=1)
    target.generate(
        {
            "saturates": (extremes, "format=int8 activations=int8"),
            "widens": (ones, "format=ternary activations=int8-row"),
            "overflows": (np.full((16, 128), 0.007), "format=int4"),
        }
    )
    for name, weights, x in (("saturates", extremes, 127), ("widens", ones, 1)):
        both_signs = np.repeat([[x], [-x]], weights.shape[1], axis=1)
        np.testing.assert_array_equal(target.multiply(name, both_signs), both_signs @ weights.T)
    np.testing.assert_allclose(target.multiply("overflows", np.full((2, 128), 100)), 89.6, 1e-6)


def check_shapes(target, shapes, **keywords):
    """Token 0 is ones. A read past its end meets a token of NaN, or else the guard after X."""
    weights = {f"{n}x{k}": np.random.default_rng(k).integers(-7, 8, (n, k)) for n, k in shapes}
    settings = "format=int4 activations=float"
    generated = target.generate({name: (w, settings) for name, w in weights.items()}, **keywords)
    for name, w in weights.items():
        x = np.ones((3, w.shape[1]))
        x[1] = np.nan
        y = target.multiply(name, x)
        np.testing.assert_allclose(y[::2], [w.sum(1)] * 2, atol=1e-3, err_msg=name)
        assert np.isnan(y[1, w.any(1)]).all()
    return generated


@on_every_target
def test_the_tail_of_k_stays_in_its_token(target):
    check_shapes(target, [(3, 33)])


@on_gpus
def test_padding_is_in_every_stride(target):
    check_shapes(target, [(3, 1), (3, 172), (3, 4304)])


@pytest.mark.full
@on_gpus
def test_some_tile_fits(target):
    check_shapes(target, [(1, 1), (64, 7392), (2880, 2880)])


@on_gpus
def test_split_k_sums_do_not_build_on_what_y_held(target):
    """With no device, the cost model chooses split-K for so large a K."""
    (generated,) = check_shapes(target, [(64, 10944)], verifies=False).values()
    assert "-split" in generated["kernels"][0]["kernel"]
    x = gaussian(2, 10944)
    first, second = (target.multiply("64x10944", x) for _ in range(2))
    assert error(first, product(x, decode())) < 1e-5
    np.testing.assert_array_equal(first, second)


@pytest.mark.full
@on_every_target
def test_a_group_longer_than_k_or_a_kc_block(target):
    weights, x = gaussian(16, 600), gaussian(2, 600, seed=1)
    groups = (512, 1024)
    target.generate({f"g{g}": (weights, f"format=int4-g{g} activations=float") for g in groups})
    for name in (f"g{group}" for group in groups):
        decoded = decode("--name", name)
        assert error(decoded, weights) < 0.15
        assert error(target.multiply(name, x), product(x, decoded)) < 1e-5


@pytest.mark.parametrize("name", ["int4-g3", "int4-g0", "lut4-g24", "sparse24-int4-g3"])
def test_an_unsupported_group_is_refused_by_name(name):
    np.save("w.npy", gaussian(4, 48))
    assert name in tool("gen", "--tensor", "w.npy", "--format", name, status=2).stderr


@on_every_target
def test_groups_of_four_with_none_one_or_two_weights_are_exact(target):
    rng = np.random.default_rng(0)
    masks = np.array([mask for mask in np.ndindex(2, 2, 2, 2) if sum(mask) <= 2])
    weights = rng.choice(masks, (16, 32)).reshape(16, 128) * rng.integers(1, 100, (16, 128))
    generated = target.generate({"w": (weights, "format=sparse24-f16 activations=float")})
    assert generated["w"]["weight_error"] == 0
    x = rng.integers(-9, 10, (2, 128))
    np.testing.assert_array_equal(target.multiply("w", x), x @ weights.T)


@pytest.mark.full
@on_every_target
def test_fp8_saturates_in_weights_and_in_x(target):
    """A power-of-two scale leaves a block's largest values between 448 and 512."""
    edges = np.zeros((16, 128))
    edges[:4, 0], edges[4:8, 0] = [448, 464, 465, 1000], [-448, -464, -465, -1000]
    generated = target.generate(
        {
            "weights": (edges, "format=mx-e4m3"),
            "x": (np.eye(16, 128), "format=f32 activations=mx-e4m3"),
        }
    )
    saturated = [448, 448, 448, 896, -448, -448, -448, -896]
    np.testing.assert_allclose(target.multiply("x", edges[:8])[:, 0], saturated, 1e-6)
    # Quantizing may choose a larger scale instead.
    stored = target.multiply("weights", np.eye(1, 128))[0, :8]
    assert 0 < error(stored, edges[:8, 0]) <= error(saturated, edges[:8, 0])
    assert generated["weights"]["weight_error"] == pytest.approx(error(stored, edges[:8, 0]), 1e-4)


@needs_vulkan
@needs_x86_64
def test_one_bundle_is_right_at_each_subgroup_size():
    weights, x = np.random.default_rng(0).integers(-7, 8, (64, 128)), gaussian(45, 128)
    VULKAN.generate({"w": (weights, "format=int4")}, batch="1,45")
    for size in (4, 8, 16):
        for rows in (x[:1], x):
            y = VULKAN.multiply("w", rows, subgroup_size=size)
            assert error(y, product(rows, weights)) < 1e-5, size


# A template, the line of it that stores a token's sums, and when that token is the last.
STORES = {
    "cuda": (
        "cuda/epilogue.cuh",
        "    const int count = launch.n - channel;\n",
        "token + 1 == launch.m) return",
    ),
    "vulkan": (
        "glsl/epilogue.glsl",
        "    if (SPLIT_K != 0)\n",
        "token + 1 == launch.m) return",
    ),
}


@pytest.mark.full
@on_gpus
def test_a_kernel_that_skips_the_last_token_inherits_nothing(target):
    """The kernel for M = 1 is right, and has just given the same outputs."""
    template, line, skip = STORES[target.name]
    text = (SOURCE / "templates" / template).read_text()
    assert text.count(line) == 1, "the template has changed; plant the fault again"
    Path(template).parent.mkdir()
    Path(template).write_text(text.replace(line, f"if (BLOCK_M > 1 && {skip};\n{line}"))
    np.save("w.npy", gaussian(16, 128))
    options = (*target.options, "--template-dir", ".", "--json")
    brief = ("--format", "f16", "--batch", "1,4", "--time-limit", "0")
    done = tool("gen", "--tensor", "w.npy", *options, *brief, env=target.settings())
    right, second = json.loads(done.stdout)["tensors"][0]["kernels"]
    assert right["rejected"] == 0 < second["rejected"]
    assert "nan" in done.stderr


@pytest.mark.parametrize(
    ("header", "name"),
    [
        ("avx2", "AVX2"),
        ("avx-vnni", "AVX-VNNI"),
        ("avx512", "AVX-512"),
        ("neon", "dotprod"),
        ("neon-i8mm", "i8mm"),
    ],
)
def test_each_isa_header_names_the_instruction_set_that_a_plain_compiler_lacks(header, name):
    complaint = run("cc", "-E", SOURCE / f"templates/c/isa/{header}.h", status=1).stderr
    assert any("#error" in line and name in line for line in complaint.splitlines())


@pytest.mark.parametrize(("number", "length"), [(1, 32), (2, 64), (3, 96)])
def test_gguf_tensors_lie_at_the_file_s_own_alignment(number, length):
    """The sample's tensors are vectors, so one is given a second side, out of the padding."""
    content = data("files/gguf/test-le-v3.gguf").read_bytes()
    start, name = content.index(struct.pack("<f", 100)), f"tensor{number}"
    vector, matrix = struct.pack("<IQ", 1, length), struct.pack("<IQQ", 2, length, 1)
    header = content[: start - 8].replace(name.encode() + vector, name.encode() + matrix)
    Path("w.gguf").write_bytes(header + content[start:])
    tool("gen", "--tensor", "w.gguf", "--name", name, "--weights-only")
    np.testing.assert_array_equal(decode(), np.full((1, length), 99 + number))


@pytest.mark.full
@pytest.mark.parametrize("target", [CPUS[0], *(GPUS if TESTS_ALL else ())])
def test_the_last_channel_past_2_to_the_31_weights(target):
    """A sparse GGUF file needs no quantizing. Q8_0 passes 2^31 bytes too, but lavapipe allocates no
    more than that at once, so it gets Q4_0."""
    rows, cols = 2**17 + 32, 2**14
    marked = np.r_[:32, 2**16, rows - 33 : rows]  # a wrapped index would find the first channels
    kind = gguf.GGMLQuantizationType["Q4_0" if target is VULKAN else "Q8_0"]
    codes = np.random.default_rng(0).integers(-7, 8, (len(marked), cols))
    codes[:, ::32] = -8 if target is VULKAN else 127  # for scales of 1
    blocks = gguf.quantize(np.float32(codes), kind)
    header = b"GGUF" + struct.pack("<IQQQ1sIQQIQ", 3, 1, 0, 1, b"w", 2, cols, rows, kind, 0)
    with Path("w.gguf").open("wb") as file:
        file.write(header)
        for row, content in zip(marked, blocks, strict=True):
            file.seek(len(header) + -len(header) % 32 + row * content.nbytes)
            file.write(content)
    target.generate_from("--tensor", "w.gguf", batch=1, verifies=False)
    x = np.random.default_rng(1).integers(-2, 3, (1, cols))
    x[:, 1::32] = 127  # so that rounding to int8 changes nothing
    expected = np.zeros((1, rows))
    expected[:, marked] = x @ codes.T
    np.testing.assert_array_equal(target.multiply("w", x), expected)
