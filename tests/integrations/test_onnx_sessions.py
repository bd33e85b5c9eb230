"""The provider in whole sessions: options, subgraphs, threads, memory, the C API and MiniLM."""

import ctypes
import os
import re
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import pairwise
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from onnx_host import (
    OPSETS,
    PROVIDER,
    Session,
    declare,
    graph,
    lines_of_provider,
    node,
    onnx,
    onnxruntime,
    save,
    sessions,
    settings,
)
from support.helpers import BUILD, SOURCE, error, gaussian, run, tool

pytestmark = pytest.mark.full

K = 96
W, V, X = gaussian(K, K), gaussian(K, K, 1), gaussian(5, K, 2)
INT8_ERROR = 0.02
TWO_LAYERS = [node("MatMul", "x w", "t", name="first"), node("MatMul", "t v", name="second")]


@pytest.fixture
def start(capfd):
    return partial(Session, capfd)


@pytest.fixture(params=["the wheel's", "the headers' own"])
def start_in_c(request):
    """The headers that the provider is built with come from an older release than the wheel."""
    runtime = sessions.WHEEL_LIBRARY
    if request.param != "the wheel's":
        headers = re.search("\nONNXRUNTIME_HEADERS = (.*)", (BUILD / "Makefile").read_text())[1]
        found = (up / "lib/libonnxruntime.so" for up in Path(headers).parents)
        runtime = next(filter(Path.exists, found), None) or pytest.skip("there are only headers")
    host = BUILD / "opscope-onnx-host"
    return lambda model, **options: sessions.CSession(model, 2, PROVIDER, options, host, runtime)


def one_layer(weights=W):
    return graph([node("MatMul", "x w")], {"w": weights})


def test_it_is_one_file_that_exports_two_functions():
    symbols = run("nm", "-D", "--format=posix", PROVIDER).stdout
    exported = re.findall(r"^(\S+) [^Uwv]", symbols, re.MULTILINE)
    assert exported == ["CreateEpFactories", "ReleaseEpFactory"]
    needed = re.findall(r"NEEDED\s+(\S+)", run("objdump", "-p", PROVIDER).stdout)
    assert all(name.startswith(("libc.", "libm.", "ld-linux")) for name in needed)


@pytest.mark.unsanitized
def test_configure_names_a_folder_without_the_headers():
    done = run(SOURCE / "configure", "--with-onnxruntime=.", status=1)
    assert "give the prefix of ONNX Runtime 1.24 or later" in done.stderr


def test_an_older_runtime_is_told_why_not():
    """A stand-in that has only the first entry of the first API, which makes a status."""
    messages = []
    create_status = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_int, ctypes.c_char_p)(
        lambda code, message: messages.append(message) or 1234
    )
    version = ctypes.create_string_buffer(b"1.23.2")
    api = ctypes.addressof(create_status)
    callbacks = [
        ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_uint32)(lambda n: api if n <= 23 else None),
        ctypes.CFUNCTYPE(ctypes.c_void_p)(lambda: ctypes.addressof(version)),
    ]
    base = (ctypes.c_void_p * 2)(*(ctypes.cast(each, ctypes.c_void_p) for each in callbacks))
    factories, count = (ctypes.c_void_p * 1)(), ctypes.c_size_t(7)
    create = ctypes.CDLL(shutil.copy(PROVIDER, Path.cwd())).CreateEpFactories
    assert (
        create(b"opscope", base, None, factories, ctypes.c_size_t(1), ctypes.byref(count)) == 1234
    )
    assert messages == [b"opscope needs ONNX Runtime 1.24 or later, and this is 1.23.2"]
    assert count.value == 0


@pytest.mark.parametrize(
    ("options", "lowest", "highest"),
    [
        ({"format": "Q4_0"}, 0.06, 0.1),
        ({"format": "bf16"}, 1e-3, 4e-3),
        ({"max_error": "0.12"}, 0.06, 0.12),
        ({"max_error": "1e-3"}, 1e-4, 1e-3),
        ({"max_error": "0"}, 0, 1e-6),
        ({"load_threads": "1"}, 0.005, INT8_ERROR),
    ],
)
def test_options_set_the_format_or_the_budget(start, options, lowest, highest):
    session = start(one_layer(), **options)
    assert session.summary == "took 1 of 1 weights"
    assert lowest < error(session(X), X.astype(float) @ W) < highest


def test_a_budget_of_zero_does_not_round_x_for_weights_that_a_format_holds_exactly(start):
    assert error(start(one_layer(np.sign(W)), max_error="0")(X), X @ np.sign(W)) < 1e-6


def test_a_format_that_misses_the_budget_is_declined(start):
    assert start(one_layer(), format="int4", max_error="0.01").is_left_alone("over the budget", X)


@pytest.mark.parametrize(
    ("name", "value", "complaint"),
    [
        ("fromat", "int8", "there is no such option; there are format, "),
        ("format", "int99", ".*int99"),
        ("format", "int3-g64", "neither the built-in library nor OPSCOPE_KERNELS has kernels"),
        *(("max_error", text, ".* is not a relative error") for text in ("-1", "nan", "2%", "")),
        *(("accuracy_level", text, ".* from 0 to 4") for text in ("5", "-0", "int8")),
        ("load_threads", "1.5", ".* is not a whole number"),
    ],
)
def test_a_bad_option_is_named(start, name, value, complaint):
    with pytest.raises(Exception, match=f"opscope: {name}: {complaint}"):
        start(one_layer(), **{name: value})


@pytest.mark.parametrize("patterns", ["sec*", "nothing,v"])
def test_nodes_or_weights_are_excluded_by_name(start, patterns):
    model = graph(TWO_LAYERS, {"w": W, "v": V})
    session = start(model, settings(log_severity_level=1), exclude=patterns)
    assert session.summary == "took 1 of 2 weights; left to ONNX Runtime: 1 excluded"
    assert session.lines[0].startswith(f"first is {K} x {K} in int8, with an error of 0.00")
    assert session.lines[1] == "left second: it is excluded"
    assert error(session(X), X @ W @ V) < INT8_ERROR


def test_tuned_kernels_are_preferred_and_may_add_formats(start, monkeypatch):
    brief = ("--batch", "4", "--time-limit", "0")
    tool("gen", "--shape", f"{K}x{K}", "--format", "int6", "-o", "tuned", *brief)
    monkeypatch.setenv("OPSCOPE_KERNELS", "missing:tuned")
    session = start(graph(TWO_LAYERS, {"w": W, "v": V[:, :50].copy()}), format="int6")
    assert session.lines[0].startswith("ignoring missing in OPSCOPE_KERNELS: ")
    assert session.summary.endswith("1 with tuned kernels; left to ONNX Runtime: 1 with no kernel")
    assert 0.015 < error(session(X), X @ W @ V[:, :50]) < 0.04


def test_shared_weights_are_packed_once_and_stay_for_other_nodes(start):
    weights = gaussian(1024, 1024)
    nodes = [
        node("MatMul", "x w", "a"),
        node("MatMul", "a w", "b"),
        node("Gemm", "b w", "c", transB=1),
        node("Gather", "w i", "row"),
        node("Add", "c row"),
    ]
    session = start(graph(nodes, {"w": weights}, ["x", declare("i", np.int64, [])]))
    x, i = gaussian(3, 1024) / 2**15, np.array(5)
    assert session.lines[0].startswith("took 3 of 3 weights (2 MiB)")
    assert error(session(x, i=i), session.without_provider(x, i=i)) < INT8_ERROR


@pytest.mark.parametrize("name", ["w", "b"])
def test_initializers_that_the_caller_supplies_win_over_the_models(start, name):
    stored = {"w": W, "b": 10 * V[0]}
    actual, options = stored | {name: -stored[name]}, settings()
    value = onnxruntime.OrtValue.ortvalue_from_numpy(actual[name])
    options.add_initializer(name, value)
    session = start(graph([TWO_LAYERS[0], node("Add", "t b")], stored), options)
    assert session.summary.endswith("1 not constant" if name == "w" else "took 1 of 1 weights")
    assert error(session(X), X @ actual["w"] + actual["b"]) < INT8_ERROR


def branches():
    """Each has weights of its own under one name, and uses the outer graph's too."""
    graphs = {
        f"{name}_branch": graph(
            [node("MatMul", "t own", "u"), node("MatMul", "u w", "out")], {"own": own}, (), ["out"]
        )
        for name, own in (("then", V), ("else", V.T.copy()))
    }
    nodes = [node("MatMul", "x w", "t"), node("If", "c", **graphs)]
    return save(graph(nodes, {"w": W}, ["x", declare("c", bool, [])]))


def test_subgraphs(start_in_c, capfd):
    session = start_in_c(branches())
    for condition, own in ((True, V), (False, V.T)):
        y, _ = session.run({"x": X, "c": np.array(condition)})
        assert error(y, X @ W @ own @ W) < 1.5 * INT8_ERROR
    assert session.close() == 0
    (line,) = lines_of_provider(capfd.readouterr().err)
    assert line.startswith("took 5 of 5 weights") or (
        sessions.WHEEL_LIBRARY.name not in session.process.args[1]
        and re.fullmatch("took 1 of 5 weights .*: 4 in subgraphs", line)
    )


def test_a_loop(start):
    flag = partial(declare, dtype=bool, shape=[])
    body = graph(
        [node("MatMul", "state w", "next"), node("Identity", "go", "again")],
        {},
        [declare("i", np.int64, []), flag("go"), "state"],
        [flag("again"), "next"],
    )
    session = start(graph([node("Loop", "n  x", body=body)], {"w": W, "n": np.int64(2)}))
    assert session.summary == "took 1 of 1 weights"
    assert error(session(X), X @ W @ W) < INT8_ERROR


def test_a_model_with_functions_is_summarized_once(start):
    body = [node("MatMul", "a b", "c")]
    function = onnx.helper.make_function("local", "Layer", ["a", "b"], ["c"], body, OPSETS[:1])
    nodes = [TWO_LAYERS[0], node("Layer", "t v", domain="local")]
    session = start(save(graph(nodes, {"w": W, "v": V}), [function]))
    assert session.summary == "took 2 of 2 weights"
    assert error(session(X), X @ W @ V) < INT8_ERROR


def test_the_c_api_with_external_data_and_options(start_in_c, capfd):
    nodes = [TWO_LAYERS[0], node("Add", "t b")]
    model = save(graph(nodes, {"w": W, "b": V[0]}), save_as_external_data=True, size_threshold=0)
    session = start_in_c(model, format="f32")
    for x in (X, X[:0], gaussian(300, K)):
        np.testing.assert_allclose(session.run({"x": x})[0], x @ W + V[0], atol=1e-4)
    assert session.close() == 0
    assert lines_of_provider(capfd.readouterr().err)[0].startswith("took 1 of 1")
    with pytest.raises(RuntimeError, match="status 1"):
        start_in_c(model, max_error="much")
    assert "opscope: max_error: 'much' is not" in capfd.readouterr().err


@pytest.mark.parametrize("name", ["int8", "bf16"])
def test_bf16_models(start_in_c, name):
    """Only the C API takes such inputs. int8 has kernels for X of bf16, and bf16 does not."""
    x, w = X.astype(ml_dtypes.bfloat16), W.astype(ml_dtypes.bfloat16)
    model = save(graph([node("MatMul", "x w")], {"w": w}, dtype=x.dtype))
    session = start_in_c(model, format=name)
    y, _ = session.run({"x": x})
    assert session.close() == 0
    assert error(y.astype(float), x.astype(float) @ w.astype(float)) < INT8_ERROR


def test_concurrent_runs_give_what_single_ones_do(start):
    """The chain is long, so that even runs of one token overlap."""
    names = ["x", *(f"t{i}" for i in range(1, 40)), "y"]
    nodes = [node("MatMul", f"{a} {'wv'[i % 2]}", b) for i, (a, b) in enumerate(pairwise(names))]
    weights = {"w": gaussian(K, 512) / 10, "v": gaussian(512, K, 1) / 22}
    shared = [start(graph(nodes, weights), settings(threads)) for threads in (1, 3)]
    batches = [gaussian(m, K, seed) for seed in range(8) for m in (1, 4, 20, 150)]
    expected = [shared[0](x) for x in batches]
    with ThreadPoolExecutor(6) as pool:
        outputs = list(pool.map(lambda i: shared[i % 3 % 2](batches[i % 32]), range(640)))
    assert all(np.array_equal(y, expected[i % 32]) for i, y in enumerate(outputs))


def thread_times():
    tasks = Path("/proc/self/task").iterdir()
    return {task.name: int((task / "schedstat").read_text().split()[0]) for task in tasks}


@pytest.mark.parametrize("threads", [1, 2])
def test_it_runs_on_the_sessions_threads_and_keeps_none_of_its_own(start, threads):
    if len(os.sched_getaffinity(0)) < threads:
        pytest.skip("absent hardware: two CPUs")
    others = thread_times()
    session, x = start(one_layer(gaussian(1024, 1024)), settings(threads)), gaussian(512, 1024)
    before = thread_times()
    workers = before.keys() - others.keys()
    assert len(workers) == threads - 1
    # Only work can add so much, since this session's threads do not spin.
    for _ in range(2000):
        session(x)
        if all(thread_times()[worker] - before[worker] > 20e6 for worker in workers):
            return
    pytest.fail("the session's thread got no work")


MEASURE_MEMORY = """
import re, sys, onnxruntime
def resident():
    return int(re.search(r"VmRSS:\\s+(\\d+)", open("/proc/self/status").read())[1]) * 1024
onnxruntime.register_execution_provider_library("opscope", sys.argv[1])
options = onnxruntime.SessionOptions()
devices = [device for device in onnxruntime.get_ep_devices() if device.ep_name == "opscope"]
options.add_provider_for_devices(devices, {"format": "int8"})
before = resident()
session = onnxruntime.InferenceSession("model.onnx", options)
print(resident() - before)
"""


@pytest.mark.parametrize("is_external", [False, True])
def test_the_original_weights_are_freed(is_external):
    weights = {f"w{i}": gaussian(1024, 1024, i) for i in range(24)}
    nodes = [node("MatMul", f"t{i} w{i}", f"t{i + 1}") for i in range(24)]
    save(graph(nodes, weights, ["t0"], ["t24"]), save_as_external_data=is_external)
    grown = int(run(sys.executable, "-c", MEASURE_MEMORY, PROVIDER).stdout)
    assert 0.25 < grown / sum(array.nbytes for array in weights.values()) < 0.6


@pytest.mark.unsanitized
def test_minilm_agrees_with_f32(start):
    from onnx_models import files, workloads

    minilm = workloads.Encoder(files.MINILM, files.minilm(Path.cwd()))
    session, feeds = start(minilm.ours), minilm.batch(0, 32)
    assert session.summary == "took 36 of 36 weights"
    plain = sessions.PythonSession(minilm.ours, 1, None, {}).session
    ours, theirs = (
        (each.run(None, feeds)[0] * feeds["attention_mask"][..., None]).sum(1)
        for each in (session.session, plain)
    )
    assert workloads.cosines(ours, theirs).min() > 0.999


@pytest.mark.unsanitized
def test_the_guide(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(SOURCE / "tests/docs")
    from guides import follow

    monkeypatch.setenv("PROVIDER", str(PROVIDER))
    results = follow((SOURCE / "docs/guides/onnxruntime.md").read_text(), tmp_path)
    figures = re.compile(r"\d+(\.\d+)?(?= ms)|\d\.\d+|avx\S*|neon\S*")
    for step, output in results:
        assert figures.sub("", output) == figures.sub("", step.documented_output)
    assert float(re.search(r"cosine (\S+)", results[0][1])[1]) > 0.999
