"""Builds and runs the fuzz targets. docs/reference/limits.md describes them."""

import argparse
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from seeds import BUILD, SOURCE, TARGETS


class Outcome(NamedTuple):
    seconds: float  # of CPU time
    runs: int
    edges: int
    fault: str  # what libFuzzer said of it, or nothing


def write_dictionary(patterns, path):
    """The words of the parser's own string literals, but for its messages."""
    text = "".join(file.read_text() for pattern in patterns for file in SOURCE.glob(pattern))
    literals = set(re.findall(r'(?<!#include )"([\w.,:|?*%=+-]{2,60})"', text))
    words = literals | {
        word for literal in literals for word in re.split(r"[.|?*]", literal) if word
    }
    path.write_text("".join(f'"{word}"\n' for word in sorted(words)))


def cpu_seconds(process):
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def supervise(process, seconds):
    """Waits for the fuzzer, which is asked to stop after that much CPU time. Returns its own."""
    while not os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
        if seconds and cpu_seconds(process) >= seconds:
            process.send_signal(signal.SIGUSR1)
        time.sleep(0.1)
    return cpu_seconds(process)


def fuzz(name, folder, *options, seconds=None):
    """`folder` keeps the corpus for the next campaign, the log, and an input that finds a fault."""
    target = TARGETS[name]
    corpus, log = folder / name, folder / f"{name}.log"
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(target.seeds()):
        (corpus / f"seed-{number}").write_bytes(seed)
    write_dictionary(target.sources, folder / f"{name}.dict")
    command = [BUILD / "fuzz" / name, corpus, f"-dict={folder / name}.dict", "-timeout=0"]
    command += [f"-max_len={target.longest}", f"-artifact_prefix={folder / name}-"]
    command += ["-close_fd_mask=2", "-print_final_stats=1", "-print_funcs=0", *options]
    if seconds:  # slow inputs get fewer turns, which no fixed seed could repeat
        command.append("-entropic_scale_per_exec_time=1")
    memory = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
    with tempfile.TemporaryDirectory(dir=memory) as scratch, log.open("w") as output:
        environment = {**os.environ, "TMPDIR": scratch, "UBSAN_OPTIONS": "print_stacktrace=1"}
        with subprocess.Popen(command, cwd=scratch, env=environment, stderr=output) as process:
            spent = supervise(process, seconds)
    text = log.read_text(errors="replace")
    runs = re.findall(r"number_of_executed_units: (\d+)", text) or [0]
    edges = re.findall(r" cov: (\d+)", text) or [0]
    fault = text.rpartition(" cov: ")[2].partition("\n")[2] if process.returncode else ""
    return Outcome(spent, int(runs[-1]), int(edges[-1]), fault)


def build():
    subprocess.run(["make", "-s", f"-j{os.cpu_count()}", "-C", BUILD, "fuzzers"], check=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", help=f"of {', '.join(TARGETS)} (all)")
    parser.add_argument("--minutes", type=float, default=10, help="of CPU time for each (10)")
    parser.add_argument("--folder", type=Path, default=BUILD / "fuzzing", help="(build/fuzzing)")
    asked = parser.parse_args()
    if unknown := set(asked.targets) - set(TARGETS):
        parser.error(f"there is no target called {min(unknown)}")
    build()
    faults = 0
    for name in asked.targets or TARGETS:
        seconds, runs, edges, fault = fuzz(name, asked.folder.resolve(), seconds=60 * asked.minutes)
        verdict = f"a fault:\n{fault}" if fault else "no fault"
        print(f"{name}: {seconds:.0f} s, {runs} inputs, {edges} edges, {verdict}", flush=True)
        faults += bool(fault)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
