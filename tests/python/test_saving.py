"""Quantized models of transformers: saving, loading and tuning them."""

import json
import os
import sys
from pathlib import Path

import numpy as np
import pytest
from models import distance, logits, tiny_model
from support.helpers import BUILD, SOURCE, run

pytestmark = [pytest.mark.full, pytest.mark.filterwarnings("error:.*decoded each time")]


def saved_llama(opscope, **settings):
    model, inputs = tiny_model("llama", **settings)
    opscope.torch.quantize(model)
    opscope.torch.save(model, "saved")
    return model, inputs


@pytest.mark.parametrize(
    ("name", "dtype", "settings"),
    [
        ("llama", "float32", {}),
        ("llama", "bfloat16", {"tie_word_embeddings": True}),
        ("llama", "float16", {}),
        *[(name, "float32", {}) for name in ("gemma", "mixtral", "gpt2", "bert", "t5", "vit")],
        pytest.param(
            "whisper", "float32", {}, marks=pytest.mark.filterwarnings("ignore:.*decoded")
        ),
    ],
)
def test_a_loaded_model_gives_the_saved_one_s_bits(opscope, torch, name, dtype, settings):
    from safetensors.torch import load_file

    model, inputs = tiny_model(name, dtype, **settings)
    floats = logits(model, inputs)
    report = opscope.torch.quantize(model)
    assert not any(type(module) is torch.nn.Linear for module in model.modules())
    expected = logits(model, inputs)
    assert 0 < distance(expected, floats) < 0.05
    model.save_pretrained("saved", max_shard_size="100KB")
    stored = [t for file in Path("saved").glob("*.safetensors") for t in load_file(file).values()]
    assert sum(t.numel() for t in stored if t.dtype is torch.uint8) == report.packed_bytes

    loaded, info = type(model).from_pretrained("saved", output_loading_info=True)
    assert not any(info.values())
    assert torch.equal(logits(loaded, inputs), expected)
    assert {
        path: module.format
        for path, module in loaded.named_modules(remove_duplicate=False)
        if isinstance(module, opscope.torch.PackedLayer)
    } == report.formats
    if name != "bert":  # which looks for its tied weights among the parameters
        loaded.tie_weights()
    opscope.torch.save(loaded, "saved")
    assert torch.equal(logits(opscope.torch.load("saved"), inputs), expected)


def test_another_class_and_type_load_the_folder(opscope, torch):
    from transformers import AutoModel

    model, inputs = saved_llama(opscope, tie_word_embeddings=True)
    with torch.no_grad():
        expected = model.model(**inputs)[0]
        assert torch.equal(AutoModel.from_pretrained("saved")(**inputs)[0], expected)
    narrow = opscope.torch.load("saved", dtype=torch.bfloat16)
    assert narrow.lm_head.packed is narrow.model.embed_tokens.packed
    assert logits(narrow, inputs).dtype is torch.bfloat16
    assert distance(logits(narrow.float(), inputs), logits(model, inputs)) < 0.02
    assert narrow.generate(**inputs, max_new_tokens=3, min_new_tokens=3).shape == (2, 8)


def test_layers_that_were_excluded_stay_in_floats(opscope, torch):
    model, inputs = tiny_model("gpt2")
    left = opscope.torch.quantize(model, "int4", exclude=["lm_head", "*.0.mlp.*"]).left
    assert {"transformer.wte", "lm_head"} < set(left)
    opscope.torch.save(model, "saved")
    loaded = opscope.torch.load("saved")
    assert type(loaded.lm_head) is torch.nn.Linear
    assert torch.equal(logits(loaded, inputs), logits(model, inputs))


def test_a_part_that_is_quantized_alone_is_saved_with_the_whole(opscope, torch):
    model, inputs = tiny_model("mixtral")
    opscope.torch.quantize(model.model)
    model.save_pretrained("saved")
    assert torch.equal(logits(opscope.torch.load("saved"), inputs), logits(model, inputs))


def test_adapters_stay_in_floats_and_train(opscope, torch):
    import peft

    model, inputs = tiny_model("llama")
    model = peft.get_peft_model(model, peft.LoraConfig(target_modules=["q_proj"]))
    report = opscope.torch.quantize(model)
    assert len(report.left) == 4
    assert all("lora_" in name for name in report.left)
    model(**inputs, labels=inputs["input_ids"]).loss.backward()
    assert all(p.grad.any() for name, p in model.named_parameters() if "lora_B" in name)


def test_another_method_s_model_is_refused(opscope, torch):
    model, _ = saved_llama(opscope)
    model.hf_quantizer.quantization_config.quant_method = "gptq"
    with pytest.raises(opscope.Error, match="with gptq already"):
        opscope.torch.quantize(model)


def test_without_the_package_loading_fails(opscope, torch):
    saved_llama(opscope)
    code = "import transformers; transformers.AutoModelForCausalLM.from_pretrained('saved')"
    stderr = run(sys.executable, "-c", code, status=1).stderr
    assert "opscope" in stderr
    assert "mismatch" in stderr


def test_damage_and_wrong_folders_are_refused(opscope, torch):
    floats, _ = tiny_model("llama")
    floats.save_pretrained("floats")
    for message, call in [
        ("does not say that opscope", lambda: opscope.torch.load("floats")),
        ("config.json", lambda: opscope.torch.load("absent")),
        ("no quantized layer", lambda: opscope.torch.save(floats, "out")),
        ("torch.save", lambda: opscope.torch.save(torch.nn.Linear(2, 2), "out")),
    ]:
        with pytest.raises(opscope.Error, match=message):
            call()
    saved_llama(opscope)
    with pytest.raises(opscope.Error, match=r"_proj.weight: the layer is .*128"):
        opscope.torch.load("saved", intermediate_size=128)
    weights, config = Path("saved/model.safetensors"), Path("saved/config.json")
    damaged = bytearray(weights.read_bytes())
    damaged[-2000] ^= 1
    weights.write_bytes(damaged)
    with pytest.raises(opscope.Error, match=r"\.weight: it is damaged"):
        opscope.torch.load("saved")
    settings = json.loads(config.read_text())
    settings["quantization_config"]["version"] = 2
    config.write_text(json.dumps(settings))
    with pytest.raises(opscope.Error, match="upgrade opscope"):
        opscope.torch.load("saved")


def test_loading_never_holds_the_weights_twice(opscope, torch, site):
    saved_llama(opscope, hidden_size=1024, intermediate_size=8192)
    code = """if True:
        import re, opscope.torch, transformers.models.llama.modeling_llama
        def peak():
            return 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
        before = peak()
        model = opscope.torch.load("saved")
        print(peak() - before)"""
    done = run(sys.executable, "-c", code, env={**os.environ, "PYTHONPATH": str(site)})
    assert int(done.stdout) < 1.6 * Path("saved/model.safetensors").stat().st_size


def test_tuning_gives_kernels_for_the_very_shapes(opscope, torch, monkeypatch):
    model = torch.nn.Sequential(torch.nn.Embedding(50, 72), torch.nn.Linear(72, 88))
    opscope.torch.quantize(model, "int8")
    ids = torch.arange(50)
    expected = model(ids)
    monkeypatch.setenv("PATH", "/nowhere")
    with pytest.raises(opscope.Error, match="not on the PATH"):
        opscope.torch.tune(model, "tuned")
    monkeypatch.setenv("PATH", f"{BUILD}:{os.defpath}")
    with pytest.raises(opscope.Error, match="--effort"):
        opscope.torch.tune(model, "tuned", effort="great")
    opscope.torch.tune(model, "tuned", batches=[1], effort="quick")
    manifest = json.loads(Path("tuned/manifest.json").read_text())
    assert manifest["signatures"] == ["panels2 int8 88x72 int8"]
    op, built_in = (opscope.pack(torch.randn(n, 72), "int8") for n in (88, 89))
    assert op.kernel(1) == op.kernel(500)
    assert built_in.kernel(1) != built_in.kernel(500)
    assert distance(model(ids), expected) < 1e-5


@pytest.mark.parametrize("release", ["0.2.0"])
@pytest.mark.parametrize("name", ["default", "sized"])
def test_what_a_release_saved_still_loads(opscope, torch, release, name):
    archive = SOURCE / f"tests/samples/{release}.tar.xz"
    run("tar", "-xf", archive, "--no-same-owner", "./saved-models")
    stored = np.load(f"saved-models/{name}.npz")
    model = opscope.torch.load(f"saved-models/{name}")
    actual = logits(model, {"input_ids": torch.from_numpy(stored["tokens"])})
    assert distance(actual, torch.from_numpy(stored["logits"])) < 0.01
