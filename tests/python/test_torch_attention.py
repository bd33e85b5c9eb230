"""Attention on the float kernels, against PyTorch's in f64."""

import importlib

import pytest
from models import distance, logits, tiny_model

pytestmark = pytest.mark.full

LIMITS = {"float32": 1e-6, "float16": 4e-4, "bfloat16": 4e-3}


@pytest.fixture
def module(torch, monkeypatch):
    """Made to take small problems too."""
    module = importlib.import_module("opscope.torch._attention")
    for name in ("MIN_ROWS", "MIN_KEYS", "MIN_SCORES"):
        monkeypatch.setattr(module, name, 1)
    return module


def operands(torch, dtype, tokens, keys, heads=(6, 2), widths=(40, 24)):
    torch.manual_seed(tokens)
    shapes = (tokens, heads[0], widths[0]), (keys, heads[1], widths[0]), (keys, heads[1], widths[1])
    return [(2 * torch.randn(2, *shape)).to(dtype).transpose(1, 2) for shape in shapes]


def in_f64(torch, *tensors, **options):
    wide = [t.double() if t is not None and t.is_floating_point() else t for t in tensors]
    return torch.nn.functional.scaled_dot_product_attention(*wide, **options)


@pytest.mark.parametrize("dtype", LIMITS)
@pytest.mark.parametrize(("tokens", "keys"), [(16, 1), (45, 64), (130, 200), (700, 131)])
def test_every_kind_of_mask(torch, module, monkeypatch, dtype, tokens, keys):
    monkeypatch.delattr(module, "pytorch_attention")
    limit, dtype = LIMITS[dtype], getattr(torch, dtype)
    given = operands(torch, dtype, tokens, keys)
    seen = torch.rand(2, 1, tokens, keys) < 0.7
    seen[0, :, 3], seen[1, :, 5:, :64] = False, False
    additive = torch.randn(seen.shape).masked_fill(~seen, -torch.inf).to(dtype)
    lowest = torch.zeros(1, 1, 1, keys, dtype=dtype)
    lowest[..., 1::2] = torch.finfo(dtype).min
    for mask, options in [
        (None, {}),
        (None, {"is_causal": True, "scale": 0.05}),
        *[
            (mask, {})
            for mask in (seen, seen[1:, :, :1], seen.mT.contiguous().mT, additive, lowest)
        ],
    ]:
        expected = in_f64(torch, *given, mask, enable_gqa=True, **options)
        assert (
            distance(module.attention(*given, mask, enable_gqa=True, **options), expected) < limit
        )


def test_what_the_kernels_lack_is_pytorch_s(torch, module):
    query, key, value = operands(torch, torch.float32, 20, 30, heads=(2, 2))
    infinite, nan = value.clone(), query.clone()
    infinite[0, 0, 3, 3], nan[1, 1, 2, 2] = torch.inf, torch.nan
    for given in [
        (query, key, value[..., :20]),
        (query[:, :, :0], key, value),
        (query[:1], key, value),
        (query, key[:1], value[:1]),
        (query, key, value, torch.randn(2, 2, 20, 30)),
        (query, key, value, torch.randn(20, 30)),
        (query[0], key[0], value[0]),
        (query, key, infinite),
        (nan, key, value),
    ]:
        actual, expected = module.attention(*given), in_f64(torch, *given).float()
        torch.testing.assert_close(actual, expected, equal_nan=True, atol=1e-4, rtol=1e-4)
    with torch.autocast("cpu"):
        assert module.attention(query, key, value).dtype is torch.bfloat16
    assert module.attention(query.requires_grad_(), key, value).requires_grad
    assert not module.attention(query.detach(), key, value, None, 1.0).any()


def test_only_quantized_models_attend_on_the_kernels(opscope, torch):
    def count_calls(model):
        with torch.profiler.profile() as profile:
            outputs = logits(model, inputs)
        return outputs, sum(event.name == "opscope::attention" for event in profile.events())

    (model, _), (floats, _) = tiny_model("llama"), tiny_model("llama")
    inputs = {"input_ids": torch.randint(3, 200, (2, 80)), "attention_mask": torch.ones(2, 80)}
    inputs["attention_mask"][0, :7] = 0
    opscope.torch.quantize(model, "f32")
    (actual, ours), (expected, theirs) = count_calls(model), count_calls(floats)
    assert (ours, theirs) == (2, 0)
    assert distance(actual, expected) < 1e-5
    torch.compiler.reset()
    compiled = torch.compile(model, fullgraph=True, backend="aot_eager")
    assert torch.equal(logits(compiled, inputs), actual)
    model.config.use_cache = False
    with torch.no_grad():
        tokens = torch.export.Dim("tokens", max=100)
        program = torch.export.export(model, (inputs["input_ids"],), dynamic_shapes=({1: tokens},))
        assert "opscope.attention" in str(program.graph)
        for ids in (inputs["input_ids"], inputs["input_ids"][:, :5]):
            assert distance(program.module()(ids).logits, model(ids).logits) < 1e-5
