"""Matrix Market files. Text has no places to seek to, so the client reads and writes them whole."""

from __future__ import annotations

import gzip
import operator
import zlib
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np

from madlinq.io import files, market_text
from madlinq.io.files import Tiling
from madlinq.io.market_text import Header
from madlinq.io.streaming import Writing
from madlinq.ops import blocks
from madlinq.ops.sources import upload
from madlinq.plan.stage import Expr, Fetch

_DTYPES = {"integer": "int64", "unsigned-integer": "uint64", "complex": "complex128"}

check_target = files.check_file_target


def read(path: str, tiling: Tiling) -> tuple[Expr, int]:
    try:
        with market_text.opened(path) as text:
            header = market_text.read_header(text)
            dtype = np.dtype(_DTYPES.get(header.field, "float64"))
            layout = tiling.layout(path, _padded(header, tiling.shape), dtype)
            batches = list(market_text.read_entries(text, header))
        header = header._replace(shape=layout.shape)
        matrix = (_sparse if header.coordinate else _dense)(header, batches, dtype)
    except market_text.Malformed as error:
        raise files.unreadable(path, error) from None
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise files.unreadable(path, f"its gzip data is damaged or cut short ({error})") from None
    except (OSError, UnicodeError) as error:
        raise files.unreadable(path, error) from None
    except MemoryError:
        raise files.unreadable(path, "it does not fit in this process's memory") from None
    return upload(matrix, layout.rows, layout.cols), 2


def _padded(header: Header, wanted: tuple[int, ...] | None) -> tuple[int, ...]:
    """The shape that is wanted, if the file is sparse and fits in it; else the file's own."""
    if wanted is None or len(wanted) != 2 or not header.coordinate:
        return header.shape
    return wanted if all(map(operator.ge, wanted, header.shape)) else header.shape


def _joined(parts: Sequence[Any], dtype: Any) -> Any:
    return np.concatenate(parts) if parts else np.zeros(0, dtype)


def _mirrored(values: Any, symmetry: str) -> Any:
    """What stands across the diagonal from these values."""
    if symmetry != "skew-symmetric":
        return values.conj() if symmetry == "hermitian" else values
    mirrored = -values
    if values.dtype.kind in "iu" and np.any((values != 0) & ((values < 0) == (mirrored < 0))):
        raise market_text.Malformed(
            f"it is skew-symmetric, and {values.dtype} cannot hold a mirror"
        )
    return mirrored


def _check_diagonal(values: Any, symmetry: str) -> None:
    if symmetry == "skew-symmetric" and values.any():
        raise market_text.Malformed("it is declared skew-symmetric, but its diagonal is not zero")
    if symmetry == "hermitian" and values.imag.any():
        raise market_text.Malformed("it is declared hermitian, but its diagonal is not real")


def _dense(header: Header, batches: Sequence[Any], dtype: np.dtype[Any]) -> Any:
    values = _joined([batch[:, 0] for batch in batches], dtype)
    if header.symmetry == "general":
        return values.reshape(header.shape, order="F")
    matrix = np.zeros(header.shape, dtype)
    # The columns of the lower triangle are listed in the order of the rows of the upper one.
    listed = np.tri(*header.shape, -(header.symmetry == "skew-symmetric"), dtype=bool).T
    matrix[listed] = _mirrored(values, header.symmetry)
    matrix.T[listed] = values
    _check_diagonal(matrix.diagonal(), header.symmetry)
    return matrix


def _sparse(header: Header, batches: Sequence[Any], dtype: np.dtype[Any]) -> Any:
    i, j = (_joined([batch.coords[axis] for batch in batches], "int32") for axis in (0, 1))
    values = _joined([batch.data for batch in batches], dtype)
    if header.symmetry != "general":
        off = i != j
        _check_diagonal(values[~off], header.symmetry)
        _check_no_mirror_is_listed(header, i, j)
        i, j = np.concatenate((i, j[off])), np.concatenate((j, i[off]))
        values = np.concatenate((values, _mirrored(values[off], header.symmetry)))
    matrix = blocks.csr((values, (i, j)), shape=header.shape)
    if dtype.kind in "iu" and matrix.nnz < len(values):
        # A sum that has wrapped is 2⁶⁴ or more from the truth, which rounding cannot hide.
        rough = blocks.csr((values.astype(float), (i, j)), shape=header.shape)
        rows, cols = (abs(rough - matrix) > 2.0**63).nonzero()
        if len(rows):
            raise market_text.Malformed(
                f"its repeated entries at ({rows[0] + 1}, {cols[0] + 1}) overflow {dtype}"
            )
    return matrix


def _check_no_mirror_is_listed(header: Header, i: Any, j: Any) -> None:
    """Mirroring a file that lists both triangles would double every entry off the diagonal."""
    above = i < j
    if not above.any():
        return
    upper, lower = (
        blocks.csr((np.ones(len(rows), bool), (rows, cols)), shape=header.shape)
        for rows, cols in ((i[above], j[above]), (j[~above], i[~above]))
    )
    rows, cols = upper.multiply(lower).nonzero()
    if len(rows):
        row, col = rows[0] + 1, cols[0] + 1
        raise market_text.Malformed(
            f"it is declared {header.symmetry}, but lists both ({row}, {col}) and ({col}, {row}); "
            "list one triangle, or declare it general"
        )


def write(expr: Expr, ndim: int, path: str, temporary: str) -> Writing:
    from scipy.io import mmwrite

    (matrix,) = yield Fetch((expr,))
    dtype = {"f": "float64", "c": "complex128"}.get(matrix.dtype.kind, "int64")
    if matrix.dtype == np.uint64:
        dtype = "uint64"
    if not np.can_cast(matrix.dtype, dtype):
        raise files.unwritable(path, f"{matrix.dtype} would lose digits; write .npy")
    # Readers take every number as a double, so a float32 is spelled as the double that equals it.
    matrix = matrix.astype(dtype, copy=False)
    with open(temporary, "xb") as file:
        packed = path.lower().endswith(".gz")
        stream: Any
        with gzip.GzipFile("", "wb", 6, file, mtime=0) if packed else nullcontext(file) as stream:
            if blocks.is_sparse(matrix) and not matrix.nnz:  # SciPy would call it real.
                field = next((name for name, kind in _DTYPES.items() if kind == dtype), "real")
                rows, cols = matrix.shape
                text = f"%%MatrixMarket matrix coordinate {field} general\n{rows} {cols} 0\n"
                stream.write(text.encode())
            else:
                mmwrite(stream, matrix, symmetry="general")
