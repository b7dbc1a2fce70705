"""Only checked frames and Pig depend on one release of Dask."""

import tomllib
from pathlib import Path

import dask.array as da
import pytest
from packaging.requirements import Requirement
from packaging.version import Version
from typer.testing import CliRunner

import madlinq as ml
from madlinq import frames
from madlinq.cli.app import app
from madlinq.frames.releases import KNOWN


def bounds(extra):
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    listed = map(Requirement, project["optional-dependencies"][extra])
    return {x.name: {y.operator: Version(y.version).release for y in x.specifier} for x in listed}


def test_the_extras_agree_with_what_is_known():
    for package, (first, beyond) in KNOWN.items():
        assert bounds("frames")[package] == {">=": first, "<": beyond}
        assert list(bounds("dask")[package]) == [">="]


@pytest.mark.parametrize(
    ("package", "release"), [("dask", "2025.5.0"), ("dask", "2026.12.0+3.g1f"), ("pandas", "2.2.2")]
)
def test_checked_frames_alone_refuse_another_release(monkeypatch, tmp_path, package, release):
    for name, (first, _) in KNOWN.items():
        monkeypatch.setattr(f"{name}.__version__", "{}.{}.0".format(*first))
    monkeypatch.setattr(f"{package}.__version__", release)
    monkeypatch.delitem(vars(frames), "checked", raising=False)
    cause = f"this is {package} {release}: pip install 'madlinq[frames]'"
    with pytest.raises(ImportError) as refusal:
        frames.checked(None)
    assert cause in str(refusal.value)
    (tmp_path / "a.pig").write_text("")
    done = CliRunner().invoke(app, ["pig", str(tmp_path / "a.pig")])
    assert done.exit_code == 1 and cause in done.stderr
    assert ml.from_dask(da.ones((2, 3))).sum().item() == 6
