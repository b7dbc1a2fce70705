"""Algorithms that must see values to know when to stop, as lazy matrices that run in one job."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial, wraps
from typing import Any

import numpy as np

from madlinq.backend.threads import single_threaded
from madlinq.matrix.calls import calls
from madlinq.matrix.matrix import Matrix, as_matrix
from madlinq.matrix.results import declared_results
from madlinq.ops.arguments import Arguments, captured, cluster_parameters, read_only, several
from madlinq.ops.programs.retiling import conform, retile
from madlinq.plan.cluster import Cluster, planning_for
from madlinq.plan.layout import Layout
from madlinq.plan.logical import lower
from madlinq.plan.planner import fitted
from madlinq.plan.stage import Converging, Expr, Fetch, Hold, Iteration, Phase, Rounds, Stage
from madlinq.plan.tiling import as_plane

Algorithm = Callable[..., Generator[Any, Any, Any]]
Wrap = Callable[[Sequence[Expr]], list[Matrix]]
Preview = Callable[..., tuple["keep", str]]


@dataclass(frozen=True, eq=False)
class keep:
    """Yield this to be sent the same matrix, or tuple of them, persisted. An array comes
    back as a Matrix.

    Keeping each iterate stops the plan from growing with every round. ``copies`` says on how many
    nodes, so that by default one may be lost. A ``name`` marks the bulk of the work. That round is
    most of the progress, and the message has the name if the matrices cannot fit.
    """

    matrices: Matrix | tuple[Matrix, ...]
    copies: int = 2
    name: str = ""

    def __post_init__(self) -> None:
        if not isinstance(self.copies, int | np.integer):
            raise TypeError(
                f"keep's copies must be a whole number, not a {type(self.copies).__name__}; "
                "several matrices go in a tuple, as in keep((A, v))"
            )


def iterative(
    *, out: Any, dtype: Any = None, pure: bool = False, preview: Preview | None = None
) -> Callable[[Algorithm], Callable[..., Any]]:
    """Turn a generator into a function that returns lazy matrices.

    The generator yields a Matrix, or a tuple of them, and is sent the values; or it yields
    ``keep(...)``. It returns its results, which ``out`` and ``dtype`` declare as for ``program``,
    except that a function given as ``out`` sees the matrices themselves. Unless it is ``pure``,
    its globals are copied at the call, and its arguments keep their labels.

    It may also yield a ``Converging``, a warning, or a string that names its method in the report.
    ``explain`` calls ``preview``, if there is one, with the generator's arguments. That gives the
    ``keep(...)`` which costs most, and a description of the method.
    """

    def decorate(algorithm: Algorithm) -> Callable[..., Any]:
        name = algorithm.__name__.lstrip("_")
        asking = cluster_parameters(inspect.signature(algorithm))

        @wraps(algorithm)
        def start(*args: Any, **kwargs: Any) -> Any:
            own = algorithm, read_only(out), read_only(dtype)
            copies, values, named = captured(None if pure else own, args, kwargs)
            copy, shapes, dtypes = copies or own
            arguments = Arguments(values, named, asking)
            matrices = arguments.operands(args, kwargs)
            axes = [(x.ndim, () if pure else x._labels) for x in matrices]
            ndims: list[int] = []
            single = True

            def wrap(exprs: Sequence[Expr]) -> list[Matrix]:
                return [Matrix(expr, *each) for expr, each in zip(exprs, axes, strict=True)]

            def build(cluster: Cluster, *exprs: Expr) -> tuple[Expr, ...]:
                nonlocal single
                given, operands = arguments.on(cluster), wrap(exprs)
                given.call(copy, operands).close()  # Wrong arguments fail now, not in the job.
                declared = given.call(shapes, operands) if callable(shapes) else shapes
                had = [expr.layout for expr in exprs]
                results = declared_results(declared, dtypes, had)
                ndims[:] = [2 if ndim is None else ndim for _, ndim in results]
                layouts = [fitted(layout, had, cluster) for layout, _ in results]
                single = not several(declared)

                def rounds(*inputs: Expr) -> Rounds:
                    returned = yield from _translated(name, given.call(copy, wrap(inputs)), cluster)
                    with planning_for(cluster):
                        return _as_declared(name, (returned,) if single else returned, layouts)

                shown = preview and partial(_previewed, partial(given.call, preview), wrap, cluster)
                return Stage.unique(Iteration(name, rounds, shown), exprs, layouts).exprs()

            made = tuple(map(Matrix, calls(build, *(x._logical for x in matrices)), ndims))
            return made[0] if single else made

        return start

    return decorate


def _previewed(preview: Preview, wrap: Wrap, cluster: Cluster, *inputs: Expr) -> tuple[Hold, str]:
    request, description = preview(wrap(inputs))
    matrices = request.matrices if isinstance(request.matrices, tuple) else (request.matrices,)
    exprs = lower([x._logical for x in matrices], cluster)
    return Hold(tuple(exprs), request.copies, request.name), description


def _translated(
    name: str, generator: Generator[Any, Any, Any], cluster: Cluster
) -> Generator[Any, Any, Any]:
    """Pass on the generator's requests as expressions, and the answers as what users get."""
    answer: Any = None
    with closing(generator):
        while True:
            # After one small call, BLAS's own threads would spin on the engine's cores.
            single_threaded.acquire()
            try:
                with planning_for(cluster):
                    request = generator.send(answer)
            except StopIteration as stop:
                return stop.value
            finally:
                single_threaded.release()
            if isinstance(request, Phase | Warning | str | Converging):
                answer = yield request
                continue
            wanted = request.matrices if isinstance(request, keep) else request
            matrices = wanted if isinstance(wanted, tuple) else (wanted,)
            if isinstance(request, keep):
                with planning_for(cluster):
                    matrices = tuple(x if isinstance(x, Matrix) else as_matrix(x) for x in matrices)
            elif not all(isinstance(x, Matrix) for x in matrices):
                raise TypeError(f"{name} must yield matrices or keep(matrices), not {wanted!r}")
            exprs = tuple(lower([x._logical for x in matrices], cluster))
            if isinstance(request, keep):
                held = yield Hold(exprs, request.copies, request.name)
                answer = tuple(map(Matrix._with, matrices, held))
            else:
                answer = tuple(map(Matrix._value, matrices, (yield Fetch(exprs))))
            answer = answer if isinstance(wanted, tuple) else answer[0]


def _as_declared(name: str, returned: Any, layouts: Sequence[Layout]) -> tuple[Expr, ...]:
    if not isinstance(returned, tuple | list) or len(returned) != len(layouts):
        raise TypeError(f"{name} must return a tuple of {len(layouts)} matrices")
    exprs = []
    for value, layout in zip(returned, layouts, strict=True):
        matrix = as_matrix(value)
        if as_plane(matrix.shape) != layout.shape:
            raise ValueError(f"{name} returned shape {matrix.shape}, but declared {layout.shape}")
        if not np.can_cast(matrix.dtype, layout.dtype, "same_kind"):
            raise TypeError(f"{name} returned {matrix.dtype}, but declared {layout.dtype}")
        exprs.append(conform(retile(matrix._expr, layout.rows, layout.cols), layout))
    return tuple(exprs)
