"""The figures that the page of benchmarks shows. Each speed is over that of the fastest peer."""

from benchmarks.harness.page import Headline

_MIXED = "mixed precision"
HEADLINES = [
    Headline("posv", "pdposv", f"Definite solve, n = 12288, {_MIXED}", "speed over ScaLAPACK"),
    Headline("posv", "dsposv", "The same", "speed over `dsposv`, also mixed"),
    Headline("cholesky", "ScaLAPACK", "Cholesky in float64, n = 12288", "speed over ScaLAPACK"),
    Headline("cholesky", "dpotrf", "The same", "speed over `dpotrf`"),
    Headline("cholesky", "on TCP", "The same on two nodes", "speed over ScaLAPACK on TCP"),
    Headline(
        "cholesky", "overwrite_a", "Cholesky that overwrites its input", "speed over ScaLAPACK"
    ),
    Headline("lu", "dgetrf", "LU in float64, n = 8192", "speed over `dgetrf`"),
    Headline("array_matmul", "", "Product of arrays, n = 4000", "speed over NumPy or SciPy"),
    Headline("array_inv", "", "Inverse of an array, n = 4000", "speed over NumPy or SciPy"),
    Headline("tallqr", "dgeqrt", "R of a 400,000 × 256 matrix", "speed over `dgeqrt`"),
    Headline("sparse_cholesky", "Laplacian", f"Sparse solve, 56³, {_MIXED}", "speed over CHOLMOD"),
    Headline("krylov", "eigsh", "Top 10 of a Laplacian of 20,000", "speed over `eigsh`"),
    Headline("square", "R-MAT", "Square of a graph, persisted", "speed over SciPy or GraphBLAS"),
    Headline("pagerank", "from a SciPy array", "PageRank, from an array", "speed over SciPy"),
    Headline("outofcore", "time", "Cholesky with room for half", "time over that in memory"),
    Headline("recovery", "Steps redone", "One of two nodes killed", "% of the work redone"),
    Headline("recovery", "tasks redone", "The same for Dask", "% of the work redone"),
]
