"""About published matrices. A client numbers its requests, and each has one reply."""

from dataclasses import dataclass
from typing import Any, Literal

from madlinq.net.messages.common import (
    Failure,
)
from madlinq.net.wire import Message, Opaque, message


@message
@dataclass(slots=True)
class PublishedInfo:
    """A published matrix or factor, as ``Client.published`` lists it."""

    name: str
    kind: str
    """``"matrix"``, ``"sparse matrix"`` or ``"factor"``."""
    shape: tuple[int, ...]
    dtype: str
    bytes: int
    """About how much one copy takes."""
    copies: int
    """On how many nodes each of its blocks is, at least."""
    state: Literal["whole", "repairing", "lost"] = "whole"
    trouble: str = ""
    """Why it is lost."""


class Publication(Message):
    id: int
    info: PublishedInfo
    outputs: tuple[tuple[int, int], ...]
    """The matrices that it consists of: (stage, output)."""
    description: Opaque
    """What a client needs to make the value from those."""
    budget: float
    stages: Opaque | None = None
    """Its lineage, as ``StageCall``s, which the scheduler adds."""
    depth: int = 0
    """How many those are."""


class Publish(Message):
    number: int
    publication: Publication
    override: bool


class Get(Message):
    """The client holds the publication from now on, until it sends ``LetGo`` with this number."""

    number: int
    name: str


class LetGo(Message):
    number: int


class Unpublish(Message):
    number: int
    name: str
    again: bool = False
    """It may have been carried out before the link broke."""


class ListPublished(Message):
    number: int


class Reply(Message):
    number: int
    value: Any
    failure: Failure | None = None


class Lent(Message):
    """Of the uploads behind what the client has published: whether it still has each."""

    stages: dict[int, bool]


class Catalogue(Message):
    """For a node to keep, with the publications in ``ids``, which came before it."""

    version: int
    nodes: tuple[str, ...]
    names: dict[str, int]
    ids: tuple[int, ...]
    origins: tuple[str, ...] = ()
    """The schedulers that began it, and any others that were merged into it, with no catalogue."""


class Shelved(Message):
    version: int


class Unshelve(Message):
    """Send the publications, and then the catalogue."""
