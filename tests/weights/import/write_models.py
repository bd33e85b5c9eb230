"""Whole models that ModelOpt, AutoRound and MLX quantize, save and decode."""

import copy
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from saving import PACKERS, expect, projections, tiny_llama, weights


def expose(*prefixes):
    """Makes these packers importable and no others, which transformers and peft would pick up."""
    folder = Path(f"{prefixes[0]}-packers").resolve()
    folder.mkdir()
    for entry in PACKERS.iterdir():
        if entry.name.startswith(prefixes):
            (folder / entry.name).symlink_to(entry)
    sys.path.append(str(folder))


def uneven_llama(dtype, **sizes):
    model = tiny_llama(dtype, **{"intermediate_size": 128} | sizes)
    for module in projections(model).values():
        module.weight.data = weights(*module.weight.shape, dtype)
    model.config.architectures = ["LlamaForCausalLM"]
    return model


def decode_modelopt(stored, name):
    from modelopt.torch.export.quant_utils import from_quantized_weight
    from modelopt.torch.quantization.qtensor import FP8QTensor, NVFP4QTensor

    codes, scales = stored[name], stored[f"{name}_scale"]
    if codes.dtype == torch.uint8:
        tensor = NVFP4QTensor((len(codes), 2 * codes.shape[1]), torch.float32, codes)
        second = stored[f"{name}_scale_2"]
        return tensor.dequantize(scale=scales, double_scale=second, block_sizes={-1: 16})
    if scales.ndim > 1:
        tensor = FP8QTensor(codes.shape, torch.float32, codes)
        blocks = scales.reshape(len(codes) // 128, -1)
        return tensor.dequantize(scale=blocks, block_sizes={-1: 128, -2: 128})
    return from_quantized_weight(codes, scales.reshape(-1, 1), "fp8", torch.float32)


def write_modelopt():
    expose("modelopt", "nvidia_modelopt", "omegaconf", "pulp")
    # It still asks for TorchScript, which this torch no longer has.
    with mock.patch.object(torch.jit, "script", lambda function: function, create=True):
        import modelopt.torch.quantization as mtq
        from modelopt.torch.export import export_hf_checkpoint

    mixed = copy.deepcopy(mtq.NVFP4_DEFAULT_CFG)
    for kind in "weight", "input":
        fp8 = {"quantizer_name": f"*self_attn*{kind}_quantizer", "cfg": {"num_bits": (4, 3)}}
        mixed["quant_cfg"].append(fp8)
    for case, config, sizes in (
        ("modelopt_fp8", mtq.FP8_DEFAULT_CFG, {}),
        ("modelopt_fp8_rows", mtq.FP8_PER_CHANNEL_PER_TOKEN_CFG, {}),
        (
            "modelopt_fp8_blocks",
            mtq.FP8_2D_BLOCKWISE_WEIGHT_ONLY_CFG,
            {"hidden_size": 256, "intermediate_size": 384},
        ),
        ("modelopt_nvfp4", mtq.NVFP4_DEFAULT_CFG, {}),
        ("modelopt_mixed", mixed, {}),
        ("modelopt_int4_awq", mtq.INT4_AWQ_CFG, {"hidden_size": 128}),
    ):
        model = uneven_llama(torch.bfloat16, **sizes)
        # Rounding the activations takes a GPU, and changes nothing that is stored.
        with mock.patch.object(mtq.nn.TensorQuantizer, "_fake_quantize", lambda _, x: x):
            mtq.quantize(model, config, lambda model: model(torch.arange(16)[None]))
            export_hf_checkpoint(model, export_dir=case)
        if "awq" not in case:
            stored = load_file(f"{case}/model.safetensors")
            expect(case, {name: decode_modelopt(stored, name) for name in projections(model)})


def load_auto_round(case):
    """transformers picks AutoRound's kernel by the config."""
    from transformers import AutoModelForCausalLM, AutoRoundConfig

    config = AutoRoundConfig(backend="torch")
    layers = projections(AutoModelForCausalLM.from_pretrained(case, quantization_config=config))
    return {name: layer.float()(torch.eye(layer.infeatures)).T for name, layer in layers.items()}


def unpack_auto_round(case):
    """For the packings that it loads only on a GPU. Some zero points become the largest."""
    from auto_round.export.export_to_awq.utils import dequantize_gemm
    from auto_round_extension.torch.qlinear_torch_zp import QuantLinear

    stored = {
        name: tensor.clone() for name, tensor in load_file(f"{case}/model.safetensors").items()
    }
    matrices = {}
    for stem in (name.removesuffix("qweight") for name in stored if name.endswith("qweight")):
        stored[f"{stem}qzeros"][0, 0] = -1
        state = {key: stored[stem + key] for key in ("qweight", "qzeros")}
        state["scales"] = stored[f"{stem}scales"].float()
        groups, rows = state["scales"].shape
        if "awq" in case:
            matrices[f"{stem}weight"] = dequantize_gemm(**state, bits=4, group_size=32).T
        else:
            layer = QuantLinear(4, 32, 32 * groups, rows, bias=False).float()
            layer.load_state_dict(state)
            matrices[f"{stem}weight"] = layer(torch.eye(32 * groups)).T
    save_file(stored, f"{case}/model.safetensors")
    return matrices


def write_auto_round():
    """It rounds to nearest, since tuning changes no layout."""
    expose("auto_round", "cpuinfo", "py_cpuinfo")
    sys.modules["datasets"] = mock.MagicMock(__spec__=None)  # which only its calibration calls
    from auto_round import AutoRound

    widths = {"q_proj": 2, "k_proj": 3, "v_proj": 5, "o_proj": 6, "up_proj": 7, "gate_proj": 8}
    mixed = {name: {"bits": bits} for name, bits in widths.items()}
    for case, layout, options, decode in (
        ("auto_round", "", {"layer_config": mixed}, load_auto_round),
        ("auto_round_asymmetric", "", {"sym": False, "layer_config": mixed}, load_auto_round),
        ("auto_round_gptq", ":auto_gptq", {"sym": False}, unpack_auto_round),
        ("auto_round_awq", ":auto_awq", {"sym": False}, unpack_auto_round),
    ):
        options |= {"bits": 4, "group_size": 32, "iters": 0, "disable_opt_rtn": True}
        quantizer = AutoRound(uneven_llama(torch.float16), mock.Mock(), device_map="cpu", **options)
        _, folder = quantizer.quantize_and_save(f"{case}-work", format=f"auto_round{layout}")
        Path(folder).rename(case)
        expect(case, decode(case))
    del sys.modules["datasets"]


def write_mlx():
    expose("mlx_lm")
    import mlx.core as mx
    from mlx_lm import utils
    from mlx_lm.models import mixtral

    def decoded(module):
        """In f32, since in the scales' own type MLX would round the products."""
        scales, biases = module.scales, module.get("biases")
        if module.mode == "affine":
            scales, biases = scales.astype(mx.float32), biases.astype(mx.float32)
        options = {"group_size": module.group_size, "bits": module.bits, "mode": module.mode}
        return np.array(mx.dequantize(module.weight, scales, biases, **options, dtype=mx.float32))

    def write(case, dtype, own=None, **options):
        sizes = {"vocab_size": 64, "hidden_size": 128, "intermediate_size": 256}
        counts = {"num_hidden_layers": 1, "num_attention_heads": 2, "num_key_value_heads": 1}
        config = {"model_type": "mixtral", "num_local_experts": 2} | sizes | counts
        model = mixtral.Model(mixtral.ModelArgs.from_dict(config))
        model.apply(lambda array: (mx.random.normal(array.shape) * 0.1 + 0.03).astype(dtype))
        _, config = utils.quantize_model(
            model,
            config,
            **{"group_size": None, "bits": None} | options,
            quant_predicate=lambda path, _: (own or {}).get(path.rpartition(".")[2], True),
        )
        utils.save_model(case, model)
        utils.save_config(config, Path(case, "config.json"))
        matrices = {}
        for path, module in model.named_modules():
            if "scales" in module and path.endswith(("proj", "gate")):
                values = decoded(module)
                stack = {f"{path}.weight.{i}": matrix for i, matrix in enumerate(values)}
                matrices |= stack if values.ndim == 3 else {f"{path}.weight": values}
        np.savez(case, **matrices)

    mx.random.seed(0)
    widths = {"q_proj": (8, 32), "k_proj": (2, 128), "v_proj": (3, 64), "o_proj": (5, 32)}
    widths |= {"up_proj": (6, 64), "gate_proj": (1, 32)}
    own = {name: {"bits": bits, "group_size": group} for name, (bits, group) in widths.items()}
    write("mlx", mx.bfloat16, own)
    write("mlx_f16", mx.float16)
    modes = {"q_proj": ("mxfp8", 8, 32), "k_proj": ("nvfp4", 4, 16), "up_proj": ("nvfp4", 4, 16)}
    own = {
        k: {"mode": m, "bits": bits, "group_size": group} for k, (m, bits, group) in modes.items()
    }
    write("mlx_floats", mx.bfloat16, own, mode="mxfp4")
