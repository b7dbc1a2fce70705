"""Spending a share of a job's own cost on checks."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Generic, NamedTuple, TypeVar

from msgspec import Struct

T = TypeVar("T")


class Bid(NamedTuple, Generic[T]):
    """A check that can be had: its estimated cost, and the work that it would cover."""

    check: T
    cost: float
    covers: float


def buy(offers: Iterable[Bid[T]], budget: float) -> list[Bid[T]]:
    """The offers that cover most within a budget: the best value first, or the largest alone."""
    affordable = [offer for offer in offers if offer.cost <= budget]
    bought = []
    for offer in sorted(affordable, key=lambda offer: offer.cost / max(offer.covers, 1e-300)):
        if offer.cost <= budget:
            bought.append(offer)
            budget -= offer.cost
    largest = max(affordable, key=lambda offer: offer.covers, default=None)
    if largest is not None and largest.covers > sum(offer.covers for offer in bought):
        return [largest]
    return bought


class Allowance(Struct):
    """Pays for samples as the work goes on. It follows measured costs, not estimates."""

    credit: float = 0.0
    work: float = 0.0

    def earn(self, work: float, share: float) -> None:
        self.credit += work * share
        self.work += work

    def solvent(self, least_work: float, share: float) -> bool:
        """Whether all is paid for, or will be once there has been so much work in all."""
        return self.credit + share * max(0.0, least_work - self.work) >= 0

    def spend(self, estimate: float) -> bool:
        if estimate > self.credit:
            return False
        self.credit -= estimate
        return True

    def settle(self, estimate: float, measured: float) -> None:
        self.credit += estimate - measured


class Calibration(Struct):
    """How measured costs have compared with their estimates, lately."""

    factor: float = 1.0

    def observe(self, estimated: float, measured: float) -> None:
        if estimated > 0 and measured > 0:
            # One noisy measurement must not switch checking off, or on beyond the budget.
            self.factor = 0.7 * self.factor + 0.3 * min(4.0, max(0.25, measured / estimated))
