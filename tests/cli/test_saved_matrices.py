"""Whole matrices, saved as pandas saves them."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import madlinq as ml

A = np.random.default_rng(0).normal(size=(5, 5))
LINKS = (A > 0).astype(int)


def test_the_advice_on_a_doubtful_header_can_be_followed(madlinq):
    pd.DataFrame(A[:, :3]).to_csv("a.csv", index=False)
    np.save("b.npy", A[0])
    np.save("c.npy", A[:3])
    expected = {
        ("svd", "a.csv"): np.linalg.svd(A[:, :3])[1],
        ("solve", "a.csv", "b.npy"): np.linalg.lstsq(A[:, :3], A[0])[0],
        ("multiply", "a.csv", "c.npy"): A[:, :3] @ A[:3],
    }
    for words, answer in expected.items():
        run = madlinq(*words, "-o", "x.npy")
        assert run.exit_code == 2 and "--no-header" in run.output
        assert madlinq(*words, "-o", "x.npy", "--header").exit_code == 0
        assert np.allclose(np.load("x.npy"), answer)


@pytest.mark.parametrize("command", ["pagerank", "cluster"])
@pytest.mark.parametrize(
    "save",
    [
        lambda: pd.DataFrame(LINKS, list("vwxyz"), list("vwxyz")).to_csv("g.csv"),
        lambda: pd.DataFrame(LINKS).to_csv("g.csv"),
        lambda: np.savetxt("g.csv", abs(A), delimiter=","),
    ],
)
def test_an_adjacency_matrix_is_not_taken_for_edges(madlinq, command, save):
    save()
    run = madlinq(command, "g.csv")
    assert run.exit_code == 2 and "whole matrix" in run.output and "--no-adjacency" in run.output


def test_edges_that_look_like_a_matrix_can_be_read(madlinq):
    rows = [[k, (k + 1) % 5, 9, 9, 9] for k in range(5)]
    np.savetxt("bare.txt", rows, fmt="%d")
    pd.DataFrame(rows, columns=["src", "dst", "a", "b", "c"]).to_csv("named.csv", index=False)
    assert madlinq("pagerank", "bare.txt").exit_code == 2
    assert "5 vertices" in madlinq("pagerank", "bare.txt", "--no-adjacency").output
    assert "5 vertices" in madlinq("pagerank", "named.csv").output


@pytest.mark.parametrize("unrated", [0, np.nan])
def test_a_pivot_table_is_not_taken_for_ratings(madlinq, unrated):
    stars = np.where(np.vstack([LINKS, 1 - LINKS]), 4.5, unrated)
    pd.DataFrame(stars).add_prefix("film").rename_axis("userId").to_csv("r.csv")
    run = madlinq("recommend", "r.csv")
    assert run.exit_code == 2 and "whole matrix" in run.output and "--item" in run.output


def test_ratings_that_look_like_a_matrix_can_be_read(madlinq):
    np.savetxt("r.txt", [[k + 3, 7 + k % 2, 4, 9, 9] for k in range(5)], fmt="%d")
    assert madlinq("recommend", "r.txt").exit_code == 2
    assert "5 users, 2 items" in madlinq("recommend", "r.txt", "--user", 0, "--item", 1).output


@pytest.mark.parametrize("options", [(), ("--user", "WHO", "--item", "Film")])
def test_the_column_that_is_left_is_found_beside_an_index(madlinq, options):
    table = pd.DataFrame({"who": [1, 2, 2], "film": [5, 5, 6], "liked": [3.5, 4, 1]})
    table.to_csv("r.csv", index_label="Unnamed: 0")
    assert "2 users, 2 items" in madlinq("recommend", "r.csv", *options).output


@pytest.mark.parametrize("entries", [[[2.0, 1], [1, 2]], [[2.0, 1], [0, 3]]])
def test_equations_and_unknowns_may_have_different_labels(madlinq, entries):
    ml.from_array(entries).with_labels(["first", "second"], ["x", "y"]).write("a.npz")
    assert madlinq("solve", "a.npz", "-o", "x.npz").exit_code == 0
    x = ml.read("x.npz")
    assert x.row_labels.tolist() == ["x", "y"] and np.allclose(x, 1 / 3)


def test_a_negative_weight_is_not_hidden_by_the_other_direction(madlinq):
    np.save("g.npy", [[0, -1.0], [0, 0]])
    run = madlinq("pagerank", "g.npy", "--weighted", "--undirected")
    assert run.exit_code == 2 and "negative weight" in run.output


def test_an_unknown_encoding_is_bad_usage(madlinq):
    np.savetxt("a.csv", A)
    run = madlinq("svd", "a.csv", "--encoding", "latin-0")
    assert run.exit_code == 2 and "--encoding takes" in run.output


@pytest.mark.parametrize("labelled", [False, True])
@pytest.mark.parametrize("name", ["r.csv", "r.parquet"])
def test_a_written_matrix_of_ratings_is_not_transposed(madlinq, name, labelled):
    R = ml.from_array(sp.csr_array([[5.0, 4, 0, 1], [4, 0, 0, 0], [0, 1, 3, 0]]))
    R = R.with_labels(list("abc"), list("wxyz")) if labelled else R
    R.write(name)
    R.write("r.npz")
    run = madlinq("recommend", name)
    assert run.exit_code == 2 and "--item 0" in run.output and "--user 0" in run.output
    listed, whole = madlinq("recommend", name, "--item", 0), madlinq("recommend", "r.npz")
    assert listed.output.splitlines()[1:] == whole.output.splitlines()[1:]
    assert "3 users, 4 items" in madlinq("recommend", name, "--user", 0).output


def test_a_narrow_matrix_with_labels_is_not_taken_for_ratings(madlinq):
    ml.from_array([[5, 4, 1], [4, 2, 3]]).with_labels(["up", "jaws"], list("xyz")).write("r.csv")
    run = madlinq("recommend", "r.csv")
    assert run.exit_code == 2 and "whole matrix" in run.output


@pytest.mark.parametrize(("command", "option"), [("recommend", "--user"), ("topics", "--document")])
def test_a_column_is_not_named_in_vain(madlinq, command, option):
    np.save("r.npy", abs(A))
    run = madlinq(command, "r.npy", option, 0)
    assert run.exit_code == 2 and f"{option} is for a table" in run.output


@pytest.mark.parametrize("command", ["topics", "recommend", "cluster", "pagerank --weighted"])
def test_complex_entries_are_bad_input(madlinq, command):
    np.save("z.npy", np.eye(3) + 1j)
    run = madlinq(*command.split(), "z.npy")
    assert run.exit_code == 2 and "must be real" in run.output


def test_only_raw_counts_may_be_negative(madlinq):
    np.save("d.npy", [[3, 0], [-0.5, 0], [0, 2]])
    run = madlinq("topics", "d.npy", "-k", 2)
    assert run.exit_code == 2 and "negative count" in run.output
    assert madlinq("topics", "d.npy", "-k", 2, "--raw", "--iterations", 2).exit_code == 0
