"""Keeping BLAS to one thread a call while the engine runs one call a core."""

import threading
from collections.abc import Callable
from typing import Any

# NumPy and SciPy may each bring a BLAS, and only those already loaded can be found.
import scipy.linalg  # noqa: F401
from threadpoolctl import LibController, ThreadpoolController

__all__ = ["single_threaded"]


class SingleThreaded:
    """A counted guard: every BLAS in the process has one thread while anybody holds it.

    The last release restores the counts that the first acquire found, so that a host program's own
    NumPy calls get all cores back. Any thread may release what another acquired.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders = 0
        self._libraries: list[tuple[LibController, Callable[[int], Any]]] | None = None
        self._former: list[int] = []

    def acquire(self) -> None:
        with self._lock:
            if self._libraries is None:  # The search takes milliseconds.
                found = ThreadpoolController().select(user_api="blas").lib_controllers
                self._libraries = [(library, _setter(library)) for library in found]
            if self._holders == 0:
                self._former = [library.num_threads for library, _ in self._libraries]
            # Every time, because under OpenMP the count belongs to the calling thread.
            for library, set_threads in self._libraries:
                if library.num_threads != 1:
                    set_threads(1)
            self._holders += 1

    def release(self) -> None:
        with self._lock:
            if self._holders == 0:
                raise RuntimeError("single_threaded was released more often than acquired")
            self._holders -= 1
            if self._holders == 0:
                for (_, set_threads), count in zip(
                    self._libraries or (), self._former, strict=True
                ):
                    if count != 1:
                        set_threads(count)


def _setter(library: LibController) -> Callable[[int], Any]:
    """threadpoolctl lets only the first thread that asks change OpenBLAS, and ignores the rest."""
    if library.internal_api == "openblas" and library.threading_layer != "openmp":
        for prefix in ("", "scipy_"):
            for suffix in ("", "64_", "_64"):
                name = f"{prefix}openblas_set_num_threads{suffix}"
                if hasattr(library.dynlib, name):
                    setter: Callable[[int], Any] = getattr(library.dynlib, name)
                    return setter
    fallback: Callable[[int], Any] = library.set_num_threads
    return fallback


single_threaded = SingleThreaded()
