"""An explanation, as a table for a terminal or a notebook."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from html import escape
from typing import Any

from madlinq.checks.placing import add_checks
from madlinq.client.capacity import refuse_if_too_large
from madlinq.client.defaults import likely_session
from madlinq.client.driver import describe_stages, watched_stages
from madlinq.client.explain.drawing import draw
from madlinq.client.explain.survey import PlanSurvey, Work
from madlinq.client.leases import is_cached
from madlinq.client.notebook import CELL, MUTED, TEXT
from madlinq.client.records import Options
from madlinq.dashboard.text import printable
from madlinq.node.resources import format_bytes
from madlinq.plan.cluster import Cluster
from madlinq.plan.stage import Expr, Iteration, is_persisted, lineage, to_run
from madlinq.rewrite import rewrite

_HEAD = ("#", "stage", "reads", "shape", "tiles", "block", "vertices", "flops", "check")
_NUMERIC = (0, 6, 7)
_SHOWN_STAGES = 40


@dataclass(frozen=True)
class StagePlan:
    name: str
    reads: tuple[int, ...]
    """Places in ``Explanation.stages``."""
    shape: tuple[int, int]
    tiles: tuple[int, int]
    block: tuple[int, int]
    vertices: int | None
    flops: float | None
    """``None``, here and above, if it depends on the data."""
    check: str


@dataclass(frozen=True, repr=False)
class Explanation:
    stages: tuple[StagePlan, ...]
    vertices: int
    steps: int
    flops: float
    peak_memory: int
    """An estimate, in bytes, for all nodes together."""
    complete: bool
    """If not, the flops leave out sparse matrices, and all figures leave out iterations."""
    checks: str
    methods: tuple[str, ...]
    """Of each sparse factorisation: its kind, its fill and its flops."""
    cluster: Cluster
    """What the tiles and methods were chosen for."""
    svg: str = field(compare=False)

    def __repr__(self) -> str:
        rows = [_HEAD, *self._rows()]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        forms = [f"{'>' if n in _NUMERIC else '<'}{width}" for n, width in enumerate(widths)]
        table = ["  ".join(map(format, row, forms)) for row in rows]
        totals = [f"{name:<13}{text}" for name, text in self._totals()]
        return "\n".join(line.rstrip() for line in (*table, "", *totals))

    def _repr_html_(self) -> str:
        def line(row: tuple[str, ...], tag: str) -> str:
            sides = ("right" if n in _NUMERIC else "left" for n in range(len(row)))
            cells = (
                f'<{tag} style="{CELL}text-align:{side}">{escape(text)}</{tag}>'
                for side, text in zip(sides, row, strict=True)
            )
            return f"<tr>{''.join(cells)}</tr>"

        totals = "".join(
            f'<span style="{MUTED}">{name}</span><span>{escape(text)}</span>'
            for name, text in self._totals()
        )
        return (
            f'<div style="{TEXT}"><table style="border-collapse:collapse;margin:0">'
            f"<thead>{line(_HEAD, 'th')}</thead>"
            f"<tbody>{''.join(line(row, 'td') for row in self._rows())}</tbody></table>"
            '<div style="display:grid;grid-template-columns:max-content auto;gap:2px 16px;'
            f'margin:12px 8px">{totals}</div><div style="overflow:auto">{self.svg}</div></div>'
        )

    def _rows(self) -> list[tuple[str, ...]]:
        rows: list[tuple[str, ...]] = [
            (
                str(number),
                printable(stage.name),
                ", ".join(str(read + 1) for read in stage.reads),
                *(f"{rows} × {cols}" for rows, cols in (stage.shape, stage.tiles, stage.block)),
                "?" if stage.vertices is None else f"{stage.vertices:,}",
                "?" if stage.flops is None else _metric(stage.flops),
                stage.check,
            )
            for number, stage in enumerate(self.stages, 1)
        ]
        if len(rows) > _SHOWN_STAGES:
            gap = ("…", f"{len(rows) - _SHOWN_STAGES:,} more", *[""] * (len(_HEAD) - 2))
            rows[_SHOWN_STAGES // 2 : -_SHOWN_STAGES // 2] = [gap]
        return rows

    def _totals(self) -> list[tuple[str, str]]:
        memory = format_bytes(self.peak_memory)
        counts = f"{self.steps:,} steps, {self.vertices:,} vertices"
        flops = f"{_metric(self.flops)} flops"
        if not self.complete:
            flops, counts = f"at least {flops}", f"{counts}; each ? depends on the data"
        on = self.cluster
        nodes = f"{on.nodes} node{'s' * (on.nodes > 1)} of {format_bytes(on.memory)}"
        return [
            ("planned for", f"{nodes}, {on.threads} thread{'s' * (on.threads > 1)} in all"),
            *(("method", printable(method)) for method in self.methods),
            ("work", f"{flops}, {counts}"),
            ("peak memory", f"about {memory} over all nodes{'' if self.complete else ', or more'}"),
            ("checks", self.checks),
        ]


def explain(expr: Expr, cluster: Cluster, options: dict[str, Any]) -> Explanation:
    budget = Options.parse(options).budget
    if (session := likely_session()) and session.cache is not None:
        (expr,) = session.cache.preview([expr], budget)
    gauges = [stage.exprs()[-1] for stage, _ in watched_stages([expr]).values()]
    previews = [
        stage.body.preview(*stage.inputs)
        for stage in to_run([expr])
        if isinstance(stage.body, Iteration) and stage.body.preview
    ]
    for request, _ in previews:
        refuse_if_too_large(request, (), session.nodes if session else ())
    exprs = rewrite([*(x for request, _ in previews for x in request.exprs), expr, *gauges])
    stages, fresh = list({stage.id: stage for stage in lineage(exprs)}.values()), to_run(exprs)
    guards, spent = add_checks(exprs, fresh, budget, 1.0, 0)
    covered = {stage.id for guard in guards for stage in guard.covers}
    pulled = {call.id for call in describe_stages(fresh, {}, seal=False) if call.spec.pulled}
    survey = PlanSurvey(exprs, stages, pulled)
    place = {stage.id: number for number, stage in enumerate(stages)}
    works = survey.work.values()
    plans = tuple(_plan(work, place, _check(work, covered, budget)) for work in works)
    if budget == 0:
        checks = "none"
    elif budget == math.inf:
        checks = f"{len(guards)} of whole stages, and every step"
    elif not guards:
        checks = f"{budget:.1%} of the job's cost goes on sampled steps"
    else:
        checks = (
            f"{len(guards)} of whole stages, at about {spent:.1%} of the job's cost; "
            f"the rest of {budget:.1%} goes on sampled steps"
        )
    return Explanation(
        plans,
        sum(work.vertices for work in works),
        sum(work.steps for work in works),
        sum(plan.flops or 0.0 for plan in plans),
        survey.peak_bytes,
        all(plan.flops is not None for plan in plans),
        checks,
        tuple(method for _, method in previews),
        cluster,
        draw(survey, pulled),
    )


def _plan(work: Work, place: dict[int, int], check: str) -> StagePlan:
    stage = work.stage
    inputs = () if is_persisted(stage) else stage.inputs
    iterates = isinstance(stage.body, Iteration) and not is_persisted(stage)
    largest = max(stage.layouts, key=lambda layout: layout.nbytes)
    return StagePlan(
        stage.name + (" (cached)" if is_cached(stage) else " (persisted)" * is_persisted(stage)),
        tuple(dict.fromkeys(place[x.stage.id] for x in inputs)),
        largest.shape,
        largest.grid,
        (largest.rows.block, largest.cols.block),
        None if iterates else work.vertices,
        None if iterates or work.sparse else work.flops,
        check,
    )


def _check(work: Work, covered: set[int], budget: float) -> str:
    stage = work.stage
    if isinstance(stage.body, Iteration) and not is_persisted(stage):
        return "in each round" if budget else "none"
    if is_persisted(stage) or stage.program is None:
        return ""
    if stage.id in covered:
        return "whole stage"
    return "every step" if budget == math.inf else "sampled steps" if budget else "none"


def _metric(number: float) -> str:
    return format_bytes(number).removesuffix("B").strip()
