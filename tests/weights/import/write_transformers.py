"""What transformers, bitsandbytes and peft write and decode."""

import copy
from types import SimpleNamespace

import bitsandbytes as bnb
import peft
import torch
import transformers
from saving import expect, projections, save, save_tensors, tiny_llama, weights
from torch.nn.utils import prune
from transformers import AutoModelForCausalLM, BitNetQuantConfig, BitsAndBytesConfig
from transformers.integrations import bitnet, finegrained_fp8, mxfp4

ONE = torch.eye(64)


def fp8(matrix, block, scale_fmt="float"):
    config = transformers.FineGrainedFP8Config(weight_block_size=block, scale_fmt=scale_fmt)
    quantizer = SimpleNamespace(quantization_config=config)
    codes, scales = finegrained_fp8.Fp8Quantize(quantizer).convert({"a.weight": matrix}).values()
    decoded = finegrained_fp8.Fp8Dequantize(quantizer)._dequantize_one(codes, scales, torch.float32)
    return {"weight": codes, "weight_scale_inv": scales}, decoded


def cast_fp8(dtype, name=None):
    """No library is behind these but torch's own casts."""
    codes, scale = (40 * weights(64, 160)).to(dtype), torch.tensor(0.03 if name else 1)
    return {"weight": codes} | ({name: scale} if name else {}), codes.float() * scale


def write_fp8():
    layers = {
        "blocks": fp8(weights(256, 256), (128, 128)),
        "ue8m0": fp8(weights(256, 256), (128, 128), "ue8m0"),
        "e5m2": cast_fp8(torch.float8_e5m2, "weight_scale"),
        "renamed": cast_fp8(torch.float8_e4m3fn, "scale_weight"),
        "bare": cast_fp8(torch.float8_e4m3fn),
    }
    save("fp8", layers)
    config = transformers.FineGrainedFP8Config(modules_to_not_convert=["b"], scale_fmt="ue8m0")
    save("fp8_configured", {"blocks": layers["ue8m0"]}, config.to_dict())
    for case, is_turned in ("fp8_experts", False), ("fp8_turned_experts", True):
        tensors, matrices = {}, {}
        for name, rows, cols in ("experts.gate_up_proj", 256, 256), ("experts.down_proj", 256, 128):
            stack = weights(2 * rows, cols).view(2, rows, cols)
            state, decoded = fp8(stack.mT if is_turned else stack, (128, 128))
            tensors |= {key.replace("weight", name): value for key, value in state.items()}
            matrices |= {f"{name}.{i}": w.T if is_turned else w for i, w in enumerate(decoded)}
        save_tensors(case, tensors, matrices)


def write_gpt_oss():
    """transformers quantizes to MXFP4 only on a GPU, so these bytes are random; it decodes them."""
    tensors, matrices = {}, {}
    for name, joint in ("mlp.experts.down_proj", "_"), ("block.0.mlp.mlp1_weight", "."):
        blocks = torch.randint(256, (3, 64, 5, 16), dtype=torch.uint8)
        scales = torch.randint(118, 128, (3, 64, 5), dtype=torch.uint8)
        tensors |= {f"{name}{joint}blocks": blocks, f"{name}{joint}scales": scales}
        decoded = mxfp4.convert_moe_packed_tensors(blocks, scales, dtype=torch.float32)
        matrices |= {f"{name}.{i}": expert.T for i, expert in enumerate(decoded)}
    tensors |= {"mlp.experts.down_proj_bias": weights(3, 64)}
    tensors |= {"block.0.mlp.mlp1_bias": weights(3, 64)}
    config = transformers.Mxfp4Config(modules_to_not_convert=["lm_head"])
    save_tensors("gpt_oss", tensors, matrices, config.to_dict())


def decode_4bit(layer):
    """As one long row. Blocks run through the flattened matrix, and so bitsandbytes quantizes them;
    but its AVX-512 decoder starts them afresh in each row, which is wrong where they straddle."""
    state = copy.copy(layer.weight.quant_state)
    shape, state.dtype = state.shape, torch.float32
    state.shape = torch.Size([1, shape.numel()])
    return bnb.functional.dequantize_4bit(layer.weight.data, state).view(shape)


def four_bit(kind, nested=False, shape=(64, 64), dtype=torch.float16, **options):
    layer = bnb.nn.Linear4bit(
        shape[1], shape[0], False, compress_statistics=nested, quant_type=kind, **options
    )
    layer.weight.data = original = weights(*shape, dtype)
    state, decoded = layer.to("cpu").state_dict(), decode_4bit(layer)
    assert (decoded - original).norm() < 0.15 * original.norm()
    return state, decoded


def write_bitsandbytes():
    layers = {
        "nf4": four_bit("nf4"),
        "fp4": four_bit("fp4"),
        "storage": four_bit("nf4", quant_storage=torch.bfloat16),
        "nested": four_bit("nf4", True, (160, 192)),
        "straddling": four_bit("nf4", shape=(63, 160)),
    }
    save("bitsandbytes", layers)
    save("bitsandbytes_narrow", {"a": four_bit("nf4", shape=(64, 72))})

    def decode_8bit(layer):
        return bnb.functional.int8_vectorwise_dequant(layer.weight.data, layer.weight.SCB)

    tiny_llama(torch.float16).save_pretrained("llama")
    nf4 = {"load_in_4bit": True, "bnb_4bit_quant_type": "nf4", "bnb_4bit_use_double_quant": True}
    for case, options, decode in (
        ("nf4_model", nf4, decode_4bit),
        ("llm_int8_model", {"load_in_8bit": True}, decode_8bit),
    ):
        model = AutoModelForCausalLM.from_pretrained(
            "llama", quantization_config=BitsAndBytesConfig(**options), device_map="cpu"
        )
        model.save_pretrained(case)
        expect(case, {name: decode(layer) for name, layer in projections(model).items()})


def write_bitnet():
    """Each matrix is what the model, loaded again, makes of the identity."""
    for case, options in {
        "bitlinear": {},
        "autobitlinear": {"linear_class": "autobitlinear"},
    }.items():
        model = tiny_llama(torch.float32)
        bitnet.replace_with_bitnet_linear(model, ["lm_head"], BitNetQuantConfig())
        for layer in projections(model).values():
            layer.weight = bitnet.pack_weights(torch.randint(-1, 2, (64, 64)))
            layer.weight_scale = 2 + torch.rand(1)
        model.config.quantization_config = BitNetQuantConfig(**options)
        model.save_pretrained(case)
        loaded = AutoModelForCausalLM.from_pretrained(case)
        expect(case, {name: layer(ONE).T for name, layer in projections(loaded).items()})
    loaded.save_pretrained("bitnet_unpacked", save_original_format=False)
    expect("bitnet_unpacked", {name: layer(ONE).T for name, layer in projections(loaded).items()})

    model = tiny_llama(torch.bfloat16)
    model.config.quantization_config = BitNetQuantConfig(
        ["lm_head", r"model\.layers\.[\d]+\.mlp"], "autobitlinear", "online"
    )
    model.save_pretrained("bitnet_online")
    loaded = projections(AutoModelForCausalLM.from_pretrained("bitnet_online"))
    converted = {name: module for name, module in loaded.items() if hasattr(module, "online_quant")}
    expect("bitnet_online", {name: module(ONE.bfloat16()).T for name, module in converted.items()})


def adapter(case, model, dtype=torch.float32, **options):
    config = peft.LoraConfig(**{"r": 4, "lora_alpha": 12, "init_lora_weights": False} | options)
    model = peft.get_peft_model(model, config).to(dtype)
    model.save_pretrained(case, save_embedding_layers=False)
    updates = {
        f"{name}.lora": layer.get_delta_weight("default").flatten(1)
        for name, layer in model.float().named_modules()
        if isinstance(layer, peft.tuners.lora.LoraLayer)
    }
    expect(case, {name: w.T if config.fan_in_fan_out else w for name, w in updates.items()})


def small_network():
    layers = {
        "embed": torch.nn.Embedding(48, 64),
        "point": torch.nn.Conv2d(64, 48, 1),
        "wide": torch.nn.Conv2d(8, 8, 3),
    }
    return torch.nn.ModuleDict(layers)


def write_lora():
    adapter(
        "lora_patterns",
        tiny_llama(torch.float32),
        torch.bfloat16,
        target_modules=["q_proj", "k_proj", "v_proj", "up_proj"],
        rank_pattern={"k_proj": 6},
        alpha_pattern={r"^model.layers.\d+.self_attn.(v|o)_proj": 5, "proj": 1, "mlp.up_proj": 7},
    )
    config = transformers.GPT2Config(vocab_size=64, n_embd=16, n_layer=1, n_head=2)
    options = {"target_modules": ["c_attn"], "fan_in_fan_out": True, "use_rslora": True}
    adapter("rslora", transformers.GPT2Model(config), torch.float16, **options)
    adapter("lora_kinds", small_network(), target_modules=["embed", "point"])
    adapter("lora_wide", small_network(), target_modules=["wide"])
    adapter("dora", tiny_llama(torch.float32), target_modules=["q_proj"], use_dora=True)
    for method in "pissa", "pissa_niter_2", "olora":
        adapter(
            method, tiny_llama(torch.float32), target_modules=["q_proj"], init_lora_weights=method
        )
    for case, config in ("loha", peft.LoHaConfig), ("lokr", peft.LoKrConfig):
        model = peft.get_peft_model(tiny_llama(torch.float32), config(target_modules=["q_proj"]))
        model.save_pretrained(case)


def write_converted_pissa():
    """Its update is what training made of the merged weights."""
    base = tiny_llama(torch.float32)
    name = "model.layers.0.self_attn.q_proj"
    original = base.get_submodule(name).weight.detach().clone()
    config = peft.LoraConfig(r=4, target_modules=["q_proj"], init_lora_weights="pissa")
    model = peft.get_peft_model(base, config)
    config.init_lora_weights = True
    model.save_pretrained("pissa_start")
    config.init_lora_weights = "pissa"
    base.get_submodule(name).lora_B["default"].weight.data += weights(64, 4)
    model.save_pretrained("pissa_converted", path_initial_model_for_weight_conversion="pissa_start")
    update = model.merge_and_unload().get_submodule(name).weight - original
    expect("pissa_converted", {f"base_model.model.{name}.lora": update})


def write_parametrized():
    """Each matrix is the weight that PyTorch computes."""
    utils = torch.nn.utils
    normalized = {
        "rows": utils.parametrizations.weight_norm(torch.nn.Linear(64, 48)),
        "columns": utils.parametrizations.weight_norm(torch.nn.Linear(64, 48), dim=1),
        "whole": utils.parametrizations.weight_norm(torch.nn.Linear(64, 48), dim=None),
        "square": utils.parametrizations.weight_norm(torch.nn.Linear(48, 48), dim=1),
        "old": utils.weight_norm(torch.nn.Conv1d(64, 48, 1)),
        "wide": utils.weight_norm(torch.nn.Conv1d(64, 48, 3)),
    }
    model = torch.nn.ModuleDict(normalized)
    for parameter in model.parameters():
        parameter.data *= 0.5 + torch.rand(parameter.shape)
    del normalized["wide"]
    normalized["old"](torch.ones(64, 1))  # which computes its weight
    matrices = {f"{name}.weight": module.weight.flatten(1) for name, module in normalized.items()}
    save_tensors("weight_norm", model.state_dict(), matrices)
    for case, layer in {
        "pruned": prune.l1_unstructured(torch.nn.Linear(8, 8), "weight", 0.5),
        "spectral_norm": utils.spectral_norm(torch.nn.Linear(8, 8)),
        "orthogonal": utils.parametrizations.orthogonal(torch.nn.Linear(8, 8)),
    }.items():
        save(case, {"a": (layer.state_dict(), layer.weight)})
