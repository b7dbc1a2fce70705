"""``on_dask`` across machines: on a Dask cluster with TLS, and through dask-jobqueue on SLURM."""

import textwrap

import pytest

from benchmarks.harness.hosts import SWITCH
from tests.launch.daemons import Slurm
from tests.launch.machines import Network, recipe

pytestmark = pytest.mark.launch

IMPORTS = """
import distributed
import madlinq as ml
from tests.launch import dask_programs
"""
WITH_TLS = """
security = distributed.Security(
    require_encryption=True,
    tls_ca_file="cert.pem",
    tls_client_cert="cert.pem",
    tls_client_key="key.pem",
)
with distributed.Client("tls://head.example:8786", security=security, timeout=300) as dask:
    dask.wait_for_workers(2, 300)
    with ml.Client.on_dask(dask, tls={tls}) as client:
        dask_programs.round_trip()
        print("nodes:", *sorted(node.name.partition("-")[0] for node in client.nodes()))
"""


@pytest.mark.parametrize("tls", [None, "ml.TLS('cert.pem', 'key.pem')"], ids=["default", "own"])
def test_a_dask_cluster_with_tls(tmp_path, tls):
    with Network(tmp_path, "head.example", "a.example", "b.example") as network:
        head, *others = network.machines
        make, _ = recipe("docs/deploying/cluster.md", "openssl req").split("\n\n")
        head.run(make, tmp_path)
        flags = "--tls-ca-file cert.pem --tls-cert cert.pem --tls-key key.pem --no-dashboard"
        head.start(f"dask scheduler --host tls://{head.address}:8786 {flags}", tmp_path)
        for machine in others:
            machine.start(f"dask worker tls://head.example:8786 --nthreads 1 {flags}", tmp_path)
        (tmp_path / "analysis.py").write_text(IMPORTS + WITH_TLS.format(tls=tls))
        assert "nodes: a b\n" in head.run("python analysis.py", tmp_path)


def test_jobqueue_scales_up_and_down_during_a_job(tmp_path):
    program = recipe("docs/guide/tables.md", "SLURMCluster(")
    program = program.replace("    ...\n", "    dask_programs.scaling(cluster)\n")
    main = f"{IMPORTS}\nif __name__ == '__main__':\n{textwrap.indent(program, '    ')}"
    with Network(tmp_path, "login", "n1", "n2", "n3") as network:
        slurm = Slurm(network)
        for port in network.hosts.numbers:  # A handover then outlasts a job that is cancelled.
            bucket = "tbf rate 20mbit burst 128kb latency 50ms"
            network.hosts.run(SWITCH, f"tc qdisc replace dev port{port} root {bucket}")
        (slurm.shared / "analysis.py").write_text(main)
        assert "survived" in slurm.login.run("python analysis.py", slurm.shared)
