"""A search for a class by its name should find one class."""

import re
from collections import Counter
from pathlib import Path

import madlinq


def test_few_class_names_occur_twice():
    sources = (path.read_text("utf-8") for path in Path(madlinq.__file__).parent.rglob("*.py"))
    counts = Counter(
        name for text in sources for name in re.findall(r"(?m)^ *class (\w+)[(:]", text)
    )
    repeated = sorted(name for name, count in counts.items() if count > 1)
    assert counts["Matrix"] == 1
    assert len(repeated) <= 5, repeated


def test_algorithms_seldom_freeze_a_tiling_and_never_read_the_ambient_client():
    root = Path(madlinq.__file__).parent
    paths = [path for name in ("linalg", "graph", "learn") for path in (root / name).rglob("*.py")]
    text = "".join(path.read_text("utf-8") for path in paths)
    assert "def cholesky" in text and len(re.findall(r"\._expr\b", text)) <= 5
    assert not re.findall(r"\b(?:likely_cluster|current_client|this_machine)\b", text)
