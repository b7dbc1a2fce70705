"""Between holders of blocks.

A link carries wants one way and blocks the other, so that no control message waits behind data.
"""

from typing import Any

from madlinq.net.messages.common import (
    Key,
)
from madlinq.net.wire import message, vetted


@vetted
@message
class Offer:
    """From a client: ask for my blocks on this link."""

    name: str


@vetted
@message
class Want:
    """Push these blocks, in this order. Room is reserved for them, which is the sender's credit."""

    keys: tuple[Key, ...]


@vetted
@message
class Push:
    """``packed`` is missing if the sender no longer has the block."""

    key: Key
    packed: Any
    digest: int | None
