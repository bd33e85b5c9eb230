"""Makes mutants of a template mechanically, and puts them in a seeded order.

Templates are formatted, so a binary operator is one with a space on each side.
"""

import hashlib
import re
from collections import defaultdict
from dataclasses import dataclass
from itertools import zip_longest

from support.helpers import SOURCE

SWAPS = {
    "arithmetic": {"+": "-", "-": "+", "*": "+", "/": "%", "%": "/", "+=": "=", "-=": "+="},
    "bound": {"<": "<=", "<=": "<", ">": ">=", ">=": ">", "==": "!=", "!=": "=="},
    "logic": {"&&": "||", "||": "&&"},
    "bits": {"<<": ">>", ">>": "<<", "&": "|", "|": "&", "^": "|", "|=": "="},
}
OPPOSITES = {"min": "max", "min_ints": "max_ints", "fminf": "fmaxf", "static_min": "static_max"}
OPPOSITES |= {new: old for old, new in OPPOSITES.items()}

# Comments, checks of the templates' own, declarations for the host, and all directives but
# the bodies of macros.
INERT = re.compile(
    r'/\*.*?\*/|(?:_Static_assert|static_assert)\(.*?"\);|^(?:typedef|layout)[^\n]*'
    r"|^#define \w+|^#[^\n]*",
    re.DOTALL | re.MULTILINE,
)
STATEMENT = re.compile(
    r"(?<=[;{})e]\n) +((?:continue|return);|(?!return\b|if\b|for\b)"
    r"[*(\w][\w.*>\[\]()/%+ -]*?(?:(?<=[\])\w]) [-+*|]?=\s|(?<=[\w>])\()[^;]*;)"
)
DECLARATION = re.compile(r"[\w]+(\([\w]+\))? [\w*&(]")
BARRIER = re.compile(r"\w*(barrier|__sync|cp_async_wait)")


@dataclass(frozen=True)
class Mutant:
    template: str
    kind: str
    start: int
    end: int
    new: str

    @property
    def text(self):
        original = read(self.template)
        return original[: self.start] + self.new + original[self.end :]

    @property
    def name(self):
        """Its line as a word diff, which edits elsewhere in the template leave alone."""
        text = read(self.template)
        first, last = text.rfind("\n", 0, self.start) + 1, text.index("\n", self.end)
        change = f"[-{text[self.start : self.end]}-]" + (f"{{+{self.new}+}}" if self.new else "")
        line = " ".join((text[first : self.start] + change + text[self.end : last]).split())
        alike = re.findall(rf"^ *{re.escape(text[first:last].strip())}$", text[:first], re.M)
        return f"{self.template}: {line}" + (f" #{len(alike) + 1}" if alike else "")


def read(template):
    return (SOURCE / "templates" / template).read_text()


def shuffled(items, seed, key):
    return sorted(items, key=lambda item: hashlib.sha256(f"{seed} {key(item)}".encode()).digest())


def operator_changes(code):
    for found in re.finditer(r"(?<= )[-+*/%<>=!&|^]+(?=\s)", code):
        for kind, swaps in SWAPS.items():
            if found[0] in swaps:
                yield kind, *found.span(), swaps[found[0]]
    for found in re.finditer(r"(?<=[ ({])[-!~](?=[\w(])", code):
        yield "sign", *found.span(), ""
    for found in re.finditer(rf"\b({'|'.join(OPPOSITES)})(?=\()", code):
        yield "extreme", *found.span(), OPPOSITES[found[0]]


def constant_changes(code):
    for found in re.finditer(r"(?<![\w.])(?<!p-)\d+(?=(u|LL)?\b(?!\.))", code):
        for value in {int(found[0]) + 1, abs(int(found[0]) - 1)}:
            yield "constant", *found.span(), str(value)
    for found in re.finditer(r"\b0x[0-9a-f]+(?=u?\b(?!\.))", code):
        mask = int(found[0], 16)
        for value in {mask & mask - 1, mask >> 1}:
            yield "mask", *found.span(), hex(value)
    for found in re.finditer(r"\b(0x[\d.]+p-?\d+|\d+\.\d+)f?", code):
        yield "constant", *found.span(), f"(2 * {found[0]})"


def control_changes(code):
    for found in STATEMENT.finditer(code):
        statement = found[1]
        if not DECLARATION.match(statement):
            yield "barrier" if BARRIER.match(statement) else "statement", *found.span(1), ";"
    for found in re.finditer(r"\bif \(", code):
        end, depth = found.end(), 1
        while depth := depth + {"(": 1, ")": -1}.get(code[end], 0):
            end += 1
        for constant in ("0 == 0", "0 == 1"):
            yield "condition", found.end(), end, constant


def blank_out(match):
    """Text of the same length, so that offsets hold, which ends as a statement does."""
    return ";".rjust(len(match[0]), "@")


def mutants_of(template, seed):
    """All of them. The kinds take turns, or constants would crowd out the rest."""
    code = INERT.sub(blank_out, read(template))
    code = re.sub(r'"[^"\n]*"', lambda found: "@" * len(found[0]), code)
    code = re.sub(r"\b(UNROLL|NO_UNROLL|ROLLED)(?=\n)", blank_out, code).replace("\n\n", ";\n")
    kinds = defaultdict(list)
    for change in (*operator_changes(code), *constant_changes(code), *control_changes(code)):
        kinds[change[0]].append(Mutant(template, *change))
    queues = [
        shuffled(kinds[kind], seed, lambda mutant: mutant.name)
        for kind in shuffled(kinds, seed, lambda kind: template + kind)
    ]
    return [mutant for turn in zip_longest(*queues) for mutant in turn if mutant]
