"""NumPy's .npy files, whose blocks the nodes read and write where they lie.

They use plain reads and writes: mapped pages would count against a node's memory limit, and a
full disk or a shortened file would kill the node with SIGBUS.
"""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import accumulate, chain, pairwise, product
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy_format

from madlinq import mounts
from madlinq.io import files, fingerprints
from madlinq.io.fingerprints import Stamp
from madlinq.io.layouts import Labelled, Tiling
from madlinq.io.streaming import Writing, block_writer, filled_entries, stream
from madlinq.ops import blocks
from madlinq.ops.blocks import Dense
from madlinq.ops.operation import tile_op
from madlinq.ops.programs.sources import generate, sent
from madlinq.plan.stage import Expr
from madlinq.plan.symbols import Origin
from madlinq.plan.tiling import Layout
from madlinq.plan.tokenize import fresh_token

KEYWORDS = ()

_GAP_BYTES = 16 << 10  # Reading past a gap up to this size is cheaper than another system call.
_SCRATCH_BYTES = 256 << 10

check_target = files.check_file_target


def read(path: str, tiling: Tiling) -> Labelled:
    try:
        with open(path, "rb") as file:
            stamp = fingerprints.stamp_of(file.fileno())
            fingerprints.settle(stamp)
            # A store through a memory map moves the file's times only if its page was clean.
            with suppress(OSError):
                os.fsync(file.fileno())
            shape, fortran, dtype = read_header(file)
            start = file.tell()
    except Exception as error:  # NumPy evaluates the header, which can fail in many ways.
        raise files.unreadable(path, error) from None
    need_bytes = start + math.prod(shape) * dtype.itemsize
    if stamp.size < need_bytes and not dtype.hasobject:
        raise files.unreadable(
            path, f"it is cut short: shape {shape} takes {need_bytes:,} bytes, not {stamp.size:,}"
        )
    layout = tiling.layout(path, shape, dtype)
    params: dict[str, Any] = {
        "path": path,
        "stamp": stamp,
        "start": start,
        "stored": dtype.str,
        "fortran": fortran,
        "width": layout.shape[0 if fortran else 1],
        "source": fresh_token(),
    }
    if mounts.file_system(path) in mounts.IN_MEMORY:  # Whose pages are never clean.
        load = partial(read_npy.kernel, **params)
        cut = _hashed(path, layout, load)

        def anew(tiling: Tiling) -> Expr:
            other = tiling.layout(path, shape, dtype)
            recut = _hashed(path, other, load)
            for region in _regions(layout):  # The new hashes must be of the old values.
                cut(*region)
            return sent(recut, other)

        return Labelled(sent(cut, layout), len(shape), anew=anew)
    return Labelled(generate(read_npy, layout, **params), len(shape))


def _regions(layout: Layout) -> Iterable[tuple[slice, ...]]:
    edges = (accumulate(chain(*axis.cuts), initial=0) for axis in (layout.rows, layout.cols))
    return product(*([slice(*ends) for ends in pairwise(each)] for each in edges))


def _hashed(path: str, layout: Layout, load: Callable[..., Dense]) -> Callable[..., Dense]:
    """The client hashes each block now, and sends it later only if it is the same."""

    def block_at(rows: slice, cols: slice) -> Dense:
        shape = rows.stop - rows.start, cols.stop - cols.start
        like = np.broadcast_to(np.zeros((), layout.dtype), shape)
        return np.ascontiguousarray(load(like, origin=(rows.start, cols.start)))

    digests = {(i.start, j.start): blocks.digest(block_at(i, j)) for i, j in _regions(layout)}

    def cut(rows: slice, cols: slice) -> Dense:
        block = block_at(rows, cols)
        if blocks.digest(block) != digests[rows.start, cols.start]:
            raise fingerprints.changed(path)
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


@tile_op(pure=True, blockwise="elements", repeat="must not differ")
def read_npy(
    like: Dense,
    *,
    origin: Origin,
    path: str,
    stamp: Stamp,
    start: int,
    stored: str,
    fortran: bool,
    width: int,
    source: str,
) -> Dense:
    # A file in Fortran order holds the transpose in C order.
    shape, (row, col) = (like.shape[::-1], origin[::-1]) if fortran else (like.shape, origin)
    block = np.empty(shape, stored)
    with fingerprints.reading_on_node(path, path, stamp), open(path, "rb", buffering=0) as file:
        offset = start + (row * width + col) * block.itemsize
        _read_rows(file.fileno(), _as_bytes(block), offset, width * block.itemsize)
    if not block.dtype.isnative:
        block = block.byteswap(inplace=True).view(like.dtype)
    return block.T if fortran else block


def _as_bytes(block: Dense) -> Dense:
    return block.reshape(-1).view(np.uint8).reshape(len(block), -1)


def _runs(rows: Dense, offset: int, stride: int) -> Iterator[tuple[memoryview, int]]:
    """The parts of a block that are contiguous in the file, and where each starts."""
    data = rows.reshape(-1).data
    length = len(data) if rows.shape[1] == stride else rows.shape[1]
    for k in range(len(data) // length):
        yield data[k * length : (k + 1) * length], offset + k * stride


def _read_rows(descriptor: int, rows: Dense, offset: int, stride: int) -> None:
    length = rows.shape[1]
    together = _SCRATCH_BYTES // stride
    if together < 2 or not 0 < stride - length <= _GAP_BYTES:
        for run, place in _runs(rows, offset, stride):
            _fill(descriptor, run, place)
        return
    scratch = np.empty((together, stride), np.uint8)
    for first in range(0, len(rows), together):
        part = rows[first : first + together]
        span = scratch.reshape(-1).data[: (len(part) - 1) * stride + length]
        _fill(descriptor, span, offset + first * stride)
        part[:] = scratch[: len(part), :length]


def _fill(descriptor: int, buffer: memoryview, offset: int) -> None:
    while buffer:
        count = os.preadv(descriptor, [buffer], offset)
        if not count:
            raise OSError("it ends early")
        buffer, offset = buffer[count:], offset + count


def write(matrix: Labelled, path: str, temporary: str) -> Writing:
    expr, ndim = matrix.expr, matrix.ndim
    layout = expr.layout
    files.check_room(temporary, filled_entries(layout) * layout.dtype.itemsize)
    with open(temporary, "wb") as file:
        npy_format.write_array_header_1_0(
            file, {"descr": layout.dtype.str, "fortran_order": False, "shape": layout.shape[:ndim]}
        )
        start = file.tell()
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
    with files.writing_on_node(path), open(temporary, "rb", buffering=0) as file:
        if _shares_pages(temporary) and hasattr(os, "posix_fadvise"):
            # What counts is what the server has, not what this host remembers writing.
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        _read_rows(file.fileno(), _as_bytes(found), offset, width * block.itemsize)
    return found


@partial(block_writer, read_back=_read_back)
def write_npy(
    block: Dense, *, origin: Origin, path: str, temporary: str, start: int, width: int
) -> int:
    rows = _as_bytes(np.ascontiguousarray(block))
    offset = start + (origin[0] * width + origin[1]) * block.itemsize
    with files.writing_on_node(path), open(temporary, "wb", 0, opener=_open_part) as file:
        for run, place in _runs(rows, offset, width * block.itemsize):
            while run:
                count = os.pwrite(file.fileno(), run, place)
                run, place = run[count:], place + count
    return block.size
