"""Runs other programs: to their end, or for llama-bench, one test at a time."""

import json
import os
import re
import signal
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

Command = Sequence[str | Path]

# These would change a program's settings, or load the plug-in into a peer.
HIDDEN_VARIABLES = ("GGML_", "LLAMA_", "OPSCOPE_")


class BenchError(Exception):
    """A failure whose message is all that the user needs."""


def environment(added: Mapping[str, str]) -> dict[str, str]:
    kept = {k: v for k, v in os.environ.items() if not k.startswith(HIDDEN_VARIABLES)}
    return kept | dict(added)


def failure(command: Command, status: int, log: str) -> BenchError:
    ending = "\n".join(log.splitlines()[-8:])
    return BenchError(f"{' '.join(map(str, command))} ended with status {status}:\n{ending}")


def run(command: Command, variables: Mapping[str, str] | None = None) -> str:
    """Returns the log, and then the output. Mixed, their lines would break into each other."""
    done = subprocess.run(
        command, env=environment(variables or {}), capture_output=True, errors="replace"
    )
    if done.returncode:
        raise failure(command, done.returncode, done.stderr)
    return done.stderr + done.stdout


class SteppedBench:
    """A llama-bench that is stopped between tests, so that several take turns with one load each.

    The stop arrives while the next test's context is being made. A late one lengthens that test's
    first sample, which only warms up.
    """

    def __init__(self, command: Command, variables: Mapping[str, str]) -> None:
        self.command = [*command, "--output", "json"]
        self.unread = b""
        self.log_file = tempfile.TemporaryFile()  # noqa: SIM115
        self.process = subprocess.Popen(
            self.command, env=environment(variables), stdout=subprocess.PIPE, stderr=self.log_file
        )

    def next_test(self) -> dict[str, Any]:
        assert self.process.stdout
        self.process.send_signal(signal.SIGCONT)
        while not (test := re.search(rb"^  \{$.*?^  \}", self.unread, re.M | re.S)):
            if not (more := os.read(self.process.stdout.fileno(), 1 << 16)):
                raise failure(self.command, self.process.wait(), self.log())
            self.unread += more
        self.process.send_signal(signal.SIGSTOP)
        self.unread = self.unread[test.end() :]
        return dict(json.loads(test[0]))

    def log(self) -> str:
        file = self.log_file.fileno()
        return os.pread(file, os.fstat(file).st_size, 0).decode(errors="replace")

    def peak_bytes(self) -> int:
        """Unlike getrusage's figure, this leaves out the peak of the process that started it."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        if not (peak := re.search(r"VmHWM:\s*(\d+) kB", status)):
            raise BenchError(f"{self.command[0]} ended before its peak memory was read")
        return int(peak[1]) * 1024

    def close(self) -> None:
        with self.process, self.log_file:
            self.process.kill()
