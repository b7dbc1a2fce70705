"""The table as Markdown, and its place in docs/performance/benchmarks.md."""

import re
from collections.abc import Iterable
from pathlib import Path

from benchmarks.harness.figures import Row
from madlinq.io.files import replacing

PATH = Path(__file__).resolve().parents[2] / "docs" / "performance" / "benchmarks.md"

_HEADER = f"| {' | '.join(map(str.capitalize, Row._fields))} |\n{'|---' * len(Row._fields)}|"
_BLOCK = re.compile(rf"(?m)^Measured on .*\n\n{re.escape(_HEADER)}\n(?P<rows>(?:\|.*\n)*)")


def table(rows: Iterable[Row]) -> str:
    return "\n".join([_HEADER, *(f"| {' | '.join(row)} |" for row in rows)])


def read() -> list[Row]:
    return _rows(_find())


def publish(name: str, rows: list[Row], hardware: str, order: Iterable[str]) -> None:
    """Replace the hardware line and one benchmark's rows."""
    block, command = _find(), f"`{name}`"
    rows = [row for row in _rows(block) if row.benchmark != command] + rows
    text = table(row for each in order for row in rows if row.benchmark == f"`{each}`")
    before, after = block.string[: block.start()], block.string[block.end() :]
    with replacing(str(PATH)) as draft:
        Path(draft).write_text(f"{before}{hardware}\n\n{text}\n{after}", "utf-8")


def _find() -> re.Match[str]:
    if not (block := _BLOCK.search(PATH.read_text("utf-8"))):
        raise ValueError(f'{PATH} has no table of figures under a line that begins "Measured on"')
    return block


def _rows(block: re.Match[str]) -> list[Row]:
    lines = block["rows"].splitlines()
    for line in lines:
        if line.count("|") != len(Row._fields) + 1:
            raise ValueError(f"{PATH} has a row without {len(Row._fields)} cells: {line}")
    return [Row(*map(str.strip, line.split("|")[1:-1])) for line in lines]
