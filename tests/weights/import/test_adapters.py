"""A LoRA's names, and the places where its alpha may be."""

import numpy as np
import pytest
from checking import MODEL, assert_holds, refusal, save, taken
from support.helpers import BRIEF, gaussian, tool

A, B = gaussian(4, 64), gaussian(32, 4, 1)
PEFT = {"m.lora_A.weight": A, "m.lora_B.weight": B}
CONFIG = {"peft_type": "LORA", "r": 4, "lora_alpha": 2}


@pytest.mark.parametrize(
    ("a", "b", "name"),
    [
        ("m.lora_down.weight", "m.lora_up.weight", "m.lora"),
        ("m.lora.down.weight", "m.lora.up.weight", "m.lora"),
        ("m_lora.down.weight", "m_lora.up.weight", "m.lora"),
        ("m.lora_linear_layer.down.weight", "m.lora_linear_layer.up.weight", "m.lora"),
        ("m.lora_A", "m.lora_B", "m.lora"),
        ("m.lora_A.default.weight", "m.lora_B.default.weight", "m.lora"),
        ("m.lora_A.speech.weight", "m.lora_B.speech.weight", "m.speech.lora"),
    ],
)
def test_names(a, b, name):
    save({a: A[..., None, None], b: B[..., None, None], "m.alpha": np.float16(2)})
    assert_holds({name: B @ A / 2})


def test_a_models_own_thin_layers_are_no_adapter():
    save({"q_lora_A.weight": A, "q_lora_B.weight": B})
    assert taken() == {"q_lora_A.weight", "q_lora_B.weight"}


def prefixed(component, config):
    return {f"{component}.{key}": value for key, value in config.items()}


@pytest.mark.parametrize(
    ("alpha", "header", "configs", "scale"),
    [
        (np.int64(8), {}, {}, 2),
        (np.ones(1, np.float32), {"ss_network_alpha": "8"}, {"adapter_config": CONFIG}, 0.25),
        (None, {"ss_network_alpha": "8.0", "ss_network_dim": "4"}, {}, 2),
        (None, {"lora_alpha": "1"}, {}, 0.25),
        (None, {"lora_alpha": "6", "use_rslora": "True", "peft_config": "LoraConfig()"}, {}, 3),
        (None, {"lora_adapter_metadata": CONFIG | {"use_rslora": True, "lora_alpha": 6}}, {}, 3),
        (None, {"lora_adapter_metadata": CONFIG}, {"adapter_config": {"lora_alpha": 9}}, 0.5),
        (None, {}, {"adapter_config": {"lora_alpha": 6}}, 1.5),
    ],
)
def test_where_alpha_is(alpha, header, configs, scale):
    save(PEFT | ({} if alpha is None else {"m.alpha": alpha}), header, **configs)
    assert_holds({"m.lora": scale * B @ A})


def test_each_component_of_a_pipeline_has_its_own_config():
    names = ("unet.m", "unet.n", "text_encoder.m")
    tensors = {f"{name}.lora_{s}.weight": t for name in names for s, t in (("A", A), ("B", B))}
    header = prefixed("unet", CONFIG | {"alpha_pattern": {"^n": 12}})
    header |= prefixed("text_encoder", CONFIG | {"lora_alpha": 4})
    save(tensors, {"lora_adapter_metadata": header})
    assert_holds({f"{n}.lora": s * B @ A for n, s in zip(names, (0.5, 3, 1), strict=True)})
    save(tensors, {"lora_adapter_metadata": header | {"unet.init_lora_weights": "olora"}})
    assert "changes the base" in refusal()
    assert taken("--exclude", "unet.*") == {"text_encoder.m.lora"}


@pytest.mark.parametrize(
    ("tensors", "header", "configs"),
    [
        ({}, {}, {}),
        ({}, {}, {"adapter_config": {"r": 4}}),
        ({}, {"ss_network_alpha": "Dynamic"}, {}),
        ({}, {"ss_network_alpha": "8", "ss_network_dim": "16"}, {}),
        ({}, {"ss_network_alpha": "8", "ss_network_args": {"conv_alpha": "1"}}, {}),
        ({}, {"lora_alpha": "8", "alpha_pattern": {"m": 2}}, {}),
        ({"m.alpha": np.float32(0)}, {}, {}),
        ({"m.alpha": np.ones(4, np.float32)}, {}, {}),
    ],
)
def test_alpha_is_never_guessed(tensors, header, configs):
    save(PEFT | tensors, header, **configs)
    assert "give --lora-alpha (4, its rank" in refusal()
    assert_holds({"m.lora": 3 * B @ A}, "--lora-alpha", "12")


def test_a_bundle_and_a_lock_notice_another_alpha():
    save(PEFT)
    command = ("gen", "--tensor", MODEL, *BRIEF, "--lock", "opscope.lock")
    tool(*command, "--lora-alpha", "4")
    tool(*command, "--lora-alpha", "4", "--locked")
    tool(*command, "--lora-alpha", "8", "--locked", status=1)
    for alpha in 4, 8:
        assert_holds({"m.lora": alpha / 4 * B @ A}, "--lora-alpha", alpha)
    assert "above 0" in refusal("--lora-alpha", "0")


@pytest.mark.parametrize("method", ["pissa", "OLoRA", "corda", "loftq", "lora_ga", "novel"])
def test_an_adapter_of_a_changed_base(method):
    save(PEFT, adapter_config=CONFIG | {"init_lora_weights": method})
    assert f"'{method}', changes the base" in refusal()
    assert taken("--disregard", "init_lora_weights") == {"m.lora"}


@pytest.mark.parametrize("key", [None, "peft_config", "ss_network_args"])
def test_a_header_that_tells_of_a_changed_base(key):
    for method in "pissa", "gaussian":
        settings = {"init_lora_weights": method, "learning_rate": 1}
        save(PEFT | {"m.alpha": np.float32(4)}, {key: settings} if key else settings)
        if method == "pissa":
            assert "changes the base" in refusal()
        else:
            assert taken() == {"m.lora"}


@pytest.mark.parametrize(
    ("tensors", "config", "words"),
    [
        ({}, {"novel": True}, "novel=true in the adapter's config"),
        ({}, {"peft_type": "NOVEL"}, "peft_type=NOVEL"),
        ({"m.dora_scale": B[:, :1]}, {}, "DoRA"),
        ({"m.lora_mid.weight": A[:, :4]}, {}, "Tucker"),
        ({"m.lora_diag": A[0]}, {}, "m.lora_diag beside it"),
        ({"n.lora_a": A.T, "n.lora_b": B.T}, {}, "another kind"),
        ({"n/lora_kernel_a": A.T, "n/lora_kernel_b": B.T}, {}, "another kind"),
        ({"n.lora_up.weight": B}, {}, "incomplete"),
    ],
)
def test_what_else_an_adapter_has_must_be_known(tensors, config, words):
    save(PEFT | tensors, adapter_config=CONFIG | config)
    assert words in refusal()
