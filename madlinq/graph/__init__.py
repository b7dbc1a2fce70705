"""Algorithms on graphs. Entry ``[i, j]`` of a matrix, unless zero, is an arc from i to j."""

from madlinq.graph.betweenness import betweenness
from madlinq.graph.bfs import bfs
from madlinq.graph.components import components
from madlinq.graph.matching import matching
from madlinq.graph.mcl import mcl
from madlinq.graph.pagerank import pagerank
from madlinq.graph.rmat import rmat
from madlinq.graph.semi_clusters import semi_clusters

__all__ = [
    "betweenness",
    "bfs",
    "components",
    "matching",
    "mcl",
    "pagerank",
    "rmat",
    "semi_clusters",
]
