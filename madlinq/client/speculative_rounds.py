"""Rounds that run on credit, until their iteration has tested its answer."""

from __future__ import annotations

import math

from madlinq.client.records import JobReport, Options
from madlinq.errors import FaultDetected
from madlinq.net.messages import Fault, Tally
from madlinq.plan.stage import Phase


class Credit:
    def __init__(self, options: Options, report: JobReport) -> None:
        self.budget = options.budget
        """That of the next round."""
        self._options, self._report = options, report
        self._phase = Phase.PASSED
        self._failed = False
        self._owed: list[tuple[str, float, float]] = []
        self._settlement = Tally()

    @property
    def spendable(self) -> float:
        """The share of the next round that may go on stage checks and samples.

        Half is saved for the test. The rest buys samples, which can tell which node is wrong.
        """
        return self.budget / 2 if self.open else self.budget

    @property
    def open(self) -> bool:
        """Whether the next round runs before its iteration's test has been passed."""
        return self._phase in (Phase.TRIAL, Phase.PROOF)

    @property
    def proving(self) -> bool:
        return self._phase is Phase.PROOF and self.budget > 0

    def note(self, tally: Tally) -> None:
        if self._phase is Phase.TRIAL and self.budget:
            self._owed += [(n, 0.0, f - done) for n, f, done in tally.coverage if f > 0]
        elif self.proving:
            self._settlement.work_s -= tally.work_s
            self._settlement.check_s += tally.work_s
            self._settlement.coverage += tuple((n, -f, -done) for n, f, done in tally.coverage)

    def settlement(self) -> Tally | None:
        """What the next round must enter in the accounts, which the scheduler keeps too."""
        if self._phase is Phase.PROOF or self._settlement == Tally():
            return None
        settlement, self._settlement = self._settlement, Tally()
        return settlement

    def enter(self, phase: Phase, iteration: str) -> None:
        """Act on a phase that an iteration announces."""
        self._phase = phase
        if phase in (Phase.TRIAL, Phase.PROOF):
            return
        self._settlement.coverage += tuple(self._owed)  # Work that has failed was checked too.
        self._owed = []
        if phase is Phase.PASSED:
            self.budget, self._failed = self._options.budget, False
        else:
            fault = Fault(iteration, "", "", "final check")
            if self._failed or self._options.on_fault == "raise":
                self._report.faults.append(fault)
                raise FaultDetected(
                    f"{iteration} failed its check again, with every step checked. "
                    "A fault that repeats is a bug, so nothing is delivered"
                    if self._failed
                    else str(fault)
                )
            self._settlement.faults += (fault,)
            self.budget, self._failed = math.inf, True
