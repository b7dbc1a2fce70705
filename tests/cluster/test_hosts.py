"""Three hosts with addresses of their own and TLS, through a partition and its healing."""

import os
import subprocess

import pytest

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
