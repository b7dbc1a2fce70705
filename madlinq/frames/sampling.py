"""How large a sample each check gets for a budget."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from madlinq.checks.budget import Bid, Calibration, buy
from madlinq.frames.operators import Operator

_FIRST_SHARE = 0.01
_TELLING_WORK_S = 0.5
"""In a shorter run, the fixed cost of tasks says nothing about the cost of rows."""

_calibration = Calibration()


class Purchase(NamedTuple):
    shares: list[float]
    estimate: float
    """The checks' cost over that of the work, before calibration."""

    def settle(self, work_s: float, check_s: float) -> None:
        if work_s > _TELLING_WORK_S:
            _calibration.observe(self.estimate, check_s / work_s)


def purchase(operators: Sequence[Operator], budget: float) -> Purchase:
    """Every check first gets a small sample, which catches a fault that spoils many rows.

    A row costs least where no sample need be drawn. So the rest of the budget makes checks whole,
    the best value first, rather than every sample a little larger.
    """
    work = sum(op.size * op.price.work for op in operators)
    shares = [float(bool(op.check) and budget == math.inf) for op in operators]
    wanting = {n: op for n, op in enumerate(operators) if op.check and 0 < budget < math.inf}
    funds = budget * work / _calibration.factor

    def pay(offers: Sequence[Bid[tuple[int, float]]]) -> float:
        for number, share in (offer.check for offer in offers):
            shares[number] = share
        return sum(offer.cost for offer in offers)

    funds -= pay(buy([_offer(n, op, 0, _FIRST_SHARE) for n, op in wanting.items()], funds))
    while funds > 0:
        offers = []
        for number, op in wanting.items():
            share = op.price.share_for(op.price.cost(shares[number]) + funds / op.size)
            if share > max(shares[number], _FIRST_SHARE):
                offers.append(_offer(number, op, shares[number], share))
        if not (best := buy(offers, math.inf)[:1]):  # Each offer is as large as the funds allow.
            break
        funds -= pay(best)
        del wanting[best[0].check[0]]
    spent = sum(op.size * op.price.cost(share) for op, share in zip(operators, shares, strict=True))
    return Purchase(shares, spent / work if work else 0.0)


def _offer(number: int, op: Operator, share: float, larger: float) -> Bid[tuple[int, float]]:
    price = op.price
    if price.cost(larger) == price.whole:
        larger = 1.0
    cost = price.cost(larger) - price.cost(share)
    return Bid((number, larger), op.size * cost, op.size * price.work * (larger - share))
