"""Threads for an actor's tasks.

``ThreadPoolExecutor`` would add a future and its locks to each hand-off, and would make the
interpreter wait at exit for a running kernel.
"""

import asyncio
import contextlib
import ctypes
import sys
import threading
import traceback
from collections.abc import Callable
from queue import Empty, SimpleQueue

from madlinq.net.core import Finished, Task


class Interrupted(BaseException):
    """Raised in a task whose result nobody wants any more."""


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
        self._busy: dict[threading.Thread, Task] = {}
        self._lock = threading.Lock()
        self._started = 0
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

    def disown(self, task: Task) -> None:
        """Interrupt a task if it is running. Its thread ends with it, and another takes over."""
        with self._lock:
            thread = next((x for x, its in self._busy.copy().items() if its is task), None)
            if thread is None:
                return
            del self._busy[thread]
            self._threads.remove(thread)
            _interrupt(thread)
        task.let_go(thread)
        if not self._closed:
            self._add_thread()

    def disown_all(self) -> None:
        for task in self._busy.copy().values():
            self.disown(task)

    def _start(self, task: Task) -> None:
        self._tasks.put(task)
        if len(self._threads) < self._size:
            self._add_thread()

    def _add_thread(self) -> None:
        name, self._started = f"madlinq-{self._name}-{self._started}", self._started + 1
        self._threads.append(threading.Thread(target=self._work, name=name, daemon=True))
        self._threads[-1].start()

    def _work(self) -> None:
        thread = threading.current_thread()
        task = self._tasks.get()
        while task is not None and not self._closed:
            try:
                finished, owned = self._execute(thread, task)
            except Interrupted as error:  # It came just as the task ended.
                finished, owned = Finished(task, None, error), False
            self._deliver(finished)
            if not owned:
                self._wake()
                return
            brief = task.brief
            # Before the actor wakes, so that a block it then frees is really freed.
            del task, finished
            task = self._take_next(brief)

    def _execute(self, thread: threading.Thread, task: Task) -> tuple[Finished, bool]:
        self._busy[thread] = task
        finished = execute(task)
        with self._lock:
            owned = self._busy.pop(thread, None) is not None
        if not owned and finished.error is not None:
            finished.error.__traceback__ = None  # Its frames hold all that the task has gathered.
        return finished, owned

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


def _interrupt(thread: threading.Thread) -> None:
    """Raise ``Interrupted`` in a thread when it next runs Python, as Ctrl-C does in the main one.

    A thread that is importing is left alone, since half a module would break later tasks.
    """
    frames = traceback.walk_stack(sys._current_frames()[thread.ident or 0])
    if not any(frame.f_code.co_filename.startswith("<frozen importlib") for frame, _ in frames):
        ident, error = ctypes.c_ulong(thread.ident or 0), ctypes.py_object(Interrupted)
        ctypes.pythonapi.PyThreadState_SetAsyncExc(ident, error)
