"""Matrix Market files."""

from __future__ import annotations

import io
import shutil
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa

from madlinq.io import files
from madlinq.io.formats import matrix_market_text
from madlinq.io.formats.matrix_market_text import Header
from madlinq.io.layouts import Labelled, Tiling
from madlinq.io.pieces import Piece, end_to_end, looked, piece_bytes
from madlinq.io.streaming import Writing, in_bands
from madlinq.io.text.lines import Text
from madlinq.io.text.options import check_options
from madlinq.io.triples import Triples, assemble
from madlinq.ops import blocks
from madlinq.ops.blocks import Dense
from madlinq.ops.programs.sources import sent, upload
from madlinq.plan.layout import TRANSPOSED

KEYWORDS = ("encoding",)

_MOST_ENTRIES_A_BYTE = 1100  # Even in gzip.

Listed = tuple[list[Dense], Dense]


def read(path: str, tiling: Tiling, encoding: str | None = None) -> Labelled:
    check_options({"encoding": encoding})
    with files.reading(path, ValueError), Text(path, encoding) as text:
        header = matrix_market_text.read_header(text)
        if header.entries > _MOST_ENTRIES_A_BYTE * text.size:
            raise ValueError(f"it is cut short of the {header.entries:,} entries it declares")
        pieces = _pieces(text, header, tiling)
        return (_sparse if header.coordinate else _dense)(path, header, pieces, tiling)


def _pieces(text: Text, header: Header, tiling: Tiling) -> Iterator[Piece[Listed]]:
    parse = partial(matrix_market_text.parse, header)
    return text.pieces(piece_bytes(tiling.cluster), parse, matrix_market_text.blame)


def _check_count(path: str, header: Header, count: int) -> None:
    declared = f"the {header.entries:,} entries that its header declares"
    if count < header.entries:
        raise ValueError(f"it is cut short: it has {count:,} of {declared}")
    if count > header.entries:
        with Text(path, header.encoding) as text:
            matrix_market_text.read_header(text)
            runs = text.pieces(1 << 20, matrix_market_text.entries, matrix_market_text.blame)
            listed = (entry for run in runs for entry in run.load())
            number, *_ = next(islice(listed, header.entries, None))
        raise ValueError(f"line {number} is beyond {declared}")


def _mirrored(values: Any, symmetry: str) -> Any:
    """What stands across the diagonal from these values."""
    if symmetry != "skew-symmetric":
        return values.conj() if symmetry == "hermitian" else values
    mirrored = -values
    if values.dtype.kind in "iu" and np.any((values != 0) & ((values < 0) == (mirrored < 0))):
        raise ValueError(f"it is skew-symmetric, and {values.dtype} cannot hold a mirror")
    return mirrored


def _check_diagonal(values: Any, symmetry: str) -> None:
    if symmetry == "skew-symmetric" and values.any():
        raise ValueError("it is declared skew-symmetric, but its diagonal is not zero")
    if symmetry == "hermitian" and values.imag.any():
        raise ValueError("it is declared hermitian, but its diagonal is not real")


def _dense(path: str, header: Header, pieces: Iterator[Piece[Listed]], tiling: Tiling) -> Labelled:
    layout = tiling.layout(path, header.shape, header.dtype)

    def values(listed: Listed) -> Dense:
        _mirrored(listed[1], header.symmetry)  # Raises if it cannot be done.
        return listed[1]

    flat = end_to_end(looked(pieces, values), header.dtype)
    _check_count(path, header, len(flat))
    if header.symmetry == "general":
        return Labelled(upload(flat.reshape(header.shape, order="F"), layout.rows, layout.cols))
    # The lower triangle is listed by columns, without the diagonal if that must be zero.
    n, gap = header.shape[0], int(header.symmetry == "skew-symmetric")

    def lower(i: Dense, j: Dense) -> Dense:
        found: Dense = flat[j * (2 * (n - gap) - j + 1) // 2 + i - j - gap]
        return found

    def cut(rows: slice, cols: slice) -> Dense:
        i, j = np.mgrid[rows, cols]
        block = np.zeros(i.shape, header.dtype)
        above, below = i < j, i >= j + gap
        block[above] = _mirrored(lower(j[above], i[above]), header.symmetry)
        block[below] = lower(i[below], j[below])
        return block

    if not gap:
        _check_diagonal(lower(np.arange(n), np.arange(n)), header.symmetry)
    return Labelled(sent(cut, layout))


def _triples(symmetry: str, listed: Listed) -> Triples:
    (i, j), values = listed
    if symmetry != "general":
        off = i != j
        _check_diagonal(values[~off], symmetry)
        i, j = np.append(i, j[off]), np.append(j, i[off])
        values = np.append(values, _mirrored(values[off], symmetry))
    return Triples(pa.array(i - 1), pa.array(j - 1), values)


def _sparse(path: str, header: Header, pieces: Iterator[Piece[Listed]], tiling: Tiling) -> Labelled:
    shape = tiling.padded(path, header.shape, header.dtype)
    seen: list[tuple[int, Any, Any]] = []

    def noted(piece: Piece[Listed]) -> Listed:
        (i, j), _ = listed = piece.load()
        seen.append((len(i), (i < j).any(), (i > j).any()))
        return listed

    step = partial(_triples, header.symmetry)
    triples = (replace(piece, load=partial(noted, piece)).then(step) for piece in pieces)
    matrix = assemble(path, triples, tiling, shape, base=1)
    count, above, below = np.sum(seen, axis=0).tolist()
    _check_count(path, header, count)
    if above and below and header.symmetry != "general":
        _check_no_mirror_is_listed(path, header, tiling)
    return matrix


def _check_no_mirror_is_listed(path: str, header: Header, tiling: Tiling) -> None:
    """Mirroring a file that lists both triangles would double every entry off the diagonal."""
    with Text(path, header.encoding) as text:
        matrix_market_text.read_header(text)
        i, j = np.hstack(list(looked(_pieces(text, header, tiling), lambda listed: listed[0])))
    above = i < j
    upper, lower = (
        blocks.csr((np.ones(len(rows), bool), (rows - 1, cols - 1)), shape=header.shape)
        for rows, cols in ((i[above], j[above]), (j[~above], i[~above]))
    )
    rows, cols = upper.multiply(lower).nonzero()
    if len(rows):
        row, col = rows[0] + 1, cols[0] + 1
        raise ValueError(
            f"it is declared {header.symmetry}, but lists both ({row}, {col}) and ({col}, {row}); "
            "list one triangle, or declare it general"
        )


def write(matrix: Labelled, path: str, temporary: str) -> Writing:
    from scipy.io import mmwrite
    from scipy.sparse import coo_array

    layout = matrix.expr.layout
    # Readers take every number as a double, so a float32 is spelled as the double that equals it.
    dtype = np.dtype({"f": "float64", "c": "complex128"}.get(layout.dtype.kind, "int64"))
    dtype = layout.dtype if layout.dtype == np.uint64 else dtype
    if not np.can_cast(layout.dtype, dtype):
        raise files.unwritable(path, f"{layout.dtype} would lose digits; write .npy")
    counts = []
    # The header has the number of entries, which is known only once they are all written.
    with files.scratch(temporary) as body:

        def take(band: Any, top: int) -> None:
            band = band.astype(dtype, copy=False)
            counts.append(band.size)
            if not band.size:
                return
            if layout.sparse:
                band = band.tocoo()
                places = band.row.astype(np.int64) + top, band.col
                band = coo_array((band.data, places), shape=layout.shape)
            text = io.BytesIO()
            mmwrite(text, band if layout.sparse else band.T, symmetry="general")
            text.seek(0)
            while text.readline().startswith(b"%"):
                continue
            shutil.copyfileobj(text, body)

        yield from in_bands(matrix.expr.viewed(0 if layout.sparse else TRANSPOSED), take)
        form = "coordinate" if layout.sparse else "array"
        size = " ".join(map(str, (*layout.shape, sum(counts))[: 2 + layout.sparse]))
        banner = f"%%MatrixMarket matrix {form} {matrix_market_text.field_of(dtype)} general"
        body.seek(0)
        with files.created(path, temporary) as stream:
            stream.write(f"{banner}\n{size}\n".encode())
            shutil.copyfileobj(body, stream, 1 << 20)
