"""The manual's recipes for a few machines, as printed: typed on each, by ssh, and by systemd."""

import pytest

from tests.launch.daemons import start_sshd
from tests.launch.machines import Network, recipe, require

pytestmark = pytest.mark.launch

PAGE = "docs/deploying/cluster.md"
ANALYSIS = """python - <<END
import madlinq as ml
from tests.cluster.rig import assert_factor, source

with ml.Client("head.example:7400", tls={tls}) as client:
    client.wait_for_nodes(3, 300)
    job = client.submit(ml.linalg.cholesky(source("both")))
    assert_factor(job.result())
    print(*sorted(node.name.partition("-")[0] for node in client.nodes()))
END
"""


@pytest.fixture
def network(tmp_path):
    with Network(tmp_path, "head.example", "a.example", "b.example") as network:
        yield network


@pytest.mark.parametrize(
    ("words", "tls"), [("# on each other machine", None), ("openssl req", "ml.TLS(ca='cert.pem')")]
)
def test_a_command_on_each_machine(network, words, tls):
    *before, start, join, status = recipe(PAGE, words).splitlines()
    head, *others = network.machines
    here = {"cwd": network.folder, "MADLINQ_TOKEN": network.token}
    head.run("\n".join(before), **here)
    for machine in others:
        machine.start(join, **here)
    head.start(start, **here)
    assert others[0].run(ANALYSIS.format(tls=tls), **here) == "a b head\n"
    assert "head-" in others[1].run(status, **here)


def test_ssh(network):
    start_sshd(network)
    head, *others = network.machines
    head.run(recipe(PAGE, 'ssh "$host"'))
    assert head.run(ANALYSIS.format(tls=None)) == "a b head\n"
    for machine in others:
        assert machine.run("stat -c %a .config/madlinq/token") == "600\n"


@pytest.mark.parametrize("slip", [False, True], ids=["as printed", "misspelt"])
def test_systemd_accepts_the_unit(tmp_path, slip):
    unit = recipe(PAGE, "[Service]")
    assert "OOMPolicy=continue" in unit
    (tmp_path / "madlinq.service").write_text(unit.replace("=continue", "=go") if slip else unit)
    install = "mount -t tmpfs opt /opt; mkdir -p /opt/madlinq/bin; cp /bin/true $_/python"
    verify = f"{require('systemd-analyze', 'systemd')} verify ./madlinq.service"
    with Network(tmp_path, "head.example") as network:
        said = network.machines[0].run(f"{install}; {verify}", tmp_path)
    assert ("OOM" in said) if slip else not said
