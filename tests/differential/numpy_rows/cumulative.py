import numpy as np

from tests.differential import judges as j
from tests.differential.draws import ANY, ORDERED, REAL, SOLVABLE, TAME
from tests.differential.numpy_rows import rows


def by_keyword(d):
    A, axis = d.along(ORDERED)
    return A, {"axis": axis, "include_initial": d.flag()}


def differenced(d):
    A, axis = d.along(ANY, whole=False)
    return A, d.pick(1, 1, 2, 0), axis, d.pick({}, {}, {"prepend": 1}, {"append": 0})


def sampled(d):
    A, axis = d.along(("f8", "i8", "c16"), ("normal", "nan"), whole=False)
    return A, d.pick(0.5, np.cumsum(d.rng.uniform(1, 2, A.value.shape[axis]))), axis


def curves(d):
    m, n = d.plane()
    shapes = d.pick(((n,), (m, n)), ((1, n), (m, n)), ((m, n), (1, n)))
    return tuple(d.array(shape, ("f8", "i8"), ["normal"]) for shape in shapes)


def integral(f, A, x, axis):
    return f(A, x, axis=axis) if np.ndim(x) else f(A, dx=float(x), axis=axis)


def near(case):
    np.testing.assert_allclose(case.got[0], case.expected[0], 1e-10, 1e-10)


ROWS = {
    **rows("cumsum nancumsum", lambda d: d.along(ANY)),
    **rows("cumprod nancumprod", lambda d: d.along(ORDERED)),
    **rows("diff", differenced),
    **rows("ediff1d", lambda d: (d.array(None, SOLVABLE), d.pick(None, [1, 2]), d.pick(None, 3))),
    **rows("trapezoid", sampled, near, call=integral),
    **rows("trapezoid:broadcast", curves, near),
    **rows("gradient", lambda d: (d.array(None, REAL),), j.last_bits),
    **rows(
        "gradient:spaced",
        lambda d: (A := d.matrix(["f8"], TAME[:1]), d.pick(2.0, np.arange(len(A.value)) ** 1.5)),
        near,
        # For a single point, NumPy fails with an IndexError before it reaches its own refusal.
        call=lambda f, A, x: f(A, x if len(A) > 1 else 2.0, axis=0, edge_order=2),
    ),
}
if hasattr(np, "cumulative_sum"):
    ROWS |= rows("cumulative_sum cumulative_prod", by_keyword)
