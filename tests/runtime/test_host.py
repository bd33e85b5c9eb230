"""Operations on a host's own memory and threads."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.calls import BUILTIN, Barrier, Operation, Share
from support.helpers import SOURCE, error, gaussian, generate, needs_avx2, product, run
from support.packing import HostMatrix, RefusedError, built_library

SHAPE = (1100, 700)
STORAGES = ("int4-g32", "int8+outliers,columns=7")


def packed(storage="int4-g32", shape=SHAPE, count=1):
    matrix = HostMatrix(built_library(), storage, shape, count)
    matrix.from_floats(gaussian(count * shape[0], shape[1]))
    return matrix


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("m", [1, 5, 150])
@pytest.mark.parametrize("count", [1, 3, 40])
def test_shares_with_a_barrier_add_each_product_once(storage, m, count):
    op, x = Operation(packed(storage)), gaussian(m, SHAPE[1])
    y, workspace = np.zeros((m, SHAPE[0]), np.float32), op.workspace(m)
    barrier = threading.Barrier(count)
    wait = Barrier(lambda _: barrier.wait(60))

    def work(index):
        for _ in range(2):  # the second call finds the first's counters in the workspace
            op.call(x, y, workspace, Share(index=index, count=count, barrier=wait), accumulate=1)
            barrier.wait(60)

    with ThreadPoolExecutor(count) as threads:
        list(threads.map(work, range(count)))
    assert np.array_equal(y, 2 * op.multiply(x))


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize(("m", "count"), [(1, 2), (3, 7), (150, 3), (1, 500)])
def test_shares_with_no_barrier_are_independent(storage, m, count):
    op, x = Operation(packed(storage)), gaussian(m, SHAPE[1])
    y = np.zeros((m, SHAPE[0]), np.float32)
    for index in reversed(range(count)):
        op.call(x, y, share=Share(index=index, count=count), accumulate=1)
        assert count > 7 or index == 0 or not y.all()
    assert np.array_equal(y, op.multiply(x))


@pytest.mark.parametrize("storage", STORAGES)
def test_an_expert_gathers_its_tokens_and_scatters_its_outputs(storage):
    matrix, x = packed(storage, (50, 700), count=3), gaussian(6, 700)
    x_rows, y_rows = np.uint32([5, 0, 5, 2]), np.uint32([8, 1, 3, 0])
    y = np.full((9, 50), 7, np.float32)
    Operation(matrix).call(x, y, m=4, x_rows=x_rows, y_rows=y_rows, matrix=2)
    assert error(y[y_rows], product(x[x_rows], matrix.rows()[100:])) < 0.01
    assert (np.delete(y, y_rows, 0) == 7).all()


@needs_avx2
def test_tuned_plans_win_but_a_portable_fallback_does_not():
    generate(gaussian(40, 96), "--format", "int4-g32", "--arch", "avx2")
    matrix, x, both = packed(shape=(40, 96)), gaussian(3, 96), (BUILTIN, "w.opscope")
    tuned, built_in = Operation(matrix, both), Operation(matrix)
    assert (tuned.describe().is_open, tuned.describe().arch) == (0, b"avx2")
    assert built_in.describe().is_open
    assert error(tuned.multiply(x), built_in.multiply(x)) < 1e-6
    assert Operation(packed(shape=(41, 96)), both).describe().is_open
    assert Operation(matrix, both[::-1], arch="portable").describe().is_open
    assert not Operation(matrix, both[1:], arch="portable").describe().is_open


def test_an_operation_with_no_weights_takes_each_calls():
    matrix = packed("int8+outliers,columns=7", count=2)
    matrix.fields.weights = None
    op = Operation(matrix)
    info = op.describe()
    assert (info.name, info.format, info.activations) == (b"", b"int8+outliers", b"int8")
    assert (info.rows, info.cols, info.weight_bytes) == (*SHAPE, matrix.bytes.size)
    with pytest.raises(RefusedError, match="no weights"):
        op.multiply(gaussian(1, SHAPE[1]))
    x = gaussian(3, SHAPE[1])
    y = op.multiply(x, weights=matrix.bytes, matrix=1)
    matrix.fields.weights = matrix.bytes.ctypes.data
    assert np.array_equal(y, Operation(matrix).multiply(x, matrix=1))
    with pytest.raises(RefusedError, match="multiple of 64"):
        op.multiply(x, weights=matrix.bytes[1:])


@pytest.mark.parametrize(
    ("fields", "options", "complaint"),
    [
        ({"rows": 0}, {}, "1: .*dimensions"),
        ({"cols": 2**40}, {}, "1: .*dimensions"),
        ({"storage": b"int8+outliers,columns=0"}, {}, "1: .*dimensions"),
        ({"storage": None}, {}, "1: .*storage"),
        ({"storage": b"int4-g32 1x1"}, {}, "1: .*storage"),
        ({"storage": b"int4-g3"}, {}, "4: .*no cpu plan for 'int4-g3'"),
        ({"storage": b"int4-g320"}, {}, "4: .*no cpu plan"),
        ({"weights": 32}, {}, "1: .*multiple of 64"),
        ({"size": 8}, {}, "1: .*sizeof"),
        ({}, {"activations": b"int"}, "4: .*no cpu plan"),
        ({}, {"activations": b"int8-row"}, "4: .*no cpu plan"),
        ({}, {"target": 1}, "4: .*for the CPU"),
        ({}, {"folders": ()}, "4: .*no cpu plan"),
    ],
)
def test_bad_requests_are_refused(fields, options, complaint):
    matrix = packed(shape=(16, 32))
    for name, value in fields.items():
        setattr(matrix.fields, name, value)
    with pytest.raises(RefusedError, match=complaint):
        Operation(matrix, **options)


def test_bad_calls_are_refused_before_any_barrier():
    op, x, waits = Operation(packed(shape=(16, 32), count=2)), gaussian(1, 32), []
    wait = Barrier(waits.append)
    with pytest.raises(RefusedError, match="no matrix 2 in a stack of 2"):
        op.multiply(x, matrix=2, share=Share(count=2, barrier=wait))
    with pytest.raises(RefusedError, match="below its count"):
        op.multiply(x, share=Share(index=2, count=2, barrier=wait))
    assert not waits


@needs_avx2
def test_the_first_releases_kernels_take_shares_but_no_row_indices():
    run("tar", "-xf", SOURCE / "tests/samples/0.1.0.tar.xz", "--no-same-owner", "./model.opscope")
    matrix, x, both = packed("int8", (20, 70)), gaussian(3, 70), ("model.opscope", BUILTIN)
    old = Operation(matrix, both)
    assert not old.describe().is_open
    assert error(old.multiply(x, share=Share(count=1)), product(x, matrix.rows())) < 0.01
    with pytest.raises(RefusedError, match="4: x_rows"):
        old.multiply(x, x_rows=np.uint32([0, 1, 2]))
    assert Operation(matrix, both, indexes_rows=1).describe().is_open
