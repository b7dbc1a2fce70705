"""Running a plan with its checks, and running again the parts that fail."""

from __future__ import annotations

import random
import threading
import warnings
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Sequence
from typing import Any

from madlinq.errors import FaultDetected
from madlinq.frames import sampling, scheduling
from madlinq.frames.attaching import Verdict, attach
from madlinq.frames.checks.base import Sample
from madlinq.frames.operators import FramePlan, Graph, Key, upstream
from madlinq.frames.report import Finding, OperatorFault, Report
from madlinq.interop.schedulers import current_scheduler

_CHECKS = "checks"


class CheckedRun:
    """The results of a plan, as values or as futures on a cluster, and the report on them."""

    def __init__(self, plan: FramePlan, budget: float) -> None:
        self.plan, self.report = plan, Report()
        self.get = current_scheduler()
        self.held: dict[Key, Any] = {}
        self._results = list(dict.fromkeys(key for keys in plan.results for key in keys))
        self._needed = upstream(plan.graph, self._results)
        self._operators = [op for op in plan.operators if self._needed.intersection(op.outputs)]
        self._purchase = sampling.purchase(self._operators, budget)
        self._seed = random.SystemRandom().getrandbits(64)
        self._accounts: dict[Key, Hashable] = {}
        for number, op in enumerate(self._operators):
            for key in upstream(plan.graph, op.outputs, self._accounts):
                self._accounts.setdefault(key, number)
        self._times_ns: Counter[Hashable] = Counter()
        self._subjects: dict[Key, tuple[int, int | None]] = {}
        self._verdicts: dict[Key, Verdict] = {}

    def run(self) -> None:
        graph = self._with_checks(self._purchase.shares)
        keys = [*self._results, *self._subjects]
        blamed: set[str] = set()
        while faults := self._conclude(self._begin(graph, keys), keys):
            for fault in faults.values():
                if fault.operator in blamed:
                    raise FaultDetected(f"{fault}, and was wrong again when run a second time")
            blamed |= {fault.operator for fault in faults.values()}
            # What has failed once is checked in full, whatever the budget.
            graph = self._with_checks([1.0] * len(self._operators))
            keys = _connected(graph, [*self._results, *self._subjects], faults)
        self._summarise()
        self.report._ended.set_result(None)
        if self.report.faults:
            message = f"{self.report.faults[0]}; that part was run again, and passed its checks"
            warnings.warn(message, RuntimeWarning, stacklevel=3)

    def run_ahead(self) -> None:
        """Make the results and what the checks need of them. A thread does the rest."""
        graph = self._with_checks(self._purchase.shares)
        readers = [
            key
            for key in graph.keys() - self.plan.graph.keys()
            if not graph[key].dependencies.isdisjoint(self.plan.graph)
        ]
        run = self._begin(graph, [*self._results, *readers])
        threading.Thread(target=self._finish, args=(run,), name="madlinq checks").start()

    def _finish(self, run: scheduling.GraphRun) -> None:
        try:
            faults = self._conclude(run, list(self._subjects))
            self._summarise()
            for fault in faults.values():
                raise FaultDetected(f"{fault}; do not use the result that was returned")
        except Exception as error:
            try:  # Nobody may be waiting.
                warnings.warn(f"checking failed: {error}", RuntimeWarning, stacklevel=1)
            finally:
                self.report._ended.set_exception(error)
        else:
            self.report._ended.set_result(None)

    def _with_checks(self, shares: Sequence[float]) -> Graph:
        graph, self._subjects = dict(self.plan.graph), {}
        for number, (op, share) in enumerate(zip(self._operators, shares, strict=True)):
            if share and op.check:
                sample = Sample(share, self._seed)
                subjects = attach(graph, self._needed, op, f"check-{number}", sample)
                self._subjects |= {key: (number, part) for key, part in subjects.items()}
        self._accounts |= dict.fromkeys(graph.keys() - self.plan.graph.keys(), _CHECKS)
        return graph

    def _begin(self, graph: Graph, keys: Sequence[Key]) -> scheduling.GraphRun:
        run = scheduling.GraphRun(self.get, graph, self._accounts)
        try:
            held = run.hold(keys)
        except BaseException:
            run.close()
            raise
        self.held |= {key: held[key] for key in self._results if key in held}
        return run

    def _conclude(self, run: scheduling.GraphRun, keys: Iterable[Key]) -> dict[Key, OperatorFault]:
        """Wait for the results, and for the verdicts among these keys."""
        keys = [key for key in keys if key in self._subjects]
        try:
            verdicts = scheduling.fetch(self.get, list(run.hold(keys).values()))
            scheduling.wait(self.get, list(self.held.values()))
        finally:
            times_ns = run.close()
        if not self._times_ns:
            check_s = times_ns[_CHECKS] / 1e9
            self._purchase.settle(times_ns.total() / 1e9 - check_s, check_s)
        self._times_ns += times_ns
        faults = {}
        for key, verdict in zip(keys, verdicts, strict=True):
            self._verdicts[key] = verdict
            if verdict.complaint:
                number, partition = self._subjects[key]
                faults[key] = OperatorFault(
                    self._operators[number].name, partition, verdict.complaint
                )
        self.report.faults += dict.fromkeys(faults.values())
        return faults

    def _summarise(self) -> None:
        verdicts: dict[int, list[Verdict | None]] = {}
        for key, (number, _) in self._subjects.items():
            verdicts.setdefault(number, []).append(self._verdicts.get(key))
        findings = {
            number: _finding(op.name, op.note, verdicts.get(number, []))
            if op.check
            else Finding(op.name, 0.0, op.note)
            for number, op in enumerate(self._operators)
            if op.inputs
        }
        weights = {number: self._times_ns[number] or 1 for number in findings}
        covered = sum(weights[number] * each.coverage for number, each in findings.items())
        work_ns = self._times_ns.total() - self._times_ns[_CHECKS]
        self.report.operators = list(findings.values())
        self.report.coverage = covered / sum(weights.values()) if findings else 1.0
        self.report.cost = self._times_ns[_CHECKS] / work_ns if work_ns else 0.0


def _finding(name: str, claim: str, verdicts: Sequence[Verdict | None]) -> Finding:
    given = [verdict for verdict in verdicts if verdict]
    if not given:
        return Finding(name, 0.0, "unchecked: the budget is too small")
    for verdict in given:
        if verdict.complaint or verdict.doubt:
            note = f"failed: {verdict.complaint}" if verdict.complaint else ""
            return Finding(name, 0.0, note or f"unchecked: {verdict.doubt}")
    rows = sum(verdict.rows for verdict in given)
    share = sum(verdict.covered for verdict in given) / rows if rows else 1.0
    if not share:
        return Finding(name, 0.0, "unchecked: no row was in the sample and could be judged")
    return Finding(name, share * len(given) / len(verdicts), claim)


def _connected(graph: Graph, keys: Sequence[Key], failed: Collection[Key]) -> list[Key]:
    """Those of the keys that have any task in common with a failed check, even indirectly.

    Two runs may order rows differently, so what shares a task cannot be taken from both.
    """
    from scipy.cluster.hierarchy import DisjointSet

    tasks = DisjointSet(needed := upstream(graph, keys))
    for key in needed & graph.keys():
        for other in graph[key].dependencies:
            tasks.merge(key, other)
    spoilt = {tasks[key] for key in failed}
    return [key for key in keys if tasks[key] in spoilt]
