"""`swap` takes only a bundle that was made from the model's weights, and that holds its type."""

import json
import shutil
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from support.helpers import SOURCE, error, gaussian, needs_x86_64, product, run
from swapping import EXACT, K, N, W, holder, linear, make, slightly_changed, swap_w

pytestmark = pytest.mark.full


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


def test_an_unlucky_estimate_refuses_nothing(opscope, torch, int8, monkeypatch):
    monkeypatch.setattr(opscope.torch._compare, "estimated_error", lambda *arguments: 1.0)
    bundle = opscope.Bundle(int8)
    tolerance = 1.001 * bundle["w"].weight_error
    assert swap_w(opscope, holder(torch, a=linear(torch, W)), bundle, tolerance=tolerance).swapped


def test_column_scales_are_not_taken_for_other_weights(opscope, torch, scaled):
    """They magnify the rounding of the probe's signs."""
    assert "column-scales" in (scaled / "manifest.json").read_text()
    assert swap_w(opscope, holder(torch, a=linear(torch, W)), scaled).swapped


def loaded(torch, weights, *casts):
    model = holder(torch, a=linear(torch, weights))
    for dtype in casts:
        model.to(getattr(torch, dtype))
    return model


def accepts(opscope, model, bundle, **options):
    try:
        return bool(swap_w(opscope, model, bundle, **options).swapped)
    except opscope.Error as failure:
        if "made from other weights" not in str(failure):
            raise
        return False


def as_of_first_release(bundle):
    """A copy whose manifest has no sketches."""
    old = shutil.copytree(bundle, Path(f"old-{bundle.name}").absolute())
    manifest = json.loads((old / "manifest.json").read_text())
    for tensor in manifest["tensors"]:
        del tensor["sketch"]
    (old / "manifest.json").write_text(json.dumps(manifest))
    return old


LOADS = [(), ("bfloat16",), ("float16",), ("bfloat16", "float32"), ("float16", "float32")]
SMALL = 0.02 * W * np.exp(gaussian(N, 1, 5))  # with values under f16's normal range


@pytest.mark.parametrize("stored", [np.float32, np.float16, ml_dtypes.bfloat16])
def test_only_the_source_is_accepted_however_it_is_loaded(opscope, torch, folder, stored):
    name, source = f"source-{np.dtype(stored)}", SMALL.astype(stored)
    bundle = opscope.Bundle(make(folder, name, {"w": source}, "--format", "int4-g32"))
    source = source.astype(np.float32)
    one_value, swapped_rows = source.copy(), source[[1, 0, *range(2, N)]]
    one_value[-1, -1] *= 1.02
    for casts in LOADS:
        assert accepts(opscope, loaded(torch, source, *casts), bundle), casts
        for changed in (slightly_changed(source, 1e-4), one_value, swapped_rows):
            assert not accepts(opscope, loaded(torch, changed, *casts), bundle), casts
    for changed in (source * np.float32(1.001), source * (1 + 1e-5 * W)):
        assert not accepts(opscope, loaded(torch, changed), bundle)
    assert accepts(opscope, loaded(torch, SMALL), bundle)  # as it was before it was saved
    assert accepts(opscope, loaded(torch, one_value), bundle, tolerance=0.2)


def test_weights_that_f16_rounds_coarsely_are_still_their_source(opscope, torch, folder):
    tiny = W * np.float32(1e-6 / W.std())
    bundle = opscope.Bundle(make(folder, "tiny", {"w": tiny}, "--format", "int8"))
    assert accepts(opscope, loaded(torch, tiny).half(), bundle)
    assert not accepts(opscope, loaded(torch, slightly_changed(tiny)).half(), bundle)


def test_sketches_cover_ragged_zero_and_huge_tensors(opscope, torch, folder):
    tensors = {"ragged": W[:3, :5].copy(), "zero": 0 * W[:3, :5], "huge": 1e6 * W[:3, :5]}
    bundle = opscope.Bundle(make(folder, "odd", tensors, *EXACT))
    for name, weights in tensors.items():
        rename = {"a.weight": name}.get
        assert opscope.torch.swap(loaded(torch, weights), bundle, rename=rename).swapped
        with pytest.raises(opscope.Error, match="other weights"):
            opscope.torch.swap(loaded(torch, weights * 1.001 + 1e-6), bundle, rename=rename)


@pytest.mark.parametrize("forced", [(), ("--format", "int4-g32")])
def test_a_dequantized_checkpoint_is_accepted_until_it_is_changed(opscope, torch, folder, forced):
    scales = np.abs(SMALL).max(1, keepdims=True) / 127
    codes = np.rint(SMALL / scales).astype(np.int8)
    tensors = {"a.weight": codes, "a.weight_scale": scales}
    bundle = opscope.Bundle(make(folder, f"codes{len(forced)}", tensors, *forced))
    values = codes * scales
    by_reciprocal = codes / (1 / scales)
    in_bf16 = (torch.tensor(codes).bfloat16() * torch.tensor(scales).bfloat16()).float().numpy()

    def is_accepted(weights, *casts):
        return accepts(opscope, loaded(torch, weights, *casts), bundle, rename=str)

    for casts in LOADS:
        assert is_accepted(values, *casts), casts
        assert is_accepted(by_reciprocal, *casts), casts
        assert not is_accepted(slightly_changed(values), *casts), casts
    assert is_accepted(in_bf16) == (not forced)  # only the kept codes can vouch for it


@pytest.mark.parametrize("name", ["int8", "int4-g32z", "lut4", "bf16", "f32"])
def test_a_manifest_with_no_sketch_still_shows_a_slight_change(opscope, torch, folder, name):
    new = make(folder, f"first-{name}", {"w": SMALL}, "--format", name)
    bundle = opscope.Bundle(as_of_first_release(new))
    for casts in LOADS:
        assert accepts(opscope, loaded(torch, SMALL, *casts), bundle), casts
    size = max(bundle["w"].weight_error / 10, 1e-4)
    assert not accepts(opscope, loaded(torch, slightly_changed(SMALL, size)), bundle)


def test_with_no_sketch_rounded_products_are_allowed_for_or_refused(opscope, torch, folder, scaled):
    half = make(folder, "first-half", {"w": SMALL}, "--format", "int4-g32", "--io-type", "f16")
    bundle = opscope.Bundle(as_of_first_release(half))
    assert accepts(opscope, loaded(torch, SMALL, "float16"), bundle)
    assert not accepts(opscope, loaded(torch, slightly_changed(SMALL, 0.01), "float16"), bundle)
    with pytest.raises(opscope.Error, match="generate the bundle again"):
        swap_w(opscope, loaded(torch, W), as_of_first_release(scaled))


@needs_x86_64
def test_the_first_release_s_bundle_is_swapped_in(opscope, torch):
    run("tar", "-xf", SOURCE / "tests/samples/0.1.0.tar.xz", "--no-same-owner")
    weights, bundle = np.load("w.npy"), opscope.Bundle("model.opscope")
    for casts in LOADS:
        assert accepts(opscope, loaded(torch, weights, *casts), bundle), casts
    assert not accepts(opscope, loaded(torch, slightly_changed(weights, 2e-3)), bundle)


def test_weights_with_no_manifest_need_a_tolerance_unless_they_are_exact(
    opscope, torch, path, int8
):
    exact = opscope.Bundle(path, weights=shutil.copy(path / "weights.opw", "exact.opw"))
    rounded = opscope.Bundle(int8, weights=shutil.copy(int8 / "weights.opw", "rounded.opw"))
    assert accepts(opscope, loaded(torch, W), exact)
    for weights, bundle in ((slightly_changed(W), exact), (W, rounded)):
        with pytest.raises(opscope.Error, match="restore the manifest, or use it"):
            swap_w(opscope, loaded(torch, weights), bundle)
        assert accepts(opscope, loaded(torch, weights), bundle, tolerance=0.02)


def test_a_palette_is_exact_though_its_kernel_rounds_it(opscope, torch, folder):
    weights = W[0, np.random.default_rng(0).integers(16, size=W.shape)]
    path = make(folder, "palette", {"w": weights})
    bundle = opscope.Bundle(path, weights=shutil.copy(path / "weights.opw", "palette.opw"))
    assert bundle["w"].activations == "int16"
    assert accepts(opscope, loaded(torch, weights), bundle)
    with pytest.raises(opscope.Error, match="might lose a fine-tune"):
        swap_w(opscope, loaded(torch, slightly_changed(weights)), bundle)


def test_a_manifest_does_not_vouch_for_other_weights(opscope, torch, folder, int8):
    other = make(folder, "other", {"w": slightly_changed(W, 0.05)}, "--format", "int8")
    mixed = shutil.copytree(int8, Path("mixed").absolute())
    beside = shutil.copy(other / "weights.opw", mixed / "other.opw")
    assert opscope.Bundle(int8, weights=beside)["w"].weight_error is None
    shutil.copy(other / "weights.opw", mixed)
    with pytest.raises(opscope.Error, match="is the weights file the one that its manifest lists"):
        swap_w(opscope, loaded(torch, W), opscope.Bundle(int8, weights=mixed))


@pytest.mark.parametrize(("io_type", "bundle_dtype"), [("f16", "float16"), ("bf16", "bfloat16")])
def test_activations_are_not_narrowed_unasked(opscope, torch, folder, io_type, bundle_dtype):
    path = make(folder, f"narrow-{io_type}", {"w": W}, *EXACT, "--io-type", io_type)
    bundle, x = opscope.Bundle(path), torch.from_numpy(W[:2])
    for dtype, option in {"float32": "f32", "float16": "f16", "bfloat16": "bf16"}.items():
        model = loaded(torch, W, dtype)
        if dtype != bundle_dtype:
            with pytest.raises(
                opscope.Error, match=f"--io-type {option}, cast the model to {bundle_dtype}"
            ):
                swap_w(opscope, model, bundle)
        swap_w(opscope, model, bundle, allow_narrowing=dtype != bundle_dtype)
        y = model.a(x.to(getattr(torch, dtype))).detach()
        assert error(y.float().numpy(), product(W[:2], W)) < 0.01

    model = loaded(torch, W, bundle_dtype)
    swap_w(opscope, model, bundle)
    with pytest.raises(opscope.Error, match="the input of w is float32"):
        model.float().a(x)
    with torch.autocast("cpu", getattr(torch, bundle_dtype)):
        assert error(model.a(x).detach().numpy(), product(W[:2], W)) < 0.01


def test_f32_holds_a_bf16_model_s_large_activations_but_not_f64(opscope, torch, path):
    model, x = loaded(torch, W, "bfloat16"), torch.full((1, K), 2.0**17)
    swap_w(opscope, model, path)
    assert error(model.a(x.bfloat16()).detach().float().numpy(), product(x.numpy(), W)) < 0.01
    with pytest.raises(opscope.Error, match="is float64"):
        swap_w(opscope, loaded(torch, W, "float64"), path)
