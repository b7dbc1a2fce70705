"""Every Python example in the README and the docs runs as written."""

import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
BLOCK = re.compile(r"^( *)```python *\n(.*?)^\1```", re.MULTILINE | re.DOTALL)


def script(page):
    """The Python blocks of a page as one program, with the page's own line numbers."""
    program = ""
    for block in BLOCK.finditer(page):
        program += "\n" * (page.count("\n", 0, block.start(2)) - program.count("\n"))
        program += textwrap.dedent(block[2])
    return program


def test_only_python_blocks_are_taken():
    page = "text\n```python\na = 1\n```\n```sh\nls\n```\n- item\n  ```python\n  b = a\n  ```\n"
    assert script(page) == "\n\na = 1\n\n\n\n\n\n\nb = a\n"


PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if script(page.read_text("utf-8"))],
    ids=lambda page: page.name,
)
def test_examples_run(page, tmp_path):
    # A process of its own, as a reader would use: no client or import is left over from a test.
    program = tmp_path / f"{page.stem}_md.py"
    program.write_text(script(page.read_text("utf-8")), "utf-8")
    run = subprocess.run([sys.executable, program], cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
