from hypothesis import given
from hypothesis import strategies as st

from madlinq.scheduler.queue import Ready, ReadyQueue

HOMES = ["a", "b", None]
pushes = st.tuples(st.integers(0, 9), st.sampled_from(HOMES), st.booleans())


def priority(ready):
    return ready and ready.priority


@given(st.lists(st.tuples(st.integers(0, 5), pushes | st.none())))
def test_the_queue_agrees_with_a_search(changes):
    queue, model = ReadyQueue(), {}

    def first(fed, homes):
        fitting = [ready for ready in model.values() if ready.fed == fed and ready.home in homes]
        return min(map(priority, fitting), default=None)

    for vertex, push in changes:
        if push is None:
            queue.discard(vertex)
            model.pop(vertex, None)
        else:
            model[vertex] = Ready(vertex, (1, push[0], 0.0), *push[1:])
            queue.push(model[vertex])
        assert len(queue) == len(model)
        assert queue.waiting_at.get("a", 0) == sum(ready.home == "a" for ready in model.values())
        for fed in (True, False):
            assert priority(queue.best(fed)) == first(fed, HOMES)
            assert priority(queue.best_for("a", fed)) == first(fed, ["a", None])


def test_a_vertex_that_keeps_moving_does_not_lose_the_others():
    queue = ReadyQueue()
    queue.push(Ready("still", (1, 0, 0.0), "a", True))
    for move in range(5000):
        queue.push(Ready("moving", (1, 1, 0.0), move, True))
    assert (len(queue), queue.best(True).vertex) == (2, "still")
    assert queue.best_for(4999, True).vertex == "moving"
    assert queue.best_for(4998, True) is None
