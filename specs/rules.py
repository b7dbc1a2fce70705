"""The rules that the model follows: those of ``madlinq.fgp``, or those with a bug seeded."""

from collections.abc import Callable
from typing import NamedTuple

from madlinq import fgp


class Rules(NamedTuple):
    """The functions, and the arguments to them, that a seeded bug may replace."""

    need: Callable[[int, int], int] = fgp.need
    future: Callable[[int, int, int], int] = fgp.future
    accepts: Callable[[int, int], bool] = fgp.accepts
    overwritable: Callable[[int, int], int] = fgp.overwritable
    # Which need goes to fgp.freeable.
    free_by: Callable[[int, int], int] = lambda declared, closed: closed
    # Which steps are condemned when a node is lost while it owes their checks.
    distrust: Callable[[int], int] = lambda owed: owed
    # What a named holder serves, given the blocks whose latest change the scheduler has not heard.
    serve: Callable[[int, int], int] = lambda belief, unheard: belief & ~unheard


BUGS = {
    "drop-in": Rules(need=lambda dep_future, in_: fgp.need(dep_future, 0)),
    "drop-out": Rules(future=lambda need, all_, out: fgp.future(need, all_, 0)),
    "free-early": Rules(free_by=lambda declared, closed: declared),
    "ignore-generations": Rules(accepts=lambda generation, current: True),
    "overwrite-early": Rules(overwritable=lambda mine, others: fgp.overwritable(mine, 0)),
    "forget-lost-checks": Rules(distrust=lambda owed: 0),
    "serve-unreported": Rules(serve=lambda belief, unheard: belief),
}
