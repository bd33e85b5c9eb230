"""Products through ggml's graph API agree with a reference, and every other use with plain ggml."""

import ctypes
import mmap
from pathlib import Path

import numpy as np
import pytest
from ggml_host import PRECISIONS, WEIGHTS_USAGE, Graph, dequantize, head

pytestmark = [pytest.mark.full, pytest.mark.filterwarnings("error")]

TYPES = (
    *("f32", "f16", "bf16", "q4_0", "q4_1", "q5_0", "q5_1", "q8_0", "iq4_nl", "mxfp4"),
    *("q2_K", "q3_K", "q4_K", "q5_K", "q6_K", "iq4_xs", "tq1_0", "tq2_0"),
)
TOLERANCE = 0.02  # of a row of Y; rounding X to int8 costs about 0.006


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)


@pytest.fixture
def graph(ggml):
    with Graph(ggml, dict(ggml.extra_buffer_types())["CPU_OPSCOPE"]) as made:
        yield made


def has_plain_form(graph, weight):
    """Whether ggml can read the tensor's own memory, as it must to compute with it."""
    address = graph.ggml.get_data(weight)
    for line in Path("/proc/self/maps").read_text().splitlines():
        start, end = (int(part, 16) for part in line.split()[0].split("-"))
        if start <= address < end:
            return line.split()[1].startswith("r")
    raise AssertionError("the tensor is not mapped")


def random_weight(graph, type_name, *shape):
    """The tensor, and its values."""
    blocks = graph.ggml.quantize(type_name, normal(*shape))
    return graph.weight(type_name, shape, blocks), dequantize(graph.ggml, type_name, shape, blocks)


def assert_rows_close(got, wanted):
    errors = np.linalg.norm(got.reshape(wanted.shape) - wanted, axis=-1)
    assert np.all(errors <= TOLERANCE * np.linalg.norm(wanted, axis=-1))


def ragged_k(ggml, type_name):
    block = ggml.blck_size(ggml.type(type_name))
    return {1: 173, 256: 768}.get(block, 5 * block)


@pytest.mark.parametrize("type_name", TYPES)
def test_products(graph, type_name):
    k = ragged_k(graph.ggml, type_name)
    for n in (17, 203):
        weight, values = random_weight(graph, type_name, n, k)
        for threads, m in ((1, 1), (2, 1), (4, 2), (3, 4), (4, 5), (2, 19), (1, 70), (3, 131)):
            x = normal(m, k)
            y = graph.run(graph.mul_mat(weight, graph.input(x)), threads=threads)
            assert_rows_close(y, x @ values.T)
        assert not has_plain_form(graph, weight)


@pytest.mark.parametrize("m", [1, 3])
def test_a_large_matrix_with_few_tokens(graph, m):
    weight, values = random_weight(graph, "q8_0", 4099, 2048)
    x = normal(m, 2048)
    assert_rows_close(graph.run(graph.mul_mat(weight, graph.input(x))), x @ values.T)


def check_experts(graph, weight, values, ids, is_broadcast, threads):
    tokens, used = ids.shape
    x = normal(tokens, 1 if is_broadcast else used, values.shape[-1])
    # llama.cpp's ids are a view of the first columns of a sort.
    padded = graph.input(np.pad(ids, ((0, 0), (0, 3))).astype(np.int32))
    view = graph.view_2d(padded, used, tokens, head(padded).nb[1], 0)
    y = graph.run(graph.mul_mat_id(weight, graph.input(x), view), threads=threads)
    every = np.einsum(
        "tuk,enk->tuen", np.broadcast_to(x, (tokens, used, x.shape[-1])), values, optimize=True
    )
    wanted = np.take_along_axis(every, ids[..., None, None], axis=2)[:, :, 0]
    assert_rows_close(y, np.where(ids[..., None] < 0, 0, wanted))
    assert not has_plain_form(graph, weight)


@pytest.mark.parametrize("type_name", TYPES)
def test_experts(graph, type_name):
    weight, values = random_weight(graph, type_name, 6, 43, ragged_k(graph.ggml, type_name))
    rng = np.random.default_rng(0)
    for threads, tokens in ((1, 1), (2, 1), (3, 2), (4, 7), (1, 40), (2, 40)):
        ids = rng.choice([-1, 0, 1, 1, 3, 5], (tokens, 3))
        for is_broadcast in (False, True):
            check_experts(graph, weight, values, ids, is_broadcast, threads)


@pytest.mark.parametrize("threads", [1, 2, 3, 4, 16])
@pytest.mark.parametrize(
    "ids",
    [[[4, 0, 2]], [[3]], [[-1, -1]], [[1, 1, 1]], [[2, 2]] * 300, [[0, 5]] * 257 + [[-1, 3]]],
    ids=["distinct", "one", "none", "repeated", "one for all", "skewed"],
)
def test_routings(graph, ids, threads):
    weight, values = random_weight(graph, "q4_0", 6, 150, 96)
    check_experts(graph, weight, values, np.array(ids), False, threads)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("stack", [(1, 1), (1, 4), (1, 2), (2, 2), (2, 1)])
@pytest.mark.parametrize("layout", ["contiguous", "padded", "permuted", "sliced"])
@pytest.mark.parametrize("m", [1, 9])
def test_batches(graph, stack, layout, m, threads):
    weight, values = random_weight(graph, "q8_0", *stack, 37, 64)
    stored = {"contiguous": (2, 4, m, 64), "padded": (2, 4, m, 71), "sliced": (2, 5, m + 2, 64)}
    whole = normal(*stored.get(layout, (2, m, 4, 64)))
    tensor = graph.input(whole)
    if layout == "permuted":
        x, view = whole.transpose(0, 2, 1, 3), graph.permute(tensor, 0, 2, 1, 3)
    else:
        x, view = whole[:, :4, :m, :64], graph.view_4d(tensor, 64, m, 4, 2, *head(tensor).nb[1:], 0)
    values = values.repeat(2 // stack[0], axis=0).repeat(4 // stack[1], axis=1)
    y = graph.run(graph.mul_mat(weight, view), threads=threads)
    assert_rows_close(y, x @ values.swapaxes(-1, -2))
    assert not has_plain_form(graph, weight)


N, K = 48, 256


def product(graph, weight):
    return graph.mul_mat(weight, graph.input(normal(5, K)))


def product_of_a_view(graph, weight):
    row = head(weight).nb[1]
    return product(graph, graph.view_2d(weight, K, 20, row, 7 * row))


def product_of_overlapping_rows(graph, weight):
    return graph.mul_mat(weight, graph.view_2d(graph.input(normal(5, K)), K, 5, 4 * 32, 0))


def product_of_rounded_x(graph, weight):
    type_name = {"q4_K": "q8_K", "f16": "f16"}.get(
        graph.ggml.type_name(head(weight).type).decode(), "q8_0"
    )
    return graph.mul_mat(weight, graph.cast(graph.input(normal(5, K)), graph.ggml.type(type_name)))


OTHER_USES = {
    "rows": lambda g, w: g.get_rows(w, g.input(np.array([3, 47, 3], np.int32))),
    "view": product_of_a_view,
    "reshape": lambda g, w: g.mul_mat(g.reshape_3d(w, K, N // 2, 2), g.input(normal(2, 3, K))),
    "cast": lambda g, w: g.cast(w, g.ggml.type("f32")),
    "overlap": product_of_overlapping_rows,
    "rounded": product_of_rounded_x,
}


def plain_answer(ggml, type_name, blocks, use):
    with Graph(ggml) as plain:
        return plain.run(use(plain, plain.weight(type_name, (N, K), blocks)))


@pytest.mark.parametrize("type_name", ["q4_0", "q4_K", "f16"])
@pytest.mark.parametrize("use", OTHER_USES.values(), ids=OTHER_USES)
def test_ggml_computes_other_uses(graph, type_name, use):
    blocks = graph.ggml.quantize(type_name, normal(N, K))
    weight = graph.weight(type_name, (N, K), blocks)
    before = graph.run(product(graph, weight))
    wanted = plain_answer(graph.ggml, type_name, blocks, use)
    np.testing.assert_allclose(graph.run(use(graph, weight)), wanted, rtol=1e-5, atol=1e-5)
    assert has_plain_form(graph, weight)
    assert np.array_equal(graph.run(product(graph, weight)), before)

    # Both forms follow a change.
    blocks = graph.ggml.quantize(type_name, -normal(N, K))
    graph.set(weight, blocks)
    wanted = plain_answer(graph.ggml, type_name, blocks, use)
    np.testing.assert_allclose(graph.run(use(graph, weight)), wanted, rtol=1e-5, atol=1e-5)
    wanted = normal(5, K) @ dequantize(graph.ggml, type_name, (N, K), blocks).T
    assert_rows_close(graph.run(product(graph, weight)), wanted)


@pytest.mark.parametrize(("precision", "is_ours"), [("f32", False), ("bf16", False), ("q8", True)])
def test_a_node_may_forbid_rounding(graph, precision, is_ours):
    def strict_product(weight):
        node = product(graph, weight)
        graph.ggml.prec_set_src(node, PRECISIONS[precision], 1)
        return node

    assert graph.supports(strict_product(graph.unallocated_weight("q4_0", (N, K)))) == is_ours
    weight, values = random_weight(graph, "q4_0", N, K)
    assert_rows_close(graph.run(strict_product(weight)), normal(5, K) @ values.T)
    assert has_plain_form(graph, weight) != is_ours


def test_which_offers_are_taken(graph):
    assert graph.supports(product(graph, graph.unallocated_weight("q4_0", (N, K))))
    assert not graph.supports(product(graph, graph.unallocated_weight("q4_0", (1, K))))
    assert not graph.supports(product(graph, graph.unallocated_weight("iq2_xxs", (N, K))))
    for use in ("rows", "cast", "rounded"):
        weight = graph.unallocated_weight("q4_0", (N, K))
        assert not graph.supports(OTHER_USES[use](graph, weight))
        # A pass that only measures memory must get the answer that the real one will.
        graph.ggml.backend_buffer_set_usage(head(weight).buffer, WEIGHTS_USAGE)
        assert graph.supports(OTHER_USES[use](graph, weight))


def test_a_type_with_no_kernel_that_is_forced_into_the_buffer(graph):
    blocks = graph.ggml.quantize("iq3_s", normal(N, K))
    y = graph.run(product(graph, graph.weight("iq3_s", (N, K), blocks)))
    assert np.array_equal(y, plain_answer(graph.ggml, "iq3_s", blocks, product))


@pytest.mark.parametrize("scale", [np.nan, np.inf])
def test_values_that_cannot_be_packed(graph, scale, capfd):
    blocks = graph.ggml.quantize("q4_0", normal(N, K))
    blocks[5, :2] = np.array([scale], np.float16).view(np.uint8)
    weight = graph.weight("q4_0", (N, K), blocks)
    assert "1 whose values cannot be packed" in capfd.readouterr().err
    wanted = plain_answer(graph.ggml, "q4_0", blocks, product)
    assert np.array_equal(graph.run(product(graph, weight)), wanted, equal_nan=True)
    assert np.array_equal(graph.get(weight), blocks.ravel())


@pytest.mark.parametrize("type_name", TYPES)
def test_weights_can_be_read_back_and_copied(graph, type_name):
    shape = (3, 21, K)
    weight, values = random_weight(graph, type_name, *shape)
    whole = graph.get(weight)
    assert np.array_equal(dequantize(graph.ggml, type_name, shape, whole), values)
    copy = graph.weight(type_name, shape)
    graph.ggml.backend_tensor_copy(weight, copy)
    assert np.array_equal(dequantize(graph.ggml, type_name, shape, graph.get(copy)), values)
    assert not has_plain_form(graph, weight)
    assert np.array_equal(graph.get(weight, 101, 333), whole[101:434])
    row = head(weight).nb[1]
    view = graph.view_1d(weight, K, 2 * row)
    assert np.array_equal(view_bytes(graph, view), whole[2 * row : 3 * row])


def view_bytes(graph, view):
    graph.ggml.backend_view_init(view)
    return graph.get(view)


def test_weights_can_be_set_in_parts(graph):
    blocks = graph.ggml.quantize("q4_K", normal(N, K))
    wanted = graph.run(product(graph, graph.weight("q4_K", (N, K), blocks)))
    weight = graph.weight("q4_K", (N, K))
    for offset in reversed(range(0, blocks.size, 1000)):
        graph.set(weight, blocks.ravel()[offset : offset + 1000], offset)
    assert np.array_equal(graph.run(product(graph, weight)), wanted)

    graph.set(weight, blocks[9], 2 * blocks[0].size)
    wanted[..., 2] = wanted[..., 9]
    assert np.array_equal(graph.run(product(graph, weight)), wanted)
    graph.ggml.backend_tensor_memset(weight, 0, 0, blocks[0].size)
    wanted[..., 0] = 0
    assert np.array_equal(graph.run(product(graph, weight)), wanted)
    graph.ggml.backend_buffer_clear(head(weight).buffer, 0)
    assert not graph.run(product(graph, weight)).any()


def test_a_graph_may_write_to_a_weight(graph):
    weight, values = random_weight(graph, "q8_0", N, K)
    x = normal(200, K)
    before = graph.mul_mat(weight, graph.input(x))
    change = graph.cpy(graph.input(-2 * values), weight)
    both = graph.sub(before, graph.mul_mat(weight, graph.input(x)))
    assert_rows_close(graph.run(before, change, both), 3 * x @ values.T)


def resident_pages(data):
    with Path("/proc/self/pagemap").open("rb", buffering=0) as pagemap:
        pagemap.seek(data.ctypes.data // mmap.PAGESIZE * 8)
        entries = np.frombuffer(pagemap.read(data.nbytes // mmap.PAGESIZE * 8), np.uint64)
    return np.count_nonzero(entries >> np.uint64(63))


def test_only_a_files_own_pages_are_dropped(graph):
    shape = (5000, 4096)
    blocks = graph.ggml.quantize("q8_0", normal(*shape))
    blocks.tofile("blocks")
    mapped = np.memmap("blocks", mode="r")
    weight = graph.weight("q8_0", shape, mapped)
    assert resident_pages(mapped) == 0
    assert np.array_equal(graph.get(weight), blocks.ravel())
    assert np.array_equal(mapped, blocks.ravel())

    changed = np.memmap("blocks", mode="c")
    changed[34 * 5000 + 9] ^= 1
    wanted = changed.copy()
    ctypes.CDLL(None).mprotect(ctypes.c_void_p(changed.ctypes.data), changed.nbytes, mmap.PROT_READ)
    for data in (changed, wanted.copy()):
        graph.weight("q8_0", shape, data)
        assert np.array_equal(data, wanted)
