"""Where spilled blocks lie: a private folder that is locked for as long as its node lives."""

from __future__ import annotations

import contextlib
import fcntl
import os
import shutil
import tempfile
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from madlinq import mounts
from madlinq.janitor import removed_if_killed


class Disk(Protocol):
    """Numbered files of raw bytes. Called from the disk threads; fails with ``OSError``."""

    @property
    def location(self) -> str: ...

    def write(self, file: int, buffers: Sequence[memoryview]) -> None: ...

    def read(self, file: int, buffers: Sequence[memoryview]) -> None:
        """Fill the buffers, as far as the file goes."""

    def delete(self, file: int) -> None: ...


class SpillFolder:
    """Made at the first spill, so that a node that never spills leaves no trace."""

    def __init__(self, parent: str | os.PathLike[str] | None) -> None:
        self._parent = spill_parent(parent)
        self._lock = threading.Lock()
        self._path: Path | None = None
        self._held = contextlib.ExitStack()
        self._closed = False
        sweep(self._parent)

    @property
    def location(self) -> str:
        return str(self._parent)

    def free_bytes(self) -> int:
        return shutil.disk_usage(self._parent).free

    def write(self, file: int, buffers: Sequence[memoryview]) -> None:
        with self._lock:
            handle = os.open(self._folder() / str(file), os.O_WRONLY | os.O_CREAT, 0o600)
        with open(handle, "wb") as stream:
            for buffer in buffers:
                stream.write(buffer)

    def read(self, file: int, buffers: Sequence[memoryview]) -> None:
        with open(self._file(file), "rb") as stream:
            for buffer in buffers:
                stream.readinto(buffer)

    def delete(self, file: int) -> None:
        self._file(file).unlink(missing_ok=True)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._abandon()

    def _file(self, file: int) -> Path:
        if self._path is None:
            raise FileNotFoundError("the spill folder is gone")
        return self._path / str(file)

    def _folder(self) -> Path:
        if self._closed:
            raise OSError("the node has stopped")
        # Another node may sweep a folder away before it is locked; a cleaner may, at any time.
        while self._path is None or not self._path.is_dir():
            self._abandon()
            self._parent.mkdir(parents=True, exist_ok=True)
            self._path = self._parent / f"{_prefix(self._parent)}{os.urandom(8).hex()}"
            self._held.enter_context(removed_if_killed(str(self._path)))
            self._path.mkdir(0o700)
            with contextlib.suppress(FileNotFoundError):
                handle = os.open(self._path, os.O_RDONLY)
                self._held.callback(os.close, handle)
                fcntl.flock(handle, fcntl.LOCK_EX)
        return self._path

    def _abandon(self) -> None:
        if self._path is not None:
            shutil.rmtree(self._path, ignore_errors=True)
        self._held.close()
        self._path = None


def _prefix(parent: Path) -> str:
    """How folders are named whose locks can be seen from here.

    On a network file system, a lock on a folder shows only in the same mount of the same kernel.
    """
    if mounts.file_system(parent) in mounts.LOCAL:
        return "madlinq-spill-local-"
    return f"madlinq-spill-{mounts.boot_id()}-{parent.stat().st_dev}-"


def spill_parent(given: str | os.PathLike[str] | None) -> Path:
    """The folder that spill folders go in. One that the user names must be usable."""
    if given is None:
        return Path(tempfile.gettempdir())
    parent = Path(given).expanduser().absolute()
    try:
        parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ValueError(f"cannot spill to {parent}: {error.strerror}") from None
    if not os.access(parent, os.W_OK | os.X_OK):
        raise ValueError(f"cannot spill to {parent}: it is not writable")
    return parent


def sweep(parent: Path) -> None:
    """Remove this user's spill folders whose nodes are known to be dead."""
    for folder in parent.glob("madlinq-spill-*"):
        with contextlib.suppress(OSError):
            handle = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
            try:
                mine = os.fstat(handle).st_uid == os.getuid()
                if mine and folder.name.startswith(_prefix(parent)):
                    fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    shutil.rmtree(folder)
            finally:
                os.close(handle)
