"""What an installed copy needs and offers: its libraries, manual pages and completion."""

import re
import shutil
from pathlib import Path

import pytest
from support.gpus import ONE_KERNEL, needs_cuda
from support.helpers import BRIEF, BUILD, SOURCE, gaussian, run, tool, write_bin

CONFIG = dict(re.findall(r'#define (\w+) "?(.*?)"?\n', (BUILD / "config.h").read_text()))
MAKEFILE = (BUILD / "Makefile").read_text().replace("\\\n", "")
PROGRAMS = re.findall(r"opscope-\w+", re.search(r"\nbin_PROGRAMS = .*", MAKEFILE)[0])


@pytest.mark.parametrize("program", PROGRAMS)
def test_no_program_needs_llvm_to_start(program):
    needed = run("ldd", BUILD / program).stdout
    assert "libc.so" in needed
    assert not re.search("LLVM|clang", needed)


@pytest.mark.cold
@pytest.mark.parametrize(
    ("library", "package"), [("LIBCLANG_SONAME", "libclang1-"), ("LLVM_SONAME", "libllvm")]
)
def test_an_unusable_library_names_its_package(library, package, monkeypatch):
    run("cc", "-shared", "-xc", "/dev/null", "-o", CONFIG[library])
    monkeypatch.setenv("LD_LIBRARY_PATH", str(Path.cwd()))
    write_bin("w.bin", gaussian(8, 32))
    complaint = tool("gen", "--tensor", "w.bin", *BRIEF, status=3).stderr
    assert f"apt install {package}{CONFIG['LLVM_MAJOR_VERSION']}" in complaint


@pytest.mark.cold
@needs_cuda
def test_a_gpu_s_bundle_needs_a_c_compiler_and_nothing_of_llvm(monkeypatch):
    for library in ("LIBCLANG_SONAME", "LLVM_SONAME"):
        run("cc", "-shared", "-xc", "/dev/null", "-o", CONFIG[library])
    monkeypatch.setenv("LD_LIBRARY_PATH", str(Path.cwd()))
    monkeypatch.setenv("OPSCOPE_CLANG", "/nowhere/clang")
    write_bin("w.bin", gaussian(8, 32))
    assert "install clang" in tool("gen", "w.bin", "--target", "cpu", status=3).stderr
    tool("gen", "w.bin", *ONE_KERNEL)
    assert "verified on the simulator" in tool("run", "w.opscope", "--verify").stdout

    for name in ("ld", "objcopy", "ar"):
        Path(name).symlink_to(shutil.which(name))
    monkeypatch.setenv("PATH", str(Path.cwd()))
    again = ("gen", "w.bin", *ONE_KERNEL, "-o", "again")
    assert "neither clang nor cc" in tool(*again, status=3).stderr
    Path("cc").write_text("#!/bin/sh\n")
    Path("cc").chmod(0o755)
    assert "cc is not a working C compiler" in tool(*again, status=3).stderr


def test_the_debian_package_has_this_version():
    assert f"opscope-gen ({CONFIG['VERSION']})" in (SOURCE / "debian/changelog").read_text()[:40]


def helps_of(program):
    """The --help of a program and of each of its commands, by the words that come before it."""
    text = run(BUILD / program, "--help").stdout
    listed = re.search(r"^Commands:\n(.*?)\n\n", text, re.DOTALL | re.MULTILINE)
    commands = re.findall(r"^  (\w+)", listed[1], re.MULTILINE) if listed else []
    return {(): text} | {
        (command,): run(BUILD / program, command, "--help").stdout for command in commands
    }


def rendered(page):
    shown = run("groff", "-man", "-ww", "-Tascii", "-P-cbou", "-rLL=500n", BUILD / "man" / page)
    assert not shown.stderr
    assert not re.search("@[A-Z]+@", shown.stdout)
    return " ".join(shown.stdout.split())


@pytest.mark.parametrize("program", PROGRAMS)
def test_a_page_says_all_that_help_does(program):
    page, helps = rendered(f"{program}.1"), "\n".join(helps_of(program).values())
    sections = r"(?m)^Usage:|^(?:Exit status|Examples|Commands):$|:$|^  # "
    for line in re.sub(sections, "", helps).splitlines():
        assert " ".join(line.split()) in page
    assert set(re.findall(r"--[a-z-]+", page)) <= {
        *re.findall(r"--[a-z-]+", helps),
        "--cflags",
        "--libs",
    }


def test_the_library_page_names_every_function():
    header = (SOURCE / "runtime/opscope.h").read_text()
    declared = set(re.findall(r"^OPSCOPE_API [^(]*?(opscope_\w+)\(", header, re.MULTILINE))
    named = set(re.findall(r"(opscope_\w+)\(\)", rendered("libopscope.3")))
    assert named == declared


def offered(program, *words):
    """What Tab offers for the last word. Files are left to readline, which compopt asks for."""
    script = """source "$0"; compopt() { echo "<$2>"; }
        COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
        _opscope "$1" "${@: -1}" "${@: -2:1}"; echo "${COMPREPLY[@]}" """
    completion = SOURCE / "packaging/completion.bash"
    return run("bash", "-c", script, completion, BUILD / program, *words).stdout.split()


@pytest.mark.parametrize("program", PROGRAMS)
def test_completion_offers_every_command_and_option(program):
    helps = helps_of(program)
    assert offered(program, "") == ([words[0] for words in helps if words] or ["<default>"])
    for words, text in helps.items():
        options = re.findall(r"^  (?:-., )?(--\S+)", text, re.MULTILINE)
        assert offered(program, *words, "-") == options


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("opscope-gen --ten", "--tensor"),
        ("opscope-gen --tensor w", "<default>"),
        ("opscope-gen w", "<default>"),
        ("opscope-gen --explain w", "<default>"),
        ("opscope-gen w.npy --eff", "--effort"),
        ("opscope-gen -o ", "<dirnames>"),
        ("opscope-gen --effort = q", "quick"),
        ("opscope-gen --target cpu,v", "cpu,vulkan"),
        ("opscope-gen --threads ", ""),
        ("opscope-run --verify ", "<default>"),
        ("opscope-run --input ", "<default>"),
    ],
)
def test_completion_of_values(line, expected):
    assert offered(*line.split(" ")) == expected.split()


def choices(program, *arguments):
    complaint = tool(program, *arguments, "?", status=2).stderr
    return set(re.split(", | or ", re.search(r"(?:one of|use --target) (.*)", complaint)[1]))


def test_completion_offers_the_words_that_the_programs_list():
    for option in ("--effort", "--io-type", "--require-verified"):
        assert set(offered("opscope-gen", option, "")) == choices("gen", option)
    assert set(offered("opscope-probe", "--synth", "")) == choices("probe", "-o", "w", "--synth")
    job = ("gen", "--tensor", write_bin("w.bin", gaussian(8, 32)), "--target")
    assert set(offered("opscope-gen", "--target", "")) >= choices(*job)
    built = ["cpu", *(name for name in ("cuda", "vulkan") if f"WITH_{name.upper()}" in CONFIG)]
    for target in built:
        assert set(offered("opscope-gen", "--arch", "")) >= choices(*job, target, "--arch")


@pytest.mark.parametrize("option", ["--activations", "--dtype", "--format"])
def test_completion_offers_only_words_that_are_taken(option):
    words = offered("opscope-gen", option, "")
    assert words
    tool("gen", *(f"{option}={word}" for word in words), "--help")
