"""Published matrices on a simulated cluster: who holds them, and what they survive."""

import gc
from functools import partial
from random import Random
from types import SimpleNamespace

import numpy as np
import pytest

import madlinq as ml
from madlinq.client import checkpoint_policy, publishing
from madlinq.client.requests import Replied
from madlinq.scheduler.core import LEASE_TICKS
from tests.scheduler.test_many_jobs import World, noisy, ones
from tests.scheduler.test_persisted import a, kill_every_node, product, restart_scheduler, square

PUBLISHER, READER = 0, 1


class Library(World):
    """Runs the clients' own procedures on the virtual clock."""

    def _hear(self, notice):
        super()._hear(notice)
        if isinstance(notice, Replied):
            notice.ticket.append(notice)

    def call(self, client, procedure, *arguments):
        def submit(x, options, copies=None):
            job = self.submit(x, client, copies, check=0)
            return SimpleNamespace(result=partial(self.result, job))

        def ask(question, uploads=()):
            process, ticket = self.clients[client], []
            process.request(partial(process.core.requests.ask, ticket, question, uploads))
            return SimpleNamespace(result=partial(self._reply, ticket))

        return publishing.run(procedure(SimpleNamespace(submit=submit, ask=ask), *arguments))

    def _reply(self, ticket):
        self.wait(100, lambda: ticket)
        reply = ticket.pop()
        if reply.error is not None:
            raise reply.error
        return reply.value

    def publish(self, name, x, copies=2, override=False, client=PUBLISHER):
        self.call(client, publishing.publish, name, x, copies, override, {})

    def get(self, name):
        return self.call(READER, publishing.get, name)

    def unpublish(self, name):
        self.call(READER, publishing.unpublish, name)

    def states(self):
        infos = self.call(READER, publishing.published).values()
        return {info.name: (info.state, info.copies) for info in infos}

    def read(self, x):
        return self.run(self.get(x) if isinstance(x, str) else x, client=READER, check=0)

    def dismiss_publisher(self):
        publisher = self.clients[PUBLISHER]
        publisher.request(publisher.core.say_goodbye)
        self.wait(0.2)
        publisher.pause()

    def crash(self, name):
        self.fault("crash", target=name, restart=False, silent=False, duration_s=0)
        self.wait(3)

    def blocks(self):
        gc.collect()
        self.wait(2)
        return sum(len(machine.core.store.entries) for machine in self.cluster.machines.values())


@pytest.mark.parametrize("silent", [False, True])
def test_it_outlives_its_publisher_two_schedulers_and_all_its_first_nodes(silent):
    world = Library(seed=silent, nodes=3)
    world.publish("P", product().with_labels(list("abcdefgh")))
    world.dismiss_publisher()
    early = world.get("P")
    for name in ("node-1", "node-2", "node-3"):
        world.crash(name)
        world.fault("join")
        world.wait(3)
        if name != "node-3":
            world.fault("scheduler_restart", silent=silent, duration_s=1)
            assert (world.read(early + 1) == square + 1).all()
    assert world.states() == {"P": ("whole", 2)}
    assert list(world.get("P").row_labels) == list("abcdefgh") and (world.read("P") == square).all()


def test_a_new_scheduler_waits_for_a_node_that_is_late():
    world = Library(nodes=2)
    world.publish("P", product(), copies=1)
    world.dismiss_publisher()
    world.fault("hang", target="node-2", duration_s=11)
    restart_scheduler(world)
    assert (world.read("P") == square).all()


def test_it_does_not_wait_for_the_node_that_went_with_the_last_scheduler():
    world = Library(nodes=2)
    world.state.own_node = "node-1"
    world.publish("P", product())
    world.dismiss_publisher()
    world.fault("scheduler_restart", silent=False, duration_s=1)
    world.crash("node-1")
    world.wait(2)
    assert [each["state"] for each in world.state.list_published()] == ["whole"]


def test_meanwhile_the_names_are_shown_and_a_node_that_leaves_hands_its_blocks_over():
    world = Library(nodes=2)
    world.publish("P", product())
    world.dismiss_publisher()
    world.fault("scheduler_restart", silent=False, duration_s=1)
    world.crash("node-1")
    world.fault("join")
    world.wait(1)
    (shown,) = world.state.list_published()
    assert (shown["name"], shown["state"], shown["trouble"]) == (
        "P",
        "returning",
        "waiting for node-1",
    )
    world.fault("leave", target="node-2")
    assert (world.read("P") == square).all()
    world.wait(2)
    assert list(world.state.nodes) == ["node-3"] and world.states() == {"P": ("whole", 1)}


def restarted_without_its_node(world):
    """The only node is away for the first ten seconds, and a new one is there."""
    world.fault("hang", target="node-1", duration_s=11)
    world.fault("scheduler_restart", silent=False, duration_s=1)
    world.fault("join")
    world.wait(5)


def test_publishing_before_the_old_nodes_are_back_loses_no_other_name():
    world = Library(nodes=1)
    world.publish("old", product())
    world.publish("both", ones() + 1)
    world.dismiss_publisher()
    restarted_without_its_node(world)
    world.publish("new", ones() + 2, client=READER)
    world.publish("both", ones() + 3, client=READER)
    assert "node-1" not in world.state.nodes
    for _ in range(2):
        world.wait(15)
        assert world.states() == dict.fromkeys(["both", "new", "old"], ("whole", 2))
        assert (world.read("old") == square).all() and (world.read("both") == 4).all()
        restart_scheduler(world)
    world.unpublish("old")
    restart_scheduler(world)
    assert list(world.states()) == ["both", "new"]


def test_a_holder_waits_for_them():
    world = Library(nodes=1)
    world.publish("P", product())
    world.dismiss_publisher()
    got = world.get("P")
    restarted_without_its_node(world)
    assert (world.read(got + 1) == square + 1).all()


def test_blocks_that_come_back_with_their_nodes_make_it_whole_again():
    world = Library(nodes=2)
    world.publish("P", product(), copies=1)
    world.dismiss_publisher()
    holder = max(world.cluster.machines.values(), key=lambda each: len(each.core.store.entries))
    world.fault("hang", target=holder.name, duration_s=12)
    world.wait(10)
    assert world.states() == {"P": ("lost", 0)}
    world.wait(5)
    assert world.states() == {"P": ("whole", 1)} and (world.read("P") == square).all()


@pytest.mark.parametrize("restart", [False, True])
def test_lost_blocks_are_made_again_from_what_is_left_of_the_lineage(restart):
    world, held = Library(nodes=1), product()
    world.publish("generated", ones() @ ones())
    world.publish("held", held)
    world.publish("dropped", product())
    world.publish("random", noisy(ones()))
    got = world.get("dropped")
    gc.collect()
    if restart:
        restart_scheduler(world)
    kill_every_node(world)
    world.wait(10)
    assert (world.read("generated") == 8).all() and (world.read("held") == square).all()
    assert world.states()["dropped"] == world.states()["random"] == ("lost", 0)
    with pytest.raises(ml.JobFailed, match=r"'dropped' has lost blocks.*no client has the arrays"):
        world.read(got.sum())
    with pytest.raises(ml.JobFailed, match="cannot get 'dropped', which is lost"):
        world.get("dropped")
    with pytest.raises(ml.JobFailed, match=r"'random', which is lost.*gave other values"):
        world.get("random")
    world.publish("dropped", held, override=True)
    assert (world.read("dropped") == square).all()


@pytest.mark.parametrize("restart", [False, True])
def test_the_blocks_go_with_the_last_holder_and_not_before(restart):
    world = Library()
    world.publish("P", product())
    world.dismiss_publisher()
    got = world.get("P")
    job = world.submit(got @ got, READER, check=0)
    derived = got + 1
    del got
    world.unpublish("P")
    if restart:
        restart_scheduler(world)
        world.wait(LEASE_TICKS / 2)
    assert (world.result(job) == square @ square).all() and world.states() == {}
    with pytest.raises(KeyError, match="nothing is published as 'P'"):
        world.get("P")
    assert (world.read(derived) == square + 1).all() and world.blocks() == 2 * 16
    del derived, job
    assert world.blocks() == 0 and not world.state.stages


def test_a_holder_that_vanishes_lets_go_when_its_lease_ends():
    world = Library()
    world.publish("P", ones() + 1, client=READER)
    got = world.call(PUBLISHER, publishing.get, "P")
    world.unpublish("P")
    assert world.blocks() and got.shape == (8, 8)
    world.clients[PUBLISHER].end(lambda end: end.reset())
    world.wait(LEASE_TICKS / 2 + 3)
    assert world.blocks() == 0


def test_a_name_is_replaced_only_on_request_and_holders_keep_the_old_value():
    world = Library()
    world.publish("P", product())
    old = world.get("P")
    with pytest.raises(ValueError, match="'P' is published already; pass override=True"):
        world.publish("P", ones())
    world.publish("P", old + 1, override=True, client=READER)
    restart_scheduler(world)
    assert (world.read(old) == square).all() and (world.read("P") == square + 1).all()


def test_a_node_that_missed_a_change_does_not_undo_it():
    world = Library(nodes=3)
    world.publish("gone", ones() + 1)
    world.fault("hang", target="node-1", duration_s=9)
    world.wait(8)
    world.unpublish("gone")
    world.publish("new", ones() + 2)
    world.fault("scheduler_restart", silent=False, duration_s=2)
    world.wait(3)
    assert list(world.states()) == ["new"]


def test_with_the_scheduler_and_every_node_gone_a_holder_is_told_so():
    world = Library(nodes=1)
    world.publish("P", product())
    got = world.get("P")
    world.fault("scheduler_restart", silent=False, duration_s=1)
    kill_every_node(world)
    with pytest.raises(ml.JobFailed, match="the published 'P' is not on this cluster"):
        world.read(got + 1)
    assert world.states() == {}


@pytest.mark.parametrize("holder", [PUBLISHER, READER])
@pytest.mark.parametrize("persisted", [False, True])
@pytest.mark.parametrize("pause_s", [0, 20])
def test_a_holder_of_what_is_gone_keeps_nobody_from_publishing_it_again(holder, persisted, pause_s):
    world, x = Library(nodes=1), product()
    world.publish("P", x)
    derived = world.run(world.call(holder, publishing.get, "P") + 1, client=holder, copies=1)
    x = world.run(x, copies=1) if persisted else x
    world.fault("scheduler_restart", silent=False, duration_s=1)
    kill_every_node(world)
    world.wait(pause_s)
    world.publish("P", x)
    assert (world.read("P") == square).all()
    world.publish("Q", derived, client=holder)
    restart_scheduler(world)
    assert (world.read("Q") == square + 1).all()


def test_publishing_in_a_loop_keeps_no_growing_history(monkeypatch):
    monkeypatch.setattr(checkpoint_policy, "FREE_STAGES", 5)
    world = Library(nodes=1)
    world.publish("P", ml.from_array(a, tile=8, block=8))
    for _ in range(8):
        world.publish("P", world.get("P") + 1, override=True, client=READER)
    depths = [
        each.record.depth for each in world.cluster.scheduler_core.catalogue._published.values()
    ]
    assert max(depths) < 8 and np.array_equal(world.read("P"), a + 8)


@pytest.mark.soak
@pytest.mark.parametrize("seed", range(60))
def test_a_mix_of_requests_and_faults(seed):
    """One node goes at a time, so two copies must do. Other faults strike in mid-request."""
    rng, world = Random(seed), Library(seed, nodes=3)
    values, held = {}, []
    for turn in range(14):
        name, action = rng.choice("AB"), rng.choice(("publish", "get", "unpublish", "crash"))
        if rng.random() < 0.4:
            kind = rng.choice(("scheduler_restart", "broken_connection"))
            strike = partial(world.fault, kind, duration_s=rng.uniform(0.2, 3))
            world.simulation.clock.after(rng.uniform(0, 0.5), strike)
        if action == "publish":
            world.publish(name, ml.from_array(a, tile=4) + turn, 2, True, rng.randrange(2))
            values[name] = a + turn
        elif action == "crash":
            world.wait(25)
            assert set(world.states().values()) <= {("whole", 2)}
            world.crash(rng.choice(list(world.cluster.machines)))
            world.fault("join")
            world.wait(20)
        elif name in values and action == "get":
            held = [*held[-1:], (world.get(name), values[name])]
        elif name in values:
            world.unpublish(name)
            del values[name]
        assert all((world.read(x + 0) == value).all() for x, value in held)
        assert world.states().keys() == values.keys()
    for name, value in values.items():
        assert (world.read(name) == value).all()
        world.unpublish(name)
    held.clear()
    world.blocks()
    world.wait(60)
    assert world.blocks() == 0 and not world.state.stages
