import gzip
import os

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse as sp

import madlinq as ml
from madlinq import sim
from madlinq.io import pieces, shuffle
from madlinq.io.text import fields
from tests.io.savings import as_large, dense


@pytest.mark.parametrize(
    "labels",
    [
        [-5, 0, 9, 10, 2**53 + 1, 2**63 - 1],
        [3, 2**63, 2**64 - 1],
        ["-1", "18446744073709551615"],
        ["1", "18446744073709551616"],
        ["+7", "-0", "0", "007", "0x7", "7", "7.5"],
        ["10", "9", "NA", "None", "nan", "é"],
    ],
    ids=str,
)
def test_ids_become_sorted_labels(saved, any_size, labels):
    ring = list(zip(labels, labels[1:] + labels[:1], strict=True))
    G = ml.read_edges(saved("".join(f"{a}\t{b}\n" for a, b in ring[::-1] * 2)), header=False)
    assert G.row_labels.tolist() == G.col_labels.tolist() == labels
    np.testing.assert_array_equal(dense(G), np.roll(np.eye(len(labels)), 1, axis=1))


def test_many_scattered_ids(tmp_path):
    rng = np.random.default_rng(0)
    labels = np.unique(rng.integers(-(2**63), 2**63 - 1, 5000))
    i, j = rng.permutation(len(labels)), rng.permutation(len(labels))
    pq.write_table(pa.table({"a": labels[i], "b": labels[j]}), path := tmp_path / "a.parquet")
    assert ml.read_edges(path).compute().indices[i].tolist() == j.tolist()
    with pytest.raises(ml.InputError, match=f"the id {labels[77]} is not among"):
        ml.read_edges(path, labels=np.delete(labels, 77))


def test_a_late_name_makes_every_id_text(saved, any_size):
    G = ml.read_edges(saved("1 2\n" * 30 + "2 x\n"))
    assert G.row_labels.tolist() == ["1", "2", "x"]
    assert dense(G).tolist() == [[0, 1, 0], [0, 0, 1], [0, 0, 0]]


def test_ids_that_passed_through_floats(saved, any_size):
    G = ml.read_edges(saved("9,10.0\n10,9.0\n" * 9))
    assert (G.row_labels.tolist(), dense(G).tolist()) == ([9, 10], [[0, 1], [1, 0]])


@pytest.mark.parametrize(
    ("directed", "weighted", "expected"),
    [
        (True, False, [[1, 1], [1, 0]]),
        (True, True, [[7, 3], [1, 0]]),
        (False, False, [[1, 1], [1, 0]]),
        (False, True, [[7, 4], [4, 0]]),
    ],
)
def test_repeats(saved, tmp_path, any_size, directed, weighted, expected):
    saved("0,1,5\n0,0,7\n", "part-0.csv")
    saved("0,1,-2\n1,0,1\n", "part-1.csv")
    assert dense(ml.read_edges(tmp_path / "part-*", directed, weighted)).tolist() == expected


def test_repeated_integers_must_not_overflow(saved, any_size):
    with pytest.raises(ml.InputError, match="overflow int8"):
        ml.read_entries(saved("0,1,100\n" + "1,1,0\n" * 9 + "0,1,100\n"), dtype="int8").compute()


def test_columns_by_name_and_position(saved):
    path = saved("when,Weight,Target,Source\nmay,2,b,a\njune,3,a,a\n")
    assert dense(ml.read_edges(path, weighted=True)).tolist() == [[3, 2], [0, 0]]
    assert dense(ml.read_entries(path, "source", -2, 1)).tolist() == [[3, 2]]
    assert dense(ml.read_entries(path, "when", "Source", None)).tolist() == [[1], [1]]
    with pytest.raises(ml.InputError, match="no column 'who', among 'when', 'Weight'"):
        ml.read_entries(path, "who")
    with pytest.raises(ml.InputError, match="4 columns, and so none at position 4"):
        ml.read_entries(path, 2, 3, 4)


def test_shape_and_labels_fix_the_axes(saved, any_size):
    path = saved("0 2 1.5\n" * 6 + "2 1 4\n")
    A = ml.read_entries(path, shape=(3, 4), tile=2, block=1)
    assert A.row_labels is None
    assert dense(A).tolist() == [[0, 0, 9, 0], [0, 0, 0, 0], [0, 4, 0, 0]]
    B = ml.read_entries(path, labels=([2, 7, 0], None))
    assert (B.row_labels.tolist(), dense(B).tolist()) == ([2, 7, 0], [[4, 0], [0, 0], [0, 9]])
    assert ml.read_edges(path, labels=["0", "1", "2", "x"]).shape == (4, 4)
    with pytest.raises(ml.InputError, match="line 7: the id 2 is not an index from 0 to 1"):
        ml.read_entries(path, shape=(2, 3))
    with pytest.raises(ml.InputError, match="line 7: the id 1 is not among labels="):
        ml.read_edges(path, directed=False, labels=[0, 2])
    with pytest.raises(ValueError, match="more than once"):
        ml.read_edges(path, labels=[0, 1, 2, 1])


def test_indices_past_32_bits(saved):
    A = ml.read_entries(saved(f"1 {2**32 + 5} 2.5\n0 3 1\n"), shape=(2, 2**33)).compute()
    assert (A.indices.tolist(), A.data.tolist()) == ([3, 2**32 + 5], [1, 2.5])


def test_part_files_of_any_kind(saved, tmp_path, any_size):
    saved("user,item,rating\nann,1,1\n", "out/part-1.csv")
    saved("item;user;rating\n1;bob;2,5\n", "out/part-2.csv")
    saved(gzip.compress(b"eve,2,3\n"), "out/day=2/part-3.csv.gz")
    saved("user,item,rating\n", "out/part-4.csv")
    saved("done", "out/_SUCCESS")
    pq.write_table(pa.table({"user": ["ann"], "item": [2], "rating": [4]}), tmp_path / "out/part-5")
    with pytest.raises(ml.InputError, match="no file is there"):
        ml.read_entries(tmp_path / "*.tsv")
    (tmp_path / "out/day=2").rename(tmp_path / "out/year=2")
    assert dense(ml.read_entries(tmp_path / "out")).tolist() == [[1, 4], [2.5, 0], [0, 3]]
    saved("1,2\n", "out/part-6.csv")
    with pytest.raises(ml.InputError, match=r"part-6\.csv: it has 2 columns"):
        ml.read_entries(tmp_path / "out")


@pytest.mark.parametrize("group", [2, 100])
def test_parquet(tmp_path, any_size, group):
    path = tmp_path / "a.parquet"
    columns = {
        "term": pa.array(["7", "007"] * 4).dictionary_encode(),
        "doc": pa.array([2**64 - 1, 5] * 4, pa.uint64()),
        "count": pa.array(range(8), pa.float32()),
        "gaps": [*range(6), None, 7],
        "halves": [0.5] * 8,
    }
    pq.write_table(pa.table(columns), path, row_group_size=group)
    A = ml.read_entries(path)
    assert (A.row_labels.tolist(), A.col_labels.tolist()) == (["007", "7"], [5, 2**64 - 1])
    np.testing.assert_array_equal(dense(A), np.diag(np.float32([16, 12])), strict=True)
    for wanted, cause in [
        ((0, 1, "gaps"), "row 7: the column 'gaps' has no value"),
        ((0, "gaps", 2), "row 7: an id is missing"),
        ((0, "halves", 2), "row 1: the id 0.5"),
        ((1, 2, "term"), "not a number"),
    ]:
        with pytest.raises(ml.InputError, match=rf"a\.parquet: .*{cause}"):
            ml.read_entries(path, *wanted)
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(ml.InputError, match=r"a\.parquet"):
        ml.read_entries(path)


@pytest.fixture
def large(saved, monkeypatch):
    as_large(monkeypatch, 2000)
    rng = np.random.default_rng(0)
    i, j, values = rng.integers(40, size=(3, 900))
    path = saved("".join(f"v{a:02} v{b:02} {v}\n" for a, b, v in zip(i, j, values, strict=True)))
    return path, sp.coo_array((values, (i, j))).toarray()


def test_each_byte_is_parsed_once_by_the_call_and_once_by_a_job(large, monkeypatch):
    path, expected = large
    parsed, parse = [], fields.Parser.__call__
    monkeypatch.setattr(
        fields.Parser, "__call__", lambda self, lines: parsed.append(lines) or parse(self, lines)
    )
    G = ml.read_edges(path, weighted=True, tile=16, block=8)
    np.testing.assert_array_equal(G.compute(check=0).toarray(), expected)
    assert sum(len(lines.data) for lines in parsed) == 2 * path.stat().st_size
    assert max(len(lines.data) for lines in parsed) <= 2000


@pytest.mark.parametrize("seed", range(3))
def test_lost_blocks_are_read_again(large, seed):
    path, expected = large
    G = ml.read_edges(path, weighted=True, tile=16)
    run = sim.run(G @ G, nodes=3, seed=seed, faults=sim.Faults(crashes=1), check="all")
    np.testing.assert_array_equal(run.result.toarray(), expected @ expected)


@pytest.mark.parametrize("weighted", [True, False])
def test_a_large_grid_is_dealt_in_two_rounds(large, monkeypatch, weighted):
    path, expected = large
    monkeypatch.setattr(shuffle, "_MOST_BUCKETS", 8)
    counts, dealt = [], shuffle._dealt
    monkeypatch.setattr(
        shuffle, "_dealt", lambda *given: counts.append(len(found := dealt(*given))) or found
    )
    listed = np.zeros(expected.shape)
    for line in path.read_text().splitlines():
        listed[int(line[1:3]), int(line[5:7])] = 1
    G = ml.read_edges(path, weighted=weighted, tile=(14, 11))
    np.testing.assert_array_equal(
        G.compute(check="all").toarray(), expected if weighted else listed
    )
    assert set(counts) == {3, 4}


def test_under_a_memory_limit_the_client_keeps_less(saved, monkeypatch):
    monkeypatch.setattr(pieces, "PIECE_BYTES", 1 << 16)
    path = saved("1,2\n" * 50_000)
    kept = ml.read_edges(path)
    with ml.Client(threads=1, memory="4MB"):
        left = ml.read_edges(path)
    os.utime(path, ns=(0, 0))
    assert kept.sum().item() == 1
    with pytest.raises(ml.InputError, match="it has changed"):
        left.compute()


def test_a_large_file_must_not_change(large):
    path, _ = large
    G = ml.read_edges(path)
    os.utime(path, ns=(0, 0))
    with pytest.raises(ml.InputError, match=r"a\.csv: it has changed"):
        G.compute()


def test_on_node_processes(large, tmp_path):
    path, expected = large
    with ml.Client(nodes=2, threads=1):
        ml.read_edges(path, weighted=True, tile=16).write(tmp_path / "b.csv.gz")
        np.testing.assert_array_equal(dense(ml.read(tmp_path / "b.csv.gz", tile=16)), expected)


def test_public_files(shared_data):
    for name, vertices, arcs in [
        ("snap/wiki-Vote.txt", 7115, 103689),
        ("snap/ca-GrQc.txt", 5242, 28980),
        ("snap/email-Eu-core.txt", 1005, 25571),
        ("mcl/cathat.abc", 6, 7),
        ("mcl/football.abc", 115, 613),
        ("mcl/collins2007.abc", 1622, 9074),
        ("graphalytics/example-directed.e", 10, 17),
        ("graphalytics/example-directed-input", 10, 17),
        ("graphalytics/bfs-dir-input", 10, 17),
        ("graphalytics/pr-dir-input", 50, 246),
    ]:
        if adjacency := name.endswith("input"):
            with pytest.raises(ml.InputError, match="adjacency=True"):
                ml.read_edges(shared_data / name)
        G = ml.read_edges(shared_data / name, adjacency=adjacency)
        assert (G.shape, G.sum().item()) == ((vertices, vertices), arcs), name
    R = ml.read_entries(shared_data / "ratings/ml-latest-small/ratings.csv").compute()
    assert (R.shape, R.nnz, round(R.data.mean(), 6)) == ((610, 9724), 100836, 3.501557)
    assert ml.read(shared_data / "text/bbcsport.mtx").compute().nnz == 85576


def test_numpy_integers_count_columns_as_other_integers_do(saved):
    path = saved(",a,b,c\n0,5,6,7\n1,6,7,8\n")
    R = ml.read_entries(path, *np.arange(3))
    assert (R.row_labels.tolist(), dense(R).tolist()) == ([5, 6], [[7, 0], [0, 8]])
    G = ml.read_edges(path, source=np.int64(0), target=np.int64(1))
    assert G.row_labels.tolist() == [5, 6, 7]


@pytest.mark.parametrize("column", [None, 1.0])
def test_a_column_is_a_name_or_a_position(saved, column):
    with pytest.raises(TypeError, match="row= takes a column's name or position"):
        ml.read_entries(saved("1,2,3\n4,5,6\n"), row=column)


def test_a_loop_counts_once_though_one_end_is_spelled_as_a_float(saved, any_size):
    G = ml.read_edges(saved("1,1.0,5\n2,1.0,3\n"), directed=False, weighted=True)
    assert dense(G).tolist() == [[5, 3], [3, 0]]


def test_linked_directories_are_read_and_count_once(saved, tmp_path):
    saved("1,1,1\n", "table/a.csv")
    saved("2,2,2\n", "elsewhere/b.csv")
    for name, target in (("b", "elsewhere"), ("latest", "elsewhere"), ("self", "table")):
        (tmp_path / "table" / name).symlink_to(tmp_path / target)
    assert dense(ml.read_entries(tmp_path / "table")).tolist() == [[1, 0], [0, 2]]


def test_a_pattern_takes_directories_that_are_named_as_tables(saved, tmp_path):
    saved("1,1,1\n", "a.csv")
    saved("2,2,2\n", "b.csv/part-0.csv")
    for pattern, total in (("*.csv", 3), ("**/*.csv", 3), ("**", 3), ("*", 1)):
        assert dense(ml.read_entries(tmp_path / pattern)).sum() == total


@pytest.mark.parametrize("pattern", ["", "*.csv"])
def test_a_part_whose_link_is_broken_is_not_left_out(saved, tmp_path, pattern):
    saved("1,1,1\n", "a.csv")
    (tmp_path / "b.csv").symlink_to(tmp_path / "gone")
    with pytest.raises(ml.InputError, match=r"b\.csv: No such file"):
        ml.read_entries(tmp_path / pattern)


@pytest.mark.parametrize(("path", "cause"), [("", "empty"), ("nowhere://a.csv", "no file system")])
def test_what_is_no_path(path, cause):
    for use in (ml.read, ml.read_edges, ml.eye(2).write):
        with pytest.raises(ml.InputError, match=cause):
            use(path)


def test_the_axes_of_a_graph_share_their_labels_and_so_need_no_comparing(saved):
    G = ml.read_edges(saved("a b\nb c\nc a\n"))
    assert G.row_labels is G.col_labels
