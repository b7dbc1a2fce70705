"""The one tracer. Over tiles it records a stage's vertices; over blocks, a vertex's steps."""

from __future__ import annotations

from array import array
from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from operator import is_
from typing import Any, Literal

import numpy as np

from madlinq.plan.layout import Layout
from madlinq.plan.symbols import ZERO, Grid, Origin, Symbol
from madlinq.plan.tile_type import TileType
from madlinq.plan.tokenize import Named, token

Repeat = Literal["same", "sensitive", "may differ", "must not differ"]
"""What to expect of computing a block a second time. A kernel whose result is unique gives the
``same``, up to rounding. User code and choices of pivots or signs ``may differ``, and then old and
new blocks must not mix. Nor must those of a ``sensitive`` kernel, which repeats itself, but
magnifies another processor's rounding by a condition number. A file ``must not differ``."""

current: ContextVar[Trace] = ContextVar("trace")


class TooLarge(ValueError):
    """A program has more operations than its trace may hold."""


class Op(Named):
    """An operation, as far as the tracer needs to know it. Calling it on symbols records it."""

    like = 0
    """The argument whose place in the matrix the results take."""
    positional = False
    """Whether the kernel must be told that place."""
    repeat: Repeat = "same"
    builtin = False
    """Whether the kernel is madlinq's own, and so is known to end."""

    direct = True
    """Whether a call with tiles by position and plain values by keyword is recorded as it is."""

    @property
    def predictable(self) -> bool:
        """Whether the kernel is pure, does no I/O, and has just one right result."""
        return self.pure and self.repeat in ("same", "sensitive")

    def infer(
        self, forms: Sequence[TileType], params: dict[str, Any]
    ) -> TileType | tuple[TileType, ...]:
        """The forms of the results. Raises if the arguments do not fit."""
        raise NotImplementedError

    def flops(self, call: Call) -> float:
        """The cost of one kernel call, as the flops that BLAS would do in that time."""
        raise NotImplementedError

    def over_blocks(self, call: Call, grids: Sequence[Any]) -> Sequence[Grid[Any]]:
        """Run the operation's own program over the blocks of its arguments."""
        raise NotImplementedError

    def _records(self, value: Any) -> bool:
        """Whether a direct call may have this plain value, which it keeps without a copy."""
        return not isinstance(value, Symbol)

    def indirect(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Any other call."""
        raise TypeError(f"{self.name} takes tiles, inside a @madlinq.program")

    def __call__(self, /, *tiles: Any, **params: Any) -> Any:
        # This runs millions of times for one large stage; every line in it counts.
        trace = current.get(None)
        if trace is None or not self.direct:
            return self.indirect(tiles, params)
        parts: list[Any] = [self, trace.name_params(self, params) if params else None]
        ids = []
        try:
            for tile in tiles:
                if tile.trace is not trace:
                    raise ValueError(f"{self.name} was given a tile of another program")
                parts.append(tile.form)
                ids.append(tile.id)
        except AttributeError:
            ids.clear()
        key = tuple(parts)
        call = trace.known.get(key) if ids else None
        if call is None:
            if not (ids and all(map(self._records, params.values()))):
                return self.indirect(tiles, params)
            call = trace.known[key] = Call(len(trace.calls), self, params, tuple(parts[2:]))
            trace.calls.append(call)
        origin = tiles[self.like].origin
        if self.positional:
            trace.origins.add(len(trace.call_of), origin)
        trace.call_of.append(call.index)
        trace.inputs.fromlist(ids)
        first = trace.next_id
        if first > trace.last_id:
            raise TooLarge
        if call.single:
            trace.next_id = first + 1
            return trace.symbol(trace, first, call.results[0], origin)
        trace.next_id = first + len(call.results)
        return tuple(
            trace.symbol(trace, first + k, form, origin) for k, form in enumerate(call.results)
        )

    def update(self, a: Symbol, b: Symbol, c: Symbol) -> Any:
        """``self(a, b, c)`` with less overhead, for the operation that most vertices are.

        It must have one result, which takes the place of ``c``, and not be positional.
        """
        trace = c.trace
        call = trace.known.get((self, None, a.form, b.form, c.form))
        if call is None or not a.trace is b.trace is trace is current.get(None):
            return self(a, b, c)
        trace.inputs.fromlist([a.id, b.id, c.id])
        trace.call_of.append(call.index)
        first = trace.next_id
        if first > trace.last_id:
            raise TooLarge
        trace.next_id = first + 1
        return trace.symbol(trace, first, call.results[0], c.origin)


def _by_identity(value: object) -> str:
    # The first call with this value keeps it alive, so the id is not reused within the trace.
    return f"@{id(value)}"


class Call:
    """An operation with its parameters and the forms of its arguments; many vertices share one."""

    __slots__ = ("forms", "index", "op", "params", "results", "single")

    def __init__(
        self, index: int, op: Op, params: dict[str, Any], forms: tuple[TileType, ...]
    ) -> None:
        self.index = index
        self.op = op
        self.params = params
        self.forms = forms
        results = op.infer(forms, params)
        self.single = isinstance(results, TileType)
        self.results = (results,) if isinstance(results, TileType) else results


class Origins:
    """Where in its matrix each call of a positional operation works, packed."""

    __slots__ = ("_numbers", "_places")

    def __init__(self) -> None:
        self._numbers, self._places = array("i"), array("q")

    def add(self, number: int, origin: Origin) -> None:
        """The numbers must rise."""
        self._numbers.append(number)
        self._places.extend(origin)

    def get(self, number: int) -> Origin | None:
        at = bisect_left(self._numbers, number)
        if at == len(self._numbers) or self._numbers[at] != number:
            return None
        return self._places[2 * at], self._places[2 * at + 1]


class Trace:
    """The record of one run of a program.

    Values are numbered: ``ZERO``, then the tiles of the arguments, then each result as it is made.
    """

    def __init__(self, grid_type: type[Grid[Any]], layouts: Iterable[Layout], limit: int) -> None:
        self.grid_type = grid_type
        self.symbol: type[Symbol] = grid_type.symbol
        self.calls: list[Call] = []
        self.known: dict[tuple[Any, ...], Call] = {}
        self._named: dict[Op, tuple[dict[str, Any], str]] = {}
        self.call_of = array("i")
        self.inputs = array("i")
        self.origins = Origins()
        self.layouts = tuple(layouts)
        self.arguments: list[Grid[Any]] = []
        self.next_id = ZERO + 1
        for layout in self.layouts:
            self.arguments.append(grid_type.stored(self, layout, self.next_id))
            self.next_id += layout.tiles
        self.first_made = self.next_id
        self.last_id = self.next_id + limit

    def name_params(self, op: Op, params: dict[str, Any]) -> str:
        """A token for the parameters of a call. A loop mostly passes the same objects again."""
        last, name = self._named.get(op, ({}, ""))
        if list(last) != list(params) or not all(map(is_, last.values(), params.values())):
            name = token(params, _by_identity)
            # What is mutable may have changed by the next call, though it is the same object.
            if not any(type(value) in (list, dict) for value in params.values()):
                self._named[op] = params, name
        return name

    def run(self, function: Callable[[], Any]) -> Any:
        reset = current.set(self)
        try:
            return function()
        finally:
            current.reset(reset)

    def results(self, grids: Sequence[Grid[Any]], layouts: Sequence[Layout]) -> list[int]:
        """The id of each result tile, in order; ``ZERO`` where the layout has an empty one.

        Each is a value of its own, stored as the layout says. An argument, a view, a zero or a tile
        that is used twice gets a copy, which is free wherever it may take over its input.
        """
        ids: list[int] = []
        taken: set[int] = set()
        for grid, layout in zip(grids, layouts, strict=True):
            for i, j in grid.indices():
                tile = grid[i, j]
                if layout.is_empty(i, j):
                    if not tile.is_zero:
                        raise ValueError(f"tile {(i, j)} was declared empty, but is computed")
                    ids.append(ZERO)
                    continue
                form = TileType(
                    layout.rows.cuts[i], layout.cols.cuts[j], layout.dtype, layout.sparse
                )
                fits = tile.form is form or tile.form is form.fresh(sparse=not form.sparse)
                if not fits and not np.can_cast(tile.dtype, layout.dtype, "same_kind"):
                    raise TypeError(
                        f"tile {(i, j)} is {tile.dtype}, but the result was declared {layout.dtype}"
                    )
                if not fits or tile.id < self.first_made or tile.id in taken:
                    tile = tile.copied(form)
                taken.add(tile.id)
                ids.append(tile.id)
        return ids
