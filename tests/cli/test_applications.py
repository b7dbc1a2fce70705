import csv
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
import scipy.io
import scipy.sparse as sp

TRIANGLES = "a b\nb c\nc a\nc d\nd e\ne f\nf d\nf g\ng e\ng d\n"


def rows(path):
    with open(path, newline="") as file:
        return list(csv.reader(file))


def words(result):
    assert result.exit_code == 0, result.output
    read, *lines = (line.split() for line in result.stdout.splitlines())
    assert read[0] == "read"
    return lines


def test_pagerank_prints_the_best_and_writes_them_all(madlinq):
    Path("star.csv").write_text("source,target\nx,hub\ny,hub\nz,hub\nhub,x\n")
    shown = words(madlinq("pagerank", "star.csv", "--top", 2))
    assert [line[:2] for line in shown[3:5]] == [["1", "hub"], ["2", "x"]]
    assert shown[5][:3] == ["and", "2", "more:"]
    words(madlinq("pagerank", "star.csv", "--undirected", "-o", "out.parquet"))
    table = pq.read_table("out.parquet").to_pydict()
    assert table["vertex"] == ["hub", "x", "y", "z"]
    assert table["score"] == pytest.approx([71 / 148, *[77 / 444] * 3])


def test_labels_stay_text_in_a_spreadsheet_and_on_the_terminal(madlinq):
    Path("e.tsv").write_text("=1+1\t[red]x\n[red]x\t\x1b[2J\n\x1b[2J\t=1+1\n")
    result = madlinq("pagerank", "e.tsv", "--no-header")
    assert {line[1] for line in words(result)[3:]} == {"=1+1", "[red]x", r"\x1b[2J"}
    words(madlinq("pagerank", "e.tsv", "--no-header", "-o", "out.csv"))
    assert "'=1+1" in [row[0] for row in rows("out.csv")]


def test_cluster_uses_weights_where_the_file_has_them(madlinq):
    Path("plain.txt").write_text(TRIANGLES)
    shown = words(madlinq("cluster", "plain.txt"))
    assert shown[-2:] == [["0", "4", "d,", "e,", "f,", "g"], ["1", "3", "a,", "b,", "c"]]
    Path("ring.abc").write_text("a b 9\nb c 1\nc d 9\nd a 1\n")
    words(madlinq("cluster", "ring.abc", "-o", "out.csv"))
    assert rows("out.csv") == [["vertex", "cluster"], *map(list, ("a0", "b0", "c1", "d1"))]
    assert ["clusters", "1"] in words(madlinq("cluster", "ring.abc", "--unweighted"))


def test_recommend_names_users_and_items(madlinq):
    Path("r.csv").write_text("film;who;stars\nup;ann;4,5\njaws;ann;5\nup;bob;3\nbig;cy;1\n")
    words(madlinq("recommend", "r.csv", "--user", "who", "--item", "film", "-o", "out.csv"))
    header, only = rows("out.csv")
    assert (header, only[:3]) == (["user", "rank", "item", "score"], ["bob", "1", "jaws"])
    assert float(only[3]) == pytest.approx(22.5 / (22.5 + 29.25))


def test_recommend_knows_columns_by_their_names(madlinq):
    Path("r.csv").write_text("movieId,userId,time,rating\nup,ann,9,4\njaws,ann,8,5\nup,bob,7,3\n")
    words(madlinq("recommend", "r.csv", "-o", "out.csv"))
    assert rows("out.csv")[1][:3] == ["bob", "1", "jaws"]
    assert float(rows("out.csv")[1][3]) == pytest.approx(20 / (20 + 25))
    Path("r.csv").write_text("title,user,rating\nup,ann,4\njaws,ann,5\nup,bob,3\n")
    assert words(madlinq("recommend", "r.csv"))[-1][:3] == ["bob", "1", "jaws"]


@pytest.mark.parametrize("rest", ["timestamp 964982703", "Type Directed"])
def test_cluster_takes_no_time_or_kind_for_a_weight(madlinq, rest):
    name, value = rest.split()
    Path("e.csv").write_text(f"source,target,{name}\na,b,{value}\nb,c,{value}\n")
    assert words(madlinq("cluster", "e.csv"))[0][-1] == "unweighted"


def test_adjacency_lists_and_ids_that_a_spreadsheet_would_change(madlinq):
    Path("ring.txt").write_text("01 02 04\n02 01 03\n03 02 04\n04 03 01\n")
    for command in ("pagerank", "cluster"):
        assert "--adjacency or --no-adjacency" in madlinq(command, "ring.txt").output
        shown = words(madlinq(command, "ring.txt", "--adjacency", "-o", "out.csv"))
        assert (shown[-1][0], shown[-1][-1]) == ("note", "01")
        assert sorted(row[0] for row in rows("out.csv")[1:]) == ["01", "02", "03", "04"]


def test_topics_of_a_matrix_with_a_list_of_terms(madlinq):
    scipy.io.mmwrite("d.mtx", sp.coo_array(np.kron(np.eye(2), [[3, 2, 3], [1, 1, 1]])))
    Path("terms.txt").write_text("bat\nwicket\nnet\nserve\n")
    given = "topics", "d.mtx", "-k", 2, "--iterations", 2, "--terms", "terms.txt"
    found = sorted(line[1:] for line in words(madlinq(*given))[-2:])
    assert found == [["bat,", "wicket"], ["net,", "serve"]]
    Path("terms.txt").write_text("bat\n")
    assert "names 1 terms, but the counts have 4" in madlinq(*given).stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["pagerank", "e.txt", "-o", "out.xlsx"], "ends in none of .csv"),
        (["cluster", "e.txt", "-I", "1"], "inflation must be above 1"),
        (["recommend", "e.txt"], "none at position 2"),
        (["recommend", "e.txt", "--user", "who", "--no-header"], "pass --header, or a position"),
        (["topics", "absent.csv"], "absent.csv"),
    ],
)
def test_bad_input_is_named(madlinq, arguments, cause):
    Path("e.txt").write_text(TRIANGLES)
    result = madlinq(*arguments)
    assert result.exit_code == 2
    assert cause in result.stderr
