import numpy as np

from tests.differential import judges as j
from tests.differential.draws import ANY, WILD
from tests.differential.numpy_rows import anything, rows


def keys(d):
    shape = d.shape()
    each = [d.array(shape, ("?", "i1")), *(d.array(shape) for _ in range(d.between(0, 2)))]
    return *each[::-1], {"axis": d.between(-1, len(shape) - 1)}


def partition(d):
    A, axis = d.along()
    length = A.value.size if axis is None else A.value.shape[axis]
    return A, d.pick(length // 2, -1, [0, length // 3], length), axis


def partitioned(case):
    """The sorted order is one of those that NumPy allows."""
    a, _, axis = case.args
    expected = np.sort(a, axis) if case.reference(np.array([7.5]), 0, 0) else np.argsort(a, axis, "stable")
    j.equal(j.Case(case.args, case.got, (expected,), case.reference))


def search(d):
    x = np.sort(d.entries((d.pick(0, 1, 50, 3000, 20000),), d.pick(*ANY), d.pick(*WILD)))
    V = d.pick(anything(d), anything(d, (x.dtype,)))
    return d.operand(x, "sorted", False), V, d.pick("left", "right")


ROWS = {
    **rows("sort", lambda d: (*d.along(), d.pick(None, "stable"))),
    **rows("sort_complex", lambda d: (d.array(),)),
    **rows("argsort", lambda d: (*d.along(), "stable")),
    **rows("lexsort", keys, call=lambda f, *each, **options: f(each, **options)),
    **rows("lexsort:matrix", lambda d: (d.array(d.tall()[::-1]),)),
    **rows("partition argpartition", partition, partitioned),
    **rows("searchsorted", search),
}
