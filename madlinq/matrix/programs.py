"""``@program``: a sequential function over tiles becomes an operation on lazy matrices."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache, partial, update_wrapper
from itertools import chain
from typing import Any, TypedDict, Unpack, cast, overload

from madlinq.matrix import labels, named
from madlinq.matrix.calls import calls
from madlinq.matrix.matrix import Matrix, as_matrix
from madlinq.matrix.results import declared_results
from madlinq.ops.arguments import (
    Arguments,
    annotated,
    captured,
    cluster_parameters,
    leaves,
    several,
)
from madlinq.ops.checking.claims import RECOMPUTE
from madlinq.ops.operation import Operation
from madlinq.ops.programs.retiling import arranged, conform
from madlinq.ops.tile import Tiles
from madlinq.plan.cluster import Cluster, planning_for
from madlinq.plan.planner import Needs, choose, too_large
from madlinq.plan.program import MAX_VERTICES, Program, Recipe, Weight
from madlinq.plan.stage import Expr, Stage
from madlinq.plan.tracer import TooLarge, Trace, current


class ProgramOptions(TypedDict, total=False):
    out: Any
    dtype: Any
    axes: str
    whole: str
    fills: bool
    single_blocks: bool
    square_diagonal: bool
    reads_all: bool
    holds: int
    pure: bool
    name: str
    weight: Weight
    in_order: bool
    check: Callable[..., Any]
    warning: Callable[[Any, Any], Warning | None]


class TileProgram(Program):
    """Called with matrices, it gives lazy ones; called inside a program, it runs in line."""

    def __init__(self, function: Callable[..., Any], **declared: Unpack[ProgramOptions]) -> None:
        if not callable(function):
            raise TypeError(f"@program decorates a function, not {type(function).__name__}")
        if unknown := sorted(declared.keys() - ProgramOptions.__annotations__.keys()):
            raise TypeError(f"@program takes no {unknown[0]}=")
        if declared.get("dtype") is not None and declared.get("out") is None:
            raise TypeError("a program's dtype= goes with out=; without both, it is traced")
        update_wrapper(self, function, updated=())
        self._function = function
        self._declared = declared
        self._signature = inspect.signature(function)
        self._tiles = annotated(self._signature, "Tiles")
        self._asking = cluster_parameters(self._signature)
        self._axes, self._common_needs = _parsed(declared, self._signature)
        self._bind = lru_cache(maxsize=32)(partial(_bind, self._signature, self._asking))
        check = declared.get("check")
        super().__init__(
            function,
            Tiles,
            declared.get("weight", "heavy"),
            declared.get("name", ""),
            check=partial(_claim, check) if check else RECOMPUTE,
            reads_all=lambda _: bool(declared.get("reads_all", check)),
            warning=declared.get("warning"),
            fills=declared.get("fills", False),
            pure=declared.get("pure", False),
            in_order=declared.get("in_order", False),
        )
        self.function = partial(_run, function)

    def __repr__(self) -> str:
        return f"<program {self.name}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(TileProgram, **self._declared), (self._function,)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if current.get(None) is not None:
            args = tuple(map(_unshared, args))
            return self._function(*args, **{name: _unshared(x) for name, x in kwargs.items()})
        args, kwargs, letters = self._with_matrices(args, kwargs)
        program, args, kwargs = captured(self, args, kwargs)
        arguments = Arguments(args, kwargs, self._asking)
        matrices = arguments.operands(args, kwargs)
        if not self.pure:
            tables = [_labels_of(x) for x in leaves(arguments.plain) if named.is_named(x)]
            labels.compare_related([matrix._labels for matrix in matrices] + tables)
        needs = self._needs(matrices, [letters[place] for place in arguments.places])
        vectors = any(matrix.ndim == 1 for matrix in matrices)
        ndims: list[int] = []
        single = True

        def build(cluster: Cluster, *operands: Expr) -> list[Expr]:
            nonlocal single
            given = arguments.on(cluster)
            exprs, declared, single = program._lower(given, operands, needs, cluster)
            # Tiles are always two-dimensional; a column comes out as a vector if a vector went in.
            ndims[:] = [
                (1 if vectors and expr.shape[1] == 1 else 2) if ndim is None else ndim
                for expr, ndim in zip(exprs, declared, strict=True)
            ]
            return [
                conform(expr, replace(expr.layout, sparse=False))
                if ndim != 2 and (expr.view or expr.stored.sparse)
                else expr
                for expr, ndim in zip(exprs, ndims, strict=True)
            ]

        results = calls(build, *(matrix._logical for matrix in matrices), sensitive=not self.pure)
        made = tuple(map(Matrix, results, ndims))
        return made[0] if single else made

    def _lower(
        self,
        arguments: Arguments,
        operands: Sequence[Expr],
        needs: Needs,
        cluster: Cluster,
    ) -> tuple[Sequence[Expr], Sequence[int | None], bool]:
        """The results on this cluster, their declared dimensions, and whether there is just one."""
        params = {"arguments": arguments, "cluster": cluster}
        exprs, axes = arranged(operands, needs, cluster)

        def recuts(more: Needs) -> bool:
            return choose([x.layout for x in operands], more, cluster) != axes

        if "fills" not in self._declared and any(expr.stored.sparse for expr in exprs):
            dense = needs._replace(fills=True)
            if recuts(dense) and _fills(self, params, exprs):
                return self._lower(arguments, operands, dense, cluster)
        if (out := self._declared.get("out")) is None:
            if self.pure and len(exprs) == 1 and _untouched(self, params, exprs[0]):
                return exprs, [None], True
            stage = Stage.call(self, exprs, params)
            ndims: list[int | None] = [None] * len(stage.layouts)
            single = cast("Recipe", stage.body).single
        else:
            layouts = [expr.layout for expr in exprs]
            declared = arguments.call(out, layouts) if callable(out) else out
            results = declared_results(declared, self._declared.get("dtype"), layouts)
            stage = Stage.call(self, exprs, params, [layout for layout, _ in results])
            ndims, single = [ndim for _, ndim in results], not several(declared)
        # What the program has declared as ".", and what the user has chosen, is left alone.
        free = {k: x for k, x in axes.items() if not (isinstance(k, tuple) or x.chosen)}
        large = too_large(stage.layouts, free, cluster)
        if large and recuts(more := needs._replace(results=[*needs.results, *large])):
            return self._lower(arguments, operands, more, cluster)
        return stage.exprs(), ndims, single

    def _with_matrices(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[tuple[Any, ...], dict[str, Any], dict[int | str, str]]:
        """The arguments, with a Matrix for each array whose parameter is annotated ``Tiles``; and
        by position or keyword, the letters of each one's axes."""
        given: dict[Any, Any] = dict(enumerate(args)) | kwargs
        positional: list[Any] = []
        keywords: dict[str, Any] = {}
        letters: dict[int | str, str] = {}
        for source, place, name, optional in self._bind(len(args), *kwargs):
            value = given[source]
            if name in self._tiles and not (optional and value is None):
                value = as_matrix(value)
            if isinstance(place, str):
                keywords[place] = value
            else:
                positional.append(value)
            letters[place] = self._axes.get(name, "")
        return tuple(positional), keywords, letters

    def _needs(self, matrices: Sequence[Matrix], names: Sequence[str]) -> Needs:
        """Without ``axes=``, an axis goes by its length."""
        shapes = [matrix._first.shape for matrix in matrices]
        if (axes := self._declared.get("axes")) is None:
            return self._common_needs._replace(operands=shapes)
        operands: list[Any] = [
            tuple((place, side) if x == "." else x for side, x in enumerate(letters.ljust(2, ".")))
            for place, letters in enumerate(names)
        ]
        lengths = set(zip(chain(*operands), chain(*shapes), strict=True))
        if len(dict(lengths)) < len(lengths):  # A letter has two.
            found = " and ".join(str(matrix.shape) for matrix in matrices)
            raise ValueError(f"{self.name} has axes={axes!r}, but shapes {found}")
        return self._common_needs._replace(operands=operands)


@overload
def program(function: Callable[..., Any], /, **declared: Unpack[ProgramOptions]) -> TileProgram: ...
@overload
def program(**declared: Unpack[ProgramOptions]) -> Callable[[Callable[..., Any]], TileProgram]: ...
def program(
    function: Callable[..., Any] | None = None, /, **declared: Unpack[ProgramOptions]
) -> Any:
    """Turn a function over ``Tiles`` into one over lazy matrices.

    Each ``Matrix`` argument arrives as ``Tiles``, and so does an array given for a parameter that
    is annotated ``Tiles``. A parameter that is annotated ``Cluster`` is given the one that the job
    is planned for. Other values, and the function's globals and closure variables, are copied at
    the call. The function returns ``Tiles`` or a tuple of them. Axes of two arguments that have one
    length and share a label must have the same labels.

    The planner tiles the arguments from these declarations:

    - ``axes``: a letter for each axis of each leading parameter, as in ``"ik,kj->ij"``. Axes with
      one letter are tiled alike, and ``.`` leaves an axis alone. By default, axes of equal length
      are tiled alike.
    - ``whole``: the letters of the axes that must be one block.
    - ``fills``: whether sparse arguments become dense, and are then held whole, as in a
      factorisation. By default the program is traced to see whether they become dense.
    - ``single_blocks``: true if each tile must be one block.
    - ``square_diagonal``: true if the first argument's diagonal must run through square tiles of
      one block each, as in LU and QR.
    - ``holds``: how many blocks a step holds at most. By default, 3.

    It may also declare:

    - ``out``: the result's shape or a list of shapes, or a function that gives them from the
      program's own arguments, of which each matrix is a ``Layout``. In place of a shape it may give
      a layout, such as ``A.like(dtype=float)``. Without it, the program is traced at the call.
    - ``dtype``: with ``out``, one for all results or one for each. By default, the arguments'.
    - ``check``: ``check(result, *arguments)`` gives the ``Equation`` that the result must satisfy.
    - ``reads_all``: true if it reads every tile of its arguments, so that checking them makes no
      tile that would have been skipped. By default, whether it has a ``check``.
    - ``warning``: ``warning(value, result)`` gets the value of the last result, which is small,
      and a stand-in for the first. It gives a warning for the user, or None.
    - ``weight``: ``"light"`` for a reduction, which runs as soon as it can, or ``"map"`` for cheap
      work tile by tile, which waits until a reader wants it.
    - ``in_order``: true to prefer steps in the order written, rather than by the critical path.
      A tree that is written depth first then holds few of its results at once, and each node
      starts on a stretch of its leaves.
    - ``name``: what reports call it.
    - ``pure``: true if the function depends on its arguments alone. Equal calls may then run just
      once. Labels are left for the caller to compare.
    """
    return (
        partial(TileProgram, **declared) if function is None else TileProgram(function, **declared)
    )


def _bind(
    signature: inspect.Signature, asking: Sequence[tuple[int, str]], count: int, /, *keywords: str
) -> list[tuple[int | str, int | str, str, bool]]:
    """For a call of this form, each argument: the position or keyword at which it is given, that at
    which it is passed on, its parameter's name, and whether it has that parameter to itself."""
    later = {x: None for at, x in asking if at >= count and x not in keywords}
    given = signature.bind(*range(count), **{x: x for x in keywords}, **later)
    for name in later:
        del given.arguments[name]
    owners: dict[int | str, tuple[str, bool]] = {}
    for name, value in given.arguments.items():
        alone = not isinstance(value, tuple | dict)
        owners |= dict.fromkeys([value] if alone else value, (name, alone))
    places: list[tuple[int | str, Any]] = [*enumerate(given.args), *given.kwargs.items()]
    return [(source, place, *owners[source]) for place, source in places]


def _labels_of(table: Any) -> tuple[labels.Labels, ...]:
    """A Series or a frame that stays a plain value may still be paired with a matrix's rows."""
    return tuple(labels.frozen(ids, len(ids)) for ids in named.split(table)[1] if ids is not None)


def _parsed(declared: ProgramOptions, signature: inspect.Signature) -> tuple[dict[str, str], Needs]:
    """The letters of each parameter, and the needs that all calls share: all but the operands."""
    axes = declared.get("axes", "").replace(" ", "")
    operands, _, results = (part.split(",") for part in axes.partition("->"))
    known = set("".join(operands)) - {"."}
    if max(map(len, operands + results)) > 2 or len(operands) > max(len(signature.parameters), 1):
        raise ValueError(
            f'axes= has up to two letters for each parameter, as in "ik,kj", not {axes!r}'
        )
    if strange := set("".join(results) + declared.get("whole", "")) - known:
        raise ValueError(f"axes={axes!r} gives no argument an axis {min(strange)!r}")
    rest: dict[str, Any] = {"fills": False, **declared}
    rest["whole"] = frozenset(declared.get("whole", ""))
    rest = {name: x for name, x in rest.items() if name in Needs._fields}
    needs = Needs((), [(x[0], x[1]) for x in results if len(x) == 2], **rest)
    return dict(zip(signature.parameters, operands, strict=False)), needs


def _run(
    function: Callable[..., Any], /, *grids: Tiles, arguments: Arguments, cluster: Cluster
) -> Any:
    with planning_for(cluster):
        return arguments.call(function, grids)


def _claim(check: Callable[..., Any], stage: Stage) -> Any:
    results = stage.exprs()
    result = results[0] if len(results) == 1 else results
    return stage.params["arguments"].call(partial(check, result), stage.inputs)


def _unshared(x: Any) -> Any:
    return x.copy() if isinstance(x, Tiles) else x


def _fills(program: Program, params: dict[str, Any], exprs: Sequence[Expr]) -> bool:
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


def _untouched(program: Program, params: dict[str, Any], expr: Expr) -> bool:
    """Whether a program just returns its argument, to have it tiled. That needs no stage."""
    trace = Trace(Tiles, [expr.layout], -1)
    (A,) = trace.arguments
    try:
        return trace.run(lambda: program.function(A, **params)) is A and not A._tiles
    except TooLarge:
        return False
