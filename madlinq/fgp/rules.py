"""The two equations, and the rules for freeing, overwriting and generations that follow."""

from collections.abc import Iterable, Mapping
from functools import reduce
from operator import or_


def members(blocks: int) -> list[int]:
    """The indices of the blocks in a set, in ascending order."""
    if blocks < 2:
        return [0] if blocks else []
    return [index for index, bit in enumerate(bin(blocks)[:1:-1]) if bit == "1"]


def need(dep_future: int, in_: int) -> int:
    """What a vertex must still be sent: what its future depends on, less what its node has."""
    return dep_future & ~in_


def children_need(needs: Iterable[int]) -> int:
    """The blocks that at least one reader, be it a vertex or a sink, has yet to use."""
    return reduce(or_, needs, 0)


def future(children_need: int, all_: int, out: int) -> int:
    """What a vertex must still compute: its own blocks that are needed and exist nowhere."""
    return children_need & all_ & ~out


def freeable(out: int, children_need: int) -> int:
    """The blocks that may be dropped.

    ``children_need`` must be closed: it has to count the vertices that have not started and those
    that a loss has just woken. Freeing by the needs declared so far gives no wrong block, but
    can redo work for ever.
    """
    return out & ~children_need


def overwritable(mine: int, needs: Mapping[int, int]) -> int:
    """The blocks that a reader may destroy, because it is the last.

    ``needs`` says how many readers, this one too, need each set of blocks. It must be closed.
    """
    return mine & ~children_need(needs.keys() - {mine}) if needs[mine] == 1 else 0


def accepts(generation: int, current: int) -> bool:
    """Whether a copy counts. An older one was condemned, and a newer is another scheduler's."""
    return generation == current
