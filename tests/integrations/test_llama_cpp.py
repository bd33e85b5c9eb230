"""llama.cpp's tools and llama-cpp-python give the same answers with the plug-in as without."""

import http.client
import json
import os
import re
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import gguf
import numpy as np
import pytest
from ggml_host import LLAMA, PLUGIN
from support.helpers import BUILD, SOURCE, run, tool

sys.path += [str(SOURCE / "bench"), str(SOURCE / "tests/docs")]
from guides import follow
from llama import synthetic

pytestmark = [pytest.mark.full, pytest.mark.unsanitized]

DENSE = synthetic.Architecture("llama", 2, 600, 256, 4, 2, 64, 512)
EXPERTS = synthetic.Architecture("qwen3moe", 1, 600, 256, 4, 2, 64, 256, 4, 4)
PRELOAD = {"LD_PRELOAD": str(PLUGIN)}
TEXT = " ".join(
    "".join(word) for word in np.random.default_rng(0).choice(list("abcdefgh"), (300, 3))
)
MAX_DIVERGENCE = 0.005


def write_model(architecture, path, seed=0):
    writer, rng = synthetic.start_file(architecture, path), np.random.default_rng(seed)
    for name, shape in synthetic.tensor_shapes(architecture).items():
        values = synthetic.seed_values(name, shape, rng)
        writer.add_tensor(name, rng.choice(values.ravel(), shape) if len(shape) > 1 else values)
    synthetic.finish_file(writer)


@pytest.fixture(scope="module")
def models(llama, tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    write_model(DENSE, folder / "dense")
    write_model(EXPERTS, folder / "experts")
    for name, mix in (("dense", "Q4_K_M"), ("dense", "IQ3_S"), ("experts", "MXFP4_MOE")):
        options = ["--pure"] if mix == "IQ3_S" else []
        run(llama / "llama-quantize", *options, folder / name, folder / f"{name}-{mix}.gguf", mix)
    return folder


@pytest.fixture
def dense(models):
    return models / "dense-Q4_K_M.gguf"


def llama_tool(name, *arguments, **variables):
    return run(
        LLAMA / f"bin/llama-{name}",
        "-t",
        2,
        *arguments,
        env=os.environ | variables,
        stdin=subprocess.DEVNULL,
    )


def said(output):
    return re.findall(r"opscope: (.*)", output)


def log_probabilities(model, *arguments, **variables):
    """From llama-perplexity's file, since it may exit before its report is printed; and its log."""
    Path("text").write_text(TEXT)
    options = ("-m", model, "-f", "text", "-c", 64, "--chunks", 4, "--save-all-logits", "logits")
    done = llama_tool("perplexity", *options, *arguments, **variables)
    context, vocabulary, chunks = np.fromfile("logits", np.int32, 3, offset=8)
    row = np.dtype([("scale", "f4", 1), ("lowest", "f4", 1), ("codes", "u2", vocabulary)])
    rows = np.fromfile("logits", row, offset=20 + 4 * context * chunks)
    return rows["scale"] * rows["codes"] + rows["lowest"], done.stderr


def divergence(wanted, model, *arguments, **variables):
    """With the plug-in; and its line."""
    got, log = log_probabilities(model, *arguments, **PRELOAD, **variables)
    (line,) = said(log)
    return (np.exp(wanted) * (wanted - got)).sum(axis=1).mean(), line


@pytest.mark.parametrize("name", ["dense-Q4_K_M", "experts-MXFP4_MOE"])
def test_logits(models, name):
    model = models / f"{name}.gguf"
    wanted, _ = log_probabilities(model)
    for arguments in (
        (),
        ("--load-mode", "none", "-ub", 4),
        ("--load-mode", "mmap+mlock", "-ub", 1, "--check-tensors"),
        ("--override-tensor", "ffn=CPU", "-t", 3),
    ):
        kl, line = divergence(wanted, model, *arguments)
        assert 0 < kl < MAX_DIVERGENCE
        assert re.match(
            r"took (15 of 15|8 of 9) weights \(\d+ MiB\) with [\w-]+, 0 with tuned", line
        )


def test_a_lora_adapter(dense):
    writer, rng = gguf.GGUFWriter("lora.gguf", "llama"), np.random.default_rng(1)
    writer.add_type("adapter")
    writer.add_string("adapter.type", "lora")
    writer.add_float32("adapter.lora.alpha", 16)
    for name, (n, k) in {"blk.0.ffn_up": (512, 256), "blk.1.attn_v": (128, 256)}.items():
        writer.add_tensor(f"{name}.weight.lora_a", rng.normal(0, 0.06, (16, k)).astype(np.float16))
        writer.add_tensor(f"{name}.weight.lora_b", rng.normal(0, 0.3, (n, 16)).astype(np.float16))
    synthetic.finish_file(writer)
    wanted, _ = log_probabilities(dense, "--lora", "lora.gguf")
    assert divergence(wanted, dense, "--lora", "lora.gguf")[0] < MAX_DIVERGENCE
    assert divergence(wanted, dense)[0] > 10 * MAX_DIVERGENCE


def test_tuned_kernels(dense):
    tool("gen", "--tensor", dense, "--batch", "1,64", "--time-limit", 0, "-o", "tuned")
    wanted, _ = log_probabilities(dense)
    kl, line = divergence(wanted, dense, OPSCOPE_KERNELS="tuned")
    assert kl < MAX_DIVERGENCE
    assert int(re.search(r"(\d+) with tuned kernels", line)[1]) >= 14


BENCH = ("-p", 8, "-n", 2, "-r", 1)


@pytest.mark.parametrize(
    "variables", [["LD_PRELOAD"], ["GGML_BACKEND_PATH"], ["LD_PRELOAD", "GGML_BACKEND_PATH"]]
)
def test_each_model_of_a_process_gets_its_line(models, dense, variables):
    files = f"{dense},{models}/dense-IQ3_S.gguf,{models}/experts-MXFP4_MOE.gguf"
    done = llama_tool("bench", "-m", files, *BENCH, **dict.fromkeys(variables, str(PLUGIN)))
    first, second, third = said(done.stderr)
    assert first.startswith("took 15 of 15 weights")
    assert second == "took 0 of 15 weights; left to ggml: 15 of a type that has no kernel (iq3_s)"
    assert third.startswith("took 8 of 9 weights")


@pytest.mark.parametrize("mount", ["meminfo /proc/meminfo", "cgroup /sys/fs/cgroup"])
def test_a_model_that_is_larger_than_memory(dense, mount):
    Path("meminfo").write_text("MemTotal: 900 kB\nMemAvailable: 600 kB\n")
    Path("cgroup/memory").mkdir(parents=True)
    Path("cgroup/memory.max").write_text("1000600000\n")
    Path("cgroup/memory.stat").write_text("anon 1000000000\nfile 500000\n")
    Path("cgroup/memory/memory.limit_in_bytes").write_text("1000600000\n")
    Path("cgroup/memory/memory.stat").write_text("cache 500000\ntotal_rss 1000000000\n")
    script = f'mount --bind {mount} && LD_PRELOAD="{PLUGIN}" exec "$@"'
    bench = (LLAMA / "bin/llama-bench", "-m", dense, *BENCH)
    (line,) = said(run("unshare", "-rm", "sh", "-c", script, "sh", *bench).stderr)
    taken, left = re.fullmatch(r"took (\d+) of 15 .*: (\d+) for lack of memory", line).groups()
    assert int(taken) > 0
    assert int(taken) + int(left) == 15


def test_lines_can_go_to_the_hosts_log(dense):
    variables = PRELOAD | {"OPSCOPE_LOG": "host"}
    assert not said(llama_tool("bench", "-m", dense, *BENCH, **variables).stderr)
    assert len(said(llama_tool("bench", "-m", dense, *BENCH, "-v", **variables).stderr)) == 1


def test_the_guide(llama, dense, tmp_path, monkeypatch):
    wrapper = tmp_path / "opscope-gen"
    wrapper.write_text(f'#!/bin/sh\nexec "{BUILD}/opscope-gen" "$@" --batch 1 --time-limit 0\n')
    wrapper.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{llama}:{os.environ['PATH']}")
    monkeypatch.setenv("PLUGIN", str(PLUGIN))
    monkeypatch.setenv("MODEL", str(dense))
    for step, output in follow((SOURCE / "docs/guides/llama-cpp.md").read_text(), tmp_path):
        for pattern in ("pp512", "tg128", "opscope: took", r" [1-9]\d* with tuned", "France is"):
            assert bool(re.search(pattern, output)) == bool(
                re.search(pattern, step.documented_output)
            ), output


def test_llama_cli(dense):
    done = llama_tool(
        "cli",
        "-m",
        dense,
        "--offline",
        "-st",
        "-p",
        "abc",
        "-n",
        4,
        "--chat-template",
        "chatml",
        **PRELOAD,
    )
    (line,) = said(done.stderr)
    assert line.startswith("took 15 of 15 weights")


def request(port, path, body=None):
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=120)) as connection:
        connection.request("POST" if body else "GET", path, body and json.dumps(body))
        response = connection.getresponse()
        return response.status, json.load(response)


def is_ready(port):
    try:
        return request(port, "/health")[0] == 200
    except ConnectionError:
        return False


@contextmanager
def server(model, **variables):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [
        LLAMA / "bin/llama-server",
        "-m",
        model,
        "--offline",
        "-t",
        "2",
        "-np",
        "3",
        "-c",
        "768",
    ]
    command += ["--host", "127.0.0.1", "--port", str(port)]
    with (
        Path("server.log").open("w") as log,
        subprocess.Popen(command, stderr=log, env=os.environ | variables) as process,
    ):
        try:
            while not is_ready(port):
                assert process.poll() is None, Path("server.log").read_text()
                time.sleep(0.05)
            yield port
        finally:
            process.kill()


def complete(port, prompt, count):
    """Each generated token, with the log-probabilities of the likeliest at its place."""
    body = {
        "prompt": prompt,
        "n_predict": count,
        "temperature": 0,
        "n_probs": 10,
    }
    _, answer = request(port, "/completion", body | {"grammar": "root ::= [a-z ]{200}"})
    return [
        (step["id"], {top["id"]: top["logprob"] for top in step["top_logprobs"]})
        for step in answer["completion_probabilities"]
    ]


def test_parallel_server_slots(dense):
    prompts = [list(range(300, 300 + length * 7, 7)) for length in (5, 17, 40)]
    with server(dense, **PRELOAD) as port, ThreadPoolExecutor(3) as pool:
        answers = list(pool.map(lambda prompt: complete(port, prompt, 40), prompts))
    assert len(said(Path("server.log").read_text())) == 1
    with server(dense) as port:
        for prompt, answer in zip(prompts, answers, strict=True):
            assert len(answer) == 40
            *earlier, (_, got) = answer
            ((_, wanted),) = complete(port, prompt + [token for token, _ in earlier], 1)
            differences = [abs(got[token] - wanted[token]) for token in got.keys() & wanted.keys()]
            assert len(differences) >= 7
            assert max(differences) < 0.3


PYTHON_HOST = """
import sys, numpy as np, llama_cpp
if plugin := sys.argv[1]:
    assert llama_cpp.llama_cpp._lib.ggml_backend_load(plugin.encode())
options = dict(logits_all=True, n_threads=2, n_threads_batch=2)
models = [llama_cpp.Llama(path, **options) for path in sys.argv[2:]]
logits = []
while models:
    model = models.pop(0)
    model.eval(range(300, 330))
    logits.append(model.scores[:30].copy())
    model.close()
np.save("ours" if plugin else "plain", logits)
"""


def test_llama_cpp_python_with_two_models_at_once(llama, models, dense):
    variables = {"PYTHONPATH": str(LLAMA / "llama-cpp-python"), "LLAMA_CPP_LIB_PATH": str(llama)}
    files = (dense, models / "experts-MXFP4_MOE.gguf")
    for plugin in ("", PLUGIN):
        done = run(
            sys.executable, "-B", "-c", PYTHON_HOST, plugin, *files, env=os.environ | variables
        )
    assert [line.split()[1] for line in said(done.stderr)] == ["15", "8"]
    ours, plain = np.load("ours.npy"), np.load("plain.npy")
    assert 0 < np.linalg.norm(ours - plain) < 0.05 * np.linalg.norm(plain)
