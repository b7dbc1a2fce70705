import shutil
from dataclasses import replace

import numpy as np
import pytest

from benchmarks import __main__ as command
from benchmarks import filetofile, vertices
from benchmarks.dense.problems import Problem
from benchmarks.harness import (
    Benchmark,
    Contestant,
    Figure,
    Options,
    Record,
    Skipped,
    contest,
    page,
    speed,
)
from benchmarks.harness.figures import verdict
from benchmarks.headlines import HEADLINES
from benchmarks.suite import SUITE


@pytest.mark.parametrize("error", [1e-6, np.nan])
@pytest.mark.parametrize("operation", ["cholesky", "matmul"])
def test_the_probe_rejects_one_wrong_entry(operation, error):
    problem = Problem(operation, 50)
    result = (np.linalg.cholesky if operation == "cholesky" else np.matmul)(*problem.arrays())
    problem.verify(result)
    result[30, 7] += error
    with pytest.raises(ArithmeticError, match="wrong"):
        problem.verify(result)


@pytest.mark.parametrize(("entry", "complaint"), [((140, 7), "error"), ((70, 71), "triangular")])
def test_the_streaming_probe_rejects_one_wrong_entry(tmp_path, entry, complaint):
    problem, source, target = Problem("cholesky", 150), tmp_path / "a.npy", tmp_path / "l.npy"
    filetofile.write_input(problem, source)
    factor = np.linalg.cholesky(np.load(source))
    np.save(target, factor)
    filetofile.verify_file(problem, target)
    factor[entry] += 1e-6
    np.save(target, factor)
    with pytest.raises(ArithmeticError, match=complaint):
        filetofile.verify_file(problem, target)


@pytest.mark.parametrize("kind", vertices.GRAPHS.values())
def test_the_graphs_for_dask_compute_what_is_verified(kind):
    graph, values = kind(200), {}
    tasks, keys = graph.tasks()
    for key, (function, *arguments) in tasks.items():
        values[key] = function(*(values[x] if isinstance(x, tuple) else x for x in arguments))
    result = graph.assemble([values[key] for key in keys])
    graph.verify(result)
    with pytest.raises(ArithmeticError):
        graph.verify(result * (1 + 1e-9))


def measured(figure, size=10, **seconds):
    records = {name: Record([{"s": s} for s in each]) for name, each in seconds.items()}
    return Benchmark("b", "", None, [figure], 10).rows(records, size)[0]


@pytest.mark.parametrize(
    ("values", "target", "summary", "expected"),
    [
        ([1, 2, 9], "≤ 2", np.median, "met"),
        ([1, 2, 9], "< 2", np.median, "missed"),
        ([1, 2, 9], "≤ 2", max, "missed"),
        ([1, 2, 9], "≥ 4", np.median, "missed"),
        ([np.nan], "≤ 2", np.median, "missed"),
        ([], "≤ 2", np.median, "not measured"),
    ],
)
def test_verdicts(values, target, summary, expected):
    figure = Figure("", "us", target=target, summary=summary)
    assert measured(figure, us=values).verdict == expected
    assert measured(figure, size=5, us=values).verdict not in ("met", "missed")


def test_a_value_is_not_rounded_across_its_target():
    assert measured(Figure("", "us", target="≥ 1.14"), us=[1.1396]).value == "1.1396"
    assert measured(Figure("", "us", target="≥ 1.14"), us=[1.1404]).value == "1.14"


def test_a_speed_pairs_rounds_with_the_best_peer_and_needs_them_all():
    figure = speed("n = {size}", "us", "a", "b", target="≥ 1", simulated=True)
    row = measured(figure, us=[2, 4, 10], a=[8, 8, 80], b=[1, 3, 20])
    assert row == (
        "b",
        "n = 10 (simulated)",
        "4 and 3 s",
        "0.750",
        "0.500–2",
        "3",
        "≥ 1",
        "missed",
    )
    assert measured(figure, us=[2], a=[8], b=[]).verdict == "not measured"


def test_tuning_goes_on_from_the_fastest_right_answer(monkeypatch, capsys):
    def run(nb, grid):
        if nb == 1:
            raise ArithmeticError("fast, and wrong")
        return {"s": nb + grid}

    def absent():
        raise Skipped("absent")

    monkeypatch.setattr(contest, "in_subprocess", lambda function: function())
    peer = Contestant("peer", run, {"nb": 4, "grid": 20}, {"nb": (1, 2, 8), "grid": (10, 30)})
    records = contest.interleave([peer, Contestant("other", absent)], Options(2, 1, tune=True))
    assert records == {"peer": Record([{"s": 12}] * 2), "other": Record(skipped="absent")}
    assert "peer does best with nb=2, grid=10" in capsys.readouterr().err


def test_each_headline_is_a_figure_of_enough_rounds():
    for name, words, *_ in HEADLINES:
        assert any(words in figure.title for figure in SUITE[name].figures), (name, words)
        assert SUITE[name].rounds >= page.LEAST_ROUNDS


def test_the_page_and_the_chart_follow_from_the_data():
    for name, text in page.rendered(page.read(), HEADLINES).items():
        assert (page.FOLDER / name).read_text("utf-8") == text
    for row in page.read():
        assert row["verdict"] == verdict(float(row["value"]), row["target"]), row


@pytest.fixture
def draft(tmp_path, monkeypatch):
    """A copy of the page, and a suite whose benchmarks answer at once."""

    def answering(benchmark):
        figures = benchmark.figures
        sample = {f.of: 12.25 for f in figures} | {f.per: 5.5 for f in figures}
        records = {name: Record([sample] * 5) for f in figures for name in f.contestants}
        return replace(benchmark, run=lambda _: records)

    path = shutil.copytree(page.FOLDER, tmp_path / "performance") / "benchmarks.md"
    monkeypatch.setattr(page, "FOLDER", path.parent)
    monkeypatch.setattr(command, "SUITE", {name: answering(b) for name, b in SUITE.items()})
    return path


def test_publishing_writes_every_figure_and_shows_the_headlines(draft, capsys):
    before = draft.read_text("utf-8")
    assert command.main([]) == 0
    assert draft.read_text("utf-8") == before
    assert command.main(["--publish"]) == 0
    assert len(page.read()) == sum(len(benchmark.figures) for benchmark in SUITE.values())
    after = draft.read_text("utf-8")
    assert after != before and all(headline.work in after for headline in HEADLINES)


@pytest.mark.parametrize("crash", [False, True])
def test_only_benchmarks_that_ran_and_were_right_are_published(draft, capsys, crash):
    right, before = command.SUITE["lu"], page.read()

    def wrong(options):
        if crash:
            raise OSError("the disk is full")
        return right.run(options) | {"scalapack": Record(failed="wrong lu result")}

    command.SUITE["lu"] = replace(right, run=wrong)
    assert command.main(["lu", "topk", "--publish"]) == 1
    assert {row["benchmark"] for row in page.read() if row not in before} == {"topk"}
    out, err = capsys.readouterr()
    assert "| failed |" in out and "not published: lu" in err


@pytest.mark.parametrize("flags", [["--size", "64"], ["--only", "madlinq"], []])
def test_publishing_refuses_part_of_a_benchmark_and_a_page_with_no_table(draft, capsys, flags):
    if not flags:
        draft.write_text("# Benchmarks\n")
    before = draft.read_bytes()
    with pytest.raises(SystemExit):
        command.main(["lu", "--publish", *flags])
    assert ("usual size" if flags else "no table") in capsys.readouterr().err
    assert draft.read_bytes() == before
