"""A short mutation pass, and the subtle faults that verification has cases for."""

import functools

import pytest
from kernel_specs import KernelSpec
from kernel_under_test import KernelUnderTest
from mutants import Mutant, mutants_of, read
from mutation_pass import explanations, failure_of, try_mutant
from support.gpus import needs_cuda
from support.lavapipe import needs_vulkan

SMALL = (19, 200)
KERNEL_SPECS = {
    "cpu": KernelSpec("portable", "int4-g32", "int8", "f16", 1, "untuned", SMALL),
    "cuda": KernelSpec("sm_80", "int8", "float", "f32", 8, "mma*", (19, 600)),
    "vulkan": KernelSpec("core", "fp8-e5m2", "fp8", "bf16", 1, "untuned", SMALL),
}
MARKS = {"c": (), "cuda": needs_cuda, "glsl": needs_vulkan}

# A template, text in it, and what replaces that. Each changes few results, or changes them little.
FAULTS = {
    "ties of Y rounded up": ("c/load_store.h", "0xfff + (capped >> 13 & 1)", "0x1000"),
    "f16 that never overflows": (
        "c/load_store.h",
        "splat(65536)",
        "splat(65504) - (bits >= 0x7f800000) * 0x2000",
    ),
    "a NaN stored as an infinity": ("c/load_store.h", "& 0x200", "& 0"),
    "ties of X rounded up": (
        "c/pack_x/common.h",
        "(values + MAGIC",
        "(values * 1.0000002f + MAGIC",
    ),
    "subnormal scales flushed": ("c/isa/portable.h", "* 0x1p-24f", "* 0"),
    "the last bits of X dropped": (
        "cuda/numbers.cuh",
        "terms[i] = type == F16",
        "terms[i] = i == 2 ? 0 : type == F16",
    ),
    "half of Y not accumulated": ("glsl/epilogue.glsl", "shift)) >> shift", "shift)) << shift"),
}


def case(template, *values):
    return pytest.param(*values, marks=MARKS[template.split("/")[0]])


def planted(template, old, new):
    text = read(template)
    assert text.count(old) == 1, "the template has changed; plant the fault again"
    return Mutant(template, "planted", text.index(old), text.index(old) + len(old), new)


@pytest.fixture(scope="module")
def kernel_using(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mutation")

    @functools.cache
    def kernel_for(target):
        return KernelUnderTest(target, KERNEL_SPECS[target], folder / target, folder / "cache")

    return lambda template: kernel_for(
        {"c": "cpu", "cuda": "cuda", "glsl": "vulkan"}[template.split("/")[0]]
    )


@pytest.mark.full
@pytest.mark.parametrize("fault", [case(edit[0], name) for name, edit in FAULTS.items()])
def test_a_subtle_fault_is_rejected(fault, kernel_using):
    mutant = planted(*FAULTS[fault])
    outcome, rejection = kernel_using(mutant.template).evaluate(mutant)
    assert outcome == "rejected"
    assert "Y[" in rejection


@pytest.mark.parametrize(
    "template",
    [
        case(name, name)
        for name in ("c/operands/unsigned.h", "cuda/weight_tile.cuh", "glsl/packed_x.glsl")
    ],
)
def test_the_first_mutant_of_a_template_is_rejected(template, kernel_using):
    records = (
        try_mutant(mutant, [kernel_using(template)], 1) for mutant in mutants_of(template, 1)
    )
    assert next(mutant for mutant in records if "kernel" in mutant)["outcome"] == "rejected"


def test_a_survivor_is_compared_and_needs_an_explanation(kernel_using):
    mutant = planted("c/isa/portable.h", "magnitude < 0x400", "magnitude <= 0x400")
    record = try_mutant(mutant, [kernel_using(mutant.template)], 1)
    assert record["outcome"] == "identical"
    assert "does not explain it" in failure_of(record, {})
    assert not failure_of(record, {mutant.name: "equivalent"})


def test_the_comparison_sees_a_tie(tmp_path):
    """At the pass's own shape, since a bias shows only among many ties."""
    mutant = planted(*FAULTS["ties of Y rounded up"])
    spec = KernelSpec("portable", "int4-g32", "int8", "f16", 1, "untuned")
    kernel = KernelUnderTest("cpu", spec, tmp_path / "cpu", tmp_path / "cache")
    assert kernel.results(mutant).compare(kernel.original_results)[0] == "changed"


def test_a_comment_changes_no_code(kernel_using):
    mutant = planted("c/load_store.h", "Both round", "They round")
    assert kernel_using(mutant.template).code_of(mutant) == kernel_using(mutant.template).code


def test_every_explanation_is_of_a_mutant():
    explained = set(explanations())
    templates = {name.split(":")[0] for name in explained}
    assert explained <= {
        mutant.name for template in templates for mutant in mutants_of(template, 1)
    }
