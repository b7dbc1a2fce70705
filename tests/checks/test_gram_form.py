"""The stage check of ``Aᵀ A`` that reads ``A`` once."""

import numpy as np
import pytest

import madlinq as ml
from madlinq import sim
from madlinq.checks import placing
from madlinq.checks.grams import gram_form
from madlinq.plan.stage import is_persisted, lineage
from madlinq.rewrite import rewrite
from tests.checks.test_false_alarms import STYLES, hard

a = np.random.default_rng(0).standard_normal((80, 6))


@pytest.fixture
def only_the_form(monkeypatch):
    """Any finite budget buys it, and not the check of the whole equation."""
    monkeypatch.setattr(placing, "_probing", lambda terms: 1e30 * (len(terms) > 1))


def gram(x, **tiling):
    X = ml.from_array(x, **(tiling or {"tile": 4, "block": 2}))
    return X.T @ X


@pytest.mark.parametrize("shape", [(30_000, 600), (8000, 2000)])
def test_the_default_budget_buys_it(shape):
    X = ml.random(shape, seed=0)
    exprs = rewrite([(X.T @ X)._expr])
    guards, _ = placing.add_checks(exprs, lineage(exprs, is_persisted), 0.05, 1.0, 0)
    assert [guard.stage.program for guard in guards] == [gram_form]


@pytest.mark.usefixtures("only_the_form")
@pytest.mark.parametrize("how", [{"error": 1e-6}, {"error": 1e-10}, {"bit": 62}, {"error": np.nan}])
@pytest.mark.parametrize("kernel", ["gemm", "mirror"])
def test_it_catches_a_fault(kernel, how):
    fault = sim.Fault("kernel_corruption", operation=kernel, **how)
    run = sim.run(gram(a, tile=4), 1, 0, fault, check=50.0, invariants=False)
    assert [fault.caught_by for fault in run.report.faults] == ["stage check"]
    np.testing.assert_allclose(run.result, a.T @ a, atol=1e-13)


@pytest.mark.usefixtures("only_the_form")
def test_it_catches_a_bug():
    bug = sim.Fault("program_bug", operation="matmul")
    with pytest.raises(ml.FaultDetected, match="matmul failed its check again"):
        sim.run(gram(a), 1, 0, bug, check=50.0, invariants=False)


def clean(client, style, dtype, seed, shape, **tiling):
    with np.errstate(all="ignore"):
        x = hard(np.random.default_rng(seed), shape, dtype, style)
    job = client.submit(gram(x, **tiling), check=50.0, on_fault="raise")
    job.result()
    if style not in ("overflowing", "nan", "inf", "huge"):
        assert job.report.unchecked.get("matmul", 0) == 0


@pytest.mark.usefixtures("only_the_form")
@pytest.mark.parametrize("style", STYLES)
def test_hard_data_is_no_fault(client, style):
    clean(client, style, np.float32, 0, (40, 6), tile=8, block=4)


@pytest.mark.soak
@pytest.mark.usefixtures("only_the_form")
@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_much_hard_data_is_no_fault(client, style, dtype):
    for seed, shape in enumerate([(20_000, 3), (3000, 200), (5, 300), (1, 1), (700, 2)] * 4):
        clean(client, style, dtype, seed, shape, tile=max(shape) // (1 + seed % 3) + 1)


@pytest.mark.usefixtures("only_the_form")
def test_extended_precision_is_no_fault(client):
    clean(client, "plain", np.longdouble, 0, (40, 6), tile=8, block=4)
