"""Slices of random data flows, judged by running the steps."""

from hypothesis import given
from hypothesis import strategies as st

from madlinq import fgp


@st.composite
def flows(draw):
    inputs = slots = draw(st.integers(1, 4))
    reads, writes = [], []
    for _ in range(draw(st.integers(1, 7))):
        reads.append(tuple(draw(st.lists(st.integers(0, slots - 1), max_size=3))))
        writes.append(tuple(range(slots, slots + draw(st.integers(1, 2)))))
        slots += len(writes[-1])
    results = draw(st.lists(st.integers(inputs, slots - 1), min_size=1, unique=True))
    return fgp.Flow(inputs, tuple(reads), tuple(writes), tuple(results))


def run(flow, steps, values):
    """A value spells out how it was computed. A step that lacks an input makes nothing."""
    values = dict(values)
    for step in steps:
        if all(slot in values for slot in flow.reads[step]):
            arguments = tuple(values[slot] for slot in flow.reads[step])
            values.update({slot: (slot, arguments) for slot in flow.writes[step]})
    return values


def run_all(flow, spoilt=0):
    inputs = {slot: spoilt >> slot & 1 for slot in range(flow.inputs)}
    return run(flow, range(len(flow.reads)), inputs)


@given(flows(), st.data())
def test_a_backward_slice_suffices_and_has_nothing_to_spare(flow, data):
    truth = run_all(flow)
    future = data.draw(st.integers(0, (1 << len(flow.results)) - 1))
    partials = data.draw(st.sets(st.sampled_from(sorted(truth)[flow.inputs :])))
    steps, inputs = fgp.backward_slice(flow, future, partials)

    def suffices(steps, inputs):
        values = run(flow, steps, {slot: truth[slot] for slot in [*fgp.members(inputs), *partials]})
        wanted = [flow.results[block] for block in fgp.members(future)]
        return all(values.get(slot) == truth[slot] for slot in wanted)

    assert suffices(steps, inputs)
    assert not any(suffices([s for s in steps if s != left_out], inputs) for left_out in steps)
    assert not any(suffices(steps, inputs & ~(1 << slot)) for slot in fgp.members(inputs))
    assert fgp.dep(flow, future, partials) == inputs


@given(flows(), st.data())
def test_a_forward_slice_is_the_outputs_that_a_bad_input_changes(flow, data):
    condemned = data.draw(st.integers(0, (1 << flow.inputs) - 1))
    good, bad = run_all(flow), run_all(flow, condemned)
    changed = [block for block, slot in enumerate(flow.results) if good[slot] != bad[slot]]
    assert fgp.members(fgp.forward_slice(flow, condemned)) == changed


def test_an_input_that_is_folded_into_a_partial_result_is_needed_no_more():
    total = fgp.Flow(3, reads=((0, 1), (3, 2)), writes=((3,), (4,)), results=(4,))
    assert fgp.dep(total, 1) == 0b111
    assert fgp.dep(total, 1, partials={3}) == 0b100
