"""The Python package, as pip installs it, on arrays and tensors."""

import copy
import gc
import math
import os
import pickle
import re
import shutil
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided
from support.gpus import ONE_KERNEL, STAND_IN, driver, needs_cuda
from support.helpers import SOURCE, error, gaussian, needs_x86_64, product, run, tool
from swapping import (
    BIAS,
    EXACT,
    K,
    N,
    W,
    is_product,
    linear,
    make,
)


@pytest.fixture
def op(opscope, path):
    return opscope.Bundle(path)["w"]


@pytest.fixture(params=["numpy", pytest.param("torch", marks=pytest.mark.full)])
def wrap(request):
    """Gives an array's memory to the library under test."""
    return request.getfixturevalue("torch").from_numpy if request.param == "torch" else np.asarray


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
    for x in awkward(K) + [reversed_view(K) for reversed_view in backwards]:
        assert is_product(op(wrap(x)), x)
    for out in awkward(N) + [reversed_view(N) for reversed_view in backwards]:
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
            op(**{name: wrap(value) for name, value in {"x": x, **arguments}.items()})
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


@pytest.mark.full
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


@pytest.mark.full
@pytest.mark.parametrize(("io_type", "dtype"), [("f16", np.float16), ("bf16", ml_dtypes.bfloat16)])
def test_narrow_io(opscope, torch, folder, io_type, dtype):
    op = opscope.Bundle(make(folder, io_type, {"0.weight": W}, *EXACT, "--io-type", io_type))
    model = torch.nn.Sequential(linear(torch, W, BIAS))
    opscope.torch.swap(model, op, allow_narrowing=True)
    op, x = op["0.weight"], gaussian(3, K)
    narrow = torch.from_numpy(x).to(getattr(torch, op.dtype))
    y = op(x.astype(dtype), bias=BIAS)
    assert y.dtype == dtype
    assert error(y.astype(np.float32), product(x, W) + BIAS) < 0.005
    for actual in (op(narrow, bias=torch.from_numpy(BIAS)).float(), model(torch.from_numpy(x))):
        np.testing.assert_array_equal(actual.detach(), y.astype(np.float32), strict=True)


def test_threads_share_an_operation_until_it_is_closed(opscope, int8, wrap):
    path = shutil.copytree(int8, Path("own.opscope").absolute())  # its kernels need a workspace
    bundle = opscope.Bundle(path)
    inputs = [wrap(gaussian(5 + seed, K, seed)) for seed in range(4)]
    expected = [np.asarray(bundle["w"](x)) for x in inputs]

    def call(number):
        if number == 200:
            bundle.close()
        try:
            return np.array_equal(bundle["w"](inputs[number % 4]), expected[number % 4])
        except opscope.Error as failure:
            return str(failure)

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(call, range(300))) == {True, "the bundle is closed"}
    assert not is_mapped(path)


def test_an_operation_keeps_its_bundle_open(opscope, path):
    copied = shutil.copytree(path, Path("own.opscope").absolute())
    op = copy.deepcopy(opscope.Bundle(copied)["w"])
    assert is_product(op(W), W)
    with pytest.raises(TypeError, match="open it again"):
        pickle.dumps(op)
    assert is_mapped(copied)
    del op
    gc.collect(1)
    assert not is_mapped(copied)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_the_child_of_a_fork_multiplies_and_closes(opscope, path, wrap):
    used, unused = opscope.Bundle(path), opscope.Bundle(path, threads=2)
    x = wrap(W)
    expected = np.asarray(used["w"](x))
    unused["w"](x)
    if not (child := os.fork()):
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(60)
            if wrap is not np.asarray:
                sys.modules["torch"].set_num_threads(1)
                assert np.array_equal(used["w"](x), expected)
                assert len(list(Path("/proc/self/task").iterdir())) == 1
                sys.modules["torch"].set_num_threads(2)
            is_right = np.array_equal(used["w"](x), expected)
            used.close()
            unused.close()
            os._exit(0 if is_right else 1)
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
    assert np.array_equal(used["w"](x), expected)


@pytest.mark.full
def test_tensors_run_on_torchs_threads(opscope, torch, path):
    def threads_started(bundle):
        before = set(Path("/proc/self/task").iterdir())
        assert torch.equal(bundle["w"](x), expected)
        return len(set(Path("/proc/self/task").iterdir()) - before)

    x = torch.from_numpy(W)
    expected = opscope.Bundle(path)["w"](x)
    assert is_product(expected, W)
    assert threads_started(opscope.Bundle(path)) == 0
    assert threads_started(opscope.Bundle(path, threads=3)) == 2


@needs_cuda
def test_cuda_tensors_on_the_simulator(site, folder):
    weights = gaussian(40, 1003)  # rows that must be realigned, in a workspace
    options = (*ONE_KERNEL, "--format", "f16", "--io-type", "f32")
    bundle = make(folder, "cuda", {"w": weights}, *options, env=driver(STAND_IN))
    settings = {**driver(STAND_IN), "PYTHONPATH": str(site), "PTXSIM_DEVICES": "sm_80,sm_86"}
    np.savez("given.npz", x=gaussian(3, 1003), bias=BIAS[:40])
    run(sys.executable, SOURCE / "tests/python/python_cuda.py", bundle, env=settings)
    assert error(np.load("y.npy"), product(gaussian(3, 1003), weights) + BIAS[:40]) < 1e-3


@needs_x86_64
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


def test_dtype_picks_among_a_library_s_types(opscope, path):
    assert opscope.Bundle(path, dtype="float32")["w"].dtype == "float32"
    with pytest.raises(opscope.Error, match="with that type of X"):
        opscope.Bundle(path, dtype="bfloat16")
    with pytest.raises(ValueError, match="dtype must be one of"):
        opscope.Bundle(path, dtype="f32")


@needs_cuda
def test_a_bf16_model_s_weights_do_not_get_f16_kernels_unasked(site, folder):
    tensors = {"w": gaussian(40, 64).astype(ml_dtypes.bfloat16)}
    kernels = make(folder, "half", tensors, *ONE_KERNEL, "--io-type", "f16", env=driver(STAND_IN))
    job = ("--tensor", folder / "half.safetensors", "--target", "cuda", "--weights-only")
    tool("gen", *job, "--kernels", kernels, "-o", "weights")
    code = (
        "import opscope; print(opscope.Bundle({!r}, weights='weights', device='cuda'{})['w'].dtype)"
    )
    settings = {**driver(STAND_IN), "PYTHONPATH": str(site), "PTXSIM_DEVICES": "sm_80"}
    done = run(sys.executable, "-c", code.format(str(kernels), ""), env=settings, status=1)
    assert "with that type of X" in done.stderr
    done = run(sys.executable, "-c", code.format(str(kernels), ", dtype='float16'"), env=settings)
    assert done.stdout == "float16\n"


def test_the_source_distribution_has_every_folder_that_the_build_reads():
    grafted = set(re.findall(r"^graft (\w+)$", (SOURCE / "MANIFEST.in").read_text(), re.MULTILINE))
    included = re.findall(r"^include (\w+)/", (SOURCE / "Makefile.am").read_text(), re.MULTILINE)
    assert set(included) - grafted == {"tests"}  # whose local.mk files are listed
