"""Between holders of blocks.

A link carries wants one way and blocks the other, so that no control message waits behind data.
"""

from typing import Any

from madlinq.net.messages.common import Key
from madlinq.net.wire import Message, vetted


@vetted
class Offer(Message):
    """From a client: ask for my blocks on this link."""

    name: str


@vetted
class Want(Message):
    """Push these blocks, in this order. Room is reserved for them, which is the sender's credit."""

    keys: tuple[Key, ...]


@vetted
class Push(Message):
    """``packed`` is missing if the sender no longer has the block."""

    key: Key
    packed: Any
    digest: int | None
