"""Hosts with addresses of their own, in network namespaces joined by a bridge. It needs root.

The namespaces lose their names as soon as they are wired, and the nodes end with their parent. So
the kernel clears everything away however this process ends. The machine's own network is untouched.
"""

import ctypes
import os
import secrets
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Self

from benchmarks.harness.contest import Skipped

SWITCH = 0
"""The namespace of the bridge and the client. Hosts are numbered from 1."""

_ROOT = Path(__file__).resolve().parents[2]
_CLONE_NEWNET = 0x40000000
_PATIENCE_S = 120


def _run(command: str) -> None:
    done = subprocess.run(command.split(), capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{command}: {done.stderr.strip()}")


def _enter(handle: int) -> None:
    if ctypes.CDLL(None, use_errno=True).setns(handle, _CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), "cannot enter a network namespace")


class Hosts:
    """Each host has two addresses. Its routes prefer one, and its node advertises the other."""

    def __init__(self, count: int, ipv6: bool = False) -> None:
        self.numbers = range(1, count + 1)
        self._prefix = "fd77::" if ipv6 else "10.77.0."
        self._suffix = "/64 nodad" if ipv6 else "/24"
        self._handles: list[int] = []
        self._token = secrets.token_hex()
        self._stack = ExitStack()

    def address(self, host: int) -> str:
        return f"{self._prefix}{10 + host}"

    def __enter__(self) -> Self:
        if os.geteuid() or not all(map(shutil.which, ("ip", "tc"))):
            raise Skipped("network namespaces need root and iproute2")
        with ExitStack() as self._stack:
            self._wire()
            self._stack = self._stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def _wire(self) -> None:
        names = [f"madlinq-{os.getpid()}-{host}" for host in (SWITCH, *self.numbers)]
        with ExitStack() as naming:
            for host, name in enumerate(names):
                _run(f"ip netns add {name}")
                naming.callback(_run, f"ip netns delete {name}")
                self._handles.append(os.open(f"/run/netns/{name}", os.O_RDONLY))
                self._stack.callback(os.close, self._handles[-1])
                if host == SWITCH:
                    self.run(SWITCH, "ip link add name eth0 type bridge mcast_snooping 0")
                else:
                    pair = f"name port{host} type veth peer name eth0 netns {name}"
                    self.run(SWITCH, f"ip link add {pair}")
                    self.run(SWITCH, f"ip link set port{host} master eth0 up")
                both = [f"{self._prefix}{100 + host}", self.address(host)]
                # IPv4 sends from an interface's first address, and IPv6 from its last.
                for address in reversed(both) if ":" in self._prefix else both:
                    self.run(host, f"ip address add {address}{self._suffix} dev eth0")
                self.run(host, "ip link set lo up", "ip link set eth0 up")

    @contextmanager
    def inside(self, host: int) -> Iterator[None]:
        """Move this thread to a host. The threads and processes that it starts stay there."""
        with open("/proc/thread-self/ns/net") as home:
            _enter(self._handles[host])
            try:
                yield
            finally:
                _enter(home.fileno())

    def run(self, host: int, *commands: str) -> None:
        with self.inside(host):
            for command in commands:
                _run(command)

    def cut_off(self, host: int) -> None:
        """Drop its packets in silence: it sees no link go down."""
        self.run(SWITCH, f"ip link set port{host} nomaster")

    def separate(self, *hosts: int) -> None:
        """These cannot reach each other, though they reach the rest."""
        self.run(SWITCH, *(f"ip link set port{k} type bridge_slave isolated on" for k in hosts))

    def heal(self) -> None:
        for host in self.numbers:
            self.run(SWITCH, f"ip link set port{host} master eth0")
            self.run(SWITCH, f"ip link set port{host} type bridge_slave isolated off")

    def slow(self, mbit: int) -> None:
        """Limit each host's link, in both directions."""
        bucket = f"root tbf rate {mbit}mbit burst 128kb latency 50ms"
        for host in self.numbers:
            self.run(host, f"tc qdisc replace dev eth0 {bucket}")
            self.run(SWITCH, f"tc qdisc replace dev port{host} {bucket}")

    def start(self, host: int, flags: str) -> None:
        """Start a node of one thread. If it is the head, wait until it listens."""
        env = {name: text for name, text in os.environ.items() if not name.startswith("MADLINQ_")}
        env |= {"MADLINQ_TOKEN": self._token, "PYTHONPATH": str(_ROOT)}
        flags += f" --with-parent --quiet --name host{host} --threads 1"
        command = [sys.executable, "-m", "madlinq.node", *flags.split()]
        with self.inside(host):
            pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            node = self._stack.enter_context(subprocess.Popen(command, env=env, **pipes))
        if "--head" in command and not (node.stdout and node.stdout.readline()):
            raise RuntimeError("the head did not start")

    def client(self, head: str, nodes: int, tls: bool = True) -> Any:
        """A client at the switch, once this many nodes have joined."""
        import madlinq as ml

        with self.inside(SWITCH):
            client = self._stack.enter_context(ml.Client(head, token=self._token, tls=tls))
        deadline_s = time.monotonic() + _PATIENCE_S
        while len(client.nodes()) < nodes:
            if time.monotonic() > deadline_s:
                raise TimeoutError("the nodes did not join")
            time.sleep(0.05)
        return client

    def cluster(self, tls: bool = True) -> Any:
        """Start the head on host 1 and a node on each host, and give a client."""
        from madlinq.net.tcp import join_address

        head = join_address(self.address(1), 7400)
        everywhere = "[::]:7400" if ":" in self._prefix else "0.0.0.0:7400"
        for host in reversed(self.numbers):
            role = f"--head --listen {everywhere}" if host == 1 else f"--join {head}"
            self.start(host, f"{role} --advertise {self.address(host)} {'' if tls else '--no-tls'}")
        return self.client(head, len(self.numbers), tls)
