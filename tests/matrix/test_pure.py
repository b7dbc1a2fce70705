"""``pure=`` decides how an operation or a program is run, and the module that it is in does not."""

import importlib
import inspect
import pickle
import sys

import numpy as np
import pytest

import madlinq as ml
from madlinq.ops import StepCheck, TileType, blocks
from madlinq.plan.stage import lineage
from madlinq.plan.tokenize import LIBRARY
from tests.accuracy import positive_definite
from tests.strategies import assert_same

X = np.arange(30.0).reshape(5, 6) - 9

SCALE = """
import madlinq as ml

def factor():
    return {helper}

@ml.tile_op(pure=True, blockwise="elements")
def scale(x):
    return x * {kernel} * factor()

@ml.program(pure=True, out=lambda A: A)
def scaled(A):
    for index in A.indices():
        A[index] = scale(A[index])
    return A
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Import some source as a module of the user's."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def load(name, source):
        (tmp_path / f"{name}.py").write_text(source)
        importlib.invalidate_caches()
        old = sys.modules.get(name)
        return importlib.reload(old) if old else importlib.import_module(name)

    yield load
    for path in tmp_path.glob("*.py"):
        sys.modules.pop(path.stem, None)
        for key in [key for key in LIBRARY if key.startswith(f"{path.stem}:")]:
            del LIBRARY[key]


def plan(A):
    """What the engine goes by, for each stage and each vertex."""
    found = []
    for stage in lineage([A._expr], lambda _: False):
        if hasattr(stage.body, "program"):
            graph, program = stage.body.expand(), stage.body.program
            found.append((stage.name, stage.layouts, program.pure, bool(program.token)))
            for template in map(graph.template, range(len(graph))):
                op = template.call.op
                found.append((op.name, op.predictable, op.overwrites, op.repeat, bool(op.token)))
    return found


def test_a_copy_of_a_library_routine_has_the_same_plan(load):
    source = inspect.getsource(importlib.import_module("madlinq.linalg.cholesky"))
    kernels = importlib.import_module("madlinq.ops.dense.cholesky")
    mine = load("my_cholesky", source)
    my_kernels = load("my_potrf", inspect.getsource(kernels))
    a = positive_definite(np.random.default_rng(0), 9, float)
    A = ml.from_array(a, tile=4, block=2)
    assert plan(mine.cholesky(A)) == plan(ml.linalg.cholesky(A))
    assert mine.cholesky(A)._expr.stage.id == mine.cholesky(A)._expr.stage.id
    assert_same(mine.cholesky(A), ml.linalg.cholesky(A).compute())
    ours, theirs = (ml.program(module.factor, pure=True)(A) for module in (kernels, my_kernels))
    assert my_kernels.factor_block is not kernels.factor_block and plan(ours) == plan(theirs)
    assert_same(ours, theirs.compute())


def test_an_edit_in_a_notebook_is_never_stale():
    notebook, A = {"__name__": "__main__"}, ml.ones(2).persist()
    cells = [SCALE.format(helper=1, kernel=2), SCALE.format(helper=1, kernel=3)]
    kept = []
    for cell in (*cells, "def factor(): return 5"):
        exec(cell, notebook)
        kept += [notebook["scaled"](A), notebook["scaled"](A).persist(), notebook["scale"](A)]
    assert [x[0] for x in ml.compute(kept)] == [2] * 3 + [3] * 3 + [15] * 3


def test_an_edit_of_a_module_is_never_stale(load):
    A, kept = ml.ones(2).persist(), []
    for helper, kernel in (1, 2), (1, 3), (5, 3):
        module = load("my_scale", SCALE.format(helper=helper, kernel=kernel))
        kept.append(module.scaled(A).persist())
        assert bool(module.scale.token) == (len(kept) == 1)
    assert [x[0] for x in ml.compute(kept)] == [2, 3, 15]


def test_a_process_with_another_version_of_a_module_says_so(load):
    op = load("my_version", SCALE.format(helper=1, kernel=2)).scale
    sent, version = pickle.dumps(op), op.token.split(":")[1].encode()
    assert pickle.loads(sent) is op
    with pytest.raises(ImportError, match="another version of my_version"):
        pickle.loads(sent.replace(version, b"0" * len(version)))


def test_there_is_one_tile_op():
    assert ml.tile_op is ml.ops.tile_op


@pytest.mark.parametrize("pure", [False, True])
@pytest.mark.parametrize("typed", [False, True])
def test_every_keyword_works_with_or_without_pure(pure, typed):
    def test(results, x, y, by, origin, seed):
        return bool(np.array_equal(results[0], y + by * x))

    def out(x, y, by):
        return [y.fresh(), TileType(y.rows, y.cols, int)] if typed else [y.shape, y.shape]

    @ml.tile_op(
        pure=pure,
        name="axpy",
        out=out,
        dtype=None if typed else (float, int),
        like=1,
        blockwise="elements",
        overwrites=(1,),
        flops=lambda x, y, by: 2 * y.size,
        check=StepCheck(test),
    )
    def op(x, y, by, origin):
        y = blocks.own(y)
        y += by * x
        return y, origin[1] + np.indices(y.shape)[1]

    @ml.program
    def each(A, B, call):
        places = ml.Tiles.zeros(B, int)
        for index in B.indices():
            B[index], places[index] = call(A[index], B[index])
        return B, places

    A, B = ml.ones(X.shape, tile=4, block=2), ml.from_array(X, tile=4, block=2).persist()
    for made in (
        op(A, B, 2),
        each(A, B, lambda x, y: op(x, y, by=2)),
        each(A, B, lambda x, y: op(x, y, 2)),
        each(A, B, lambda x, y: op(x, y=y, by=2)),
    ):
        total, places = ml.compute(made, check="all")
        assert np.array_equal(total, X + 2) and np.array_equal(places, np.indices(X.shape)[1])
    assert_same(B, X)
    assert op(np.ones((1, 1)), np.ones((1, 1)), 2, (0, 0))[0] == 3
