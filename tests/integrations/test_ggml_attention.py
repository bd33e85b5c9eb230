"""Flash attention through ggml's graph API, against NumPy."""

from ctypes import c_float

import numpy as np
import pytest
from ggml_host import Graph
from support.helpers import error

pytestmark = pytest.mark.full

SCALE = 0.3
F32_ERROR = 1e-5


def causal(tokens, keys, window=10**9):
    distance = np.arange(keys - tokens, keys)[:, None] - np.arange(keys)
    return np.where((distance >= 0) & (distance < window), 0, -np.inf)


def interleaved(tokens, keys):
    """Three sequences in one cache, one token that sees nothing, and biases."""
    owners = np.arange(keys) // 100 % 3
    biases = np.random.default_rng(1).uniform(-3, 0, (tokens, keys))
    mask = np.where(np.arange(tokens)[:, None] // 5 % 3 == owners, biases, -np.inf)
    mask[7] = -np.inf
    return mask


def operands(tokens, keys, heads=(6, 2), widths=(64, 64), sequences=1):
    """With heads after tokens, as llama.cpp stores them."""
    random = np.random.default_rng(0)
    q = random.standard_normal((sequences, tokens, heads[0], widths[0]), np.float32)
    k, v = (random.standard_normal((sequences, keys, heads[1], w)) for w in widths)
    return q, k.astype(np.float16), v.astype(np.float16)


def reference(q, k, v, mask, cap=0):
    k, v = (np.repeat(each, q.shape[2] // k.shape[2], 2).astype(np.float64) for each in (k, v))
    scores = SCALE * np.einsum("sthd,skhd->shtk", q, k, optimize=True)
    scores = (cap * np.tanh(scores / cap) if cap else scores) + (0 if mask is None else mask)
    weights = np.exp(scores - np.maximum(scores.max(-1, keepdims=True), -1e30))
    weights /= np.maximum(weights.sum(-1, keepdims=True), 1e-300)
    return np.einsum("shtk,skhd->sthd", weights, v, optimize=True)


def attend(ggml, q, k, v, mask, threads=2, cap=0, sinks=None, bias=0, rows=None):
    with Graph(ggml) as graph:
        views = [graph.permute(graph.input(each), 0, 2, 1, 3) for each in (q, k, v)]
        masked = None if mask is None else graph.input(mask)
        parameters = map(c_float, (SCALE, bias, cap))
        if rows is None:
            node = graph.flash_attn_ext(*views, masked, *parameters)
        else:
            node = graph.flash_attn_ext_rows(*views, masked, graph.input(rows), *parameters)
        if sinks is not None:
            ggml.flash_attn_ext_add_sinks(node, graph.input(sinks))
        return graph.run(node, threads=threads)


def by_ggml(ggml, q, *arguments, **options):
    """Sinks that weigh nothing keep the plug-in away. It sums in another order than ggml, so
    comparing with this to the bit shows whose code ran."""
    return attend(ggml, q, *arguments, sinks=np.full(q.shape[2], -1e30, np.float32), **options)


@pytest.mark.parametrize("threads", [1, 2, 5])
@pytest.mark.parametrize(
    ("tokens", "keys", "make_mask", "options"),
    [
        (64, 100, causal, {}),
        (11, 300, causal, {"heads": (24, 3)}),
        (5, 300, causal, {"heads": (160, 1), "widths": (72, 64)}),
        (45, 700, causal, {"heads": (3, 3), "widths": (80, 40)}),
        (63, 513, lambda tokens, keys: causal(tokens, keys, 150), {"widths": (40, 72)}),
        (50, 650, interleaved, {"heads": (8, 1)}),
        (65, 129, None, {"sequences": 3}),
        (300, 300, causal, {"heads": (8, 1), "widths": (128, 128)}),
    ],
)
def test_attention_agrees_with_numpy(ggml, tokens, keys, make_mask, options, threads):
    q, k, v = operands(tokens, keys, **options)
    mask = make_mask and make_mask(tokens, keys).astype(np.float16)
    found = attend(ggml, q, k, v, mask, threads)
    assert error(found, reference(q, k, v, mask)) < F32_ERROR
    assert not np.array_equal(found, by_ggml(ggml, q, k, v, mask, threads))


def test_each_sequence_has_its_own_mask(ggml):
    q, k, v = operands(40, 260, sequences=2)
    mask = np.float16([[causal(40, 260)], [interleaved(40, 260)]])
    assert error(attend(ggml, q, k, v, mask), reference(q, k, v, mask)) < F32_ERROR


def test_sequences_that_share_a_cache(ggml):
    q, k, v = operands(40, 700, sequences=2)
    rows = np.random.default_rng(2).permutation(700)[:600].reshape(2, 300).astype(np.int32)
    mask = np.float16([[causal(40, 300)]] * 2)
    rows[1, 100:170], mask[1, ..., 100:170] = -1, -np.inf
    found = attend(ggml, q, k[:1], v[:1], mask, rows=rows)
    assert error(found, reference(q, k[0][rows], v[0][rows], mask)) < F32_ERROR
    assert not np.array_equal(found, by_ggml(ggml, q, k[:1], v[:1], mask, rows=rows))


def test_scores_far_apart_do_not_overflow(ggml):
    q, k, v = operands(40, 400)
    q *= 100
    assert error(attend(ggml, q, k, v, None), reference(q, k, v, None)) < 1e-4


@pytest.mark.parametrize("threads", [1, 4])
def test_ggml_takes_over_where_the_cache_has_a_nan(ggml, threads):
    q, k, v = operands(40, 300)
    mask = causal(40, 300).astype(np.float16)
    mask[:, 150] = -np.inf
    v[0, 150, 1, 3] = np.nan
    found = attend(ggml, q, k, v, mask, threads)
    assert np.array_equal(found, by_ggml(ggml, q, k, v, mask, threads), equal_nan=True)


def test_other_kinds_of_attention_stay_with_ggml(ggml):
    q, k, v = operands(40, 300)
    assert error(attend(ggml, q, k, v, None, cap=2), reference(q, k, v, None, cap=2)) < 0.01
    assert np.abs(attend(ggml, q, k, v, None, sinks=np.full(6, 100, np.float32))).max() < 1e-6
    mask = np.float16(interleaved(40, 300))
    for arguments, options in [
        ((q, k, v, mask), {"bias": 8}),
        ((q, k, v, np.stack([mask, mask[::-1]])), {}),  # a mask for each head
        ((q, np.float32(k), np.float32(v), mask), {}),
        ((q[:, :5].copy(), k, v, None), {}),
        ((q, k[:, :256].copy(), v[:, :256].copy(), None), {}),
        ((q[:, :12].copy(), k, v, None), {"threads": 5}),
    ]:
        assert np.array_equal(
            attend(ggml, *arguments, **options), by_ggml(ggml, *arguments, **options)
        )
