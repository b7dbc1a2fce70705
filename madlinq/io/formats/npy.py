"""NumPy's .npy files, whose blocks the nodes read and write where they lie.

They use plain reads and writes: mapped pages would count against a node's memory limit, and a
full disk or a shortened file would kill the node with SIGBUS.
"""

from __future__ import annotations

import io
import math
import os
from bisect import bisect_left
from collections.abc import Callable, Iterable
from functools import partial
from itertools import accumulate, chain, pairwise, product
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy_format

from madlinq import mounts
from madlinq.io import files, fingerprints, sources, targets, urls
from madlinq.io.arrays import Contiguous, Stored, as_bytes, as_matrix, read_rows, runs, unchunked
from madlinq.io.layouts import Labelled, Tiling
from madlinq.io.streaming import Writing, block_writer, cut_into, stream
from madlinq.ops import blocks
from madlinq.ops.blocks import Dense
from madlinq.ops.programs.retiling import retile
from madlinq.ops.programs.sources import sent
from madlinq.plan.layout import Axis, Layout, filled_entries
from madlinq.plan.stage import Expr
from madlinq.plan.symbols import Origin

KEYWORDS = ()


def read(path: str, tiling: Tiling) -> Labelled:
    # NumPy evaluates the header, which can fail in many ways.
    with files.reading(path, Exception), sources.opened(path) as source:
        source.settle()
        shape, fortran, dtype = read_header(source.file)
        stamp, start = source.stamp, source.file.tell()
    need_bytes = start + math.prod(shape) * dtype.itemsize
    if stamp.size < need_bytes and not dtype.hasobject:
        raise files.unreadable(
            path, f"it is cut short: shape {shape} takes {need_bytes:,} bytes, not {stamp.size:,}"
        )
    layout = tiling.layout(path, shape, dtype)
    # A file in Fortran order holds the transpose in C order.
    fortran = fortran and len(shape) == 2
    held = shape[::-1] if fortran else shape
    reader = Contiguous(path, stamp, unchunked(path, held), start, dtype, held)
    array = Stored(path, shape, dtype, reader, transposed=fortran)
    if urls.is_url(path) or mounts.file_system(path) not in mounts.IN_MEMORY:
        return as_matrix(array, tiling)
    cut = _hashed(array, layout)  # Pages in memory are never clean, so no time shows a change.

    def anew(tiling: Tiling) -> Expr:
        other = tiling.layout(path, shape, dtype)
        again = _hashed(array, other)
        for region in _regions(layout):  # The new hashes must be of the old values.
            cut(*region)
        return sent(again, other)

    return Labelled(sent(cut, layout), len(shape), anew=anew)


def _regions(layout: Layout) -> Iterable[tuple[slice, ...]]:
    edges = (accumulate(chain(*axis.cuts), initial=0) for axis in (layout.rows, layout.cols))
    return product(*([slice(*ends) for ends in pairwise(each)] for each in edges))


def _hashed(array: Stored, layout: Layout) -> Callable[..., Dense]:
    """The client hashes each block now, and sends it later only if it is the same."""
    digests = {(i.start, j.start): blocks.digest(array.cut(i, j)) for i, j in _regions(layout)}

    def cut(rows: slice, cols: slice) -> Dense:
        block = array.cut(rows, cols)
        if blocks.digest(block) != digests[rows.start, cols.start]:
            raise fingerprints.changed(array.path)
        return block

    return cut


def read_header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    magic = file.read(npy_format.MAGIC_LEN)
    if magic[:-2] != npy_format.MAGIC_PREFIX:
        raise ValueError("it is not a .npy file" if magic else "it is empty")
    if magic[-2] not in (1, 2, 3):
        raise ValueError(f"it is in version {magic[-2]} of the .npy format, which is unknown")
    # Version 3 differs from 2 only in the encoding of field names, which no matrix has.
    parse = npy_format.read_array_header_1_0 if magic[-2] == 1 else npy_format.read_array_header_2_0
    try:
        return parse(file)
    except Exception as error:
        raise ValueError(f"its header is damaged ({str(error)[:100]})") from None


def header_of(shape: tuple[int, ...], dtype: np.dtype[Any]) -> bytes:
    notes = {"descr": dtype.str, "fortran_order": False, "shape": shape}
    npy_format.write_array_header_1_0(file := io.BytesIO(), notes)
    return file.getvalue()


def write(matrix: Labelled, path: str, temporary: str) -> Writing:
    expr, layout = matrix.expr, matrix.expr.layout
    files.check_room(temporary, filled_entries(layout) * layout.dtype.itemsize)
    with open(temporary, "wb") as file:
        start = file.write(header_of(layout.shape[: matrix.ndim], layout.dtype))
        file.truncate(start + layout.nbytes)  # What is never written reads as zeros.
    yield from stream(
        expr, write_npy, path=path, temporary=temporary, start=start, width=layout.shape[1]
    )


def _shares_pages(path: str) -> bool:
    """Whether a host may write back a whole page, with stale bytes where other hosts wrote."""
    return mounts.file_system(path) not in mounts.COHERENT


def _open_part(path: str, flags: int) -> int:
    """Linux's NFS client sends only the bytes given if the file is write-only and synchronous."""
    return os.open(path, os.O_WRONLY | os.O_CLOEXEC | (os.O_DSYNC if _shares_pages(path) else 0))


def _read_back(
    block: Dense, *, origin: Origin, path: str, temporary: str, start: int, width: int
) -> Dense:
    found = np.empty(block.shape, block.dtype)
    offset = start + (origin[0] * width + origin[1]) * block.itemsize
    with files.writing_on_node(path), sources.opened(temporary) as source:
        if _shares_pages(temporary) and hasattr(os, "posix_fadvise"):
            # What counts is what the server has, not what this host remembers writing.
            os.posix_fadvise(source.file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        read_rows(source, as_bytes(found), offset, width * block.itemsize)
    return found


@partial(block_writer, read_back=_read_back)
def write_npy(
    block: Dense, *, origin: Origin, path: str, temporary: str, start: int, width: int
) -> int:
    rows = as_bytes(np.ascontiguousarray(block))
    offset = start + (origin[0] * width + origin[1]) * block.itemsize
    with files.writing_on_node(path), open(temporary, "wb", 0, opener=_open_part) as file:
        for run, place in runs(rows, offset, width * block.itemsize):
            while run:
                count = os.pwrite(file.fileno(), run, place)
                run, place = run[count:], place + count
    return block.size


def store(matrix: Labelled, url: str, staging: str) -> Writing:
    """An object cannot be written in places. So nodes write runs, for the store to join."""
    layout = (expr := _in_parts(matrix.expr)).layout
    header = header_of(layout.shape[: matrix.ndim], layout.dtype)
    yield from stream(expr, write_part, url=url, staging=staging, header=header)
    keys = []
    zeros: dict[tuple[bytes, int], str] = {}  # One part stands for all empty ones of its size.
    for rows, cols in _regions(layout) if layout.nbytes else ():
        keys.append(_key(origin := (rows.start, cols.start)))
        tile = map(bisect_left, (layout.rows.starts, layout.cols.starts), origin)
        if layout.is_empty(*tile):
            size = (rows.stop - rows.start) * (cols.stop - cols.start) * layout.dtype.itemsize
            start = b"" if any(origin) else header
            keys[-1] = zeros.setdefault((start, size), keys[-1])
    if not keys:
        keys = [zeros.setdefault((header, 0), "header")]
    for (start, size), key in zeros.items():
        targets.put_part(url, staging, key, start + bytes(size))
    targets.join(staging, keys, url)


def _in_parts(expr: Expr) -> Expr:
    """The blocks are sliced first, or one step would hold all those that its band crosses."""
    rows, cols = _parts(layout := expr.layout)
    if layout.nbytes and layout.cols.blocks > 1:
        expr = cut_into(expr, rows, layout.cols)
    return retile(expr, rows, cols)


def _parts(layout: Layout) -> tuple[Axis, Axis]:
    """Bands of rows, or parts of one row, each large enough for the store."""
    (height, width), size = layout.shape, layout.dtype.itemsize
    least = -(-max(targets.PART_BYTES, layout.nbytes // (targets.MOST_PARTS - 1) + 1) // size)
    if not layout.nbytes:
        return layout.rows, layout.cols
    band, count = -(-least // width), max(1, width // least)
    lengths = ((width * (k + 1) // count - width * k // count,) for k in range(count))
    return Axis.regular(height, band, band), Axis.of(lengths)


def _key(origin: Origin) -> str:
    return f"{origin[0]}.{origin[1]}"


def _read_part(block: Dense, *, origin: Origin, url: str, staging: str, header: bytes) -> Dense:
    data = targets.get_part(url, staging, _key(origin))
    return np.frombuffer(data, block.dtype, offset=0 if any(origin) else len(header)).reshape(
        block.shape
    )


@partial(block_writer, read_back=_read_part)
def write_part(block: Dense, *, origin: Origin, url: str, staging: str, header: bytes) -> int:
    data = (b"" if any(origin) else header) + block.tobytes()
    targets.put_part(url, staging, _key(origin), data)
    return block.size
