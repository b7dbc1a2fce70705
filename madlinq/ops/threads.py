"""Keeping BLAS to one thread a call while the engine runs one call a core."""

import threading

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
        self._libraries: list[LibController] | None = None
        self._former: list[tuple[LibController, int]] = []

    def acquire(self) -> None:
        with self._lock:
            if self._holders == 0:
                if self._libraries is None:  # the search takes milliseconds
                    self._libraries = ThreadpoolController().select(user_api="blas").lib_controllers
                self._former = [(library, library.num_threads) for library in self._libraries]
                for library in self._libraries:
                    library.set_num_threads(1)
            self._holders += 1

    def release(self) -> None:
        with self._lock:
            if self._holders == 0:
                raise RuntimeError("single_threaded was released more often than acquired")
            self._holders -= 1
            if self._holders == 0:
                for library, count in self._former:
                    library.set_num_threads(count)


single_threaded = SingleThreaded()
