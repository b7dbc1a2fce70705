import pytest

from tests.io.savings import as_large, save


@pytest.fixture(params=["small", "large"])
def any_size(request, monkeypatch):
    if request.param == "large":
        as_large(monkeypatch)


@pytest.fixture
def saved(tmp_path):
    return lambda content, name="a.csv": save(tmp_path / name, content)
