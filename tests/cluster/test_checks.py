"""Checks among real node processes, one of which multiplies wrongly."""

import os
import subprocess

import numpy as np
import pytest

import madlinq as ml
from madlinq.checks.budget import Calibration
from tests.cluster.rig import (
    ARRAY,
    PATIENCE_S,
    Processes,
    assert_factor,
    signatures,
    source,
    until,
)

# A scheduler remembers nodes by name, so each line of input starts one under a new name.
WRONG_NODES = """
import asyncio
import sys

import madlinq as ml
from madlinq.backend import blas
from tests.cluster.rig import sign

right = blas.gemm

def gemm(alpha, a, b, beta, c):
    right(alpha, a, b, beta, c)
    c[0, 0] += 1e-4
    sign(sys.argv[2], len(c))

async def serve(name):
    async with ml.Node(sys.argv[1], threads=1, name=name):
        await asyncio.to_thread(sys.stdin.readline)

blas.gemm = gemm
while name := sys.stdin.readline().strip():
    asyncio.run(serve(name))
"""


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    log = tmp_path_factory.mktemp("wrong") / "products"
    with ml.Client(nodes=2, threads=1, memory="200MB") as client, Processes() as processes:
        host = processes.python("-c", WRONG_NODES, client.address, log, stdin=subprocess.PIPE)
        with host.stdin:
            yield client, host, log


@pytest.fixture
def wrong(rig, request):
    """The name of a third node, which is there for one test."""
    client, host, _ = rig
    print(request.node.name, file=host.stdin, flush=True)
    until(lambda: len(client.nodes()) == 3)
    yield request.node.name
    print(file=host.stdin, flush=True)
    until(lambda: len(client.nodes()) == 2)


def product(A):
    return A @ (A + 1), lambda C: np.testing.assert_allclose(C, ARRAY @ (ARRAY + 1), atol=1e-8)


def factor(A):
    return ml.linalg.cholesky(A), assert_factor


# Blocks this small make a stage check dear, so it takes a large budget to buy one.
@pytest.mark.parametrize("check", ["all", 6.0])
@pytest.mark.parametrize("make", [product, factor])
def test_a_node_with_wrong_products_is_named_and_gets_no_more_work(
    rig, wrong, make, check, monkeypatch
):
    # Or what the budget buys would follow the times of earlier jobs.
    monkeypatch.setattr(Calibration, "observe", lambda *_: None)
    client, _, log = rig
    x, verify = make(source("uploaded", 32, 16))
    faults = []
    # One job need not give that node enough work to have it barred.
    for _ in range(20):
        if sum(fault.node == wrong for fault in faults) >= 3:
            break
        job = client.submit(x, check=check)
        until(job.done)
        if job.report.faults:
            with pytest.warns(RuntimeWarning, match="repaired a fault"):
                job.result()
        verify(job.result())
        faults += job.report.faults
    assert {fault.node for fault in faults} - {""} == {wrong}
    assert ("gemm", "step check") in {(fault.operation, fault.caught_by) for fault in faults}
    if check != "all":
        assert faults[0].caught_by == "stage check"
    # Blocks of another height tell this job's products from the last one's, which may end late.
    x, verify = make(source("uploaded", 48, 24))
    verify(client.submit(x, check=0).result(PATIENCE_S))
    assert {height for _, height in signatures(log)} == {"16"}


def test_an_operation_that_tells_nodes_apart_is_no_fault(rig, wrong):
    client = rig[0]

    @ml.tile_op(dtype=float)
    def whose(x):
        return np.full(x.shape, os.getpid())

    for _ in range(3):
        job = client.submit(whose(ml.ones((60, 1), tile=1)), check=3.0)
        pids = set(job.result(PATIENCE_S).flat)
        assert not job.report.faults
        assert pids <= {node.pid for node in client.nodes()}
    assert len(pids) > 1
