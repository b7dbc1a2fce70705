"""The supervised process, which holds a node's store and engine."""

from __future__ import annotations

import asyncio
import gc
import json
import logging
import os
import sys

import scipy.linalg  # noqa: F401  (or the first step that needs it would wait for the import)
import uvloop

from madlinq.node.resources import HEADROOM_BYTES, can_allocate
from madlinq.node.service import Node
from madlinq.node.shutdown import Lifeline
from madlinq.node.status_page import EnginePhase, StatusPage
from madlinq.node.supervisor import LOG_FORMAT, REFUSED

logger = logging.getLogger("madlinq.node")


async def work(node: Node, board: StatusPage) -> None:
    lifeline = Lifeline(watch_stdin=True)

    def give_up() -> None:
        board.phase = EnginePhase.EXHAUSTED
        os._exit(1)

    node._lanes, node._on_exhausted = board.lanes, give_up
    if can_allocate(HEADROOM_BYTES):  # If not even now, a new process would do no better.
        node._can_allocate = can_allocate

    async def serve() -> None:
        await node.start()
        board.phase = EnginePhase.WORKING
        await node.wait()

    async def hand_over() -> None:
        await lifeline.leave.wait()
        await node.close()

    tasks = [asyncio.create_task(job) for job in (serve(), hand_over(), lifeline.quit.wait())]
    done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    await node.close(hand_over=False)
    for task in done:
        task.result()
    board.phase = EnginePhase.LEFT


def main() -> None:
    settings = json.loads(sys.argv[1])
    logging.basicConfig(level=settings.pop("log_level"), format=LOG_FORMAT)
    board = StatusPage(settings.pop("board"))
    gc.freeze()  # Or every full collection would walk all of NumPy and SciPy.
    gc.set_threshold(10_000)
    status = 0
    try:
        uvloop.run(work(Node(**settings), board))
    except (OSError, ValueError) as error:
        logger.error("%s", getattr(error, "strerror", None) or error)
        status = REFUSED
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)  # A kernel may still be running, and must not see the libraries torn down.


if __name__ == "__main__":
    main()
