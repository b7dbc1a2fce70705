"""Machines on one network, each with a name, a home, a `/run` and processes of its own.

A machine is a shell in new namespaces, which waits on a pipe from this process. When that closes,
the kernel ends everything in the machine. Nothing outside the given folder is changed.
"""

import os
import secrets
import shutil
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil

from benchmarks.harness.hosts import Hosts
from tests.docs.pages import ROOT, blocks, read

PATIENCE_S = 300

_BOOT = """
hostname "$1"
ip link set eth0 down; ip link set eth0 name ib0; ip link set ib0 up
mount -t tmpfs run /run
mount -t tmpfs nothing /sys/fs/cgroup
for file in "$2"/*; do mount --bind "$file" "/etc/${file##*/}"; done
echo up
read -r _
"""


def recipe(page, words):
    """The one block of a page that has these words, as it is printed."""
    (text,) = (block.text for block in blocks(read(page)) if words in block.text)
    return text


def require(program, package):
    path = shutil.which(program, path=f"{os.environ['PATH']}:/usr/sbin")
    assert path, f"{program} is missing; Debian has it in {package}"
    return path


class Machine:
    def __init__(self, network, number, name):
        self.name, self.address = name, network.hosts.address(number)
        self.home, self.tmp, etc = (network.folder / name / x for x in ("home", "tmp", "etc"))
        for folder in (self.home, self.tmp, etc):
            folder.mkdir(parents=True)
        (self.home / "venv").symlink_to(sys.prefix)
        files = {
            "hosts": network.hosts_file,
            "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files\n",
            "passwd": f"root:*:0:0::{self.home}:/bin/bash\n"
            "sshd:*:100:65534::/run/sshd:/bin/false\nnobody:*:65534:65534::/:/bin/false\n",
            "shadow": "",
        }
        for file, text in files.items():
            (etc / file).write_text(text)
        self.env = {
            "PATH": f"{Path(sys.executable).parent}:/usr/sbin:/usr/bin:/sbin:/bin",
            "PYTHONPATH": str(ROOT),
            "HOME": str(self.home),
            "TMPDIR": str(self.tmp),
            "OPENBLAS_NUM_THREADS": "1",
            **{name: text for name, text in os.environ.items() if name.startswith("OPENBLAS_")},
        }
        self._network = network
        spaces = "unshare --uts --mount --pid --fork --kill-child --mount-proc"
        with network.hosts.inside(number):
            self._holder = subprocess.Popen(
                [*spaces.split(), "bash", "-ec", _BOOT, "boot", name, etc],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=self.env,
            )
        assert self._holder.stdout.readline(), f"{name} did not start"
        (self._init,) = psutil.Process(self._holder.pid).children()

    def start(self, script, cwd=None, **env):
        """Run a script in the background. What it prints goes to the process's ``log``."""
        log = self._network.folder / f"{self.name}-{len(self._network.started)}.log"
        enter = f"nsenter --target {self._init.pid} --net --uts --mount --pid"
        with open(log, "w") as output:
            process = subprocess.Popen(
                [*enter.split(), "bash", "-ec", f'cd "$0"\n{script}', cwd or self.home],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                env=self.env | env,
            )
        process.log = log
        self._network.started.append(process)
        return process

    def run(self, script, cwd=None, **env):
        process = self.start(script, cwd, **env)
        status = process.wait(PATIENCE_S)
        assert not status, f"{script}\nfailed on {self.name}:\n{process.log.read_text()}"
        return process.log.read_text()

    def commands(self):
        """The command lines of its processes."""
        lines = []
        for process in self._init.children(recursive=True):
            with suppress(psutil.Error):
                lines.append(" ".join(process.cmdline()))
        return lines

    def power_off(self):
        self._holder.stdin.close()
        self._holder.stdout.close()
        self._holder.wait()


class Network:
    def __init__(self, folder, *names):
        self.folder, self._names = folder, names
        self.token = secrets.token_hex(32)
        self.started = []

    def __enter__(self):
        with ExitStack() as stack:
            self.hosts = stack.enter_context(Hosts(len(self._names)))
            numbered = list(enumerate(self._names, 1))
            self.hosts_file = "127.0.0.1 localhost\n" + "".join(
                f"{self.hosts.address(number)} {name}\n" for number, name in numbered
            )
            stack.callback(self._collect)
            self.machines = []
            for number, name in numbered:
                self.machines.append(Machine(self, number, name))
                stack.callback(self.machines[-1].power_off)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def _collect(self):
        """pytest shows what is printed here if a test has failed."""
        for process in self.started:
            process.wait()
        for log in sorted(self.folder.glob("**/*.log")) + sorted(self.folder.glob("**/*.out")):
            if text := log.read_text()[-2000:]:
                print(f"== {log.relative_to(self.folder)}\n{text}")
