"""The scheduler's core, with a client and nodes that only pretend to compute."""

from collections import defaultdict
from itertools import count
from typing import NamedTuple

from madlinq import fgp
from madlinq.client.driver import describe_stages
from madlinq.net import messages as m
from madlinq.net.core import Again, Closed, Finished, Idle, Received, RunTask, Send, Tick
from madlinq.plan.block_graph import Template
from madlinq.plan.stage import is_persisted, lineage
from madlinq.scheduler.core import SchedulerCore


class Attempt(NamedTuple):
    node: str
    order: m.Place
    template: Template

    @property
    def name(self):
        return self.template.name

    @property
    def outputs(self):
        each = zip(self.order.outputs, self.template.by_output(self.order.future), strict=True)
        return tuple(tile.key(index) for tile, blocks in each for index in fgp.members(blocks))


class Cluster:
    def __init__(self, *nodes):
        self.core = SchedulerCore("epoch", pickles=False)
        self.running = []
        self.finished = []
        self.mail = defaultdict(list)
        self.links = {}
        self._numbers = count(1)
        self._templates = {}
        self.send("client:x", m.Hello("client:x", "", (), ()))
        for name in nodes:
            self.join(name)

    def join(self, name):
        self.links.pop(name, None)
        self.send(name, m.Join(m.NodeInfo(name, name, 1, 1, 1 << 30), "", ()))

    def kill(self, name):
        self.running = [attempt for attempt in self.running if attempt.node != name]
        self.handle(Closed(self.links[name], "killed"))

    def submit(self, matrix):
        """Persist a matrix. The number returned names both the round and its sink."""
        expr, id = matrix._expr, next(self._numbers)
        specs = tuple(describe_stages(lineage([expr], is_persisted), {}, seal=False))
        sink = m.SinkSpec(id, expr.stage.id, expr.output, 1, ())
        self.send("client:x", m.Submit(id, specs, (sink,), True, False))
        return id

    def finish(self, attempt=None):
        """End an attempt: by default the most urgent of those whose inputs have been made."""
        if attempt is None:
            fed = [each for each in self.running if self._is_fed(each)]
            attempt = min(fed, key=lambda each: each.order.priority)
        self.running.remove(attempt)
        self.finished.append(attempt)
        steps = attempt.template.plan(attempt.order.future).steps
        self.report(
            attempt.node,
            attempt.outputs,
            (m.Advanced(attempt.order.attempt, 0, 0, steps, 1.0, True),),
        )
        return attempt

    def finish_all(self):
        while self.running:
            self.finish()

    def report(self, node, held, progress=()):
        self.send(node, m.Report(held, (), (), progress, (), 0, 0, 0))

    def heard(self, peer, kind):
        return [message for message in self.mail[peer] if isinstance(message, kind)]

    def ended(self):
        return {ended.round: ended.failure for ended in self.heard("client:x", m.Ended)}

    def tick(self, *speakers):
        for name in speakers:
            self.send(name, m.Heartbeat())
        self.handle(Tick())

    def send(self, peer, message):
        self.handle(Received(self.links.setdefault(peer, -next(self._numbers)), message))

    def handle(self, event):
        events = [event, Idle()]
        while events:
            for command in self.core.handle(events.pop(0), 0.0):
                if isinstance(command, RunTask):
                    events += [Finished(command.task, command.task.run()), Idle()]
                elif isinstance(command, Again):
                    events.append(Idle())
                elif isinstance(command, Send):
                    (peer,) = (name for name, link in self.links.items() if link == command.link)
                    for message in getattr(command.message, "messages", [command.message]):
                        self._deliver(peer, message)

    def _deliver(self, peer, message):
        self.mail[peer].append(message)
        if isinstance(message, m.Define) and message.template is not None:
            self._templates[message.id] = message.template.open()
        elif isinstance(message, m.Place):
            self.running.append(Attempt(peer, message, self._templates[message.template]))
        elif isinstance(message, m.Abort):
            self.running = [a for a in self.running if a.order.attempt != message.attempt]

    def _is_fed(self, attempt):
        coming = {key[:2] for other in self.running for key in other.outputs}
        return not any(tile and (tile.stage, tile.tile) in coming for tile in attempt.order.inputs)
