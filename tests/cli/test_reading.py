from pathlib import Path

import numpy as np
import pandas as pd
import pytest


def test_commands_say_how_they_read_a_file(madlinq):
    Path("e.csv").write_text("Our links\n\nweight;from;to\n5;a;b\n1;a;c\n")
    assert madlinq("pagerank", "e.csv").output.splitlines()[0] == (
        "read            e.csv: divided by ';', 1 title line(s), header in line 3, "
        "sources from 'from', targets from 'to', weights from 'weight'"
    )
    Path("a.txt").write_text("x 2 0\ny 0 1\n")
    np.save("b.npy", np.ones(2))
    assert madlinq("solve", "a.txt", "b.npy").output.splitlines()[:2] == [
        "read            a.txt: divided by spaces, no header, "
        "labels from field 1, numbers from field 2 and field 3",
        "read            b.npy: a matrix, 2, float64",
    ]


@pytest.mark.parametrize("name", ["e.csv", "e.npy"])
def test_pagerank_follows_the_weights_that_a_file_declares(madlinq, name):
    Path("e.csv").write_text("source,target,weight\n0,1,3\n0,2,1\n1,0,1\n2,0,1\n")
    np.save("e.npy", [[0, 3, 1], [1, 0, 0], [1, 0, 0]])
    for options, share in (((), 0.75), (("--unweighted",), 0.5)):
        assert madlinq("pagerank", name, "-o", "out.csv", *options).exit_code == 0
        score = pd.read_csv("out.csv", index_col=0)["score"]
        assert score[1] == pytest.approx(0.05 + 0.85 * share * score[0])


@pytest.mark.parametrize("gaps", [3, 15])
@pytest.mark.parametrize("labelled", [True, False])
def test_a_pivot_table_with_gaps_is_no_list(madlinq, gaps, labelled):
    rng = np.random.default_rng(0)
    stars = rng.integers(3, 6, (8, 5)).astype(object)
    stars[:, 3:].flat[rng.permutation(16)[:gaps]] = "NA"
    table = pd.DataFrame(stars).add_prefix("film").add_prefix("user", axis=0)
    table.to_csv("r.csv", index=labelled, header=labelled)
    run = madlinq("recommend", "r.csv")
    assert run.exit_code == 2 and "whole matrix" in run.output
