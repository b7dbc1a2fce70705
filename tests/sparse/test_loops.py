"""SciPy's private loops are used if they work as expected, and otherwise done without."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse import _sparsetools

from madlinq.graph.pruning import expand
from madlinq.ops import blocks
from madlinq.ops.sparse import blas as sparse_blas
from madlinq.ops.sparse import loops as sparse_loops

NAMES = "csr_matvec", "csc_matvec", "csr_matvecs", "csc_matvecs", "csr_matmat"


def changed(call):
    def wrap(real):
        return lambda *args: call(real, *args)

    loops = {name: wrap(getattr(_sparsetools, name)) for name in NAMES}
    return lambda _: SimpleNamespace(**loops)


def absent(name):
    raise ModuleNotFoundError(name)


def test_the_installed_scipy_has_them_all():
    assert all(map(sparse_loops.loop, NAMES))


@pytest.mark.parametrize(
    "importer",
    [
        absent,
        lambda _: SimpleNamespace(),
        changed(lambda real, *args: real(*args[1:])),
        changed(lambda real, *args: real(*args[:-1], args[-1].copy())),
        changed(lambda real, *args: real(*args[:-2], args[-1], args[-2])),
    ],
    ids=["no module", "no loops", "fewer arguments", "no output", "another order"],
)
def test_products_are_right_with_another_scipy(monkeypatch, request, importer):
    monkeypatch.setattr(sparse_loops, "import_module", importer)
    sparse_loops.loop.cache_clear()
    request.addfinalizer(sparse_loops.loop.cache_clear)
    assert not any(map(sparse_loops.loop, NAMES))
    d = np.random.default_rng(0).integers(3, size=(40, 40)).astype(float)
    s = sparse.csr_array(d)
    for a, b in (s, s), (s, d), (s.T, d[:, :3]), (d, s), (s, d[:, :1]), (d[:1], s):
        found = blocks.dense(sparse_blas.product([(a, b), (a, b)]))
        assert np.array_equal(found, 2 * blocks.dense(a) @ blocks.dense(b))
    assert np.array_equal(expand.kernel(s, s, 0, 40).toarray(), d @ d)
