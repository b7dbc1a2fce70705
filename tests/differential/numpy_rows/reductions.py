import numpy as np

from tests.differential import judges as j
from tests.differential.draws import ANY, ORDERED, REAL, TAME
from tests.differential.numpy_rows import along, beside, rows

WHOLE = ("?", "i1", "i8", "u1")


def masked(d):
    A, axis, options = along(("i1", "i8"))(d)
    return A, axis, beside(d, A, ["?"]), {**options, "initial": 3}


def pair(d):
    return tuple(d.array((d.side(),), REAL) for _ in range(2))


ROWS = {
    **rows("sum nansum", along(), j.rounded),
    **rows("prod nanprod", along(WHOLE)),
    **rows("min max amin amax argmin argmax ptp", along(ORDERED)),
    **rows("nanmin nanmax nanargmin nanargmax", along(ORDERED, ("nan", "nan", "normal"))),
    **rows("any all count_nonzero", along()),
    **rows(
        "sum:where prod:where max:where nanmin:where",
        masked,
        call=lambda f, A, axis, mask, **options: f(A, axis, where=mask, **options),
    ),
    **rows("subtract.reduce fmax.reduce", along(REAL)),
    **rows("bitwise_xor.reduce logical_xor.reduce gcd.reduce", along(WHOLE)),
    **rows("logaddexp.reduce", along(["f8"], ["normal"]), j.within(1e-12)),
    **rows("maximum.accumulate subtract.accumulate", lambda d: d.along(ORDERED, whole=False)),
    **rows("subtract.outer less.outer", pair),
    **rows(
        "add:dtype", lambda d: (*d.broadcast(ANY, TAME), {"dtype": d.pick("c8", "f4", "f8", "i8")})
    ),
    **rows(
        "subtract:where",
        lambda d: (A := d.array(None, REAL), beside(d, A, ["?"])),
        call=lambda f, A, mask: np.where(mask, f(A, 2, where=mask, out=None), 0),
    ),
}
