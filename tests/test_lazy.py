"""What loading names on first use promises."""

import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    ("code", "unused"),
    [
        ("ml.linalg.solve([[2.0]], [4.0]).compute()", {"madlinq.net.tcp", "aiohttp", "pyarrow"}),
        ("import madlinq.node.supervisor", {"scipy"}),
        ("from madlinq.cli.app import app; app(['--help'], standalone_mode=False)", {"scipy"}),
    ],
)
def test_only_what_is_used_is_imported(code, unused):
    code = f"import sys, madlinq as ml; {code}; assert not {unused} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_every_listed_name_loads_and_no_other():
    import madlinq

    for package in (madlinq, madlinq.linalg):
        assert set(package.__all__) <= set(dir(package))
        assert all(hasattr(package, name) for name in package.__all__)
        assert not hasattr(package, "missing")
