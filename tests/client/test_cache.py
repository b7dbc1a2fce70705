"""What a job computes and the program still holds is not computed again."""

import asyncio
import gc
import weakref

import numpy as np
import pytest

import madlinq as ml
from madlinq.client import cache_policy
from tests.cluster.rig import until

N = 96


@pytest.fixture
def client():
    with ml.Client(threads=2, cache=True) as client:
        yield client


@pytest.fixture
def nothing_is_small(monkeypatch):
    """Matrices of N² entries then count as large ones do, and a product of them as costly."""
    monkeypatch.setattr(cache_policy, "_SMALL_BYTES", 4096)
    monkeypatch.setattr(cache_policy, "_COSTLY", 250.0)
    monkeypatch.setattr(cache_policy, "_DEAR", 1500.0)


def run(client, x, **options):
    job = client.submit(x, **options)
    return job.result(), job.report


def stored(client):
    return client._session._cluster.state.stages


def positive(tile=32):
    a = np.random.default_rng(0).random((N, N))
    a = a + a.T + 2 * N * np.eye(N)
    return a, ml.from_array(a, tile=tile)


def ran(report):
    return " ".join(report._flops)


@pytest.mark.parametrize("holding", [lambda L: L, lambda L: L.T, lambda L: (L.with_labels(None),)])
def test_a_factor_is_made_once(client, nothing_is_small, holding):
    a, A = positive()
    held = holding(ml.linalg.cholesky(A))
    L = held[0] if isinstance(held, tuple) else held
    made = []
    for k in range(3):
        value, report = run(client, (L * (k + 1)).sum())
        assert value == pytest.approx((k + 1) * np.linalg.cholesky(a).sum())
        made.append("cholesky" in ran(report))
    assert made == [True, False, False]
    assert report.blocks_cached == 6 and len(report.cached) == 1
    assert "(cached)" in repr(L.sum().explain())


@pytest.mark.parametrize("kind", ["pos", "gen"])
def test_a_factor_object_factors_once(client, nothing_is_small, kind):
    a, A = positive()
    factors = ml.linalg.factor(A, assume_a=kind)
    value, first = run(client, factors.slogdet()[1])
    assert value == pytest.approx(np.linalg.slogdet(a)[1])
    heavy = max(first._flops, key=first._flops.get)
    for b in np.eye(N)[:2]:
        x, report = run(client, factors.solve(b))
        np.testing.assert_allclose(a @ x, b, atol=1e-12)
        assert report._flops.get(heavy, (0,))[0] < first._flops[heavy][0] / 2


def test_the_factors_of_one_call_are_made_together(client, nothing_is_small):
    a, A = positive()
    P, L, U = ml.linalg.lu(A)
    values, reports = zip(*(run(client, x) for x in (L, U, P)), strict=True)
    np.testing.assert_allclose(values[2] @ values[0] @ values[1], a, atol=1e-10)
    assert [x.steps for x in reports[1:]] == [0, 0]


@pytest.mark.parametrize("late", [False, True])
def test_a_loop_that_tests_a_norm_costs_the_same_each_turn(client, late):
    a, A = positive(None)
    b, x, expected = np.ones(N), ml.zeros(N), np.zeros(N)
    steps, sinks = [], []
    for _ in range(12):
        r = b - A @ x
        x = x + r / (3 * N)
        expected = expected + (b - a @ expected) / (3 * N)
        steps.append(run(client, ml.linalg.norm(r if late else x))[1].steps)
        sinks.append(len(client._session.cache._entries))
    assert len(set(steps[3:])) == 1 and max(sinks) <= 3
    np.testing.assert_allclose(x.compute(), expected)


def test_a_loop_on_large_iterates_takes_linear_time(client, nothing_is_small):
    x, steps = ml.random((N, N), seed=0), []
    for _ in range(24):
        x = x.T * 0.5 + x.mean()
        steps.append(run(client, x.max())[1].steps)
    assert max(steps[12:]) <= max(steps[:12]) < 24


def test_a_cheap_chain_on_a_large_source_is_not_kept_at_first_but_its_statistics_are(
    client, nothing_is_small
):
    X = ml.random((N, N), seed=0)
    Z = X - X.mean(axis=0)
    Z.max().compute()
    assert [x.asked.shape for x in client._session.cache._entries.values()] in ([(N, 1)], [(1, N)])
    value, report = run(client, Z.min())
    assert value == pytest.approx((X.compute() - X.compute().mean(axis=0)).min())
    assert report.blocks_cached == 1


def test_an_iteration_runs_once_for_all_its_results(client):
    calls = []

    @ml.iterative(out=lambda x: [x, x], pure=True)
    def twice(x):
        calls.append(1)
        y = yield ml.keep(x * 2)
        return y, y + 1

    first, second = twice(ml.ones(5))
    assert (first.sum().item(), second.sum().item(), first.max().item()) == (10, 15, 2)
    assert len(calls) == 1


def test_cache_goes_with_the_matrix_and_lets_its_inputs_go(client):
    a, A = positive()
    source = weakref.ref(a)
    x = ml.linalg.solve(A @ A, np.ones(N))
    x.compute()
    assert len(client._session.cache._entries) == 1  # Not the product, which `solve` was given.
    del a, A, x
    until(lambda: gc.collect() >= 0 and not stored(client) and source() is None)


CALLS = {
    "arithmetic": lambda A: (A @ A.T - A.mean(axis=0)).astype(np.float32).retile(4),
    "indexing": lambda A: A[1:, ::2] + A[[0, 1, 2, 3, 5], :3] + A.diagonal()[:3],
    "statistics": lambda A: A.std(axis=0) + np.cumsum(A, axis=0) + np.cov(A) + A.argmax(),
    "joining": lambda A: np.concatenate([A, np.where(A > 0, A, 0), np.tril(A)]).reshape(-1),
    "selecting": lambda A: A.top_k(2) + A.normalize() + A.prune(0.1),
    "solving": lambda A: ml.linalg.solve(A, A) + ml.linalg.inv(A) + ml.linalg.cg(A, A[0]),
    "factoring": lambda A: (ml.linalg.qr(A), ml.linalg.svd(A), ml.linalg.eigh(A)),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_result_does_not_make_the_program_hold_its_operand(name):
    A = ml.eye(6) + 1
    holder = weakref.ref(A._logical.holder)
    result = CALLS[name](A)
    del A
    assert result is not None and holder() is None


def test_an_assignment_is_seen_and_leaves_earlier_matrices_alone(client):
    A = ml.ones((4, 4)) * 2
    before = A.sum()
    assert before.item() == 32
    A[0, 0] = 10
    A += 1
    assert (A.sum().item(), before.item(), (before + A.max()).item()) == (56, 32, 43)


def test_cache_gives_way_before_anything_spills(nothing_is_small, tmp_path):
    with ml.Client(threads=1, memory=3 * N * N * 8, spill_dir=tmp_path, cache=True) as client:
        X = ml.random((N, N), seed=0, tile=32)
        products = [X @ (X + k) for k in range(4)]
        first = [run(client, C.sum()) for C in products]
        again = [run(client, C.max()) for C in products]
        for (_, report), (value, _), k in zip(first, again, range(4), strict=True):
            assert value == pytest.approx((X.compute() @ (X.compute() + k)).max())
            assert report.peak_memory <= 3 * N * N * 8
        assert again[0][1].blocks_cached < 9 < again[0][1].steps
        spilled = sum(report.bytes_spilled for _, report in first)
    with ml.Client(threads=1, memory=3 * N * N * 8, spill_dir=tmp_path, cache=False) as client:
        assert spilled <= sum(run(client, C.sum())[1].bytes_spilled for C in products)


def test_a_factor_larger_than_memory_is_spilled_rather_than_made_again(nothing_is_small, tmp_path):
    with ml.Client(threads=1, memory=N * N * 2, spill_dir=tmp_path, cache=True) as client:
        a, A = positive(16)
        L = ml.linalg.cholesky(A)
        L.sum().compute()
        value, report = run(client, L.max())
        assert value == pytest.approx(np.linalg.cholesky(a).max())
        assert "cholesky" not in ran(report)


def test_a_stricter_job_takes_nothing_that_was_checked_less(client):
    _, A = positive()
    C = A @ A
    for check, made in [(0, True), (0.05, True), ("all", True), ("all", False), (0, False)]:
        assert ("matmul" in ran(run(client, C.sum(), check=check)[1])) == made
    report = run(client, C.sum(), check="all")[1]
    assert "matmul" in ran(report) and report.check_coverage == 1 and not report.blocks_cached


def test_a_product_that_was_read_in_part_is_checked_when_it_is_read_whole(client, nothing_is_small):
    a, A = positive()
    C = A @ A
    assert run(client, C[:32, :32].sum(), check=100)[1].steps < 27
    value, report = run(client, C, check=100)
    np.testing.assert_allclose(value, a @ a)
    assert report.blocks_cached == 1 and "matmul" not in report.unchecked


@pytest.mark.parametrize("kept", [True, False])
def test_a_function_that_does_not_repeat_stays_consistent(client, monkeypatch, kept):
    if not kept:
        monkeypatch.setattr(cache_policy.Room, "of", lambda *_: cache_policy.Room(64, 0, 0))

    @ml.tile_op(blockwise="elements")
    def noisy(x):
        return x + np.random.default_rng().random(x.shape)

    shifted = ml.ones((8, 8), tile=4) + 1
    R = noisy(shifted * 2)
    total = R.sum()
    total.compute()
    assert (total - R.T.sum() + 0 * shifted.max()).item() == pytest.approx(0, abs=1e-9)


def test_a_changed_array_is_harmless_or_noticed(client):
    a = np.ones((600, 600))
    A = ml.from_array(a)
    total = A.sum()
    assert total.item() == a.size
    a[0, 0] = 2
    assert total.item() == a.size
    with pytest.raises(ml.InputError, match="has changed"):
        (A.max() + total).compute()


def test_the_cache_can_be_cleared_or_off(client, monkeypatch):
    C = positive()[1] @ np.ones(N)
    steps = run(client, C)[1].steps
    assert run(client, C)[1].steps == 0
    client.clear_cache()
    assert run(client, C)[1].steps == steps
    monkeypatch.setenv("MADLINQ_CACHE", "0")
    with ml.Client() as plain:
        assert [run(plain, C)[1].steps for _ in range(2)] == [steps, steps]
    monkeypatch.setenv("MADLINQ_CACHE", "no")
    with pytest.raises(ValueError, match="MADLINQ_CACHE must be 0 or 1"):
        ml.Client()
    with pytest.raises(TypeError, match="cache must be True or False"):
        ml.Client(cache="1GB")


def test_an_async_client_on_nodes_makes_again_what_a_node_took_with_it():
    async def main():
        async with ml.AsyncClient(nodes=2, threads=1, cache=True) as client:
            a, A = positive()
            C = A @ A
            await client.compute(C.sum())
            job = await client.submit(C.max())
            assert await job == pytest.approx((a @ a).max())
            assert job.report.blocks_cached == 9 and "matmul" not in ran(job.report)
            await client.scale(1)
            np.testing.assert_allclose(await client.compute(C), a @ a)

    asyncio.run(main())


def test_a_cheap_matrix_is_kept_once_it_has_been_made_twice(client, nothing_is_small):
    a, A = positive()
    Z = A / 2 - 1
    cached = []
    for k in range(3):
        value, report = run(client, (Z * k).sum())
        assert value == pytest.approx(k * (a / 2 - 1).sum())
        cached.append(bool(report.cached))
    assert cached == [False, False, True]
