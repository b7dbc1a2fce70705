"""Publishing through the real clients: what comes back, and what is refused."""

import gc

import numpy as np
import pytest
import scipy.sparse

import madlinq as ml
from madlinq.linalg import spsolve
from tests.cluster.rig import until

a = np.random.default_rng(0).random((12, 12)) + 12 * np.eye(12)
b = np.arange(12.0)


@pytest.fixture
def client():
    with ml.Client(cache=False) as client:
        yield client


@pytest.mark.parametrize("kind", [np.asarray, scipy.sparse.csr_array])
def test_a_matrix_comes_back_with_its_labels_and_its_view(client, kind):
    rows = np.array([f"r{i}" for i in range(12)], object)
    A = ml.from_array(kind(a + 1j), tile=5).with_labels(rows, range(12))
    for name, x in {"H": A.H, "row": A[3], "sum": A.sum(), "none": A[:0]}.items():
        client.publish(name, x)
        got = client.get(name)
        assert (got.shape, got.dtype, got.sparse) == (x.shape, x.dtype, x.sparse)
        assert x.size == 0 or abs(got - x).max().compute() < 1e-12
    got, info = client.get("H"), client.published()["H"]
    assert list(got.col_labels) == list(rows) and not got.col_labels.flags.writeable
    assert (info.shape, info.dtype, info.copies, info.state) == ((12, 12), "complex128", 1, "whole")
    got[0, 0] = 0
    assert client.get("H")[0, 0].compute() == a[0, 0] - 1j


@pytest.mark.parametrize("how", ["gen", "pos", "sparse"])
def test_a_factor_is_not_made_again(client, how, monkeypatch):
    monkeypatch.setattr(spsolve, "_SMALLEST_ORDER", 0)
    monkeypatch.setattr(spsolve, "_LEAST_SPARSITY", 1)
    matrix = a + a.T
    A = ml.from_array(scipy.sparse.csr_array(matrix) if how == "sparse" else matrix)
    factors = ml.linalg.factor(A, "gen" if how == "sparse" else how)
    client.publish("F", factors)
    got = client.get("F")
    job = client.submit(got.solve(b))
    np.testing.assert_allclose(job.result(), np.linalg.solve(matrix, b))
    assert got.slogdet()[1].compute() == pytest.approx(np.linalg.slogdet(matrix)[1])
    assert type(got) is type(factors) and not job.report.methods
    assert (how == "sparse") == isinstance(got, spsolve.SparseFactor)
    assert client.published()["F"].kind == "factor"


def test_any_number_of_copies_may_be_asked_for(client):
    client.publish("I", ml.eye(3), copies=10**30)
    assert client.published()["I"].copies == 1


def test_the_memory_goes_with_the_last_holder(client):
    store = client._session._cluster.actors[-1].core.store
    client.publish("L", ml.linalg.cholesky(ml.from_array(a, tile=5)))
    until(lambda: store.used_bytes == client.published()["L"].bytes < a.nbytes)
    client.unpublish("L")
    client.publish("A", ml.from_array(a) + 1)
    got = client.get("A")
    client.unpublish("A")
    assert "(persisted)" in str((got + 1).explain()) and (got.compute() == a + 1).all()
    assert store.used_bytes
    del got
    gc.collect()
    until(lambda: not store.used_bytes)


def test_it_serves_wherever_a_persisted_matrix_does(client, tmp_path):
    client.publish("A", ml.from_array(a, tile=5) + 1)
    got = client.get("A")
    got.write(tmp_path / "A.npy")
    assert (np.load(tmp_path / "A.npy") == a + 1).all()
    x, _ = ml.compute(ml.linalg.gmres(got, b, rtol=1e-12), got.persist() @ got, check="all")
    np.testing.assert_allclose((a + 1) @ x, b, atol=1e-9)
    assert (client.get("A").compute() == a + 1).all()


def test_any_text_is_a_name(client):
    names = [" ", "a/../b", "A", "a", "<b>é\n\x1b[2J", "\udcff"]
    for value, name in enumerate(names):
        client.publish(name, ml.ones(1) * value)
    assert list(client.published()) == sorted(names)
    assert [client.get(name).item() for name in names] == list(range(len(names)))


def test_jobs_are_called_after_what_the_user_named(client):
    @ml.tile_op(dtype=float)
    def soften(x):
        return x / 2

    client.publish("K", ml.linalg.factor(a))
    client.compute(soften(ml.ones((3, 2))).sum())
    client.compute(ml.linalg.factor(a).ready())
    names = {job.name for job in client._session._cluster.state.journal.jobs()}
    assert names == {"publish K", "soften · 3 × 2", "factor"}


def test_refusals(client):
    A = ml.ones(3)
    for arguments, error, words in [
        ((A, "A"), TypeError, "the name comes first"),
        (("", A), ValueError, "1 to 1,000 characters"),
        (("A", a), TypeError, "ml.from_array"),
        (("A", (A, A)), TypeError, "not tuple"),
        (("A", ml.linalg.factor(np.zeros((2, 2)))), np.linalg.LinAlgError, "(?i)singular"),
    ]:
        with pytest.raises(error, match=words):
            client.publish(*arguments)
    with pytest.raises(ValueError, match="copies"):
        client.publish("A", A, copies=0)
    client.publish("B", A)
    for call in (client.get, client.unpublish):
        with pytest.raises(KeyError, match="nothing is published as 'A'; there is 'B'"):
            call("A")
    got = client.get("B")
    client.close()
    with pytest.raises(RuntimeError, match="closed"):
        client.get("B")
    with pytest.raises(ml.JobFailed, match="the published 'B' is not on this cluster"):
        got.compute()


async def test_asyncio():
    async with ml.AsyncClient() as client:
        await client.publish("F", ml.linalg.factor(a))
        x = await client.compute((await client.get("F")).solve(b))
        assert list(await client.published()) == ["F"]
        await client.unpublish("F")
        assert not await client.published()
    np.testing.assert_allclose(a @ x, b, atol=1e-12)
