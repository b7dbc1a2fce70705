"""What an operation or a program says about how its work can be checked."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Final, Literal, NamedTuple

if TYPE_CHECKING:
    from madlinq.ops.checking.probes import Part, Unknown
    from madlinq.plan.stage import Expr

RECOMPUTE: Final = "recompute"
"""No cheaper computation is known, so a sample of the work is done again and compared."""


@dataclass(frozen=True)
class StepCheck:
    """A test of one kernel call: ``test(results, *arguments, seed=, **params)``.

    It gives ``None`` where it cannot tell. The kernel may not overwrite its arguments, unless
    ``before(*arguments, seed=, **params)`` takes what the test needs of them; ``test`` is then
    given that as ``kept=``.
    """

    test: Callable[..., bool | None]
    before: Callable[..., Any] | None = None
    share: float | None = None
    """Its cost beside that of a long call, where the shapes of the blocks do not tell."""
    remembers: bool = False
    """Whether both are given ``sums=``: the ``Sums`` of each argument, and then of each result."""


CheckOfStep = StepCheck | Literal["recompute"]


class Factor(NamedTuple):
    """One matrix of an ``Equation``, and the part of it that is read."""

    expr: Expr
    part: Part = "all"


class Equation(NamedTuple):
    """The product of ``factors`` is ``result``, once a stage has done its ``flops``."""

    factors: tuple[Factor, ...]
    result: Factor
    unknown: Unknown
    flops: float


class Isometry(NamedTuple):
    """``Xᴴ Y`` is the same ``before`` and ``after``, for the first matrix ``X`` and each ``Y``."""

    before: tuple[Factor, ...]
    after: tuple[Factor, ...]
    flops: float


class Move(NamedTuple):
    """A stage's output has these rows and columns of its input, in the output's dtype.

    If ``transparent``, the two are tiled alike, and a later equation may as well read the input.
    """

    rows: range
    cols: range
    transparent: bool = False
