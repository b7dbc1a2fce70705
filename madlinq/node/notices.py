"""What a node's core tells its host. It also passes on the scheduler's ``Welcome``."""

from msgspec import Struct


class Stopped(Struct):
    """A notice: the node has left the cluster or, for the ``reason`` given, can never join it."""

    reason: str = ""


class Exhausted(Struct):
    """A notice: the process can get no more memory, though its steps have given theirs back."""
