"""Archives of arrays: NumPy's ``savez``, and the sparse matrices of SciPy's ``save_npz``.

The client unpacks them as streams, since a compressed array has no places to seek to.
"""

from __future__ import annotations

import math
import shutil
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from typing import IO, Any

import numpy as np

from madlinq.io import compressed, files, sources
from madlinq.io.formats import npy
from madlinq.io.label_types import LABELS, typed
from madlinq.io.layouts import Labelled, Tiling
from madlinq.io.pieces import Piece, end_to_end, piece_bytes
from madlinq.io.streaming import Writing, in_bands
from madlinq.io.triples import Triples, assemble
from madlinq.ops.blocks import Dense, Sparse
from madlinq.ops.programs.sources import upload
from madlinq.ops.sparse.storage import index_type

KEYWORDS = ("key",)

_MOST_PACKED = 1100  # Deflate shrinks nothing further.


class _Member:
    """One array of an archive, open at its first entry."""

    def __init__(self, archive: zipfile.ZipFile, key: str) -> None:
        info = archive.getinfo(key + ".npy")
        self._file: Any = archive.open(info)
        self.shape, self.fortran, self.dtype = npy.read_header(self._file)
        self.size = math.prod(self.shape)
        if self.dtype.hasobject:
            raise ValueError(f"its array {key!r} holds Python objects, which are not read")
        most_bytes = info.file_size
        if info.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            most_bytes = min(most_bytes, _MOST_PACKED * info.compress_size)
        if min(self.shape, default=0) < 0 or self.size * self.dtype.itemsize > most_bytes:
            raise ValueError(f"its array {key!r} is cut short of the shape {self.shape}")

    def take(self, count: int) -> Dense:
        values = np.frombuffer(self._file.read(count * self.dtype.itemsize), self.dtype, count)
        return values.astype(self.dtype.newbyteorder("="), copy=False)

    def runs(self, count: int) -> Iterator[Dense]:
        """The last run is checked, with all the others, against the archive's checksum."""
        for start in range(0, self.size or 1, count):
            yield self.take(min(count, self.size - start))


def _whole(archive: zipfile.ZipFile, key: str) -> Dense:
    member = _Member(archive, key)
    return member.take(member.size)


def read(path: str, tiling: Tiling, key: str | None = None) -> Labelled:
    with files.reading(path, (OSError, ValueError, TypeError)), sources.opened(path) as source:
        try:
            with zipfile.ZipFile(source.file) as archive:
                return _read(path, archive, key, tiling)
        except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, RuntimeError) as error:
            raise ValueError(f"it is damaged, or is no .npz archive ({error})") from None


def _read(path: str, archive: zipfile.ZipFile, key: str | None, tiling: Tiling) -> Labelled:
    keys = [name[:-4] for name in archive.namelist() if name.endswith(".npy")]
    arrays = [name for name in keys if name not in LABELS]
    if key is None and {"format", "shape", "data"} <= set(keys):
        matrix = _sparse(path, archive, tiling)
    elif key in keys or (key is None and len(arrays) == 1):
        matrix = _dense(path, _Member(archive, key or arrays[0]), tiling)
    else:
        raise ValueError(f"it has the arrays {keys[:20]}; choose one with key=")
    rows, cols = (
        _labels(_whole(archive, name), length) if name in keys and key is None else None
        for name, length in zip(LABELS, matrix.expr.layout.shape, strict=True)
    )
    return replace(matrix, rows=rows, cols=cols)


def _labels(labels: Dense, length: int) -> Dense:
    if len(labels) != length:
        raise ValueError(f"it has {len(labels):,} labels for an axis of length {length:,}")
    return labels.astype(object) if labels.dtype.kind == "U" else labels


def _dense(path: str, member: _Member, tiling: Tiling) -> Labelled:
    layout = tiling.layout(path, member.shape, member.dtype)
    flat = end_to_end(member.runs(1 << 20), layout.dtype)
    array = flat.reshape(layout.shape, order="F" if member.fortran else "C")
    return Labelled(upload(array, layout.rows, layout.cols), len(member.shape))


def _sparse(path: str, archive: zipfile.ZipFile, tiling: Tiling) -> Labelled:
    form = _whole(archive, "format").astype(str).item()
    own = tuple(_whole(archive, "shape").tolist())
    if len(own) != 2:
        raise ValueError(f"its sparse array has the shape {own}, and a sparse matrix has 2 axes")
    data = _Member(archive, "data")
    shape = tiling.padded(path, own, data.dtype)
    count = piece_bytes(tiling.cluster) // 16

    def piece(i: Dense, j: Dense, values: Dense) -> Piece[Triples]:
        found = compressed.triples(own, i, j, values)
        return Piece(lambda: found, lambda _, why: files.unreadable(path, why))

    runs = _entries(path, archive, form, own, data, count)
    return assemble(path, (piece(*run) for run in runs), tiling, shape)


def _entries(
    path: str, archive: zipfile.ZipFile, form: str, shape: Any, data: _Member, count: int
) -> Iterator[tuple[Dense, Dense, Dense]]:
    if form == "coo" and "row.npy" in archive.namelist():
        rows, cols = (_Member(archive, key).runs(count) for key in ("row", "col"))
        yield from zip(rows, cols, data.runs(count), strict=True)
    elif form in ("csr", "csc"):
        starts = _whole(archive, "indptr")
        compressed.check_starts(starts, shape[form == "csc"], data.size)
        runs = zip(_Member(archive, "indices").runs(count), data.runs(count), strict=True)
        for k, (inner, values) in enumerate(runs):
            lengths = np.diff(starts.clip(k * count, k * count + len(values)))
            outer = np.repeat(np.arange(len(lengths)), lengths)
            yield (outer, inner, values) if form == "csr" else (inner, outer, values)
    else:
        from scipy.sparse import load_npz

        with sources.opened(path) as source:
            whole: Any = load_npz(source.file)
        listed = whole.tocoo()
        yield listed.row, listed.col, listed.data


def _begin(archive: zipfile.ZipFile, key: str, shape: Any, dtype: np.dtype[Any]) -> IO[bytes]:
    member = archive.open(key + ".npy", "w", force_zip64=True)
    member.write(npy.header_of(shape, dtype))
    return member


def _put(archive: zipfile.ZipFile, key: str, array: Dense) -> None:
    with _begin(archive, key, array.shape, array.dtype) as member:
        member.write(array.tobytes())


def write(matrix: Labelled, path: str, temporary: str) -> Writing:
    layout = matrix.expr.layout
    with zipfile.ZipFile(temporary, "w") as archive:
        if layout.sparse:
            yield from _write_sparse(matrix, archive, temporary)
        else:
            with _begin(archive, "arr_0", layout.shape[: matrix.ndim], layout.dtype) as member:
                yield from in_bands(matrix.expr, lambda band, _: member.write(band.tobytes()))
        for key, labels in zip(LABELS, (matrix.rows, matrix.cols), strict=True):
            if labels is not None:
                labels = typed(labels)
                if labels.dtype.kind in "OT":  # astype(str) refuses tuples.
                    text = [x.decode() if isinstance(x, bytes) else str(x) for x in labels]
                    labels = np.array(text, str)
                _put(archive, key, labels)


def _write_sparse(matrix: Labelled, archive: zipfile.ZipFile, temporary: str) -> Writing:
    """The arrays of CSR follow one another in the archive, so each waits in a file of its own."""
    layout = matrix.expr.layout
    index = index_type(layout.shape[1])
    dtypes = {"data": layout.dtype, "indices": np.dtype(index), "indptr": np.dtype(np.int64)}
    with ExitStack() as stack:
        parts = {key: stack.enter_context(files.scratch(temporary)) for key in dtypes}
        parts["indptr"].write(bytes(8))

        def take(band: Sparse, top: int) -> None:
            done = np.int64(parts["data"].tell() // layout.dtype.itemsize)
            arrays = band.data, band.indices, band.indptr[1:] + done
            for (key, dtype), array in zip(dtypes.items(), arrays, strict=True):
                parts[key].write(array.astype(dtype, copy=False).tobytes())

        yield from in_bands(matrix.expr, take)
        for key, dtype in dtypes.items():
            with _begin(archive, key, (parts[key].tell() // dtype.itemsize,), dtype) as member:
                parts[key].seek(0)
                shutil.copyfileobj(parts[key], member, 1 << 20)
    _put(archive, "format", np.array(b"csr"))
    _put(archive, "shape", np.array(layout.shape))
    _put(archive, "_is_array", np.array(True))
