"""C and C++ programs link two bundles in each way, and their products agree with NumPy's."""

import os
import re
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest
from support.gpus import STAND_IN, configured, needs_cuda
from support.helpers import (
    BRIEF,
    BUILD,
    SOURCE,
    decode,
    error,
    gaussian,
    product,
    run,
    tool,
    write_bin,
)
from support.lavapipe import lavapipe, needs_vulkan, silent

CALLERS, EXAMPLES = SOURCE / "tests/bundle/linking", SOURCE / "examples"
RUNTIME = "src/libopscope.c"
M, N, K = 16, 256, 512  # as in caller.h
STRICT = ("-pedantic", "-Wall", "-Wextra", "-Wconversion", "-Werror")
CLANG = re.search(r'CLANG_PROGRAM "(.*)"', (BUILD / "config.h").read_text())[1]


@pytest.fixture(scope="module")
def bundles(tmp_path_factory):
    """Two of one shape and format, which have been moved since they were made."""
    original, moved = tmp_path_factory.mktemp("made"), tmp_path_factory.mktemp("moved here")
    options = (
        *BRIEF,
        "--format",
        "int8",
        "--activations",
        "int8",
        "--cache-dir",
        original / "cache",
    )
    for seed, name in enumerate(("model", "other")):
        weights = write_bin(original / "w.bin", gaussian(N, K, seed))
        tool("gen", "--tensor", weights, *options, "--batch", 1, "-o", original / name)
    return [(original / name).rename(moved / name) for name in ("model", "other")]


def pkg_config(*bundles):
    folders = ":".join(str(bundle / "lib/pkgconfig") for bundle in bundles)
    names = (f"opscope-{bundle.stem}" for bundle in bundles)
    settings = os.environ | {"PKG_CONFIG_PATH": folders}
    return shlex.split(run("pkg-config", "--cflags", "--libs", *names, env=settings).stdout)


def includes(*bundles):
    return [f"-I{SOURCE}", *(f"-I{bundle}/include" for bundle in bundles)]


def write_x(rows):
    """Each block of 32 is a scale times whole numbers up to 127, which int8 holds exactly."""
    random = np.random.default_rng(2)
    codes = random.integers(-127, 128, (rows, K // 32, 32))
    codes[..., 0] = 127
    x = (codes * random.uniform(0.01, 0.02, (rows, K // 32, 1))).astype(np.float32)
    x.tofile("x.f32")
    return x.reshape(rows, K)


def check_y(x, bundles):
    outputs = np.fromfile("y.f32", np.float32).reshape(len(bundles), len(x), N)
    for y, bundle in zip(outputs, bundles, strict=True):
        assert error(y, product(x, decode(bundle=bundle))) < 1e-6
    Path("y.f32").unlink()


def check_pair(program, bundles, *arguments):
    x = write_x(M)
    run(program, *(bundle / "weights.opw" for bundle in bundles), *arguments)
    check_y(x, bundles)


def shared_libraries(program):
    return set(re.findall(r"libopscope[\w-]*", run("readelf", "-d", program).stdout))


def compile_sources(compiler, bundle, *flags):
    """All but the runtime, each with the flags at its head, if it has any."""
    objects = []
    for source in sorted(set(bundle.glob("src/*.c")) - {bundle / RUNTIME}):
        head = re.search(r"Compile with (.*) and never", source.read_text())
        objects.append(f"{bundle.stem}-{source.stem}.o")
        source_flags = head[1].split() if head else ()
        run(compiler, "-c", source, f"-I{bundle}/include", *source_flags, *flags, "-o", objects[-1])
    return objects


def test_the_two_bundles_have_the_same_kernels(bundles):
    libraries = (bundle / f"lib/libopscope-{bundle.stem}.a" for bundle in bundles)
    first, second = (
        re.findall(r" [tTW] (\w+)", run("nm", library).stdout) for library in libraries
    )
    assert any("gemm" in name for name in first)
    assert first == second


@pytest.mark.parametrize(
    ("compiler", "caller"),
    [(("gcc", "-std=c99"), "pair.c"), ((CLANG, "--driver-mode=g++", "-std=c++11"), "pair.cc")],
    ids=["c", "c++"],
)
def test_static_with_pkg_config_and_shared(bundles, compiler, caller):
    run(*compiler, *STRICT, "-c", CALLERS / caller, *includes(*bundles), "-o", "pair.o")
    run(*compiler, "pair.o", *pkg_config(*bundles), "-o", "static")
    assert not shared_libraries("static")
    check_pair("./static", bundles)

    folders = (f"{flag}{bundle}/lib" for bundle in bundles for flag in ("-L", "-Wl,-rpath,"))
    libraries = ["libopscope-model", "libopscope-other", "libopscope"]
    run(*compiler, "pair.o", *folders, *(f"-l{name[3:]}" for name in libraries), "-o", "shared")
    assert shared_libraries("shared") == set(libraries)
    check_pair("./shared", bundles)


@pytest.mark.parametrize("compiler", ["gcc", CLANG], ids=["gcc", "clang"])
@pytest.mark.parametrize("standard", ["c99", "c2x", "c++11", "c++20"])
def test_headers_are_strictly_clean(bundles, compiler, standard):
    language = "-xc++" if "++" in standard else "-xc"
    headers = "".join(f"#include <{path.name}>\n" for path in bundles[0].glob("include/*"))
    options = (language, f"-std={standard}", *STRICT, *includes(bundles[0]))
    run(compiler, *options, "-fsyntax-only", "-", input=headers)


def test_a_cmake_project_in_cpp_alone_finds_both(bundles):
    Path("CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.16)
        project(pair CXX)
        find_package(opscope-model REQUIRED)
        find_package(opscope-other REQUIRED)
        add_executable(pair "{CALLERS}/pair.cc")
        target_include_directories(pair PRIVATE "{SOURCE}")
        target_link_libraries(pair opscope::model opscope::other)
        message(STATUS "weights: ${{opscope-other_WEIGHTS}}")
    """)
    log = run("cmake", "-B", "out", f"-DCMAKE_PREFIX_PATH={bundles[0]};{bundles[1]}").stdout
    assert f"weights: {bundles[1]}/weights.opw\n" in log
    run("cmake", "--build", "out")
    check_pair("out/pair", bundles)


@pytest.mark.parametrize("compiler", ["gcc", CLANG], ids=["gcc", "clang"])
def test_plain_sources_of_both(bundles, compiler):
    """Each kernel is compiled twice, and the linker keeps one copy."""
    objects = [name for bundle in bundles for name in compile_sources(compiler, bundle)]
    run(compiler, CALLERS / "pair.c", *includes(*bundles), *objects, bundles[0] / RUNTIME)
    check_pair("./a.out", bundles)
    check_pair("./a.out", bundles, "portable")


def test_the_child_of_a_fork_uses_and_destroys_its_parent_s_pool(bundles):
    run("cc", CALLERS / "forker.c", *includes(), bundles[0] / "lib/libopscope.a")
    run("./a.out")


def test_eight_threads_under_thread_sanitizer(bundles):
    """It sees only what it has compiled, so the runtime and the kernels are built from source."""
    bundle, sanitize = bundles[0], "-fsanitize=thread"
    objects = compile_sources("gcc", bundle, sanitize)
    run("gcc", sanitize, CALLERS / "threads.c", bundle / RUNTIME, *objects, *includes(bundle))

    # gcc 12's sanitizer cannot start where addresses are as random as some kernels make them.
    command = ("setarch", "--addr-no-randomize", "./a.out", bundle / "weights.opw")
    settings = os.environ | {"TSAN_OPTIONS": "halt_on_error=1 exitcode=66"}
    x = write_x(8 * M)
    for mode in ("alone", "pool"):
        assert run(*command, mode, env=settings).stderr == ""
        check_y(x, [bundle])
        planted = run(*command, mode, "share", env=settings, status=66).stderr
        assert re.search(r"data race.*opscope_\w+_(pack_x|gemm)", planted, re.DOTALL)


@pytest.mark.full
@needs_cuda
@needs_vulkan
def test_the_caller_picks_among_three_targets_in_one_bundle():
    weights, bundle = gaussian(40, 200), Path("model.opscope")
    targets = ("--target", "cpu,cuda,vulkan", "--arch", "portable,sm_80,core", "--io-type", "f32")
    options = (*BRIEF, "--batch", 1, "--format", "f32", *targets, "-o", bundle)
    settings = lavapipe() | {"LD_LIBRARY_PATH": str(STAND_IN)}
    tool("gen", "--tensor", write_bin("w.bin", weights), *options, env=settings)
    flags = shlex.split(f"{configured('CUDA_CFLAGS')} {configured('VULKAN_CFLAGS')}")
    for target, example in (("cpu", "linear"), ("cuda", "cuda"), ("vulkan", "vulkan")):
        renamed = (f"-Dmain={target}_main", "-o", f"{target}.o")
        run("cc", "-c", EXAMPLES / f"{example}.c", *includes(bundle), *flags, *renamed)
    caller = ("cc", CALLERS / "picker.c", *Path().glob("*.o"), *flags)
    run(*caller, *pkg_config(bundle), "-lvulkan")
    twice = compile_sources("cc", bundle)
    twice += [name for name in twice if "table" not in name]  # as if another bundle had them
    run(*caller, *twice, "-DWITH_VULKAN", bundle / RUNTIME, "-lvulkan", "-o", "from-sources")

    picks = ("cuda", "cpu", "vulkan", "cpu")
    for program in ("./a.out", "./from-sources"):
        done = silent(run(program, bundle / "weights.opw", *picks, env=settings))
        for sums in np.array(done.stdout.split(), float).reshape(len(picks), -1):
            assert error(sums, product(np.ones(200), weights)) < 1e-5

    without_gpus = os.environ | {"CUDA_VISIBLE_DEVICES": "", "VK_ICD_FILENAMES": "absent.json"}
    done = run("./a.out", bundle / "weights.opw", "cpu", "cuda", env=without_gpus, status=1)
    assert len(done.stdout.split()) == len(weights)
    assert "CUDA driver" in done.stderr


def read_score(printed):
    right, loss = re.fullmatch(r"(\d+) of 1000 right, loss (\S+)\n", printed).groups()
    return int(right), float(loss)


@pytest.mark.full
def test_the_network_example():
    one_thread = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    trained = read_score(run(sys.executable, EXAMPLES / "network.py", env=one_thread).stdout)
    tool("gen", "--tensor", "model.npz", *BRIEF, "--batch", 1, "--activations", "float")
    flags = pkg_config(Path("model.opscope"))
    run("cc", "-std=c11", *STRICT, EXAMPLES / "network.c", *flags, "-lm")
    right, loss = read_score(run("./a.out").stdout)

    scores = np.fromfile("images.f32", np.float32).reshape(1000, -1)
    biases, labels = np.fromfile("biases.f32", np.float32), np.fromfile("labels.u8", np.uint8)
    for name in ("first", "second", "last"):
        weights = decode("--name", name, bundle="model.opscope")
        bias, biases = np.split(biases, [len(weights)])
        scores = product(scores if name == "first" else np.maximum(scores, 0), weights) + bias
    losses = np.logaddexp.reduce(scores, 1) - scores[np.arange(1000), labels]
    assert right == np.sum(scores.argmax(1) == labels) > 900
    assert loss == pytest.approx(losses.mean(), abs=2e-5)
    assert (right, loss) == pytest.approx(trained, rel=0.02)

    Path("images.f32").write_bytes(b"")
    assert "cut short" in run("./a.out", status=1).stderr
