"""``python -m specs``."""

import pytest

from specs import tlc
from specs.__main__ import main
from specs.bugs import seeded
from specs.check import check
from specs.graphs import GRAPHS
from specs.show import show
from specs.state import Constants


def test_a_clean_run_prints_the_count(capsys):
    assert main(["Pair", "--crashes", "1"]) == 0
    states = check(Constants("Pair", MaxCrashes=1)).states
    assert f"{states} distinct states" in capsys.readouterr().out


def test_a_counterexample_is_printed_and_fails(capsys):
    assert main(["One", "--audit", "A", "--faults", "1", "--bug", "trust-primary"]) == 1
    printed = capsys.readouterr().out
    assert printed.startswith("NoInnocentBlamed is violated after 8 actions")
    assert "      node[1].held = {a@0 (wrong)}\n" in printed
    assert printed.endswith("  8 Judge\n      audits = {}\n      blamed = {2}\n")


def test_an_endless_run_is_printed_with_its_loop():
    with seeded("free-needed"):
        found = check(Constants("Pair", 1), []).counterexample
    assert " Free\n" in show(found, GRAPHS["Pair"]).partition("Then, for ever:")[2]


def test_counts_that_differ_fail(monkeypatch, capsys, tmp_path):
    jar = tmp_path / "tla2tools.jar"
    jar.touch()
    monkeypatch.setattr(tlc, "distinct_states", lambda constants, jar: 1)
    assert main(["Pair", "--tlc", str(jar)]) == 1
    assert "DIFFER" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("argv", "cause"),
    [
        (["Ring"], "invalid choice"),
        (["--nodes", "0"], "at least 1"),
        (["Pair", "--audit", "C"], "the vertices of Pair are A, B"),
        (["--tlc", "missing.jar"], "no such file"),
    ],
)
def test_bad_arguments_name_their_cause(argv, cause, capsys):
    with pytest.raises(SystemExit):
        main(argv)
    assert cause in capsys.readouterr().err
