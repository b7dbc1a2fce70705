"""How the commands read matrices, graphs and triples."""

from __future__ import annotations

import logging
import re
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

import madlinq as ml
from madlinq import io
from madlinq.cli.summary import describe, show

if TYPE_CHECKING:
    from madlinq.io.tables import Head

T = TypeVar("T")

_ROLES = {
    "user": {"user", "username", "customer", "reviewer", "member"},
    "item": {"item", "movie", "film", "product", "book", "song", "track", "isbn"},
    "rating": {"rating", "score", "star"},
    "term": {"term", "word", "token"},
    "document": {"document", "doc", "article"},
    "count": {"count", "frequency", "freq"},
}


def _option(*names: str, **settings: Any) -> Any:
    panel = "Text files, where the first lines leave a doubt"
    return typer.Option(*names, show_default=False, rich_help_panel=panel, **settings)


Adjacency = Annotated[bool | None, _option(help="Whether lines list all a vertex's neighbours.")]


@dataclass(frozen=True)
class Reading:
    """Each field is an option of the commands that read text, and a keyword of the readers."""

    header: Annotated[bool | None, _option(help="Whether a line names the columns.")] = None
    index: Annotated[bool | None, _option(help="Whether the first column names rows.")] = None
    delimiter: Annotated[str | None, _option(help="What divides the fields.")] = None
    decimal: Annotated[str | None, _option(help="The decimal mark: . or ,")] = None
    comment: Annotated[str | None, _option(help="What begins a line of comment.")] = None
    skip: Annotated[int | None, _option(help="Lines to pass over first.", min=0)] = None
    encoding: Annotated[str | None, _option(help="Such as latin-1.")] = None

    def read(self, reader: Callable[..., T], path: str, *args: Any, **keywords: Any) -> T:
        """Call a reader, and have its advice name options where it names keywords."""
        from madlinq.io.files import LOG

        given = asdict(self) | keywords
        given |= {"delimiter": "\t"} if self.delimiter == r"\t" else {}
        level, printer = LOG.level, _Printer()
        LOG.addHandler(printer)
        LOG.setLevel(logging.INFO)
        try:
            return reader(path, *args, **given)
        except ValueError as error:
            keyword = rf"(?<!\S)({'|'.join(given)})=(True|False|(?=\S*))"
            # The commands have no option for these keywords.
            cause = re.sub(r", or list all ids in labels=.*| with row=.*", "", str(error))
            cause = cause.replace("weight=, or ", "").replace("weighted=False", "--unweighted")
            raise ml.InputError(re.sub(keyword, _as_option, cause)) from None
        finally:
            LOG.removeHandler(printer)
            LOG.setLevel(level)


class _Printer(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _say(record.getMessage())


def _say(how: str) -> None:
    how = how.removeprefix(f"{Path.cwd()}/")
    show("read", how if how.isprintable() else ascii(how)[1:-1])


def _head(path: str, named: bool = False, **keywords: Any) -> Head | None:
    from madlinq.io.tables import Table
    from madlinq.io.text.options import check_options

    return Table(io.absolute(path), check_options(keywords), 1, named=named).first


def _stored(path: str, reading: Reading | None = None) -> ml.Matrix:
    """Of the options, only an encoding can apply, so that a command can mix formats."""
    encoding = reading.encoding if reading and ".mtx" in Path(path).name.lower() else None
    try:
        A = ml.read(path, encoding=encoding) if encoding else ml.read(path)
    except ml.InputError as error:
        advice = str(error).replace("choose with key= among", "add to its path a / and one of")
        advice = advice.replace("choose one with key=", "add to its path a / and one of them")
        raise ml.InputError(advice) from None
    _say(f"{path}: a matrix, {describe(A)}")
    return A


def _as_option(found: re.Match[str]) -> str:
    name, value = found.groups()
    valued = not value and found.string[found.end() :][:1] in tuple("'\"0123456789")
    return f"--{'no-' * (value == 'False')}{name}{' ' * valued}"


def matrix(path: str, reading: Reading) -> ml.Matrix:
    return _stored(path, reading) if io.holds_matrix(path) else reading.read(ml.read, path)


def has_weights(path: str, reading: Reading, adjacency: bool | None, third: bool = True) -> bool:
    """Whether a column is headed as a weight; or there is a ``third``, not a time or a kind."""
    from madlinq.io import column_roles
    from madlinq.io.text.headers import WEIGHTS, stem

    def found(path: str, weighted: None, adjacency: bool | None, **keywords: Any) -> bool:
        if adjacency or not (head := _head(path, **keywords)) or not head.columns:
            return False
        edges = partial(
            column_roles.of_edges, head, [None] * 3, index=reading.index, sure=adjacency is False
        )
        if not third:
            return len(edges(None)) > 2
        ends = edges(False)
        others = [
            stem(head.name(k)) for k in column_roles.counted(head, reading.index) if k not in ends
        ]
        return not WEIGHTS.isdisjoint(others) or not column_roles.NO_WEIGHTS.issuperset(others[:1])

    return io.holds_matrix(path) or reading.read(found, path, weighted=None, adjacency=adjacency)


def columns(path: str, reading: Reading, **given: str | None) -> list[int | str | None]:
    """The column for each role: as given, or the one named for it, or else the next free one."""
    from madlinq.io import ambiguity, column_roles
    from madlinq.io.text.headers import stem

    head = reading.read(_head, path, any(x and not x.isdecimal() for x in given.values()))
    names = list(map(head.name, column_roles.counted(head, reading.index))) if head else []
    every = dict.fromkeys([*names, *map(head.name, head.index)] if head else [])
    found: dict[str, int | str | None] = {}
    for role, text in given.items():
        named = [name for name in every if stem(name).removesuffix("s") in _ROLES[role]]
        if text is not None:
            found[role] = int(text) if text.isdecimal() else text or None
        elif len(named) == 1:
            found[role] = named[0]
    first, second, *_ = given
    if head and not {first, second} <= found.keys():
        ambiguity.check_grid(head, f"name a list's columns with --{first} and --{second}")
    taken = {_position(column, names) for column in found.values()}
    free = (place for place in count() if place not in taken)
    return [found[role] if role in found else next(free) for role in given]


def lists_matrix(path: str, reading: Reading) -> bool:
    """Whether a table has the header under which a sparse matrix is written."""
    from madlinq.io.column_roles import counted
    from madlinq.io.text.headers import INDEXED, LABELLED

    head = reading.read(_head, path)
    names = list(map(head.name, counted(head, reading.index))) if head else []
    return names in (INDEXED, LABELLED)


def whole(path: str, axes: str, **given: str | None) -> ml.Matrix:
    """From a file that holds a matrix. To ignore a column that was named could transpose it."""
    for role, text in given.items():
        if text is not None:
            raise ValueError(f"--{role} is for a table, but {path} is read as a matrix of {axes}")
    return _real(_stored(path), path)


def _real(matrix: ml.Matrix, path: str) -> ml.Matrix:
    if matrix.dtype.kind == "c":
        raise ValueError(f"{path} holds {matrix.dtype}, but its entries must be real")
    return matrix


def _position(column: int | str | None, names: list[str]) -> int | None:
    """As the readers have it, case matters only where a column has exactly that name."""
    if not isinstance(column, str):
        return column
    alike = (k for k, name in enumerate(names) if name.casefold() == column.casefold())
    return names.index(column) if column in names else next(alike, None)


def graph(
    path: str, reading: Reading, directed: bool, weighted: bool, adjacency: bool | None
) -> ml.Matrix:
    """From a list of edges, or from a file that holds the adjacency matrix."""
    if not io.holds_matrix(path):
        return reading.read(ml.read_edges, path, directed, weighted, adjacency=adjacency)
    import numpy as np

    G = _stored(path, reading)
    if G.ndim != 2 or G.shape[0] != G.shape[1]:
        raise ValueError(f"{path} has shape {G.shape}, but a graph's matrix is square")
    G = _real(G, path) if weighted else G != 0
    if directed:
        return G
    if weighted and (G < 0).any():  # The larger of the two directions would hide it.
        raise ValueError(f"{path} has a negative weight")
    return np.maximum(G, G.T)  # type: ignore[return-value]
