"""Reading a Zarr array on the nodes, as it was at the call."""

from __future__ import annotations

import asyncio
import os
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import product
from typing import Any

import numpy as np

from madlinq.errors import InputError
from madlinq.io import files, fingerprints, remote, sources, urls
from madlinq.io.arrays import Reader
from madlinq.io.remote import Version
from madlinq.ops.blocks import Dense
from madlinq.plan.tiling import as_plane


def metadata_of(path: str) -> str | None:
    return next(filter(sources.is_file, (f"{path}/{x}" for x in ("zarr.json", ".zarray"))), None)


def library() -> Any:
    try:
        import zarr
    except ImportError:
        zarr = None  # type: ignore[assignment]
    if zarr is None or zarr.__version__.startswith("2."):
        raise InputError(".zarr needs Zarr 3, here and on each node: pip install 'madlinq[zarr]'")
    return zarr


def store(path: str, versions: dict[str, Version] | None = None) -> Any:
    """What is there now. At a URL it may be these ``versions`` of its objects, and no others."""
    if urls.is_url(path):
        return _remote_store()(path, versions)
    return library().storage.LocalStore(path, read_only=True)


@cache
def _remote_store() -> Any:
    base: Any = library().storage.MemoryStore

    class Objects(base):  # type: ignore[misc]
        def __init__(self, url: str, versions: dict[str, Version] | None) -> None:
            super().__init__(read_only=True)
            self._url, self._versions = url, versions

        async def get(self, key: str, prototype: Any = None, byte_range: Any = None) -> Any:
            data = await asyncio.to_thread(self._get, key, byte_range)
            kind = (prototype or library().core.buffer.default_buffer_prototype()).buffer
            return None if data is None else kind.from_array_like(data)

        def _get(self, key: str, span: Any) -> Dense | None:
            url, known = f"{self._url}/{key}", self._versions
            if not (version := remote.version_if_any(url) if known is None else known.get(key)):
                return None
            start = getattr(span, "start", getattr(span, "offset", 0))
            start = max(start, version.size - getattr(span, "suffix", version.size))
            end = min(getattr(span, "end", version.size), version.size)
            data = np.empty(max(0, end - start), np.uint8)
            with sources.opened(url, version) as source:
                source.fill([(data.data, start)])
            return data

        async def exists(self, key: str) -> bool:
            return await self.get(key) is not None

        async def list_dir(self, prefix: str) -> AsyncIterator[str]:
            if urls.is_web(self._url):
                raise ValueError("a web server does not list a group; name an array with key=")
            for name in await asyncio.to_thread(
                remote.children, f"{self._url}/{prefix}".rstrip("/")
            ):
                yield name

    return Objects


def reader(path: str, metadata: str) -> tuple[Any, Reader]:
    """The array whose ``metadata`` is in that file, and a reader that is held to it."""
    stamp: Any
    version = 3 if metadata.endswith("zarr.json") else 2
    if urls.is_url(path):
        before = remote.version(metadata)
        array = library().open_array(store(path), mode="r", zarr_format=version)
        stamp = _versions(path, array)
        if remote.version_if_any(metadata) != before:  # The list may be of two arrays.
            raise fingerprints.changed(path)
    else:
        stamp = fingerprints.stamp_of(metadata, _contents(path))
        fingerprints.settle(stamp)
        array = library().open_array(store(path), mode="r", zarr_format=version)
    bare = array.metadata.update_attributes({})  # Labels may make them long.
    return array, Chunks(path, stamp, as_plane(array.chunks), metadata, bare)


def _contents(path: str) -> Iterator[str]:
    for folder, _, names in os.walk(path, followlinks=True):
        yield folder
        yield from (os.path.join(folder, name) for name in names)


def _versions(url: str, array: Any) -> dict[str, Version]:
    if not urls.is_web(url):
        return remote.contents(url)
    keys = list(_keys(array, tuple(map(range, array.shape))))
    found = remote.together(remote.version_if_any, (f"{url}/{key}" for key in keys))
    return {key: version for key, version in zip(keys, found, strict=True) if version}


def _keys(array: Any, region: tuple[range, ...]) -> Iterator[str]:
    edges = zip(region, array.shards or array.chunks, strict=False)
    for index in product(*(range(x.start // n, (x.stop - 1) // n + 1) for x, n in edges)):
        yield array.metadata.encode_chunk_key(index)


@dataclass(frozen=True, eq=False)
class Chunks(Reader):
    stamp: fingerprints.Stamp | dict[str, Version]
    metadata: str
    description: Any

    def __getstate__(self) -> dict[str, Any]:
        return {name: x for name, x in vars(self).items() if name != "_array"}

    @cached_property
    def _array(self) -> Any:
        zarr, versions = library(), self.stamp if isinstance(self.stamp, dict) else None
        place = zarr.storage.StorePath(store(self.path, versions))
        return zarr.Array(zarr.AsyncArray(self.description, place))

    def within(self, rows: range) -> Reader:
        if not isinstance(versions := self.stamp, dict):
            return self
        keys = _keys(self._array, (rows,))
        return replace(self, stamp={key: versions[key] for key in keys if key in versions})

    def read(self, rows: range, cols: range) -> Dense:
        array = self._array
        with self._unchanged((rows, cols)):
            try:
                values = array[tuple(slice(x.start, x.stop) for x in (rows, cols))[: array.ndim]]
            except (OSError, MemoryError, InputError):
                raise
            except Exception as error:  # Each codec has its own errors.
                cause = f"a chunk near {(rows.start, cols.start)} is damaged ({error})"
                raise files.unreadable(self.path, cause) from None
        return np.asarray(values).reshape(len(rows), len(cols))

    @contextmanager
    def _unchanged(self, region: tuple[range, range]) -> Iterator[None]:
        if isinstance(self.stamp, dict):  # Each request is checked.
            with files.reading(self.path):
                yield
            return
        with fingerprints.reading_on_node(self.path, self.metadata, self.stamp):
            try:
                yield
            finally:
                for key in _keys(self._array, region):
                    _check_chunk(self.path, key, self.stamp)


def _check_chunk(path: str, key: str, stamp: fingerprints.Stamp) -> None:
    """A chunk that is absent stands for the fill value. Deleting one dates its folder."""
    name = key
    while True:
        try:
            status = fingerprints.status_of(os.path.join(path, name))
            break
        except FileNotFoundError:
            if not name:
                raise
            name = os.path.dirname(name)
    if stamp.predates(status):
        what = f"its chunk {key}" if name == key else f"the folder of its absent chunk {key}"
        raise fingerprints.changed(path, what)
    while name := os.path.dirname(name):  # Older chunks may have been moved in with it.
        if stamp.predates(fingerprints.status_of(os.path.join(path, name))):
            raise fingerprints.changed(path, f"its folder {name}")
