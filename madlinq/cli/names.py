"""Whether two files list the rows or columns that a command pairs up in the same order."""

from __future__ import annotations

from typing import NamedTuple

import madlinq as ml
from madlinq import io


class Side(NamedTuple):
    """One axis of the matrix that was read from ``path``."""

    path: str
    matrix: ml.Matrix
    axis: int

    def __str__(self) -> str:
        return f"{('rows', 'columns')[self.axis]} of {self.path}"

    @property
    def names(self) -> list[str]:
        labels = self.matrix.col_labels if self.axis else self.matrix.row_labels
        if labels is not None and labels.dtype.kind in "fM":  # As in a file that has them as text.
            from madlinq.io import ids, table_writer

            return list(ids.as_text(table_writer.as_column(labels)).to_pylist())
        return [] if labels is None else list(map(str, labels.tolist()))

    @property
    def is_loose(self) -> bool:
        """Programs make up names for a dense table that has none, such as V1 or 0, 1, 2."""
        return not (self.matrix.sparse or io.holds_matrix(self.path))


def paired(left: Side, right: Side) -> ml.Matrix:
    """The matrix on the right, with rows that fit the left's. Unrelated names are no fault."""
    ours, theirs = left.names, right.names
    if not ours or len(ours) != len(theirs):
        return right.matrix
    loose, shared = left.is_loose or right.is_loose, set(ours) & set(theirs)
    if set(ours) != set(theirs) and (_counts(ours) or _counts(theirs)):
        shared = set()
    for place, (a, b) in enumerate(zip(ours, theirs, strict=True)):
        if a != b and (not loose or a in shared or b in shared):
            raise ValueError(
                f"the {left} and the {right} are paired by position, but their labels differ: "
                f"position {place} is {a!r} in one and {b!r} in the other; "
                "list the same labels in the same order, or none"
            )
    return right.matrix.with_labels(None, right.matrix.col_labels)


def _counts(names: list[str]) -> bool:
    return any(all(x == str(k) for k, x in enumerate(names, start)) for start in (0, 1))
