"""``python -m specs``."""

import subprocess
import sys

import pytest

from specs import tlc
from specs.__main__ import main
from specs.check import check
from specs.graphs import GRAPHS
from specs.rules import BUGS
from specs.show import show
from specs.state import Constants


def test_a_clean_run_prints_the_count(capsys):
    assert main(["Pair", "--crashes", "2"]) == 0
    states = check(Constants("Pair", MaxCrashes=2)).states
    assert f"{states} distinct states" in capsys.readouterr().out


def test_a_counterexample_is_printed_and_fails():
    command = [sys.executable, "-m", "specs", "Diamond", "--crashes", "0", "--bug", "free-early"]
    run = subprocess.run(command, cwd=tlc.SPEC.parent.parent, capture_output=True, text=True)
    assert run.returncode == 1
    assert run.stdout.startswith("NoRedoWithoutFailure is violated after 6 actions")
    assert "  5 Free\n      node[1].held = {}\n" in run.stdout


def test_an_endless_run_is_printed_with_its_loop():
    found = check(Constants("Pair", 1), BUGS["free-early"], []).counterexample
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
        (["--tlc", "missing.jar"], "no such file"),
    ],
)
def test_bad_arguments_name_their_cause(argv, cause, capsys):
    with pytest.raises(SystemExit):
        main(argv)
    assert cause in capsys.readouterr().err
