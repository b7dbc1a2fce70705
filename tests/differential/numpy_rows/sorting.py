import numpy as np

from tests.differential import judges as j
from tests.differential.draws import ANY, WILD
from tests.differential.numpy_rows import rows


def shape(d, *more):
    """Scaled down, a block has some 200 entries, so these take two rounds of merging at most."""
    if d.real or d.thin:
        return d.shape()
    tall, square = (d.between(250, 500), d.between(2, 3)), (d.between(20, 40), d.between(20, 40))
    return d.pick(tall, tall[::-1], square, square, (d.between(1, 2000),), *more)


def array(d, dtypes=ANY, kinds=WILD):
    return d.array(shape(d, d.pick((0, 3), (3, 0), (0,), (1, 1))), dtypes, kinds)


def along(d):
    A = array(d)
    return A, d.pick(*range(-1, A.value.ndim), None)


def keys(d):
    size = shape(d)
    each = [d.array(size, ("?", "i1")), *(d.array(size) for _ in range(d.between(0, 2)))]
    return *each[::-1], {"axis": d.between(-1, len(size) - 1)}


def partition(d):
    A, axis = along(d)
    length = A.value.size if axis is None else A.value.shape[axis]
    return A, d.pick(length // 2, -1, [0, length // 3], length), axis


def partitioned(case):
    """The sorted order is one of those that NumPy allows."""
    a, _, axis = case.args
    expected = (
        np.sort(a, axis) if case.reference(np.array([7.5]), 0, 0) else np.argsort(a, axis, "stable")
    )
    j.equal(j.Case(case.args, case.got, (expected,), case.reference))


def search(d):
    x = np.sort(d.entries((d.pick(0, 1, 50, 1000, 2000),), d.pick(*ANY), d.pick(*WILD)))
    table = d.operand(x, "sorted", False)  # The first operand that is drawn is a Matrix.
    return table, d.pick(array(d), array(d, (x.dtype,)), 2), d.pick("left", "right")


ROWS = {
    **rows("sort", lambda d: (*along(d), d.pick(None, "stable"))),
    **rows("sort_complex", lambda d: (array(d),)),
    **rows("argsort", lambda d: (*along(d), "stable")),
    **rows("lexsort", keys, call=lambda f, *each, **options: f(each, **options)),
    **rows("lexsort:matrix", lambda d: (d.array((d.between(1, 4), max(shape(d)))),)),
    **rows("partition argpartition", partition, partitioned),
    **rows("searchsorted", search),
}
