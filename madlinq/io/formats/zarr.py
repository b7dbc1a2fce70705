"""Zarr arrays and groups, whose chunks the nodes read and write."""

from __future__ import annotations

import os
import warnings
from contextlib import suppress
from typing import Any

import numpy as np

from madlinq.io import files, groups, remote, sources, targets, urls
from madlinq.io.arrays import Stored
from madlinq.io.formats import zarr_storage, zarr_writer
from madlinq.io.formats.zarr_storage import metadata_of
from madlinq.io.label_types import LABELS, restored
from madlinq.io.layouts import Labelled, Tiling
from madlinq.io.packing import Packing
from madlinq.ops.blocks import Dense

KEYWORDS = ("key",)

write, store = zarr_writer.write, zarr_writer.store


def holds(path: str) -> bool:
    return metadata_of(path) is not None or sources.is_file(f"{path}/.zgroup")


def _open(path: str) -> Any:
    zarr = zarr_storage.library()
    if not (metadata := metadata_of(path)) and not holds(path):
        raise ValueError("it is not a Zarr array")
    version = 3 if metadata and metadata.endswith("zarr.json") else 2  # Or Zarr asks for both.
    return zarr.open(zarr_storage.store(path), mode="r", zarr_format=version)


def read(path: str, tiling: Tiling, key: str | None = None) -> Labelled:
    with files.reading(path, Exception):  # Zarr raises whatever its parsing runs into.
        top, found, inner = path.partition(".zarr/")
        # A part of AnnData has its names at the top.
        if found and key is None and holds(top := top + ".zarr") and groups.is_anndata(_open(top)):
            path, key = top, inner
        return groups.read(_Hierarchy(path), key, tiling)


class _Hierarchy:
    def __init__(self, path: str) -> None:
        self._path, self.root = path, _open(path)
        self._held: dict[str, Any] = {}

    def walk(self) -> list[tuple[str, Any]]:
        with warnings.catch_warnings(action="ignore"):  # Of files that are no part of the group.
            return list(self.root.members(max_depth=None))

    def is_numeric(self, array: Any) -> bool:
        return array.dtype.kind in "biufc"

    def stored(self, array: Any) -> Stored:
        key, path = array.path, f"{self._path}/{array.path}".rstrip("/")
        if array.ndim > 2 or not self.is_numeric(array):
            which = f"{array.ndim} dimensions" if array.ndim > 2 else f"the type {array.dtype}"
            raise ValueError(f"it has {which}, and a matrix has numbers on at most 2 axes")
        array, reader = zarr_storage.reader(path, metadata_of(path) or path)
        self._held[key] = array
        # In Zarr's format 2, xarray keeps _FillValue as the array's own fill value.
        fill = array.metadata.fill_value if "_ARRAY_DIMENSIONS" in array.attrs else None
        packing = Packing.of(array.attrs, array.dtype, fill)
        return Stored(path, array.shape, array.dtype, reader, packing)

    def labels(self, array: Any) -> list[Dense | None]:
        folder = array.path.rpartition("/")[0]
        array = self._held[array.path]  # As it was when it was stamped.
        listed = map(_labels, map(array.attrs.get, LABELS), array.shape)
        own = [restored(labels, array.attrs, axis) for axis, labels in enumerate(listed)]
        names = array.attrs.get("_ARRAY_DIMENSIONS", getattr(array.metadata, "dimension_names", ()))
        return [
            self._coordinates(folder, name, length) if labels is None else labels
            for labels, name, length in zip(own, names or (None, None), array.shape, strict=False)
        ]

    def _coordinates(self, folder: str, name: str | None, length: int) -> Dense | None:
        """xarray keeps them beside the array, under the names of its dimensions."""
        if not name or groups.is_array(self.root):
            return None
        return groups.coordinates(self.root.get(f"{folder}/{name}".lstrip("/")), length)


def _labels(listed: Any, length: int) -> Dense | None:
    """An array that another program has resized may have labels that no longer fit."""
    if listed is None:
        return None
    if not isinstance(listed, list) or len(listed) != length:
        raise ValueError(f"its attributes have labels that do not fit an axis of length {length:,}")
    labels = np.array(listed, object)
    whole = listed and all(type(x) is int and abs(x) < 2**63 for x in listed)
    return np.array(listed) if whole else labels


def check_target(path: str) -> None:
    zarr_storage.library()
    if urls.is_url(path):
        targets.check_url(path)
        with targets.writing(path):
            taken = remote.version_if_any(path) is not None
            if not taken and all(map(zarr_writer.is_left_over, remote.contents(path))):
                return
    else:
        files.check_directory(path)
        if not os.path.exists(path) or (os.path.isdir(path) and not os.listdir(path)):
            return
    with suppress(Exception):
        if groups.is_array(_open(path)):
            return
    raise files.unwritable(path, "it exists, and is not a Zarr array to replace")
