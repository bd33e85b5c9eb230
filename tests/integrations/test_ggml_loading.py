"""The plug-in gets into each kind of host, or says in one line why not and lets the host run on."""

import os
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from ggml_host import LLAMA, PLUGIN
from support.helpers import BRIEF, BUILD, SOURCE, error, run, tool

pytestmark = [pytest.mark.full, pytest.mark.usefixtures("llama")]

LLAMA_SOURCE = LLAMA / "llama-cpp-python/vendor/llama.cpp"
PROLOGUE = """
import ctypes, numpy as np
from pathlib import Path
from ggml_host import *
ggml = Ggml(Path({folder!r}))
"""
# Prints the buffer types that a model would be offered, once the first has given a right answer.
EPILOGUE = """
types = ggml.extra_buffer_types()
with Graph(ggml, dict(types).get("CPU_OPSCOPE")) as graph:
    weight = graph.weight("q8_0", (32, 64), ggml.quantize("q8_0", np.ones((32, 64), np.float32)))
    y = graph.run(graph.mul_mat(weight, graph.input(np.ones((3, 64), np.float32))))
assert np.allclose(y, 64, rtol=0.01)
print([name for name, _ in types].count("CPU_OPSCOPE"))
"""


def host(script, folder=LLAMA / "bin", **variables):
    """How many times the plug-in is offered to a model after the script, and its complaints."""
    path = f"{SOURCE}/tests:{SOURCE}/tests/integrations"
    source = PROLOGUE.format(folder=str(folder)) + script + EPILOGUE
    done = run(sys.executable, "-c", source, env=os.environ | {"PYTHONPATH": path, **variables})
    return int(done.stdout), re.findall(r"^opscope: (?!took)(.*)", done.stderr, re.MULTILINE)


def test_it_is_one_file_that_exports_one_function():
    symbols = run("nm", "-D", "--format=posix", PLUGIN).stdout
    assert re.findall(r"^(\S+) [^Uwv]", symbols, re.MULTILINE) == ["ggml_backend_init"]
    assert not re.search(r"^\S*(ggml|opscope)\S* [Uwv]", symbols, re.MULTILINE)
    assert not re.search("NEEDED.*(ggml|opscope)", run("objdump", "-p", PLUGIN).stdout)


def test_a_program_without_ggml_is_not_disturbed():
    done = run("echo", "hello", env=os.environ | {"LD_PRELOAD": str(PLUGIN)})
    assert (done.stdout, done.stderr) == ("hello\n", "")
    script = f"import ctypes; print(ctypes.CDLL({str(PLUGIN)!r}).ggml_backend_init())"
    done = run(sys.executable, "-c", script)
    assert done.stdout == "0\n"
    assert "needs ggml's CPU back end to be loaded first" in done.stderr


def test_preloading_into_a_ggml_with_no_back_ends():
    Path("old.c").write_text("int ggml_graph_compute; int main(void) { return 0; }")
    run("cc", "-rdynamic", "old.c", "-o", "old")
    (line,) = run("./old", env=os.environ | {"LD_PRELOAD": str(PLUGIN)}).stderr.splitlines()
    assert "a much older ggml" in line


@pytest.mark.parametrize(
    "script",
    [
        "assert ggml.load_plugin()",
        "assert ggml.load_plugin() == ggml.load_plugin()",
        "ggml.backend_unload(ggml.load_plugin())",
        "ggml.backend_load_all()",
    ],
)
def test_loading(script):
    assert host(script, GGML_BACKEND_PATH=str(PLUGIN)) == (1, [])


def test_a_second_copy_stands_aside():
    shutil.copy(PLUGIN, "second.so")
    count, (line,) = host("assert ggml.load_plugin() and not ggml.load_plugin(b'./second.so')")
    assert count == 1
    assert "another copy" in line


def test_loading_too_late():
    count, (line,) = host("ggml.extra_buffer_types(); assert not ggml.load_plugin()")
    assert count == 0
    assert "before the first model" in line


def patched_ggml(library, old, new):
    """A copy of ggml's libraries, in one of which a string is changed."""
    folder = Path("ggml").absolute()
    folder.mkdir()
    for path in (LLAMA / "bin").glob("libggml*"):
        contents = path.read_bytes()
        if path.name.startswith(f"{library}.so"):
            assert old in contents
            contents = contents.replace(old, new)
        (folder / path.name).write_bytes(contents)
    return folder


@pytest.mark.parametrize(
    ("library", "old", "new", "complaint"),
    [
        ("libggml-base", b"\x001.0.0\0", b"\x001.0.1\0", r"for ggml 1\.0\.0 .* is ggml 1\.0\.1 "),
        ("libggml-base", None, b"abc1234", r"commit abc1234"),
        ("libggml-base", b"\0ggml_version\0", b"\0ggml_versioX\0", "of no known version"),
        ("libggml-base", b"\0MUL_MAT_ID\0", b"\0OUT_PRODXX\0", "structures differ"),
        ("libggml-base", b"prec_get_src\0", b"prec_get_srX\0", "not export ggml_prec_get_src"),
    ],
    ids=["version", "commit", "no version", "layout", "symbol"],
)
def test_another_ggml(library, old, new, complaint):
    old = old or re.search(rb'COMMIT "(.{7})', (BUILD / "ggml-source.h").read_bytes())[1]
    folder = patched_ggml(library, old, new)
    count, (line,) = host("assert not ggml.load_plugin()", folder, LD_LIBRARY_PATH=str(folder))
    assert count == 0
    assert re.search(complaint, line)


@pytest.mark.unsanitized
def test_a_ggml_that_loads_its_back_ends():
    options = ["-DGGML_BACKEND_DL=ON", "-DGGML_NATIVE=OFF", "-DLLAMA_BUILD_COMMON=OFF"]
    options += [f"-DCMAKE_{language}_FLAGS_RELEASE=-O0" for language in ("C", "CXX")]
    run("cmake", "-S", LLAMA_SOURCE, "-B", "dl", "-DCMAKE_BUILD_TYPE=Release", *options)
    run("cmake", "--build", "dl", "-j2", "--target", "ggml", "ggml-cpu")
    folder = Path("dl/bin").absolute()
    load_all = f"ggml.backend_load_all_from_path({bytes(folder)!r})\n"
    assert host(load_all, folder, LD_PRELOAD=str(PLUGIN)) == (1, [])
    assert host(load_all, folder, GGML_BACKEND_PATH=str(PLUGIN)) == (1, [])
    count, (line,) = host(f"assert not ggml.load_plugin()\n{load_all}ggml.load_plugin()", folder)
    assert count == 1
    assert "loaded first" in line


# One channel in each block of 256 is large, so that Y shows how X was rounded.
UNEVEN_PRODUCT = """
assert ggml.load_plugin()
w, x = np.random.default_rng(0).standard_normal((2, 24, 512), np.float32)
x[:, 7::256] *= 30
with Graph(ggml, dict(ggml.extra_buffer_types())["CPU_OPSCOPE"]) as graph:
    weight = graph.weight("q4_K", w.shape, ggml.quantize("q4_K", w))
    np.save("y.npy", graph.run(graph.mul_mat(weight, graph.input(x))))
"""


def test_tuned_plans_that_round_x_as_the_builtin_ones_do_come_first():
    def outputs(**variables):
        assert host(UNEVEN_PRODUCT, **variables) == (1, [])
        return np.load("y.npy")

    shape = ("gen", "--shape", "24x512", "--format", "q4_k", *BRIEF)
    tool(*shape, "-o", "both")
    tool(*shape, "-o", "int8", "--activations", "int8")
    builtin = outputs()
    assert error(outputs(OPSCOPE_KERNELS="both"), builtin) < 1e-4
    assert error(outputs(OPSCOPE_KERNELS="int8"), builtin) > 0.01
    # Here, passing over the tuned int8-b256 plans would give int8, and not the built-in ones.
    assert error(outputs(OPSCOPE_KERNELS="int8:both"), builtin) < 1e-4


def test_portable_kernels_do_not_hide_the_builtin_ones():
    tool("gen", "--shape", "24x512", "--format", "q4_k", "--arch", "portable", *BRIEF, "-o", "slow")
    outputs = []
    for variables in {}, {"OPSCOPE_KERNELS": "slow"}:
        host(UNEVEN_PRODUCT, **variables)
        outputs.append(np.load("y.npy"))
    assert np.array_equal(*outputs)


def test_unusable_kernel_libraries_are_named_and_skipped():
    shutil.copytree(BUILD / "builtin-kernels", "damaged")
    library = Path("damaged/lib/libopscope-builtin.so")
    contents = bytearray(library.read_bytes())
    contents[len(contents) // 2] ^= 1
    library.write_bytes(contents)
    count, lines = host("assert ggml.load_plugin()", OPSCOPE_KERNELS="missing::damaged")
    assert count == 1
    assert [line.split()[1] for line in lines] == ["missing", "damaged"]


@pytest.mark.unsanitized
def test_configure_names_a_folder_that_is_not_ggml():
    done = run(SOURCE / "configure", "--with-ggml=.", status=1)
    assert "give the source tree of a recent llama.cpp or ggml" in done.stderr
    assert "include/llama.h" in run(SOURCE / "scripts/llama.sh", ".", status=2).stderr
