"""The manual's pages, and their parts: fenced blocks, sections, tables and code spans."""

import re
import textwrap
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[2]
GENERATED = (ROOT / "docs/reference/api.md", ROOT / "docs/reference/api")
"""What `make docs` writes. These may be out of date, so the tests look at what it would write."""


def is_generated(page):
    return page in GENERATED or page.parent in GENERATED


PAGES = [
    ROOT / "README.md",
    ROOT / "CHANGELOG.md",
    *(page for page in sorted(ROOT.glob("docs/**/*.md")) if not is_generated(page)),
    ROOT / "specs/README.md",
]
FENCED = re.compile(r"^( *)(```+|~~~+)([^\n]*)\n(.*?)^\1\2 *$", re.MULTILINE | re.DOTALL)


class Block(NamedTuple):
    language: str
    tag: str
    text: str
    line: int


def name_of(page):
    return str(page.relative_to(ROOT))


def read(page):
    return (ROOT / page).read_text("utf-8")


def blocks(text):
    found = []
    for match in FENCED.finditer(text):
        language, _, tag = match[3].strip().partition(" ")
        line = text.count("\n", 0, match.start(4)) + 1
        found.append(Block(language, tag, textwrap.dedent(match[4]), line))
    return found


def prose(text):
    return FENCED.sub("", text)


def spans(text):
    return [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", prose(text))]


def sections(text):
    """By its anchor, what stands between each heading and the next. The title's is first."""
    _, *parts = re.split(r"^#+ (.*)\n", prose(text), flags=re.MULTILINE)
    anchors = (re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in parts[::2])
    return dict(zip(anchors, parts[1::2], strict=True))


def rows(text):
    """The cells of each row of the tables."""
    lines = (line for line in prose(text).splitlines() if line.startswith("| "))
    return [[cell.strip() for cell in re.split(r"(?<!\\)\|", line)[1:-1]] for line in lines]
