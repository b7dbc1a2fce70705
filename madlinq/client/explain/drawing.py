"""The graph of a small program, as SVG."""

from __future__ import annotations

from html import escape
from typing import NamedTuple

from madlinq.client.explain.survey import SMALL_VERTICES, PlanSurvey, Work
from madlinq.plan.stage import is_persisted
from madlinq.scheduler.stats.grid import MAX_SIDE, find_cells

_COLOURS = ("#a9c1ff", "#8fdccb", "#f6d283", "#cdb6f7", "#a5dcf5", "#c5e094", "#f0b9e1")
_MAX_STAGES = 40
_MAX_LABEL = 18
_ROW, _HEIGHT, _LETTER, _BOW = 46, 22, 6.8, 70


class GraphBox(NamedTuple):
    name: str
    note: str
    reads: set[int]


def draw(survey: PlanSurvey, sources: set[int]) -> str:
    """The vertices if they are few, else the stages; empty if even those are too many.

    The vertices of ``sources`` are left out, unless the plan has nothing else.
    """
    running = [work for work in survey.work.values() if work.vertices]
    chosen = [work for work in running if work.stage.id not in sources] or running
    if (
        chosen
        and all(w.graph for w in chosen)
        and sum(w.vertices for w in chosen) <= SMALL_VERTICES
    ):
        return _svg(_vertices(survey, chosen))
    if len(survey.work) > _MAX_STAGES:
        return ""
    place = {id: number for number, id in enumerate(survey.work)}
    stages = [work.stage for work in survey.work.values()]
    reads = [set() if is_persisted(s) else {place[x.stage.id] for x in s.inputs} for s in stages]
    return _svg([GraphBox(stage.name, str(n + 1), reads[n]) for n, stage in enumerate(stages)])


def _vertices(survey: PlanSurvey, chosen: list[Work]) -> list[GraphBox]:
    boxes: list[GraphBox] = []
    makers: dict[tuple[int, int], int] = {}
    """The box that makes each stage's result tiles."""
    for work in chosen:
        graph = work.graph
        assert graph is not None
        made: dict[int, int | None] = {}
        lengths = [len(template.steps) for template in graph.templates]
        layout, cells, _ = find_cells(graph, work.stage.layouts, lengths, graph.call_of)
        for vertex in work.live:
            for number in graph.inputs(vertex):
                if 0 < number < graph.first_made:
                    source, position = survey.source_of(work, number)
                    made[number] = makers.get((source.stage.id, position))
            reads = {
                box for number in graph.inputs(vertex) if (box := made.get(number)) is not None
            }
            named = 1 < layout.tiles > cells[vertex] and max(layout.grid) <= MAX_SIDE
            note = "{},{}".format(*divmod(cells[vertex], layout.grid[1])) if named else ""
            made.update(dict.fromkeys(graph.outputs(vertex), len(boxes)))
            boxes.append(GraphBox(graph.template(vertex).name, note, reads))
        for position, number in enumerate(graph.results):
            if (box := made.get(number)) is not None:
                makers[work.stage.id, position] = box
    return boxes


def _svg(boxes: list[GraphBox]) -> str:
    """Each box goes one row below the lowest that it reads, and as near under those as it can."""
    depths: list[int] = []
    rows: dict[int, list[int]] = {}
    for number, box in enumerate(boxes):
        depths.append(1 + max((depths[read] for read in box.reads), default=-1))
        rows.setdefault(depths[-1], []).append(number)
    labels = [f"{box.name[:_MAX_LABEL]} {box.note}".strip() for box in boxes]
    widths = [_LETTER * len(label) + 14 for label in labels]
    spans = {depth: sum(widths[number] + 10 for number in row) for depth, row in rows.items()}
    width, height = max(2 * _BOW, *spans.values()), _ROW * (len(rows) - 1) + _HEIGHT + 2
    x: dict[int, float] = {}
    for depth, row in rows.items():
        row.sort(key=lambda n: sum(x[read] for read in boxes[n].reads) / (len(boxes[n].reads) or 1))
        left = (width - spans[depth]) / 2
        for number in row:
            x[number] = left + widths[number] / 2 + 5
            left += widths[number] + 10

    names = list(dict.fromkeys(box.name for box in boxes))
    edges, shapes = [], []
    for number, box in enumerate(boxes):
        top, colour = 1 + _ROW * depths[number], _COLOURS[names.index(box.name) % len(_COLOURS)]
        for read in sorted(box.reads):
            start = 1 + _ROW * depths[read] + _HEIGHT
            middle, skipped = (start + top) / 2, depths[number] - depths[read] - 1
            # One that ran straight down would seem to end at the boxes that it passes behind.
            bow = _BOW if skipped and abs(x[read] - x[number]) < _BOW / 2 else 0
            edges.append(f"M{x[read]:.0f} {start}C{x[read] + bow:.0f} {middle} ")
            edges.append(f"{x[number] + bow:.0f} {middle} {x[number]:.0f} {top}")
        left = x[number] - widths[number] / 2
        shapes.append(
            f'<rect x="{left:.0f}" y="{top}" width="{widths[number]:.0f}" '
            f'height="{_HEIGHT}" rx="6" fill="{colour}"/><text x="{x[number]:.0f}" y="{top + 15}" '
            f'fill="#0b1020">{escape(labels[number])}</text>'
        )
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0f}" height="{height}" role="img" '
        'aria-label="The graph of the plan" font-family="monospace" font-size="11" '
        f'text-anchor="middle"><path d="{"".join(edges)}" fill="none" stroke="#8891a5" '
        f'stroke-opacity=".6"/>{"".join(shapes)}</svg>'
    )
