import re
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
from scipy.linalg import LinAlgWarning
from scipy.optimize import linear_sum_assignment

import madlinq as ml
from madlinq import sim
from madlinq.client.gather import Gather
from madlinq.client.rounds import Submission
from madlinq.linalg import factor, slogdet, solve
from madlinq.linalg.multifrontal import analysis, arrowheads, mapping, matching, solver, survey
from madlinq.ops import blocks
from tests.accuracy import gaussian
from tests.cluster.rig import kill_node, until
from tests.linalg.sweeping import sweep

DATA = Path(__file__).parents[3] / "shared" / "data"
SQUARE = sorted(
    path.name for path in DATA.glob("matrices/*.mtx") if len(set(scipy.io.mminfo(path)[:2])) == 1
)


@pytest.fixture(autouse=True)
def always_sparse(monkeypatch):
    spsolve = import_module("madlinq.linalg.spsolve")
    monkeypatch.setattr(spsolve, "_SMALLEST_ORDER", 0)
    monkeypatch.setattr(spsolve, "_LEAST_SPARSITY", 1)
    monkeypatch.setattr(spsolve, "_FILLED_ORDER", 0)


@pytest.fixture
def tiled(monkeypatch):
    """Small problems have large fronts of several tiles."""
    monkeypatch.setattr(analysis, "_LARGEST_TILE", 14)
    monkeypatch.setattr(analysis, "_LARGEST_SUBTREE", 3000)
    monkeypatch.setattr(arrowheads, "_MOST_ENTRIES", 100)
    monkeypatch.setattr(mapping, "_SHARED_BOUNDARY", 8)


def laplacian(*sides):
    A = sp.csr_array((1, 1))
    for side in sides:
        A = sp.kronsum(A, sp.diags_array([-1.0, 2, -1], offsets=[-1, 0, 1], shape=(side, side)))
    return sp.csr_array(A)


def shuffled(A, rng):
    order = rng.permutation(A.shape[0])
    return sp.csr_array(A)[order][:, order]


def ratio(A, x, b):
    """LAPACK's, without its allowance for the order."""
    A, wide = sp.csr_array(A), x.astype(complex)
    scale = abs(A).sum(axis=0).max() * abs(wide).sum(axis=0) * np.finfo(x.dtype).eps
    return np.max(abs(A @ wide - b).sum(axis=0) / scale)


def run(x):
    with ml.Client() as client:
        job = client.submit(x)
        return job.result(), job.report


def surveyed(A):
    return survey.surveyed_now(ml.from_array(A), "all")


def kinds(rng):
    L, n = laplacian(7, 6, 5), 210
    skew = sp.tril(L, -1) - sp.triu(L, 1)
    C = sp.random_array((60, n), density=0.03, rng=rng) + sp.eye_array(60, n)
    arrow = sp.lil_array(sp.eye_array(n))
    arrow[0], arrow[:, [0]] = 1, 1
    return {
        "positive": L,
        "hermitian": L + 0.1j * skew,
        "unsymmetric": L + 0.4 * skew,
        "complex": L + (0.3 + 0.2j) * sp.tril(L),
        "indefinite": L - 2.3 * sp.eye_array(n),
        "saddle": sp.block_array([[L, C.T], [C, None]]),
        "rows shuffled": (L + 0.4 * skew)[rng.permutation(n)],
        "random": sp.random_array((n, n), density=0.03, rng=rng)
        + sp.eye_array(n, format="csr")[::-1],
        "arrow": arrow,
        "diagonal": sp.diags_array(rng.normal(size=n)),
        "components": shuffled(sp.block_diag([laplacian(k + 1, 5) for k in range(8)]), rng),
        "single": L.astype(np.float32),
        "integers": (L - 5 * sp.eye_array(n) + 2 * skew).astype(int),
    }


KINDS = kinds(np.random.default_rng(0))


@pytest.mark.filterwarnings("ignore::scipy.linalg.LinAlgWarning")
@pytest.mark.parametrize("kind", KINDS)
def test_solutions_and_determinants_agree_with_lapack(kind, tiled):
    A = sp.csr_array(KINDS[kind])
    b = gaussian(np.random.default_rng(1), (A.shape[0], 2), np.result_type(A.dtype, np.float32))
    factors = factor(A)
    x, sign, logarithm = ml.compute(factors.solve(b), *factors.slogdet())
    assert x.dtype == b.dtype and ratio(A, x, b) < 5
    expected = tuple(np.linalg.slogdet(A.toarray().astype(complex)))
    assert (sign, logarithm) == pytest.approx(expected, rel=1e-6 if kind == "single" else 1e-9)


@pytest.mark.parametrize("symmetric", [False, True])
def test_scaling_costs_no_digit(symmetric):
    L, (rows, cols) = laplacian(9, 9), 2.0 ** np.random.default_rng(0).integers(-300, 300, (2, 81))
    cols = rows if symmetric else cols
    A = sp.diags_array(rows) @ L @ sp.diags_array(cols)
    with pytest.warns(LinAlgWarning):
        x = solve(A, rows * (L @ np.ones(81))).compute()
    assert x * cols == pytest.approx(1, rel=1e-13)
    expected = np.linalg.slogdet(L.toarray())[1] + np.log(rows * cols).sum()
    assert slogdet(A)[1].compute() == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("kind", ["positive", "complex"])
def test_single_precision_fronts_give_a_double_precision_answer(kind, monkeypatch):
    monkeypatch.setattr(solver, "_SINGLE_FLOPS_AN_ENTRY", 0)
    A = sp.csr_array(KINDS[kind]) * 1e200
    b = gaussian(np.random.default_rng(1), A.shape[0], complex) * 1e100
    x, report = run(solve(A, b))
    assert ratio(A, x, b) < 2
    assert [re.search(r"in (\w+):", way)[1] for way in report.methods] in (
        ["float32"],
        ["complex64"],
    )


def test_a_matrix_that_is_singular_in_single_precision_is_factored_again(monkeypatch):
    monkeypatch.setattr(solver, "_SINGLE_FLOPS_AN_ENTRY", 0)
    L = laplacian(9, 9)
    A = L - sp.diags_array(L.sum(axis=1) - 1e-11)
    x, report = run(solve(A, np.ones(81), assume_a="pos"))
    assert x == pytest.approx(1e11, rel=1e-3) and "float64" in report.methods[-1]


def test_pivots_that_cancel_are_delayed(tiled):
    # Each odd stretch of this path is singular, and matching has no reason to move an entry.
    A = sp.diags_array([1.0, 1, 1], offsets=[-1, 0, 1], shape=(300, 300), format="csr")
    x, report = run(solve(A, b := np.arange(300.0)))
    assert ratio(A, x, b) < 2 and sum("LU" in way for way in report.methods) > 1
    assert ml.compute(*slogdet(A)) == pytest.approx((1, 0), abs=1e-10)


@pytest.mark.parametrize("lower", [False, True])
def test_a_positive_definite_matrix_is_read_from_one_triangle(lower):
    A, b = sp.csr_array(KINDS["hermitian"]), np.ones(210)
    half = (sp.tril if lower else sp.triu)(A, format="csr")
    assert ratio(A, solve(half, b, "pos", lower).compute(), b) < 2


def test_errors_name_the_users_index():
    L, b = laplacian(9, 9), np.ones(81)
    empty, indefinite, lost = (sp.lil_array(L) for _ in range(3))
    empty[:, [37]], indefinite[52, 52], lost[3, 4] = 0, 0.1, np.nan
    with pytest.raises(np.linalg.LinAlgError, match=r"singular matrix.* 37$"):
        solve(empty, b).compute()
    assert ml.compute(*slogdet(empty)) == (0, -np.inf)
    assert ml.compute(*slogdet(sp.csr_array((81, 81)))) == (0, -np.inf)
    with pytest.raises(np.linalg.LinAlgError, match=r"not positive definite.* (43|5[123]|61)$"):
        solve(indefinite, b, assume_a="pos").compute()
    with pytest.raises(ValueError, match=r"entry \(3, 4\) is nan"):
        solve(lost, b).compute()


def test_a_consistent_singular_system_is_not_solved_in_silence():
    L = laplacian(9, 9)
    A = L - sp.diags_array(L.sum(axis=1))
    with pytest.warns(LinAlgWarning):
        solve(A, A @ np.arange(81.0)).compute()


def test_factors_of_a_regular_neighbour_do_not_hide_a_singular_matrix(monkeypatch):
    plan, L = solver.planned_factor, laplacian(9, 9)

    def rounded(A, *rest):
        request, near = plan(A, *rest), A._replace(matrix=A.matrix + 8e-15 * sp.eye_array(81))
        return replace(request, matrices=(*plan(near, *rest).matrices[:3], request.matrices[3]))

    monkeypatch.setattr(solver, "planned_factor", rounded)
    A = L - sp.diags_array(L.sum(axis=1))
    with pytest.warns(LinAlgWarning):
        solve(A, A @ np.arange(81.0)).compute()


def test_a_zero_that_follows_a_small_pivot_is_not_believed(monkeypatch):
    # The second pivot is 2⁻⁴⁰, whose update swamps the last two rows, and leaves them equal.
    A = np.ones((4, 4))
    A[0, 2:] = A[2:, 0] = 0
    A[1, 1] += 2.0**-40
    A[2:, 2:] += 2.0**-16 * np.array([[0, -1], [-2, 0]])
    monkeypatch.setattr(analysis, "_LARGEST_TILE", 2)
    monkeypatch.setattr(analysis, "_LARGEST_SUBTREE", 1)
    found = ml.compute(*slogdet(sp.csr_array(A)))
    assert found == pytest.approx(tuple(np.linalg.slogdet(A)))


def test_asymmetry_from_rounding_still_gets_cholesky():
    L, b = laplacian(9, 9), np.ones(81)
    A = L + 2e-15 * sp.eye_array(81, k=1)
    x, report = run(solve(A, b))
    assert ratio(A, x, b) < 2 and ["Cholesky" in way for way in report.methods] == [True]
    assert not surveyed(L + 1e-12 * sp.eye_array(81, k=1)).hermitian


@pytest.mark.parametrize("seed", range(8))
def test_the_matching_costs_least(seed):
    rng, n = np.random.default_rng(seed), 60
    present = (rng.random((n, n)) < 0.05) | np.eye(n, dtype=bool)[rng.permutation(n)]
    costs = np.where(present, rng.integers(0, 3 + 5 * seed, (n, n)), np.inf)
    rows = matching._cheapest(*present.nonzero(), costs[present], n)
    assert sorted(rows) == list(range(n))
    assert costs[rows].trace() == costs[linear_sum_assignment(costs)].sum()


@pytest.mark.parametrize("side", [12, pytest.param(200, marks=pytest.mark.soak)])
def test_a_shuffled_grid_with_no_diagonal_is_matched(side):
    rng, L = np.random.default_rng(0), laplacian(side, side)
    A = shuffled(L - 4 * sp.eye_array(side**2), rng)
    A.data *= np.exp(rng.normal(size=A.nnz))
    rows, down, across = matching.matched(surveyed(A).sizes)
    scaled = abs(sp.diags_array(2.0**down) @ A @ sp.diags_array(2.0**across))[rows]
    assert scaled.diagonal().min() > 0.2 and scaled.max() < 5


def test_a_factor_is_made_once_and_a_pattern_is_analysed_once(monkeypatch):
    A, b, orders = laplacian(8, 11), np.ones(88), []
    order = analysis.nested_dissection
    monkeypatch.setattr(analysis, "nested_dissection", lambda g: orders.append(g) or order(g))
    with ml.Client() as client:
        factors = factor(A).persist()
        job = client.submit(factors.solve(b))
        assert ratio(A, job.result(), b) < 2 and not job.report.methods
        assert factors._made.factors.scaled.sparse
        assert ratio(3 * A, solve(3 * A, b).compute(), b) < 2
    assert len(orders) == 1


@pytest.mark.parametrize("kind", ["diagonal", "arrow", "components"])
def test_simple_patterns_stay_small(kind):
    A = sp.csr_array(KINDS[kind])
    made = analysis.analysed(A).mapped(kind == "components", A.dtype, ml.Cluster.of([(2, 1 << 30)]))
    assert len(made.supernodes) == 1 and made.supernodes[0].stored < 7 * A.nnz


@pytest.mark.parametrize("kind", ["hermitian", "triangle", "unsymmetric"])
def test_the_client_receives_the_pattern_and_no_values(kind, monkeypatch, tmp_path):
    rng, n, received, paste = np.random.default_rng(0), 2000, [], Gather.paste
    A = sp.diags_array([rng.random(n - k) for k in range(40)], offsets=range(40))
    A = sp.csr_array(A + A.T * (0.5 if kind == "unsymmetric" else 1) + 99 * sp.eye_array(n))
    sp.save_npz(tmp_path / "A.npz", sp.triu(A, format="csr") if kind == "triangle" else A)

    def counted(self, place, block):
        received.append(blocks.nbytes(block))
        paste(self, place, block)

    monkeypatch.setattr(Gather, "paste", counted)
    x = solve(ml.read(tmp_path / "A.npz"), np.ones(n), "pos" if kind == "triangle" else "gen")
    assert ratio(A, x.compute(), np.ones(n)) < 2
    assert 6 * A.nnz < sum(received) < 6 * A.nnz + 64 * n


def test_explain_gives_the_fill_and_the_flops():
    explained = solve(laplacian(12, 12, 12), np.ones(1728)).explain()
    assert re.search(r"Cholesky in float64: 11,232 entries fill in to \d+,\d+,", repr(explained))
    assert explained.flops > 1e7


def test_a_factor_that_cannot_fit_is_refused_by_explain(monkeypatch):
    x = solve(laplacian(12, 12, 12), np.ones(1728))
    with ml.Client(threads=1, memory=1_000_000) as client:
        client._session.nodes = tuple(replace(node, disk=0) for node in client.nodes())
        with pytest.raises(ml.JobFailed, match=r"the sparse factor, of 1\d\d,\d+ entries, takes"):
            x.explain()


@pytest.mark.parametrize("kind", ["plane", "clique"])
def test_the_largest_steps_fit_a_small_node(kind, monkeypatch):
    monkeypatch.setattr(solver, "_SINGLE_FLOPS_AN_ENTRY", 0)
    A = sp.lil_array(laplacian(45, 45))
    if (
        kind == "clique"
    ):  # Each of its leaves has one pivot, and an update that all but fills a node.
        A = sp.lil_array(sp.diags_array(np.full(2025, 500.0)))
        A[:330, :330] += sp.csr_array(np.tri(330))
        A[330:333, 5:330] = 1
    A, b = sp.csr_array(A), np.ones(2025)
    with ml.Client(threads=1, memory=500_000) as client:
        job = client.submit(solve(A, b))
        assert ratio(A, job.result(), b) < 5
    assert len(job.report.methods) == 1 and job.report.bytes_spilled


def test_the_factorisation_is_most_of_the_progress(monkeypatch):
    orders, order = [], Submission.order
    monkeypatch.setattr(
        Submission, "order", lambda *x, **y: orders.append(made := order(*x, **y)) or made
    )
    run(solve(laplacian(9, 9), np.ones(81)))
    (bulk,) = (x.job for x in orders[:-1] if x.job.reach > 0.1)
    assert bulk.done < 0.2 and 0.5 < bulk.reach < 0.8


def test_labels_come_through():
    A = ml.from_array(laplacian(3)).with_labels(list("abc"), list("xyz"))
    assert list(solve(A, np.ones(3)).row_labels) == list("xyz")


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(seed, marks=pytest.mark.soak) for seed in range(1, 30))]
)
def test_simulated_faults_leave_the_answer_right(seed, tiled):
    A = laplacian(9, 8) + seed % 2 * 0.4 * sp.tril(laplacian(9, 8))
    b = np.ones(72)
    sweep(lambda rng, _: (solve(A, b), lambda x: ratio(A, x, b) < 5), [seed])


def test_only_the_fronts_of_a_lost_node_are_made_again(tiled):
    A, b = laplacian(8, 7, 6), np.ones(336)
    crash = sim.Faults(chosen=[sim.Fault("crash", operation="pivot")])
    clean = sim.run(slogdet(A), nodes=4, seed=0, invariants=False)
    lossy = sim.run(solve(A, b), nodes=4, seed=0, faults=crash, invariants=False)
    assert ratio(A, lossy.result, b) < 2 and len(lossy.report.methods) == 1
    assert 0 < lossy.report.steps_redone < clean.report.steps / 8


@pytest.mark.soak
def test_a_real_node_is_killed_in_the_middle_of_a_factorisation():
    A, b = laplacian(36, 36, 36), np.ones(36**3)
    with ml.Client(nodes=2, threads=1, memory="40MB") as client:
        job = client.submit(solve(A, b))
        until(lambda: job.report.methods and job.report.steps > 300)
        kill_node(client.nodes()[0].pid)
        assert ratio(A, job.result(), b) < 2
    assert len(job.report.methods) == 1 and 0 < job.report.steps_redone < job.report.steps / 2


@pytest.mark.soak
@pytest.mark.parametrize("copies", [1, 100])
@pytest.mark.parametrize("name", SQUARE)
def test_public_matrices_alone_and_as_shuffled_copies(name, copies):
    rng, one = np.random.default_rng(0), sp.csr_array(scipy.io.mmread(DATA / "matrices" / name))
    A = shuffled(sp.block_diag([one * 1.0] * copies), rng)
    b = A @ rng.normal(size=A.shape[0])
    if np.linalg.matrix_rank(one.toarray(), rtol=1e-15) < one.shape[0]:
        with pytest.raises(np.linalg.LinAlgError, match="singular"):
            solve(A, b).compute()
        return
    assert ratio(A, solve(A, b).compute(), b) < 5
    expected = np.linalg.slogdet(one.toarray())
    sign, logarithm = ml.compute(*slogdet(A))
    assert (sign, logarithm) == pytest.approx((expected[0] ** copies, expected[1] * copies))
