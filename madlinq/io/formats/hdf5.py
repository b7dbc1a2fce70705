"""HDF5 files, among them netCDF4, MATLAB 7.3 and AnnData's .h5ad."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from madlinq.io import files, groups, sources
from madlinq.io.arrays import Stored
from madlinq.io.formats import hdf5_storage
from madlinq.io.layouts import Labelled, Tiling
from madlinq.io.packing import Packing, text
from madlinq.ops.blocks import Dense

KEYWORDS = ("key",)

_FAILURES = OSError, ValueError, KeyError, RuntimeError
_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_OLDER = {
    b"MATLAB 5.0": "it is in a format of MATLAB before 7.3; save it with -v7.3",
    **dict.fromkeys(
        (b"CDF\x01", b"CDF\x02", b"CDF\x05"), "it is classic netCDF; convert it with nccopy -k nc4"
    ),
}
_MATLAB_NUMBERS = ("double", "single", "logical", "int8", "int16", "int32", "int64")
_NO_VARIABLE = "This is a netCDF dimension but not a netCDF variable"


def holds(path: str) -> bool:
    """By its first bytes, since people give such files all kinds of names."""
    with files.reading(path), sources.opened(path) as source:
        head = source.file.read(4096 + len(_SIGNATURE))
    marked = any(head.startswith(_SIGNATURE, at) for at in (0, 512, 1024, 2048, 4096))
    return marked or head.startswith(tuple(_OLDER))


def read(path: str, tiling: Tiling, key: str | None = None) -> Labelled:
    with files.reading(path, _FAILURES), sources.opened(path) as source:
        head = source.file.read(16)
        if cause := next((why for mark, why in _OLDER.items() if head.startswith(mark)), None):
            raise ValueError(cause)
        source.settle()
        with hdf5_storage.library().File(source.native, "r") as file:
            if file.mode != "r":  # What this process has written may not have reached it.
                raise ValueError("it is open for writing; close it first")
            return groups.read(_Tree(path, source, file), key, tiling)


class _Tree:
    def __init__(self, path: str, source: sources.Source, file: Any) -> None:
        self._path, self._source, self.root = path, source, file

    def walk(self) -> Iterator[tuple[str, Any]]:
        keys: list[str] = []
        self.root.visit(keys.append)
        for key in keys:
            # MATLAB keeps the contents of its cells there.
            if not key.startswith(("#refs#", "#subsystem#")):
                node = self.root[key]
                if text(node.attrs.get("CLASS")) != "DIMENSION_SCALE":
                    yield key, node

    def is_numeric(self, array: Any) -> bool:
        kind = text(array.attrs.get("MATLAB_class", "double")).removeprefix("u")
        return kind in _MATLAB_NUMBERS and hdf5_storage.numbers(array.dtype).kind in "biufc"

    def stored(self, array: Any) -> Stored:
        if array.file != self.root or array.is_virtual or array.external:
            raise ValueError(f"the values of {array.name!r} lie in other files; read those")
        if "pandas_type" in array.parent.attrs:
            raise ValueError("it is a table of pandas; use pandas.read_hdf, and from_frame")
        notes, dtype = array.attrs, hdf5_storage.numbers(array.dtype)
        if len(shape := array.shape) > 2:
            raise ValueError(f"{array.name!r} has the shape {shape}, and a matrix has 2 axes")
        if notes.get("MATLAB_empty"):
            raise ValueError(f"{array.name!r} is empty")
        reader = hdf5_storage.reader(self._path, self._source, array)
        if "MATLAB_class" not in notes:
            return Stored(self._path, shape, dtype, reader, Packing.of(notes, dtype))
        dtype = np.dtype(bool) if text(notes["MATLAB_class"]) == "logical" else dtype
        return Stored(self._path, shape[::-1], dtype, reader, transposed=len(shape) == 2)

    def labels(self, array: Any) -> list[Dense | None]:
        """netCDF's coordinates are HDF5's dimension scales."""
        scales = [axis[0] if len(axis) else None for axis in array.dims]
        return [
            None
            if scale is None or text(scale.attrs.get("NAME")).startswith(_NO_VARIABLE)
            else groups.coordinates(scale, length)
            for scale, length in zip(scales, array.shape, strict=True)
        ]
