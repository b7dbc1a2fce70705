"""How many threads and how much memory a node takes."""

import math
import mmap
import os
import re
from itertools import product
from pathlib import Path
from typing import NamedTuple

from madlinq.counts import count

_SAFE_SHARE = 0.6
"""The rest is for the user's own arrays, the interpreter, kernels' scratch and the page cache."""

HEADROOM_BYTES = 64 << 20
"""What a process needs beside its blocks to go on: for a thread, or a buffer of BLAS."""

_SIZE = re.compile(r"\s*(\d+\.?\d*|\.\d+)\s*(?:([kmgt])(i?))?b?\s*", re.IGNORECASE)


class NodeSize(NamedTuple):
    threads: int
    memory: int
    spill_dir: str | os.PathLike[str] | None


def parse_bytes(size: int | float | str) -> int:
    """A size such as ``"300MB"``, ``"1.5 GiB"`` or a number of bytes."""
    number = math.nan
    if isinstance(size, str):
        if match := _SIZE.fullmatch(size):
            power = " kmgt".index((match[2] or " ").lower())
            number = float(match[1]) * (1024 if match[3] else 1000) ** power
    elif not isinstance(size, bool):
        number = float(size)
    if not 1 <= number < math.inf:
        raise ValueError(f'memory must be a size such as "8GB" or "512MiB", not {size!r}')
    return int(number)


def format_bytes(size: float) -> str:
    size = float(f"{size:.3g}")
    power = min(5, int(math.log10(max(size, 1)) // 3))
    return f"{size / 1000**power:.3g} {('B', 'kB', 'MB', 'GB', 'TB', 'PB')[power]}"


def threads_for(threads: int | None, sharing: int = 1) -> int:
    """The threads of one of ``sharing`` nodes on this machine."""
    if threads is not None:
        return count("threads", threads, 1)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    limits = _cgroup_numbers("cpu.max") + _cgroup_numbers("cpu.cfs_quota_us", "cpu.cfs_period_us")
    quotas = [math.ceil(quota / period) for quota, period in limits]
    return max(1, min([cores or 1, *quotas]) // sharing)


def memory_for(memory: int | float | str | None, sharing: int = 1) -> int:
    """The memory limit of one of ``sharing`` nodes on this machine."""
    if memory is not None:
        return parse_bytes(memory)
    return int(_SAFE_SHARE * machine_bytes() / sharing)


def machine_bytes() -> int:
    """The memory of this machine or, if that is less, of this process's control group."""
    total = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    names = ("memory.max", "memory.high", "memory.limit_in_bytes")
    return min([total, *(limit for name in names for (limit,) in _cgroup_numbers(name))])


def can_allocate(nbytes: int) -> bool:
    """Whether this process could get so many bytes more, and have some to spare."""
    try:
        mmap.mmap(-1, nbytes + HEADROOM_BYTES, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS).close()
    except (OSError, MemoryError):
        return False
    return True


def _cgroup_numbers(*names: str) -> list[list[int]]:
    """What these files hold, in each of our control groups and their parents that sets a limit."""
    found = []
    for line in _read(Path("/proc/self/cgroup")).splitlines():
        _, controllers, group = line.split(":", 2)
        # Version 2 names none. Version 1 mounts some together, as in "cpu,cpuacct".
        wanted = names[0].partition(".")[0] if controllers else ""
        if wanted in controllers.split(","):
            relative = Path(group.lstrip("/"))
            for mount, folder in product({controllers, wanted}, (relative, *relative.parents)):
                texts = (_read(Path("/sys/fs/cgroup", mount, folder, name)) for name in names)
                fields = " ".join(texts).split()
                if fields and all(map(str.isdigit, fields)):  # No limit is "max", or -1.
                    found.append(list(map(int, fields)))
    return found


def _read(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""
