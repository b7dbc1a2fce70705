import numpy as np
import pytest

from benchmarks import filetofile, vertices
from benchmarks.dense.problems import Problem
from benchmarks.harness import Goal, Record, Target, Timing, publish, ratio_table, ratios, table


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


@pytest.mark.parametrize(
    ("goal", "verdict"),
    [
        (Goal("", [1, 2, 9], "≤ 2"), "met"),
        (Goal("", [1, 2, 9], "< 2"), "MISSED"),
        (Goal("", [1, 2, 9], "≤ 2", max), "MISSED"),
        (Goal("", [1, 2, 9], "≥ 4"), "MISSED"),
        (Goal("", [np.nan], "≤ 2"), "MISSED"),
        (Goal("", [], "≤ 2"), "not measured"),
    ],
)
def test_verdicts(goal, verdict):
    assert goal.row(judged=True)[-1] == verdict
    assert goal.row(judged=False)[-1] not in ("met", "MISSED")


def test_ratios_pair_rounds_and_need_both_contestants():
    records = {"a": Record({}, [2, 9]), "b": Record({}, [1, 3]), "c": Record({}, skipped="absent")}
    assert ratios(records, "a", "b", float) == [2, 3]
    assert ratios(records, "a", "c", float) == ratios(records, "d", "a", float) == []


def test_a_speed_target_is_against_the_best_peer_and_needs_them_all():
    records = {name: Record({}, [Timing(s, 1)]) for name, s in {"us": 2, "a": 4, "b": 1}.items()}
    assert "MISSED" in ratio_table(records, [Target("us", ("a", "b"), 1)])
    assert "not measured" in ratio_table(records, [Target("us", ("a", "c"), 1)])


def test_a_failure_is_printed_and_fails_the_benchmark(capsys):
    records = {"a": Record({}, [1.5]), "b": Record({}, failed="wrong sum")}
    assert not publish("Title", "Method.", records, {"Seconds": float}, [], judged=True)
    assert "FAILED: wrong sum" in capsys.readouterr().out


def test_a_table_escapes_bars_and_fills_short_rows():
    assert table(["a", "b"], [["x|y"]]) == "| a    | b |\n| ---- | - |\n| x\\|y |   |"
