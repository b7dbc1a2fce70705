"""A job ends, and then nothing of it is left anywhere."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from madlinq.net.messages import Key
from madlinq.scheduler.frontier import Claim, Placement
from madlinq.sim.invariants.violation import Violation, lowest
from madlinq.sim.machines import SimulatedCluster
from madlinq.sim.trace import BlockName


def leftover(cluster: SimulatedCluster) -> Violation | None:
    found = [(text, things) for text, things in _holdings(cluster) if things]
    if not found:
        return None
    keys = (key for machine in cluster.machines.values() for key in machine.core.store.entries)
    block = next((key[:3] for key in keys), None)
    counts = (f"{text}: {n if isinstance(n, int) else len(n)}" for text, n in found)
    return Violation("nothing is left", "; ".join(counts), block)


def _holdings(cluster: SimulatedCluster) -> Iterator[tuple[str, Collection[object] | int]]:
    state = cluster.scheduler_core.state
    yield "the client's rounds", cluster.client_core.rounds.by_id
    yield "the scheduler's stages", state.stages
    yield "the scheduler's rounds", state.rounds
    for client in state.clients.values():
        yield "the scheduler's sinks", client.sinks
    for node in state.nodes.values():
        yield f"the scheduler's tiles on {node.name}", node.tiles
        yield f"the scheduler's placements on {node.name}", node.placements
    for name, machine in cluster.machines.items():
        core = machine.core
        yield f"blocks on {name}", core.store.entries
        yield f"pins on {name}", sum(entry.pins for entry in core.store.entries.values())
        yield f"readers on {name}", core.store.readers
        yield f"bytes held or reserved on {name}", core.store.used_bytes
        yield f"vertices on {name}", core.engine.vertices
        yield f"wants on {name}", core.fetcher.wants
        yield f"spill files on {name}", machine.disk.files


def stuck(cluster: SimulatedCluster, waited_s: float) -> Violation:
    """Name a block that is missing, and who waits for it."""
    waits = list(_waits(cluster))
    lines = [f"nothing new has been done for {waited_s:.0f} s, with no fault in force"]
    if waits:
        lines.append(waits[0][1])
    lines += [f"the client says: {job.waiting}" for job in cluster.client_core.jobs if job.waiting]
    for name, machine in cluster.machines.items():
        core = machine.core
        lines.append(
            f"{name} has attempts {list(core.engine.vertices)}, {len(core.fetcher.wants)} wants, "
            f"and {core.store.used_bytes} of {core.store.limit_bytes} bytes in use"
        )
    return Violation("the job ends", "\n  ".join(lines), waits[0][0] if waits else None)


def _waits(cluster: SimulatedCluster) -> Iterator[tuple[BlockName, str]]:
    """The likeliest causes first: a transfer that was ordered, then the earliest missing block."""
    fetchers = {name: machine.core.fetcher for name, machine in cluster.machines.items()}
    fetchers["the client"] = cluster.client_core.downloads.fetcher
    for name, fetcher in fetchers.items():
        for key, wanted in fetcher.wants.items():
            if wanted.source is not None:
                yield key[:3], f"{name} waits for it from {wanted.source}{_holders(cluster, key)}"
    stages = sorted(cluster.scheduler_core.state.stages.values(), key=lambda stage: stage.order)
    tiles = [tile for stage in stages for tile in stage.tiles.values()]
    for tile in sorted(tiles, key=lambda tile: not tile.missing):
        for claim in tile.claims:
            index = lowest(claim.blocks & ~tile.out or claim.blocks)
            key = tile.keys(1 << index)[0]
            yield key[:3], f"{_waiter(claim)} waits for it{_holders(cluster, key)}"


def _waiter(claim: Claim) -> str:
    owner = claim.owner
    if isinstance(owner, Placement):
        return f"attempt {owner.attempt} ({owner.template.name}) on {owner.node.name}"
    return f"the client's sink {owner.id}"


def _holders(cluster: SimulatedCluster, key: Key) -> str:
    names = [
        name for name, machine in cluster.machines.items() if key in machine.core.store.entries
    ]
    return f"; it is on {', '.join(names) or 'no node'}"
