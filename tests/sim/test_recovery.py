"""What is redone, what overlaps, and what must never mix."""

import itertools
import random

import numpy as np
import pytest

import madlinq as ml
from madlinq import sim
from madlinq.scheduler import replicas
from madlinq.sim.jobs import JOBS
from madlinq.sim.machines import Size
from madlinq.sim.simulation import Simulation
from tests.sim.watching import on_steps, value

SIZE = Size(nodes=3, threads=1, memory_bytes=1 << 30)


def behind(values, maker, blocks, partials=frozenset()):
    """These values and all that they are made from, back to the blocks and partials that exist.

    A vertex fetches only its inputs. Where it reads one of its own outputs, that is a partial
    result, which a copy on another node does not replace.
    """
    found, stack = set(), list(values)
    while stack:
        current = stack.pop()
        if current in found or current not in maker:
            continue
        found.add(current)
        step = maker[current]
        for read in step.reads:
            if read not in (partials if maker[read].vertex == step.vertex else blocks):
                stack.append(read)
    return found


class Oracle:
    """Judges the steps redone after one crash by a clean run's data flow, and without ``fgp``."""

    def __init__(self, x, seed, event, maker):
        crash = sim.Fault("crash", event=event, silent=False, duration_s=0.1)
        self.simulation = Simulation(x, SIZE, seed, [crash], invariants=False)
        self.maker = maker
        self.done, self.redone, self.unjustified = set(), [], []
        self.lost = None
        self.simulation.observers.append(self.observe)
        on_steps(self.simulation, finished=self.finished)
        self.simulation.run()

    def cores(self):
        return [machine.core for machine in self.simulation.cluster.machines.values()]

    def blocks(self):
        """Those that a living node holds, and that the scheduler has heard of."""
        held = {key[:3] for core in self.cores() for key in core.store.entries}
        stages = self.simulation.cluster.scheduler_core.state.stages
        tiles = {(s.id, t.name): t.out for s in stages.values() for t in s.tiles.values()}
        return {block for block in held if tiles.get(block[:2], 0) >> block[2] & 1}

    def observe(self, process, event, commands):
        if self.lost is not None or not self.simulation.injected:
            return
        self.survivors = self.blocks()
        partials = {
            value(vertex, slot)
            for core in self.cores()
            for vertex in core.engine.vertices.values()
            for slot in vertex.uses
            if slot >= vertex.template.flow.inputs and slot not in vertex.absent
        }
        jobs = self.simulation.cluster.client_core.jobs
        gathers = [g for job in jobs if job.round for g in job.round.gathers.values()]
        results = {
            block
            for block in self.maker
            for gather in gathers
            if len(block) == 3 and block[0] == gather.stage and block[1] >= 0
            if block[1:] not in gather.have
        }
        running = {
            value(a.vertex, slot)
            for core in self.cores()
            for a in core.engine.steps.running
            for slot in a.vertex.template.flow.writes[a.step]
        }
        # What a surviving node is making now is not lost, nor are the inputs that it took over.
        blocks = self.survivors | running
        needed = behind(results - blocks, self.maker, blocks, partials | running)
        self.lost = {v for v in needed if self.maker[v] in self.done}

    def finished(self, node, step):
        if step in self.done:
            self.redone.append(step)
            # A survivor that has since been overwritten no longer shields what is behind it.
            slice_ = behind(self.lost or (), self.maker, self.survivors & self.blocks())
            if slice_.isdisjoint(step.writes):
                self.unjustified.append(step)
        self.done.add(step)


def judge(job, seeds):
    x = JOBS[job](False)
    steps = []
    clean = Simulation(x, SIZE, 0)
    on_steps(clean, finished=lambda node, step: steps.append(step))
    events = clean.run().events
    assert len(steps) == len(set(steps))
    maker = {value: step for step in steps for value in step.writes}
    return [Oracle(x, s, random.Random(s).randrange(events // 4, events), maker) for s in seeds]


@pytest.mark.parametrize("job", ["cholesky", "matmul"])
def test_only_the_slice_of_what_was_lost_and_needed_is_redone(job):
    oracles = judge(job, range(12))
    assert [oracle.unjustified for oracle in oracles] == [[]] * len(oracles)
    assert sum(bool(oracle.redone) for oracle in oracles) >= 4


def test_the_oracle_notices_needless_work(monkeypatch):
    drop_copies = replicas.drop_copies

    def drop_all(state, tile, node, blocks):
        drop_copies(state, tile, node, blocks)
        if node.link is None:
            for other in list(state.nodes.values()):
                for each in list(other.tiles):
                    replicas.free(state, each, -1)

    monkeypatch.setattr(replicas, "drop_copies", drop_all)
    assert any(oracle.unjustified for oracle in judge("cholesky", range(4)))


def overlaps(pipelined, seed):
    """Count the blocks that a child made on another node before its parent had finished."""
    A = ml.random((12, 12), seed=0, tile=6, block=2) + 12 * ml.eye(12, tile=6, block=2)
    simulation = Simulation(ml.linalg.cholesky(A), SIZE, seed, options={"pipelined": pipelined})
    steps = []
    on_steps(simulation, finished=lambda node, step: steps.append((node, step)))
    simulation.run()
    maker = {value: (node, step.vertex) for node, step in steps for value in step.writes}
    last = {step.vertex: at for at, (_, step) in enumerate(steps)}
    return sum(
        maker[read][0] != node and at < last[maker[read][1]]
        for at, (node, step) in enumerate(steps)
        for read in step.reads
        if len(step.writes[0]) == 3
    )


def test_a_child_overlaps_its_parent_only_when_pipelined():
    assert sum(overlaps(True, seed) for seed in range(3)) > 0
    assert sum(overlaps(False, seed) for seed in range(3)) == 0


@pytest.mark.parametrize("seeds", [12, pytest.param(600, marks=pytest.mark.soak)])
def test_two_runs_of_an_operation_that_does_not_repeat_never_mix(seeds):
    calls = itertools.count(1)

    @ml.tile_op(dtype=float)
    def stamp(x):
        return np.full(x.shape, float(next(calls)))

    S = stamp(ml.ones((8, 4), tile=4, block=2))
    x = (S, S @ ml.ones((4, 4), tile=4, block=2), S.T @ S)
    reruns = 0
    for seed in range(seeds):
        before = next(calls)
        faults = sim.Faults(crashes=2, scheduler_restarts=seed % 3 == 0)
        stamps, sums, gram = sim.run(x, 3, seed, faults, threads=1).result
        assert len(np.unique(stamps[:4])) == len(np.unique(stamps[4:])) == 1, seed
        assert np.array_equal(sums, 4 * stamps), seed
        assert np.array_equal(gram, stamps.T @ stamps), seed
        reruns += next(calls) - before > 5  # Two calls in the rehearsal, and two in the run.
    assert reruns >= 5
