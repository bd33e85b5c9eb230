"""Faults planted in the GLSL templates are caught."""

import json
from pathlib import Path

import pytest
from support.gpus import kernels
from support.helpers import SOURCE, gaussian, report, tool, write_bin
from support.lavapipe import (
    ONE_KERNEL,
    UNVERIFIED,
    lavapipe,
    needs_newer,
    needs_vulkan,
    newer_lavapipe,
    no_driver,
)

pytestmark = needs_vulkan
OPTIONS = ("--tensor", "w.bin", *ONE_KERNEL, "--format", "int8", "--template-dir", "templates")
EPILOGUE_START = "    if (has_flag(WITH_ADDEND))\n"
PAST_Y = "output_words[output_address(launch.m - 1) / 4 + launch.n] = 0;\n"

# A template, its line, what replaces that, and the message.
FAULTS = {
    "overrun": ("epilogue.glsl", EPILOGUE_START, PAST_Y + EPILOGUE_START, "wrote outside Y, after"),
    "underrun": (
        "epilogue.glsl",
        EPILOGUE_START,
        f"output_words[launch.output_at / 4 - 1] = 0;{EPILOGUE_START}",
        "wrote outside Y, before",
    ),
    "last column repeated": (
        "pack_x.glsl",
        "uvec4(launch.k)));",
        "uvec4(launch.k + 1)));",
        "Y[",
    ),
    "dropped block": (
        "tile_scheduler.glsl",
        "* code_block_count() /",
        "* (code_block_count() - 1) /",
        "Y[",
    ),
    "missing barrier": ("mainloop/gemv.glsl", "    barrier();\n", "", "Y["),
    "syntax": (
        "weight_fragment.glsl",
        "mat4 expanded;",
        "mat4 expanded",
        "glsl/weight_fragment.glsl:",
    ),
}


def plant(template, old, new):
    text = (SOURCE / "templates/glsl" / template).read_text()
    assert text.count(old) == 1
    Path("templates/glsl", template).parent.mkdir(parents=True)
    Path("templates/glsl", template).write_text(text.replace(old, new))
    write_bin("w.bin", gaussian(40, 300))


@pytest.mark.full
@pytest.mark.parametrize("fault", FAULTS)
def test_fault_is_caught(fault):
    """Where every candidate has a fault, opscope-gen tries many. One bundle shows it sooner."""
    *change, message = FAULTS[fault]
    plant(*change)
    done = tool(
        "gen", *OPTIONS, *UNVERIFIED, "--arch", "core", env=no_driver(), status=fault == "syntax"
    )
    if fault != "syntax":
        done = tool("run", "w.opscope", "--verify", env=lavapipe(), status=1)
    assert message in done.stderr


@pytest.mark.parametrize(
    ("arch", "clusters", "message"),
    [
        ("core", "32768", "bytes of shared memory, and its step declares"),
        ("subgroup", "SUBGROUP_SIZE == 64 ? 32768 : CLUSTERS", "with subgroups of 64, it has"),
        ("subgroup", "SUBGROUP_SIZE == 128 ? 0 : CLUSTERS", "of 128, its SPIR-V is invalid"),
    ],
)
def test_shared_array_is_refused(arch, clusters, message):
    plant(
        "mainloop/gemv.glsl",
        "shared vec4 cluster_sums[CLUSTERS]",
        f"shared vec4 cluster_sums[{clusters}]",
    )
    # The untuned kernel uses no subgroups, so it is spared those faults, and ships.
    done = tool(
        "gen", *OPTIONS, *UNVERIFIED, "--arch", arch, env=no_driver(), status=arch == "core"
    )
    assert message in done.stderr
    assert arch == "core" or "subgroup untuned" in done.stdout


def test_overrun_costs_only_its_candidates():
    plant(
        "epilogue.glsl",
        EPILOGUE_START,
        f"if (gl_WorkGroupSize.x != 32 || launch.k_splits > 1) {PAST_Y}{EPILOGUE_START}",
    )
    done = tool("gen", *OPTIONS, "--arch", "core", "--json", env=lavapipe())
    (kernel,) = kernels(json.loads(done.stdout))
    assert "wrote outside Y, after" in done.stderr
    assert (kernel["kernel"], kernel["rejected"]) == ("untuned", 1)


def test_a_failed_selftest_switches_its_instruction_off():
    plant("operands/int8_dot.glsl", "id = 4450", "id = 4452")  # signed by unsigned
    done = tool("gen", *OPTIONS, "--activations", "int8", "--json", env=lavapipe())
    result = json.loads(done.stdout)
    assert "packed-dot fails" in done.stderr
    assert [gate["outcome"] for gate in result["gates"][:2]] == ["passed", "failed"]
    assert "int8" not in kernels(result)[0]["kernel"]
    assert kernels(result)[0]["rejected"] == 0


def plant_matrix_error(ulps):
    """In the scaled sums of f16 and int8 matrices alike. An ulp is at most 2^-23 of a float."""
    old = "    result = result * scales;\n"
    plant("mainloop/coopmat.glsl", old, f"{old}    result = result * {1 + ulps / 2**23!r};\n")


@needs_newer
@pytest.mark.parametrize(("ulps", "f16_outcome"), [(4, "passed"), (32, "failed")])
def test_only_the_f16_matrix_selftest_allows_a_few_ulps(ulps, f16_outcome):
    plant_matrix_error(ulps)
    result = report("gen-newer", *OPTIONS, env=newer_lavapipe())
    outcomes = {gate["instruction"]: gate["outcome"] for gate in result["gates"]}
    assert (outcomes["matrix.f16"], outcomes["matrix.int8"]) == (f16_outcome, "failed")


def verify_matrix_bundle(activations, operands, status):
    """Software is slow at matrices, so only a search with no device chooses them."""
    write_bin("w.bin", gaussian(520, 128))
    options = ("--arch", "matrix_int8", "--batch", "512", "--activations", activations)
    made = report("gen-newer", *OPTIONS, *UNVERIFIED, *options, env=no_driver())
    assert kernels(made)[-1]["kernel"].startswith(f"matrix.{operands}")
    done = tool("run", "w.opscope", "--verify", env=newer_lavapipe(), status=status)
    assert not status or "Y[" in done.stderr


@needs_newer
@pytest.mark.parametrize(
    ("activations", "operands", "status"), [("fp8", "f16", 0), ("int8", "int8", 1)]
)
def test_only_f16_matrix_kernels_may_be_a_few_ulps_off(activations, operands, status):
    plant_matrix_error(4)
    verify_matrix_bundle(activations, operands, status)


@needs_newer
def test_an_f16_matrix_kernel_that_drops_one_term_is_caught():
    old = "    return input_uvec2s[input_address(token) / 8 + quad];"
    plant("operands/f16.glsl", old, old.replace(";", " & uvec2(quad == 9 ? 0xffffu : ~0u, ~0u);"))
    verify_matrix_bundle("fp8", "f16", status=1)
