"""Quantized and swapped layers as operators, under torch.compile, torch.export and the tracers."""

import copy
import os
import sys

import pytest
from models import distance, logits, tiny_model
from support.helpers import run
from swapping import BIAS, K, W, is_product, linear, swap_w, tied

pytestmark = [pytest.mark.full, pytest.mark.filterwarnings("error:.*decoded each time")]


@pytest.fixture(autouse=True)
def fresh_compiler(torch, folder, monkeypatch):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(folder / "inductor"))
    torch.compiler.reset()


def operators_of(graph):
    return [str(node.target) for node in graph.nodes if str(node.target).startswith("opscope.")]


def test_the_operators_keep_pytorch_s_rules(opscope, torch):
    layer = linear(torch, W, BIAS)
    opscope.torch.quantize(layer)
    x, ops = torch.randn(2, 3, K), torch.ops.opscope
    torch.library.opcheck(ops.linear.default, (x, layer.packed, None, len(W)))
    torch.library.opcheck(
        ops.linear.with_backward, (x.requires_grad_(), layer.packed, layer.bias, len(W))
    )
    torch.library.opcheck(ops.rows.default, (layer.packed, torch.tensor([[3], [1]]), *W.shape))


@pytest.mark.parametrize("name", ["llama", "gpt2", "t5", "vit"])
def test_whole_models_compile_into_one_graph(opscope, torch, name):
    model, inputs = tiny_model(name, "bfloat16" if name == "llama" else "float32")
    opscope.torch.quantize(model)
    compiled = torch.compile(model, fullgraph=True, backend="aot_eager")
    assert torch.equal(logits(compiled, inputs), logits(model, inputs))


def test_inductor_takes_dynamic_shapes_and_gradients(opscope, torch):
    model = torch.nn.Sequential(linear(torch, W, BIAS), torch.nn.ReLU(), linear(torch, W.T))
    opscope.torch.quantize(model)
    compiled = torch.compile(model, fullgraph=True, dynamic=True)
    for m in (3, 70):
        x = torch.randn(m, K)
        with torch.no_grad():
            assert torch.equal(compiled(x), model(x))
    gradients = [torch.autograd.grad(f(x.requires_grad_()).sum(), x)[0] for f in (compiled, model)]
    assert distance(*gradients) < 1e-5


@pytest.mark.parametrize("freezes", [False, True])
def test_inductor_merges_layers_that_share_an_input(opscope, torch, freezes):
    class Block(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.q, self.k, self.v = (
                linear(torch, W, BIAS),
                linear(torch, W[:77]),
                linear(torch, -W),
            )

        def forward(self, x):
            x = x.clone()
            q, k = self.q(x), self.k(x)
            return q, k, self.v(x.neg_())

    model = Block().eval()
    opscope.torch.quantize(model)
    compiled = torch.compile(model, fullgraph=True, options={"freezing": freezes})
    x = torch.randn(2, K)
    with torch.no_grad():
        assert all(map(torch.equal, compiled(x), model(x)))
        with torch.profiler.profile() as profile:
            compiled(x)
    names = sorted(event.name for event in profile.events() if "opscope" in event.name)
    assert names == ["opscope::linear", "opscope::linears"]


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_merged_layers_give_what_each_does_alone(opscope, torch, dtype):
    dtype = getattr(torch, dtype)
    layers = [linear(torch, W[:n], BIAS[:n]).to(dtype).requires_grad_(False) for n in (512, 5, 300)]
    for layer, format in zip(layers, ("int8+outliers", "int4", "int8"), strict=True):
        opscope.torch.quantize(layer, format)
    operands = [
        [getattr(layer, name) for layer in layers] for name in ("packed", "bias", "out_features")
    ]
    for x in [torch.randn(m, K).to(dtype) for m in (0, 1, 8, 9, 200)] + [
        torch.randn(K, 3).to(dtype).T
    ]:
        assert all(
            map(
                torch.equal, torch.ops.opscope.linears(x, *operands), [layer(x) for layer in layers]
            )
        )


@pytest.mark.parametrize("strict", [False, True])
def test_an_exported_program_holds_its_weights(opscope, torch, site, strict):
    model, inputs = tiny_model("llama", tie_word_embeddings=True, use_cache=False)
    opscope.torch.quantize(model)
    program = torch.export.export(model, (), inputs, strict=strict)
    assert "opscope.rows.default" in operators_of(program.graph)
    assert torch.equal(program.module()(**inputs).logits, logits(model, inputs))
    if strict:
        return
    torch.export.save(program, "program.pt2")
    torch.save((inputs, logits(model, inputs)), "expected.pt")
    code = """if True:
        import torch, opscope.torch, transformers.modeling_outputs
        inputs, expected = torch.load("expected.pt")
        assert torch.equal(torch.export.load("program.pt2").module()(**inputs).logits, expected)"""
    run(sys.executable, "-c", code, env={**os.environ, "PYTHONPATH": str(site)})


@pytest.mark.filterwarnings("ignore:.*batching rule")
def test_whatever_watches_operators_sees_the_product(opscope, torch):
    from torch.fx.experimental.proxy_tensor import make_fx

    layer, x, other = linear(torch, W, BIAS), torch.randn(2, K), torch.randn(2, K)
    opscope.torch.quantize(layer.requires_grad_(False))
    traced = [make_fx(layer, pre_dispatch=early)(x) for early in (False, True)]
    for function in (*traced, torch.vmap(layer)):
        assert torch.equal(function(other), layer(other))
    leaf = x.clone().requires_grad_()
    gradients = [torch.autograd.grad(f(leaf).sum(), leaf)[0] for f in (torch.vmap(layer), layer)]
    assert distance(*gradients) < 1e-5
    with torch.profiler.profile() as profile:
        layer(x)
    assert "opscope::linear" in [event.name for event in profile.events()]


def test_swapped_layers_compile_and_export(opscope, torch, path):
    model, x = torch.nn.Sequential(linear(torch, W, BIAS)), torch.from_numpy(W[:2])
    swap_w(opscope, model, path)
    model = copy.deepcopy(model)
    compiled = torch.compile(model, fullgraph=True, backend="aot_eager")
    with torch.no_grad():
        assert is_product(compiled(x), W[:2], BIAS)
        assert compiled(x.bfloat16()).dtype is torch.bfloat16
    with pytest.raises(opscope.Error, match="no backward pass"):
        compiled(x).sum().backward()
    program = torch.export.export(model, (x,))
    assert is_product(program.module()(x).detach(), W[:2], BIAS)
    opscope.torch._linear.LAYERS.clear()
    with pytest.raises(opscope.Error, match="swap the same bundle in"):
        program.module()(x)


def test_a_swapped_layer_s_operator_traces_on_cuda(opscope, torch):
    with torch._subclasses.FakeTensorMode():
        x = torch.empty(3, K, dtype=torch.float16, device="cuda")
        y = torch.ops.opscope.swapped_linear(x, None, "key", 7)
    assert (y.shape, y.dtype, y.device.type) == ((3, 7), torch.float16, "cuda")


def test_a_compiled_tied_head_still_splits_outliers_and_notices_writes(opscope, torch, int8):
    model, x = tied(torch), torch.tensor(W[:2])
    x[:, 5] = 1000
    swap_w(opscope, model, int8)
    compiled = torch.compile(model.head, fullgraph=True, backend="aot_eager")
    with torch.no_grad():
        assert torch.equal(compiled(x), model.head(x))
        model.embedding.weight[0] = 0
        with pytest.raises(opscope.Error, match="cannot be changed"):
            compiled(x)
