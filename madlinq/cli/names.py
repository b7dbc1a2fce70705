"""Whether two files list the rows or columns that a command pairs up in the same order.

``ml.read`` drops the names in a dense table, so the matrices alone cannot tell.
"""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import madlinq as ml
from madlinq.cli import inputs
from madlinq.cli.inputs import Reading


@dataclass(frozen=True)
class Side:
    """One axis of the matrix that was read from ``path``."""

    path: Path
    matrix: ml.Matrix
    axis: int

    def __str__(self) -> str:
        return f"{('rows', 'columns')[self.axis]} of {self.path}"

    @property
    def labels(self) -> Any:
        return self.matrix.col_labels if self.axis else self.matrix.row_labels

    def names(self, reading: Reading) -> list[str]:
        if self.labels is not None:
            return list(map(str, self.labels.tolist()))
        if self.matrix.sparse or inputs.holds_matrix(self.path):
            return []
        return reading.read(_in_table, self.path, self.matrix.shape[1], self.axis)


def require_same_order(left: Side, right: Side, reading: Reading) -> None:
    """Names that have nothing to do with each other, such as x1 and V1, are no fault."""
    if not (theirs := right.names(reading)) or len(ours := left.names(reading)) != len(theirs):
        return
    labelled = left.labels is not None and right.labels is not None
    if not labelled and set(ours) != set(theirs) and (_counts(ours) or _counts(theirs)):
        return
    shared = set(ours) & set(theirs)
    for place, (a, b) in enumerate(zip(ours, theirs, strict=True)):
        if a != b and (labelled or a in shared or b in shared):
            raise ValueError(
                f"the {left} and the {right} are paired by position, but their labels differ: "
                f"position {place} is {a!r} in one and {b!r} in the other; "
                "list the same labels in the same order, or none"
            )


def _counts(names: list[str]) -> bool:
    return any(all(x == str(k) for k, x in enumerate(names, start)) for start in (0, 1))


def _in_table(path: Path, width: int, axis: int, **keywords: Any) -> list[str]:
    """The names of a dense table's rows or columns, given how many columns hold numbers."""
    from madlinq.io import absolute
    from madlinq.io.pieces import looked, piece_bytes
    from madlinq.io.tables import Head, Table
    from madlinq.io.text.dialect import check_options

    def naming(head: Head) -> list[int]:
        if dropped := head.columns[:-width]:
            return dropped
        # Where pandas keeps an index that has no name.
        return [k for k, x in enumerate(head.names or ()) if x.startswith("__index_level_")]

    table = Table(absolute(path), check_options(keywords), piece_bytes(1))
    next(table.pieces(lambda _: ((), ()), None), None)
    if (first := table.first) is None:
        return []
    if axis:
        return [first.names[k] for k in first.columns[-width:]] if first.names else []
    if not naming(first):
        return []
    pieces = table.pieces(lambda head: (naming(head), ()), None)
    try:
        parts = list(looked(pieces, lambda columns: [x.to_pylist() for x in columns.ids]))
    except ml.InputError:  # What is dropped need not be fit for ids: it may be dates, or have gaps.
        return []
    return [", ".join(map(str, row)) for part in parts for row in zip(*part, strict=True)]
