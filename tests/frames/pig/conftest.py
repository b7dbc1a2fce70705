from pathlib import Path

import pytest
from typer.testing import CliRunner

from madlinq.cli.app import app


@pytest.fixture
def pig(tmp_path, monkeypatch, one_thread):
    """Runs a script in an empty directory, where each keyword makes a file."""
    monkeypatch.chdir(tmp_path)

    def run(script, *options, **files):
        for name, text in {"s.pig": script, **files}.items():
            Path(name).write_bytes(text.encode())
        words = ["pig", "s.pig", "--check", "all", *map(str, options)]
        return CliRunner().invoke(app, words, catch_exceptions=False)

    return run


@pytest.fixture
def rows(pig):
    """The lines that a script prints, once every operator has passed its check."""

    def run(*arguments, **files):
        done = pig(*arguments, **files)
        assert done.exit_code == 0, done.output
        assert "unchecked       nothing" in done.stderr and "faults          none" in done.stderr
        return done.stdout.splitlines()

    return run
