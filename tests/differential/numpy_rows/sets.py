import numpy as np

from tests.differential.numpy_rows import rows
from tests.differential.numpy_rows.sorting import array, shape


def flags(d):
    return d.flag(), d.flag(), d.flag()


def lines(d):
    axis = d.between(0, 1)
    return (
        d.array((max(shape(d)), d.between(1, 3))[:: 1 - 2 * axis], ("?", "i1", "i8", "f8")),
        *flags(d),
        axis,
    )


def pair(d):
    A = array(d, ("?", "i1", "i8", "f4", "f8", "c16"))
    shared = d.operand(A.value.ravel()[:: d.pick(2, 300)], A.kind, False)
    return d.pick((A, shared), (shared, A), (A, array(d, ("i1", "f8"))))


def in_order(f, x):
    """NumPy's order is unspecified."""
    return np.sort(f(x))


def one_nan(function, x):
    """NumPy's sort is not stable here, so each NaN may get the place of any other."""
    values, inverse = function(x)
    return values, np.minimum(inverse, int((values == values).sum()))


ROWS = {
    **rows("unique", lambda d: (array(d), *flags(d), {"equal_nan": d.flag()}), eager=True),
    **rows("unique:axis", lines, eager=True),
    **rows("unique_values", lambda d: (array(d),), call=in_order, eager=True),
    **rows("unique_counts unique_all", lambda d: (array(d),), eager=True),
    **rows("unique_inverse", lambda d: (array(d),), call=one_nan, eager=True),
    **rows("isin", lambda d: (*pair(d), {"invert": d.flag()})),
    **rows("union1d setdiff1d setxor1d", pair, eager=True),
    **rows("intersect1d", lambda d: (*pair(d), {"return_indices": d.flag()}), eager=True),
}
