"""Hosts with addresses of their own: a partition and its healing, and relays between them."""

import asyncio
import os
import subprocess

import aiohttp
import numpy as np
import pytest

import madlinq as ml
from benchmarks.harness.hosts import Hosts
from madlinq.net.tcp import split_address
from tests.cluster.rig import (
    PATIENCE_S,
    assert_factor,
    assert_serves,
    gated_cholesky,
    pids,
    signatures,
    source,
    until,
)
from tests.net.relays import relay, swapping, trusting_any

pytestmark = pytest.mark.netns


@pytest.fixture
def hosts(request):
    with Hosts(3, ipv6=request.param == "IPv6") as hosts:
        yield hosts
    assert f"-{os.getpid()}-" not in subprocess.check_output(["ip", "netns"], text=True)


def start(hosts, gate):
    """A job that has reached the gate, with blocks on every host."""
    client = hosts.cluster()
    addresses = {split_address(node.address)[0] for node in client.nodes()}
    assert addresses == set(map(hosts.address, hosts.numbers))
    job = client.submit(gated_cholesky(source("both"), gate.path))
    gate.reached()
    return client, job, pids(client)


def assert_whole(client, job, engines):
    assert_factor(job.result(PATIENCE_S))
    assert job.report.bytes_sent
    until(lambda: pids(client) == engines)
    assert_serves(client)


@pytest.mark.parametrize("hosts", ["IPv4", "IPv6"], indirect=True)
def test_a_node_is_cut_off_and_comes_back_while_the_job_runs(hosts, gate):
    client, job, engines = start(hosts, gate)
    at_gate = next(node.name for node in client.nodes() if node.pid == gate.reached())
    hosts.cut_off(2 if at_gate == "host2" else 3)
    until(lambda: len(client.nodes()) == 2)
    if at_gate != "host1":  # The others redo its work, as far as the gate.
        until(lambda: len(signatures(gate.path)) > 1)
    hosts.heal()
    until(lambda: pids(client) == engines)
    assert not job.done()
    gate.open()
    assert_whole(client, job, engines)


@pytest.mark.parametrize("hosts", ["IPv4"], indirect=True)
def test_the_job_ends_without_a_node_that_stays_cut_off(hosts, gate):
    client, job, engines = start(hosts, gate)
    hosts.cut_off(3)
    gate.open()
    job.result(PATIENCE_S)
    until(lambda: len(client.nodes()) == 2)
    hosts.heal()
    assert_whole(client, job, engines)


@pytest.mark.parametrize("hosts", ["IPv4"], indirect=True)
def test_the_head_is_cut_off_from_everyone(hosts, gate):
    client, job, engines = start(hosts, gate)
    hosts.cut_off(1)
    gate.open()
    until(lambda: "scheduler cannot be reached" in job.waiting)
    hosts.heal()
    assert_whole(client, job, engines)


@pytest.mark.parametrize("hosts", ["IPv4"], indirect=True)
def test_two_nodes_reach_the_head_but_not_each_other(hosts, gate):
    client, job, engines = start(hosts, gate)
    hosts.separate(2, 3)
    gate.open()
    until(lambda: job.report.steps_redone or job.waiting or job.done())
    hosts.heal()
    assert_whole(client, job, engines)


@pytest.mark.parametrize("tls", [True, False], ids=["default", "opted out"])
async def test_a_relay_between_hosts_sees_no_matrix_by_default(tls):
    X, seen = np.random.default_rng(0).random((64, 64)), bytearray()
    with Hosts(2) as hosts, hosts.inside(2):
        far, near = map(hosts.address, (1, 2))
        flags = f"--head --listen {far}:7400 --node-listen {far}:7500 --advertise {near}:7500"
        hosts.start(1, flags if tls else f"{flags} --no-tls")
        relays = [await relay(f"{far}:{p}", seen, listen=f"{near}:{p}") for p in (7400, 7500)]

        def double():
            with hosts.client(f"{near}:7400", 1, tls) as client:
                return client.compute(2 * ml.from_array(X))

        assert np.array_equal(await asyncio.to_thread(double), 2 * X)
        for server, _ in relays:
            server.close()
    assert len(seen) > 2 * X.nbytes
    assert any(row.tobytes() in seen for row in X) == (not tls)
    assert any(row.tobytes() in seen for row in 2 * X) == (not tls)


async def test_a_relay_that_swaps_the_certificate_is_refused_and_the_dashboard_is_https():
    seen = bytearray()
    with Hosts(2) as hosts, hosts.inside(2):
        far, near = (f"{hosts.address(host)}:7400" for host in (1, 2))
        hosts.start(1, f"--head --listen {far}")
        server, _ = await relay(far, seen, listen=near, **swapping())
        with pytest.raises(ConnectionError, match="a go-between shows its own certificate"):
            await asyncio.to_thread(hosts.client, near, 1)
        server.close()
        assert b"madlinq" in seen
        url = hosts.client(far, 1).dashboard_url
        root = url.partition("?")[0]
        assert root == f"https://{hosts.address(1)}:7401/"
        for page, status in ((url, 200), (root, 401), (root + "health", 200)):
            async with aiohttp.request("GET", page, ssl=trusting_any()) as response:
                assert response.status == status
