"""Bundles for instruction sets that this CPU may lack, and the choice among them at load time."""

import json
import os
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from support.helpers import (
    BRIEF,
    BUILD,
    SOURCE,
    error,
    gaussian,
    generate,
    multiply,
    needs_avx2,
    needs_x86_64,
    product,
    report,
    run,
    tool,
)
from support.tiers import ABSENT_HARDWARE

pytestmark = needs_x86_64

WEIGHTS = gaussian(40, 200)
FLAGS = Path("/proc/cpuinfo").read_text().split()
ARM_ROOT = Path("/usr/aarch64-linux-gnu")
CONFIG = (BUILD / "config.h").read_text()

# Prints the instruction set that was picked, then Y for three tokens, token i being all i + 1.
CALLER = r"""
#include <opscope-w.h>
#include <stdio.h>
#ifndef K
#define K 200
#endif
int main(int argc, char **argv) {
    static float x[3][K], y[3][40];
    static char work[1 << 16];
    opscope_model *model;
    opscope_instance *cpu;
    opscope_info info = {.size = sizeof info};
    opscope_device device = {.size = sizeof device, .arch = argc > 1 ? argv[1] : NULL};
    opscope_args args = {
        .size = sizeof args, .m = 3, .x.pointer = x, .y.pointer = y, .workspace.pointer = work};
    for (int i = 0; i < 3 * K; i++)
        x[i / K][i % K] = i / K + 1;
    if (opscope_open(&w_kernels, "w.opscope/weights.opw", &model) ||
        opscope_bind(model, &device, &cpu) || opscope_describe(opscope_at(cpu, 0), 3, &info) ||
        opscope_matmul(opscope_at(cpu, 0), &args))
        return puts(opscope_last_error()), 1;
    puts(info.arch);
    for (int i = 0; i < 120; i++)
        printf("%g\n", y[i / 40][i % 40]);
}
"""


def link(*compiler):
    Path("main.c").write_text(CALLER)
    settings = {**os.environ, "PKG_CONFIG_PATH": "w.opscope/lib/pkgconfig"}
    flags = run("pkg-config", "--cflags", "--libs", "opscope-w", env=settings).stdout
    run(*compiler, "main.c", *shlex.split(flags))


def picked(*command):
    """Runs CALLER, and checks its product."""
    arch, *outputs = run(*command).stdout.split()
    x = np.arange(1, 4)[:, None] * np.ones(200)
    assert error(np.array(outputs, float).reshape(3, 40), product(x, WEIGHTS)) < 0.02
    return arch


def verified_by_arch(tensor):
    return {kernel["arch"]: kernel["verified"] for kernel in tensor["kernels"]}


def without_qemu():
    Path("bin").mkdir()
    for name in ("ld", "objcopy", "ar"):
        Path("bin", name).symlink_to(shutil.which(name))
    return {**os.environ, "PATH": str(Path("bin").resolve())}


@needs_avx2
def test_one_bundle_serves_old_and_new_cpus():
    tensor = generate(WEIGHTS, "--arch", "avx2,avx512,avx-vnni")
    has = {"avx512": "avx512_vnni" in FLAGS, "avx-vnni": "avx_vnni" in FLAGS, "avx2": True}
    assert verified_by_arch(tensor) == {arch: "device" if has[arch] else "none" for arch in has}
    link("cc")
    assert picked("./a.out") == next(arch for arch in has if has[arch])
    for model, arch in (
        ("Nehalem", "portable"),
        ("Haswell", "avx2"),
        ("Haswell,-fma", "portable"),
        ("Haswell,-xsave", "portable"),  # as if the system did not save the wide registers
    ):
        assert picked("qemu-x86_64", "-cpu", model, "a.out") == arch
    refusal = run("qemu-x86_64", "-cpu", "Haswell", "a.out", "avx512", status=1).stdout
    assert "need avx512" in refusal
    code = run("objdump", "-d", "w.opscope/lib/libopscope-w.so").stdout.splitlines()
    dots = [line for line in code if "vpdpbusd" in line]
    assert any("%zmm" in line for line in dots)
    assert all("%zmm" in line or "{vex}" in line for line in dots)


@needs_avx2
def test_fallback_is_verified_but_neither_tuned_nor_listed():
    np.save("w.npy", WEIGHTS)
    generated = report("gen", "--tensor", "w.npy", "--time-limit", "0", "--batch", "1,8")
    assert generated["bundle"]["fallback"] == {"arch": "portable", "verified": "device"}
    assert [kernel["batch"] for kernel in generated["tensors"][0]["kernels"]] == [1, 8]
    assert len(list(Path("w.opscope/src").glob("portable-*.c"))) == 1
    x = gaussian(37, 200, seed=1)
    assert error(multiply(x, "--arch", "portable"), multiply(x)) < 1e-6
    assert "portable" in report("run", "w.opscope", "--verify")["verified_architectures"]
    named = report("gen", "--tensor", "w.npy", *BRIEF, "--arch", "portable")
    assert named["bundle"]["fallback"] is None


@needs_avx2
def test_a_wrong_fallback_fails_the_run():
    header = (SOURCE / "templates/c/isa/portable.h").read_text()
    Path("templates/c/isa").mkdir(parents=True)
    Path("templates/c/isa/portable.h").write_text(header.replace("a * b + sum", "a * b"))
    np.save("w.npy", WEIGHTS)
    done = tool("gen", "--tensor", "w.npy", *BRIEF, "--template-dir", "templates", status=1)
    assert "the portable fallback: Y[" in done.stderr
    assert not Path("w.opscope").exists()


@needs_avx2
def test_the_fallback_is_verified_on_every_tensor():
    """The fault is in one value, which only the second tensor holds."""
    header = (SOURCE / "templates/c/isa/portable.h").read_text()
    Path("templates/c/isa").mkdir(parents=True)
    faulty = header.replace("magnitude < 0x400,", "(magnitude < 0x400) | (magnitude == 0x6400),")
    Path("templates/c/isa/portable.h").write_text(faulty)
    np.savez("w.npz", first=WEIGHTS, second=np.full_like(WEIGHTS, 1024))
    options = ("--format", "f16", "--template-dir", "templates")
    done = tool("gen", "--tensor", "w.npz", *BRIEF, *options, status=1)
    assert "second: the portable fallback: Y[" in done.stderr


@pytest.mark.full
@needs_avx2
@pytest.mark.parametrize(
    ("name", "arch"),
    [
        ("int4-g32z", "avx2"),
        ("sparse24-int8", "avx512"),
        ("lut6", "avx512"),
        ("sparse24-bf16", "avx512-bf16"),
        ("mx-e4m3", "avx512-bf16"),
        ("lut8", "avx512-bf16"),
    ],
)
def test_sources_built_by_gcc_give_the_same_product(name, arch):
    """PACK_X takes two chunks and a ragged tail, whose arrays share a stack frame."""
    flag = {"avx2": "avx2", "avx512": "avx512_vnni", "avx512-bf16": "avx512_bf16"}[arch]
    if flag not in FLAGS:
        pytest.skip(f"{ABSENT_HARDWARE}a CPU with {flag}")
    k = 300 if arch == "avx2" else 600
    generate(gaussian(40, k), "--format", name, "--max-error", "1", "--arch", arch)
    link("cc", f"-DK={k}")
    shipped = np.array(run("./a.out").stdout.split()[1:], float)
    sources = set(Path("w.opscope/src").glob("*.c"))
    kernels = {source for source in sources if source.name.startswith(arch.removesuffix("-bf16"))}
    for source in kernels:
        flags = re.search(r"Compile with (.*) and never", source.read_text())[1].split()
        run("gcc", "-c", source, *flags, "-Wall", "-Wextra", "-Werror")
    objects = [f"{source.stem}.o" for source in kernels]
    run("gcc", f"-DK={k}", "-Iw.opscope/include", "main.c", *objects, *(sources - kernels))
    assert error(np.array(run("./a.out").stdout.split()[1:], float), shipped) < 1e-4


def test_an_aarch64_program_links_a_cross_generated_bundle():
    tensor = generate(WEIGHTS, "--arch", "neon,neon-i8mm", "--require-verified", "any")
    assert verified_by_arch(tensor) == {"neon-i8mm": "emulator", "neon": "emulator"}
    for kernel in tensor["kernels"]:
        assert (kernel["timing"], kernel["microseconds"], kernel["gops"]) == (
            "estimated",
            None,
            None,
        )
        assert kernel["output_error"] < 0.05
    # Only the C library is installed for AArch64, so gcc's start files and library are left out.
    link(
        re.search(r'CLANG_PROGRAM "(.*)"', CONFIG)[1],
        *("-target", "aarch64-linux-gnu", "-fuse-ld=lld", "-mno-outline-atomics", "-nostdlib"),
        f"--gcc-toolchain={Path.cwd()}",
        *("-isystem", ARM_ROOT / "include", f"-L{ARM_ROOT}/lib", ARM_ROOT / "lib/Scrt1.o", "-lc"),
    )
    for model, arch in (("cortex-a53", "portable"), ("neoverse-n1", "neon"), ("max", "neon-i8mm")):
        assert picked("qemu-aarch64", "-L", ARM_ROOT, "-cpu", model, "a.out") == arch
    assert "aarch64" in tool("run", "w.opscope", "--verify", status=3).stderr


def test_cmake_builds_a_cross_bundle_s_runtime_from_its_source():
    generate(WEIGHTS, "--arch", "neon")
    hint = tool("gen", "--tensor", "w.npy", *BRIEF, "--arch", "neon").stdout
    assert "  aarch64-linux-gnu-gcc main.c " in hint
    Path("main.c").write_text(CALLER)
    Path("CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.16)\nproject(example C)\n"
        "find_package(opscope-w REQUIRED)\nadd_library(caller OBJECT main.c)\n"
        "target_link_libraries(caller opscope::w)\n"
    )
    vulkan = "-DWITH_VULKAN" if "#define WITH_VULKAN" in CONFIG else ""
    run(
        "cmake",
        "-B",
        "out",
        f"-DCMAKE_PREFIX_PATH={Path.cwd()}/w.opscope",
        f"-DCMAKE_C_FLAGS=-Wall -Werror {vulkan}",
    )
    assert "libopscope.c" in run("cmake", "--build", "out").stdout


def test_the_emulator_rejects_wrong_kernels_and_others_win():
    header = (SOURCE / "templates/c/isa/neon-i8mm.h").read_text()
    Path("templates/c/isa").mkdir(parents=True)
    Path("templates/c/isa/neon-i8mm.h").write_text(header.replace('"smmla', '"ummla'))
    tensor = generate(WEIGHTS, "--arch", "neon-i8mm", "--template-dir", "templates", "--batch", "2")
    (kernel,) = tensor["kernels"]
    assert kernel["rejected"] > 0
    assert kernel["kernel"].startswith("1x")


def test_kernels_that_never_ran_are_never_called_verified():
    np.save("w.npy", WEIGHTS)
    command, bare = ("gen", "--tensor", "w.npy", "--batch", "4", "--arch", "neon"), without_qemu()
    done = tool(*command, "--json", env=bare)
    generated = json.loads(done.stdout)
    assert verified_by_arch(generated["tensors"][0]) == {"neon": "none"}
    assert generated["bundle"]["fallback"]["verified"] == "none"
    assert {kernel["tried"] for kernel in generated["tensors"][0]["kernels"]} == {1}
    assert "apt install qemu-user" in done.stderr
    assert "qemu-aarch64" in tool(*command, "--require-verified", "any", status=3, env=bare).stderr
    assert "cannot run" in tool(*command, "--require-verified", "device", status=3).stderr
    again = report(*command)
    assert not again["bundle"]["was_up_to_date"]
    assert verified_by_arch(again["tensors"][0]) == {"neon": "emulator"}


@pytest.mark.parametrize("names", ["neon,avx2", "native,neon-i8mm"])
def test_families_cannot_be_mixed(names):
    np.save("w.npy", WEIGHTS)
    assert "a bundle for each" in tool("gen", "--tensor", "w.npy", "--arch", names, status=2).stderr


@needs_avx2
def test_an_older_cpu_takes_nothing_from_this_one_s_cache():
    generate(WEIGHTS, "--format", "f16")
    command = (
        BUILD / "opscope-gen",
        "--tensor",
        "w.npy",
        *BRIEF,
        "--format",
        "f16",
        "--cache-only",
    )
    run(*command)
    done = run("qemu-x86_64", "-cpu", "Nehalem", *command, status=1)
    assert "the cache has no portable kernel" in done.stderr


@needs_avx2
def test_the_stand_in_for_avx512_agrees_with_simde():
    run(
        "cc",
        "-mavx2",
        "-mf16c",
        "-Wno-psabi",
        f"-I{SOURCE}",
        SOURCE / "tests/templates/stand_in_check.c",
        "-lm",
    )
    run("./a.out")
