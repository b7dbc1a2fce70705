"""Sorting, partitioning and searching."""

__all__: list[str] = []
