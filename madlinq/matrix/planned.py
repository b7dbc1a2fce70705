"""``@planned``: a function of matrices that picks its method once the cluster is known."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import partial, wraps
from typing import Any, overload

from madlinq.matrix.calls import calls
from madlinq.matrix.matrix import Matrix
from madlinq.ops.arguments import Arguments, captured, cluster_parameters
from madlinq.plan.cluster import Cluster
from madlinq.plan.logical import lower
from madlinq.plan.stage import Expr

Function = Callable[..., Any]


@overload
def planned(function: Function, /, *, pure: bool = False) -> Function: ...
@overload
def planned(*, pure: bool = False) -> Callable[[Function], Function]: ...
def planned(function: Function | None = None, /, *, pure: bool = False) -> Function:
    """Make a function of lazy matrices run again whenever they are planned for another cluster.

    It may then choose its method by ``A.tile`` and ``A.block``, and by a parameter that is
    annotated ``Cluster``. It returns a matrix or a tuple of them, whose shapes, dtypes and labels
    must not depend on that choice. Its globals are copied at the call, unless it is ``pure``.
    """
    if function is None:
        return partial(planned, pure=pure)
    asking = cluster_parameters(inspect.signature(function))

    @wraps(function)
    def start(*args: Any, **kwargs: Any) -> Any:
        copy, given, named = captured(None if pure else function, args, kwargs)
        arguments = Arguments(given, named, asking, tokenized=False)
        matrices = arguments.operands(args, kwargs)
        outlines = list(map(_outline, matrices))
        first: list[Any] = []

        def build(cluster: Cluster, *operands: Expr) -> list[Expr]:
            tiled = list(map(Matrix._with, outlines, operands))
            returned = arguments.on(cluster).call(copy or function, tiled)
            results = returned if isinstance(returned, tuple) else (returned,)
            shown = tuple(map(_outline, results))
            first[:] = first or [shown if isinstance(returned, tuple) else shown[0]]
            return lower([result._logical for result in results], cluster)

        made, (returned,) = calls(build, *(matrix._logical for matrix in matrices)), first
        if isinstance(returned, tuple):
            return tuple(map(Matrix._with, returned, made))
        return returned._with(made[0])

    return start


def _outline(matrix: Matrix) -> Matrix:
    """Its dimensions and labels, without counting as a matrix that the program holds."""
    return matrix._with(matrix._logical.unheld())
