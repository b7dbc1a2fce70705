"""Keeping BLAS to one thread a call while the engine runs one call a core."""

import ctypes
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from threadpoolctl import LibController, ThreadpoolController

# NumPy and SciPy may each bring a BLAS, and only those already loaded can be found.
import madlinq.backend.capsules  # noqa: F401

__all__ = ["single_threaded"]


class _Count(NamedTuple):
    """One library's number of threads."""

    get: Callable[[], int]
    set: Callable[[int], Any]


class SingleThreaded:
    """A counted guard: every BLAS in the process has one thread while anybody holds it.

    The last release restores the counts that the first acquire found, so that a host program's own
    NumPy calls get all cores back. Any thread may release what another acquired.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders = 0
        self._libraries: list[_Count] | None = None
        self._former: list[int] = []
        self._lifts_begun = self._lifts_ended = 0
        self._own = threading.local()

    def acquire(self) -> None:
        with self._lock:
            if self._libraries is None:  # The search takes milliseconds.
                found = ThreadpoolController().select(user_api="blas").lib_controllers
                self._libraries = [_count_of(library) for library in found]
            # Every time, because under OpenMP the count belongs to the calling thread.
            counts = [library.get() for library in self._libraries]
            if self._holders == 0:
                self._former = counts
            for library, count in zip(self._libraries, counts, strict=True):
                if count != 1 and self._lifts_begun == self._lifts_ended:
                    library.set(1)
            self._holders += 1

    def release(self) -> None:
        with self._lock:
            if self._holders == 0:
                raise RuntimeError("single_threaded was released more often than acquired")
            self._holders -= 1
            if self._holders == 0:
                for library, count in zip(self._libraries or (), self._former, strict=True):
                    if count != 1:
                        library.set(count)

    @contextmanager
    def lifted(self, threads: int) -> Iterator[None]:
        """For a holder that has the cores to itself: give BLAS so many threads for a while."""
        with self._lock:
            self._lifts_begun += 1
            self._set_all(min(threads, os.cpu_count() or 1))
        try:
            yield
        finally:
            with self._lock:
                self._lifts_ended += 1
                self._own.lifts = getattr(self._own, "lifts", 0) + 1
                if self._lifts_begun == self._lifts_ended:
                    self._set_all(1)

    def watch(self) -> Callable[[], bool]:
        """What tells whether another thread's lift has been in force since, and so changed bits.

        Only another engine in this process can do that.
        """
        ended = self._lifts_ended - getattr(self._own, "lifts", 0)
        return lambda: self._lifts_begun - getattr(self._own, "lifts", 0) != ended

    def _set_all(self, count: int) -> None:
        for library in self._libraries or ():
            library.set(count)


def _count_of(library: LibController) -> _Count:
    """threadpoolctl lets only the first thread that asks change OpenBLAS, and ignores the rest.

    These calls come with every step, so they keep the GIL rather than invite a change of threads.
    """
    if library.internal_api == "openblas" and library.threading_layer != "openmp":
        for prefix in ("", "scipy_"):
            for suffix in ("", "64_", "_64"):
                get, set_ = (f"{prefix}openblas_{x}_num_threads{suffix}" for x in ("get", "set"))
                if hasattr(library.dynlib, set_):
                    return _Count(
                        ctypes.PYFUNCTYPE(ctypes.c_int)((get, library.dynlib)),
                        ctypes.PYFUNCTYPE(None, ctypes.c_int)((set_, library.dynlib)),
                    )
    return _Count(library.get_num_threads, library.set_num_threads)


single_threaded = SingleThreaded()
