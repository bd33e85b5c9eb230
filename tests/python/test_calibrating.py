"""quantize's calibration and max_size, and the comparison with a baseline."""

import copy
import math
import re

import pytest
from models import VOCABULARY, distance, logits, tiny_model

pytestmark = pytest.mark.full


def correlated(torch, count, seed, cols=256):
    mixing = torch.randn(8, cols, generator=torch.Generator().manual_seed(0))
    random = torch.Generator().manual_seed(seed)
    return (
        torch.randn(count, 8, generator=random) @ mixing
        + torch.randn(count, cols, generator=random) / 2
    )


def stack(torch, count=4):
    torch.manual_seed(0)
    return torch.nn.Sequential(*(torch.nn.Linear(256, 256) for _ in range(count)))


def bits_of(done):
    return 32 * done.packed_bytes / done.float_bytes


@pytest.mark.parametrize("choice", [("int4-g32",), ("lut4-g32",), ("int4",), (None, "4.6bpw"), ()])
def test_calibration_lowers_the_error(opscope, torch, choice):
    original, x = stack(torch), correlated(torch, 64, 99)
    plain, calibrated = copy.deepcopy(original), copy.deepcopy(original)
    opscope.torch.quantize(plain, *choice)
    samples = (correlated(torch, 256, seed) for seed in range(1, 9))
    opscope.torch.quantize(calibrated, *choice, calibration=samples)
    for model in (plain, calibrated):  # so that rounding X does not count
        for layer, floats in zip(model, original, strict=True):
            layer.error = distance(
                x @ layer.weight.source.dequantize(x.dtype).T, x @ floats.weight.T
            )
    assert calibrated[0].error < 0.5 * plain[0].error
    assert distance(calibrated(x), original(x)) < 0.9 * distance(plain(x), original(x))


@pytest.mark.parametrize("name", ["llama", "mixtral", "gpt2", "bert", "t5", "vit", "whisper"])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_architectures(opscope, torch, name, dtype, recwarn):
    model, inputs = tiny_model(name, dtype)
    expected = logits(model, inputs)
    model.train()
    with torch.inference_mode(dtype == "bfloat16"):
        done = opscope.torch.quantize(model, max_size="9bpw", calibration=[inputs] * 3)
    assert not [warning for warning in recwarn if "gradient" in str(warning.message)]
    assert bits_of(done) <= 9 * (2 if dtype == "bfloat16" else 1)
    assert all(module.training for module in model.modules())
    assert not any(parameter.grad is not None for parameter in model.parameters())
    assert not any(m._forward_hooks or m._forward_pre_hooks for m in model.modules())
    assert distance(logits(model.eval(), inputs), expected) < 0.08


@pytest.mark.parametrize("count", [1, 6])
@pytest.mark.parametrize("bits", [3.7, 4.7, 6, 8.1])
def test_it_lands_just_under_the_size(opscope, torch, count, bits):
    model = torch.nn.ModuleList(torch.nn.Linear(4096, 192) for _ in range(count))
    done = opscope.torch.quantize(model, max_size=f"{bits}bpw")
    assert 0.98 * bits <= bits_of(done) <= bits


def test_bits_go_where_the_outputs_depend_on_them(opscope, torch):
    class Branches(torch.nn.Module):
        def __init__(self, gains):
            super().__init__()
            self.gains, self.parts = gains, stack(torch, 2)

        def forward(self, x):
            return sum(gain * part(x) for gain, part in zip(self.gains, self.parts, strict=True))

    for gains in [(1, 0.1), (0.1, 1)]:
        model = Branches(gains)
        done = opscope.torch.quantize(model, None, "4.6bpw", [torch.randn(512, 256)])
        assert done.errors[f"parts.{gains.index(1)}"] < done.errors[f"parts.{gains.index(0.1)}"] / 2


def test_large_rows_that_hardly_matter_attract_no_bits(opscope, torch):
    """As where one layer gives large keys and small values."""
    model = stack(torch, 2)
    model[0].weight.data[:128] *= 100
    model.forward = lambda x: 0.1 * model[0](x)[:, 128:] + model[1](x)[:, :128]
    done = opscope.torch.quantize(model, None, "4.6bpw", [torch.randn(512, 256)])
    assert done.errors["1"] < done.errors["0"] / 2


def test_several_passes_give_the_bytes_of_one(opscope, torch, monkeypatch):
    samples, runs = [correlated(torch, 300, seed) for seed in range(2)], []
    whole, parts = stack(torch), stack(torch)
    opscope.torch.quantize(whole, None, "5bpw", samples)
    monkeypatch.setattr(opscope.torch._calibration, "MIN_PASS_BYTES", 0)
    parts.register_forward_pre_hook(lambda *_: runs.append(1))
    opscope.torch.quantize(parts, None, "5bpw", samples)
    assert len(runs) > 16
    assert all(torch.equal(a.packed, b.packed) for a, b in zip(whole, parts, strict=True))


def test_a_layer_that_never_runs_or_meets_only_zeros(opscope, torch):
    model = stack(torch, 3)
    model.forward = lambda x: model[0](x) + model[1](0 * x)
    done = opscope.torch.quantize(model, None, "6bpw", [torch.randn(64, 256)])
    assert len(done.errors) == 3
    assert max(done.errors.values()) < 0.1


def test_a_model_with_no_gradient_is_sized_by_rule(opscope, torch):
    model = stack(torch, 2)
    model.forward = lambda x: model[1](model[0](x)).detach()
    with pytest.warns(UserWarning, match="no gradient"):
        done = opscope.torch.quantize(model, None, "5bpw", [torch.randn(64, 256)])
    assert 4.9 <= bits_of(done) <= 5


def test_failures_change_nothing(opscope, torch):
    model, quantize = stack(torch, 2), opscope.torch.quantize
    with pytest.raises(opscope.Error, match="smallest possible") as refusal:
        quantize(model, max_size="1bpw")
    with pytest.raises(opscope.Error, match=r"0's calibration inputs.*NaN"):
        quantize(model, calibration=[torch.full((4, 256), math.nan)])
    with pytest.raises(RuntimeError, match="shapes"):
        quantize(model, calibration=[torch.ones(4, 100)])
    for options, kind, message in [
        ({"max_size": "big"}, ValueError, "not a size"),
        ({"max_size": 10**6, "format": "int8"}, ValueError, "cannot go with"),
        ({"calibration": []}, ValueError, "no inputs"),
        ({"calibration": ["some text"]}, TypeError, "tokenize"),
        ({"calibration": {"input": torch.ones(1, 256)}}, TypeError, "iterable"),
    ]:
        with pytest.raises(kind, match=message):
            quantize(model, **options)
    assert all(type(layer) is torch.nn.Linear and not layer._forward_pre_hooks for layer in model)
    smallest = int(re.search(r"(\d+) bytes", str(refusal.value))[1])
    assert quantize(model, max_size=smallest).packed_bytes <= smallest


def test_a_baseline_agrees_with_the_definitions(opscope, torch):
    model = tiny_model("llama")[0]
    tokens = torch.randint(3, VOCABULARY, (2, 9))
    mask = torch.tensor([[1] * 9, [1] * 5 + [0] * 4])
    inputs = {"input_ids": tokens, "attention_mask": mask}

    def measure():
        with torch.no_grad():
            output = model(**inputs, labels=tokens.masked_fill(mask == 0, -100))
        return output.logits[mask == 1].double().log_softmax(-1), float(output.loss.exp())

    baseline, before = opscope.torch.Baseline(model, iter([inputs])), measure()
    assert baseline.compare(model).kl_divergence == 0
    opscope.torch.quantize(model, "int4")
    result, after = baseline.compare(model), measure()
    divergence = torch.kl_div(after[0], before[0], reduction=0, log_target=True).sum(-1).mean()
    assert result.kl_divergence == pytest.approx(float(divergence), rel=0.02)
    assert result.kl_divergence > 0
    assert (result.perplexity_before, result.perplexity_after) == pytest.approx(
        (before[1], after[1]), rel=1e-5
    )
    assert result.predictions == 14
    assert "Perplexity went from" in str(result)


@pytest.mark.parametrize("name", ["bert", "t5", "vit"])
def test_only_a_causal_model_has_a_perplexity(opscope, torch, name):
    model, inputs = tiny_model(name)
    result = opscope.torch.Baseline(model, [inputs]).compare(model)
    assert (result.same_top, result.perplexity_after) == (1, None)
