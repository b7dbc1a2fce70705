"""Failures that a sweep once found.

A fixed seed stops reaching its fault as soon as a tiling or a message changes, and then passes for
no reason. So each test looks for a seed that does reach the fault, and fails if there is none.
"""

import pytest

import madlinq as ml
from madlinq import sim
from madlinq.scheduler import demand, placement
from madlinq.scheduler.frontier import Placement
from madlinq.sim import faults
from madlinq.sim.invariants.memory import Memory
from madlinq.sim.sweep import SweepCase, run_seed


def first_seed(reaches, seeds=200):
    for seed in range(seeds):
        if reaches(seed):
            return seed
    pytest.fail(f"none of {seeds} seeds reaches the fault any more")


def test_a_source_is_made_for_a_reader_on_a_node_that_is_leaving(monkeypatch):
    case = SweepCase("matmul", uploaded=True, pipelined=False, tight=True, nodes=2, threads=1)
    examine, pulled = placement.examine, []

    def watched(state, stage, vertex):
        examine(state, stage, vertex)
        claim = stage.round and stage.round.pulls.get((stage, vertex))
        if claim and isinstance(claim.owner, Placement) and not claim.owner.node.working:
            pulled.append(claim)

    def reaches(seed):
        run_seed(seed, case, sim.Faults(leaves=1, crashes=seed % 2))
        return pulled

    monkeypatch.setattr(placement, "examine", watched)
    first_seed(reaches)


def test_a_drawn_mix_never_spoils_one_step_three_times(monkeypatch):
    case = SweepCase("factor", uploaded=True, pipelined=False, tight=False, nodes=3, threads=2)
    mix = sim.Faults(corruptions=3)

    def spoilt(seed):
        return [fault.kind for fault in faults.spread(mix, seed, 100)].count("kernel_corruption")

    with monkeypatch.context() as unmended:
        unmended.setattr(faults, "_INSTEAD_OF_A_THIRD", {})
        thrice = [seed for seed in range(200) if spoilt(seed) == 3]
    assert {spoilt(seed) for seed in thrice} == {2}
    first_seed(lambda seed: seed in thrice and run_seed(seed, case, mix).report.faults)


def test_a_full_block_of_a_sparse_matrix_may_outgrow_its_guessed_size(monkeypatch):
    def drawn(seed):
        return ml.random((1, 2), seed=seed, density=0.2, tile=2)

    x = drawn(first_seed(lambda seed: drawn(seed).compute().nnz == 2))
    assert sim.run(x, 1, threads=1, memory=15).result.nnz == 2
    never = property(lambda self: False, lambda self, guessing: None)
    monkeypatch.setattr(Memory, "_guessing", never, raising=False)
    with pytest.raises(sim.SimulationError, match=r"^memory limit: .* to 16 bytes"):
        sim.run(x, 1, threads=1, memory=15)


def test_a_stage_whose_block_comes_back_with_its_node_is_no_longer_wanted(monkeypatch):
    settle, returned = demand._settle, []

    def watched(state, tile):
        unknown = tile.stage.wanted and tile.stage not in state.unreviewed and not tile.missing
        settle(state, tile)
        if unknown and tile.out and tile.stage.blankets and not tile.missing:
            returned.append(tile)

    def reaches(seed):
        A = ml.random((2, 2), seed=0)
        x = square = A @ A
        for _ in range(20):  # So many that the last is not yet expanded.
            x = x @ A
        cut = sim.Fault("broken_connection", event=170 + 7 * seed, target="all", peer="scheduler")
        sim.run(x @ square, 2, seed, cut, threads=1)
        return returned

    monkeypatch.setattr(demand, "_settle", watched)
    first_seed(reaches)
