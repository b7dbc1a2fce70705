"""PageRank of an R-MAT graph beside a SciPy power iteration. Peak memory includes the graph."""

import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import (
    Benchmark,
    Contestant,
    Figure,
    Options,
    PeakRss,
    Records,
    Sample,
    in_subprocess,
    interleave,
    speed,
)

DAMPING, TOL = 0.85, 1e-10


def run(options: Options) -> Records:
    scale = options.size
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "graph.npz"
        in_subprocess(partial(_save, scale, path))
        field = [
            # An eighth of the vertices, and a tenth of the arcs.
            Contestant("madlinq-tenth", partial(_persisted, scale - 3, 13.1)),
            Contestant("madlinq", partial(_persisted, scale, 16)),
            Contestant("scipy", partial(_loaded, path, _power_iteration)),
            Contestant("madlinq-from-scipy", partial(_loaded, path, _uploading)),
        ]
        return interleave(field, options)


def _save(scale: int, path: Path) -> None:
    from scipy.sparse import save_npz

    import madlinq as ml

    G = ml.graph.rmat(scale).compute()
    if G.nnz < 2**31:  # Narrow indices are the faster.
        G.indices, G.indptr = G.indices.astype(np.int32), G.indptr.astype(np.int32)
    save_npz(path, G, compressed=False)


def _persisted(scale: int, edge_factor: float) -> Sample:
    import madlinq as ml

    with ml.Client():
        ml.graph.pagerank(ml.graph.rmat(4)).compute()  # Loads the code.
        with PeakRss() as rss:
            G = ml.graph.rmat(scale, edge_factor).persist()
            started_s = time.perf_counter()
            ranks = ml.graph.pagerank(G, DAMPING, tol=TOL).compute()
            seconds = time.perf_counter() - started_s
        return {
            "s": seconds,
            "peak MB": rss.growth_bytes / 1e6,
            "arcs": _verified(G.compute(), ranks),
        }


def _loaded(path: Path, rank: Any) -> Sample:
    from scipy.sparse import csr_array, load_npz

    rank(csr_array(np.ones((2, 2))))
    with PeakRss() as rss:
        G = load_npz(path)
        started_s = time.perf_counter()
        ranks = rank(G)
        seconds = time.perf_counter() - started_s
    return {"s": seconds, "peak MB": rss.growth_bytes / 1e6, "arcs": _verified(G, ranks)}


def _uploading(G: Any) -> Any:
    import madlinq as ml

    return ml.graph.pagerank(ml.from_array(G), DAMPING, tol=TOL).compute()


def _power_iteration(G: Any) -> Any:
    """The matrix is never copied, scaled or transposed, and vectors are reused."""
    n, weight = G.shape[0], G.sum(axis=1)
    share = np.divide(DAMPING, weight, out=np.zeros(n), where=weight > 0)
    x, spare, change, back = np.full(n, 1 / n), np.empty(n), np.inf, G.T
    while change >= TOL:
        old, x = x, back @ np.multiply(x, share, out=spare)
        x += (1 - x.sum()) / n
        change = np.abs(np.subtract(x, old, out=spare), out=spare).sum()
    return x


def _verified(G: Any, ranks: Any) -> int:
    """The number of arcs, if the ranks obey their equation."""
    weight = G.sum(axis=1)
    jumps = (1 - DAMPING + DAMPING * ranks[weight == 0].sum()) / len(ranks)
    residual = np.abs(DAMPING * (ranks / np.maximum(weight, 1)) @ G + jumps - ranks).sum()
    if not residual < TOL:
        raise ArithmeticError(f"the ranks are wrong: their residual is {residual:.3g}")
    return int(G.nnz)


_growth = partial(Figure, ours="madlinq", peers=("madlinq-tenth",), target="≤ 13")
FIGURES = [
    speed(
        "PageRank, R-MAT scale {size}: speed over a SciPy power iteration",
        "madlinq",
        "scipy",
        target="≥ 1.3",
    ),
    speed("The same, from a SciPy array", "madlinq-from-scipy", "scipy"),
    _growth("Time over that with a tenth of the arcs"),
    _growth("Memory over that with a tenth of the arcs", of="peak MB"),
]
BENCHMARK = Benchmark("pagerank", "PageRank", run, FIGURES, size=21)
