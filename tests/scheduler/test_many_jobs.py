"""Several jobs and clients on one simulated cluster, which the single-job sweeps do not reach."""

import gc
import itertools
from concurrent.futures import CancelledError
from functools import partial
from random import Random

import numpy as np
import pytest

import madlinq as ml
from madlinq.client.core import ClientCore
from madlinq.client.job import make_job
from madlinq.client.notices import JobEnded
from madlinq.net.messages import Join, NodeInfo
from madlinq.plan.cluster import UNLIMITED
from madlinq.sim import Fault
from madlinq.sim.machines import Size
from madlinq.sim.process import Process
from madlinq.sim.simulation import Simulation
from tests.sharing import Log

ONES = np.ones((8, 8))


def ones():
    return ml.ones((8, 8), tile=4, block=2)


class World:
    def __init__(self, seed=0, nodes=2, memory=10**9):
        self.simulation = Simulation(ones(), Size(nodes, 2, memory), seed, invariants=False)
        self.cluster = cluster = self.simulation.cluster
        self.ended, self.shapes = {}, {}
        cluster.client.on_notice = self._hear
        core = ClientCore("second", cluster.client_core.uplink.address, pickles=False)
        second = Process(cluster.network, "second", core, cluster.observe, on_notice=self._hear)
        core.post = second.request
        self.clients = [cluster.client, second]
        self.wait(1)

    def _hear(self, notice):
        if isinstance(notice, JobEnded):
            self.ended[notice.job] = notice

    @property
    def state(self):
        return self.cluster.scheduler_core.state

    def wait(self, seconds, until=lambda: False):
        clock = self.simulation.clock
        end_s = clock.now_s + seconds
        while clock.now_s < end_s and not until():
            clock.step()

    def fault(self, kind, **settings):
        self.simulation._injector._inject(Fault(kind, **settings))

    def submit(self, x, client=0, copies=None, **options):
        job, self.shapes[job] = make_job(x, options, UNLIMITED, copies)
        self.clients[client].request(partial(self.clients[client].core.start, job))
        return job

    def cancel(self, job):
        for client in self.clients:
            client.request(partial(client.core.abort, job, CancelledError()))

    def result(self, job):
        self.wait(400, lambda: job in self.ended)
        notice, shape = self.ended.pop(job), self.shapes.pop(job)
        if notice.error is not None:
            raise notice.error
        return shape(notice.values)

    def run(self, x, **settings):
        return self.result(self.submit(x, **settings))


def noisy(x):
    """A matrix that comes out differently each time that a tile of it is computed."""
    counter = itertools.count(1)
    return ml.tile_op(lambda tile: tile + next(counter), dtype=float)(x)


def counted(calls, failures=()):
    @ml.tile_op(dtype=float)
    def increment(tile):
        calls.append(None)
        if failures:
            raise failures.pop()
        return tile + 1

    return increment(ones())


@pytest.mark.parametrize("seed", range(4))
def test_a_new_job_does_not_mix_orphans_with_a_fresh_run(seed):
    world, N = World(seed), noisy(ones())
    product = N @ ones()
    kept = world.run(product, copies=1)
    world.fault("scheduler_restart", silent=False, duration_s=1)
    world.wait(0.1)
    del kept
    gc.collect()
    world.wait(3)
    n, c = world.run((N, product))
    assert (n @ ONES == c).all()


def test_a_client_that_returns_late_does_not_either():
    world, N = World(), noisy(ones())
    product = world.run(N @ ones(), client=1, copies=2)
    world.fault("scheduler_restart", silent=False, duration_s=1)
    world.clients[1].pause()
    world.wait(3)
    kept = world.run(N, copies=1)
    world.clients[1].resume()
    world.wait(5)
    n, c = world.run((kept, product), client=1)
    assert (n @ ONES == c).all()


def test_a_persisted_matrix_does_not_change_when_its_function_runs_again():
    N = noisy(ones())
    with ml.Client():
        kept = (N @ ones()).persist(check=0)
        before = kept.compute()
        with pytest.raises(ml.InputError, match=r"gave other values.*rng"):
            ml.compute(N, kept, check=0)
        assert (kept.compute() == before).all()


def test_a_repair_that_failed_once_is_tried_again():
    world, calls, failures = World(), Log(), Log()
    kept = world.run(counted(calls, failures), copies=1, check=0)
    failures.append(OSError("just once"))
    world.fault("crash", restart=True, silent=False)
    world.wait(30)
    assert not failures and world.run(kept.sum(), check=0) == 128
    calls.clear()
    assert world.run(kept.sum(), check=0) == 128 and not calls


def test_nodes_that_were_only_cut_off_keep_what_users_functions_made():
    world, calls = World(), Log()
    kept = world.run(counted(calls) @ ones(), copies=2, check=0)
    calls.clear()
    world.fault("hang", target="scheduler", duration_s=12)
    world.wait(40)
    assert (world.run(kept) == 16).all() and not calls


def test_repair_from_an_array_that_has_changed_ends():
    world, array = World(nodes=1), np.ones((8, 8))
    kept = world.run(ml.from_array(array, tile=4, block=2) + 1, copies=1)
    array += 1
    world.fault("crash", restart=True, silent=False, duration_s=1)
    world.wait(30)
    assert not any(node.placements for node in world.state.nodes.values())
    with pytest.raises(ml.InputError, match="has changed"):
        world.run(kept)


def test_a_node_too_small_for_a_step_is_passed_over():
    world, X = World(), ml.ones((16, 16), tile=4, block=4)
    job = world.submit(X @ X)
    world.wait(100, lambda: job.share > 0.1)
    world.cluster.size = Size(2, 2, 300)
    world.fault("join")
    assert (world.result(job) == 16).all() and len(world.state.nodes) == 3


def test_a_node_cannot_take_the_name_of_a_living_one():
    world = World()
    name, node = next(iter(world.state.nodes.items()))
    namesake = Join(NodeInfo(name, "elsewhere:1", 1, 1, 10**9), "", ())
    assert world.cluster.scheduler_core.members.join(-1000, namesake) is None
    assert world.state.nodes[name] is node


def _mixed_jobs(seed):
    """Two clients compute, keep and cancel matrices that share stages, while faults strike."""
    rng = Random(seed)
    world = World(seed, rng.choice((1, 2, 3)), rng.choice((10**9, 1500)))
    a = np.arange(64.0).reshape(8, 8) % 5
    A = ml.from_array(a, tile=4, block=2)
    square, N = A @ A, noisy(A @ A)
    known = [(A, a), (square, a @ a), (square @ A + square, a @ a @ a + a @ a)]
    pending = []
    for _ in range(8):
        (X, x), client = rng.choice(known), rng.randrange(2)
        action = rng.choice(("compute", "keep", "noise", "cancel", "fault", "fault"))
        if action == "compute":
            pending.append((world.submit(X @ A, client), partial(np.array_equal, x @ a)))
        elif action == "keep":
            known.append((world.run(X @ A, client=client, copies=rng.choice((1, 2))), x @ a))
        elif action == "noise":
            pending.append((world.submit((N, N @ A), client), lambda v: (v[0] @ a == v[1]).all()))
        elif action == "cancel":
            job = world.submit(X @ square, client)
            world.wait(rng.random())
            world.cancel(job)
        else:
            kind = rng.choice(("scheduler_restart", "hang", "broken_connection", "crash"))
            world.fault(kind, **({"restart": True} if kind == "crash" else {}))
        world.wait(2 * rng.random())
    assert all(is_right(world.result(job)) for job, is_right in pending)
    assert (world.run(known[-1][0]) == known[-1][1]).all()


@pytest.mark.parametrize("seed", range(8))
def test_mixed_jobs_under_faults(seed):
    _mixed_jobs(seed)


@pytest.mark.soak
def test_many_more_mixed_jobs():
    for seed in range(8, 200):
        _mixed_jobs(seed)
