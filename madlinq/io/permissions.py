"""Giving a new file the permissions of the one that it replaces."""

from __future__ import annotations

import os
import stat
from contextlib import suppress

_ACLS = ("system.posix_acl_access", "system.posix_acl_default")


def copy(old: str, new: str, extra: int = 0) -> None:
    """Let nobody use ``new`` who cannot use ``old``. ``extra`` adds bits for its owner."""
    status = os.stat(old)
    for owner in (status.st_uid, -1):  # Only root can give a file away.
        with suppress(OSError):
            os.chown(new, owner, status.st_gid)
            break
    mode, acls = stat.S_IMODE(status.st_mode), _acls(old)
    if os.stat(new).st_gid != status.st_gid:
        # Anyone may now be on either side of the group, so both get what both had.
        common = 0 if acls else mode & mode >> 3 & 0o7
        mode, acls = mode & 0o700 | common * 0o11, {}
    for name in _acls(new).keys() - acls.keys():  # Inherited from the directory.
        os.removexattr(new, name)
    for name, value in acls.items():
        os.setxattr(new, name, value)
    if stat.S_IMODE(os.stat(new).st_mode) != mode | extra:  # FAT and SMB may refuse any chmod.
        os.chmod(new, mode | extra)


def _acls(path: str) -> dict[str, bytes]:
    try:
        return {name: os.getxattr(path, name) for name in os.listxattr(path) if name in _ACLS}
    except (OSError, AttributeError):  # The file system has none, or this is not Linux.
        return {}
