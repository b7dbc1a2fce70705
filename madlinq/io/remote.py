"""Objects behind URLs, through fsspec. Each process finds its own credentials."""

from __future__ import annotations

import errno
import fnmatch
import glob
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import datetime
from itertools import product
from typing import Any, NamedTuple, TypeVar

from madlinq.errors import InputError
from madlinq.io import files, urls
from madlinq.io.fingerprints import changed

T = TypeVar("T")
U = TypeVar("U")

PAUSES_S = (0.1, 0.2, 0.4, 0.8, 1.6, 3.2)
"""Before each retry, of what the file system's own library does not retry."""

_AT_ONCE = 8
_EXTRAS = {"s3": "s3", "s3a": "s3", "gs": "gcs", "gcs": "gcs", "az": "azure", "abfs": "azure"}
_TAGS = ("generation", "ETag", "etag", "Last-Modified", "mtime", "modify", "created")


class Version(NamedTuple):
    size: int
    tag: str
    """Whatever the store changes when the object does."""

    @classmethod
    def of(cls, info: dict[str, Any]) -> Version:
        if info["size"] is None:
            raise OSError("its server does not tell its size; download it first")
        tag = next(filter(None, map(info.get, _TAGS)), "")
        tag = tag.timestamp() if isinstance(tag, datetime) else tag
        return cls(int(info["size"]), str(tag).strip('"'))


def located(url: str) -> tuple[Any, str]:
    """The file system, and the name that it has for the object."""
    scheme = url.partition("://")[0]
    try:
        import fsspec

        if scheme not in {*fsspec.available_protocols(), *fsspec.registry}:
            raise InputError(f"no file system is known for {scheme}://, as in {url}")
        system, name = fsspec.core.url_to_fs(urls.revealed(url))
    except ImportError as error:
        extra = _EXTRAS.get(scheme, "remote" if error.name == "fsspec" else None)
        advice = f"pip install 'madlinq[{extra}]'" if extra else error
        raise InputError(f"{scheme}:// needs a package, here and on each node: {advice}") from None
    return system, name


def _passes(error: Exception) -> bool:
    import aiohttp

    if isinstance(error, aiohttp.ClientResponseError):
        return error.status in (408, 429) or error.status >= 500
    broken = aiohttp.ClientPayloadError, aiohttp.ClientConnectionError
    return isinstance(error, (ConnectionError, TimeoutError, *broken))


def asked(url: str, request: Callable[[Any, str], T]) -> T:
    """``request(system, name)``, which must be idempotent. It fails by ``OSError``, in words
    that are safe to show."""
    pauses_s = iter(PAUSES_S)
    while True:
        try:
            return request(*located(url))
        except (InputError, MemoryError):
            raise
        except Exception as caught:  # Each library has its own errors.
            error: Any = caught
            if urls.is_web(url) and isinstance(error, FileNotFoundError) and error.__cause__:
                # fsspec takes any failure of a web server for a missing file.
                error = error if getattr(error.__cause__, "status", 0) == 404 else error.__cause__
        if not _passes(error) or (pause_s := next(pauses_s, None)) is None:
            break
        time.sleep(pause_s)
    if isinstance(error, FileNotFoundError):
        raise FileNotFoundError(errno.ENOENT, "no such object or bucket")
    cause = urls.scrubbed(str(getattr(error, "strerror", None) or error) or type(error).__name__)
    if isinstance(error, PermissionError):
        raise OSError(errno.EACCES, f"{cause}; check the credentials, here and on each node")
    raise OSError(errno.EIO, cause)


def together(work: Callable[[T], U], items: Iterable[T]) -> list[U]:
    """``map``, with several requests under way."""
    if len(items := list(items)) < 2:
        return list(map(work, items))
    with ThreadPoolExecutor(_AT_ONCE, "madlinq-remote") as pool:
        return list(pool.map(work, items))


def _info(system: Any, name: str) -> dict[str, Any]:
    system.invalidate_cache()
    return dict(system.info(name))


def version(url: str) -> Version:
    if (info := asked(url, _info))["type"] == "directory":
        raise IsADirectoryError(errno.EISDIR, "it is a folder")
    return Version.of(info)


def version_if_any(url: str) -> Version | None:
    with suppress(FileNotFoundError, IsADirectoryError):
        return version(url)
    return None


def contents(url: str) -> dict[str, Version]:
    """All the objects below a folder, by their names within it."""

    def listed(system: Any, name: str) -> dict[str, Version]:
        system.invalidate_cache()
        found = system.find(name, detail=True)
        return {
            key.removeprefix(f"{name}/"): Version.of(info)
            for key, info in found.items()
            if key.startswith(f"{name}/") and info["type"] != "directory" and key[-1] != "/"
        }

    with suppress(FileNotFoundError):
        return asked(url, listed)
    return {}


def children(url: str) -> list[str]:
    def listed(system: Any, name: str) -> list[str]:
        system.invalidate_cache()
        keys = (key.rstrip("/") for key in system.ls(name, detail=False))
        return [key.rpartition("/")[2] for key in keys if key != name]

    return asked(url, listed)


def parts(url: str) -> dict[str, Version]:
    """The object itself, or those that a folder or a pattern stands for."""
    if urls.is_web(url):
        return {url: version(url)}
    matches: dict[str, Any] = {}
    with suppress(FileNotFoundError):
        matches[url] = asked(url, _info)
    if not matches and glob.has_magic(url):
        root = url.removesuffix(located(url)[1])
        found = asked(url, lambda system, name: system.glob(name, detail=True))
        matches = {root + key: info for key, info in found.items() if _is_meant(key, url)}
    objects = {}
    for match, info in matches.items():
        if info["type"] != "directory":
            objects[match] = Version.of(info)
        elif not url.endswith("*"):
            inner = contents(match).items()
            objects |= {f"{match}/{key}": x for key, x in inner if not _is_hidden(key)}
    if objects.keys() != {url}:
        _refuse_logged(objects)
    return objects


def _is_meant(key: str, pattern: str) -> bool:
    """As on a disk, and unlike in fsspec, only a dot matches the dot that starts a name."""
    dotted = [part for part in pattern.split("/") if part.startswith(".")]
    hidden = (name for name in key.split("/") if name.startswith("."))
    return all(any(fnmatch.fnmatchcase(name, part) for part in dotted) for name in hidden)


def _is_hidden(key: str) -> bool:
    return any(name.startswith(("_", ".")) for name in key.split("/"))


def _refuse_logged(objects: Iterable[str]) -> None:
    """As for local folders, but it takes requests: folders such as ``day=3`` are passed over."""
    folders: set[str] = set()
    for url in objects:
        while not (url := url.rpartition("/")[0]).endswith("/") and url not in folders:
            folders.add(url)

    def check(pair: tuple[str, str]) -> None:
        folder, log = pair
        first, _, pattern = log.partition("/")
        with suppress(FileNotFoundError, PermissionError):  # Access may be to one prefix alone.
            is_there = asked(f"{folder}/{first}", _info)["type"] == "directory"
            if is_there and (not pattern or fnmatch.filter(children(f"{folder}/{first}"), pattern)):
                raise files.logged(folder, files.LOGS[log])

    plain = sorted(x for x in folders if "=" not in x.rpartition("/")[2])
    together(check, product(plain, files.LOGS))


def fetch(url: str, wanted: Version, buffer: memoryview, start: int) -> None:
    """Fill ``buffer`` from this version of the object, or raise."""

    def request(system: Any, name: str) -> str:
        if "s3" in system.protocol:  # Whose answer has the tag, which saves a second request.
            from fsspec.asyn import sync

            return str(sync(system.loop, _stream_s3, system, name, buffer, start))
        data = system.cat_file(name, start=start, end=start + len(buffer))
        if (found := Version.of(_info(system, name))) != wanted:
            raise changed(url)
        if len(data) != len(buffer):
            raise OSError("its server does not give ranges of bytes; download it first")
        buffer[:] = data
        return found.tag

    if start + len(buffer) > wanted.size:
        raise OSError("it ends early")
    try:
        same = not buffer or asked(url, request) == wanted.tag
    except OSError:
        if same := version_if_any(url) == wanted:
            raise
    if not same:
        raise changed(url)


async def _stream_s3(system: Any, name: str, buffer: memoryview, start: int) -> str:
    bucket, key, _ = system.split_path(name)
    span = f"bytes={start}-{start + len(buffer) - 1}"
    answer = await system._call_s3(
        "get_object", Bucket=bucket, Key=key, Range=span, **system.req_kw
    )
    try:
        if answer["ContentLength"] != len(buffer):
            raise OSError("its server gave other bytes than were asked for")
        try:
            while buffer and (data := await answer["Body"].read(len(buffer))):
                buffer[: len(data)] = data
                buffer = buffer[len(data) :]
        except Exception as error:
            raise ConnectionError(str(error)) from None
        if buffer:
            raise ConnectionError("the answer was cut short")
    finally:
        answer["Body"].close()
    return str(answer["ETag"]).strip('"')
