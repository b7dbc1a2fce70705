"""What the scheduler decides, one event at a time."""

from collections import Counter

import madlinq as ml
from madlinq.net import messages as m
from madlinq.scheduler.core import LEASE_TICKS
from madlinq.scheduler.faults import invalidation
from madlinq.scheduler.recovery import SILENCE_TICKS
from tests.scheduler.rig import Cluster


def square(tiles, seed=0):
    return ml.random((4 * tiles, 4 * tiles), seed=seed, tile=4)


def stage_id(matrix):
    return matrix._expr.stage.id


def of(matrix, attempts):
    return [attempt for attempt in attempts if attempt.outputs[0][0] == stage_id(matrix)]


def named(cluster, kind, matrix):
    """The keys of this matrix in the messages of this kind."""
    messages = [message for node in list(cluster.mail) for message in cluster.heard(node, kind)]
    return {key for message in messages for key in message.keys if key[0] == stage_id(matrix)}


@ml.program
def chains(A, lengths):
    """Each tile of a column is squared its own number of times."""
    for i, length in enumerate(lengths):
        for _ in range(length):
            A[i, 0] = A[i, 0] @ A[i, 0]
    return A


def column(tiles, seed=0):
    return ml.random((4 * tiles, 4), seed=seed, tile=4)


def test_the_longest_chain_starts_first():
    cluster, X = Cluster("a"), chains(column(5), (1, 1, 1, 6, 1))
    cluster.submit(X)
    assert of(X, cluster.running)[0].order.inputs[0].tile == 3


def test_vertices_go_to_their_inputs():
    cluster, A = Cluster("a", "b"), chains(column(4), (1,) * 4)
    cluster.submit(A)
    cluster.finish_all()
    homes = {attempt.outputs[0][1]: attempt.node for attempt in of(A, cluster.finished)}
    assert Counter(homes.values()) == {"a": 2, "b": 2}
    cluster.submit(chains(A, (1,) * 4))
    assert {attempt.order.inputs[0].tile: attempt.node for attempt in cluster.running} == homes


def test_sources_are_made_only_for_the_readers_that_are_placed():
    cluster, A = Cluster("a"), column(50)
    X = chains(A, (1,) * 50)
    cluster.submit(X)
    assert 1 <= len(of(A, cluster.running)) == len(of(X, cluster.running)) <= 2


def test_a_later_job_gets_an_equal_share():
    cluster = Cluster("a")
    first, second = (chains(column(40, seed), (1,) * 40) for seed in (1, 2))
    cluster.submit(first)
    for _ in range(20):
        cluster.finish()
    cluster.submit(second)
    turns = [cluster.finish(cluster.running[0]) for _ in range(40)]
    assert abs(len(of(first, turns)) - len(of(second, turns))) <= 3


def test_stages_are_expanded_near_the_frontier_and_dropped_behind_it():
    cluster, X = Cluster("a"), column(1)
    for _ in range(60):
        X = chains(X, (1,))
    job, expanded = cluster.submit(X), []
    while cluster.running:
        cluster.finish()
        expanded.append(sum(s.graph is not None for s in cluster.core.state.stages.values()))
    assert cluster.ended() == {job: None}
    assert max(expanded) <= 20 and expanded[-1] == 0
    cluster.send("client:x", m.Release((job,)))
    assert not cluster.core.state.stages
    assert len(named(cluster, m.Free, X)) == 1


def test_a_stage_that_was_read_stays_as_cache_until_its_job_ends():
    cluster, A = Cluster("a"), chains(column(1), (1,))
    X = chains(A, (3,))
    cluster.submit(X)
    while not of(X, cluster.finished):
        cluster.finish()
    assert named(cluster, m.Cache, A) and not named(cluster, m.Free, A)
    cluster.finish_all()
    assert named(cluster, m.Free, A) == named(cluster, m.Cache, A)


def test_a_loss_redoes_what_was_lost_and_no_more():
    cluster, X = Cluster("a", "b"), chains(column(4), (1,) * 4)
    cluster.submit(X)
    cluster.finish_all()
    lost = sorted(attempt.outputs for attempt in cluster.finished if attempt.node == "a")
    cluster.finished.clear()
    cluster.kill("a")
    cluster.finish_all()
    assert sorted(attempt.outputs for attempt in cluster.finished) == lost != []


def test_a_copy_from_before_a_condemning_is_refused():
    cluster, A = Cluster("a"), column(1)
    job = cluster.submit(A)
    (old,) = cluster.running
    state = cluster.core.state
    invalidation.condemn(state, state.stages[stage_id(A)], None)
    cluster.report("a", old.outputs)
    assert (cluster.ended(), named(cluster, m.Free, A)) == ({}, set(old.outputs))
    assert cluster.finish().outputs[0][3] > old.outputs[0][3]
    assert cluster.ended() == {job: None}


def test_a_silent_node_is_lost_unless_its_supervisor_vouches_for_it():
    cluster = Cluster("talking", "busy", "stopped", "silent")
    for _ in range(SILENCE_TICKS + 1):
        assert len(cluster.core.state.nodes) == 4
        cluster.send("supervisor 1", m.Watch("busy", 1, "running", 0.0))
        cluster.send("supervisor 2", m.Watch("stopped", 1, "stopped", 0.0))
        cluster.tick("talking")
    assert list(cluster.core.state.nodes) == ["talking", "busy"]


def test_a_node_that_was_given_up_on_is_not_believed():
    cluster = Cluster("a")
    job = cluster.submit(column(1))
    for _ in range(SILENCE_TICKS + 1):
        cluster.tick()
    cluster.finish()
    assert cluster.ended() == {}
    assert cluster.heard("client:x", m.Progress)[-1].waiting == "there are no nodes"
    cluster.join("a")
    cluster.finish_all()
    assert cluster.ended() == {job: None}


def test_a_step_that_was_running_at_a_crash_runs_alone_and_fails_at_the_third():
    cluster = Cluster("a")
    job, alone = cluster.submit(column(1)), []
    while not cluster.ended():
        order = cluster.running.pop().order
        alone.append(order.alone)
        cluster.send("supervisor", m.Crashed("a", 1, "fell over", (order.attempt,)))
        cluster.join("a")
    assert alone == [False, True, True]
    assert "fell over" in cluster.ended()[job].summary


def test_cancelling_removes_only_that_jobs_needs():
    cluster, shared = Cluster("a"), ml.linalg.cholesky(square(3))
    own = chains(shared, (1, 1, 1))
    cancelled, other = cluster.submit(own), cluster.submit(shared)
    cluster.finish()
    cluster.send("client:x", m.Release((cancelled,)))
    cluster.finish_all()
    assert cluster.ended() == {other: None}
    assert not of(own, cluster.finished)


def test_a_vanished_clients_blocks_go_when_its_lease_ends():
    cluster, A = Cluster("a"), column(2)
    cluster.submit(A)
    cluster.finish_all()
    cluster.kill("client:x")
    for _ in range(LEASE_TICKS + 1):
        assert not named(cluster, m.Free, A)
        cluster.tick("a")
    assert len(named(cluster, m.Free, A)) == 2
