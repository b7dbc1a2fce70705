import numpy as np

from tests.differential import judges as j
from tests.differential.draws import ANY, INEXACT, ORDERED, REAL, TAME, WILD
from tests.differential.numpy_rows import anything, beside, rows


def one(dtypes=ANY, kinds=WILD):
    return lambda d: (anything(d, dtypes, kinds),)


def bounded(d):
    A = d.array(None, ORDERED)
    return A, d.pick(None, 0, beside(d, A, ORDERED)), d.pick(None, 2, 0.5, beside(d, A, ORDERED))


def chosen(d, zero=0):
    A = d.array()
    return A, *(d.pick(zero, 2.5, beside(d, A), beside(d, A)) for _ in range(2))


def alike(d):
    A = anything(d)
    return A, d.pick(A, A, beside(d, A), d.array(), 0), {"equal_nan": d.flag()}


def tabled(d):
    return d.array(None, REAL), np.sort(d.rng.standard_normal(d.few()))


def polynomials(d):
    A = d.matrix(["i8"], TAME)
    return d.array((d.few(), d.pick(1, A.value.shape[1])), ["i8"], TAME), A


def pieces(f, A):
    return f(A, [A < 0, A > 1, A > 2], [abs, lambda x: x * 2, 7, -1])


ROWS = {
    **rows("real imag iscomplex isreal real_if_close", one(), eager=True),
    **rows("isposinf isneginf fix", one(ORDERED)),
    **rows("sinc i0", one(REAL, ["normal"]), j.last_bits),
    **rows("angle", lambda d: (anything(d), d.flag()), j.last_bits),
    **rows("astype", lambda d: (d.array(None, REAL, TAME), d.pick(*INEXACT))),
    **rows("round around", lambda d: (anything(d, (*INEXACT, "i4")), d.between(-1, 3))),
    **rows("nan_to_num", lambda d: (anything(d), d.pick({}, {"nan": 3, "posinf": 5}))),
    **rows("clip", bounded),
    **rows("where", chosen),
    **rows(
        "select",
        lambda d: chosen(d, False),  # NumPy refuses a Python integer beside unsigned ones.
        call=lambda f, A, x, y: f([A == 0, A.real > 1], [x, A], y),
    ),
    **rows(
        "choose",
        lambda d: (A := d.array(None, ["i1"]), beside(d, A), d.pick("wrap", "clip", "raise")),
        call=lambda f, A, B, mode: f(A, [B, 2, A], mode=mode),
    ),
    **rows("piecewise", lambda d: (d.array(None, REAL),), call=pieces),
    **rows("interp", tabled, j.last_bits, call=lambda f, A, xp: f(A, xp, xp**2, left=-1)),
    **rows("digitize", lambda d: (*tabled(d), d.flag())),
    **rows("polyval", tabled, call=lambda f, A, p: f(p, A)),
    **rows("polyval:columns", polynomials),
    **rows("isclose allclose array_equal", alike),
    **rows("array_equiv", lambda d: alike(d)[:2]),
}
