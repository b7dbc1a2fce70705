"""Threads for an actor's tasks.

``ThreadPoolExecutor`` would add a future and its locks to each hand-off, and would make the
interpreter wait at exit for a running kernel.
"""

import asyncio
import contextlib
import threading
from collections.abc import Callable
from queue import Empty, SimpleQueue

from madlinq.net.core import Finished, Task


def execute(task: Task) -> Finished:
    try:
        return Finished(task, task.run())
    except BaseException as error:
        return Finished(task, None, error)


class ThreadPool:
    """Up to ``size`` threads. After each task its thread calls ``deliver``, then ``wake``.

    Brief tasks start together, at :meth:`flush`, and only the last of them is followed by ``wake``:
    two threads that pass the GIL to and fro for each would spend most of their time on that.
    """

    def __init__(
        self, name: str, size: int, deliver: Callable[[Finished], None], wake: Callable[[], None]
    ) -> None:
        self._name = name
        self._size = size
        self._deliver = deliver
        self._wake = wake
        self._tasks: SimpleQueue[Task | None] = SimpleQueue()
        self._threads: list[threading.Thread] = []
        self._busy: set[threading.Thread] = set()
        self._batch: list[Task] = []
        self._closed = False

    def submit(self, task: Task) -> None:
        if task.brief:
            self._batch.append(task)
        else:
            self._start(task)

    def flush(self) -> None:
        for task in self._batch:
            self._start(task)
        self._batch.clear()

    def _start(self, task: Task) -> None:
        self._tasks.put(task)
        if len(self._threads) < self._size:
            name = f"madlinq-{self._name}-{len(self._threads)}"
            self._threads.append(threading.Thread(target=self._work, name=name, daemon=True))
            self._threads[-1].start()

    def _work(self) -> None:
        thread = threading.current_thread()
        task = self._tasks.get()
        while task is not None and not self._closed:
            self._busy.add(thread)
            finished = execute(task)
            self._busy.discard(thread)
            self._deliver(finished)
            brief = task.brief
            # Before the actor wakes, so that a block it then frees is really freed.
            del task, finished
            task = self._take_next(brief)

    def _take_next(self, after_brief: bool) -> Task | None:
        try:
            task = self._tasks.get_nowait()
        except Empty:
            self._wake()
            return self._tasks.get()
        if not (after_brief and task is not None and task.brief):
            self._wake()
        return task

    def stop(self) -> None:
        """Drop the tasks that wait. A thread that is running one ends after it."""
        self._closed = True
        self._batch.clear()
        with contextlib.suppress(Empty):
            while True:
                self._tasks.get_nowait()
        for _ in self._threads:
            self._tasks.put(None)

    async def join_idle(self) -> None:
        """After :meth:`stop`, wait until the only threads left are those running a task."""
        while any(thread.is_alive() and thread not in self._busy for thread in self._threads):
            await asyncio.sleep(0.001)
