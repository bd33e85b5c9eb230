"""Runs the commands of a guide in docs/guides/, and can write their outputs back into it.

PATH=$PWD/build:$PATH .venv/bin/python tests/docs/guides.py --update docs/guides/first-kernel.md

In a `console` block, a line that begins with "$ " is a command, and the lines after it are its
output. A block that follows "Save this as `NAME`:" is a file. Other blocks are only for reading, so
the caller does what they install: the programs and the opscope package must already be found.
"""

import argparse
import os
import re
import shlex
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
BLOCK = re.compile(
    r"(?:Save this as\s`(?P<file>\S+)`:\n\n)?^```(?P<language>\w*)\n(?P<body>.*?)^```$",
    re.MULTILINE | re.DOTALL,
)
COMMAND = re.compile(r"^\$ (?P<command>(?:.*\\\n)*.*)\n(?P<output>(?:(?!\$ ).*\n)*)", re.MULTILINE)
PROGRESS_LINE = re.compile(r"^(\[ *\d+%|sizing tensor ).*\n", re.MULTILINE)
SEPARATOR = "\f"


@dataclass
class Step:
    command: str
    documented_output: str
    output_span: tuple[int, int]  # in the guide's text


def parse(text):
    """Returns the guide's files by name, and its steps."""
    files, steps = {}, []
    for block in BLOCK.finditer(text):
        if block["file"]:
            files[block["file"]] = block["body"]
        elif block["language"] == "console":
            commands = COMMAND.finditer(text, *block.span("body"))
            steps += [Step(m["command"], m["output"], m.span("output")) for m in commands]
    return files, steps


def follow(text, folder):
    """Runs the steps in one shell, and returns each with its output. A step that fails raises."""
    files, steps = parse(text)
    for name, content in files.items():
        (folder / name).write_text(content, "utf-8")
    script = "".join(
        f"eval {shlex.quote(step.command)} || exit; printf '{SEPARATOR}'\n" for step in steps
    )
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "EXAMPLES": str(EXAMPLES),
        "HF_HUB_DISABLE_PROGRESS_BARS": "1",
    }
    shell = subprocess.run(
        ["bash", "-o", "pipefail", "-c", script],
        cwd=folder,
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",  # a language model may print half a character
        check=False,
    )
    *outputs, unfinished = (PROGRESS_LINE.sub("", part) for part in shell.stdout.split(SEPARATOR))
    if len(outputs) < len(steps):
        raise RuntimeError(f"this failed: {steps[len(outputs)].command}\n{unfinished}")
    return list(zip(steps, outputs, strict=True))


def with_outputs(text, results):
    for step, output in reversed(results):
        start, end = step.output_span
        lines = (line.rstrip() + "\n" for line in output.splitlines())
        text = text[:start] + "".join(lines) + text[end:]
    return text


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("guides", nargs="+", type=Path)
    parser.add_argument("--update", action="store_true", help="write the outputs into the guides")
    options = parser.parse_args()
    for guide in options.guides:
        with tempfile.TemporaryDirectory() as work, tempfile.TemporaryDirectory() as cache:
            os.environ["OPSCOPE_CACHE_DIR"] = cache
            text = guide.read_text("utf-8")
            results = follow(text, Path(work))
        print(*(f"$ {step.command}\n{output}" for step, output in results), sep="", flush=True)
        if options.update:
            guide.write_text(with_outputs(text, results), "utf-8")


if __name__ == "__main__":
    main()
