import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import madlinq as ml
from madlinq.plan.cluster import Cluster
from madlinq.plan.layout import TRANSPOSED, Layout
from madlinq.plan.tiling import choose_axes
from tests.strategies import examples, lengths, seeds, tilings

FLOAT = np.dtype(float)


@examples(60)
@given(lengths, lengths, tilings)
def test_blocks_cover_a_matrix_once(m, n, tiling):
    layout = Layout(*choose_axes((m, n), FLOAT, **tiling), FLOAT)
    covered = np.zeros((m, n), int)
    for tile in range(layout.tiles):
        for block in range(layout.blocks(tile)):
            covered[layout.region(tile, block)] += 1
    assert (covered == 1).all()


@examples(60)
@given(lengths, lengths, seeds)
def test_empty_tiles_survive_packing_and_transposing(m, n, seed):
    mask = np.random.default_rng(seed).random((m, n)) < 0.5
    layout = Layout(*choose_axes((m, n), FLOAT, 1), FLOAT).with_empty(mask)
    assert Layout.from_plain(layout.plain()) == layout
    assert all(layout.is_empty(*at) == mask[at] for at in np.ndindex(m, n))
    assert np.array_equal(layout.viewed(TRANSPOSED).empty_mask(), mask.T)


@examples(100)
@given(st.integers(1, 10**5), st.integers(1, 10**5), st.integers(2**12, 2**24))
def test_default_blocks_respect_the_limit(m, n, limit_bytes):
    rows, cols = choose_axes((m, n), FLOAT, cluster=Cluster(1, 2, 48 * limit_bytes, limit_bytes))
    assert (rows.length, cols.length) == (m, n)
    assert rows.block * cols.block * FLOAT.itemsize <= limit_bytes


def test_too_many_tiles_or_blocks():
    with pytest.raises(ValueError, match="use tile="):
        choose_axes((10**7, 10**7), FLOAT, 10)
    with pytest.raises(ValueError, match="larger blocks"):
        choose_axes((1000, 1000), FLOAT, 1000, 1)


@pytest.mark.parametrize(
    ("threads", "memory", "blocks"), [(2, 16 << 30, 4), (16, 64 << 30, 32), (2, 40 << 20, 276)]
)
def test_a_thin_matrix_has_few_blocks_but_enough_for_the_threads_and_the_memory(
    threads, memory, blocks
):
    cluster = Cluster.of([(threads, memory)])
    rows, cols = choose_axes((300_000, 100), FLOAT, cluster=cluster)
    assert (rows.blocks, cols.blocks) == (blocks, 1)
    assert choose_axes((100, 300_000), FLOAT, cluster=cluster) == (cols, rows)


@pytest.mark.parametrize("threads", [2, 3, 8])
def test_the_threads_share_a_thin_matrixs_long_blocks_evenly(threads):
    with ml.Client(threads=threads, memory="16GB"):
        assert ml.ones((400_000, 256)).layout.rows.blocks % threads == 0
