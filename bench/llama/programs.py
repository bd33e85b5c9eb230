"""The programs that are compared, their settings, and the proof of which one holds the weights."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from .processes import BenchError, SteppedBench

DEFAULT, PLAIN, IK, PLUGIN, TUNED = "llama.cpp", "no repacking", "ik_llama.cpp", "plug-in", "tuned"
OURS = (PLUGIN, TUNED)

# Each cell shows ik_llama.cpp's best of these. Flash attention helps only its long prompts.
MERGED = "-mqkv 1 -muge 1 -rcache 1"
IK_SETTINGS = (f"-rtr 0 {MERGED}", f"-rtr 1 {MERGED}", "-rtr 1 -fa 0")


@dataclass(frozen=True)
class Program:
    name: str
    folder: Path
    bench_flags: tuple[str, ...] = ("--verbose",)
    perplexity_flags: tuple[str, ...] = ()
    variables: dict[str, str] = field(default_factory=dict)

    @property
    def label(self) -> str:
        return " ".join([IK, *self.bench_flags]) if self.name == IK else self.name

    def start_bench(self, model: Path, *tests: str) -> SteppedBench:
        no_warmup = ("--warmup", "0") if self.name == IK else ("--no-warmup",)
        flags = (*tests, *no_warmup, *self.bench_flags)
        return SteppedBench([self.folder / "llama-bench", "-m", model, *flags], self.variables)

    def check_log(self, log: str) -> None:
        """If the plug-in declines, llama.cpp runs on, and would be timed in its place."""
        has_weights = buffer_bytes(log, "opscope") > 0
        said = "; ".join(plugin_lines(log)) or "it logged nothing"
        if self.name in OURS and not has_weights:
            raise BenchError(f"the plug-in took no weights: {said}")
        if self.name == TUNED and not re.search(r"\b[1-9]\d* with tuned kernels", log):
            raise BenchError(f"no weight got a tuned kernel from --kernels: {said}")
        if self.name not in OURS and has_weights:
            raise BenchError(f"the plug-in took weights in '{self.label}', which is a peer")
        if self.name == PLAIN and buffer_bytes(log, "repack"):
            raise BenchError("llama.cpp repacked weights although it was told not to")


def buffer_bytes(log: str, name: str) -> int:
    """How much of the model llama.cpp says that it put in buffers of that name."""
    sizes = re.findall(rf"{name}\S* model buffer size = *([\d.]+) MiB", log, re.I)
    return round(sum(map(float, sizes)) * 2**20)


def plugin_lines(log: str) -> list[str]:
    return list(dict.fromkeys(re.findall(r"\bopscope: .*", log)))


def llama_programs(llama: Path, plugin: Path, kernels: str | None) -> list[Program]:
    # llama-perplexity reads GGML_BACKEND_PATH only when it has a tensor to override.
    loading = {"GGML_BACKEND_PATH": str(plugin), "LLAMA_ARG_OVERRIDE_TENSOR": "nomatch=CPU"}
    ours = Program(PLUGIN, llama, variables=loading)
    programs = [
        Program(DEFAULT, llama),
        Program(PLAIN, llama, ("--verbose", "--repack", "0"), ("--no-repack",)),
        ours,
    ]
    if kernels:
        programs.append(replace(ours, name=TUNED, variables=loading | {"OPSCOPE_KERNELS": kernels}))
    return programs


def ik_programs(ik: Path, settings: Sequence[str]) -> list[Program]:
    return [Program(IK, ik, tuple(flags.split())) for flags in dict.fromkeys(settings)]
