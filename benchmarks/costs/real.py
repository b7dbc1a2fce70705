"""The cost model beside one real run: Cholesky on two nodes of one thread each."""

import socket
import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median

import numpy as np
from threadpoolctl import threadpool_limits

import madlinq as ml
from benchmarks.costs.runs import Case, simulate
from benchmarks.dense.problems import Problem, entries
from benchmarks.harness import (
    Sample,
)
from madlinq import sim


def compare(n: int) -> Sample:
    """Measure the rates first, predict from them, and only then run the job."""
    block = max(1, min(1024, n // 8))
    tiling = {"tile": 2 * block, "block": block}
    with ml.Client(nodes=2, threads=1) as client:
        _factor(client, Problem("cholesky", n // 2), tiling)
        hardware = sim.Hardware(gflops=_gflops(block), gbit=_loopback_gbit(8 * block**2))
        model = simulate(Case(n, 2, threads=1, hardware=hardware, **tiling))
        seconds, sent_bytes = _factor(client, Problem("cholesky", n), tiling)
    return {
        "s": seconds,
        "predicted s": model["s"],
        "sent MB": sent_bytes / 1e6,
        "predicted MB": 1e3 * model["sent GB"],
        "core GFLOP/s": hardware.gflops,
        "loopback Gbit/s": hardware.gbit,
    }


def _factor(client: ml.Client, problem: Problem, tiling: dict[str, int]) -> tuple[float, int]:
    A = client.persist(ml.from_function(entries(1.0), (problem.n, problem.n), **tiling), check=0)
    started_s = time.perf_counter()
    job = client.submit(ml.linalg.cholesky(A, check_finite=False), persist=True, check=0)
    L = job.result()
    seconds = time.perf_counter() - started_s
    problem.verify(L, client.compute)
    return seconds, job.report.bytes_sent


def _gflops(edge: int) -> float:
    """Of a product of two blocks on one thread, while another thread does the same."""

    def rate(_: int) -> float:
        a, b, c = np.random.default_rng(0).random((3, edge, edge))
        times_s = []
        for _ in range(9):
            started_s = time.perf_counter()
            np.matmul(a, b.T, out=c)
            times_s.append(time.perf_counter() - started_s)
        return 2 * edge**3 / median(times_s) / 1e9

    with threadpool_limits(1), ThreadPoolExecutor(2) as pool:
        return median(pool.map(rate, range(2)))


def _loopback_gbit(block_bytes: int, blocks: int = 40) -> float:
    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        socket.create_connection(server.getsockname()) as sender,
        server.accept()[0] as receiver,
        ThreadPoolExecutor(1) as pool,
    ):
        block, room = b"x" * block_bytes, bytearray(block_bytes)
        started_s = time.perf_counter()
        pool.submit(lambda: [sender.sendall(block) for _ in range(blocks)])
        for _ in range(blocks):
            receiver.recv_into(room, block_bytes, socket.MSG_WAITALL)
        return 8 * blocks * block_bytes / (time.perf_counter() - started_s) / 1e9
