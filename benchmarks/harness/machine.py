"""What the machine is, and how much of its memory a run takes."""

import contextlib
import os
import platform
import re
import resource
import subprocess
import sys
import threading
from dataclasses import dataclass
from importlib import import_module, metadata
from pathlib import Path
from typing import Self

import psutil
from threadpoolctl import threadpool_info

from benchmarks.harness.contest import Skipped

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def cpu_info(key: str) -> str:
    """One field of /proc/cpuinfo, or "" where there is none."""
    path = Path("/proc/cpuinfo")
    found = path.exists() and re.search(rf"^{key}\s*: (.*)$", path.read_text(), re.MULTILINE)
    return found[1] if found else ""


def hardware() -> str:
    """The hardware and the software versions."""
    vectors = [name for name in ("avx2", "avx512f") if name in cpu_info("flags").split()]
    versions = [f"Python {platform.python_version()}"]
    for package in ("madlinq", "numpy", "scipy", "dask"):
        with contextlib.suppress(metadata.PackageNotFoundError):
            versions.append(f"{package} {metadata.version(package)}")
    return (
        f"{CORES} cores of {cpu_info('model name') or platform.processor()} "
        f"({', '.join([platform.machine(), *vectors])}) with "
        f"{psutil.virtual_memory().total / 1e9:.0f} GB of memory; "
        f"{platform.system()}, {', '.join(versions)}; BLAS is {blas_names()}"
    )


def commit() -> str:
    found = subprocess.run(
        ["git", "rev-parse", "--short", "HEAD"], cwd=Path(__file__).parent, capture_output=True
    )
    return found.stdout.decode().strip()


def blas_names() -> str:
    """The libraries behind NumPy and SciPy, and which of their kernels they have chosen."""
    import_module("scipy.linalg")
    found = (info for info in threadpool_info() if info["user_api"] == "blas")
    names = {f"{info['internal_api']} {info.get('architecture', '')}".strip() for info in found}
    return ", ".join(sorted(names))


@dataclass(frozen=True)
class Footprint:
    """One process's resident memory at rest, and the kernel's record of its peak since it began."""

    pid: int
    idle_bytes: int
    peak_bytes: int

    @classmethod
    def at_rest(cls, pid: int) -> "Footprint":
        return cls(pid, _status_bytes(pid, "VmRSS"), _status_bytes(pid, "VmHWM"))

    def now(self) -> "Footprint":
        return Footprint(self.pid, self.idle_bytes, _status_bytes(self.pid, "VmHWM"))

    @property
    def growth_bytes(self) -> int:
        return self.peak_bytes - self.idle_bytes


def _status_bytes(pid: int, field: str) -> int:
    if sys.platform != "linux":
        raise Skipped("peak memory is read from Linux's /proc")
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return 1024 * int(dict(line.split(":", 1) for line in lines)[field].split()[0])


class PeakRss:
    """Watches the resident memory of this process and its descendants, summed, during a `with`.

    `growth_bytes` is the peak less what was resident on entry.
    """

    def __init__(self, interval_s: float = 0.02) -> None:
        self._interval_s = interval_s
        self._stop = threading.Event()
        self._sampler = threading.Thread(target=self._sample, daemon=True)
        self.idle_bytes = self.peak_bytes = 0

    @property
    def growth_bytes(self) -> int:
        return self.peak_bytes - self.idle_bytes

    def __enter__(self) -> Self:
        self.idle_bytes = self.peak_bytes = _resident_bytes()
        self._former_mark_bytes = _high_water_mark_bytes()
        self._sampler.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stop.set()
        self._sampler.join()
        self.peak_bytes = max(self.peak_bytes, _resident_bytes())
        # Sampling misses short peaks and those under the GIL. The kernel misses none of our own.
        if (mark_bytes := _high_water_mark_bytes()) > self._former_mark_bytes:
            self.peak_bytes = max(self.peak_bytes, mark_bytes)

    def _sample(self) -> None:
        while not self._stop.wait(self._interval_s):
            self.peak_bytes = max(self.peak_bytes, _resident_bytes())


def _resident_bytes() -> int:
    me, total = psutil.Process(), 0
    for process in [me, *me.children(recursive=True)]:
        with contextlib.suppress(psutil.NoSuchProcess):
            total += process.memory_info().rss
    return total


def _high_water_mark_bytes() -> int:
    unit_bytes = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit_bytes
