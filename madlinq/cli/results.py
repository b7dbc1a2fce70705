"""A command's table of results, on the terminal or in a file."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer

from madlinq.cli.summary import show
from madlinq.dashboard.text import printable

if TYPE_CHECKING:
    from numpy.typing import NDArray

Output = Annotated[
    str | None,
    typer.Option("--output", "-o", metavar="FILE", help="Write every row: .csv, .tsv or .parquet."),
]
Top = Annotated[int, typer.Option(metavar="N", min=1, help="How many rows to print.")]

_ENDINGS = (".csv", ".tsv", ".csv.gz", ".tsv.gz", ".parquet")


def check_output(path: str | None) -> None:
    """Refuse a path now, not when the work is done."""
    from madlinq.io import absolute, files, targets

    if path is not None:
        if not path.lower().endswith(_ENDINGS):
            raise files.unwritable(path, f"its name ends in none of {', '.join(_ENDINGS)}")
        targets.check_file(absolute(path))
        targets.probe(absolute(path))


def named(labels: NDArray[Any] | None, places: NDArray[Any]) -> NDArray[Any]:
    return places if labels is None else labels[places]


def write(path: str, **columns: NDArray[Any]) -> None:
    from madlinq.io import absolute, table_writer, targets

    target = absolute(path)
    with (
        targets.replacing(target) as temporary,
        table_writer.writing(target, temporary, list(columns), header=True) as put,
    ):
        put(list(columns.values()))
    show("written", f"{len(next(iter(columns.values()))):,} rows to {printable(path)}")
    if not table_writer.is_parquet(target):
        risks = (table_writer.at_risk(each) for each in columns.values() if each.dtype.kind != "f")
        if label := next(filter(None, risks), None):
            show("note", f"in a spreadsheet, import the ids as text, or it will change {label}")


def display(names: Sequence[str], rows: Iterable[Sequence[Any]], of: int) -> None:
    """Print some rows, out ``of`` so many. Labels are shown as text, whatever they hold."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False)
    for name in names:
        table.add_column(name, overflow="fold")
    for row in rows:
        cells = (f"{x:.6g}" if isinstance(x, float) else printable(str(x)) for x in row)
        table.add_row(*map(Text, cells))
    console = Console(highlight=False)
    console.print()
    console.print(table)
    if of > table.row_count:
        console.print(f"and {of - table.row_count:,} more: see --top, or write them all with -o")
