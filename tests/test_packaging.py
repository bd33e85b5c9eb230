"""What an installed copy needs and offers: its libraries, manual pages and completion."""

import re
from pathlib import Path

import pytest
from helpers import BRIEF, BUILD, gaussian, run, tool, write_bin

CONFIG = dict(re.findall(r'#define (\w+) "?(.*?)"?\n', (BUILD / "config.h").read_text()))
PROGRAMS = sorted(path.name for path in BUILD.glob("opscope-*") if path.name[8:].isalpha())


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
