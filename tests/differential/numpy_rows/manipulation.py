import numpy as np

from tests.differential.draws import Draw
from tests.differential.numpy_rows import anything
from tests.differential.numpy_rows.indexing import index, mask, rows


def listed(function, *arrays, **options):
    return function(list(arrays), **options)


def resized(shape, axis, length):
    return tuple(length if k == axis % len(shape) else n for k, n in enumerate(shape))


def parts(d, axis):
    A = d.array()
    shape = A.value.shape
    lengths = [d.pick(1, d.few(), shape[axis % len(shape)], 0) for _ in range(d.between(1, 3))]
    return A, *(d.array(resized(shape, axis, n)) for n in lengths)


def joined(d):
    axis = d.pick(0, 0, -1, -1, None)
    return *parts(d, axis or 0), {"axis": axis}


def vectors(d):
    shape = d.pick(d.tall()[:1], (d.side(),))
    return tuple(d.array(shape) for _ in range(d.between(1, 4)))


def quarters(d):
    (m, n), (p, q) = d.plane(), (d.few(), d.few())
    return tuple(d.array(shape) for shape in ((m, n), (m, q), (p, n), (p, q)))


def new_shape(d):
    A = anything(d)
    size = A.value.size
    width = d.pick(*[n for n in range(1, 200) if not size % n])
    shape = d.pick(-1, (-1, 1), (1, -1), (-1, width), (width, -1), A.value.shape[::-1], (7, -1))
    return A, shape, d.pick("C", "C", "F")


def repeated(d):
    A, axis = d.along()
    length = A.value.size if axis is None else A.value.shape[axis]
    return A, d.pick(0, 2, 3, d.rng.integers(0, 4, length)), axis


def deleted(d):
    A, axis = d.along()
    length = A.value.size if axis is None else A.value.shape[axis]
    return A, d.pick(d.key(length), d.key(length), index(d, length), mask(d, length)), axis


def inserted(d):
    A, axis = d.along(whole=False)
    shape = A.value.shape
    at = d.rng.integers(-shape[axis], shape[axis] + 1, d.few())
    values = d.array(resized(shape, axis, len(at)), ("i1",))
    line = d.array(shape[::-1][axis:][:1], ("i1",))
    return A, *d.pick((at, values), (at, 7), (at[:1], values), (int(at[0]), line)), axis


def padded(d):
    A = d.array()
    mode = d.pick("constant", "constant", "edge", "wrap", "reflect", "symmetric")
    options = {"constant_values": d.pick(0, 1, (2, 3))} if mode == "constant" else {}
    return A, d.pick(1, (0, 3), (12, 2), [(2, 0), (1, 4)][: A.value.ndim]), mode, options


def padded_with_arithmetic(d):
    mode = d.pick("maximum", "minimum", "mean", "linear_ramp")
    options = {"end_values": (0, 2)} if mode == "linear_ramp" else {"stat_length": d.pick(None, 3)}
    return d.array(None, ("f8", "i8"), ("normal",)), (3, 2), mode, options


def close(case):
    np.testing.assert_allclose(case.got[0], case.expected[0], atol=1e-12)


def stretched(d):
    m, n = d.plane()
    return d.array(d.pick((n,), (1, n), (m, 1), (1,), (m, n))), (m, n)


def one(d):
    return (anything(d),)


def sections(d):
    return d.array(), d.pick(1, 2, 3, [2, 40], [-5])


ROWS = {
    **rows("transpose ravel squeeze atleast_1d atleast_2d fliplr flipud", one),
    **rows("flip", Draw.along),
    **rows("rot90", lambda d: (d.array(), d.between(-1, 4), d.pick((0, 1), (1, 0)))),
    **rows("moveaxis rollaxis swapaxes", lambda d: (d.array(), d.between(-2, 1), d.between(-2, 1))),
    **rows("reshape", new_shape),
    **rows("expand_dims", lambda d: (d.array((d.side(),)), d.between(-2, 2))),
    **rows("broadcast_to", stretched),
    **rows("broadcast_arrays", lambda d: (d.array((d.side(), 1)), d.array((d.side(),)))),
    **rows(
        "meshgrid",
        lambda d: (*(d.array((d.side(),)) for _ in "xy"), {"indexing": d.pick("xy", "ij")}),
    ),
    **rows("concatenate", joined, call=listed),
    **rows("vstack", lambda d: parts(d, 0), call=listed),
    **rows("hstack", lambda d: parts(d, -1), call=listed),
    **rows("column_stack stack vstack:vectors", vectors, call=listed),
    **rows("block", quarters, call=lambda f, a, b, c, e: f([[a, b], [c, e]])),
    **rows("append", lambda d: (*parts(d, 0)[:2], d.pick(0, None))),
    **rows("split array_split hsplit vsplit", sections),
    **rows("unstack", lambda d: (d.array((d.few(), d.side())),)),
    **rows("repeat", repeated),
    **rows(
        "tile", lambda d: (d.array(d.pick(None, (3,), (2, 3))), d.pick(2, (2, 1), (1, 0), (18, 2)))
    ),
    **rows("resize", lambda d: (d.array(), d.plane())),
    **rows("roll", lambda d: (lambda A, axis: (A, d.between(-99, 99), axis))(*d.along())),
    **rows("delete", deleted, eager=True),
    **rows("insert", inserted),
    **rows("pad", padded),
    **rows("pad:arithmetic", padded_with_arithmetic, close),
}
