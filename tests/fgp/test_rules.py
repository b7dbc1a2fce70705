"""The rules on bit masks, against the same statements on Python's sets."""

from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from madlinq import fgp

sets = st.sets(st.integers(0, 6) | st.integers(62, 66))


def mask(blocks):
    return sum(1 << block for block in blocks)


@given(sets)
def test_members_are_listed_in_order(blocks):
    assert fgp.members(mask(blocks)) == sorted(blocks)


@given(sets, sets)
def test_need_is_what_is_read_and_not_here(dep, here):
    assert fgp.need(mask(dep), mask(here)) == mask(dep - here)


@given(st.lists(sets, max_size=3), sets, sets)
def test_future_is_what_is_needed_and_nowhere(needs, all_, out):
    wanted = fgp.children_need(map(mask, needs))
    assert fgp.future(wanted, mask(all_), mask(out)) == mask((set().union(*needs) & all_) - out)


@given(sets, sets)
def test_all_that_is_not_needed_may_be_freed_or_overwritten(held, needed):
    assert fgp.freeable(mask(held), mask(needed)) == mask(held - needed)
    needs = Counter([mask(held), mask(needed)])
    assert fgp.overwritable(mask(held), needs) == mask(held - needed)


def test_only_the_current_generation_counts():
    assert [fgp.accepts(generation, 2) for generation in (1, 2, 3)] == [False, True, False]
