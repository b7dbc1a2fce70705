"""A persisted matrix keeps its value, through damage and loss, or the job that reads it fails."""

import numpy as np
import pytest
import scipy.sparse

import madlinq as ml
from madlinq.client import checkpoint_policy
from madlinq.client.stand_ins import stand_in
from madlinq.matrix.iteration import iterative, keep
from madlinq.ops import blocks
from madlinq.plan.stage import Expr, Phase
from tests.scheduler.test_many_jobs import World, counted, noisy, ones
from tests.sharing import Log

a = np.arange(64.0).reshape(8, 8) % 5 + 1
square = a @ a


def product(sparse=False):
    A = ml.from_array(scipy.sparse.csr_array(a) if sparse else a, tile=4, block=2)
    return A @ A


def entries_of(world, kept):
    stores = [machine.core.store for machine in world.cluster.machines.values()]
    found = [entry for store in stores for entry in store.entries.values()]
    return [entry for entry in found if entry.key[0] == kept._expr.stage.id]


def spoil(entry):
    blocks.buffers(entry.block)[0].reshape(-1).view(np.uint8)[6] ^= 8


def spoil_each_copy(world, kept):
    copies = [entry for entry in entries_of(world, kept) if entry.block is not None]
    for entry in [entry for entry in copies if entry.key == copies[0].key]:
        spoil(entry)


def run(world, x, **options):
    """The result, and what caught each fault."""
    job = world.submit(x, **options)
    return blocks.dense(world.result(job)), {fault.caught_by for fault in job.report.faults}


def kill_every_node(world):
    for name in list(world.cluster.machines):
        world.fault("crash", target=name, restart=True, silent=False, duration_s=1)
    world.wait(5)


def restart_scheduler(world):
    world.fault("scheduler_restart", silent=False, duration_s=1)
    world.wait(6)


@pytest.mark.parametrize("check", [0, 0.05, "all"])
@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("use", [lambda P: P, lambda P: P @ P], ids=["itself", "product"])
def test_a_damaged_block_is_made_again(check, sparse, use):
    world = World()
    kept = world.run(product(sparse), copies=1, check=0)
    world.run(use(kept), check=0)
    spoil_each_copy(world, kept)
    result, caught = run(world, use(kept), check=check)
    assert (result == use(square)).all() and caught == {"memory"}


def test_a_good_copy_repairs_a_bad_one():
    world, calls = World(), Log()
    kept = world.run(counted(calls), copies=2, check=0)
    calls.clear()
    for entry in next(iter(world.cluster.machines.values())).core.store.entries.values():
        spoil(entry)
    result, caught = run(world, kept @ kept, check=0)
    assert (result == 32).all() and caught == {"memory"} and not calls


def test_hashes_outlive_the_scheduler():
    world = World()
    kept = world.run(product(), copies=1, check=0)
    for _ in range(3):
        world.run(kept @ kept)
    restart_scheduler(world)
    spoil_each_copy(world, kept)
    assert (run(world, kept @ kept, check=0)[0] == square @ square).all()


def test_damage_is_not_handed_over_and_the_next_job_reports_it():
    world = World(nodes=1)
    kept = world.run(product(), copies=1, check=0)
    spoil_each_copy(world, kept)
    world.fault("join")
    world.wait(1)
    world.cluster.machines["node-1"].leave()
    world.wait(30)
    result, caught = run(world, kept, check=0)
    assert (result == square).all() and caught == {"memory"}


def test_damage_is_not_spilled():
    world = World(nodes=1, memory=800)
    kept = world.run(product(), copies=1, check=0)
    spoil(next(e for e in entries_of(world, kept) if e.block is not None and not e.spilled))
    _, caught = run(world, ones() @ ones() @ ones(), check=0)
    assert caught == {"memory"} and (run(world, kept + 0)[0] == square).all()


def test_a_repair_does_not_build_on_damage():
    world = World(nodes=1)
    first = world.run(product(), copies=1, check=0)
    second = world.run(first + 1, copies=1, check=0)
    for entry in entries_of(world, first) + entries_of(world, second)[:1]:
        spoil(entry)
    assert (run(world, second, check=0)[0] == square + 1).all()


@pytest.mark.parametrize("share", [0.1, 0.5, 0.9])
def test_blocks_that_another_job_began_get_hashes_too(share):
    world, P = World(), product()
    job = world.submit(P @ P, check=0)
    world.wait(100, lambda: job.share > share / 2)
    kept = world.run(P, copies=2, check=0)
    world.result(job)
    assert all(entry.digest == blocks.digest(entry.block) for entry in entries_of(world, kept))


def test_an_iterate_is_protected():
    world = World()

    @iterative(out=lambda A: A, pure=True)
    def cube(A):
        x = yield keep(A @ A, copies=1)
        spoil_each_copy(world, x)
        return x @ A

    result, caught = run(world, cube(ml.from_array(a, tile=4, block=2)), check=0)
    assert (result == square @ a).all() and caught == {"memory"}


def test_a_job_hashes_a_block_once_however_many_rounds_read_it(monkeypatch):
    world, hashed = World(nodes=1), []
    kept = world.run(ones() + 1, copies=1, check=0)

    @iterative(out=lambda A: A, pure=True)
    def often(A):
        A = yield keep(A, copies=1)
        yield A.sum()
        monkeypatch.setattr(blocks, "digest", hashed.append)
        for _ in range(3):
            yield A @ A
        return A @ A

    assert (world.run(often(kept), check=0) == 32).all() and not hashed


def test_damage_is_not_written_or_lent(tmp_path):
    pytest.importorskip("dask.array")
    with ml.Client() as client:
        kept = product().persist(check=0)
        store = client._session._cluster.actors[-1].core.store

        def written():
            kept.write(tmp_path / "P.npy", check=0)
            return np.load(tmp_path / "P.npy")

        for use in (written, lambda: kept.to_dask().compute(scheduler="sync")):
            spoil(next(e for e in store.entries.values() if e.key[0] == kept._expr.stage.id))
            with pytest.warns(RuntimeWarning, match="repaired a fault"):
                assert (use() == square).all()


@pytest.mark.parametrize("restart", [False, True])
def test_a_lost_block_that_comes_back_different_fails_each_job_that_reads_it(restart):
    world = World()
    kept = world.run(noisy(ones()) @ ones(), copies=1, check=0)
    steady = world.run(counted([]) @ ones(), copies=1, check=0)
    if restart:
        restart_scheduler(world)
    kill_every_node(world)
    for _ in range(2):
        with pytest.raises(ml.InputError, match="gave other values"):
            world.run(kept + 1)
        assert (world.run(steady) == 16).all()


def test_another_client_gives_the_same_values_or_fails():
    with ml.Client():
        kept, steady = (noisy(ones()).persist() + 1).persist(), counted([]).persist()
    with ml.Client(), pytest.warns(RuntimeWarning, match="another client"):
        assert (steady.compute() == 2).all()
        with pytest.raises(ml.InputError, match="gave other values"):
            kept.compute()


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_a_chain_that_was_cut_survives_the_loss_of_every_node(seed, sparse, monkeypatch):
    monkeypatch.setattr(checkpoint_policy, "FREE_STAGES", 6)
    world, total = World(seed), a
    kind = scipy.sparse.csr_array if sparse else np.asarray
    acc = world.run(ml.from_array(kind(a), tile=4, block=2), copies=1)
    for turn in range(9):
        job = world.submit((acc + ml.from_array(kind(a * turn), tile=4, block=2)).T, copies=1)
        if turn % 3 == seed:
            world.wait(100, lambda job=job: job.share > 0.5)
            (kill_every_node if turn < 6 else restart_scheduler)(world)
        acc, total = world.result(job), (total + a * turn).T
    kill_every_node(world)
    assert (blocks.dense(world.run(acc)) == total).all()
    assert len(world.state.stages) < 15


def borrowed(kept):
    stage = kept._expr.stage
    return kept._with(Expr(stand_in(stage.id, stage.layouts, ml.InputError, "it is gone")))


def test_a_borrower_has_lost_blocks_made_from_the_arrays_of_the_owner():
    world = World()
    kept = world.run(product(), copies=1, check=0)
    for name in list(world.cluster.machines):
        world.fault("crash", target=name, restart=True, silent=False, duration_s=1)
    assert (world.run(borrowed(kept), client=1, check=0) == square).all()


@pytest.mark.parametrize("seed", range(6))
def test_a_borrower_that_is_first_at_a_new_scheduler_does_not_cost_the_owner_its_plan(seed):
    world = World(seed)
    kept = world.run(product(), copies=1, check=0)
    held = world.run(borrowed(kept), client=1, copies=1, check=0)
    restart_scheduler(world)
    kill_every_node(world)
    assert (world.run(kept, check=0) == square).all()
    assert (world.run(held, client=1, check=0) == square).all()


def test_an_iteration_tests_its_answer_against_blocks_that_are_verified_afresh():
    world = World(nodes=1)

    @iterative(out=lambda A: A, pure=True)
    def tested(A):
        A = yield keep(A, copies=1)
        yield Phase.TRIAL
        yield A.sum()
        spoil_each_copy(world, A)
        yield Phase.PROOF
        assert (yield A.sum()) == square.sum()
        yield Phase.PASSED
        return A

    assert run(world, tested(product()))[1] == {"memory"}
