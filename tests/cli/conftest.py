import pytest
from typer.testing import CliRunner

from madlinq.cli.app import app


@pytest.fixture
def madlinq(tmp_path, monkeypatch):
    """Runs a command line in this process, in an empty directory."""
    monkeypatch.chdir(tmp_path)
    return lambda *words: CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
