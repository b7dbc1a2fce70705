"""From the numbers in a stage's graph to the objects of the frontier, and back."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator

from madlinq import fgp
from madlinq.plan.graph import Graph
from madlinq.scheduler.frontier import EVERYTHING, TileState
from madlinq.scheduler.stages import StageState


def named(stage: StageState, name: int) -> TileState:
    """The tile that a block's key names, made if it is not on the frontier yet."""
    tile = stage.tiles.get(name)
    if tile is None:
        all_ = stage.all_of(name) if name >= 0 and stage.spec else EVERYTHING
        tile = stage.tiles[name] = TileState(stage, name, all_)
        if stage.graph is not None:
            count_inner_needs(tile, stage.graph)
            tile.missing = fgp.future(tile.wanted, tile.all, 0)
    return tile


def count_inner_needs(tile: TileState, graph: Graph) -> None:
    """Add what the unplaced vertices of a tile's own stage need of it."""
    stage = tile.stage
    number = number_of(tile.name, graph)
    previous = -1
    for reader in graph.readers(number):
        future = stage.unplaced[reader]
        if future and reader != previous:
            reads = graph.template(reader).plan(future).reads_each
            for place, read in enumerate(graph.inputs(reader)):
                if read == number and (blocks := reads[place]):
                    tile.needs[blocks] = tile.needs.get(blocks, 0) + 1
        previous = reader


def number_of(name: int, graph: Graph) -> int:
    """A tile's number in the graph of its own stage."""
    return graph.results[name] if name >= 0 else -name


def maker_of(name: int, graph: Graph) -> int:
    """The vertex that makes a tile."""
    return graph.producer(number_of(name, graph))


def name_of(stage: StageState, graph: Graph, number: int) -> tuple[StageState, int]:
    """The stage that makes the tile with this number, and the tile's name there."""
    if number >= graph.first_made:
        return stage, graph.position.get(number, -number)
    argument = bisect_right(stage.input_starts, number) - 1
    source, output = stage.inputs[argument]
    return source, source.starts[output] + number - stage.input_starts[argument]


def numbered(stage: StageState, graph: Graph, number: int) -> TileState:
    source, name = name_of(stage, graph, number)
    return source.tiles.get(name) or named(source, name)


def appearances(stage: StageState, name: int) -> Iterator[tuple[StageState, Graph, int]]:
    """A tile's number in each expanded graph that may read it."""
    if stage.graph is not None:
        yield stage, stage.graph, number_of(name, stage.graph)
    if name < 0:
        return
    output = bisect_right(stage.starts, name) - 1
    for consumer in stage.readers:
        if consumer.graph is not None:
            for argument, source in enumerate(consumer.inputs):
                if source == (stage, output):
                    first = consumer.input_starts[argument]
                    yield consumer, consumer.graph, first + name - stage.starts[output]
