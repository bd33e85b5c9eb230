"""A library's int8 plans for ggml's types with blocks of 256 get int8-b256 counterparts."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from support.helpers import BRIEF, SOURCE, gaussian, report, snapshot, tool
from support.packing import Packer, plans_of

pytestmark = pytest.mark.full

SHAPE = ("--shape", "24x512", "-o", "model")
Q4_K = (*SHAPE, "--format", "q4_k")


def with_activations(name, folder="model"):
    return [plan for plan in plans_of(folder) if plan.activations == name]


def assert_has_counterparts(folder="model"):
    tuned = [plan for plan in with_activations("int8", folder) if plan.name != "fallback"]
    counterparts = with_activations("int8-b256", folder)
    assert tuned
    assert [plan.arch for plan in counterparts] == [plan.arch for plan in tuned]
    assert plans_of(folder)[-len(tuned) :] == counterparts
    return tuned, counterparts


def test_each_tuned_plan_has_one_with_no_search():
    command = (*Q4_K, "--batch", "1,64", "--time-limit", "0", "--arch", "native,portable")
    report("gen", *command, "--cache-dir", "fresh")
    tuned, counterparts = assert_has_counterparts()
    assert counterparts[0].name == tuned[0].name
    searches = report("cache", "list", "--cache-dir", "fresh")["searches"]
    assert {search["activations"] for search in searches} == {"int8"}

    tool("cache", "export", "--cache-dir", "fresh", "-o", "exported")
    assert plans_of("exported") == plans_of("model")


def test_a_winner_that_the_cost_model_would_not_choose_keeps_its_tile():
    tool("gen", *Q4_K, *BRIEF, "--lock", "lock", "--cache-dir", "fresh")
    first_choice = plans_of("model")[0].name
    assert first_choice != "untuned"
    Path("lock").write_text(Path("lock").read_text().replace(first_choice, "untuned"))
    tool("gen", *Q4_K, *BRIEF, "--lock", "lock", "--cache-dir", "empty")
    tuned, counterparts = assert_has_counterparts()
    assert tuned[0].name == counterparts[0].name == "untuned"


def test_an_export_prefers_a_search_of_their_own():
    for activations in ("int8", "int8-b256"):
        tool("gen", *Q4_K, *BRIEF, "--activations", activations, "--cache-dir", "fresh")
    tool("cache", "export", "--cache-dir", "fresh", "-o", "exported")
    assert with_activations("int8-b256", "exported") == plans_of("model")


def test_they_are_rebuilt_from_the_cache_and_from_a_lock():
    command = ("gen", *Q4_K, *BRIEF, "--lock", "lock")
    report(*command)
    before = snapshot("model")
    assert report(*command)["bundle"]["was_up_to_date"]
    shutil.rmtree("model")
    assert report(*command, "--cache-only")["compiled"] == 0
    assert snapshot("model") == before
    shutil.rmtree("model")
    report(*command, "--locked", "--cache-dir", "empty")
    assert snapshot("model") == before
    assert_has_counterparts()


def test_named_activations_and_other_types_get_none():
    tool("gen", *Q4_K, *BRIEF)
    assert_has_counterparts()
    tool("gen", *Q4_K, *BRIEF, "--activations", "int8")
    assert not with_activations("int8-b256")
    tool("gen", *SHAPE, "--format", "q8_0", *BRIEF)
    assert not with_activations("int8-b256")


def test_packing_still_takes_int8():
    tool("gen", *SHAPE, "--format", "tq2_0", *BRIEF)
    assert_has_counterparts()
    packer = Packer(Path("model").absolute())
    assert packer.floats(np.sign(gaussian(24, 512))).activations == b"int8"


def test_a_wrong_one_is_not_written():
    Path("templates/c/pack_x").mkdir(parents=True)
    right = (SOURCE / "templates/c/pack_x/int8.h").read_text()
    wrong = right.replace("codes > -127", "codes > (X_BLOCK_K == 256 ? -100 : -127)")
    assert wrong != right
    Path("templates/c/pack_x/int8.h").write_text(wrong)
    options = ("--template-dir", "templates", "--cache-dir", "fresh")
    failed = report("gen", *Q4_K, *BRIEF, *options, status=1)
    assert "the int8-b256 kernels for llama.cpp" in failed["error"]
    assert not Path("model").exists()
    failed = tool("cache", "export", *options, "-o", "exported", status=1)
    assert "the int8-b256 kernels for llama.cpp" in failed.stderr
    tool("gen", *Q4_K, *BRIEF, *options, "--activations", "int8")
