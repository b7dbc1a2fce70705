"""Matrices in files, one format a module. It deals in plan expressions, not in ``Matrix``."""

from madlinq.io.formats import absolute, check_target, read, write

__all__ = ["absolute", "check_target", "read", "write"]
