"""What a job says that it waits for, and when the scheduler has an engine replaced."""

import pytest

import madlinq as ml
from madlinq.client import checkpoint_policy
from madlinq.net import messages as m
from madlinq.net.wire import Opaque
from madlinq.node.steps import Compute
from madlinq.node.templates import Unseal
from madlinq.scheduler.activity import running_steps
from madlinq.scheduler.replacing import BLOCKING_TICKS, LINGERING_TICKS
from tests.scheduler.rig import Cluster
from tests.scheduler.test_many_jobs import World, ones


@ml.tile_op(blockwise="tiles", dtype=float)
def hang(x):
    return x + 1


def slowed(world, is_slow):
    timing = world.cluster.network.timing
    usual_s = timing.task_s
    timing.task_s = lambda task: 1000.0 if is_slow(task) else usual_s(task)
    return world


def hanging(**size):
    def hangs(task):
        return isinstance(task, Compute) and task.step.call.op.name == "hang"

    return slowed(World(nodes=1, **size), hangs)


def reason(world, job):
    """The client and the scheduler's record must agree."""
    world.wait(20, lambda: job.waiting)
    world.wait(1)
    assert job.waiting in [record.waiting for record in world.state.journal.running.values()]
    return job.waiting


def test_a_job_names_the_steps_that_have_its_threads_and_runs_once_they_are_cancelled():
    world = hanging()
    hung = world.submit(hang(ones()), check=0)
    world.wait(5)
    second = world.submit(ones().sum(), client=1, check=0)
    assert reason(world, second) == "the threads of node-1 are taken by hang of job 1"
    assert not hung.waiting
    now_s, steps = world.simulation.clock.now_s, running_steps(world.state)
    assert [(x.operation, x.job, x.abandoned) for x in steps] == [("hang", 1, False)] * 2
    assert all(5 < now_s - step.since_s < 10 for step in steps)
    world.cancel(hung)
    world.wait(10, lambda: second in world.ended)
    assert second in world.ended and world.result(second) == 64 and not second.waiting
    assert [(x.job, x.abandoned) for x in running_steps(world.state)] == [(1, True)] * 2


def test_a_job_waits_for_the_memory_that_a_step_holds():
    world = hanging(memory=300)
    hung = world.submit(hang(ml.ones((4, 4), tile=4, block=4)), check=0)
    world.wait(5)
    second = world.submit(ml.ones((4, 4), tile=4, block=4) + 1, check=0)
    assert reason(world, second) == "node-1 has no memory free for it, beside hang of job 1"
    world.cancel(hung)
    world.wait(10, lambda: second in world.ended)
    assert second in world.ended and (world.result(second) == 2).all()


def test_a_job_waits_for_a_stage_that_it_shares():
    world, X = hanging(), hang(ones())
    world.submit(X, check=0)
    world.wait(5)
    second = world.submit(X.sum(), client=1, check=0)
    assert reason(world, second) == "another job is making what it needs"


@pytest.mark.parametrize(
    ("task", "words"),
    [
        ("Expand", "the scheduler is tracing"),
        ("Cut", "node-1 has yet to get its arrays from the client"),
        ("Unseal", "node-1 is loading a function"),
        ("Paste", "its client has yet to fetch the result"),
    ],
)
def test_other_reasons(task, words, monkeypatch):
    for kind in ("transfers.Cut", "gather.Paste"):
        monkeypatch.setattr(f"madlinq.client.{kind}.trivial", False)
    world = slowed(World(nodes=1), lambda each: type(each).__name__ == task)
    assert words in reason(world, world.submit(ml.from_array([[1.0]]) + 1, check=0))


def test_a_job_waits_for_its_checkpoint(monkeypatch):
    monkeypatch.setattr(checkpoint_policy, "FREE_STAGES", 0)
    monkeypatch.setattr("madlinq.client.gather.Paste.trivial", False)
    world = slowed(World(nodes=1), lambda task: type(task).__name__ == "Paste")
    kept = world.run(ones() + 1, copies=1, check=0)
    job = world.submit(kept + 1, copies=1, check=0)
    assert reason(world, job) == "its client is saving a checkpoint"


def test_a_function_that_never_loads_holds_its_node_only_until_its_job_is_cancelled():
    def hangs(task):
        return isinstance(task, Unseal) and task.template.open().name == "hang"

    world = slowed(World(nodes=1), hangs)
    for _ in range(3):  # More than there are threads to load with.
        hung = world.submit(hang(ones()), check=0)
        world.wait(2)
        second = world.submit(ml.ones(64).sum(), client=1, check=0)
        assert reason(world, second) == "node-1 is loading a function"
        world.cancel(hung)
        world.wait(3)
        assert second in world.ended and world.result(second) == 64


def cancelled_step(cluster):
    """The attempt of a job that is cancelled once it has been placed."""
    job = cluster.submit(ml.ones((2, 2)) + 1)
    attempt = cluster.running[0].order.attempt
    cluster.send("client:x", m.Release((job,)))
    return attempt


@pytest.mark.parametrize(("jobs", "ticks"), [(1, BLOCKING_TICKS), (0, LINGERING_TICKS)])
def test_an_engine_that_a_cancelled_step_has_silenced_is_replaced(jobs, ticks):
    cluster = Cluster("a")
    attempt = cancelled_step(cluster)
    for _ in range(jobs):
        cluster.submit(ml.ones((3, 3)) + 1)
    for _ in range(ticks + 2):
        assert not cluster.heard("supervisor", m.Replace)
        cluster.send("supervisor", m.Watch("a", 1, "running", 0.0, (attempt,)))
        cluster.tick("client:x")
    assert [order.pid for order in cluster.heard("supervisor", m.Replace)] == [1]
    assert not any(stage.strikes for stage in cluster.core.state.stages.values())


@pytest.mark.parametrize(("others", "ticks"), [(["b"], BLOCKING_TICKS), ([], LINGERING_TICKS)])
def test_one_with_the_last_copy_of_a_publication_is_given_longer(others, ticks):
    cluster, x = Cluster("a"), ml.ones((4, 4)) + 2
    cluster.submit(x)
    cluster.finish_all()
    for _ in range(5):
        cluster.tick("client:x", "a")
    info = m.PublishedInfo("P", "matrix", x.shape, "float64", 128, 2)
    record = m.Publication(1, info, ((x._expr.stage.id, 0),), Opaque(None), 0.0)
    cluster.send("client:x", m.Publish(1, record, False))
    attempt = cancelled_step(cluster)
    cluster.join("b")
    cluster.report("b", cluster.heard("b", m.Located)[0].keys)
    cluster.submit(ml.ones((3, 3)) + 1)
    for _ in range(ticks + 1):
        assert not cluster.heard("supervisor", m.Replace)
        cluster.send("supervisor", m.Watch("a", 1, "running", 0.0, (attempt,)))
        cluster.send("b's supervisor", m.Watch("b", 1, "running", 0.0))
        cluster.tick("client:x", *others)
    assert cluster.heard("supervisor", m.Replace)


def test_an_engine_that_is_busy_for_an_earlier_scheduler_is_given_time():
    cluster = Cluster()
    cluster.submit(ml.ones((2, 2)) + 1)
    for _ in range(LINGERING_TICKS):
        assert not cluster.heard("supervisor", m.Replace)
        cluster.send("supervisor", m.Watch("a", 1, "running", 0.0, (7,)))
        cluster.tick("client:x")
    assert cluster.heard("supervisor", m.Replace)


def test_a_step_that_is_wanted_may_hold_the_gil_and_is_seen_to_run():
    cluster = Cluster("a")
    cluster.submit(ml.ones((2, 2)) + 1)
    attempt = cluster.running[0]
    for _ in range(2 * LINGERING_TICKS):
        cluster.send("supervisor", m.Watch("a", 1, "running", 0.0, (attempt.order.attempt,)))
        cluster.tick("client:x")
    assert not cluster.heard("supervisor", m.Replace)
    assert [step.operation for step in running_steps(cluster.core.state)] == [attempt.name]


def test_an_engine_with_a_step_that_never_ends_is_replaced_once_its_blocks_are_safe():
    cluster = Cluster("a")
    vitals = m.Vitals(0.0, 0, 0, (m.StepUnderWay(cancelled_step(cluster), "hang", 1.0),))
    cluster.submit(ml.ones((3, 3)) + 1)
    cluster.finish_all()

    def tick(*others):
        cluster.send("a", vitals)
        cluster.send("supervisor", m.Watch("a", 1, "running", 0.0))
        cluster.tick("client:x", *others)

    for _ in range(LINGERING_TICKS + 5):
        tick()
    assert cluster.core.state.nodes["a"].working
    cluster.join("b")
    tick("b")
    (spare,) = cluster.heard("b", m.Located)
    assert not cluster.heard("supervisor", m.Replace)
    cluster.report("b", spare.keys)
    assert cluster.heard("supervisor", m.Replace) and not cluster.heard("a", m.Dismiss)
