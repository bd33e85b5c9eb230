"""Runs programs for a task: one at a time, so that only one CUDA context is ever open."""

import json
import os
import shlex
import signal
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from .results import LOG_FILE, Json, KitError, OutOfTimeError, UnavailableError

Word = str | int | Path
Finished = subprocess.CompletedProcess[str]

UNAVAILABLE = 3  # our programs' exit status when a compiler or a device is missing
LOGGED_CHARACTERS = 20_000  # of each stream


def last_words(done: Finished) -> str:
    """Our programs begin each further line of a message with a bar."""
    text = done.stderr.strip() or done.stdout.strip()
    lines = [line for line in text.splitlines() if not line.startswith("| ")]
    return lines[-1] if lines else "it printed nothing"


def require_success(done: Finished) -> Finished:
    if done.returncode == 0:
        return done
    kind = UnavailableError if done.returncode == UNAVAILABLE else KitError
    raise kind(f"{Path(done.args[0]).name} ended with status {done.returncode}: {last_words(done)}")


@dataclass(frozen=True)
class Runner:
    kit: Path  # the unpacked archive
    results: Path
    work: Path  # the task's own folder, where programs run
    variables: dict[str, str]
    is_rehearsal: bool
    deadline: float  # on time.monotonic()

    def seconds_left(self) -> float:
        return self.deadline - time.monotonic()

    def attempt(self, *command: Word) -> Finished:
        """Leaves the exit status to the caller. The deadline ends the program and its children."""
        words = [str(word) for word in command]
        try:
            process = subprocess.Popen(
                words,
                cwd=self.work,
                env=os.environ | self.variables,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                errors="replace",
                start_new_session=True,
            )
        except FileNotFoundError:
            raise UnavailableError(f"{words[0]} is not installed") from None
        start, is_late = time.monotonic(), False
        try:
            process.communicate(timeout=max(self.seconds_left(), 0))
        except subprocess.TimeoutExpired:
            is_late = True
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        output, log = process.communicate()
        done = Finished(words, process.returncode, output, log)
        self._log(done, time.monotonic() - start)
        if is_late:
            raise OutOfTimeError(f"{Path(words[0]).name} was cut off")
        return done

    def _log(self, done: Finished, seconds: float) -> None:
        with (self.results / LOG_FILE).open("a", encoding="utf-8") as log:
            log.write(f"$ {shlex.join(done.args)}\n{done.stderr[-LOGGED_CHARACTERS:]}")
            log.write(done.stdout[-LOGGED_CHARACTERS:] if done.returncode else "")
            log.write(f"[status {done.returncode} after {seconds:.1f} s]\n\n")

    def run(self, *command: Word) -> Finished:
        return require_success(self.attempt(*command))

    def program(self, name: str) -> Path:
        return self.kit / f"opscope-{name}"

    def report(self, name: str, *arguments: Word) -> Json:
        """Runs one of our programs with --json."""
        report: Json = json.loads(self.run(self.program(name), *arguments, "--json").stdout)
        return report

    def generate(self, *arguments: Word) -> Json:
        """opscope-gen's report, with every trial. Timing on the simulator is slow."""
        effort = ("--effort", "quick") if self.is_rehearsal else ()
        return self.report("gen", *arguments, *effort, "--explain")


def module(name: str) -> tuple[str, ...]:
    """The command that runs one of this package's modules in a process of its own."""
    return sys.executable, "-B", "-m", f"{__package__}.{name}"
