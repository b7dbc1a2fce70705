"""Large blocks share memory where they are equal, and are hashed as a kernel reads them."""

import numpy as np
import pytest
from scipy.sparse import csr_array, random_array

import madlinq as ml
from madlinq.ops import blocks
from madlinq.ops.execute import execute

x = np.random.default_rng(0).random((1200, 500))
v = x[0]
BLOCK = (600, 500)


@pytest.fixture
def store():
    with ml.Client(cache=False) as client:
        yield client._session._cluster.actors[-1].core.store


def persisted():
    return ml.from_array(x, tile=BLOCK, block=BLOCK).persist(check=0)


def entries_of(store, kept):
    found = [e for e in list(store.entries.values()) if e.key[0] == kept._expr.stage.id]
    return sorted(found, key=lambda entry: entry.key)


def masked(X):
    X = X.copy()
    X[X > 0.9] = 0
    return X


USES = {
    "formula": lambda X: np.where(X > 0.5, X, 0) + X[0],
    "reduction": lambda X: X.sum(axis=0),
    "fused reduction": lambda X: (X * X).max(axis=1) + (X * 2).sum(),
    "std": lambda X: X.std(axis=0),
    "cumsum": lambda X: np.cumsum(X, axis=0),
    "diff": lambda X: np.diff(X, axis=0),
    "diff across": lambda X: np.diff(X),
    "sort": np.sort,
    "columns": lambda X: X[:, np.arange(499, 0, -1)],
    "rows": lambda X: X[np.arange(0, 1200, 2)],
    "mask": masked,
    "retile": lambda X: np.hstack([X, X[:, :1]]),
    "product": lambda X: X.T @ (X @ v),
    "shared": lambda X: X[:-1],
    "histogram": lambda X: np.histogram(X, 10, (0, 1))[0],
}


@pytest.mark.parametrize("use", USES)
def test_hashes_that_follow_a_kernel_are_those_of_whole_blocks(store, use):
    X = persisted()
    job = ml.client.current_client().submit(USES[use](X), persist=True, check=0)
    made = job.result()
    assert not job.report.faults
    assert all(entry.digest == blocks.digest(entry.block) for entry in entries_of(store, made))
    np.testing.assert_allclose(made.compute(), USES[use](x), 1e-12)


@pytest.mark.parametrize("use", USES)
def test_damage_is_found_however_a_block_is_read(store, use):
    X = persisted()
    entries_of(store, X)[0].block[-2, -1] += 1
    with pytest.warns(RuntimeWarning, match="repaired a fault"):
        found = USES[use](X).compute(check=0)
    np.testing.assert_allclose(found, USES[use](x), 1e-12)


def test_damage_that_makes_a_kernel_raise_is_repaired(store):
    w = ml.from_array(x.ravel(), tile=x.size, block=x.size).persist()
    entries_of(store, w)[0].block[5] = -1
    with pytest.warns(RuntimeWarning, match="repaired a fault"):
        found = np.cov(x.ravel(), aweights=w).compute(check=0)
    assert np.isclose(found, np.cov(x.ravel(), aweights=x.ravel()))


def test_an_unchanged_block_is_shared_and_never_overwritten(store):
    X = persisted()
    Y = X[:-1].persist()
    assert np.shares_memory(*(entries_of(store, A)[0].block for A in (X, Y)))
    assert ((X[:-1] + 1).compute(check=0) == x[:-1] + 1).all()
    assert (np.sort(X.reshape(-1, 500)[:600]).compute(check=0) == np.sort(x[:600])).all()
    assert (X.compute() == x).all() and (Y.compute() == x[:-1]).all()


@pytest.mark.parametrize("before", [False, True])
def test_damage_to_shared_memory_is_one_fault_and_both_blocks_are_made_again(store, before):
    X = persisted()
    block = entries_of(store, X)[0].block
    block[0, 0] += before
    Y = X[:-1].persist(check=0)
    block[0, 0] += not before
    job = ml.client.current_client().submit(Y * 2, check=0)
    with pytest.warns(RuntimeWarning, match="repaired a fault"):
        assert (job.result() == x[:-1] * 2).all()
    assert len(job.report.faults) == 1 and (X.compute(check=0) == x).all()


@ml.tile_op(pure=True, sparse=True, overwrites=(0,), blockwise="elements")
def rounded(a):
    return csr_array((a.data.round(), a.indices, a.indptr), a.shape)


def test_a_donated_sparse_block_stays_whole_for_a_client_that_holds_it():
    s = random_array((50, 50), density=0.1, format="csr", rng=0)
    (template,) = rounded(ml.from_array(s))._expr.stage.body.expand().templates
    given = s.copy()
    (made,) = execute(template.steps[0].call, [given], [0], (0, 0))
    assert (made.toarray() == s.toarray().round()).all()
    assert (given.toarray() == s.toarray()).all()


@pytest.mark.parametrize("sparse", [False, True])
def test_a_pure_function_cannot_change_its_argument(sparse):
    @ml.tile_op(pure=True, sparse=sparse, blockwise="elements")
    def doubled(a):
        a *= 2
        return a

    S = ml.eye(50, sparse=sparse) * 3
    with pytest.raises(ValueError, match="read-only"):
        ml.compute(S, doubled(S))
