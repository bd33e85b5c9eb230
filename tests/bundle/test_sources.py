"""A bundle's generated sources are named, and headed, by what they compute."""

import re
from pathlib import Path

import numpy as np
import pytest
from support.gpus import needs_cuda
from support.helpers import BUILD, gaussian, generate, report, run, tool
from support.lavapipe import needs_vulkan, no_driver

UNTUNED = ("--time-limit", "0", "--require-verified", "none")


def kernel_sources(bundle, pattern="*"):
    sources = sorted(Path(bundle, "src").glob(pattern))
    return [source for source in sources if source.name not in ("table.c", "libopscope.c")]


def heading_of(source):
    """The comment that follows the one with the licence and the flags."""
    match = re.match(r"(?:#version.*\n)?/\*(?s:.*?)\*/\n(/\* Y(?s:.*?)\*/)\n", source.read_text())
    return " ".join(match[1].replace("\n *", "").split())


def test_cpu_sources_give_format_shape_batch_and_tile():
    np.save("w.npy", gaussian(48, 256))
    options = ("w.npy", "--format", "int4-g32", "--batch", "1,64", *UNTUNED)
    kernels = report("gen", *options)["tensors"][0]["kernels"]
    assert [kernel["batch"] for kernel in kernels] == [1, 64]
    for kernel in kernels:
        arch, batch, tile = kernel["arch"], kernel["batch"], kernel["kernel"]
        use = f"format int4-g32, N = 48, K = 256, batch M = {batch}, activations int8"
        (source,) = (
            source
            for source in kernel_sources("w.opscope", f"{arch}-int4-g32_48x256_M*_{tile}_*.c")
            if f"{use}, X and Y in f32: kernel {tile}" in heading_of(source)
        )
        assert f"_M{batch}_" in source.name or "_and1more_" in source.name
        assert re.match(r" \* Compile with -O2.* and never", source.read_text().splitlines()[1])


def test_the_parts_of_a_format_and_the_fallback_are_told_apart():
    np.save("w.npy", gaussian(48, 256))
    result = report("gen", "w.npy", "--format", "lowrank-4", "--batch", "1", *UNTUNED)
    batch = "anyM" if result["bundle"]["fallback"] else "M1"
    first, second = kernel_sources("w.opscope", f"portable-lowrank-4*_48x256_{batch}_*")
    assert ("_1of2_" in first.name, "_2of2_" in second.name) == (True, True)
    assert "source 2 of 2" in heading_of(second)


def test_an_exported_library_has_the_same_sources():
    np.save("w.npy", gaussian(24, 96))
    tool("gen", "w.npy", "--batch", "1,64", "--effort", "quick", "--cache-dir", "own")
    tool("cache", "export", "--cache-dir", "own", "-o", "exported", "--bundle-name", "w")
    assert len(kernel_sources("exported")) >= 2
    assert [s.name for s in kernel_sources("exported")] == [
        s.name for s in kernel_sources("w.opscope")
    ]


@pytest.mark.parametrize(
    ("target", "arch", "extension"),
    [
        pytest.param("cuda", "sm_80", "cu", marks=needs_cuda),
        pytest.param("vulkan", "core", "comp", marks=needs_vulkan),
    ],
)
def test_a_gpu_source_that_serves_two_shapes_is_written_once(target, arch, extension):
    np.savez("w.npz", a=gaussian(32, 128), b=gaussian(48, 128))
    options = ("--target", target, "--arch", arch, "--format", "int8", "--batch", "1", *UNTUNED)
    tool("gen", "w.npz", *options, env=no_driver())
    for source in kernel_sources("w.opscope"):
        assert re.fullmatch(rf"{arch}-int8_(32|48)x128_M1_[\w.+-]+_[0-9a-f]{{12}}", source.stem)
    sources = kernel_sources("w.opscope", f"*.{extension}")
    assert len({source.stem[-12:] for source in sources}) == len(sources)
    shared = [source for source in sources if "_and1more_" in source.name]
    assert shared
    for source in shared:
        heading = heading_of(source)
        assert sorted(re.findall(r"N = (\d+), K = 128", heading)) == ["32", "48"]
        assert heading_of(source.with_suffix(".c")) == heading
        run("cc", "-c", "-Iw.opscope/include", source.with_suffix(".c"))


def test_an_open_plan_names_no_shape():
    sources = kernel_sources(BUILD / "builtin-kernels", "portable-int8+outliers_anyshape_*")
    assert sources
    assert all(",columns=*, any N and K, " in heading_of(source) for source in sources)


@needs_cuda
def test_a_kernel_that_sm_90a_and_sm_90_share_is_compiled_for_each():
    options = ("--target", "cuda", "--arch", "sm_90a", "--format", "sparse24-int4-g16")
    assert generate(gaussian(16, 128), *options)["kernels"][0]["kernel"].startswith("cores")
    targets = {
        re.search(r"\.target (\w+)", ptx.read_text())[1] for ptx in Path().glob("w.*/src/*.ptx")
    }
    assert targets == {"sm_90a", "sm_90"}
    tool("run", "w.opscope", "--verify", "--arch", "sm_90")
