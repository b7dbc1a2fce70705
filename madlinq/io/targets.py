"""Replacing what is at a path or a URL, all at once or not at all.

A store has no renames. So what is written goes to a hidden folder beside the target first, and
the store itself copies it into place.
"""

from __future__ import annotations

import glob
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from madlinq.io import files, remote, sources, urls
from madlinq.plan.tokenize import fresh_token

PART_BYTES = 5 << 20
"""S3 joins no smaller objects, but for the last."""
MOST_PARTS = 10_000

_OPEN = "open"  # While this object is there, the folder takes parts.
_MOST_JOINED = 32  # By Google's store.


def check_url(url: str) -> None:
    if urls.is_web(url):
        raise files.unwritable(url, "a web server can only be read")
    if glob.has_magic(url):
        raise files.unwritable(url, "its name has *, ? or [, which stand for patterns in a URL")
    remote.located(url)


def check_file(path: str) -> None:
    if not urls.is_url(path):
        files.check_file_target(path)
        return
    check_url(path)
    with writing(path), suppress(FileNotFoundError):
        try:
            remote.version(path)
        except IsADirectoryError:
            raise files.unwritable(path, "it exists, and is a folder") from None


def probe(path: str) -> None:
    """Only a write shows whether a store allows one."""
    if urls.is_url(path):
        with staged(path):
            pass


@contextmanager
def writing(url: str) -> Iterator[None]:
    try:
        yield
    except (FileNotFoundError, PermissionError) as error:
        raise files.unwritable(url, error) from None
    except OSError as error:
        raise files.failed(url, error) from None


@contextmanager
def replacing(path: str, folder: bool = False) -> Iterator[str]:
    """An empty local file or folder, which takes the place of ``path`` if all goes well."""
    if not urls.is_url(path):
        with files.replacing(path, folder) as temporary:
            yield temporary
        return
    temporary = os.path.join(tempfile.gettempdir(), f"madlinq-{fresh_token()}.tmp")
    with staged(path) as staging, files.removed(temporary):
        os.close(os.open(temporary, os.O_CREAT | os.O_EXCL, 0o600))
        yield temporary
        remote.asked(f"{staging}/0", lambda system, name: system.put_file(temporary, name))
        move(f"{staging}/0", path)


@contextmanager
def staged(url: str) -> Iterator[str]:
    """A hidden folder beside the target, which goes when the block ends."""
    staging = f"{url.rpartition('/')[0]}/.madlinq-{fresh_token()}.tmp"
    with writing(url):
        make_folder(staging)
        put(f"{staging}/{_OPEN}", b"")
        try:
            yield staging
        finally:
            with suppress(OSError):
                delete([f"{staging}/{_OPEN}"])
                remote.asked(staging, lambda system, name: system.rm(name, recursive=True))


def put_part(url: str, staging: str, key: str, data: Any) -> None:
    """A step that comes late, after the job has ended, takes its part back."""
    with writing(url):
        put(f"{staging}/{key}", data)
        if remote.version_if_any(f"{staging}/{_OPEN}") is None:
            delete([f"{staging}/{key}"])
            cause = "a node cannot see the temporary beside it; every node must use the same store"
            raise files.unwritable(url, cause)


def get_part(url: str, staging: str, key: str) -> bytes:
    with writing(url), sources.opened(f"{staging}/{key}") as source:
        return source.file.read(source.stamp.size)


def _is_flat(system: Any) -> bool:
    """Object stores have no folders and no renames. Theirs are the asynchronous libraries."""
    return bool(system.async_impl)


def make_folder(url: str) -> None:
    remote.asked(url, lambda system, name: _is_flat(system) or system.makedirs(name, exist_ok=True))


def put(url: str, data: Any) -> None:
    remote.asked(url, lambda system, name: system.pipe_file(name, data))


def delete(objects: Iterable[str]) -> None:
    def one(url: str) -> None:
        with suppress(FileNotFoundError):
            remote.asked(url, lambda system, name: system.rm_file(name))

    remote.together(one, objects)


def move(part: str, url: str) -> None:
    """Put a staged object in place, in one step."""
    old = remote.located(part)[1]
    remote.asked(
        url, lambda system, new: (system.cp_file if _is_flat(system) else system.mv)(old, new)
    )


def join(staging: str, keys: Sequence[str], url: str) -> None:
    """Put staged objects in place as one, in one step."""
    system = remote.located(url)[0]
    most = _MOST_JOINED if hasattr(system, "merge") and "s3" not in system.protocol else MOST_PARTS
    parts = [f"{staging}/{key}" for key in keys]

    def joined(run: Sequence[str], whole: str | None = None) -> str:
        whole = whole or f"{staging}/{fresh_token()}"
        names = [remote.located(part)[1] for part in run]
        remote.asked(whole, lambda system, name: _merge(system, name, names))
        return whole

    while len(parts) > most:
        parts = remote.together(joined, (parts[k : k + most] for k in range(0, len(parts), most)))
    if len(parts) > 1 and hasattr(system, "merge"):
        joined(parts, url)
    else:
        move(joined(parts) if len(parts) > 1 else parts[0], url)


def _merge(system: Any, name: str, parts: Sequence[str]) -> None:
    """S3 and Google join objects themselves. Elsewhere the bytes pass through this process."""
    if hasattr(system, "merge"):
        system.merge(name, parts)
        return
    with system.open(name, "wb") as whole:
        for part in parts:
            with system.open(part, "rb") as file:
                shutil.copyfileobj(file, whole, PART_BYTES)
