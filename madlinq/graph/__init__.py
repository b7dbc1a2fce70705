"""Algorithms on graphs. Entry ``[i, j]`` of a matrix, unless zero, is an arc from i to j."""

from madlinq.graph.rmat import rmat

__all__ = ["rmat"]
