"""The batch script of the manual, as printed, on a real SLURM."""

import re
import stat

import pytest

from tests.cluster.rig import Gate, signatures, until
from tests.launch.daemons import Slurm
from tests.launch.machines import PATIENCE_S, Network, recipe

pytestmark = pytest.mark.launch

SCRIPT = recipe("docs/deploying/cluster.md", "#SBATCH")
ANALYSIS = """
import os
import madlinq as ml
from tests.cluster.rig import assert_factor, gated_cholesky, source

with ml.Client() as client:
    client.wait_for_nodes(int(os.environ["SLURM_JOB_NUM_NODES"]), timeout=300)
    for node in client.nodes():
        print("node", node.name.partition("-")[0], node.threads, node.memory)
    job = client.submit(gated_cholesky(source("both"), {gate!r}))
    assert_factor(job.result())
    print("factored at", client.address, "on", len(client.nodes()), "nodes")
"""


@pytest.fixture
def slurm(tmp_path):
    with Network(tmp_path, "login", "n1", "n2", "n3", "n4") as network:
        yield Slurm(network, jobs_a_machine=2)


@pytest.fixture
def gate(tmp_path):
    with Gate(tmp_path / "gate") as gate:
        yield gate


def at_gate(slurm, gate):
    arrived = len(signatures(gate.path))
    job = slurm.submit(SCRIPT, ANALYSIS.format(gate=gate.path))
    until(lambda: len(signatures(gate.path)) > arrived or job.poll() is not None, PATIENCE_S)
    assert job.poll() is None
    return job


def ended(job):
    return job.wait(PATIENCE_S), (job.folder / "job.out").read_text()


def assert_nothing_runs(machines):
    until(lambda: not any("madlinq.node" in line for x in machines for line in x.commands()))


def test_two_jobs_share_their_machines(slurm, gate):
    jobs = [at_gate(slurm, gate) for _ in range(2)]
    assert sum("--head" in line for line in slurm.machines[0].commands()) >= 2
    gate.open()
    heads = set()
    for job in jobs:
        status, output = ended(job)
        assert status == 0
        nodes = re.findall(r"(?m)^node (\w+) (\d+) (\d+)$", output)
        assert sorted(nodes) == [(x.name, "32", str(72 << 30)) for x in slurm.machines]
        assert not re.search("error|WARNING|Traceback|key=", output), output
        heads.add(re.search(r"factored at (n1:\d+) on 4 nodes", output)[1])
        (note,) = job.folder.glob("dashboard-*.txt")
        assert "https://n1:" in note.read_text()
        assert stat.S_IMODE(note.stat().st_mode) == 0o600
    assert len(heads) == 2
    assert_nothing_runs(slurm.machines)


def test_the_job_outlives_a_machine(slurm, gate):
    job = at_gate(slurm, gate)
    slurm.machines[-1].power_off()
    until(lambda: "down" in slurm.login.run("sinfo"), PATIENCE_S)
    gate.open()
    status, output = ended(job)
    assert status == 0
    assert "on 3 nodes" in output


def test_the_job_has_the_status_of_the_program(slurm):
    status, _ = ended(slurm.submit(SCRIPT, "raise SystemExit(3)"))
    assert status == 3
    assert_nothing_runs(slurm.machines)
