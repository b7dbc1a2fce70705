"""The figures of docs/performance/scaling.md."""

import io
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from benchmarks.costs.runs import Case
from madlinq.sim.costing import CostRun

FOLDER = Path(__file__).parents[2] / "docs" / "img"
_STYLES = {
    True: {"label": "pipelined", "color": "#0b62a4"},
    False: {"label": "staged", "color": "#d9730d", "linestyle": "--"},
}
_BUSY = "busy cores (%)"


def utilisation(runs: Mapping[Case, CostRun]) -> None:
    with _figure("utilisation", f"Simulated CPU use: {_title(runs)}", _BUSY) as axes:
        for case, run in runs.items():
            axes.plot(run.times_s, 100 * run.utilisation, **_STYLES[case.pipelined])


def traffic(runs: Mapping[Case, CostRun]) -> None:
    with _figure("traffic", f"Simulated traffic: {_title(runs)}", "all links (GB/s)") as axes:
        for case, run in runs.items():
            axes.plot(run.times_s, run.traffic_bytes_s / 1e9, **_STYLES[case.pipelined])


def outage(runs: Mapping[Case, CostRun]) -> None:
    with _figure("outage", f"Simulated outage: {_title(runs)}", _BUSY) as axes:
        for case, run in runs.items():
            label, color = ("with the outage", "#0b62a4") if case.outage_s else ("without", "0.6")
            axes.plot(run.times_s, 100 * run.utilisation, label=label, color=color)
            if case.outage_s:
                away = (case.outage_s[0], sum(case.outage_s))
                axes.axvspan(*away, color="#c0392b", alpha=0.1, label="half the machines away")


def scaling(runs: Mapping[Case, CostRun]) -> None:
    title = f"Simulated scaling: Cholesky, n = {next(iter(runs)).n}"
    with _figure("nodes", title, "seconds", "nodes of 8 cores") as axes:
        for pipelined, style in _STYLES.items():
            cases = [case for case in runs if case.pipelined == pipelined]
            nodes = [case.nodes for case in cases]
            axes.plot(nodes, [runs[case].seconds for case in cases], marker="o", **style)
        axes.plot(nodes, [case.ideal_s for case in cases], ":", color="0.4", label="all cores busy")
        axes.set_xscale("log", base=2)
        axes.set_xticks(nodes, map(str, nodes))


def _title(runs: Mapping[Case, CostRun]) -> str:
    case = next(iter(runs))
    return f"Cholesky, n = {case.n}, {case.nodes} nodes"


@contextmanager
def _figure(name: str, title: str, ylabel: str, xlabel: str = "virtual seconds") -> Iterator[Axes]:
    figure = Figure(figsize=(8, 3.6), layout="constrained")
    axes = figure.subplots()
    yield axes
    axes.set(title=title, xlabel=xlabel, ylabel=ylabel, ylim=(0, None))
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    image = io.BytesIO()
    figure.savefig(image, dpi=100, metadata={"Software": None})
    FOLDER.mkdir(exist_ok=True)
    draft = FOLDER / f".scaling-{name}.png"
    draft.write_bytes(image.getvalue())
    draft.replace(FOLDER / f"scaling-{name}.png")
