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
