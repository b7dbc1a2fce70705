"""Matrices in files, one format a module. It deals in plan expressions, not in ``Matrix``."""

from madlinq.io.formats import check_target, read, write

__all__ = ["check_target", "read", "write"]
