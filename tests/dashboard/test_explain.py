"""Explanations against what then happens, and what notebooks show."""

import sys
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pytest
import scipy.sparse

import madlinq as ml
from tests.cluster.rig import Gate, N, hold, source

MARKUP = "<img src=x>&"
R = ml.random((N, N), seed=0, tile=32, block=16)
PLANS = {
    "cholesky": lambda: ml.linalg.cholesky(source("generated", 32, 16)),
    "solve": lambda: ml.linalg.solve(source("uploaded", 32, 32), ml.ones(N)),
    "product": lambda: R @ (R + 1),
    "corner": lambda: (R @ R)[:32, :32],
    "empty": lambda: ml.ones((0, 3)),
}


@pytest.mark.parametrize("name", PLANS)
def test_the_counts_are_those_of_the_run_and_memory_is_near(name):
    x = PLANS[name]()
    told = x.explain(check=0)
    with ml.Client(threads=1) as client:
        job = client.submit(x, persist=True, check=0)
        job.result()
    assert (told.vertices, told.steps) == (job.report.vertices, job.report.steps)
    assert job.report.peak_memory / 2 <= told.peak_memory <= 2 * job.report.peak_memory
    assert told.complete and "peak memory" in str(told)


def test_flops_and_checks_of_a_matrix_too_large_to_run():
    n = 200_000
    L = ml.linalg.cholesky(ml.random((n, n), tile=20_000, block=10_000))
    told = L.explain()
    assert told.flops == pytest.approx(n**3 / 3, rel=0.01)
    assert told.peak_memory == pytest.approx(8 * n**2 / 2, rel=0.2)
    assert (told.stages[-1].name, told.stages[-1].check) == ("cholesky", "whole stage")
    assert {stage.check for stage in L.explain(check=0).stages} == {"none"}
    with pytest.raises(TypeError, match="no option"):
        L.explain(cheque=0)


def test_nothing_runs_and_what_is_unknown_is_said():
    A = ml.from_function(lambda i, j: 1 / 0, (4, 4), dtype=float)
    S = ml.from_array(scipy.sparse.eye_array(4))
    for x in (ml.linalg.cg(A, ml.ones(4)), S @ A):
        told = x.explain()
        assert not told.complete and told.stages[-1].flops is None and "at least" in str(told)


def boxes(explanation):
    return [text.text for text in ElementTree.fromstring(explanation.svg).findall("{*}text")]


def test_a_small_program_is_drawn_by_vertex_and_a_large_one_by_stage():
    small = ml.linalg.cholesky(ml.random((4, 4), tile=2)).explain()
    assert boxes(small) == ["potrf 0,0", "trsm 1,0", "syrk 1,1", "potrf 1,1"]
    assert small.svg.count("M") == 3 and small.svg in small._repr_html_()
    large = ml.linalg.cholesky(ml.random((40, 40), tile=2)).explain()
    assert boxes(large) == [f"{stage.name} {n}" for n, stage in enumerate(large.stages, 1)]


def test_names_and_labels_stay_text():
    def program(A):
        A[0, 0] = A[0, 0] @ A[0, 0]
        return A

    program.__name__ = MARKUP + "\x1b"
    told = ml.program(program)(ml.eye(2)).explain()
    labelled = ml.eye(2).with_labels([MARKUP, "b"], ["a", "b"])
    for html in (told._repr_html_(), labelled._repr_html_()):
        assert "<img" not in html and "&lt;img src=x&gt;&amp;" in html
    assert "\x1b" not in str(told)


def test_a_description_of_a_method_stays_text():
    @ml.iterative(out=(2, 2), dtype=float, preview=lambda A: (ml.keep(A), MARKUP + "\x1b"))
    def same(A):
        return (yield ml.keep(A))

    told = same(ml.eye(2)).explain()
    assert "<img" not in told._repr_html_() and "&lt;img src=x&gt;&amp;" in told._repr_html_()
    assert "\x1b" not in str(told)


def test_a_matrix_draws_its_tiling_in_bounded_space():
    html = ml.linalg.cholesky(ml.random((3000, 3000), tile=1000, block=500))._repr_html_()
    assert all(fact in html for fact in ("3,000 × 3,000", "72 MB", "3 × 3 of 1,000", "500 × 500"))
    assert (html.count("<rect"), html.count('opacity=".18"')) == (9, 3)
    assert len(ml.ones((10**6, 10**6), tile=1000)._repr_html_()) < 50_000
    for x in (ml.ones(5), ml.ones(5).sum(), ml.ones((0, 2)), ml.eye(3, sparse=True)):
        assert str(np.dtype(float)) in x._repr_html_()


def test_a_notebook_gets_one_bar_that_ends_full(client, monkeypatch, tmp_path):
    shown = []
    with Gate(tmp_path / "gate") as gate:

        def display(content, **options):
            shown.append(content["text/html"])
            gate.open()
            return SimpleNamespace(update=display)

        shell = SimpleNamespace(get_ipython=lambda: SimpleNamespace(kernel=1), display=display)
        for name in ("ipykernel", "IPython", "IPython.display"):
            monkeypatch.setitem(sys.modules, name, shell)
        hold(ml.ones((2, 2)), gate.path).compute(name=MARKUP)
    assert ['aria-valuenow="100"' in html for html in (shown[0], shown[-1])] == [False, True]
    assert "<img" not in shown[-1]


@pytest.mark.soak
def test_in_a_real_kernel():
    from jupyter_client.manager import run_kernel

    cell = (
        "import time, madlinq as ml\n"
        "A = ml.tile_op(lambda x: time.sleep(1) or x + 1, dtype=float)(ml.ones((2, 2)))\n"
        "A.compute(check=0)\ndisplay(A.explain())\nA"
    )
    messages = []
    with run_kernel() as kernel:
        reply = kernel.execute_interactive(cell, output_hook=messages.append, timeout=60)
    assert reply["content"]["status"] == "ok"
    assert not [each for each in messages if each["msg_type"] == "stream"]
    *_, bar, told, matrix = (m["content"]["data"] for m in messages if "data" in m["content"])
    assert 'aria-valuenow="100"' in bar["text/html"]
    assert "<table" in told["text/html"] and "<svg" in matrix["text/html"]
