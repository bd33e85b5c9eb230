"""opscope.torch.quantize, on plain PyTorch modules."""

import copy
import io
from concurrent.futures import ThreadPoolExecutor

import pytest
from models import distance
from support.helpers import gaussian
from swapping import BIAS, K, N, W, holder, linear, tied

pytestmark = pytest.mark.full


def quantized(opscope, module, *arguments, **options):
    module = copy.deepcopy(module)
    opscope.torch.quantize(module, *arguments, **options)
    return module


@pytest.mark.parametrize("format", [None, "int4-g32", "int4-g128z"])  # the last has no 16-bit plans
@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float16", "float64"])
def test_a_layer_gives_pack_s_product_in_its_own_type(opscope, torch, dtype, format):
    layer = linear(torch, W, BIAS).to(getattr(torch, dtype)).requires_grad_(False)
    op, bias = opscope.pack(layer.weight, format), layer.bias.float()
    layer = quantized(opscope, layer, format)
    assert isinstance(layer, torch.nn.Linear)
    assert isinstance(layer, opscope.torch.PackedLayer)
    values = torch.tensor(gaussian(140, 2 * K)).to(bias.dtype).to(layer.bias.dtype)
    dense = values[:, :K].contiguous()
    awkward = [
        values[:3, ::2],
        values[:, :K],
        dense[:0],
        dense[:1].expand(2, K),
        torch._neg_view(dense),
    ]
    for x in (dense[0], dense[:3], dense.view(7, 20, K), dense[:1].view(*[1] * 9, K), *awkward):
        assert torch.equal(layer(x), op(x.float(), bias=bias).to(x.dtype))


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_16_bit_inputs_are_not_converted(opscope, torch, dtype, monkeypatch):
    layer = quantized(opscope, linear(torch, W, BIAS)).to(getattr(torch, dtype))
    monkeypatch.delattr(opscope.torch._packed_ops, "multiply_converted")
    with torch.no_grad():
        assert layer(torch.tensor(W).to(layer.weight.dtype)).dtype is getattr(torch, dtype)


def test_wrong_inputs_are_refused(opscope, torch):
    layer = quantized(opscope, linear(torch, W))
    with pytest.raises(opscope.Error, match=rf"\(\.\.\., {K}\), not \(2, 3\)"):
        layer(torch.ones(2, 3))
    with pytest.raises(opscope.Error, match="needs floats"):
        layer(torch.ones(2, K, dtype=torch.int32))


@pytest.mark.parametrize("format", ["int8", "int8+outliers", "int4-g32"])
def test_a_tied_embedding_is_looked_up_in_the_head_s_bytes(opscope, torch, format):
    model = tied(torch)
    storage = torch.multiprocessing.reductions.StorageWeakRef(model.head.weight.untyped_storage())
    report = opscope.torch.quantize(model, format)
    assert storage.expired()
    assert model.embedding.packed is model.head.packed
    assert model.embedding.weight is model.head.weight
    assert report.packed_bytes == model.head.packed.numel() < W.nbytes / 3
    ids = torch.randperm(N).view(2, -1)
    rows = model.embedding(ids)
    assert distance(rows, torch.tensor(W)[ids]) == pytest.approx(report.errors["head"], rel=1e-3)
    assert torch.equal(model.embedding(ids.int().T), rows.transpose(0, 1))
    assert model.embedding(ids[:0]).shape == (0, N // 2, K)
    for index in (N, -1, 2**32):
        with pytest.raises(IndexError, match=f"index {index} "):
            model.embedding(torch.tensor([0, index]))
    assert model.bfloat16().embedding(ids).dtype is torch.bfloat16


CONVOLUTIONS = [
    ("Conv2d", (3, 20, 4, 4), (2, 3, 14, 9)),
    ("Conv2d", (33, 20, 1), (2, 33, 5, 6)),
    ("Conv2d", (33, 20, (1, 2), (2, 3)), (33, 7, 8)),
    ("Conv1d", (33, 20, 1), (2, 33, 5)),
    ("Conv3d", (3, 20, (2, 4, 4), (2, 4, 4)), (1, 3, 4, 8, 8)),
]


@pytest.mark.parametrize(("kind", "arguments", "shape"), CONVOLUTIONS)
def test_convolutions_that_are_products(opscope, torch, kind, arguments, shape):
    layer, x = getattr(torch.nn, kind)(*arguments), torch.randn(shape)
    packed = quantized(opscope, layer, "f32")
    for given in (
        [x] + [x.to(memory_format=torch.channels_last)] * (len(shape) == 4)
        if len(shape) == 4
        else [x]
    ):
        assert packed(given).stride() == layer(given).stride()
        assert distance(packed(given), layer(given)) < 1e-5


def test_what_is_left_and_why(opscope, torch):
    nn = torch.nn

    class Doubling(nn.Linear):
        def forward(self, x):
            return 2 * super().forward(x)

    model = holder(
        torch,
        hooked=nn.Linear(8, 8),
        skipped=nn.Linear(8, 8),
        own=Doubling(8, 8),
        attention=nn.MultiheadAttention(8, 2),
        normed=nn.utils.parametrizations.weight_norm(nn.Linear(8, 8)),
        clipped=nn.Embedding(8, 8, max_norm=1),
        shared=nn.Linear(8, 8),
        bag=nn.EmbeddingBag(8, 8),
        wide=nn.Conv2d(3, 3, 3),
        padded=nn.Conv2d(3, 3, 1, padding=1),
        grouped=nn.Conv2d(4, 4, 1, groups=2),
    )
    model.bag.weight = model.shared.weight
    model.hooked.register_forward_hook(lambda *_: "hook")
    report = opscope.torch.quantize(model, exclude="skip*")
    assert (list(report.formats), model.hooked(torch.ones(8))) == (["hooked"], "hook")
    reasons = {"skipped": "excluded", "own": "forward", "attention.out_proj": "Multihead"}
    reasons |= {"normed": "parametr", "clipped": "max_norm", "shared": "shares"}
    assert list(report.left) == list(reasons)
    assert all(reasons[name] in why for name, why in report.left.items())
    assert "Quantized 1 of 7 layers" in str(report)


def test_a_failure_changes_nothing(opscope, torch):
    model = holder(torch, a=linear(torch, W), b=linear(torch, W))
    with pytest.raises(opscope.Error, match="'c', which matches no"):
        opscope.torch.quantize(model, exclude=["c"])
    model.b.weight.data[5, 6] = torch.inf
    with pytest.raises(opscope.Error, match=r"^b: "):
        opscope.torch.quantize(model)
    assert type(model.a) is torch.nn.Linear
    with pytest.raises(opscope.Error, match="only on the CPU"):
        opscope.torch.quantize(model.to("meta"))
    with pytest.raises(opscope.Error, match="quantized already"):
        opscope.torch.quantize(quantized(opscope, linear(torch, W)))


def test_a_named_format_spares_constant_columns_and_small_tables(opscope, torch):
    model = holder(torch, a=linear(torch, W), b=linear(torch, W), table=torch.nn.Embedding(16, K))
    model.b.weight.data[:, 5] = 3
    formats = opscope.torch.quantize(model, "int4-g32").formats
    assert formats == {"a": "int4-g32", "b": "int8+outliers", "table": "int8"}
    model = holder(torch, a=linear(torch, W), table=torch.nn.Embedding(8, K))
    assert opscope.torch.quantize(model, "f32").formats["table"] == "f32"


@pytest.mark.filterwarnings("ignore:.*decoded each time")
def test_derivatives_are_those_of_the_decoded_weights(opscope, torch, monkeypatch):
    from torch.autograd import forward_ad

    with torch.inference_mode():
        layer = quantized(opscope, linear(torch, W, BIAS))
    layer.bias = torch.nn.Parameter(layer.bias.clone())
    weight, x, scale = layer.weight.clone(), torch.randn(2, 3, K), torch.randn(2, 3, N)
    (layer(x.requires_grad_()) * scale).sum().backward()
    assert distance(x.grad, scale @ weight) < 1e-5
    assert distance(layer.bias.grad, scale.sum((0, 1))) < 1e-5
    monkeypatch.setenv("PYTORCH_JIT", "0")
    with torch.no_grad(), forward_ad.dual_level():
        tangent = forward_ad.unpack_dual(
            layer(forward_ad.make_dual(x.detach(), x.detach()))
        ).tangent
    assert distance(tangent, x @ weight.T) < 1e-5


def test_a_weight_is_read_with_a_warning_and_never_changed(opscope, torch):
    layer = quantized(opscope, linear(torch, W), "f32")
    assert (layer.weight.shape, layer.weight.dtype) == ((N, K), torch.float32)
    with pytest.warns(UserWarning, match="decoded each time"):
        assert torch.equal(layer.weight, torch.tensor(W))
    for change in (
        lambda: layer.weight.zero_(),
        lambda: setattr(layer.weight, "data", torch.zeros(N, K)),
        lambda: setattr(layer, "weight", torch.nn.Parameter(torch.zeros(N, K))),
        lambda: layer.load_state_dict({"weight": torch.zeros(N, K)}, strict=False),
    ):
        with pytest.raises(opscope.Error, match="cannot be changed"):
            change()


@pytest.mark.filterwarnings("error:.*decoded each time")
def test_two_weights_are_compared_without_decoding_them_whole(opscope, torch):
    changed = W.copy()
    changed[-1, -1] += 1
    a, b, c = (quantized(opscope, linear(torch, weights)).weight for weights in (W, W, changed))
    assert (torch.equal(a, b), torch.equal(a, c)) == (True, False)


def test_copies_pickles_and_state_dicts(opscope, torch):
    model, x = quantized(opscope, tied(torch)), torch.tensor(W[:2])
    file = io.BytesIO()
    torch.save(model, file)
    file.seek(0)
    for other in (copy.deepcopy(model), torch.load(file, weights_only=False)):
        assert other.head.packed is other.embedding.packed is not model.head.packed
        assert torch.equal(other.head(x), model.head(x))
    state = model.state_dict()
    assert sorted(state) == ["embedding.weight", "head.bias", "head.weight"]
    for format in ("int8", "int4"):
        other = tied(torch)
        other.head.weight.data *= -1
        opscope.torch.quantize(other, format)
        without_head = {key: value for key, value in state.items() if key != "head.weight"}
        assert other.load_state_dict(without_head, strict=False).missing_keys == ["head.weight"]
        assert (other.head.format, torch.equal(other.head(x), model.head(x))) == ("int8", True)
    with pytest.raises(RuntimeError, match="size mismatch"):
        tied(torch).load_state_dict(state)
    with pytest.raises(opscope.Error, match=f"the layer is {K} x {N}"):
        quantized(opscope, linear(torch, W.T)).load_state_dict({"weight": state["head.weight"]})
    damaged = state["head.weight"].clone()
    damaged[1000] ^= 1
    with pytest.raises(opscope.Error, match=r"head\.weight: it is damaged"):
        other.load_state_dict({**state, "head.weight": damaged})


def test_threads_share_a_model(opscope, torch):
    layer = quantized(opscope, linear(torch, W, BIAS)).requires_grad_(False)
    inputs = [torch.tensor(gaussian(1 + 9 * seed, K, seed)) for seed in range(4)]
    expected = [layer(x) for x in inputs]
    with ThreadPoolExecutor(4) as pool:
        assert all(
            pool.map(lambda i: torch.equal(layer(inputs[i % 4]), expected[i % 4]), range(400))
        )
