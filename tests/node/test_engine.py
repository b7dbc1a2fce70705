"""The engine, called directly: one thread, and vertices of one step with no inputs."""

import pytest

import madlinq as ml
from madlinq.net.core import Outbox
from madlinq.net.fetcher import Fetcher
from madlinq.net.messages import Operand, Place
from madlinq.node.board import LANES_A_THREAD
from madlinq.node.engine import Engine
from madlinq.node.store import Store
from madlinq.ops.execute import execute


class Rig:
    def __init__(self, vertices):
        self.outbox, self.lanes, self.calls = Outbox(), [0] * LANES_A_THREAD, []
        store = Store(self.outbox, 1 << 20, None)
        fetcher = Fetcher(self.outbox, None, None, None)
        self.engine = Engine(self.outbox, "node", store, fetcher, execute, self.lanes)
        A = ml.from_function(lambda i, j: self.calls.append(i) or i + j, (2, 2), dtype=float)
        (self.template,) = A._expr.stage.body.expand().templates
        for attempt in range(1, vertices + 1):
            self.place(attempt)

    def place(self, attempt, alone=False):
        outputs = (Operand(1, attempt, 0, None, None),)
        order = Place(attempt, 1, (1, 0, 0.0), 0, (0, 0), (None,), outputs, 1, 0, True, alone)
        self.engine.place(order, self.template)

    def started(self):
        self.engine.steps.pump()
        return [command.task for command in self.outbox.take()]

    def finish(self, tasks, seconds):
        for task in tasks:
            self.engine.finished(task, task.run()._replace(seconds=seconds), None)


@pytest.mark.parametrize(("seconds", "together"), [(1e-5, LANES_A_THREAD), (1.0, 1)])
def test_only_steps_that_were_brief_share_a_thread(seconds, together):
    rig = Rig(40)
    (first,) = rig.started()
    rig.finish([first], seconds)
    assert len(rig.started()) == together
    assert sorted(filter(None, rig.lanes)) == list(range(2, 2 + together))


def test_a_brief_step_that_is_stopped_while_it_waits_never_runs():
    rig = Rig(4)
    rig.finish(rig.started(), 1e-5)
    tasks, before = rig.started(), len(rig.calls)
    rig.engine.stop(rig.engine.vertices[3])
    rig.finish(tasks, 1e-5)
    assert (len(tasks), len(rig.calls) - before) == (3, 2) and rig.engine.steps.idle


def test_a_suspect_runs_alone_however_brief():
    rig = Rig(2)
    rig.place(3, alone=True)
    rig.place(4)
    for attempt in range(1, 5):
        tasks = rig.started()
        assert list(filter(None, rig.lanes)) == [attempt]
        rig.finish(tasks, 1e-5)
