"""How large a sample each check gets for a budget."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from madlinq.checks.budget import Calibration, Offer, buy
from madlinq.frames.checks.base import Price

_FIRST_SHARE = 1 / 64
_GROWTH = 2**0.25
_TELLING_WORK_S = 0.5
"""In a shorter run, the fixed cost of tasks says nothing about the cost of rows."""

_calibration = Calibration()


class Need(NamedTuple):
    size: float
    """Of the operator's input, in partitions of the sources."""
    price: Price
    checkable: bool


class Purchase(NamedTuple):
    shares: list[float]
    estimate: float
    """The checks' cost over that of the work, before calibration."""

    def settle(self, work_s: float, check_s: float) -> None:
        if work_s > _TELLING_WORK_S:
            _calibration.observe(self.estimate, check_s / work_s)


def purchase(needs: Sequence[Need], budget: float) -> Purchase:
    """Samples grow side by side, since even a small one catches a fault that spoils many rows."""
    work = sum(need.size * need.price.work for need in needs)
    funds = budget * work / _calibration.factor if budget < math.inf else math.inf
    shares, spent = [0.0] * len(needs), 0.0
    growing = [n for n, need in enumerate(needs) if need.checkable and budget > 0]
    while growing:
        bought = buy([_offer(n, needs[n], shares[n]) for n in growing], funds - spent)
        for offer in bought:
            number, shares[number] = offer.check
            spent += offer.cost
        growing = [offer.check[0] for offer in bought if offer.check[1] < 1]
    return Purchase(shares, spent / work if work else 0.0)


def _offer(number: int, need: Need, share: float) -> Offer[tuple[int, float]]:
    work, floor, slope = need.price
    larger = min(1.0, max(_FIRST_SHARE, share * _GROWTH)) if slope else 1.0
    cost = (larger - share) * slope + (0 if share else floor)
    return Offer((number, larger), need.size * cost, need.size * work * (larger - share))
