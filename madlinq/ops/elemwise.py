"""Element-wise work: one operation evaluates any straight-line formula of ufuncs."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from madlinq.backend import allocator
from madlinq.ops import blocks
from madlinq.ops.arguments import read_only
from madlinq.ops.blocks import Block, Dense
from madlinq.ops.dtypes import numeric, storable_sparse
from madlinq.ops.operation import FLOPS_PER_ENTRY, stored_op
from madlinq.ops.sparse.elemwise import on_support
from madlinq.ops.tile_kernels import stretched
from madlinq.ops.windows import WINDOW_ENTRIES, Window, sweep
from madlinq.plan.layout import Layout
from madlinq.plan.tile_type import TileType
from madlinq.plan.tokenize import Tokenized, digest, token


class Entrywise(Tokenized):
    """A function of NumPy's or of madlinq's that broadcasts as a ufunc does, with its keywords.

    If it has a keyword-only ``out``, it may be given an array for its result, even an operand.
    """

    def __init__(self, function: Callable[..., Any], /, **options: Any) -> None:
        self.function, self.options = function, read_only(options)
        self.token = f"{function.__module__}.{function.__name__}{token(options)}"
        self._takes_out = "out" in (getattr(function, "__kwdefaults__", None) or ())

    def __call__(self, *given: Any, out: Dense | None = None) -> Dense:
        into = {"out": out} if self._takes_out else {}
        made = np.asarray(self.function(*given, **self.options, **into))
        if made is out:
            return made
        # A later term may overwrite it.
        return made.copy() if any(np.may_share_memory(made, x) for x in given) else made


Function = np.ufunc | Entrywise | tuple[np.ufunc, int] | np.dtype[Any] | str
"""A ufunc or the like, one output of a ufunc, a dtype to cast to, ``"real"`` or ``"imag"``."""

Term = tuple[Function, tuple[int | tuple[Any], ...]]
"""A function and its operands. A constant is in a tuple of its own. An integer is a register: the
formula's arguments come first, then the value of each term."""

SCALARS = (bool, int, float, complex, np.generic)

_ZERO_IF_ANY_IS = (np.multiply, np.logical_and, np.bitwise_and)
_ZERO_IF_FIRST_IS = (np.divide, np.floor_divide)


def _where_both_are(a: Dense, b: Dense) -> Dense:
    """The product of two sparse factors, of which neither's zeros meet the other's NaN."""
    return np.where((a != 0) & (b != 0), a * b, 0)


class Formula(Tokenized):
    """Terms over arguments of known dtypes. The last term is the result."""

    def __init__(
        self,
        dtypes: Sequence[np.dtype[Any]],
        terms: Sequence[Term],
        support: tuple[int, ...] = (),
        name: str | None = None,
    ) -> None:
        self.arity = len(dtypes)
        self.terms = tuple(terms)
        self.support = support
        """If there are any, the result is sparse: zero wherever all these arguments are."""
        self.token = f"formula{digest(name or token((tuple(dtypes), self.terms, support)))}"
        last_use = {
            operand: place
            for place, (_, operands) in enumerate(self.terms)
            for operand in operands
            if isinstance(operand, int)
        }
        self._spent = [[x for x, at in last_use.items() if at == k] for k in range(len(terms))]
        """For each term, the registers that no later one reads."""
        # A trial on zeros gives NumPy's dtypes, and raises NumPy's errors at the call.
        values = [np.zeros(1, dtype) for dtype in dtypes]
        with np.errstate(all="ignore"):
            for function, operands in self.terms:
                # Each term gets zeros anew, since it may refuse what the others made of them.
                made = _apply(function, _fetch(operands, values))
                values.append(np.zeros_like(made))
        self.dtypes = [numeric(value.dtype) for value in values]
        self.dtype = storable_sparse(self.dtypes[-1]) if support else self.dtypes[-1]
        self.at_zero = made[0] if len(self.terms) == 1 else np.float64("nan")
        """What zeros give. It is known only for a single term."""

    @classmethod
    def of(cls, function: Function, operands: Sequence[TileType | Layout | complex]) -> Formula:
        """One function of tiles or matrices, and of scalars."""
        arrays = [x for x in operands if isinstance(x, TileType | Layout)]
        registers = iter(range(len(arrays)))
        term = tuple(
            next(registers) if isinstance(x, TileType | Layout) else (x,) for x in operands
        )
        dtypes = [x.dtype for x in arrays]
        formula = cls(dtypes, [(function, term)])
        sparse = tuple(k for k, x in enumerate(arrays) if x.sparse)
        if function is np.multiply and len(sparse) == 2 and formula.dtype.kind in "fc":
            formula = cls(dtypes, [(Entrywise(_where_both_are), term)])
        if isinstance(function, np.ufunc) and function in _ZERO_IF_ANY_IS:
            # A factor that is broadcast has many more places than it stores.
            most = max((math.prod(arrays[k].shape) for k in sparse), default=0)
            sparse = tuple(k for k in sparse if math.prod(arrays[k].shape) == most)
        # As in SciPy, a sparse factor's or numerator's zeros stay, whatever they would meet.
        absorbs = isinstance(function, np.ufunc) and (
            function in _ZERO_IF_ANY_IS
            or (function in _ZERO_IF_FIRST_IS and sparse == (0,) and term[0] == 0)
        )
        support = sparse if absorbs or (len(sparse) == len(arrays) and formula.at_zero == 0) else ()
        return cls(dtypes, formula.terms, support) if support else formula

    @property
    def keeps_zero(self) -> bool:
        """Whether zeros give zero. Minus zero will not do, for dividing by it shows its sign."""
        parts = np.array([self.at_zero.real, self.at_zero.imag])
        return not (parts.any() or np.signbit(parts).any())

    def __call__(self, arguments: Sequence[Dense]) -> Dense:
        """Evaluate, perhaps in the memory of a writeable argument.

        A large block goes through all the terms a window at a time, which stays in the cache.
        """
        shape, dtype = np.broadcast_shapes(*map(np.shape, arguments)), self.dtypes[-1]
        if len(shape) != 2 or math.prod(shape) <= WINDOW_ENTRIES:
            return self._evaluate(arguments)
        spent = (x for x in arguments if x.flags.writeable and x.flags.c_contiguous)
        out = next((x for x in spent if (x.shape, x.dtype) == (shape, dtype)), None)
        out = allocator.empty(shape, dtype) if out is None else out
        for at in sweep(*arguments, into=out):
            target = out[at]
            if (made := self.of_window(arguments, at, target)) is not target:
                target[:] = made
        return out

    def of_window(self, arguments: Sequence[Dense], at: Window, out: Dense | None = None) -> Dense:
        """These rows and columns of the result, perhaps in ``out``."""
        return self._evaluate([_window(x, *at) for x in arguments], out)

    def _evaluate(self, arguments: Sequence[Dense], target: Dense | None = None) -> Dense:
        """Terms reuse the memory of spent operands. The last may write into ``target``."""
        values: list[Any] = list(arguments)
        for place, (function, operands) in enumerate(self.terms):
            given = _fetch(operands, values)
            out = target if place == len(self.terms) - 1 else None
            for operand in self._spent[place]:
                x, values[operand] = values[operand], None
                if out is None and x.flags.writeable and x.dtype == self.dtypes[self.arity + place]:
                    out = x if x.shape == np.broadcast(*given).shape else None
            if isinstance(function, np.dtype) and function.kind in "iuf":
                given = [given[0].real]  # NumPy has warned of this already, at the call.
            values.append(_apply(function, given, out))
        result: Dense = values[-1]
        return result


def _window(x: Dense, rows: slice, cols: slice) -> Dense:
    """The part of an argument that meets these rows and columns of the result."""
    part = x[rows if len(x) > 1 else slice(None), cols if x.shape[1] > 1 else slice(None)]
    if 1 in x.shape:  # Other windows may read it too.
        part.flags.writeable = False
    return part


def _fetch(operands: Sequence[int | tuple[Any]], values: Sequence[Any]) -> list[Any]:
    return [values[x] if isinstance(x, int) else x[0] for x in operands]


def _apply(function: Function, given: Sequence[Any], out: Dense | None = None) -> Any:
    if isinstance(function, (np.ufunc, Entrywise)):
        return function(*given, out=out)
    if isinstance(function, tuple):
        return function[0](*given)[function[1]]
    if isinstance(function, str):
        return getattr(given[0], function).copy()
    if function == np.bool_ and given[0].dtype.kind != "b":
        return np.not_equal(given[0], 0, out=out)  # It is vectorised, and the cast is not.
    if out is None:
        return given[0].astype(function)
    np.copyto(out, given[0], "unsafe")
    return out


def broadcast_form(*forms: TileType) -> TileType:
    """The first form, stretched as NumPy's broadcasting would stretch it beside the others."""
    try:
        np.broadcast_shapes(*(form.shape for form in forms))
    except ValueError:
        shapes = " and ".join(str(form.shape) for form in forms)
        raise ValueError(f"tiles of shapes {shapes} cannot be broadcast together") from None
    return stretched(forms[0], forms)


def _infer(*forms: TileType, formula: Formula) -> TileType:
    return broadcast_form(*forms).fresh(dtype=formula.dtype, sparse=bool(formula.support))


def _flops(*forms: TileType, formula: Formula) -> float:
    return FLOPS_PER_ENTRY * len(formula.terms) * max(form.entries for form in forms)


@stored_op(
    name="elementwise",
    out=_infer,
    flops=_flops,
    blockwise="elements",
    overwrites=(0,),
    any_order=True,
)
def evaluate(*tiles: Block, formula: Formula) -> Block:
    if not formula.support:
        return formula([blocks.dense(tile) for tile in tiles])
    return on_support(
        lambda values: formula(values).astype(formula.dtype, copy=False), tiles, formula.support
    )
