import numpy as np
import pytest
import scipy.linalg
import scipy.sparse

import madlinq as ml
from madlinq import sim
from madlinq.linalg import qr
from madlinq.linalg.qr import triangulate
from madlinq.ops.qr import reflectors
from tests.accuracy import BLAS_DTYPES, THRESHOLD, gaussian
from tests.linalg.orthogonality import SIZES, checked, lapacks_inputs, qr_ratio, within
from tests.linalg.sweeping import slow, sweep

TILINGS = [{}, {"tile": 2}, {"tile": 4, "block": 3}, {"tile": (3, 5)}, {"tile": (7, 2)}]
TILINGS += [{"tile": (1, 9)}]


def factorise_lapacks_inputs(m, n, dtype, tile, chosen):
    inputs = lapacks_inputs(m, n, dtype)[chosen]
    values = checked(*(x for a in inputs for x in qr(ml.from_array(a, tile=tile))))
    for a, Q, R in zip(inputs, values[::2], values[1::2], strict=True):
        assert Q.dtype == R.dtype == dtype
        assert qr_ratio(a, Q, R) < THRESHOLD


@pytest.mark.parametrize(
    ("m", "n", "dtype"),
    [(0, 3, "f4"), (3, 0, "f8"), (1, 1, "c8"), (2, 5, "c16"), (50, 10, "f4"), (50, 50, "f8")],
)
def test_some_of_lapacks_inputs(m, n, dtype):
    factorise_lapacks_inputs(m, n, np.dtype(dtype), (m // 2 + 1, n // 2 + 1), np.s_[2::3])


@pytest.mark.soak
@pytest.mark.parametrize("m", SIZES)
def test_lapacks_inputs_in_turn(m):
    for turn, n in enumerate(SIZES, len(SIZES) * SIZES.index(m)):
        tile = (None, max(m, n) // 3 + 1, (m // 5 + 1, n // 2 + 1))[turn % 3]
        factorise_lapacks_inputs(m, n, BLAS_DTYPES[turn % 4], tile, np.s_[turn % 5 :: 5])


SHAPES = [(9, 9), (5, 11), (23, 5)] * 2


@pytest.mark.parametrize(
    ("shape", "tiling"),
    [
        *zip(SHAPES, TILINGS, strict=True),
        *map(slow, SHAPES[1:], TILINGS),
        *map(slow, SHAPES[2:], TILINGS),
    ],
)
def test_any_shape_on_any_tiling(shape, tiling):
    rng = np.random.default_rng(0)
    a, b = gaussian(rng, shape, complex), gaussian(rng, (shape[0], 3), complex)
    A = ml.from_array(a, **tiling)
    Q, R, alone, again, C = checked(*qr(A), qr(A, "r"), *triangulate(A, ml.from_array(b, tile=2)))
    assert qr_ratio(a, Q, R) < THRESHOLD
    assert np.array_equal(R, alone) and np.array_equal(R, again)
    assert np.allclose(C, Q.conj().T @ b, rtol=0, atol=1e-13)


@pytest.mark.parametrize(
    ("shape", "dtype"),
    [slow((133, 7), np.complex128), ((99, 12), np.float32), ((10, 17), np.complex128)],
)
def test_a_deep_tree_of_blocks_with_several_groups_of_reflectors(shape, dtype, monkeypatch):
    monkeypatch.setattr(reflectors, "NARROW", 2)
    monkeypatch.setattr(reflectors, "WIDE", 4)
    a = gaussian(np.random.default_rng(1), shape, dtype)
    A = ml.from_array(a, tile=(30, 10), block=(15, 5))
    assert qr_ratio(a, *checked(*qr(A))) < THRESHOLD


@pytest.mark.parametrize("m", [402, 500])
def test_a_tall_strip_is_read_where_it_lies(m):
    a = gaussian(np.random.default_rng(1), (m, 35), complex)
    A = ml.from_array(a, tile=(400, 35), block=(200, 35))
    Q, R, _, c = checked(*qr(A), *triangulate(A, A[:, 0]))
    assert qr_ratio(a, Q, R) < THRESHOLD and np.allclose(c, R[:, 0], rtol=0, atol=1e-13)
    assert qr(A, "r")._expr.stage.inputs == (A._expr,)
    a[300, 4] = np.nan
    with pytest.raises(ValueError, match=r"entry \(300, 4\) is \(nan"):
        qr(ml.from_array(a, tile=(400, 35), block=(200, 35)), "r").compute()


def test_one_block_is_one_call_of_lapack():
    a = gaussian(np.random.default_rng(2), (30, 20), float)
    Q, R = ml.compute(*qr(ml.from_array(a, tile=30)))
    q, r = scipy.linalg.qr(a, mode="economic")
    signs = np.sign(r.diagonal())
    q, r = q * signs, (r.T * signs).T
    assert np.allclose(Q, q, rtol=0, atol=1e-14) and np.allclose(R, r, rtol=0, atol=1e-13)


@pytest.mark.parametrize("shape", [slow((96, 64)), (1500, 8)])
def test_under_a_memory_limit(shape):
    a = gaussian(np.random.default_rng(0), shape, float)
    assert qr_ratio(a, *within(a.nbytes // 2, lambda: qr(ml.from_array(a)))) < THRESHOLD


def test_sparse_integer_and_structurally_zero_input():
    s = scipy.sparse.random_array((14, 6), density=0.2, rng=0, format="csr")
    ints = np.arange(12).reshape(4, 3)
    for A in (ml.from_array(s, tile=3), ml.from_array(ints, tile=2), ml.eye(7, tile=2)[:, 2:]):
        a, Q, R = checked(A, *qr(A))
        assert Q.dtype == float and qr_ratio(a, Q, R) < THRESHOLD
    assert qr_ratio(np.zeros((5, 3)), *checked(*qr(ml.zeros((5, 3), tile=2)))) < THRESHOLD


@pytest.mark.parametrize("check", [0, "all"])
def test_q_is_not_formed_unless_it_is_asked_for(check):
    A = ml.random((24, 8), seed=0, tile=4)
    Q, R = qr(A)
    steps = [sim.run(x, 1, 0, check=check).report.steps for x in (qr(A, "r"), R, (Q, R))]
    assert steps[0] == steps[1] < steps[2]


def test_an_operation_on_r_does_not_form_q():
    A = ml.random((24, 8), seed=0, tile=4)
    steps = [sim.run((R @ R @ R).sum(), 1, 0, check=0).report.steps for R in (qr(A, "r"), qr(A)[1])]
    assert steps[0] == steps[1]


def test_labels_are_carried():
    Q, R = qr(ml.ones((3, 2)).with_labels(["a", "b", "c"], [7, 9]))
    assert Q.row_labels.tolist() == ["a", "b", "c"] and R.col_labels.tolist() == [7, 9]
    assert Q.col_labels is None and R.row_labels is None


def test_bad_input_is_named():
    with pytest.raises(ValueError, match=r"two dimensions, but the shape is \(3,\)"):
        qr(np.ones(3))
    with pytest.raises(ValueError, match="not 'complete'"):
        qr(np.ones((3, 3)), "complete")
    a = np.ones((5, 3))
    a[4, 1] = np.inf
    with pytest.raises(ValueError, match=r"entry \(4, 1\) is inf"):
        qr(ml.from_array(a, tile=2), "r").compute()


TALL = ml.from_array(gaussian(np.random.default_rng(3), (20, 4), float), tile=2)


@pytest.mark.parametrize("operation", ["geqrt", "tpqrt", "widen", "gemqrt", "tpmqrt"])
def test_a_bug_in_a_kernel_fails_its_step_check(operation, monkeypatch):
    monkeypatch.setattr(reflectors, "NARROW", 1)
    with pytest.raises(ml.FaultDetected, match=rf"{operation} \(in qr\) failed its check"):
        sim.run(qr(TALL), 2, 0, sim.Fault("kernel_bug", operation=operation), check="all")


@pytest.mark.parametrize("x", [qr(TALL), qr(TALL, "r"), triangulate(TALL, TALL[:, 0])])
def test_a_bug_in_the_program_fails_the_stage_check(x):
    with pytest.raises(ml.FaultDetected, match=r"^qr failed its check again"):
        sim.run(x, 1, 0, sim.Fault("program_bug", operation="qr"), check="all", invariants=False)


def test_a_kept_factor_is_used_without_making_its_released_sibling_again():
    with ml.Client() as client:
        R = client.persist(qr(ml.random((24, 8), seed=0, tile=4)))[1]
        job = client.submit(-R, check=0)
        job.result()
    assert job.report.steps <= 4


def test_an_odd_node_gives_the_same_signs():
    run = sim.run(qr(TALL), 1, 0, sim.Fault("odd_node"), check="all")
    assert np.allclose(run.result[1], qr(TALL, "r").compute()) and not run.report.faults
    assert qr_ratio(TALL.compute(), *run.result) < THRESHOLD


@pytest.mark.parametrize("seeds", [range(1), slow(range(1, 21))])
def test_the_factors_pass_after_faults(seeds):
    def build(rng, tiling):
        shape = [(5, 5), (19, 2), (3, 6), (9, 4)][rng.integers(4)]
        a = gaussian(rng, shape, rng.choice([float, complex]))
        return qr(ml.from_array(a, **tiling)), lambda Q, R: qr_ratio(a, Q, R) < THRESHOLD

    sweep(build, seeds)


@pytest.mark.parametrize("dtype", ["f8", "c8"])
@pytest.mark.parametrize("adjoint", [False, True])
@pytest.mark.parametrize(("n", "rows"), [(20, 20), (20, 7), (80, 80), (80, 10)])
@pytest.mark.parametrize("shape", [np.triu, np.asarray])
def test_a_short_tile_is_reflected_as_if_it_ended_in_zeros(
    monkeypatch, dtype, adjoint, n, rows, shape
):
    rng = np.random.default_rng(0)
    packed, _ = reflectors.of_tile(gaussian(rng, (150, n), dtype))
    c = shape(gaussian(rng, (rows, n), dtype))
    monkeypatch.setattr(reflectors.allocator, "empty", lambda s, t: np.full(s, np.nan, t))
    found, expected = (
        reflectors.apply_to_tile(packed, x, adjoint, reflectors.NARROW)
        for x in (c, np.pad(c, ((0, 150 - rows), (0, 0))))
    )
    assert abs(found - expected).max() < 100 * np.finfo(dtype).eps
