"""The table of NumPy's functions tells the three outcomes apart, for both libraries."""

import pytest

from docs import coverage


def test_outcomes_come_from_real_calls():
    pytest.importorskip("dask.array")
    expected = {
        "clip": ("lazy", "lazy"),
        "linalg.det": ("lazy", "gathers"),
        "linalg.eig": ("gathers", "gathers"),
        "dstack": ("refused", "lazy"),
    }
    public = coverage.functions()
    assert coverage.survey({name: public[name] for name in expected}) == expected
