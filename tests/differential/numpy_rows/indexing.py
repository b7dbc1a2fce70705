"""Keys and assignments."""

import copy
import operator

import numpy as np

from tests.differential import numpy_rows
from tests.differential.draws import ANY, TAME
from tests.differential.numpy_rows import anything
from tests.differential.routines import Row


def rows(names, draw, *args, **options):
    """Moving entries takes a step for each pair of blocks, so these cases have fewer blocks."""

    def smaller(d):
        if not d.real:
            d.side = lambda: d.pick(*[d.between(19, 28)] * 4, d.few())
            d.tall = lambda: (d.between(150, 300), d.between(2, 4))
        return draw(d)

    return numpy_rows.rows(names, smaller, *args, **options)


def lazy(d, x):
    return d.operand(x, "normal", x.ndim == 2 and x.dtype == bool and d.pick(True, False, False))


def index(d, length, shape=None, least=None):
    """Unsorted with repeats, sorted, a permutation or all alike; now and then out of bounds."""
    count = d.pick(length, length // 2 + 1, length // 30 + 1, d.few())
    least = -length if least is None else least
    x = d.rng.integers(least, max(length, 1) + d.pick(*[0] * 19, 9), shape or count)
    if shape is None:
        x = d.pick(x, x, np.sort(abs(x) % max(length, 1)), d.rng.permutation(length), x * 0)
    return lazy(d, x.astype(d.pick("i8", "i4")))


def mask(d, shape):
    return lazy(d, d.rng.random(shape) < d.pick(0.5, 0.5, 0.02, 0.95, 0))


def key_parts(d, shape):
    """The name of a kind of key, and its arrays."""
    lines = [d.pick(index, index, mask)(d, n) for n in shape]
    if len(shape) == 1:
        return d.pick(("plain", lines[0]), ("plain", index(d, shape[0], (d.few(), d.side()))))
    count = d.pick(d.few(), d.tall()[0])
    return d.pick(
        ("plain", lines[0]),
        ("plain", slice(None), lines[1]),
        ("plain", lines[0], d.key(shape[1])),
        ("plain", d.key(shape[0]), lines[1]),
        ("plain", *map(d.key, shape)),
        ("plain", *(index(d, n, (count,)) for n in shape)),
        ("plain", mask(d, shape)),
        ("crossed", *lines),
    )


def key_of(kind, parts):
    return np.ix_(*parts) if kind == "crossed" else parts


def picked(d):
    A = d.array()
    return A, *key_parts(d, A.value.shape)


def assigned(d):
    A, kind, *parts = picked(d)
    try:
        shape = A.value[key_of(kind, tuple(getattr(x, "value", x) for x in parts))].shape
    except IndexError:
        shape = ()
    shape = d.pick(shape, shape, shape, shape[-1:], (*shape[:-1], 1)[: len(shape)], ())
    value = d.array(shape, (A.value.dtype.str[1:], "i1"), TAME) if shape else d.pick(0, 0, 3)
    return A, value, kind, *parts


def assign(_, A, value, kind, *parts):
    A = A.copy()
    A[key_of(kind, parts)] = value
    return A


def in_place(function, A, *args):
    A = A.copy()
    function(A, *args)
    return A


def taken(d):
    A, axis = d.along()
    length = A.value.size if axis is None else A.value.shape[axis]
    return A, index(d, min(length, 900)), axis, None, d.pick("raise", "raise", "wrap", "clip")


def along_an_axis(d):
    A, axis = d.along(whole=False)
    shape = list(A.value.shape)
    shape[axis] = d.few()
    return A, index(d, A.value.shape[axis], tuple(shape)), axis


def put_along(d):
    A, at, axis = along_an_axis(d)
    return A, at, d.array(at.value.shape, (A.value.dtype.str[1:],)), axis


def compressed(d):
    A, axis = d.along()
    length = A.value.size if axis is None else A.value.shape[axis]
    return A, mask(d, d.pick(length, length, length // 2)), axis


def values_for(d, A, *shapes):
    return d.array(d.pick((1,), (d.few(),), *shapes), (A.value.dtype.str[1:],))


def masked(d):
    A = d.array()
    return A, mask(d, A.value.shape), values_for(d, A, A.value.shape)


def copied(d):
    A = d.array(None, ANY, TAME)
    shapes = A.value.shape, A.value.shape[-1:], (*A.value.shape[:-1], 1)
    return (
        A,
        d.array(d.pick(*shapes), (A.value.dtype.str[1:], "i1")),
        "same_kind",
        mask(d, d.pick(*shapes)),
    )


def flat(d):
    A = d.array()
    return A, index(d, min(A.value.size, 900)), values_for(d, A)


METHODS = ("fill", "flatten", "reshape", "compress", "__copy__", "__deepcopy__")
IN_PLACE = ["add", "sub", "mul", "floordiv", "mod", "pow", "lshift", "rshift", "and", "or", "xor"]


def operators(A, B, C):
    """Each is seen through another name for the same object."""
    changed = [A.copy() for _ in IN_PLACE]
    for name, X in zip(IN_PLACE, changed, strict=True):
        getattr(operator, f"i{name}")(X, B)
    Y = A.astype("f8")
    operator.imatmul(Y, C)
    operator.itruediv(Y, 4)
    return *changed, Y


def methods(A):
    filled = copy.deepcopy(copy.copy(A))
    filled.fill(3)
    return filled, A.flatten(), A.reshape(-1, 1), A.compress([False, True])


def by_labels(A, at):
    names = np.arange(len(A)) * 10
    return A[at] if isinstance(A, np.ndarray) else A.with_labels(names).loc[names[at]]


ROWS = {
    " ".join(f"Matrix.__i{name}__" for name in (*IN_PLACE, "matmul", "truediv")): Row(
        lambda d: (d.array((d.few(), 3), ("i8",), TAME), d.few(), np.eye(3)[::-1]), operators
    ),
    " ".join(f"Matrix.{name}" for name in METHODS): Row(
        lambda d: (d.array((d.few(), 20)),), methods
    ),
    "Matrix.loc": Row(lambda d: (d.array((20, d.few())), d.rng.integers(20, size=9)), by_labels),
    "Matrix.__setitem__": rows("put", assigned, call=assign, eager=True)["numpy.put"],
    "Matrix.__getitem__:arrays": rows(
        "take", picked, call=lambda _, A, kind, *x: A[key_of(kind, x)], eager=True
    )["numpy.take"],
    **rows("take", taken),
    **rows("copy", lambda d: (anything(d),)),
    **rows(
        "apply_along_axis",
        lambda d: (d.pick(np.max, np.sort), d.pick(0, 1), d.matrix()),
        eager=True,
    ),
    **rows("apply_over_axes", lambda d: (np.max, d.matrix(), d.pick(0, (1, 0)))),
    **rows("unravel_index", lambda d: (index(d, 60, least=0), (3, 5, 4), d.pick("C", "F"))),
    **rows(
        "ravel_multi_index",
        lambda d: (index(d, 9, 70), index(d, 5, 70), d.pick("wrap", "clip")),
        call=lambda f, i, j, mode: f((i, j), (7, 4), mode),
    ),
    **rows("take_along_axis", along_an_axis),
    **rows("compress", compressed, call=lambda f, A, m, axis: f(m, A, axis), eager=True),
    **rows("extract", lambda d: masked(d)[:2], call=lambda f, A, m: f(m, A), eager=True),
    **rows("nonzero flatnonzero argwhere", lambda d: (anything(d),), eager=True),
    **rows("ix_", lambda d: (index(d, 50), mask(d, 900)), eager=True),
    **rows("put", flat, call=in_place),
    **rows("put_along_axis", put_along, call=in_place),
    **rows("putmask", masked, call=in_place),
    **rows("place", masked, call=in_place, eager=True),
    **rows("copyto", copied, call=in_place),
    **rows("fill_diagonal", lambda d: (A := d.matrix(), values_for(d, A), d.flag()), call=in_place),
}
