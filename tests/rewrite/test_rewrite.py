import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import madlinq as ml
from madlinq.plan.stage import is_persisted, lineage
from madlinq.rewrite import rewrite
from tests.strategies import assert_same, examples, matrices


def stages(*results):
    exprs = [A._expr for A in results]
    rewritten = rewrite(exprs)
    assert [expr.layout for expr in rewritten] == [expr.layout for expr in exprs]
    return lineage(rewritten, is_persisted)


def names(*results):
    return [stage.name for stage in stages(*results)]


def test_a_chain_becomes_one_stage():
    A = ml.ones((4, 4), tile=2)
    assert names(np.sqrt((A + A.T).T * 2 + 1) - A) == ["full", "elementwise"]


def test_work_is_never_repeated_by_fusing():
    A = ml.ones((4, 4), tile=2)
    B = np.exp(A)
    assert names(B * B).count("elementwise") == 1
    assert names(B + 1, B + 2).count("elementwise") == 3
    assert names(B + 1, B).count("elementwise") == 2
    assert names(B + B.T).count("elementwise") == 2
    assert names(A + np.exp(A[0])).count("elementwise") == 2


STEPS = [
    lambda x, y: x + y,
    lambda x, y: y - x.T,
    lambda x, y: x.conj() * 2,
    lambda x, y: x * x.real.astype(bool),
    lambda x, y: x - y[0],
    lambda x, y: (x - 1).astype(complex),
]


@examples(60)
@given(
    st.lists(matrices((4, 4), ("i8", "f8", "c16")), min_size=1, max_size=3),
    st.lists(st.tuples(st.sampled_from(STEPS), st.integers(0, 9)), min_size=2, max_size=10),
)
def test_fused_formulas_agree_with_numpy(pairs, steps):
    lazy, eager = map(list, zip(*pairs, strict=True))
    for step, other in steps:
        for values in (lazy, eager):
            values.append(step(values[-1], values[other % len(values)]))
    assert_same(lazy[-1], eager[-1])


def test_a_long_chain_needs_no_recursion():
    x = ml.zeros(3)
    for _ in range(1500):
        x = x + 1
    assert len(stages(x)) < 100
    assert_same(x, np.full(3, 1500.0))


def test_a_source_is_made_in_the_tiling_that_is_wanted():
    assert names(ml.random((6, 6), tile=2).T.retile((3, 4))) == ["random"]
    assert "retile" in names(ml.from_array(np.eye(6), tile=2).retile(3))
    assert "retile" in names(ml.from_function(np.add, (6, 6), tile=2).retile(3))


def test_a_product_with_its_own_adjoint_is_a_syrk():
    def operations(A):
        return {template.name for template in stages(A)[-1].body.expand().templates}

    A, Z = ml.ones((4, 6), tile=2), ml.ones((4, 6), complex, tile=2)
    assert all("syrk" in operations(product) for product in (A @ A.T, A.T @ A, Z.H @ Z))
    assert "syrk" not in operations(Z @ Z.T)


def test_a_long_inner_dimension_is_read_in_order():
    X = ml.ones((40, 4), tile=2)
    graph = stages(X.T @ X)[-1].body.expand()
    tiles = [tile for vertex in range(len(graph)) for tile in graph.inputs(vertex)]
    rows = [(tile - 1) // 2 for tile in tiles if 0 < tile < graph.first_made]
    assert rows == sorted(rows) and rows[-1] == 19


def test_stage_ids_are_repeatable():
    U = ml.from_array(np.eye(6), tile=2)

    def ids(shift):
        A = ml.random((6, 6), seed=1, tile=3)
        return [stage.id for stage in stages(ml.linalg.cholesky(A @ A.T + U * shift))]

    assert ids(1) == ids(1)
    assert len({ids(shift)[-1] for shift in (1, 1.0, True, 2)}) == 4


def test_persisted_stages_are_left_alone():
    for P in ((ml.ones((4, 4), tile=2) + 1).persist(), ml.ones((4, 4), tile=2).persist()):
        assert stages(P * 2)[0] is stages(P.retile(3))[0] is P._expr.stage


@pytest.mark.parametrize(
    "use",
    [
        lambda X, v: (X.T * v) @ X,
        lambda X, v: X[:, :2].T @ (X - X[0]),
        lambda X, v: (D := X - X[0]).T @ D,
        lambda X, v: (X > 3).T @ v,
        lambda X, v: (v * 2j) @ X,
        lambda X, v: (X * X[0]).sum(axis=0),
        lambda X, v: (X.T - v).max(axis=0),
        lambda X, v: np.isnan(v[:, None] + X[0]).any(),
    ],
)
def test_a_formula_goes_into_a_reduction_or_a_thin_product(use):
    x = np.random.default_rng(0).integers(9, size=(5000, 3)).astype(float)
    X, v = (ml.from_array(a, tile=2200, block=1100).persist() for a in (x, x[:, 1]))
    assert "elementwise" not in names(use(X, v))
    np.testing.assert_array_equal(use(X, v).compute(check="all"), use(x, x[:, 1]), strict=True)


@pytest.mark.parametrize(("tile", "received"), [(None, False), (2, True)])
def test_heavy_work_takes_small_arrays_straight_from_the_client(tile, received):
    a = np.arange(16.0).reshape(4, 4)
    x = ml.from_array(a, tile=tile).T @ ml.from_array(a + 1, tile=tile)
    (planned,) = rewrite([x._expr])
    assert [bool(each.stage.inputs) for each in planned.stage.inputs] == [received] * 2
    assert np.array_equal(x.compute(check="all"), a.T @ (a + 1))


@pytest.mark.parametrize("seed", range(40))
def test_such_work_survives_faults(seed):
    a, b = np.eye(5) * 4 + np.tri(5), np.arange(10.0).reshape(5, 2)
    x = ml.linalg.solve(a, b), ml.from_array(a) @ b
    faults = ml.sim.Faults(crashes=1, scheduler_restarts=1)
    run = ml.sim.run(x, 3, seed, faults, check="all" if seed % 2 else 0.05)
    assert np.allclose(a @ run.result[0], b) and np.array_equal(run.result[1], a @ b)
