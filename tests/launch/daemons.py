"""The real sshd and SLURM on a ``Network``, with keys and state in its folder."""

import os

from tests.cluster.rig import until
from tests.launch.machines import PATIENCE_S, require

_SLURM = """\
ClusterName=test
SlurmctldHost={controller}
SlurmUser=root
StateSaveLocation={folder}/state
SlurmdSpoolDir=/run/slurmd
SlurmctldPidFile=/run/slurmctld.pid
SlurmdPidFile=/run/slurmd.pid
MailProg=/bin/true
MpiDefault=none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdTimeout=20
SlurmctldDebug=error
SlurmdDebug=error
SlurmdParameters=config_overrides
NodeName={names} CPUs={cpus} RealMemory={memory}
PartitionName=all Nodes=ALL Default=YES State=UP
"""


def start_sshd(network):
    """The first machine can log in to the others."""
    sshd, (first, *others) = require("sshd", "openssh-server"), network.machines
    first.run("mkdir .ssh; ssh-keygen -q -t ed25519 -N '' -f .ssh/id_ed25519")
    for machine in others:
        machine.run("mkdir /run/sshd; ssh-keygen -q -t ed25519 -N '' -f /run/host_key")
        with open(first.home / ".ssh/known_hosts", "a") as known:
            known.write(f"{machine.name} {machine.run('cat /run/host_key.pub')}")
        settings = {
            "HostKey": "/run/host_key",
            "ListenAddress": machine.address,
            "AuthorizedKeysFile": first.home / ".ssh/id_ed25519.pub",
            "StrictModes": "no",
            "SetEnv": " ".join(f"{x}={machine.env[x]}" for x in ("PYTHONPATH", "TMPDIR")),
        }
        options = " ".join(f"-o '{name} {value}'" for name, value in settings.items())
        log = machine.start(f"exec {sshd} -D -e -f /dev/null {options}").log
        until(lambda log=log: "Server listening" in log.read_text())


class Slurm:
    """The first machine is the controller and the login node. The others claim to be large."""

    def __init__(self, network, jobs_a_machine=1):
        require("slurmctld", "slurm-wlm")
        self.login, *self.machines = network.machines
        self.shared = network.folder / "shared"
        folder = network.folder / "slurm"
        for each in (self.shared, folder):
            each.mkdir()
        (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
        (folder / "slurm.conf").write_text(
            _SLURM.format(
                controller=self.login.name,
                folder=folder,
                names=",".join(machine.name for machine in self.machines),
                cpus=32 * jobs_a_machine,
                memory=128_000 * jobs_a_machine,
            )
        )
        (folder / "key").write_bytes(os.urandom(128))
        for machine in network.machines:
            machine.env["SLURM_CONF"] = str(folder / "slurm.conf")
            files = "--seed-file /run/seed --log-file /run/munged.log --pid-file /run/munged.pid"
            machine.run(
                f"mkdir /run/munge /run/slurmd; munged --force --key-file {folder}/key {files}"
            )
            machine.start("exec slurmctld -D" if machine is self.login else "exec slurmd -D")
        idle = "sinfo --noheader --states=idle --responding --format=%D || true"
        until(lambda: self.login.run(idle).strip() == str(len(self.machines)), PATIENCE_S)

    def submit(self, script, analysis):
        """Submit a batch script from a new folder that has this ``analysis.py``."""
        folder = self.shared / str(len(list(self.shared.iterdir())))
        folder.mkdir()
        (folder / "job.sh").write_text(script)
        (folder / "analysis.py").write_text(analysis)
        job = self.login.start("sbatch --wait --output=job.out job.sh", folder)
        job.folder = folder
        return job
