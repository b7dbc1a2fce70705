"""Reading and writing by a path's suffix. Each module here that it names is a ``Format``."""

from __future__ import annotations

import importlib
import os
import re
from typing import Any, Protocol

import numpy as np

from madlinq.io import files, sources, targets, urls
from madlinq.io.files import Path, absolute
from madlinq.io.layouts import Labelled, Tiling
from madlinq.io.streaming import Writing
from madlinq.ops.programs.sources import upload
from madlinq.plan.layout import Axis
from madlinq.plan.stage import Expr, Iteration, Rounds, Stage


class Format(Protocol):
    """One that the nodes write also has ``store(matrix, url, staging)``. HDF5 is only read."""

    KEYWORDS: tuple[str, ...]

    def read(self, path: str, tiling: Tiling, **keywords: Any) -> Labelled: ...

    def write(self, matrix: Labelled, path: str, temporary: str) -> Writing: ...


# Modules by name, since most of them need Arrow, which takes long to import.
_FORMATS = {
    **dict.fromkeys((".mtx", ".mtx.gz"), "matrix_market"),
    ".npy": "npy",
    ".npz": "npz",
    ".zarr": "zarr",
    **dict.fromkeys((".csv", ".csv.gz", ".tsv", ".tsv.gz", ".parquet"), "tabular"),
}
_UNKNOWN = f"its name ends in none of {', '.join(_FORMATS)}"
_HDF5 = (".h5", ".hdf5", ".h5ad")
_INSIDE = re.compile(r"(.*?\.(?:h5|hdf5|h5ad|nc|mat|npz))/(.+)", re.IGNORECASE)


def _by_suffix(path: str) -> str | None:
    return next((name for end, name in _FORMATS.items() if path.lower().endswith(end)), None)


def _module(name: str) -> Format:
    return importlib.import_module(f"{__name__}.{name}")


def _found(path: str) -> str | None:
    """The format of what is there. An array inside a Zarr group has no suffix."""
    from madlinq.io.formats import hdf5, zarr

    name = _by_suffix(path)
    if name and urls.is_url(path):  # Looking would take several requests.
        return name
    if path.lower().endswith(_HDF5):
        return "hdf5"
    if not sources.is_file(path):
        return "zarr" if zarr.holds(path) else name
    return name or ("hdf5" if hdf5.holds(path) else None)


def _split(path: str) -> tuple[str, str | None]:
    """A path may go on inside a file, to name one of its arrays."""
    found = _INSIDE.fullmatch(path)
    return (found[1], found[2]) if found and sources.is_file(found[1]) else (path, None)


def holds_matrix(path: Path) -> bool:
    """Whether the format is one for matrices, where a table could also be a list of entries."""
    return _found(_split(absolute(path))[0]) not in (None, "tabular")


def read(path: Path, tiling: Tiling, dtype: Any = None, **keywords: Any) -> Labelled:
    """The matrix in a file, or in the part files of a table. Only tables heed ``dtype``.

    A file whose suffix names no format is taken for a table.
    """
    if not isinstance(key := keywords.get("key", ""), str):
        raise TypeError(f"key= is the name of an array, not {key!r}")
    path, inner = _split(absolute(path))
    if inner:
        keywords["key"] = f"{inner}/{key}".rstrip("/")
    name = _found(path)
    if name not in (None, "tabular") and not urls.is_url(path):
        files.check_source(path)
    form = _module(name or "tabular")
    if strange := [key for key in keywords if key not in form.KEYWORDS]:
        known = ", ".join(f"{key}=" for key in form.KEYWORDS)
        advice = f", whose format takes {known}" if known else ""
        raise TypeError(f"{strange[0]}= does not apply to {os.path.basename(path)}{advice}")
    if "dtype" in form.KEYWORDS:
        keywords["dtype"] = dtype
    if name in ("npy", "zarr"):  # The call reads none of their values.
        return form.read(path, tiling, **keywords)
    with sources.steady(path):
        return form.read(path, tiling, **keywords)


def check_target(path: Path) -> None:
    """Raise if it is plain already that a matrix cannot be written here."""
    _writable(absolute(path))
    targets.probe(absolute(path))


def _writable(path: str) -> str:
    """The format to write there. Zarr alone makes a folder."""
    from madlinq.io.formats import zarr

    if (name := _by_suffix(path)) is None:
        raise files.unwritable(path, _UNKNOWN)
    check = zarr.check_target if name == "zarr" else targets.check_file
    check(path)
    return name


def write(expr: Expr, ndim: int, path: Path, rows: Any = None, cols: Any = None) -> Expr:
    """An expression that writes the matrix, atomically, when it is computed. Its value is true.

    The labels ``rows`` and ``cols`` go into the formats that have a place for them.
    """
    target = absolute(path)
    form = _module(name := _writable(target))
    for labels in (rows, cols) if name in ("npz", "tabular") else ():
        mixed = labels is not None and labels.dtype == object and len(set(map(type, labels))) > 1
        if mixed and len(set(map(str, labels))) < len(set(labels)):
            raise files.unwritable(target, "as text, labels such as 1 and '1' would be the same")
    one = Axis.regular(1, 1, 1)
    done = upload(np.ones((1, 1), bool), one, one)

    def rounds(matrix: Expr) -> Rounds:
        labelled = Labelled(matrix, ndim, rows, cols)
        if urls.is_url(target) and (by_nodes := getattr(form, "store", None)):
            with targets.staged(target) as staging:
                yield from by_nodes(labelled, target, staging)
            return (done,)
        with targets.replacing(target, folder=name == "zarr") as temporary:
            yield from form.write(labelled, target, temporary)
            _writable(target)  # The job may have been long.
        return (done,)

    return Expr(Stage.unique(Iteration("write", rounds), [expr], [done.layout]))
