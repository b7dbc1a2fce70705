"""``@tile_op``: a kernel on blocks, and how it runs over the blocks of a tile."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property, partial, singledispatch, update_wrapper
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Literal, TypedDict, Unpack, cast, get_args, overload
from weakref import WeakKeyDictionary

import numpy as np

from madlinq.ops import meta, tile_kernels
from madlinq.ops.arguments import Arguments, bound, captured, entropy, leaves
from madlinq.ops.checking.claims import RECOMPUTE, CheckOfStep, StepCheck
from madlinq.ops.operators import Operators
from madlinq.ops.shareable import is_constant
from madlinq.ops.tile_kernels import KEPT_AXES, Dtypes, TileKernel, result_types, stretched
from madlinq.plan.symbols import Grid, S, Symbol
from madlinq.plan.tile_type import TileType
from madlinq.plan.tracer import Call, Op, Repeat, Trace

if TYPE_CHECKING:
    from madlinq.ops.closures import Binding

Blockwise = Literal["elements", "rows", "columns"]

FLOPS_PER_ENTRY = 30.0
"""BLAS does about this many flops in the time that it takes to read or write one entry."""
FLOPS_PER_SPARSE_TERM = 300.0
"""Likewise for one multiplication in a product of two sparse blocks."""


class Settings(TypedDict, total=False):
    """See ``tile_op``."""

    out: Any
    dtype: Any
    like: int
    blockwise: Blockwise | Literal["tiles"] | None
    blocks: Callable[..., Any] | None
    sparse: bool
    as_stored: bool
    any_order: bool
    seed: int | None
    check: CheckOfStep | Callable[..., Any] | None
    name: str
    pure: bool
    overwrites: tuple[int, ...]
    threaded: bool
    flops: Callable[..., float]
    result_bytes: Callable[..., float]
    repeat: Repeat
    variant: Callable[..., Any]


class Operation(Op):
    """What ``tile_op`` makes, as the engine sees it: ``kernel(*blocks, **params)``.

    A ``positional`` kernel is also given ``origin=``.
    """

    def __init__(
        self, kernel: Callable[..., Any], positional: bool = False, **settings: Unpack[Settings]
    ) -> None:
        super().__init__(kernel, settings.get("name"), settings.get("pure", False))
        self.kernel = kernel
        self.builtin = str(getattr(kernel, "__module__", "")).startswith("madlinq.")
        self.settings = settings
        self.positional = positional
        self.like = settings.get("like", 0)
        self.overwrites = settings.get("overwrites", ()) if self.pure else ()
        self.sparse = settings.get("sparse", False)
        self.as_stored = settings.get("as_stored", False)
        self.any_order = settings.get("any_order", False)
        self.threaded = settings.get("threaded", False)
        self.repeat = settings.get("repeat", "same" if self.pure else "may differ")
        self.check = settings.get("check") or RECOMPUTE
        self.variant = settings.get("variant")
        self.rounds = "flops" in settings
        """Whether it does arithmetic whose last bits depend on the processor and the library."""
        blockwise = settings.get("blockwise")
        self.blockwise = None if blockwise == "tiles" else blockwise
        self._flops = settings.get("flops")
        self._result_bytes = settings.get("result_bytes")
        self._blocks = settings.get("blocks")

    def infer(
        self, forms: Sequence[TileType], params: dict[str, Any]
    ) -> TileType | tuple[TileType, ...]:
        out = self.settings.get("out")
        out = out(*forms, **params) if callable(out) else out
        return self._typed(out, self.settings.get("dtype"), forms)

    def _typed(
        self, out: Any, dtype: Any, forms: Sequence[TileType]
    ) -> TileType | tuple[TileType, ...]:
        like = forms[self.like]
        like = like.fresh(sparse=like.sparse and self.sparse)
        if out is None and self.blockwise == "elements":
            like = stretched(like, forms)
        return result_types(out, dtype, like, forms)

    def placed(self, tiles: Sequence[S]) -> Sequence[S]:
        """The arguments, with ``like`` moved to the others along an axis where it is broadcast.

        It is in many places at once, and a positional kernel must be told which one this is.
        """
        like = tiles[self.like]
        if not self.positional or 1 not in like.shape:
            return tiles
        row, col = (
            max(tile.origin[side] for tile in tiles) if (start, length) == (0, 1) else start
            for side, (start, length) in enumerate(zip(like.origin, like.shape, strict=True))
        )
        moved = cast("S", like.trace.symbol(like.trace, like.id, like.form, (row, col)))
        return [*tiles[: self.like], moved, *tiles[self.like + 1 :]]

    def flops(self, call: Call) -> float:
        entries = sum(form.entries for form in call.forms + call.results if not form.zero)
        arithmetic = self._flops(*call.forms, **call.params) if self._flops else 0.0
        return max(arithmetic, FLOPS_PER_ENTRY * entries)

    def arithmetic(self, call: Call) -> float:
        """The flops as a textbook counts them; ``flops`` also stands for time spent on memory."""
        if self._flops and self.blockwise != "elements":
            return self._flops(*call.forms, **call.params)
        return max((form.entries for form in call.forms if not form.zero), default=0)

    def result_bytes(self, call: Call) -> int:
        return int(self._result_bytes(*call.forms, **call.params)) if self._result_bytes else 0

    def over_blocks(self, call: Call, grids: Sequence[Any]) -> Sequence[Grid[Any]]:
        if self._blocks is None:
            from madlinq.ops.unpipelined import by_parts

            return by_parts(self, call, grids)
        returned = self._blocks(*grids, **call.params)
        return (returned,) if isinstance(returned, Grid) else tuple(returned)


class TileOp(Operation):
    """On tiles it is recorded, over a Matrix it is mapped, and on arrays it is the function."""

    def __init__(self, function: Callable[..., Any], **settings: Unpack[Settings]) -> None:
        _validate(function, settings)
        super().__init__(function, **settings)
        update_wrapper(self, function, updated=())
        self.adapter = TileKernel(function, self.name, self.pure)
        self.positional = self.adapter.takes_origin
        self.direct = self.pure and not (self.adapter.takes_rng or callable(self.check))

    @cached_property
    def adapted(self) -> Operation:
        """The same for any call, whose plain values it takes as ``arguments=``."""
        adapter, check = self.adapter, self.check
        settings: Any = {**self.settings, "name": self.name, "out": self._results, "dtype": None}
        for key in settings.keys() & {"flops", "result_bytes"}:
            settings[key] = partial(tile_kernels.with_arguments, settings[key])
        if self._blocks:
            settings["blocks"] = partial(adapter.over_blocks, self._blocks)
        if self.variant:
            settings["variant"] = TileKernel(self.variant, self.name, self.pure).run
        if isinstance(check, StepCheck):
            before = check.before and partial(adapter.probe, check.before)
            settings["check"] = StepCheck(partial(adapter.probe, check.test), before, check.share)
        elif callable(check):
            settings["check"] = StepCheck(partial(adapter.test, check))
        positional = self.positional or adapter.takes_rng or self._blocks is not None
        adapted = Operation(adapter.run, positional, **settings)
        adapted.builtin = self.builtin
        return adapted

    def _records(self, value: Any) -> bool:
        return super()._records(value) and (self.builtin or is_constant(value))

    def indirect(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        given = (*args, *kwargs.values())
        if any(isinstance(x, Grid) for x in given):
            raise TypeError(f"{self.name} takes single tiles, as in A[i, j], not Tiles")
        first = next((x for x in given if isinstance(x, Operators)), None)
        if first is None:
            return self.kernel(*args, **kwargs)
        seed = self.adapter.take_seed(kwargs, self.settings.get("seed"))
        if not isinstance(first, Symbol):
            return map_over(first, self, args, kwargs, seed)
        known = _known.get(first.trace) or _known.setdefault(first.trace, _Known(first.trace))
        # Calls share one operation, and so one template, for as long as nothing changes.
        if self not in known.bindings or not known.bindings[self].holds():
            from madlinq.ops.closures import Binding

            known.bindings[self] = Binding(self)
        op, arguments = known.bindings[self].value, Arguments(*captured(None, args, kwargs)[1:])
        tiles = arguments.operands(args, kwargs)
        if not all(isinstance(x, Symbol) for x in tiles):
            raise TypeError(f"{self.name} takes tiles or matrices, but not both")
        known.refuse_parts(op, tiles[0])
        key = (op, arguments.token, *((tile.dtype, tile.form.sparse) for tile in tiles))
        if key not in known.dtypes:
            known.dtypes[key] = op.dtypes([tile.form for tile in tiles], arguments)
        if seed is None and self.adapter.takes_rng:
            # A program is traced more than once, so its calls are told apart by their order.
            seed = (*entropy.get(), len(first.trace.call_of))
        tiles = op.adapted.placed(tiles)
        return op.adapted(*tiles, arguments=arguments, seed=seed, **known.dtypes[key])

    def dtypes(
        self, forms: Sequence[TileType], arguments: Arguments, flat: bool = False
    ) -> dict[str, Any]:
        """The ``dtypes`` of the results, and whether they are ``guessed``."""
        dtype, out = self.settings.get("dtype"), self._out(forms, arguments)
        guessed = dtype is None and not any(isinstance(x, TileType) for x in leaves(out))
        if guessed and not self.pure:
            if meta.only_computes((self.kernel, *leaves(arguments.plain))):
                (run,) = bound(self.adapter.run)  # The trial may change its own copies.
                trial = partial(run, arguments=arguments, seed=(0,), flat=flat)
                dtype = meta.try_dtypes(trial, forms, self.sparse)
            dtype = np.result_type(*(form.dtype for form in forms)) if dtype is None else dtype
        made = self._typed(out, dtype, forms)
        dtypes = made.dtype if isinstance(made, TileType) else tuple(x.dtype for x in made)
        return {"dtypes": dtypes, "guessed": guessed}

    def _out(self, forms: Sequence[TileType], arguments: Arguments) -> Any:
        out = self.settings.get("out")
        return arguments.call(out, forms) if callable(out) else out

    def _results(self, *forms: TileType, arguments: Arguments, dtypes: Dtypes, **_: Any) -> Any:
        made = self._typed(self._out(forms, arguments), dtypes, forms)
        shapes = [form.shape for form in forms]
        whole = np.broadcast_shapes(*shapes) if self.blockwise == "elements" else shapes[self.like]
        for result in leaves(made):
            if any(result.shape[side] != whole[side] for side in KEPT_AXES[self.blockwise]):
                raise ValueError(
                    f"{self.name} works by {self.blockwise}, so a tile of shape {whole} "
                    f"cannot give one of shape {result.shape}"
                )
        return made


@singledispatch
def map_over(
    matrix: Any, op: TileOp, args: Sequence[Any], kwargs: dict[str, Any], seed: Any
) -> Any:
    """A call on whole matrices. The package that defines them registers how it is done."""
    raise TypeError(f"{op.name} cannot be mapped over a {type(matrix).__name__}")


class _Known:
    """What is worked out once for the many calls in one trace."""

    def __init__(self, trace: Trace) -> None:
        self.bindings: dict[TileOp, Binding] = {}
        self.dtypes: dict[tuple[Any, ...], dict[str, Any]] = {}
        axes = [axis for layout in trace.layouts for axis in (layout.rows, layout.cols)]
        parts = {part for axis in axes if axis.hidden for part in pairwise(axis.starts)}
        self._hidden_parts = parts - {(0, axis.length) for axis in axes}

    def refuse_parts(self, op: Operation, tile: Symbol) -> None:
        side = int(op.blockwise == "rows")
        part = (tile.origin[side], tile.origin[side] + tile.shape[side])
        if op.blockwise in ("rows", "columns") and part in self._hidden_parts:
            raise ValueError(
                f"{op.name} works by {op.blockwise}, but madlinq has cut this tile's "
                f"{op.blockwise}. Map it over the Matrix outside the program, or declare "
                'blockwise="tiles" if their parts will do; or choose the tiles with tile='
            )


_known: WeakKeyDictionary[Trace, _Known] = WeakKeyDictionary()


def _validate(function: Any, settings: Settings) -> None:
    if not callable(function):
        raise TypeError(f"@tile_op decorates a function, not {type(function).__name__}")
    if unknown := sorted(settings.keys() - Settings.__annotations__.keys()):
        raise TypeError(f"@tile_op takes no {unknown[0]}=")
    check = settings.get("check")
    if not (callable(check) or isinstance(check, StepCheck) or check in (None, RECOMPUTE)):
        raise TypeError("check= takes a function, check(result, *arguments)")
    for key, choices in (
        ("blockwise", (*get_args(Blockwise), "tiles")),
        ("repeat", get_args(Repeat)),
    ):
        if settings.get(key) not in (None, *choices):
            raise ValueError(f"{key} is one of {choices}, not {settings.get(key)!r}")
    if settings.get("blockwise") and settings.get("blocks"):
        raise ValueError("a tile_op gives blockwise= or blocks=, not both")


@overload
def tile_op(function: Callable[..., Any], /, **settings: Unpack[Settings]) -> TileOp: ...
@overload
def tile_op(**settings: Unpack[Settings]) -> Callable[[Callable[..., Any]], TileOp]: ...
def tile_op(function: Callable[..., Any] | None = None, /, **settings: Unpack[Settings]) -> Any:
    """Turn a function of read-only 2-D arrays and plain values into an operation on tiles.

    Called with a ``Matrix``, the operation maps over its tiles; those of vectors are 1-D. Its
    globals and closure variables are copied at the call. A parameter ``origin`` with no default
    is given the row and the column at which the first block starts. It may declare:

    - ``out``: the result's shape or a list of several, or a function that gives them from the
      operation's own arguments, of which each tile is a ``TileType``. A ``TileType`` in place of a
      shape gives the dtype too. By default the result is shaped like the first tile.
    - ``dtype``: one, or one for each result. By default the function is tried on small arrays, if
      it refers to nothing but numerical code; if not, the result has the tiles' common dtype,
      and a wider one is an error.
    - ``like``: which tile, from 0, takes the part of the first.
    - ``blockwise``: ``"elements"``, ``"rows"`` or ``"columns"``, if the function can work on each
      of those alone. It then starts before its whole tile has arrived. A ``Matrix`` is retiled
      so that its rows, or columns, are whole. ``"tiles"`` says that any tiles will do. Without
      this, a large ``Matrix`` must have been given its ``tile=``, and a small one comes whole.
    - ``blocks``: instead, a program that does the same over the blocks of the tiles.
    - ``sparse``: true, to be given sparse blocks as SciPy arrays. With ``as_stored``, those that
      are full enough to be stored dense come dense. With ``any_order``, the entries of a row may
      come and go unsorted; the function must then not let SciPy sort them, as ``abs`` does.
    - ``seed``: for a function with an ``rng`` parameter, which gets a NumPy generator seeded by
      this and by its position in the matrix. A call may pass its own ``seed=``.
    - ``check``: a cheaper test of a result, ``check(result, *arguments)``, true if it is right; or
      a ``StepCheck``. Without one, a sample of the blocks is computed again.
    - ``name``: what reports call it.
    - ``pure``: true if the function depends on its arguments alone, changes none, and keeps none.
      Its blocks are then not copied. It is not tried: its dtype is by default the first tile's.
    - ``overwrites``: with ``pure``, the tiles whose memory it can reuse, through ``blocks.own``.
    - ``flops``, ``result_bytes``: functions like ``out``, which give the cost of a call, and the
      size of a sparse result that may far outgrow the arguments.
    - ``threaded``: with ``pure`` and ``flops``, true if a heavy call should wait for all threads
      of its node, and lend them to BLAS.
    - ``repeat``: what a second run gives. ``"same"``, the default if ``pure``, is the same up to
      rounding; ``"sensitive"`` magnifies rounding; ``"may differ"`` is another right answer, such
      as other pivots; ``"must not differ"`` is for reading a file.
    - ``variant``: a function that gives such another answer, for simulated nodes to run.
    """
    return partial(TileOp, **settings) if function is None else TileOp(function, **settings)


def stored_op(**settings: Unpack[Settings]) -> Callable[[Callable[..., Any]], TileOp]:
    """A pure ``tile_op`` that takes each block as it is stored, sparse or dense."""
    return tile_op(**Settings(pure=True, sparse=True, as_stored=True) | settings)
