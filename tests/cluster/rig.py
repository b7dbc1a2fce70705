"""Gates that hold a job at a known point, and the processes of a real cluster.

Nodes import this module to run the operations in it, so it does not import pytest.
"""

import contextlib
import fcntl
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil

import madlinq as ml
from madlinq.ops import gemm, potrf, syrk, trsm
from tests.accuracy import THRESHOLD, cholesky_ratio
from tests.ports import reserve_port

ROOT = Path(__file__).resolve().parents[2]
PATIENCE_S = 60
"""Only a test that fails waits this long."""


def until(condition, within_s=PATIENCE_S):
    """Poll until ``condition()`` gives something true, and return that."""
    deadline_s = time.monotonic() + within_s
    while not (value := condition()):
        if time.monotonic() > deadline_s:
            raise TimeoutError(f"the condition did not hold within {within_s} s")
        time.sleep(0.01)
    return value


def sign(path, word=""):
    with open(path, "a") as file:
        file.write(f"{os.getpid()} {word}\n")


def signatures(path):
    """The (pid, word) of each call of ``sign``, in order."""
    lines = Path(path).read_text().split("\n")[:-1] if Path(path).exists() else []
    return [(int(pid), word) for pid, _, word in (line.partition(" ") for line in lines)]


def pass_gate(path):
    sign(path)
    with open(path) as file:
        fcntl.flock(file, fcntl.LOCK_SH)


class Gate:
    """A locked file. Kernels sign it, and wait there until it is opened."""

    def __init__(self, path):
        self.path = str(path)
        self._handle = os.open(path, os.O_RDONLY | os.O_CREAT)
        fcntl.flock(self._handle, fcntl.LOCK_EX)

    def reached(self, times=1):
        """Wait for that many arrivals, and return the pid of the last of them."""
        return until(lambda: signatures(self.path)[times - 1 :])[0][0]

    def open(self):
        fcntl.flock(self._handle, fcntl.LOCK_UN)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.open()
        os.close(self._handle)


# Without checks of their own, these could be run a second time, on another node, as an audit.
@ml.tile_op(dtype=float, check=lambda result, x, *_: np.array_equal(result, x))
def hold(x, path, *_):
    pass_gate(path)
    return x.copy()


@ml.tile_op(out=(1, 1), dtype=float, check=lambda result, x: result == x[0, 0])
def corners(x):
    return x[:1, :1].copy()


N, TILE, BLOCK = 128, 16, 8


def entries(i, j):
    """Positive definite, and no two blocks of its lower triangle are alike."""
    return np.cos(0.37 * (i * j) + (i + j)) + 2.0 * N * (i == j)


ARRAY = entries(*np.ogrid[:N, :N])


def source(kind, tile=TILE, block=BLOCK):
    """``ARRAY``: "generated" on the nodes, "uploaded" by the client, or made of "both"."""
    if kind == "generated":
        return ml.from_function(entries, (N, N), tile=tile, block=block)
    if kind == "uploaded":
        return ml.from_array(ARRAY, tile=tile, block=block)
    return (source("generated") + source("uploaded")) / 2


def gated_cholesky(A, path, at=4):
    """Stops at the gate before column ``at``, with the columns before it on the nodes.

    Where those lie is up to the scheduler, and the other nodes may have copies of them all. So
    the gate also takes a pledge: a block that is made from ``A``, beside its only reader.
    """
    return cholesky_by_gate(A, corners(A), path, at)


@ml.program
def cholesky_by_gate(A, pledges, path, at):
    n = A.grid[0]
    for k in range(n):
        A[k, k] = potrf(hold(A[k, k], path, pledges[0, k]) if k == at else A[k, k])
        for i in range(k + 1, n):
            A[i, k] = trsm(A[k, k], A[i, k])
        for j in range(k + 1, n):
            A[j, j] = syrk(A[j, k], A[j, j])
            for i in range(j + 1, n):
                A[i, j] = gemm(A[i, k], A[j, k], A[i, j])
    return A.lower()


def indispensable(client, gate):
    """The pid of the node at the gate, once its loss is sure to cost steps that are on record."""
    pid = gate.reached()
    nodes = client._session._cluster.state.nodes
    (node,) = (node for node in list(nodes.values()) if node.info.pid == pid)
    (held,) = (each for each in list(node.placements.values()) if each.template.name == "hold")
    pledge = held.claims[-1].tile
    until(lambda: pledge.holders == {node: pledge.all})
    return pid


def assert_factor(L, A=ARRAY):
    assert not np.triu(L, 1).any()
    assert cholesky_ratio(A, L) < THRESHOLD


def assert_serves(client):
    assert_factor(client.submit(ml.linalg.cholesky(source("generated", 64, 32))).result(PATIENCE_S))


def pids(client):
    return {node.pid for node in client.nodes()}


def is_gone(process):
    try:
        if not process.is_running():
            return True
        # Its files, and their locks, stay open until the last of its threads has ended.
        return process.status() == psutil.STATUS_ZOMBIE and process.num_threads() <= 1
    except psutil.NoSuchProcess:
        return True


def kill_node(pid):
    """Kill an engine and its supervisor, as if their machine had lost power."""
    engine = psutil.Process(pid)
    supervisor = engine.parent()
    if "madlinq.node" not in supervisor.cmdline():
        raise RuntimeError(f"{pid} has no supervisor")
    engine.suspend()  # Or it would notice that its supervisor is gone, and tidy up.
    supervisor.kill()
    with contextlib.suppress(psutil.NoSuchProcess):
        engine.kill()
    until(lambda: is_gone(engine) and is_gone(supervisor))


class Processes:
    """Python processes, each in a group of its own, none of which outlives the ``with``."""

    def __init__(self):
        self._started = []

    def python(self, *arguments, env=None, **options):
        process = subprocess.Popen(
            [sys.executable, *map(str, arguments)],
            env={**os.environ, "PYTHONPATH": str(ROOT), **(env or {})},
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
            **options,
        )
        self._started.append(process)
        return process

    def head(self, listen=None, threads=0):
        """Start a head, and return it with the address that it prints."""
        listen = listen or f"127.0.0.1:{reserve_port()}"
        process = self.python(
            "-m", "madlinq.node", "--head", "--listen", listen, "--threads", threads
        )
        line = process.stdout.readline()
        assert line.startswith("madlinq scheduler at "), line
        return process, line.split()[-1]

    def join(self, address, *flags, **options):
        return self.python(
            "-m", "madlinq.node", "--join", address, "--threads", 1, *flags, **options
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self._started:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            for stream in filter(None, (process.stdout, process.stderr)):
                stream.close()
