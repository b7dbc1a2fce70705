"""Keeping BLAS to one thread a call while the engine runs one call a core."""

import ctypes
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from weakref import WeakSet

from threadpoolctl import LibController, ThreadpoolController

# NumPy and SciPy may each bring a BLAS, and only those already loaded can be found.
import madlinq.backend.capsules  # noqa: F401

__all__ = ["single_threaded"]

_Count = tuple[Callable[[], int], Callable[[int], Any]]
"""What gets one library's number of threads, and what sets it."""


class SingleThreaded:
    """A counted guard: every BLAS in the process has one thread while any thread holds it.

    The last release restores the counts that the first acquire found, so that a host program's own
    NumPy calls get all cores back. The counts follow from who holds it, so a thread may be
    interrupted at any point, provided that it is then dropped.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders: dict[threading.Thread, int] = {}
        self._lifts: dict[threading.Thread, int] = {}
        self._dropped: WeakSet[threading.Thread] = WeakSet()
        self._libraries: list[_Count] | None = None
        self._former: list[int] | None = None
        self._lifts_begun = 0
        self._own = threading.local()

    def acquire(self) -> None:
        thread = threading.current_thread()
        with self._lock:
            if thread not in self._dropped:
                self._holders[thread] = self._holders.get(thread, 0) + 1
                self._settle()  # Every time, because under OpenMP the count belongs to the thread.

    def release(self) -> None:
        thread = threading.current_thread()
        with self._lock:
            if thread in self._holders:
                self._holders[thread] -= 1
                if not self._holders[thread]:
                    del self._holders[thread]
                if not self._holders:
                    self._settle()
            elif thread not in self._dropped:
                raise RuntimeError("single_threaded was released more often than acquired")

    def drop(self, thread: threading.Thread) -> None:
        """End the holds and lift of a thread that may never do so, and ignore it from now on."""
        with self._lock:
            self._dropped.add(thread)
            self._holders.pop(thread, None)
            self._lifts.pop(thread, None)
            self._settle()

    @contextmanager
    def lifted(self, threads: int) -> Iterator[None]:
        """For a holder that has the cores to itself: give BLAS so many threads for a while."""
        thread = threading.current_thread()
        with self._lock:
            if thread not in self._dropped:
                self._lifts_begun += 1
                self._lifts[thread] = min(threads, os.cpu_count() or 1)
                self._settle()
        try:
            yield
        finally:
            with self._lock:
                if self._lifts.pop(thread, 0):
                    self._own.lifts = getattr(self._own, "lifts", 0) + 1
                    self._settle()

    def watch(self) -> Callable[[], bool]:
        """What tells whether another thread's lift has been in force since, and so changed bits.

        Only another engine in this process can do that.
        """
        with self._lock:
            ended = self._lifts_begun - len(self._lifts) - getattr(self._own, "lifts", 0)
        return lambda: self._lifts_begun - getattr(self._own, "lifts", 0) != ended

    def _settle(self) -> None:
        if self._libraries is None:  # The search takes milliseconds.
            found = ThreadpoolController().select(user_api="blas").lib_controllers
            self._libraries = [_count_of(library) for library in found]
        counts = [get() for get, _ in self._libraries]
        if self._former is None:
            self._former = counts
        held = [max(self._lifts.values(), default=1)] * len(counts)
        wanted = held if self._holders else self._former
        for (_, set_), count, due in zip(self._libraries, counts, wanted, strict=True):
            if count != due:
                set_(due)
        if not self._holders:
            self._former = None


def _count_of(library: LibController) -> _Count:
    """threadpoolctl lets only the first thread that asks change OpenBLAS, and ignores the rest.

    These calls come with every step, so they keep the GIL rather than invite a change of threads.
    """
    if library.internal_api == "openblas" and library.threading_layer != "openmp":
        for prefix in ("", "scipy_"):
            for suffix in ("", "64_", "_64"):
                get, set_ = (f"{prefix}openblas_{x}_num_threads{suffix}" for x in ("get", "set"))
                if hasattr(library.dynlib, set_):
                    return (
                        ctypes.PYFUNCTYPE(ctypes.c_int)((get, library.dynlib)),
                        ctypes.PYFUNCTYPE(None, ctypes.c_int)((set_, library.dynlib)),
                    )
    return library.get_num_threads, library.set_num_threads


single_threaded = SingleThreaded()
