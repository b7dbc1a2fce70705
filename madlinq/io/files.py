"""What the formats share: naming a failure's cause, finding parts, replacing atomically."""

from __future__ import annotations

import errno
import glob
import gzip
import logging
import os
import pathlib
import re
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import IO, Any
from urllib.parse import unquote

from madlinq.backend import exchange
from madlinq.errors import InputError
from madlinq.io import permissions, urls
from madlinq.janitor import removed_if_killed, restored_if_killed
from madlinq.plan.tokenize import fresh_token

Path = str | os.PathLike[str]

LOG = logging.getLogger("madlinq.io")
"""Gets a line that says how each table was read."""

SHARED = "every node must see the same file system at this path"

LOGS = {"_delta_log": "Delta Lake", ".hoodie": "Hudi", "metadata/*.metadata.json": "Iceberg"}


def unreadable(path: str, cause: object) -> InputError:
    return InputError(f"cannot read {path}: {getattr(cause, 'strerror', None) or cause}")


@contextmanager
def reading(path: str, errors: Any = OSError) -> Iterator[None]:
    """Any of these ``errors`` means that ``path`` cannot be read, and gives the cause."""
    try:
        yield
    except InputError:
        raise
    except errors as error:
        raise unreadable(path, error) from None


def unwritable(path: str, cause: object) -> InputError:
    return InputError(f"cannot write {path}: {getattr(cause, 'strerror', None) or cause}")


def absolute(path: Path) -> str:
    """Nodes have working directories of their own, and the client's may change before a job.

    A URL loses its secrets here, before anything can show them.
    """
    name = os.fsdecode(path)
    if not name:  # Such as an unset variable, which would stand for the whole working directory.
        raise InputError("the path is empty")
    if name.startswith("file://"):
        name = unquote(name.removeprefix("file://").removeprefix("localhost"))
    if urls.is_url(name):
        return urls.public(name)
    # Not abspath, which cancels "link/.." without following the link.
    return str(pathlib.Path(os.path.expanduser(name)).absolute())


def check_source(path: str) -> None:
    with reading(path, (OSError, ValueError)):
        mode = os.stat(path).st_mode
    if not (stat.S_ISREG(mode) or stat.S_ISDIR(mode)):
        raise unreadable(path, "it is a pipe or a device, which cannot be read twice")


def part_files(path: str) -> list[str]:
    """The file itself, or those that a directory or a pattern stands for, in natural order."""
    if os.path.lexists(path) or not glob.has_magic(path):
        matches = [path]
    else:
        # Spark's tables are directories with names such as a.parquet, but * means only files.
        matches = glob.glob(path, recursive=True)
        matches = [name for name in matches if not (path.endswith("*") and os.path.isdir(name))]
    visited: set[str] = set()
    found = {file for name in sorted(matches) for file in _files(name, visited)}
    if not found:
        raise unreadable(path, "no file is there")
    if found != {path}:
        _refuse_logged(found)
    return sorted(found, key=natural)


def _refuse_logged(parts: set[str]) -> None:
    """A table with a log keeps the files of its earlier versions, deleted rows and all."""
    for folder in sorted({above for part in parts for above in pathlib.Path(part).parents}):
        for log, kind in LOGS.items():
            if glob.glob(log, root_dir=folder):
                raise logged(str(folder), kind)


def logged(folder: str, kind: str) -> InputError:
    cause = f"it is a table of {kind}, whose log says which of its files still count"
    return unreadable(folder, f"{cause}; export it to plain Parquet first")


def _files(path: str, visited: set[str]) -> Iterator[str]:
    """Links are followed, but a directory that is reached in two ways counts once."""
    check_source(path)
    if not os.path.isdir(path):
        yield path
    elif (real := os.path.realpath(path)) not in visited:
        visited.add(real)
        with reading(path):
            names = sorted(os.listdir(path))
        for name in names:
            if not name.startswith(("_", ".")):  # Spark's _SUCCESS and checksums.
                yield from _files(os.path.join(path, name), visited)


def natural(path: str) -> list[Any]:
    """So that part 10 comes after part 9."""
    return [int(part) if k % 2 else part for k, part in enumerate(re.split("([0-9]+)", path))]


@contextmanager
def writing_on_node(path: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise unwritable(path, f"a node cannot see the temporary beside it; {SHARED}") from None
    except OSError as error:
        raise failed(path, error) from None


def failed(path: str, error: OSError) -> OSError:
    return OSError(error.errno, f"cannot write {path}: {error.strerror or error}")


def check_directory(path: str) -> None:
    """Raise unless a file can be made beside ``path``, and may take its place."""
    directory = os.path.dirname(os.path.realpath(path))
    if not os.path.isdir(directory):
        raise unwritable(path, f"there is no directory {directory}")
    if not os.access(directory, os.W_OK | os.X_OK):
        raise unwritable(path, f"the directory {directory} is not writeable")
    if os.path.exists(path) and not os.access(path, os.W_OK):  # A rename would not mind.
        raise unwritable(path, "it is read-only")


def check_file_target(path: str) -> None:
    check_directory(path)
    if os.path.exists(path) and not os.path.isfile(path):
        raise unwritable(path, "it exists, and is not a regular file")


def check_room(path: str, need_bytes: int) -> None:
    usage = shutil.disk_usage(os.path.dirname(path))
    if usage.total and usage.free < need_bytes:  # Some network file systems report no size.
        raise OSError(
            errno.ENOSPC, f"it takes {need_bytes:,} bytes, and the disk has {usage.free:,} free"
        )


@contextmanager
def removed(temporary: str) -> Iterator[None]:
    """Whatever gets this name goes when the block ends, or the process does."""
    with removed_if_killed(temporary, temporary + "~"):
        try:
            yield
        finally:
            remove(temporary)


def create(new: str, old: str, folder: bool = False) -> None:
    """Make an empty file or folder for its owner to fill, and never more open than ``old``."""
    own, replaces = 0o700 if folder else 0o600, os.path.exists(old)
    mode = own if replaces else 0o777 if folder else 0o666
    if folder:
        os.mkdir(new, mode)
    else:
        os.close(os.open(new, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode))
    if replaces:
        permissions.copy(old, new, own)  # Already, since nodes may run as another user.
    elif (mode := stat.S_IMODE(os.stat(new).st_mode)) & own != own:
        os.chmod(new, mode | own)


@contextmanager
def replacing(path: str, folder: bool = False) -> Iterator[str]:
    """An empty file or folder, which takes the place of ``path`` if all goes well."""
    target = os.path.realpath(path)  # Writing through a link keeps the link.
    directory, name = os.path.split(target)
    temporary = os.path.join(directory, f".{name[:40]}.{fresh_token()}.tmp")
    try:
        with removed(temporary):
            create(temporary, target, folder)
            yield temporary
            sync(temporary)
            with suppress(FileNotFoundError):
                permissions.copy(target, temporary)
            if folder and os.path.isdir(target):
                _exchange(temporary, target)
            else:
                os.replace(temporary, target)
            with suppress(OSError):  # It is in place; not every file system syncs a directory.
                sync(directory)
    except OSError as error:
        raise failed(path, error) from None


@contextmanager
def created(path: str, temporary: str) -> Iterator[Any]:
    """The temporary, open for writing: through gzip, if ``path`` ends in ``.gz``."""
    with open(temporary, "wb") as file:
        packed = path.lower().endswith(".gz")
        with gzip.GzipFile("", "wb", 6, file, mtime=0) if packed else nullcontext(file) as stream:
            yield stream


def scratch(temporary: str) -> IO[bytes]:
    """A nameless file on the disk that is being written to."""
    return tempfile.TemporaryFile(dir=os.path.dirname(temporary))


def sync(path: str) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def remove(path: str) -> None:
    with suppress(OSError):
        if not os.path.isdir(path):
            os.unlink(path)
            return
        # Under another name, steps that are still running cannot add to it.
        os.rename(path, path + "~")
        shutil.rmtree(path + "~", ignore_errors=True)


def _exchange(new: str, old: str) -> None:
    """Swap two directories, since a rename cannot replace one that has files."""
    if exchange.swapped(new, old):
        return
    aside = new + ".old"
    with restored_if_killed(aside, old):
        os.rename(old, aside)
        try:
            os.rename(new, old)
        except BaseException:
            os.rename(aside, old)
            raise
        os.rename(aside, new)
