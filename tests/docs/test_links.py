"""Every link in the Markdown, and every page of the manual that a source cites, leads somewhere."""

import os
import re
from collections import Counter
from pathlib import Path

from support.helpers import SOURCE

FENCED_CODE = re.compile(r"^```.*?^```", re.MULTILINE | re.DOTALL)
INLINE_CODE = re.compile(r"`[^`\n]*`")
LINK = re.compile(r"\]\((?![a-z]+:)([^)\s]+)\)")
CITATION = re.compile(r"\bdocs/[\w/-]+\.(?:md|svg)(?:#[\w-]+)?")
SOURCE_SUFFIXES = {".c", ".h", ".cc", ".cu", ".py", ".sh", ".mk", ".am", ".in", ".toml", ".yml"}


def files(*suffixes):
    """Those of the source tree, outside hidden folders, builds and unpacked releases."""
    for folder, subfolders, names in os.walk(SOURCE):
        subfolders[:] = [
            name
            for name in subfolders
            if not name.startswith(".")
            and name not in ("build", "_build", "_inst", "shared")
            and not any(
                Path(folder, name, mark).exists() for mark in ("config.status", "configure")
            )
        ]
        yield from (Path(folder, name) for name in names if Path(name).suffix in suffixes)


def prose(page):
    return FENCED_CODE.sub("", page.read_text("utf-8"))


def anchors(page):
    """As GitHub makes them from headings. It numbers repeats."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    slugs = Counter(re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings)
    return {f"{slug}-{i}" if i else slug for slug, count in slugs.items() for i in range(count)}


def links(page):
    """Each as its text, the file that it names, and its anchor or ""."""
    for link in LINK.findall(INLINE_CODE.sub("", prose(page))):
        path, _, anchor = link.partition("#")
        yield link, (page.parent / path).resolve() if path else page, anchor


def exists(path, anchor):
    return path.exists() and (not anchor or anchor in anchors(path))


def assert_all_exist(results):
    broken = [place for place, is_valid in results.items() if not is_valid]
    assert not broken, "\n".join(broken)


def test_every_relative_link_and_anchor_exists():
    results = {
        f"{page.relative_to(SOURCE)}: {link}": exists(path, anchor)
        for page in files(".md")
        for link, path, anchor in links(page)
    }
    assert "README.md: docs/glossary.md" in results
    assert_all_exist(results)


def test_every_page_that_a_source_cites_exists():
    results = {}
    for source in files(*SOURCE_SUFFIXES):
        for citation in CITATION.findall(source.read_text("utf-8", errors="replace")):
            path, _, anchor = citation.partition("#")
            results[f"{source.relative_to(SOURCE)}: {citation}"] = exists(SOURCE / path, anchor)
    assert "pyproject.toml: docs/reference/python.md" in results
    assert_all_exist(results)


def test_the_index_lists_every_page():
    index = SOURCE / "docs/README.md"
    assert set(index.parent.rglob("*.md")) - {path for _, path, _ in links(index)} == {index}
