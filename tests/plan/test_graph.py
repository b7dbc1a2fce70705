import itertools
import pickle

import numpy as np
import pytest

import madlinq as ml
from madlinq.plan.tokenize import token


def cholesky(n, tile, block=None):
    return ml.linalg.cholesky(ml.ones((n, n), tile=tile, block=block))._expr.stage.body


def test_the_graph_of_a_cholesky():
    graph = cholesky(4, 1).expand()
    names = [graph.template(vertex).name for vertex in range(len(graph))]
    assert [names.count(name) for name in ("potrf", "trsm", "syrk", "gemm")] == [4, 6, 6, 4]
    assert graph.span == graph.path[0]
    for vertex in range(len(graph)):
        for tile in graph.outputs(vertex):
            readers = [other for other in range(len(graph)) if tile in graph.inputs(other)]
            assert graph.producer(tile) == vertex and list(graph.readers(tile)) == readers
            assert all(graph.path[vertex] > graph.path[reader] for reader in readers)


@pytest.mark.parametrize("in_order", [False, True])
def test_a_program_in_order_prefers_its_first_step_to_a_longer_chain(in_order):
    @ml.program(in_order=in_order)
    def chains(A):
        A[0], A[1] = np.sin(A[0]), np.sin(np.sin(A[1]))
        return A

    path = chains(ml.ones(2, tile=1))._expr.stage.body.expand().path
    assert (path[0] > path[1]) == in_order and path[1] > path[2]


def test_a_block_depends_on_just_the_blocks_that_it_needs():
    template = cholesky(3, 3, 1).expand().template(0)

    def needs(i, j):
        reads = template.plan(1 << 3 * i + j).reads
        return [divmod(block, 3) for block in range(9) if reads >> block & 1]

    assert needs(0, 0) == [(0, 0)]
    assert needs(2, 0) == [(0, 0), (2, 0)]
    assert needs(1, 1) == [(0, 0), (1, 0), (1, 1)]
    assert needs(0, 2) == []


def test_library_programs_travel_by_name():
    recipe = cholesky(4, 2)
    copy = pickle.loads(pickle.dumps(recipe))
    assert copy.program is recipe.program and len(copy.expand()) == 4


def test_a_huge_stage_is_refused_with_a_tile_size_that_would_do():
    with pytest.raises(ValueError, match=r"use tile=\d+") as caught:
        cholesky(10_000, 10)
    cholesky(10_000, int(str(caught.value).split("tile=")[1].split()[0]))


def test_a_program_that_changes_its_mind_is_caught():
    repeats = itertools.count(1)

    @ml.program
    def unsteady(A):
        for _ in range(next(repeats)):
            A[0, 0] = A[0, 0] + 1
        return A

    recipe = unsteady(ml.ones((2, 2)))._expr.stage.body
    with pytest.raises(ValueError, match="its arguments alone"):
        recipe.expand()


def test_tokens_tell_lookalikes_apart():
    values = [1, 1.0, True, "1", np.int8(1), 0.0, -0.0, (1,), [1], object(), object()]
    assert len({token(value) for value in values}) == len(values)
    assert token({"a": (1, np.add)}) == token({"a": (1, np.add)})


@pytest.mark.parametrize("make", [lambda: [0], dict, lambda: np.zeros(1), lambda: bytearray(1)])
def test_a_value_that_a_program_changes_is_taken_as_it_was_at_each_call(make):
    scale = ml.tile_op(lambda x, by: x * by[0], pure=True)

    @ml.program
    def numbered(A):
        by = make()
        for k, index in enumerate(A.indices()):
            by[0] = k
            A[index] = scale(A[index], by=by)
        return A

    assert numbered(ml.ones((2, 2), tile=1)).compute().tolist() == [[0, 1], [2, 3]]
