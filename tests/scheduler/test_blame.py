"""Steps that take whole nodes down, on a simulated cluster whose machines are started again."""

import pytest

import madlinq as ml
from madlinq.net.core import RunTask
from madlinq.node.steps import Compute
from tests.scheduler.test_many_jobs import ONES, World, ones


class Minefield(World):
    """A machine dies whenever a step of ``landmine`` starts on it in a row that ``kills``."""

    def __init__(self, seed, nodes, kills=lambda row: True, silent=False, head=False):
        super().__init__(seed, nodes)
        self.deaths, self._kills, self._silent, self._head = 0, kills, silent, head
        self.simulation.observers.append(self._watch)

    def _watch(self, process, event, commands):
        if self._head:
            self.state.own_node = next(iter(self.cluster.machines), "")
        tasks = [c.task for c in commands if isinstance(c, RunTask) and isinstance(c.task, Compute)]
        if any(t.step.call.op.name == "landmine" and self._kills(t.origin[0]) for t in tasks):
            process.pause()
            self.simulation.clock.after(0.0, self._kill, process.machine)

    def _kill(self, name):
        if name not in self.cluster.machines:
            return
        self.deaths += 1
        seconds = 8 if self._silent else 1
        self.fault("crash", target=name, restart=True, silent=self._silent, duration_s=seconds)
        if self._head:
            self.fault("scheduler_restart", silent=False, duration_s=0.5)


@ml.tile_op(blockwise="tiles", dtype=float)
def landmine(x, origin):
    return x + 1


def mined(tiles):
    return landmine(ml.ones((4 * tiles, 4), tile=4, block=4))


@pytest.mark.parametrize(
    ("seed", "tiles", "head"), [(0, 1, False), (0, 20, False), (1, 20, False), (0, 6, True)]
)
def test_a_step_that_kills_whole_nodes_fails_its_own_job_after_three(seed, tiles, head):
    world = Minefield(seed, nodes=1, silent=seed % 2 and not head, head=head)
    innocent = world.submit(counted_product(), client=1, check=0)
    with pytest.raises(ml.JobFailed, match=r"landmine.* running each of the . times.* was lost"):
        world.run(mined(tiles), check=0)
    assert (world.result(innocent) == 2 * ONES @ ONES).all()
    # What a head says with its last breath may not reach the client.
    assert world.deaths in ((3, 4) if head else (3,))


def counted_product():
    return ml.tile_op(blockwise="tiles", dtype=float)(lambda x: 2 * x)(ones()) @ ones()


@pytest.mark.parametrize("seed", range(2))
def test_it_is_found_among_tiles_that_do_no_harm(seed):
    world = Minefield(seed, nodes=2, kills=lambda row: row % 12 == 8)
    with pytest.raises(ml.JobFailed, match="landmine"):
        world.run(mined(30), check=0)
    assert 3 <= world.deaths <= 8


def test_nodes_that_die_together_count_once():
    world = World(nodes=4)
    job = world.submit(mined(40), check=0)
    for _ in range(2):
        world.wait(10, lambda: sum(bool(x.placements) for x in world.state.nodes.values()) == 4)
        world.fault("crash", target="all", restart=True, silent=False, duration_s=1)
        world.wait(0.9)
    assert (world.result(job) == 2).all()


def test_a_node_that_was_only_cut_off_leaves_no_strike():
    world = World(nodes=1)
    job = world.submit(mined(1), check=0)
    for _ in range(4):
        world.wait(10, lambda: any(node.placements for node in world.state.nodes.values()))
        world.fault("broken_connection", target="node-1", peer="all")
        world.wait(10, lambda: not world.state.nodes)
    assert (world.result(job) == 2).all()
