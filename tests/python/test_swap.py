"""What a model does once its layers are swapped, and recording its inputs before."""

import copy
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from support.helpers import error, gaussian, product
from swapping import (
    BIAS,
    EXACT,
    K,
    N,
    W,
    holder,
    is_product,
    linear,
    make,
    swap_w,
    tied,
)

pytestmark = pytest.mark.full


def test_layers_that_do_more_than_multiply_are_left(opscope, torch, path):
    class Doubling(torch.nn.Linear):
        def forward(self, x):
            return 2 * super().forward(x)

    model = holder(torch, **{name: linear(torch, W) for name in ("a", "b", "c")}, d=Doubling(K, N))
    model.c.register_forward_hook(print)
    left = swap_w(opscope, model, path, exclude="b*").left
    assert list(left) == ["b", "c", "d"]
    assert all(
        why in left[name] for name, why in zip(left, ("exclu", "hooks", "forw"), strict=True)
    )


def test_a_swapped_layer_has_no_weights_and_no_backward_pass(opscope, torch, pair):
    model = holder(torch, a=linear(torch, W), b=linear(torch, -W).requires_grad_(False))
    storage = torch.multiprocessing.reductions.StorageWeakRef(model.a.weight.untyped_storage())
    opscope.torch.swap(model, pair)
    assert storage.expired()
    x, scale = torch.from_numpy(W[:2]), torch.ones(1, requires_grad=True)
    for y in (model.a(x) * scale, model.b(x * scale) + scale):
        with pytest.raises(opscope.Error, match="no backward pass"):
            y.sum().backward()
    (model.b(x) * scale).sum().backward()  # nothing at or before a frozen layer wants a gradient
    assert scale.grad is not None


def test_code_that_reads_a_weight(opscope, torch, pair):
    model = holder(torch, a=linear(torch, W), b=linear(torch, -W))
    opscope.torch.swap(model, pair)
    weight = copy.deepcopy(model).a.weight
    assert isinstance(weight, torch.Tensor)
    assert (weight.shape, weight.dtype, weight.device.type) == ((N, K), torch.float32, "cpu")
    with pytest.warns(UserWarning, match="decoded each time"):
        y = torch.nn.functional.linear(torch.from_numpy(W[:2]), weight)
    assert is_product(y.detach(), W[:2])
    with pytest.raises(TypeError, match="must be dense"):
        model.a(weight)
    with torch.inference_mode(), pytest.warns(UserWarning, match="decoded each time"):
        assert torch.equal(weight.data.T[3], torch.from_numpy(W[:, 3]))


@pytest.mark.filterwarnings("ignore:.*decoded each time")
@pytest.mark.parametrize("is_tied", [False, True])
def test_changes_to_a_weight_are_refused(opscope, torch, path, is_tied):
    x, zeros, bundle = torch.from_numpy(W[:2]), torch.zeros(N, K), opscope.Bundle(path)
    changes = [
        lambda head: setattr(head, "weight", torch.nn.Parameter(zeros)),
        lambda head: setattr(head.weight, "data", zeros),
        lambda head: head.weight.__setitem__(5, 0),
        lambda head: head.weight[5].zero_(),
        lambda head: head.weight.data[6].zero_(),
        lambda head: torch.neg(zeros, out=head.weight),
    ]

    def change_and_call(change, head):
        change(head)
        copy.deepcopy(head)(x)

    for change in changes + [lambda head: head.weight.detach().numpy().fill(0)] * is_tied:
        model = tied(torch) if is_tied else holder(torch, head=linear(torch, W, BIAS))
        swap_w(opscope, model, bundle)
        model.head.weight = model.head.weight
        assert is_product(model.float().head(x).detach(), W[:2], BIAS)
        with torch.no_grad(), pytest.raises(opscope.Error, match="cannot be changed"):
            change_and_call(change, model.head)


def test_a_model_made_in_inference_mode_keeps_its_ties(opscope, torch, path):
    with torch.inference_mode():
        model = tied(torch)
        model.update({"a": linear(torch, W), "b": linear(torch, W)})
        model.b.weight = model.a.weight
        swap_w(opscope, model, path)
        assert model.b.weight is model.a.weight
        assert is_product(model.head(torch.from_numpy(W[:2])), W[:2], BIAS)


def test_tracing_and_tangents_are_refused(opscope, torch, path, monkeypatch):
    from torch.autograd import forward_ad
    from torch.fx.experimental.proxy_tensor import make_fx

    model, x = torch.nn.Sequential(linear(torch, W)), torch.from_numpy(W[:2])
    swap_w(opscope, model, path)
    for pre_dispatch in (False, True):
        with torch.no_grad(), pytest.raises(opscope.Error, match="cannot see a kernel"):
            make_fx(model, pre_dispatch=pre_dispatch)(x)
    monkeypatch.setenv("PYTORCH_JIT", "0")  # or make_dual first compiles for a second
    with forward_ad.dual_level():
        assert is_product(model(x).detach(), W[:2])
        for call, kind in [(model, opscope.Error), (model[0].operation, ValueError)]:
            with pytest.raises(kind, match="tangent"):
                call(forward_ad.make_dual(x, x))


@pytest.mark.filterwarnings("ignore:.*nested tensors", "error:.*decoded each time")
def test_a_transformer_encoder_does_not_bypass_its_layers(opscope, torch, folder):
    layer = torch.nn.TransformerEncoderLayer(16, 2, 16, batch_first=True)
    model = torch.nn.TransformerEncoder(layer, 1).eval()
    x, padding = torch.randn(2, 3, 16), torch.tensor([[False] * 3, [False, False, True]])
    tensors = {name: tensor.numpy() for name, tensor in model.state_dict().items()}
    bundle = opscope.Bundle(make(folder, "encoder", tensors, *EXACT, "--exclude", "*in_proj*"))
    with torch.no_grad():
        with opscope.torch.Recorder(model) as recorder:
            expected = model(x, src_key_padding_mask=padding)
        missing = [f"layers.0.self_attn.{name}" for name in ("in_proj_weight", "out_proj.weight")]
        assert recorder.save("inputs.safetensors") == missing
        assert list(opscope.torch.swap(model, bundle).left) == ["layers.0.self_attn.out_proj"]
        assert error(model(x, src_key_padding_mask=padding)[0].numpy(), expected[0].numpy()) < 1e-5
        bundle.close()
        with pytest.raises(opscope.Error, match="closed"):
            model(x)


def test_a_tied_head_keeps_outliers_from_the_kernel(opscope, torch, int8):
    x = gaussian(6, K).reshape(2, 3, K)
    x[0, :, 5], x[:, 1, 77] = 1000, -500
    errors = []
    for split_outliers in (True, False):
        model = tied(torch)
        swap_w(opscope, model, int8, split_outliers=split_outliers)
        assert model.head.weight is model.embedding.weight
        y = model.head(torch.from_numpy(x)).detach().numpy()
        errors.append(np.linalg.norm(y - product(x, W) - BIAS))
    assert errors[0] < errors[1] / 10


def test_a_head_with_outlier_columns_is_not_split(opscope, torch, scaled):
    model, x = tied(torch), torch.tensor(W[:2])
    x[:, 5] = 1000
    swap_w(opscope, model, scaled)
    assert torch.equal(model.head(x), model.head.operation(x, bias=torch.from_numpy(BIAS)))


def test_the_recorder_keeps_an_even_sample(opscope, torch):
    model = torch.nn.Sequential(torch.nn.Linear(2, 2))
    with opscope.torch.Recorder(model, rows=100) as recorder:
        for batch in torch.arange(2000.0).view(10, 4, 25, 2):
            model(batch)
            batch.zero_()
    model(torch.full((500, 2), -1.0))
    assert recorder.save("inputs.safetensors") == []
    rows = load_file("inputs.safetensors")["0.weight"]
    assert len(set(rows[:, 0])) == len(rows) == 100
    assert (rows[:, 1] == rows[:, 0] + 1).all()
    assert set(rows[:, 0] // 200) == set(range(10))


def test_the_recorder_keeps_rare_extreme_rows(opscope, torch):
    model, x = torch.nn.Sequential(torch.nn.Linear(8, 2)), torch.tensor(gaussian(20000, 8))
    x[::2000, 3], x[777, 5] = 3000, -100
    with opscope.torch.Recorder(model, rows=32) as recorder:
        for batch in x.split(500):
            model(batch)
    recorder.save("inputs.safetensors")
    rows = load_file("inputs.safetensors")["0.weight"]
    assert (len(rows), rows.max(), rows.min()) == (32, 3000, -100)


def test_the_recorder_takes_the_layers_that_a_swap_left(opscope, torch, path):
    model = holder(torch, a=linear(torch, W), b=linear(torch, W))
    swap_w(opscope, model, path, exclude="b")
    with opscope.torch.Recorder(model) as recorder:
        model.b(torch.from_numpy(W[:2]))
    assert recorder.save("inputs.safetensors") == []
    assert list(load_file("inputs.safetensors")) == ["b.weight"]


def test_a_tiny_gpt2_is_recorded_calibrated_and_swapped(opscope, torch, folder):
    from transformers import GPT2Config, GPT2LMHeadModel

    torch.manual_seed(0)
    config = GPT2Config(vocab_size=32, n_embd=32, n_inner=32, n_layer=1, n_head=2)
    model, tokens = GPT2LMHeadModel(config).eval(), torch.arange(32)[None]
    for name, parameter in model.named_parameters():
        parameter.data += 0.1 * name.endswith("bias") * torch.randn_like(parameter)
    tensors = {name: tensor.numpy() for name, tensor in model.transformer.state_dict().items()}
    save_file(tensors, "model.safetensors")
    with opscope.torch.Recorder(model) as recorder:
        expected = model(tokens).logits.detach().numpy()
    assert recorder.save("inputs.own") == ["transformer.wpe.weight"]
    assert recorder.save("inputs.safetensors", checkpoint=".") == ["wpe.weight"]
    options = ("--calibration", "inputs.safetensors", "--exclude", "wpe.weight", *EXACT)
    report = opscope.torch.swap(model, make(folder, "gpt2", tensors, *options))
    assert (len(report.swapped), report.swapped["lm_head"]) == (5, "wte.weight")
    assert error(model(tokens).logits.detach().numpy(), expected) < 1e-3
    model = copy.deepcopy(model).to("cpu", torch.float32).eval()
    model.tie_weights()
    assert model.generate(tokens[:, :2], max_new_tokens=2).shape == (1, 4)
    model.resize_token_embeddings(40, mean_resizing=False)
    with pytest.raises(opscope.Error, match="cannot be changed"):
        model(tokens)


@pytest.mark.parametrize("in_inference_mode", [False, True])
def test_uncounted_writes_to_a_tied_weight_are_noticed(
    opscope, torch, path, in_inference_mode, monkeypatch
):
    x = torch.from_numpy(W[:2])
    with torch.inference_mode(in_inference_mode):
        model = tied(torch)
        model.head.weight.data = torch.from_numpy(W.copy())  # foreign memory, as a mapped file's is
        swap_w(opscope, model, path)
        assert model.embedding.weight.detach().numpy()[0, 0] == W[0, 0]  # which changes nothing
        assert is_product(model.head(x).detach(), W[:2], BIAS)
        with monkeypatch.context() as patch:
            patch.delattr(
                opscope.torch._write_guard, "checksum"
            )  # ordinary calls must not need one
            model.head(model.embedding(torch.tensor([1, 2])))
        model.embedding.weight.data[7, 7] += 1
        for _ in range(2):
            with pytest.raises(opscope.Error, match="cannot be changed"):
                model.head(x)


def test_parameters_over_the_same_memory_count_as_tied(opscope, torch, path):
    model = tied(torch)
    model.embedding.weight = torch.nn.Parameter(model.head.weight.detach())
    swap_w(opscope, model, path)
    model.embedding.weight.data[0] = 0
    with pytest.raises(opscope.Error, match="cannot be changed"):
        model.head(torch.from_numpy(W[:2]))


def test_a_swapped_model_is_neither_saved_nor_loaded(opscope, torch, folder):
    from transformers import GPT2Config, GPT2LMHeadModel

    model = GPT2LMHeadModel(GPT2Config(vocab_size=32, n_embd=32, n_inner=32, n_layer=1, n_head=2))
    model.save_pretrained("saved")
    before, state = Path("saved/model.safetensors").read_bytes(), model.state_dict()
    tensors = load_file("saved/model.safetensors")
    opscope.torch.swap(model, make(folder, "saved", tensors, *EXACT, "--name", "*mlp*weight"))
    for save in (model.state_dict, lambda: model.save_pretrained("saved")):
        with pytest.raises(opscope.Error, match="save it before the swap"):
            save()
    assert Path("saved/model.safetensors").read_bytes() == before
    with pytest.raises(opscope.Error, match="cannot be changed"):
        model.load_state_dict(state, strict=False)
    name = "transformer.h.0.mlp.c_fc.bias"
    model.load_state_dict({name: torch.ones(32)}, strict=False)
    assert model.get_parameter(name).all()
    assert list(model.transformer.ln_f.state_dict()) == ["weight", "bias"]


def test_a_model_that_keeps_its_weights_is_saved_whole(opscope, torch, path):
    model = tied(torch)
    swap_w(opscope, model, path)
    assert torch.equal(model.state_dict()["head.weight"], torch.from_numpy(W))
