"""A cluster that is left on: many jobs from many clients leave nothing behind."""

import asyncio
import contextlib
import subprocess
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from madlinq.cli.status_query import inquire
from madlinq.net.auth import resolve_token
from tests.cluster.customer import MIX
from tests.cluster.rig import until

CLIENTS, MORTAL, BATCH = 8, 2, 50
WARM_UP, JOBS = 800, 2000
SLACK_BYTES = 8 << 20


@pytest.mark.soak
def test_resources_come_back_to_their_level(processes, tmp_path):
    head, address = processes.head()
    nodes = [processes.join(address, "--memory", "4MB", "--spill-dir", tmp_path) for _ in range(2)]

    def status():
        return asyncio.run(inquire(address, resolve_token(None)))

    def customer():
        return processes.python("-m", "tests.cluster.customer", address, stdin=subprocess.PIPE)

    def ask(client, line):
        print(line, file=client.stdin, flush=True)
        answer = client.stdout.readline()
        assert answer, "a client stopped; its traceback is on standard error"
        return answer.split()

    def work(number, seeds):
        kinds = []
        for seed in seeds:
            kinds += ask(clients[number], f"{seed} {BATCH}")
            if number < MORTAL:
                ask(clients[number], "hold")
                clients[number].kill()
                clients[number].stdin.close()
                clients[number] = customer()
        return kinds

    def run(first_seed, jobs):
        seeds = range(first_seed, first_seed + jobs // BATCH)
        with ThreadPoolExecutor(CLIENTS) as pool:
            done = pool.map(lambda k: work(k, seeds[k::CLIENTS]), range(CLIENTS))
            kinds = Counter(kind for some in done for kind in some)
        until(at_rest)
        return kinds

    def at_rest():
        now = status()
        held = sum(node["memory_bytes"] + node["disk_bytes"] for node in now["nodes"])
        return not held and not now["job_counts"]["running"] and not list(tmp_path.glob("*/*"))

    def levels():
        return {n: (p.memory_info().rss, p.num_fds(), p.num_threads()) for n, p in watched.items()}

    def excess():
        allowed = {name: (rss + SLACK_BYTES, *rest) for name, (rss, *rest) in before.items()}
        return {n: x for n, x in levels().items() if any(map(int.__gt__, x, allowed[n]))}

    until(lambda: len(status()["nodes"]) == 2)
    clients = [customer() for _ in range(CLIENTS)]
    watched = {"head": psutil.Process(head.pid)}
    for k, node in enumerate(nodes):
        watched[f"supervisor {k}"] = psutil.Process(node.pid)
        (watched[f"engine {k}"],) = psutil.Process(node.pid).children()
    watched |= {f"client {k}": psutil.Process(clients[k].pid) for k in range(MORTAL, CLIENTS)}

    run(0, WARM_UP)
    before = levels()
    kinds = run(WARM_UP, JOBS)
    with contextlib.suppress(TimeoutError):
        until(lambda: not excess(), 10)
    for name, (rss, *rest) in levels().items():
        print(f"{name}: {before[name][0] / 1e6:.1f} to {rss / 1e6:.1f} MB;", end=" ")
        print(f"files and threads {list(before[name][1:])} to {rest}")
    totals = status()["totals"]
    print(kinds, totals)
    assert not excess()
    assert kinds.total() == JOBS and len(kinds) == len(MIX)
    assert totals["spilled_bytes"] and not totals["nodes_lost"]
