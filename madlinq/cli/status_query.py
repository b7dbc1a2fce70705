"""Asking a scheduler for its overview, over the cluster's own protocol."""

from __future__ import annotations

import asyncio
from typing import Any

from madlinq.dashboard.access import link
from madlinq.net.actor import Actor
from madlinq.net.core import Core
from madlinq.net.messages import Inquire, Overview
from madlinq.net.tcp import TcpTransport
from madlinq.net.tls import TLS

_PATIENCE_S = 5.0


class _Inquirer(Core):
    def __init__(self, scheduler: str) -> None:
        super().__init__()
        self._scheduler = scheduler

    def on_start(self, address: str) -> None:
        self.outbox.send(self.outbox.dial(self._scheduler), Inquire())

    def on_message(self, link: int, message: Any) -> None:
        self.outbox.notify(message)

    def on_closed(self, link: int, reason: str, fatal: bool) -> None:
        self.outbox.notify(reason.rpartition(f"{self._scheduler}: ")[2])


async def inquire(address: str, token: str, tls: TLS | bool = True) -> dict[str, Any]:
    answers: asyncio.Queue[Overview | str] = asyncio.Queue()
    transport = TcpTransport(token, tls, any_python=True)
    actor = Actor(_Inquirer(address), transport, on_notice=answers.put_nowait)
    await actor.start()
    try:
        answer = await asyncio.wait_for(answers.get(), _PATIENCE_S)
    except TimeoutError:
        answer = "it does not answer"
    finally:
        await actor.close()
    if not isinstance(answer, Overview):
        raise ConnectionError(f"cannot reach a scheduler at {address}: {answer}")
    url = answer.values["dashboard"]
    return answer.values | {"dashboard": url and link(url, token, address)}
