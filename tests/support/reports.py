"""Reads the JUnit, Markdown and HTML reports, and checks that they are well formed."""

import re
import xml.etree.ElementTree as ET
from html.parser import HTMLParser
from pathlib import Path

FILES = ("--junit", "r.xml", "--markdown", "r.md", "--html", "r.html")


class Page(HTMLParser):
    """The HTML as a tree. Every element must be closed in order."""

    def __init__(self, text):
        super().__init__()
        self.builder, self.open = ET.TreeBuilder(), []
        self.feed(text)
        assert not self.open
        self.root = self.builder.close()

    def handle_starttag(self, tag, attrs):
        self.builder.start(tag, dict(attrs))
        self.open.append(tag)
        if tag == "meta":
            self.handle_endtag(tag)

    def handle_endtag(self, tag):
        assert self.open.pop() == tag
        self.builder.end(tag)

    def handle_data(self, data):
        if self.open:
            self.builder.data(data)


def text_of(element):
    return "".join(element.itertext())


def read_files():
    junit = ET.parse("r.xml").getroot()
    for element in (junit, *junit):
        counts = [
            len(element.findall(f".//{tag}")) for tag in ("testcase", "failure", "error", "skipped")
        ]
        assert counts == [
            int(element.get(name)) for name in ("tests", "failures", "errors", "skipped")
        ]
    names = [(case.get("classname"), case.get("name")) for case in junit.iter("testcase")]
    assert len(set(names)) == len(names)
    page = Page(Path("r.html").read_text("utf-8")).root
    for element in page.iter():
        assert element.tag not in ("script", "link", "img", "iframe")
        assert element.get("href", "#").startswith("#")
        assert not re.search(r"nan|inf", " ".join(element.get(key, "") for key in ("x", "y", "y1")))
    return junit, Path("r.md").read_text("utf-8"), page


def rows(page):
    return [[text_of(cell) for cell in row] for row in page.iter("tr")]
