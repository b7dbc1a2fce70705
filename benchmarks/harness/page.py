"""Publishing: every figure goes in a data file, and the headline ones on the page, with a chart."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks.harness import chart
from benchmarks.harness.figures import Row
from madlinq.io.files import replacing

FOLDER = Path(__file__).resolve().parents[2] / "docs" / "performance"
LEAST_ROUNDS = 5
"""Of a headline figure."""

_COLUMNS = ("Work", "Measured as", "Value", "Range", "Medians", "Target")
_TABLE = re.compile(rf"(?m)^\| {' [|] '.join(_COLUMNS)} \|\n(?:\|.*\n)+")


class Headline(NamedTuple):
    benchmark: str
    words: str
    """They pick the benchmark's first figure that has them in its title."""
    work: str
    measure: str
    """Those that begin with "speed over" are drawn."""


def table(rows: Iterable[Sequence[str]], columns: Sequence[str] = Row._fields) -> str:
    lines = [map(str.capitalize, columns), *rows]
    head, *body = (f"| {' | '.join(line)} |" for line in lines)
    return "\n".join([head, "|---" * len(columns) + "|", *body])


def read() -> list[dict[str, str]]:
    """The published rows, each with the commit and the machine that it was measured on."""
    with open(FOLDER / "figures.csv", encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def publish(
    rows: Sequence[Row], where: dict[str, str], order: Sequence[str], headlines: Sequence[Headline]
) -> None:
    """Replace the rows of these benchmarks, and write the page and the chart anew."""
    names = {row.benchmark for row in rows if row.value}  # A missing peer must not erase figures.
    kept = [old for old in read() if old["benchmark"] in set(order) - names]
    kept += [row._asdict() | where for row in rows if row.value]
    kept.sort(key=lambda row: order.index(row["benchmark"]))
    writer = csv.DictWriter(text := io.StringIO(), [*Row._fields, *where], lineterminator="\n")
    writer.writeheader()
    writer.writerows(kept)
    for name, content in {"figures.csv": text.getvalue(), **rendered(kept, headlines)}.items():
        with replacing(str(FOLDER / name)) as draft:
            Path(draft).write_text(content, "utf-8")


def rendered(rows: Sequence[dict[str, str]], headlines: Sequence[Headline]) -> dict[str, str]:
    """The page and the chart, by their names. A figure of too few rounds is left out."""
    page = (FOLDER / "benchmarks.md").read_text("utf-8")
    if not _TABLE.search(page):
        raise ValueError(f"benchmarks.md has no table with the columns {', '.join(_COLUMNS)}")
    lines, bars = [], []
    for name, words, work, measure in headlines:
        row = next((x for x in rows if x["benchmark"] == name and words in x["figure"]), None)
        if row and int(row["rounds"]) >= LEAST_ROUNDS:
            target = f"{row['target']}, {row['verdict']}" if row["target"] else ""
            figures = row["value"], row["range"], row["medians"], target
            lines.append((f"{work} (`{name}`)", measure, *figures))
            if measure.startswith("speed over"):
                low, high = map(float, row["range"].split("–"))
                peer = measure.removeprefix("speed over ").replace("`", "")
                bars.append(chart.Bar(work, peer, float(row["value"]), low, high))
    return {
        "benchmarks.md": _TABLE.sub(lambda _: table(lines, _COLUMNS) + "\n", page),
        "speeds.svg": chart.drawn(bars),
    }
