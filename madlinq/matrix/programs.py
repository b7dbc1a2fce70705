"""``@program``: a sequential function over tiles becomes an operation on lazy matrices."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial, update_wrapper
from typing import Any, Self, cast, overload

from madlinq import client
from madlinq.matrix import labels
from madlinq.matrix.arguments import Arguments, declared_results, several
from madlinq.matrix.binding import Decorated, bound
from madlinq.matrix.matrix import Matrix, as_matrix
from madlinq.ops.checking.claims import RECOMPUTE, Equation
from madlinq.ops.operation import Operation
from madlinq.ops.stages.retiling import align, conform, for_dense_work
from madlinq.ops.tile import Tiles
from madlinq.plan.recipe import MAX_VERTICES, Program, Recipe
from madlinq.plan.stage import Expr, Stage
from madlinq.plan.tracer import Trace, current


class TileProgram(Decorated):
    """Called with matrices, it gives lazy ones; called inside a program, it runs in line."""

    def __init__(self, function: Callable[..., Any], out: Any, dtype: Any) -> None:
        if not callable(function):
            raise TypeError(f"@program decorates a function, not {type(function).__name__}")
        if dtype is not None and out is None:
            raise TypeError("a program's dtype= goes with out=; without both, it is traced")
        update_wrapper(self, function)
        self._function = function
        self._out = out
        self._dtype = dtype
        self._program = Program(function, Tiles, check=RECOMPUTE, reads_all=lambda _: False)
        self._program.function = partial(_run, function)

    def __repr__(self) -> str:
        return f"<program {self._program.name}>"

    def _parts(self) -> Iterable[Any]:
        return (self._function,)

    def _remade(self, copy: Callable[[Any], Any]) -> Self:
        other = type(self)(copy(self._function), self._out, self._dtype)
        other._program.check = self._program.check
        other._program.reads_all = self._program.reads_all
        return other

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if current.get(None) is not None:
            args = tuple(map(_unshared, args))
            return self._function(*args, **{name: _unshared(x) for name, x in kwargs.items()})
        args, kwargs = _with_matrices(self._function, args, kwargs)
        arguments = Arguments(args, kwargs, Matrix)
        matrices = arguments.operands(args, kwargs)
        if self._program.token is None:  # The library's routines know which axes they pair.
            labels.compare_related([matrix._labels for matrix in matrices])
        exprs = align([matrix._expr for matrix in matrices])
        program, params = bound(self)._program, {"arguments": arguments}
        roomier = [for_dense_work(expr, client.block_limit_bytes()) for expr in exprs]
        if roomier != exprs and _fills(program, params, exprs):
            exprs = align(roomier)
        ndims: list[int | None]
        if self._out is None:
            stage = Stage.call(program, exprs, params)
            ndims = [None] * len(stage.layouts)
            single = isinstance(stage.body, Recipe) and stage.body.single
        else:
            layouts = [replace(expr.layout, sparse=False, empty="none") for expr in exprs]
            declared = arguments.call(self._out, layouts) if callable(self._out) else self._out
            results = declared_results(declared, self._dtype, layouts)
            stage = Stage.call(program, exprs, params, [layout for layout, _ in results])
            ndims, single = [ndim for _, ndim in results], not several(declared)
        vectors = any(matrix.ndim == 1 for matrix in matrices)
        made = tuple(map(partial(_result, vectors), stage.exprs(), ndims))
        return made[0] if single else made


@overload
def program(function: Callable[..., Any], /) -> TileProgram: ...
@overload
def program(
    *, out: Any = None, dtype: Any = None
) -> Callable[[Callable[..., Any]], TileProgram]: ...
def program(
    function: Callable[..., Any] | None = None, /, *, out: Any = None, dtype: Any = None
) -> Any:
    """Turn a function over ``Tiles`` into one over lazy matrices.

    Each ``Matrix`` argument arrives as ``Tiles``, retiled so that axes of equal length agree, and
    so does an array given for a parameter that is annotated ``Tiles``. Other values arrive as they
    are. The function returns ``Tiles`` or a tuple of them. Its globals and closure variables keep
    the objects that they name at the call, and it must depend on nothing else that changes.
    Axes of two arguments that have one length and share a label must have the same labels.

    It is traced at the call, to learn the results' shapes and report mistakes, unless ``out``
    declares them: a shape or a list of shapes, or a function that gives them from the program's own
    arguments, of which each matrix has only ``shape``, ``grid`` and ``dtype``. The results then
    have ``dtype``, by default the arguments' common one.
    """
    decorate = partial(TileProgram, out=out, dtype=dtype)
    return decorate if function is None else decorate(function)


def solves(equation: Callable[..., Equation]) -> Callable[[TileProgram], TileProgram]:
    """Give a program its stage check: ``equation(result, *arguments)``, over expressions."""

    def claim(stage: Stage) -> Equation:
        made: Equation = stage.params["arguments"].call(
            partial(equation, Expr(stage)), stage.inputs
        )
        return made

    def decorate(program: TileProgram) -> TileProgram:
        program._program.check = claim
        program._program.reads_all = lambda _: True
        return program

    return decorate


def _run(function: Callable[..., Any], /, *grids: Tiles, arguments: Arguments) -> Any:
    return arguments.call(function, grids)


def _unshared(x: Any) -> Any:
    return x.copy() if isinstance(x, Tiles) else x


def _with_matrices(
    function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """The arguments, with a Matrix for each array whose parameter is annotated ``Tiles``."""
    signature = inspect.signature(function)
    given = signature.bind(*args, **kwargs)
    for name, value in given.arguments.items():
        parameter = signature.parameters[name]
        annotation = getattr(parameter.annotation, "__name__", str(parameter.annotation))
        if annotation.rpartition(".")[2] == "Tiles" and value is not None:
            variadic = parameter.kind is parameter.VAR_POSITIONAL
            given.arguments[name] = tuple(map(as_matrix, value)) if variadic else as_matrix(value)
    return given.args, given.kwargs


def _fills(program: Program, params: dict[str, Any], exprs: Iterable[Expr]) -> bool:
    """Whether a program makes any sparse tile dense, or makes a dense one of the same shape."""
    trace = Trace(Tiles, [expr.layout for expr in exprs], MAX_VERTICES)
    trace.run(lambda: program.function(*trace.arguments, **params))
    return any(
        not cast("Operation", call.op).sparse
        or any(made.shape == form.shape and not made.sparse for made in call.results)
        for call in trace.calls
        for form in call.forms
        if form.sparse
    )


def _result(vectors: bool, expr: Expr, ndim: int | None) -> Matrix:
    """Tiles are always two-dimensional; a column comes out as a vector if a vector went in."""
    layout = expr.layout
    if ndim is None:
        ndim = 1 if vectors and layout.shape[1] == 1 else 2
    return Matrix(expr if ndim == 2 else conform(expr, replace(layout, sparse=False)), ndim)
