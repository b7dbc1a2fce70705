"""What a node's core tells its host."""

from msgspec import Struct


class Joined(Struct):
    """A notice: the scheduler has taken this node on."""


class Stopped(Struct):
    """A notice: the node has left the cluster or, for the ``reason`` given, can never join it."""

    reason: str = ""


class Exhausted(Struct):
    """A notice: the process can get no more memory, though its steps have given theirs back."""
