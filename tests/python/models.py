"""Tiny random models of transformers, each with an input."""

SIZES = {"hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 2}
HEADS = {"num_attention_heads": 4}
VOCABULARY = 200


def tiny_model(name, dtype="float32", **settings):
    import torch
    import transformers as hf

    torch.manual_seed(0)
    text = {**SIZES, **HEADS, "vocab_size": VOCABULARY, **settings}
    tokens = {"input_ids": torch.randint(3, VOCABULARY, (2, 5))}
    both = {**tokens, "decoder_input_ids": tokens["input_ids"][:, :3]}
    layers = {
        "encoder_layers": 1,
        "decoder_layers": 1,
        "encoder_ffn_dim": 96,
        "decoder_ffn_dim": 96,
    }
    layers |= {"encoder_attention_heads": 4, "decoder_attention_heads": 4, "d_model": 64}
    ids = {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2, "decoder_start_token_id": 1}
    kinds = {
        "llama": lambda: (
            hf.LlamaForCausalLM(hf.LlamaConfig(num_key_value_heads=2, **text)),
            tokens,
        ),
        "gemma": lambda: (
            hf.Gemma3ForCausalLM(hf.Gemma3TextConfig(num_key_value_heads=2, head_dim=16, **text)),
            tokens,
        ),
        "mixtral": lambda: (
            hf.MixtralForCausalLM(hf.MixtralConfig(num_key_value_heads=2, **text)),
            tokens,
        ),
        "gpt2": lambda: (hf.GPT2LMHeadModel(hf.GPT2Config(**text, **ids)), tokens),
        "bert": lambda: (hf.BertForMaskedLM(hf.BertConfig(**text)), tokens),
        "t5": lambda: (
            hf.T5ForConditionalGeneration(hf.T5Config(d_ff=96, d_kv=16, **text)),
            both,
        ),
        "vit": lambda: (
            hf.ViTForImageClassification(
                hf.ViTConfig(image_size=32, patch_size=8, **SIZES, **HEADS)
            ),
            {"pixel_values": torch.randn(2, 3, 32, 32)},
        ),
        "whisper": lambda: (
            hf.WhisperForConditionalGeneration(
                hf.WhisperConfig(vocab_size=VOCABULARY, max_source_positions=20, **layers, **ids)
            ),
            {"input_features": torch.randn(2, 80, 40), "decoder_input_ids": both["input_ids"]},
        ),
    }
    model, inputs = kinds[name]()
    for path, parameter in model.named_parameters():
        parameter.data += 0.05 * path.endswith("bias") * torch.randn_like(parameter)
    dtype = getattr(torch, dtype)
    inputs = {key: x.to(dtype) if x.is_floating_point() else x for key, x in inputs.items()}
    return model.to(dtype).eval(), inputs


def logits(model, inputs):
    import torch

    with torch.no_grad():
        return model(**inputs).logits


def distance(actual, expected):
    actual, expected = actual.detach().double(), expected.detach().double()
    return float((actual - expected).norm() / expected.norm())
