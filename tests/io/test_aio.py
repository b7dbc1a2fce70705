"""Batched reads hand the kernel bare addresses, so whatever is in doubt is left to plain reads."""

from collections import deque

import numpy as np
import pytest

from madlinq.backend import aio


@pytest.fixture
def descriptor(tmp_path):
    (path := tmp_path / "bytes").write_bytes(bytes(range(200)))
    with path.open("rb") as file:
        yield file.fileno()


@pytest.mark.parametrize(
    ("system", "machine", "bits"),
    [("darwin", "x86_64", 63), ("linux", "ppc64le", 63), ("linux", "aarch64", 31)],
)
def test_other_platforms_make_no_call(monkeypatch, system, machine, bits):
    with monkeypatch.context() as patch:
        patch.setattr(aio.sys, "platform", system)
        patch.setattr(aio.sys, "maxsize", (1 << bits) - 1)
        patch.setattr(aio.platform, "machine", lambda: machine)
        numbers = aio._numbers()
    assert set(numbers) == {-1}


def test_only_rows_that_lie_end_to_end_are_written(descriptor):
    whole = np.zeros((4, 8), np.uint8)
    for rows in (whole[:, :4], whole[:0], np.broadcast_to(whole, whole.shape)):
        assert not aio.filled(descriptor, rows, 1, 20)
    assert not whole.any()


@pytest.mark.parametrize("missing", ["_SETUP", "_SUBMIT", "_GET_EVENTS"])
def test_a_sandbox_may_lack_a_call(descriptor, monkeypatch, missing):
    rows = np.zeros((4, 8), np.uint8)
    if not aio.filled(descriptor, rows, 1, 20):
        pytest.skip("this system has no io_submit")
    made, call = [], aio._call
    monkeypatch.setattr(aio, "_idle", deque())
    monkeypatch.setattr(aio, missing, -1)
    monkeypatch.setattr(aio, "_call", lambda *words: made.append(words[0]) or call(*words))
    assert not aio.filled(descriptor, rows, 1, 20)
    assert made.count(aio._SETUP) == made.count(aio._DESTROY) + len(aio._idle)
