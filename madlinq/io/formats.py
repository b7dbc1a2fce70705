"""Reading and writing by a path's suffix."""

from __future__ import annotations

import os
import pathlib
import stat
from typing import Protocol

import numpy as np

from madlinq.io import files, market, npy, zarr
from madlinq.io.files import Tiling
from madlinq.io.streaming import Writing
from madlinq.ops.sources import upload
from madlinq.plan.defaults import Size, choose_axes
from madlinq.plan.stage import Expr, Iteration, Rounds, Stage
from madlinq.plan.tiling import Axis

Path = str | os.PathLike[str]


class Format(Protocol):
    def read(self, path: str, tiling: Tiling) -> tuple[Expr, int]: ...

    def check_target(self, path: str) -> None: ...

    def write(self, expr: Expr, ndim: int, path: str, temporary: str) -> Writing: ...


_FORMATS: dict[str, Format] = {".mtx": market, ".mtx.gz": market, ".npy": npy, ".zarr": zarr}
_UNKNOWN = f"its name ends in none of {', '.join(_FORMATS)}"


def absolute(path: Path) -> str:
    """Nodes have working directories of their own, and the client's may change before a job."""
    # Not abspath, which cancels "link/.." without following the link.
    return str(pathlib.Path(os.path.expanduser(os.fsdecode(path))).absolute())


def _format(path: str) -> Format | None:
    return next((form for end, form in _FORMATS.items() if path.lower().endswith(end)), None)


def read(
    path: Path,
    tile: Size = None,
    block: Size = None,
    block_limit_bytes: int | None = None,
    shape: tuple[int, ...] | None = None,
) -> tuple[Expr, int]:
    """The matrix in a file, and its number of dimensions."""
    choose_axes((1, 1), np.dtype(float), tile, block)  # A bad size is not the file's fault.
    path = absolute(path)
    try:
        mode = os.stat(path).st_mode
    except (OSError, ValueError) as error:
        raise files.unreadable(path, error) from None
    # An array inside a Zarr group has no suffix.
    form = zarr if stat.S_ISDIR(mode) and zarr.holds_array(path) else _format(path)
    if form is None:
        raise files.unreadable(path, _UNKNOWN)
    return form.read(path, Tiling(tile, block, block_limit_bytes, shape))


def check_target(path: Path) -> Format:
    """Raise if it is plain already that a matrix cannot be written here."""
    path = absolute(path)
    if (form := _format(path)) is None:
        raise files.unwritable(path, _UNKNOWN)
    form.check_target(path)
    return form


def write(expr: Expr, ndim: int, path: Path) -> Expr:
    """An expression that writes the matrix, atomically, when it is computed. Its value is true."""
    target = absolute(path)
    form = check_target(target)
    one = Axis.regular(1, 1, 1)
    done = upload(np.ones((1, 1), bool), one, one)

    def rounds(matrix: Expr) -> Rounds:
        with files.replacing(target) as temporary:
            yield from form.write(matrix, ndim, target, temporary)
            form.check_target(target)  # The job may have been long.
        return (done,)

    return Expr(Stage.unique(Iteration("write", rounds), [expr], [done.layout]))
