import pytest

from madlinq.net.core import Dial, Outbox, Send
from madlinq.net.fetcher import DEADLINE_TICKS, Fetcher
from madlinq.net.messages import Push, Unreachable

MB = 1 << 20


def key(tile, generation=0):
    return 1, tile, 0, generation


class Rig:
    def __init__(self):
        self.room_bytes = 100 * MB
        self.outbox = Outbox()
        self.fetcher = Fetcher(self.outbox, self.outbox.dial, self._reserve, self._unreserve)
        self.links = {}

    def _reserve(self, wanted):
        fits = wanted.nbytes <= self.room_bytes
        self.room_bytes -= fits * wanted.nbytes
        return fits

    def _unreserve(self, nbytes):
        self.room_bytes += nbytes

    def want(self, tile, source="a", rank=None, nbytes=MB):
        self.fetcher.want(key(tile), ((1, tile if rank is None else rank, 0.0), 0, 0), nbytes)
        self.fetcher.locate(key(tile), source)

    def asked(self):
        """The tiles that each source is newly asked for."""
        self.fetcher.pump()
        asked = {}
        for command in self.outbox.take():
            if isinstance(command, Dial):
                self.links[command.address] = command.link
            elif isinstance(command, Send):
                (source,) = (name for name, link in self.links.items() if link == command.link)
                asked[source] = [key[1] for key in command.message.keys]
        return asked

    def push(self, tile, source="a", packed="block", generation=0):
        return self.fetcher.pushed(self.links[source], Push(key(tile, generation), packed, None))


@pytest.fixture
def rig():
    return Rig()


def test_blocks_are_asked_for_in_order_of_preference(rig):
    for tile in (3, 1, 2):
        rig.want(tile)
    rig.want(3, rank=0)
    assert rig.asked() == {"a": [3, 1, 2]}
    assert rig.asked() == {}


def test_nothing_is_asked_for_without_credit_and_the_most_urgent_gets_it(rig):
    rig.room_bytes = MB
    rig.want(2, "a")
    rig.want(1, "b")
    assert rig.asked() == {"b": [1]}
    assert rig.push(1, "b")
    assert rig.asked() == {"a": [2]}


def test_a_slow_holder_does_not_take_all_the_credit(rig):
    for tile in range(5):
        rig.want(tile, "a", nbytes=8 * MB)
    rig.want(9, "b")
    assert rig.asked() == {"a": [0, 1], "b": [9]}
    rig.push(0)
    assert rig.asked() == {"a": [2]}


def test_only_the_block_that_is_still_wanted_is_taken(rig):
    rig.want(1)
    rig.want(2)
    rig.asked()
    rig.fetcher.cancel(key(2))
    assert not rig.push(1, generation=5)
    assert not rig.push(2)
    assert rig.push(1)
    assert not rig.push(1)
    assert (rig.room_bytes, rig.fetcher.asked_bytes) == (100 * MB, 0)


@pytest.mark.parametrize("mishap", ["miss", "closed", "departed"])
def test_another_holder_is_asked_when_the_first_fails(rig, mishap):
    rig.want(1, "a")
    rig.asked()
    if mishap == "miss":
        assert not rig.push(1, packed=None)
    elif mishap == "closed":
        rig.fetcher.closed(rig.links["a"])
    else:
        rig.fetcher.departed("a")
    assert (rig.asked(), rig.room_bytes) == ({}, 100 * MB)
    rig.fetcher.locate(key(1), "b")
    assert rig.asked() == {"b": [1]}
    assert rig.push(1, "b")


def test_a_broken_link_is_dialled_again_at_the_next_tick(rig):
    rig.want(1)
    rig.asked()
    rig.fetcher.closed(rig.links["a"])
    assert rig.asked() == {}
    rig.fetcher.tick()
    assert rig.asked() == {"a": [1]}


def test_a_silent_holder_misses_its_deadline_and_a_slow_one_does_not(rig):
    rig.want(1, "silent")
    rig.want(2, "slow")
    rig.asked()
    complaints = []
    for _ in range(DEADLINE_TICKS + 1):
        assert not complaints
        rig.fetcher.heard(rig.links["slow"])
        complaints = rig.fetcher.tick()
    assert complaints == [Unreachable("silent", (key(1),))]
    assert rig.room_bytes == 99 * MB


def test_a_client_is_asked_only_on_the_link_that_it_offers(rig):
    rig.want(1, "client:x")
    assert (rig.asked(), rig.links) == ({}, {})
    rig.links["client:x"] = -1
    rig.fetcher.offered(-1, "client:x")
    assert rig.asked() == {"client:x": [1]}
