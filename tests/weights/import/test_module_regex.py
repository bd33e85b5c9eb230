"""A config's regular expressions pick the modules that Python's `re` would."""

import re

import pytest
from checking import MODEL, assert_holds, refusal, save
from support.helpers import gaussian, report

A, B = gaussian(4, 64), gaussian(32, 4, 1)
MODULES = (
    "model.layers.0.self_attn.q_proj",
    "model.layers.12.self_attn.v_proj",
    "model.layers.3.mlp.gate",
    "model.layers.3.mlp.gate_proj",
    "model.layers.31.mlp.experts.7.down_proj",
    "visual.blocks.0.attn.qkv_proj",
)
PATTERNS = [
    "q_proj",
    "proj",
    "mlp.gate",
    "self.attn.v.proj",
    "^model.layers.0.self_attn.q_proj",
    ".*mlp.gate$",
    "visual.*",
    r"model\.layers\.\d+\.self_attn\.(q|k|v)_proj",
    r"model\.layers\.\d{2}\..*",
    r".*\.layers\.[0-3]\.(?:mlp|self_attn)\.\w+",
    r"^(?!.*visual).*_proj",
    r".*(?<!gate)_proj$",
    r".*?experts\.[^.]+\.down_proj\Z",
    r"(?i:Q_PROJ)|gate",
]


def save_adapter(pattern, modules=MODULES):
    tensors = {f"{m}.lora_{s}.weight": t for m in modules for s, t in (("A", A), ("B", B))}
    save(tensors, adapter_config={"r": 4, "lora_alpha": 4, "alpha_pattern": {pattern: 8}})


@pytest.mark.parametrize("pattern", PATTERNS)
def test_alpha_patterns_match_as_in_peft(pattern):
    save_adapter(pattern)
    scales = {m: 2 if re.match(rf"(.*\.)?({pattern})$", m) else 1 for m in MODULES}
    assert_holds({f"{m}.lora": scale * B @ A for m, scale in scales.items()})


@pytest.mark.parametrize("pattern", PATTERNS)
def test_bitnet_leaves_out_the_modules_that_match_at_either_end(pattern):
    config = {
        "quant_method": "bitnet",
        "linear_class": "autobitlinear",
        "quantization_mode": "online",
        "modules_to_not_convert": [pattern],
    }
    save({f"{m}.weight": gaussian(16, 64) for m in MODULES}, config={"quantization_config": config})
    tensors = report("probe", MODEL)["tensors"]
    floats = {tensor["name"] for tensor in tensors if "ternary" not in tensor["format"]}
    left_out = [m for m in MODULES if re.match(pattern, m) or re.search(f"(?:{pattern})$", m)]
    assert floats == {f"{m}.weight" for m in left_out}


@pytest.mark.parametrize(
    ("pattern", "words"),
    [
        ("(q_proj", "not a valid regular expression (missing closing parenthesis"),
        ("*.q_proj", "not a valid regular expression"),
        ("a{,2}", "write {0,n}"),
        ("(a|aa)+(b|c)", "match limit exceeded"),
    ],
)
def test_a_malformed_or_exponential_pattern_is_refused(pattern, words):
    save_adapter(pattern, ["a" * 28])
    message = refusal()
    assert words in message
    assert f"'{pattern}'" in message
