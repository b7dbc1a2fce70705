"""A graph from adjacency lists: each line has a vertex, and then its neighbours."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa

from madlinq.errors import InputError
from madlinq.io import files, ids, sources
from madlinq.io.entries import Listing, sides
from madlinq.io.layouts import Labelled
from madlinq.io.pieces import Piece, piece_bytes
from madlinq.io.text import sniffing
from madlinq.io.text.dialect import Dialect
from madlinq.io.text.lines import NOT_TEXT, Lines, Text, at_row, is_garbled
from madlinq.io.triples import Triples, assemble, both_ways


def read_adjacency(listing: Listing, directed: bool) -> Labelled:
    path, tiling, labels, _, options = listing

    def pieces() -> Iterator[Piece[Triples]]:
        for file in sources.part_files(path):
            with Text(file, options.get("encoding")) as text:
                dialect, start, *_ = sniffing.sniff(text, options, "ragged")
                text.skip_to(start)
                size = piece_bytes(tiling.cluster)
                parse, blame = partial(_neighbours, dialect), partial(_blame_arc, dialect)
                for piece in text.pieces(size, parse, blame):
                    yield piece if directed else piece.then(both_ways)

    fixed = sides(tiling.shape, labels, True)
    files.LOG.info("%s: a vertex and its neighbours in each line", path)
    with sources.steady(path):
        return assemble(path, pieces(), tiling, fixed, square=True, spelled=True)


def _lists(dialect: Dialect, lines: Lines) -> Iterator[tuple[int, str, list[str]]]:
    for row in dialect.rows(lines):
        vertex, *others = row.fields
        vertex, others = vertex.removesuffix(":"), list(filter(None, others))
        if not vertex:
            raise row.fault("field 1 is empty, where an id should be")
        if "\n" in (line := "".join([vertex, *others])):
            raise row.fault("a quote is not closed properly")
        if is_garbled(line):
            raise row.fault(NOT_TEXT)
        yield row.line, vertex, others


def _neighbours(dialect: Dialect, lines: Lines) -> Triples:
    lists = list(_lists(dialect, lines))
    vertices = ids.parsed(pa.array([vertex for _, vertex, _ in lists], ids.TEXT))
    targets = ids.parsed(pa.array([each for *_, others in lists for each in others], ids.TEXT))
    degrees = np.array([len(others) for *_, others in lists], int)
    return Triples(vertices.take(np.repeat(np.arange(len(lists)), degrees)), targets, lone=vertices)


def _blame_arc(dialect: Dialect, lines: Lines, row: int, cause: str) -> InputError:
    numbers = (number for number, _, others in _lists(dialect, lines) for _ in others)
    return at_row(lines.path, numbers, row, cause)
