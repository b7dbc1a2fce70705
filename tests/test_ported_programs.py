"""The examples that are NumPy's programs give NumPy's answers on nodes that their data outgrows."""

import warnings

import pytest

import madlinq as ml
from benchmarks.programs import PROGRAMS, USUAL_MB, assert_same, load, size_of
from madlinq.matrix import gather_warning


@pytest.mark.parametrize("megabytes", [4, pytest.param(USUAL_MB, marks=pytest.mark.soak)])
@pytest.mark.parametrize("name", PROGRAMS)
def test_on_two_nodes_with_room_for_a_quarter(name, megabytes, monkeypatch):
    plain, ported = load(name, plain=True), load(name, plain=False)
    assert ported["from_array"] is ml.from_array is not plain["from_array"]
    inputs, nbytes = plain["simulate"](size_of(name, megabytes)), megabytes * 10**6
    monkeypatch.setattr(
        gather_warning, "QUIET_BYTES", min(gather_warning.QUIET_BYTES, nbytes // 12)
    )
    with ml.Client(nodes=2, threads=1, memory=nbytes // 4), warnings.catch_warnings():
        warnings.simplefilter("error", ml.GatherWarning)
        found = ported["analyse"](*inputs)
    assert_same(found, plain["analyse"](*inputs))
