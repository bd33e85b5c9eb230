"""The pages of results, which have a part for each CPU."""

import re


def with_part(text: str, part: str) -> str:
    """The text's parts, with this one first in place of any that has its heading."""
    heading = part.partition("\n")[0]
    others = [
        other.rstrip() + "\n"
        for other in re.split("^(?=## )", text, flags=re.MULTILINE)[1:]
        if other.partition("\n")[0] != heading
    ]
    return "\n".join([part, *others])
