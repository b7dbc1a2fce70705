"""Which machine this is, and what kind of file system a path lies on."""

from __future__ import annotations

import functools
import os

IN_MEMORY = frozenset({"tmpfs", "ramfs", "hugetlbfs"})
LOCAL = IN_MEMORY | {"ext2", "ext3", "ext4", "xfs", "btrfs", "zfs", "f2fs", "overlay", "apfs"}
COHERENT = LOCAL | {"lustre", "gpfs", "ceph"}
"""Where writes to different bytes of one page never undo each other."""


def file_system(path: str | os.PathLike[str]) -> str:
    """Its type, such as ``ext4`` or ``nfs4``; empty if that is unknown."""
    import psutil

    try:
        kinds = {each.mountpoint: each.fstype for each in psutil.disk_partitions(all=True)}
    except OSError:
        return ""
    place = os.path.realpath(path)
    while place not in kinds and place != "/":
        place = os.path.dirname(place)
    return kinds.get(place, "")


@functools.cache
def boot_id() -> str:
    """Names the running kernel. Unlike a host name, it is shared by just those who share that."""
    try:
        with open("/proc/sys/kernel/random/boot_id", encoding="ascii") as file:
            return file.read().strip().replace("-", "")
    except OSError:
        return os.urandom(16).hex()
