import numpy as np
import pytest
from scipy.sparse import eye_array

from madlinq.net.core import Outbox
from madlinq.node.disk import SpillFolder
from madlinq.node.disk_tasks import Trim
from madlinq.node.spill import SpillingStore

BLOCK_BYTES = 800


def key(tile):
    return 1, tile, 0, 0


def at(moment):
    return 1, moment, 0.0


class Rig:
    """A store that is full, with tiles 0 to 3."""

    def __init__(self, disk):
        self.outbox = Outbox()
        self.store = SpillingStore(self.outbox, 4 * BLOCK_BYTES, disk)
        self.entries = [self.store.put(key(n), np.full((10, 10), float(n))) for n in range(4)]

    def work(self):
        """Carry out what the store has asked of the disk."""
        while commands := self.outbox.take():
            for command in commands:
                try:
                    outcome = command.task.run(), None
                except OSError as error:
                    outcome = None, error
                self.store.finished(command.task, *outcome)

    def in_memory(self):
        return {k[1] for k, entry in self.store.entries.items() if entry.block is not None}

    def evict_one(self):
        before = self.in_memory()
        if not self.store.reserve(BLOCK_BYTES):
            self.work()
            assert self.store.reserve(BLOCK_BYTES)
        (tile,) = before - self.in_memory()
        return tile


@pytest.fixture
def disk(tmp_path):
    disk = SpillFolder(tmp_path)
    yield disk
    disk.close()


@pytest.fixture
def rig(disk):
    return Rig(disk)


def test_the_block_that_is_read_last_is_evicted_first(rig):
    for entry, moment in zip(rig.entries, (5, 9, 2, 7), strict=True):
        entry.next_use = at(moment)
    assert [rig.evict_one() for _ in range(4)] == [1, 3, 0, 2]
    assert rig.store.peak_bytes == rig.store.limit_bytes


def test_cache_goes_first_and_unwritten_and_what_is_read_here_goes_last(rig):
    rig.store.add_reader(key(0), "a vertex", at(9))
    rig.entries[1].next_use = at(1)
    rig.entries[2].cache = "drop"
    assert rig.evict_one() == 2
    assert (rig.store.spilled_bytes, rig.store.changes[key(2)]) == (0, False)
    assert [rig.evict_one() for _ in range(3)] == [3, 1, 0]


def test_a_fetch_does_not_evict_what_is_read_before_it(rig):
    for tile in range(4):
        rig.store.add_reader(key(tile), "a vertex", at(tile))
    assert not rig.store.reserve(BLOCK_BYTES, before=at(5))
    rig.work()
    assert rig.in_memory() == {0, 1, 2, 3}
    rig.store.reserve(BLOCK_BYTES, before=at(2))
    rig.work()
    assert rig.in_memory() == {0, 1, 2}


def test_admission_is_all_or_nothing_and_pins_hold(rig):
    assert rig.store.admit(rig.entries[:2], 0)
    assert not rig.store.admit(rig.entries[2:], BLOCK_BYTES)
    rig.work()
    assert [entry.pins for entry in rig.entries] == [1, 1, 0, 0]
    assert rig.in_memory() == {0, 1, 2, 3}
    assert {rig.evict_one(), rig.evict_one()} == {2, 3}


def test_a_spilled_block_comes_back_and_is_written_only_once(rig, tmp_path):
    rig.entries[0].next_use = rig.entries[1].next_use = rig.entries[2].next_use = at(1)
    assert rig.evict_one() == 3
    rig.store.unreserve(BLOCK_BYTES)
    assert rig.store.admit([rig.entries[3]], 0)
    rig.work()
    np.testing.assert_array_equal(rig.entries[3].block, np.full((10, 10), 3.0))
    rig.store.unpin(rig.entries[3])
    assert (rig.evict_one(), rig.store.spilled_bytes) == (3, BLOCK_BYTES)
    rig.store.discard(key(3))
    rig.work()
    assert not list(tmp_path.glob("*/*"))


def test_a_damaged_file_is_a_lost_block(rig, tmp_path):
    lost = []
    rig.store.on_lost = lost.append
    tile = rig.evict_one()
    rig.store.unreserve(BLOCK_BYTES)
    next(tmp_path.glob("*/*")).write_bytes(b"\1" * BLOCK_BYTES)
    rig.store.admit([rig.entries[tile]], 0)
    rig.work()
    assert (lost, rig.store.changes[key(tile)]) == ([key(tile)], False)
    assert rig.store.used_bytes == 3 * BLOCK_BYTES


def test_a_failed_write_loses_nothing(rig, disk):
    errors = []
    rig.store.on_full = errors.append
    disk.close()
    assert not rig.store.reserve(BLOCK_BYTES)
    rig.work()
    assert rig.in_memory() == {0, 1, 2, 3}
    assert [disk.location in str(error) for error in errors] == [True]


def test_a_failed_write_of_a_block_that_was_freed_meanwhile_fails_no_job(rig, disk):
    errors = []
    rig.store.on_full = errors.append
    disk.close()
    assert not rig.store.reserve(BLOCK_BYTES)
    for tile in range(4):
        rig.store.discard(key(tile))
    rig.work()
    assert (errors, rig.store.used_bytes) == ([], 0)


def test_a_freed_block_stays_until_its_last_use_here(rig):
    rig.store.add_reader(key(0), "a vertex", at(1))
    rig.store.admit([rig.entries[0]], 0)
    rig.store.discard(key(0))
    rig.store.remove_reader(key(0), "a vertex")
    assert 0 in rig.in_memory()
    rig.store.unpin(rig.entries[0])
    assert (rig.in_memory(), rig.store.used_bytes) == ({1, 2, 3}, 3 * BLOCK_BYTES)


@pytest.mark.parametrize(("limit_bytes", "trims"), [(10_000_000, 2), (100_000_000, 0)])
def test_the_pages_of_sparse_blocks_go_back_only_if_they_would_pass_the_limit(
    disk, limit_bytes, trims
):
    outbox, block = Outbox(), eye_array(125_000, format="csr")  # 2 MB
    store = SpillingStore(outbox, limit_bytes, disk)
    for tile in range(12):
        store.put(key(tile), block)
        store.discard(key(tile))
    assert [type(command.task) for command in outbox.take()] == [Trim] * trims


def test_memory_that_a_disowned_step_reads_stays_guarded_under_a_new_name():
    store = SpillingStore(Outbox(), 4 * BLOCK_BYTES, None)
    source = store.put(key(0), np.ones((10, 10)))
    source.exposed = True
    twin = store.put(key(1), source.block)
    twin.share(source)
    store.discard(key(0))
    assert twin.shared
