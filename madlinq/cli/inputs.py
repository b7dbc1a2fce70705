"""How the commands read matrices, graphs and triples."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import asdict, dataclass
from itertools import count
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer

import madlinq as ml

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
    index: Annotated[bool | None, _option(help="Whether the first column counts rows.")] = None
    delimiter: Annotated[str | None, _option(help="What divides the fields.")] = None
    decimal: Annotated[str | None, _option(help="The decimal mark: . or ,")] = None
    comment: Annotated[str | None, _option(help="What begins a line of comment.")] = None
    skip: Annotated[int | None, _option(help="Lines to pass over first.", min=0)] = None
    encoding: Annotated[str | None, _option(help="Such as latin-1.")] = None

    def read(self, reader: Callable[..., T], path: Path, *args: Any, **keywords: Any) -> T:
        """Call a reader, and have its advice name options where it names keywords."""
        given = asdict(self) | keywords
        given |= {"delimiter": "\t"} if self.delimiter == r"\t" else {}
        try:
            return reader(path, *args, **given)
        except ValueError as error:
            keyword = rf"(?<!\S)({'|'.join(given)})=(True|False|(?=\S*))"
            # The commands have no option for these keywords.
            cause = re.sub(r", or list all ids in labels=.*| with row=.*", "", str(error))
            raise ml.InputError(re.sub(keyword, _as_option, cause)) from None


def _as_option(found: re.Match[str]) -> str:
    name, value = found.groups()
    valued = not value and found.string[found.end() :][:1] in tuple("'\"0123456789")
    return f"--{'no-' * (value == 'False')}{name}{' ' * valued}"


def holds_matrix(path: Path) -> bool:
    from madlinq import io

    return io.holds_matrix(path)


def matrix(path: Path, reading: Reading) -> ml.Matrix:
    """The options leave other formats alone, so that a command can mix those with tables."""
    return ml.read(path) if holds_matrix(path) else reading.read(ml.read, path)


def has_weights(path: Path, reading: Reading, adjacency: bool | None) -> bool:
    from madlinq.io import roles

    return holds_matrix(path) or reading.read(roles.has_weights, path, adjacency=adjacency)


def columns(path: Path, reading: Reading, **given: str | None) -> list[int | str | None]:
    """The column for each role: as given, or the one named for it, or else the next free one."""
    from madlinq.io import roles
    from madlinq.io.text.headers import stem

    names = reading.read(roles.column_names, path)
    found: dict[str, int | str | None] = {}
    for role, text in given.items():
        named = [name for name in names if stem(name).removesuffix("s") in _ROLES[role]]
        if text is not None:
            found[role] = int(text) if text.isdecimal() else text or None
        elif len(named) == 1:
            found[role] = named[0]
    first, second, *_ = given
    if not {first, second} <= found.keys():
        advice = f"name a list's columns with --{first} and --{second}"
        reading.read(roles.check_listed, path, advice)
    taken = {_position(column, names) for column in found.values()}
    free = (place for place in count() if place not in taken)
    return [found[role] if role in found else next(free) for role in given]


def lists_matrix(path: Path, reading: Reading) -> bool:
    """Whether a table has the header under which a sparse matrix is written."""
    from madlinq.io import roles
    from madlinq.io.text.headers import INDEXED, LABELLED

    return reading.read(roles.column_names, path) in (INDEXED, LABELLED)


def whole(path: Path, axes: str, **given: str | None) -> ml.Matrix:
    """From a file that holds a matrix. To ignore a column that was named could transpose it."""
    for role, text in given.items():
        if text is not None:
            raise ValueError(f"--{role} is for a table, but {path} is read as a matrix of {axes}")
    return _real(ml.read(path), path)


def _real(matrix: ml.Matrix, path: Path) -> ml.Matrix:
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
    path: Path, reading: Reading, directed: bool, weighted: bool, adjacency: bool | None
) -> ml.Matrix:
    """From a list of edges, or from a file that holds the adjacency matrix."""
    if not holds_matrix(path):
        return reading.read(ml.read_edges, path, directed, weighted, adjacency=adjacency)
    import numpy as np

    G = ml.read(path)
    if G.ndim != 2 or G.shape[0] != G.shape[1]:
        raise ValueError(f"{path} has shape {G.shape}, but a graph's matrix is square")
    G = _real(G, path) if weighted else G != 0
    if directed:
        return G
    if weighted and (G < 0).any():  # The larger of the two directions would hide it.
        raise ValueError(f"{path} has a negative weight")
    return np.maximum(G, G.T)  # type: ignore[return-value]
