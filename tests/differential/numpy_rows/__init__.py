"""The table of NumPy's functions. Each module here has the ``ROWS`` of one family.

A key is "numpy.", a function's name, and after a colon perhaps a variant of it.
"""

import importlib
import pkgutil
from operator import attrgetter

import numpy as np

import madlinq as ml
from tests.differential import judges
from tests.differential.draws import ANY, WILD
from tests.differential.routines import Row


def rows(names, draw, judge=judges.equal, *, call=None, eager=False):
    """A row for each of the names, which compares ``np.name`` of matrices and of arrays.

    ``draw(d)`` gives the arguments, of which a last dict holds the keywords. For operands that are
    nested or named, ``call(function, *arguments)`` makes the call. Every result must be a lazy
    Matrix, unless the function is ``eager``: it runs a job at the call, or gives plain values.
    """

    def row(function):
        def theirs(*args):
            *args, options = args if args and isinstance(args[-1], dict) else (*args, {})
            made = call(function, *args, **options) if call else function(*args, **options)
            return tuple(made) if isinstance(made, list | tuple) else made

        def ours(*args):
            made = theirs(*args)
            each = made if isinstance(made, tuple) else (made,)
            assert eager or all(isinstance(x, ml.Matrix) for x in each), "it gathers"
            return made

        return Row(draw, ours, theirs, judge, lazy=not eager)

    return {f"numpy.{name}": row(attrgetter(name.partition(":")[0])(np)) for name in names.split()}


def anything(d, *kinds):
    """As ``d.array``, and now and then a Matrix of no dimensions."""
    shape = d.pick(*[None] * 11, ())
    if shape is None:
        return d.array(None, *kinds)
    A = d.array((1,), *kinds)
    return type(A)(A.value.reshape(()), A.kind, "source", False)


def along(dtypes=ANY, kinds=WILD):
    """Draws an array, an axis or ``None``, and ``keepdims``."""
    return lambda d: (*d.along(dtypes, kinds), {"keepdims": d.flag()})


def beside(d, A, dtypes=ANY, whole=False):
    """An array that broadcasts to the shape of ``A``, or with ``whole`` has that shape."""
    shape = A.value.shape or (1,)
    return d.array(shape if whole else d.pick(shape, shape[-1:], (*shape[:-1], 1)), dtypes)


NUMPY = {
    key: row
    for family in pkgutil.iter_modules(__path__)
    for key, row in importlib.import_module(f"{__name__}.{family.name}").ROWS.items()
}
