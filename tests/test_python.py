"""The Python package, as pip installs it, on arrays and tensors."""

import copy
import gc
import importlib
import math
import os
import pickle
import platform
import shutil
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from gpus import ONE_KERNEL, STAND_IN, driver, needs_cuda
from helpers import BRIEF, SOURCE, error, gaussian, product, run, tool
from numpy.lib.stride_tricks import as_strided
from safetensors.numpy import load_file, save_file

N, K = 512, 320  # enough for threads to share
W, BIAS = gaussian(N, K), gaussian(1, N, 1)[0]
EXACT = ("--format", "f32")


def make(folder, name, tensors, *options, **settings):
    save_file(tensors, folder / f"{name}.safetensors")
    bundle = folder / f"{name}.opscope"
    source = ("--tensor", folder / f"{name}.safetensors", "--cache-dir", folder / "cache")
    tool("gen", *source, *BRIEF, *options, "-o", bundle, **settings)
    return bundle


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("python")


@pytest.fixture(scope="module")
def site(folder):
    """Installs from a copy of the sources, which is then removed."""
    source = folder / "source"
    for name in ("python", "runtime", "docs"):
        shutil.copytree(SOURCE / name, source / name, copy_function=shutil.copyfile)
    for name in ("pyproject.toml", "LICENSE"):
        shutil.copyfile(SOURCE / name, source / name)
    run("chmod", "-R", "u+w", source)
    options = ("--no-deps", "--no-index", "--no-build-isolation", "--no-cache")
    target = ("--python", sys.executable, "--target", folder / "site")
    run(sys.executable, "-m", "uv", "pip", "install", *options, *target, source)
    shutil.rmtree(source)
    return folder / "site"


@pytest.fixture(scope="module")
def opscope(site):
    sys.path.insert(0, str(site))
    yield importlib.import_module("opscope")
    sys.path.remove(str(site))


@pytest.fixture(scope="module")
def torch(opscope):
    importlib.import_module("opscope.torch")
    return importlib.import_module("torch")


@pytest.fixture(scope="module")
def path(folder):
    return make(folder, "w", {"w": W}, *EXACT)


@pytest.fixture(scope="module")
def int8(folder):
    return make(folder, "int8", {"w": W}, "--format", "int8")


@pytest.fixture(scope="module")
def scaled(folder):
    np.save(folder / "x.npy", gaussian(16, K, 2) * np.exp(3 * gaussian(1, K, 4)))
    options = ("--activations", "mx-e2m1", "--batch", "1", "--calibration", folder / "x.npy")
    return make(folder, "scaled", {"w": W}, "--format", "int8+outliers", *options)


@pytest.fixture(scope="module")
def pair(folder):
    tensors = {"encoder.a.weight": W, "encoder.b.weight": -W, "decoder.a.weight": 2 * W}
    return make(folder, "pair", tensors, *EXACT)


@pytest.fixture
def op(opscope, path):
    return opscope.Bundle(path)["w"]


@pytest.fixture(params=["numpy", "torch"])
def wrap(request):
    """Gives an array's memory to the library under test."""
    return request.getfixturevalue("torch").from_numpy if request.param == "torch" else np.asarray


def is_product(y, x, added=0):
    return error(np.asarray(y), product(x, W) + added) < 1e-5


def is_mapped(bundle):
    return str(bundle) in Path("/proc/self/maps").read_text()


def test_the_installed_package_is_typed_and_needs_no_torch(site, path):
    code = """if True:
        import sys, numpy, opscope
        print(opscope.Bundle(sys.argv[1])["w"](numpy.ones(320, "f4"))[0], "torch" in sys.modules)"""
    done = run(sys.executable, "-c", code, path, env={**os.environ, "PYTHONPATH": str(site)})
    total, has_torch = done.stdout.split()
    assert (float(total), has_torch) == (pytest.approx(W[0].sum(), abs=1e-4), "False")
    assert all((site / "opscope" / name).exists() for name in ("py.typed", "_native.pyi"))
    (metadata,) = site.glob("opscope-*.dist-info")
    assert metadata.stem.removeprefix("opscope-") in tool("gen", "--version").stdout.split()


def test_operations_describe_themselves(opscope, path):
    bundle = opscope.Bundle(path, arch="portable", threads=1)
    (op,) = bundle.values()
    assert (list(bundle), op.rows, op.cols, op.weight_error) == (["w"], N, K, 0)
    assert (op.format, op.activations, op.dtype, op.arch) == ("f32", "float", "float32", "portable")
    assert op.weight_bytes >= W.nbytes
    assert f'"{opscope.Bundle(path)["w"].kernel(4)}"' in (path / "manifest.json").read_text()
    assert is_product(op(gaussian(3, K)), gaussian(3, K))


def test_failures_to_open_say_why(opscope, path):
    Path("cut.opw").write_bytes((path / "weights.opw").read_bytes()[:-1])
    for options, message in [
        ({"weights": "cut.opw"}, "cut.opw"),
        ({"arch": "z80"}, "no z80 plan"),
        ({"device": "cuda"}, "generate it with --target cuda"),
    ]:
        with pytest.raises(opscope.Error, match=message):
            opscope.Bundle(path, **options)
    with pytest.raises(opscope.Error, match="not a bundle"):
        opscope.Bundle("nowhere")
    for options in ({"device": "vulkan"}, {"threads": 0}):
        with pytest.raises(ValueError, match="must be"):
            opscope.Bundle(path, **options)


def test_kernels_take_weights_from_elsewhere(opscope, path, pair):
    assert is_product(opscope.Bundle(path, weights=pair)["encoder.b.weight"](W), -W)


@pytest.mark.parametrize("leading", [(), (1,), (2, 3), (70,), (0,), (2, 0)])
def test_leading_dimensions(op, wrap, leading):
    x = gaussian(math.prod(leading), K).reshape(*leading, K)
    y = op(wrap(x), bias=wrap(BIAS))
    assert type(y) is type(wrap(x))
    np.testing.assert_allclose(np.asarray(y), x @ W.T + BIAS, atol=1e-3)


def test_strided_rows_are_used_in_place(opscope, op, wrap, monkeypatch):
    monkeypatch.delattr(opscope._bundle.library_for(wrap(W)), "compact")
    x = gaussian(6, K + 5).reshape(2, 1, 3, -1)[..., 1 : K + 1]
    whole = np.ones((2, 1, 3, N + 3), np.float32)
    out = wrap(whole[..., 2:-1])
    assert op(wrap(x), bias=wrap(BIAS), out=out, accumulate=True) is out
    assert is_product(out, x, BIAS + 1)
    assert (whole[..., [0, 1, -1]] == 1).all()
    assert is_product(op(wrap(x), out=out), x)


def awkward(length):
    """Views of 2 x 3 rows that no row stride describes."""
    values = gaussian(12, 2 * length)
    views = [
        values[:6, ::2].reshape(2, 3, length),
        values[:, :length].reshape(2, 6, length)[:, :3],
        values[:6, :length].reshape(3, 2, length).transpose(1, 0, 2),
        as_strided(values, (2, 3, length), (0, 0, 4)),
        as_strided(values, (2, 3, length), (12, 4, 4)),
    ]
    unaligned = np.frombuffer(bytearray(b"?" + values.tobytes()), np.float32, 6 * length, 1)
    return [*views, unaligned.reshape(2, 3, length)]


def test_other_layouts_are_copied_as_inputs_and_refused_as_outputs(op, wrap):
    backwards = [lambda n: gaussian(6, n).reshape(2, 3, n)[::-1, ::-1]] * (wrap is np.asarray)
    for x in awkward(K) + [each(K) for each in backwards]:
        assert is_product(op(wrap(x)), x)
    for out in awkward(N) + [each(N) for each in backwards]:
        with pytest.raises(ValueError, match="out must be aligned"):
            op(wrap(x.copy()), out=wrap(out))
    assert is_product(op(wrap(W), bias=wrap(BIAS.repeat(2)[::2])), W, BIAS)


def test_wrong_arguments_are_refused(op, wrap):
    x, out = gaussian(2, K), np.zeros((2, N), np.float32)
    for kind, message, arguments in [
        (TypeError, "x must be float32", {"x": x.astype(np.float64)}),
        (TypeError, "out must be float32", {"out": out.view(np.int32)}),
        (TypeError, "bias must be float32", {"bias": BIAS.astype(np.float16)}),
        (ValueError, "needs x of shape", {"x": x[:, 1:]}),
        (ValueError, "needs x of shape", {"x": np.zeros((), np.float32)}),
        (ValueError, "bias must have shape", {"bias": BIAS[1:]}),
        (ValueError, "out must have shape", {"out": out[:1]}),
        (ValueError, "out overlaps x", {"x": out[:, -K:], "out": out}),
        (ValueError, "out overlaps the bias", {"bias": out[1], "out": out}),
    ]:
        with pytest.raises(kind, match=message):
            op(**{name: wrap(each) for name, each in {"x": x, **arguments}.items()})
    with pytest.raises(ValueError, match="accumulate needs"):
        op(wrap(x), accumulate=True)
    with pytest.raises(TypeError, match="not list"):
        op(wrap(x), bias=list(BIAS))
    assert not out.any()


def test_what_only_numpy_can_get_wrong(op):
    x, out = gaussian(2, K), np.zeros((2, N), np.float32)
    out.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        op(x, out=out)
    with pytest.raises(TypeError, match="not >f4"):
        op(x.astype(">f4"))


def test_what_only_torch_can_get_wrong(op, torch):
    x = torch.from_numpy(gaussian(2, K))
    assert is_product(op(torch._neg_view(x)), -x.numpy())
    for wrong, message in [(x.to("meta"), "is on meta"), (x.to_sparse(), "must be dense")]:
        with pytest.raises(TypeError, match=message):
            op(wrong)
    with pytest.raises(ValueError, match="requires a gradient"):
        op(x.clone().requires_grad_())
    saved = torch.ones(2, N)
    loss = (saved * torch.ones(N, requires_grad=True)).sum()
    op(x, out=saved)
    with pytest.raises(RuntimeError, match="modified by an inplace"):
        loss.backward()


@pytest.mark.parametrize(("io_type", "dtype"), [("f16", np.float16), ("bf16", ml_dtypes.bfloat16)])
def test_narrow_io(opscope, torch, folder, io_type, dtype):
    op = opscope.Bundle(make(folder, io_type, {"0.weight": W}, *EXACT, "--io-type", io_type))
    model = torch.nn.Sequential(linear(torch, W, BIAS))
    opscope.torch.swap(model, op)
    op, x = op["0.weight"], gaussian(3, K)
    narrow = torch.from_numpy(x).to(getattr(torch, op.dtype))
    y = op(x.astype(dtype), bias=BIAS)
    assert y.dtype == dtype
    assert error(y.astype(np.float32), product(x, W) + BIAS) < 0.005
    for got in (op(narrow, bias=torch.from_numpy(BIAS)).float(), model(torch.from_numpy(x))):
        np.testing.assert_array_equal(got.detach(), y.astype(np.float32), strict=True)


def test_threads_share_an_operation_until_it_is_closed(opscope, int8, wrap):
    path = shutil.copytree(int8, Path("own.opscope").absolute())  # its kernels need a workspace
    bundle = opscope.Bundle(path)
    inputs = [wrap(gaussian(5 + seed, K, seed)) for seed in range(4)]
    wanted = [np.asarray(bundle["w"](x)) for x in inputs]

    def call(number):
        if number == 200:
            bundle.close()
        try:
            return np.array_equal(bundle["w"](inputs[number % 4]), wanted[number % 4])
        except opscope.Error as failure:
            return str(failure)

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(call, range(300))) == {True, "the bundle is closed"}
    assert not is_mapped(path)


def test_an_operation_keeps_its_bundle_open(opscope, path):
    own = shutil.copytree(path, Path("own.opscope").absolute())
    op = copy.deepcopy(opscope.Bundle(own)["w"])
    assert is_product(op(W), W)
    with pytest.raises(TypeError, match="open it again"):
        pickle.dumps(op)
    assert is_mapped(own)
    del op
    gc.collect(1)
    assert not is_mapped(own)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_the_child_of_a_fork_multiplies_and_closes(opscope, path, wrap):
    used, unused = opscope.Bundle(path), opscope.Bundle(path, threads=2)
    x = wrap(W)
    wanted = np.asarray(used["w"](x))
    unused["w"](x)
    if not (child := os.fork()):
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(60)
            if wrap is not np.asarray:
                sys.modules["torch"].set_num_threads(1)
                assert np.array_equal(used["w"](x), wanted)
                assert len(list(Path("/proc/self/task").iterdir())) == 1
                sys.modules["torch"].set_num_threads(2)
            is_right = np.array_equal(used["w"](x), wanted)
            used.close()
            unused.close()
            os._exit(0 if is_right else 1)
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
    assert np.array_equal(used["w"](x), wanted)


def test_tensors_run_on_torchs_threads(opscope, torch, path):
    def threads_started(bundle):
        before = set(Path("/proc/self/task").iterdir())
        assert torch.equal(bundle["w"](x), wanted)
        return len(set(Path("/proc/self/task").iterdir()) - before)

    x = torch.from_numpy(W)
    wanted = opscope.Bundle(path)["w"](x)
    assert is_product(wanted, W)
    assert threads_started(opscope.Bundle(path)) == 0
    assert threads_started(opscope.Bundle(path, threads=3)) == 2


@needs_cuda
def test_cuda_tensors_on_the_simulator(site, folder):
    weights = gaussian(40, 1003)  # rows that must be realigned, in a workspace
    options = (*ONE_KERNEL, "--format", "f16", "--io-type", "f32")
    bundle = make(folder, "cuda", {"w": weights}, *options, env=driver(STAND_IN))
    settings = {**driver(STAND_IN), "PYTHONPATH": str(site), "PTXSIM_DEVICES": "sm_80,sm_86"}
    np.savez("given.npz", x=gaussian(3, 1003), bias=BIAS[:40])
    run(sys.executable, SOURCE / "tests/python_cuda.py", bundle, env=settings)
    assert error(np.load("y.npy"), product(gaussian(3, 1003), weights) + BIAS[:40]) < 1e-3


def linear(torch, weights, bias=None):
    layer = torch.nn.Linear(*weights.shape[::-1], bias=bias is not None)
    layer.weight.data = torch.tensor(weights)
    if bias is not None:
        layer.bias.data = torch.tensor(bias)
    return layer


def holder(torch, **children):
    return torch.nn.ModuleDict(children)


def tied(torch):
    model = holder(torch, embedding=torch.nn.Embedding(1, 1), head=linear(torch, W, BIAS))
    model.embedding.weight = model.head.weight
    return model


def swap_w(opscope, model, bundle, **options):
    return opscope.torch.swap(model, bundle, rename=lambda name: "w", **options)


def test_one_prefix_is_added_to_every_name(opscope, torch, pair):
    model = holder(torch, a=linear(torch, W), b=linear(torch, -W), c=linear(torch, W))
    model["again"] = model.a
    report = opscope.torch.swap(model, pair)
    assert report.swapped == {"a": "encoder.a.weight", "b": "encoder.b.weight"}
    assert str(report).splitlines() == [
        "Swapped 2 of 3 layers.",
        "Left c: not in the bundle.",
        "No layer uses the bundle's decoder.a.weight.",
    ]
    assert model.again is model.a
    with pytest.warns(UserWarning, match="state_dict lacks"):
        assert list(model.state_dict()) == ["c.weight"]


def test_an_ambiguous_prefix_needs_rename(opscope, torch, pair):
    model = holder(torch, a=linear(torch, 2 * W))
    with pytest.raises(opscope.Error, match="equally well"):
        opscope.torch.swap(model, pair)
    with pytest.raises(opscope.Error, match="fits none"):
        opscope.torch.swap(model, pair, rename=str.upper)
    assert opscope.torch.swap(model, pair, rename="decoder.{}".format).swapped


@pytest.mark.parametrize(
    ("weights", "message"),
    [(W[:, 1:], "b is 512 x 319"), (0.05 * gaussian(N, K, 3) - W, "made from other weights")],
)
def test_a_misfit_leaves_the_model_untouched(opscope, torch, pair, weights, message):
    model = holder(torch, a=linear(torch, W), b=linear(torch, weights))
    with pytest.raises(opscope.Error, match=message):
        opscope.torch.swap(model, pair)
    assert type(model.a) is torch.nn.Linear
    if weights.shape == W.shape:
        assert len(opscope.torch.swap(model, pair, tolerance=0.1).swapped) == 2


def test_a_fine_tuned_model_is_refused(opscope, torch, int8):
    assert swap_w(opscope, holder(torch, a=linear(torch, W)).bfloat16(), int8).swapped
    model = holder(torch, a=linear(torch, W + 0.01 * gaussian(N, K, 3)))
    with pytest.raises(opscope.Error, match="made from other weights"):
        swap_w(opscope, model, int8)
    alone = shutil.copy(int8 / "weights.opw", "alone.opw")
    with pytest.warns(UserWarning, match="no manifest"):
        assert swap_w(opscope, model, opscope.Bundle(int8, weights=alone)).swapped


def test_an_unlucky_estimate_refuses_nothing(opscope, torch, int8, monkeypatch):
    monkeypatch.setattr(opscope.torch._check, "estimated_error", lambda *arguments: 1.0)
    bundle = opscope.Bundle(int8)
    tolerance = 1.001 * bundle["w"].weight_error
    assert swap_w(opscope, holder(torch, a=linear(torch, W)), bundle, tolerance=tolerance).swapped


def test_column_scales_are_not_taken_for_other_weights(opscope, torch, scaled):
    """They magnify the rounding of the probe's signs."""
    assert "column-scales" in (scaled / "manifest.json").read_text()
    assert swap_w(opscope, holder(torch, a=linear(torch, W)), scaled).swapped


def test_exclude_takes_the_names_of_layers_and_weights(opscope, torch, pair):
    for glob in ("b", "b.weight", "encoder.b.weight"):
        model = holder(torch, a=linear(torch, W), b=linear(torch, -W))
        with pytest.raises(opscope.Error, match="'c', which matches no"):
            opscope.torch.swap(model, pair, exclude=[glob, "c"])
        assert opscope.torch.swap(model, pair, exclude=glob).left == {"b": "excluded"}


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
        lambda head: torch.neg(zeros, out=head.weight),
    ]

    def change_and_call(change, head):
        change(head)
        copy.deepcopy(head)(x)

    for change in changes + [lambda head: head.weight.data[6].zero_()] * (not is_tied):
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
    tensors = {name: each.numpy() for name, each in model.state_dict().items()}
    bundle = opscope.Bundle(make(folder, "encoder", tensors, *EXACT, "--exclude", "*in_proj*"))
    with torch.no_grad():
        with opscope.torch.Recorder(model) as recorder:
            wanted = model(x, src_key_padding_mask=padding)
        missing = [f"layers.0.self_attn.{name}" for name in ("in_proj_weight", "out_proj.weight")]
        assert recorder.save("inputs.safetensors") == missing
        assert list(opscope.torch.swap(model, bundle).left) == ["layers.0.self_attn.out_proj"]
        assert error(model(x, src_key_padding_mask=padding)[0].numpy(), wanted[0].numpy()) < 1e-5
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


@pytest.mark.filterwarnings("error:.*state_dict lacks")
def test_a_tiny_gpt2_is_recorded_calibrated_and_swapped(opscope, torch, folder):
    from transformers import GPT2Config, GPT2LMHeadModel

    torch.manual_seed(0)
    config = GPT2Config(vocab_size=32, n_embd=32, n_inner=32, n_layer=1, n_head=2)
    model, tokens = GPT2LMHeadModel(config).eval(), torch.arange(32)[None]
    for name, parameter in model.named_parameters():
        parameter.data += 0.1 * name.endswith("bias") * torch.randn_like(parameter)
    tensors = {name: each.numpy() for name, each in model.transformer.state_dict().items()}
    save_file(tensors, "model.safetensors")
    with opscope.torch.Recorder(model) as recorder:
        wanted = model(tokens).logits.detach().numpy()
    assert recorder.save("inputs.own") == ["transformer.wpe.weight"]
    assert recorder.save("inputs.safetensors", checkpoint=".") == ["wpe.weight"]
    options = ("--calibration", "inputs.safetensors", "--exclude", "wpe.weight", *EXACT)
    report = opscope.torch.swap(model, make(folder, "gpt2", tensors, *options))
    assert (len(report.swapped), report.swapped["lm_head"]) == (5, "wte.weight")
    assert error(model(tokens).logits.detach().numpy(), wanted) < 1e-3
    model = copy.deepcopy(model).to("cpu", torch.float32).eval()
    model.tie_weights()
    assert model.generate(tokens[:, :2], max_new_tokens=2).shape == (1, 4)
    model.resize_token_embeddings(40, mean_resizing=False)
    with pytest.raises(opscope.Error, match="cannot be changed"):
        model(tokens)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the stored library is for x86-64")
@pytest.mark.parametrize("folder_name", ["old", "$LIB"])
def test_each_release_s_bundle_opens_with_its_own_runtime(opscope, folder_name):
    archives = sorted((SOURCE / "tests/samples").glob("*.tar.xz"))
    assert archives
    for archive in archives:
        sample = Path(archive.name, folder_name)
        sample.mkdir(parents=True)
        run("tar", "-xf", archive, "-C", sample, "--no-same-owner")
        x = gaussian(3, 70, seed=1)
        with opscope.Bundle(sample / "model.opscope") as bundle:
            assert error(bundle["w"](x), product(x, np.load(sample / "w.npy"))) < 0.02
