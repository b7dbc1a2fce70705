"""The figures that the page of benchmarks shows. Each speed is over that of the fastest peer."""

from benchmarks.harness.page import Headline

HEADLINES = [
    Headline("cholesky", "ScaLAPACK", "Cholesky in float64, n = 12288", "speed over ScaLAPACK"),
    Headline("lu", "dgetrf", "LU in float64, n = 8192", "speed over `dgetrf`"),
    Headline("tallqr", "dgeqrt", "R of a 400,000 × 256 matrix", "speed over `dgeqrt`"),
    Headline("square", "R-MAT", "Square of a graph, persisted", "speed over SciPy or GraphBLAS"),
    Headline("pagerank", "from a SciPy array", "PageRank, from an array", "speed over SciPy"),
    Headline("outofcore", "time", "Cholesky with room for half", "time over that in memory"),
    Headline("recovery", "Steps redone", "One of two nodes killed", "% of the work redone"),
    Headline("recovery", "tasks redone", "The same for Dask", "% of the work redone"),
]
