"""How `swap` finds each layer's tensor, and what it does about those that it cannot find."""

import copy
import math

import numpy as np
import pytest
from safetensors.numpy import load_file
from support.helpers import error, gaussian
from swapping import (
    EXACT,
    W,
    holder,
    linear,
    make,
    slightly_changed,
)

pytestmark = pytest.mark.full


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


def test_an_ambiguous_prefix_needs_rename(opscope, torch, pair):
    model = holder(torch, a=linear(torch, 2 * W))
    with pytest.raises(opscope.Error, match="equally well"):
        opscope.torch.swap(model, pair)
    with pytest.raises(opscope.Error, match="fits none"):
        opscope.torch.swap(model, pair, rename=str.upper)
    assert opscope.torch.swap(model, pair, rename="decoder.{}".format).swapped


def test_exclude_takes_the_names_of_layers_and_weights(opscope, torch, pair):
    for glob in ("b", "b.weight", "encoder.b.weight"):
        model = holder(torch, a=linear(torch, W), b=linear(torch, -W))
        with pytest.raises(opscope.Error, match="'c', which matches no"):
            opscope.torch.swap(model, pair, exclude=[glob, "c"])
        assert opscope.torch.swap(model, pair, exclude=glob).left == {"b": "excluded"}


SQUARES = [gaussian(32, 32, seed) for seed in range(8)]


def layers_of(torch, **matrices):
    return holder(torch, **{name: linear(torch, matrix) for name, matrix in matrices.items()})


def bundle_of(folder, name, *options, **matrices):
    tensors = {f"{key}.weight": matrix.copy() for key, matrix in matrices.items()}
    return make(folder, name, tensors, "--format", "int8", *options)


def test_a_tiny_vit_is_recorded_and_swapped_under_its_checkpoint_s_names(opscope, torch, folder):
    from transformers import ViTConfig, ViTForImageClassification

    sizes = {"hidden_size": 32, "intermediate_size": 32, "image_size": 8, "patch_size": 4}
    config = ViTConfig(num_hidden_layers=2, num_attention_heads=2, **sizes)
    ViTForImageClassification(config).save_pretrained("vit")
    bundle = opscope.Bundle(make(folder, "vit", load_file("vit/model.safetensors"), *EXACT))
    model, image = ViTForImageClassification.from_pretrained("vit"), torch.randn(1, 3, 8, 8)
    with opscope.torch.Recorder(model) as recorder:
        expected = model(image).logits.detach().numpy()
    assert not [name for name in recorder.save("x", checkpoint="vit") if "layer" in name]

    tuned, blank = copy.deepcopy(model), holder(torch, part=ViTForImageClassification(config))
    opscope.torch._layers.find_layers(tuned)[3].weight.data[0, 0] += 1e-4
    with pytest.raises(opscope.Error, match="made from other weights"):
        opscope.torch.swap(tuned, bundle)
    for module, tolerance in ((model, None), (blank, math.inf)):  # names alone can pair the blank
        report = opscope.torch.swap(module, bundle, tolerance=tolerance)
        assert (len(report.swapped), report.left) == (13, {})
    assert error(model(image).logits.detach().numpy(), expected) < 1e-4


def test_layers_with_other_names_are_found_by_their_values(opscope, torch, folder):
    first, twin = SQUARES[1], slightly_changed(SQUARES[1], 1e-5)
    bundle = bundle_of(folder, "renamed", head=SQUARES[0], x=first, y=twin, z=SQUARES[2])
    matrices = {"head": SQUARES[0], "a": SQUARES[2], "b": twin, "c": first}
    report = opscope.torch.swap(layers_of(torch, **matrices).bfloat16().float(), bundle)
    assert (len(report.swapped), report.unused) == (4, [])
    report = opscope.torch.swap(layers_of(torch, **matrices), bundle)
    assert [report.swapped[name] for name in "abc"] == ["z.weight", "y.weight", "x.weight"]
    tuned = layers_of(torch, **{**matrices, "a": slightly_changed(SQUARES[2])})
    with pytest.raises(
        opscope.Error, match=r"z\.weight was made from other weights than those of a"
    ):
        opscope.torch.swap(tuned, bundle)
    with pytest.raises(opscope.Error, match="a would be left, though the bundle's z"):
        opscope.torch.swap(layers_of(torch, **matrices), bundle, rename=str)


def test_weights_that_the_bundle_has_in_another_form_are_not_passed_over(opscope, torch, folder):
    head, q, k, up, gate, mixed, turned = SQUARES[:7]
    stored = {"qk": np.vstack([q, k]), "up": up, "gate": gate, "mixed": mixed, "turned": turned}
    bundle = opscope.Bundle(bundle_of(folder, "fused", head=head, **stored))
    for matrix in (k, np.vstack([up, gate]), mixed[::-1].copy(), turned.T.copy()):
        model = layers_of(torch, head=head, other=matrix)
        with pytest.raises(opscope.Error, match="other would be left, though"):
            opscope.torch.swap(model, bundle)
        assert opscope.torch.swap(model, bundle, exclude="other").swapped == {"head": "head.weight"}


def test_a_bundle_that_mostly_goes_unused_is_refused(opscope, torch, folder):
    bundle = bundle_of(folder, "mostly", head=SQUARES[0], x=SQUARES[1], y=SQUARES[2])
    model = layers_of(torch, head=SQUARES[0], a=SQUARES[3], b=SQUARES[4])
    for tolerance in (None, math.inf):
        with pytest.raises(opscope.Error, match="layers would be left while"):
            opscope.torch.swap(model, bundle, tolerance=tolerance)
    assert type(model.head) is torch.nn.Linear


def test_a_partial_bundle_and_a_new_head_are_no_fault(opscope, torch, folder):
    a, b, c, table, old_head, new_head = SQUARES[:6]
    stored = {"a": a, "b": b, "c": c, "table": table, "old_head": old_head}
    bundle = bundle_of(folder, "partial", "--exclude", "[bc].weight", **stored)
    model = layers_of(torch, a=a, b=b, c=c, new_head=new_head, untied=slightly_changed(table))
    model["table"] = torch.nn.Embedding.from_pretrained(torch.tensor(table))
    report = opscope.torch.swap(model, bundle)
    assert (list(report.swapped), report.unused) == (["a"], ["old_head.weight", "table.weight"])


def test_part_of_a_model_takes_its_part_of_a_partial_bundle(opscope, torch, folder):
    names = ("encoder.a", "encoder.only", "decoder.a", "decoder.x", "decoder.y")
    bundle = bundle_of(folder, "halves", **dict(zip(names, SQUARES, strict=False)))
    model = layers_of(torch, a=SQUARES[0], only=SQUARES[1], b=SQUARES[5], c=SQUARES[6])
    assert list(opscope.torch.swap(model, bundle).left) == ["b", "c"]
