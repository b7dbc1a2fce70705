"""The engine, called directly: one thread, and vertices of one step with no inputs."""

import madlinq as ml
from madlinq.net.core import GRACE_TICKS, Outbox
from madlinq.net.fetcher import Fetcher
from madlinq.net.messages import Alone, Operand, Place
from madlinq.node.engine import Engine
from madlinq.node.spill import SpillingStore
from madlinq.node.status_page import LANES_A_THREAD
from madlinq.ops.execute import execute
from tests.sharing import Log


class Rig:
    def __init__(self, vertices):
        self.outbox, self.lanes, self.calls = Outbox(), [0] * LANES_A_THREAD, Log()
        store = SpillingStore(self.outbox, 1 << 20, None)
        fetcher = Fetcher(self.outbox, None, None, None)
        self.engine = Engine(self.outbox, "node", store, fetcher, execute, self.lanes)
        self.announced = []
        self.engine.steps.announce = self.announced.append
        calls = self.calls
        A = ml.from_function(lambda i, j: calls.append(i) or i + j, (2, 2), dtype=float)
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


def test_steps_share_a_thread_as_far_as_they_have_been_brief():
    rig, sizes = Rig(80), []
    for seconds in (1.0, 1e-5, 1e-5, 1e-5, 1e-5, 1e-5, 1e-5, 1.0, 1.0):
        tasks = rig.started()
        assert sum(map(bool, rig.lanes)) == len(tasks)
        sizes.append(len(tasks))
        rig.finish(tasks, seconds)
    assert sizes == [1, 1, 1, 2, 4, 8, 16, 16, 1]


def test_a_brief_step_that_is_stopped_while_it_waits_never_runs():
    rig = Rig(4)
    for _ in range(2):
        rig.finish(rig.started(), 1e-5)
    tasks, before = rig.started(), len(rig.calls)
    rig.engine.stop(rig.engine.vertices[4])
    rig.finish(tasks, 1e-5)
    assert (len(tasks), len(rig.calls) - before) == (2, 1) and rig.engine.steps.idle


def test_a_suspect_runs_alone_however_brief():
    rig = Rig(5)
    rig.place(6, alone=True)
    rig.place(7)
    for _ in range(3):
        rig.finish(rig.started(), 1e-5)
    for attempt, news in ((5, None), (6, Alone(6)), (7, Alone(0))):
        if news is not None:  # Nothing starts until the scheduler knows who is to blame.
            assert not rig.started() and rig.announced.pop() == news
            rig.engine.steps.cleared(news)
        tasks = rig.started()
        assert list(filter(None, rig.lanes)) == [attempt]
        rig.finish(tasks, 1e-5)


def test_a_step_that_outstays_its_vertex_loses_its_thread_and_its_room():
    rig = Rig(2)
    steps, (hung,) = rig.engine.steps, rig.started()
    rig.engine.stop(rig.engine.vertices[1])
    for _ in range(GRACE_TICKS):
        assert not rig.started()
        steps.tick()
    assert rig.engine._store.used_bytes == 0
    disowned, following = rig.started()
    assert disowned is hung and [step.attempt for step in steps.under_way()] == [2, 1]
    rig.finish([hung, following], 1.0)
    assert steps.idle and not steps.under_way() and len(rig.engine._store.entries) == 1
