"""Finding a matrix and its labels in a tree of named arrays, which is HDF5 or a Zarr group.

h5py and Zarr give their nodes one interface: ``attrs``, ``[name]``, and for arrays a ``shape``.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from itertools import islice
from typing import Any, Protocol

import numpy as np

from madlinq.io import arrays
from madlinq.io.arrays import Stored
from madlinq.io.layouts import Labelled, Tiling
from madlinq.io.packing import text
from madlinq.ops.blocks import Dense

_LISTED = 20
_AXES = {  # Of each part of AnnData, the tables that name its rows and its columns.
    "X": ("obs", "var"),
    "layers": ("obs", "var"),
    "obs": ("obs", None),
    "var": ("var", None),
    "obsm": ("obs", None),
    "varm": ("var", None),
    "obsp": ("obs", "obs"),
    "varp": ("var", "var"),
    "raw/X": ("obs", "raw/var"),
    "raw/varm": ("raw/var", None),
}


class Tree(Protocol):
    root: Any

    def walk(self) -> Iterable[tuple[str, Any]]:
        """Every node below the root, with its key."""

    def is_numeric(self, array: Any) -> bool: ...

    def stored(self, array: Any) -> Stored: ...

    def labels(self, array: Any) -> list[Dense | None]:
        """Of each axis, by the format's own conventions."""


def is_array(node: Any) -> bool:
    return getattr(node, "shape", None) is not None


def _sparse_form(node: Any) -> str | None:
    notes = node.attrs
    if "MATLAB_sparse" in notes:
        return "matlab"
    form = text(notes.get("encoding-type", notes.get("h5sparse_format"))).removesuffix("_matrix")
    return form if form in ("csr", "csc") else None


def is_anndata(root: Any) -> bool:
    if is_array(root):
        return False
    marked = text(root.attrs.get("encoding-type")) == "anndata"
    return marked or ("obs" in root and "var" in root and "_index" in root["obs"].attrs)


def read(tree: Tree, key: str | None, tiling: Tiling) -> Labelled:
    """Raises ``ValueError`` with the cause."""
    root = tree.root
    annotated = is_anndata(root)
    if key is None and (is_array(root) or _sparse_form(root)):
        key, node = "", root
    else:
        if key is None:
            key = "X" if annotated and "X" in root and _fits(tree, root["X"]) else _only(tree)
        key = key.strip("/")
        if is_array(root):
            raise ValueError("it is one array, so key= does not apply")
        if not key or key not in root:
            raise ValueError(f"it has no {key!r}; {_choices(_matrices(tree))}")
        if not _fits(tree, node := root[key]):
            raise ValueError(f"its {key!r} is no array of numbers; {_choices(_matrices(tree))}")
    if form := _sparse_form(node):
        matrix = _sparse(tree, node, form, tiling)
    else:
        matrix = arrays.as_matrix(tree.stored(node), tiling, *tree.labels(node)[:2])
    tables = _AXES.get(key) or _AXES.get(key.rpartition("/")[0])
    if not annotated or not tables:
        return matrix
    rows, cols = (None if table is None else _index(root[table]) for table in tables)
    for names, length in zip((rows, cols), matrix.expr.layout.shape, strict=True):
        if names is not None and len(names) != length:
            raise ValueError(f"it has {len(names):,} names for an axis of length {length:,}")
    return replace(matrix, rows=rows, cols=cols)


def _fits(tree: Tree, node: Any) -> bool:
    return tree.is_numeric(node) if is_array(node) else _sparse_form(node) is not None


def _matrices(tree: Tree) -> dict[str, tuple[int, ...] | None]:
    """The arrays of numbers that have the most claim to be meant. A sparse one has no shape."""
    found = {key: getattr(x, "shape", None) for key, x in tree.walk() if _fits(tree, x)}
    found = {key: x for key, x in sorted(found.items()) if key.rpartition("/")[0] not in found}
    # MATLAB gives its numbers two axes.
    wide = {key: x for key, x in found.items() if x is None or (len(x) > 1 and x != (1, 1))}
    return wide or found


def _only(tree: Tree) -> str:
    if len(found := _matrices(tree)) != 1:
        raise ValueError(_choices(found))
    return next(iter(found))


def _choices(found: dict[str, Any]) -> str:
    if not found:
        return "it holds no array of numbers"
    more = f" and {len(found) - _LISTED:,} more" * (len(found) > _LISTED)
    return f"choose with key= among {', '.join(map(repr, islice(found, _LISTED)))}{more}"


def _sparse(tree: Tree, node: Any, form: str, tiling: Tiling) -> Labelled:
    from madlinq.io import compressed  # It needs Arrow, which takes long to import.

    names = ("jc", "ir", "data") if form == "matlab" else ("indptr", "indices", "data")
    pointers = tree.stored(node[names[0]])
    if form == "matlab" and "data" not in node:  # MATLAB leaves out what is empty.
        indices = replace(pointers, shape=(0,))
        data = replace(indices, stored=np.dtype(float))
    else:
        indices, data = (tree.stored(node[name]) for name in names[1:])
    if len(pointers.shape) != 1:
        raise ValueError(f"its array {names[0]!r} is not a vector")
    starts = pointers.read(range(pointers.shape[0]))[:, 0]
    notes = node.attrs
    if form == "matlab":
        shape = [notes["MATLAB_sparse"], len(starts) - 1]
        if text(notes.get("MATLAB_class")) == "logical":
            data = replace(data, stored=np.dtype(bool))
    else:
        shape = notes["shape" if "shape" in notes else "h5sparse_shape"]
    height, width = (int(np.ravel(length)[0]) for length in shape)
    return compressed.read((height, width), form == "csr", starts, indices, data, tiling)


def _index(table: Any) -> Dense:
    """The names of the rows of one of AnnData's tables."""
    column = table[text(table.attrs["_index"])]
    if is_array(column):
        return as_labels(column)
    if "categories" in column:
        names = np.append(as_labels(column["categories"]).astype(object), "")  # For code -1.
        return np.asarray(names[column["codes"][...]])
    return as_labels(column["values"])


def as_labels(array: Any) -> Dense:
    values: Dense = np.asarray(array[...])
    if values.dtype.kind in "iuf":
        return values.astype(values.dtype.newbyteorder("="))
    return np.array(list(map(text, values.tolist())), object)


def coordinates(array: Any, length: int) -> Dense | None:
    """The labels in a variable that is named after a dimension, unless they need decoding."""
    if not is_array(array) or array.shape != (length,) or array.dtype.kind not in "iufOSUT":
        return None
    notes = array.attrs
    coded = (
        " since " in text(notes.get("units")) or "scale_factor" in notes or "add_offset" in notes
    )
    return None if coded else as_labels(array)
