"""What NumPy and SciPy make of a routine that they do not have under its name."""

import networkx as nx
import numpy as np
import scipy.linalg
import scipy.sparse.linalg
from scipy.sparse import csgraph, csr_array, issparse

import madlinq as ml
from tests.differential.judges import arrays, double


def _working(args):
    dtypes = [x.dtype for x in args if isinstance(x, np.ndarray)]
    return np.result_type(*(dtype if dtype.kind in "fc" else float for dtype in dtypes))


def lapack(function):
    """In the operands' common dtype, where integers count as float64."""

    def reference(*args):
        dtype = _working(args)
        return function(*(x.astype(dtype) if isinstance(x, np.ndarray) else x for x in args))

    return reference


def precisely(function):
    """In double precision, and rounded to the operands'. Entries must be finite."""

    def reference(*args):
        real = np.finfo(_working(args)).dtype
        given = [double(np.asarray_chkfinite(x)) if isinstance(x, np.ndarray) else x for x in args]
        narrow = {"f": real, "c": np.promote_types(real, "c8"), "i": np.intp}
        return tuple(x.astype(narrow[x.dtype.kind]) for x in arrays(function(*given)))

    return reference


def untiled(function):
    """For madlinq's own generators, which promise the same entries in any tiling."""

    def reference(*args):
        with ml.Client(threads=1):
            return function(*args, tile=1 << 24, block=1 << 24).compute()

    return reference


def by_entries(ufunc):
    """The zeros of a sparse factor or numerator stay zero, whatever they meet."""

    def reference(a, b):
        result = ufunc(*(x.toarray() if issparse(x) else x for x in (a, b)))
        divides = ufunc in (np.divide, np.floor_divide) and not issparse(b)
        kept = (a, b) if ufunc is np.multiply else (a,) * divides
        for x in filter(issparse, kept):
            result[np.broadcast_to(x.toarray() == 0, result.shape)] = 0
        return result

    return reference


def matmul(a, b):
    dtype = np.result_type(a.dtype, b.dtype)
    working = np.promote_types(dtype, "f4") if dtype == "f2" else dtype
    product = a.astype(working) @ b.astype(working)
    return arrays(product)[0].astype(dtype)


def norm(x, order, axis):
    """NumPy's squares overflow where the norm does not, so it gets more range."""
    x = x if x.dtype.kind in "fc" else x.astype(float)
    result = np.linalg.norm(x.astype(np.promote_types(x.dtype, np.longdouble)), order, axis)
    return result.astype(np.finfo(x.dtype).dtype)


def normalize(x, axis, order):
    dense = arrays(x)[0]
    dtype = dense.dtype if dense.dtype.kind in "fc" else np.dtype(float)
    dense = dense.astype(np.promote_types(dtype, np.longdouble))
    norms = (abs(dense) ** order).sum(axis, keepdims=True) ** (1 / np.longdouble(order))
    scaled = dense / np.where(norms == 0, 1, norms)
    return np.where(issparse(x) & (dense == 0), 0, scaled).astype(dtype)


def prune(x, threshold):
    sizes = abs(x if x.dtype.kind in "fc" else x.astype(float))
    return np.where(sizes < threshold, x.dtype.type(0), x)


def top_k(x, axis, k):
    # Backwards, a stable sort puts the first of equals last; it puts NaN last of all.
    back = np.flip(x, axis)
    places = np.argsort(np.lexsort((back, back != 0), axis=axis), axis=axis)
    return np.where(np.flip(places >= x.shape[axis] - k, axis), x, x.dtype.type(0))


def lu(A):
    rows, L, U = scipy.linalg.lu(A, p_indices=True)
    return csr_array((np.ones(len(A), A.real.dtype), (range(len(A)), rows))), L, U


def triangle(a, b, trans, lower):
    a = np.tril(a) if lower else np.triu(a)
    return (a, a.T, a.conj().T)[trans], b


def cg(A, b, _):
    columns = b.reshape(len(b), -1).T
    found = [scipy.sparse.linalg.cg(A, x, rtol=np.finfo(A.dtype).eps ** 0.5)[0] for x in columns]
    return np.transpose(found).reshape(b.shape)


def block_jacobi(A, size):
    group = np.arange(len(A)) // size
    return np.linalg.inv(A * (group[:, None] == group))


def pinv(A):
    """LAPACK sums along rows one term at a time, so a wide matrix is far better transposed."""
    return scipy.linalg.pinv(A.T).T if len(A) < A.shape[1] else scipy.linalg.pinv(A)


def lstsq(A, b):
    x, _, rank, s = np.linalg.lstsq(A, b)
    x = pinv(A) @ b if rank == len(A) < A.shape[1] else x
    return x, (abs(b - A @ x) ** 2).sum(axis=0).reshape(-1), rank, s


def top_svd(A, k):
    U, s, Vh = np.linalg.svd(A, full_matrices=False)
    return U[:, :k], s[:k], Vh[:k]


def top_eigh(A, k):
    return scipy.linalg.eigh(A, subset_by_index=(len(A) - k, len(A) - 1))


def pagerank(G, damping):
    G, n = G.astype(float), len(G)
    totals = G.sum(axis=1, keepdims=True)
    walk = np.where(totals > 0, G / totals, 1 / n)
    return np.linalg.solve(np.eye(n) - damping * walk.T, np.full(n, (1 - damping) / n))


def bfs(G, source):
    levels = csgraph.shortest_path(csr_array(G != 0), unweighted=True, indices=source)
    return np.where(np.isinf(levels), -1, levels).astype(np.int64)


def in_order(groups):
    """Numbered by their first members."""
    _, first, each = np.unique(groups, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[each]


def components(G, connection):
    return in_order(csgraph.connected_components(csr_array(G != 0), connection=connection)[1])


def betweenness(G, sources):
    graph = nx.from_scipy_sparse_array(csr_array(G != 0), create_using=nx.DiGraph)
    scores = nx.betweenness_centrality_subset(graph, sources, graph)
    return np.array([scores[vertex] for vertex in range(len(G))], float)


def best_pairs(G):
    """The score of each vertex's best semi-cluster of two."""
    W = np.maximum(G, G.T).astype(float)
    np.fill_diagonal(W, 0)
    leaving = W.sum(axis=1)[:, None] + W.sum(axis=1) - 2 * W
    return np.where(W > 0, W - leaving / 2, -np.inf).max(axis=1, keepdims=True)


def recommend(R, k):
    R = R / (abs(R).max() or 1)
    scores = normalize(np.linalg.multi_dot([R, R.T, R]), 0, 1)
    return top_k(np.where(R == 0, scores, 0), 0, k)
