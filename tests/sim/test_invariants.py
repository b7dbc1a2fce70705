"""Each invariant can fail: break the product, and see the right one say so."""

import pytest

import madlinq as ml
from madlinq import fgp, sim
from madlinq.net.core import Again, Idle
from madlinq.node.engine import Engine
from madlinq.node.serving import Server
from madlinq.node.store import Store
from madlinq.plan.block_graph import Template
from madlinq.scheduler import demand, replicas
from madlinq.scheduler.frontier import Placement
from madlinq.sim.invariants.equations import Equations
from madlinq.sim.invariants.facts import Facts
from madlinq.sim.invariants.vertices import Vertices
from madlinq.sim.jobs import JOBS
from madlinq.sim.machines import Size
from madlinq.sim.simulation import Simulation


def failure(match, job="matmul", **settings):
    with pytest.raises(sim.SimulationError, match=match) as caught:
        sim.run(JOBS[job](False), seed=3, **settings)
    assert "seed 3" in str(caught.value)
    return caught.value


def test_a_future_that_ignores_out(monkeypatch):
    monkeypatch.setattr(fgp, "future", lambda need, all_, out: need & all_)
    assert "History of block" in str(failure(r"^future = "))


def test_a_need_that_is_never_withdrawn(monkeypatch):
    shift = demand.shift
    monkeypatch.setattr(demand, "shift", lambda state, tile, old, new: shift(state, tile, 0, new))
    failure(r"^(need|future) = ")


def test_a_need_that_nobody_has(monkeypatch):
    set_claim = demand.set_claim

    def sticky(state, claim, blocks):
        if claim.tile.out and not isinstance(claim.owner, Placement):
            demand.shift(state, claim.tile, 0, claim.tile.out)
        set_claim(state, claim, blocks)

    monkeypatch.setattr(demand, "set_claim", sticky)
    failure(r"^need = ")


def held(state):
    return next(t for node in state.nodes.values() for t in node.tiles if t.out and t.needs)


def claimed(state):
    claims = (c for n in state.nodes.values() for p in n.placements.values() for c in p.claims)
    return next(c for c in claims if c and c.tile.needs == {c.blocks: 1})


def expanded(state):
    return next(stage for stage in state.stages.values() if stage.graph and any(stage.unplaced))


def sunk(state):
    return next(stage for stage in state.stages.values() if stage.sinks)


@pytest.mark.parametrize(
    "spoil",
    [
        pytest.param(lambda state: setattr(held(state), "out", 0), id="out"),
        pytest.param(lambda state: held(state).holders.clear(), id="holders"),
        pytest.param(
            lambda state: setattr(next(iter(held(state).holders)), "link", None), id="link"
        ),
        pytest.param(lambda state: claimed(state).tile.needs.clear(), id="needs"),
        pytest.param(lambda state: setattr(claimed(state), "blocks", 0), id="claim"),
        pytest.param(lambda state: setattr(claimed(state).owner, "replica", True), id="promise"),
        pytest.param(lambda state: expanded(state).unplaced.reverse(), id="unplaced"),
        pytest.param(lambda state: held(state).stage.tiles.clear(), id="tiles"),
        pytest.param(lambda state: claimed(state).owner.claims.clear(), id="claims"),
        pytest.param(lambda state: claimed(state).owner.stage.placements.clear(), id="placements"),
        pytest.param(lambda state: sunk(state).sinks.clear(), id="sinks"),
    ],
)
def test_a_fact_that_changes_with_no_event_is_noticed(spoil):
    """The checker skips what has not changed, and must find out for itself what has."""
    simulation = Simulation(JOBS["cholesky"](False), Size(2, 1, 1 << 30), 0, invariants=False)
    state = simulation.cluster.scheduler_core.state
    facts, equations = Facts(state), Equations(state)

    def observe(process, event, commands):
        settled = isinstance(event, Idle) and not any(isinstance(c, Again) for c in commands)
        if settled and process is simulation.cluster.scheduler:
            equations.check(facts.look())
            try:
                ready = claimed(state).tile.out and expanded(state) and held(state)
            except StopIteration:
                return
            if ready and len(held(state).holders) == 1 and not claimed(state).tile.stage.blankets:
                spoil(state)
                equations.check(facts.look())
                pytest.fail("the change was not noticed")

    simulation.observers.append(observe)
    with pytest.raises(sim.SimulationError, match=r"^(need|future) = "):
        simulation.run()


def test_reads_that_never_shrink(monkeypatch):
    end_use = Engine._end_use

    def forgetful(self, vertex, slot):
        reads = vertex.reads
        end_use(self, vertex, slot)
        vertex.reads = reads

    monkeypatch.setattr(Engine, "_end_use", forgetful)
    failure(r"^reads = dep")


def test_steps_outside_the_future(monkeypatch):
    plan = Template.plan
    monkeypatch.setattr(Template, "plan", lambda self, future: plan(self, future and self.all))
    monkeypatch.setattr(Vertices, "check_reads", lambda self, event: None)
    with pytest.raises(sim.SimulationError, match=r"^no step outside the future"):
        sim.run(JOBS["cholesky"](False))


def test_room_that_is_never_given_back(monkeypatch):
    monkeypatch.setattr(Store, "unreserve", lambda self, nbytes: None)
    failure(r"^memory accounting")


def test_a_limit_that_is_ignored(monkeypatch):
    monkeypatch.setattr(Store, "reserve", lambda self, n, before, force: self._use(n) or True)
    failure(r"^memory limit", memory=256)


def test_a_copy_that_outlives_its_generation(monkeypatch):
    add_copies = replicas.add_copies

    def add_and_raise(state, tile, node, blocks):
        add_copies(state, tile, node, blocks)
        tile.stage.generation += 1

    monkeypatch.setattr(replicas, "add_copies", add_and_raise)
    failure(r"^generations")


def test_spill_files_that_are_left(monkeypatch):
    monkeypatch.setattr("madlinq.node.disk_tasks.Delete.run", lambda self: None)
    failure(r"^nothing is left: spill files on node", memory=256)


def test_pins_that_are_left(monkeypatch):
    monkeypatch.setattr(Server, "sent", lambda self, entry: None)
    failure(r"^nothing is left: .*pins on node")


def test_a_stuck_job_names_a_block_and_who_waits(monkeypatch):
    monkeypatch.setattr(replicas, "locate", lambda state, claim, blocks: None)
    text = str(failure(r"^the job ends", faults=sim.Fault("join", event=50)))
    assert "waits for it" in text
    assert "join of node-5" in text
    assert "Place of attempt" in text


def test_a_long_stage_that_is_done_again_is_not_stuck(monkeypatch):
    monkeypatch.setattr("madlinq.sim.timing._PRODUCT_S", 4.0)
    A = ml.random((8, 8), seed=0, tile=2)
    bug = sim.Fault("program_bug", operation="matmul")
    with pytest.raises(ml.FaultDetected, match="failed its check again"):
        sim.run(A @ A, 1, 0, bug, threads=1, check="all", invariants=False)


def test_an_exception_in_a_core_is_the_cause(monkeypatch):
    monkeypatch.setattr(Server, "ask", lambda self, link, keys: {}[keys[0]])
    error = failure(r"^node-\d raised an exception on Received: KeyError")
    assert isinstance(error.__cause__, KeyError)
    assert "made it" in str(error) and "Report.held, generation" in str(error)
