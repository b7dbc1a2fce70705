"""Actors whose events a test can await, on either event loop."""

import asyncio
import functools
import inspect
import threading

import psutil
import pytest
import uvloop

from madlinq.net.actor import Actor
from madlinq.net.core import Core, Idle, Request, Start, Tick


class Recorder(Core):
    def __init__(self):
        super().__init__()
        self.events = asyncio.Queue()

    def handle(self, event, now_s):
        if not isinstance(event, Idle | Request | Start | Tick):
            self.events.put_nowait(event)
        return super().handle(event, now_s)


class Probe(Actor):
    started = None

    @classmethod
    async def up(cls, transport, listen=None, core=None, **options):
        probe = cls(core or Recorder(), transport, listen=listen, **options)
        cls.started.append(probe)
        await probe.start()
        return probe

    def do(self, command, *arguments):
        self.request(lambda: getattr(self.core.outbox, command)(*arguments))

    async def next(self, kind):
        event = await self.core.events.get()
        assert isinstance(event, kind), event
        return event


def on_both_loops(test):
    """Run a test on each loop, close its actors, and require that nothing is left behind."""

    async def checked(arguments):
        loop, errors = asyncio.get_running_loop(), []
        loop.set_exception_handler(lambda _, context: errors.append(context))
        # libuv keeps a spare descriptor from its first socket on.
        (await loop.create_server(asyncio.Protocol, "127.0.0.1", 0)).close()
        fds, threads = psutil.Process().num_fds(), set(threading.enumerate())
        Probe.started = []
        try:
            async with asyncio.timeout(30):
                await test(**arguments)
        finally:
            await asyncio.gather(*(probe.close() for probe in Probe.started))
        assert not errors
        assert asyncio.all_tasks() == {asyncio.current_task()}
        assert set(threading.enumerate()) <= threads
        assert psutil.Process().num_fds() <= fds

    @functools.wraps(test)
    def run(**arguments):
        with asyncio.Runner(loop_factory=arguments.pop("new_loop")) as runner:
            runner.run(checked(arguments))

    signature = inspect.signature(test)
    extra = inspect.Parameter("new_loop", inspect.Parameter.KEYWORD_ONLY)
    run.__signature__ = signature.replace(parameters=[*signature.parameters.values(), extra])
    loops = [asyncio.SelectorEventLoop, uvloop.new_event_loop]
    return pytest.mark.parametrize("new_loop", loops, ids=["asyncio", "uvloop"])(run)
