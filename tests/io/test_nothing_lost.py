"""No line, column or name of a table is lost in silence."""

import datetime
import decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import madlinq as ml
from tests.io.savings import dense, labels_of

pd = pytest.importorskip("pandas")
NAN = np.nan


def lines(text):
    return text.replace(" / ", "\n") + "\n"


def arcs(G):
    listed, names = G.compute().tocoo(), (G.row_labels, G.col_labels)
    ends = (each[at].tolist() for each, at in zip(names, listed.coords, strict=True))
    return sorted(zip(*ends, listed.data.tolist(), strict=True))


@pytest.mark.parametrize("keywords", [{}, {"header": True}, {"source": "sender"}])
@pytest.mark.parametrize("count", [1, 3])
def test_edges_as_r_writes_them(saved, keywords, count):
    rows = ['"sender" "receiver"', '"1" 11 12', '"2" 12 13', '"3" 13 11'][: count + 1]
    G = ml.read_edges(saved("\n".join(rows)), **keywords)
    assert arcs(G) == [(11, 12, 1), (12, 13, 1), (13, 11, 1)][:count]


@pytest.mark.parametrize(
    ("text", "values", "rows", "cols"),
    [
        (
            ",a,b / age,1,2 / % fat,3,4 / height,7,8",
            [[1, 2], [3, 4], [7, 8]],
            "age|% fat|height",
            "a|b",
        ),
        (",a,b / # of,1,2 / % fat,3,4 / # a, b, c", [[1, 2], [3, 4]], "# of|% fat", "a|b"),
        ("% fat,b / 1,2 / #3,4 / 5,6", [[1, 2], [5, 6]], None, "% fat|b"),
        (",a / 1,2 / #3,4", [[2], [4]], "1|#3", "a"),
        ("Unnamed: 0,a / 1,2 / #3,4", [[2], [4]], "1|#3", "a"),
        ("# a b / 1 2", [[1, 2]], None, "a|b"),
        ('"a" "b" / "x y" 1 NA / "z" 3 4', [[1, NAN], [3, 4]], "x y|z", "a|b"),
        ("a\tb / x\t1\t2", [[1, 2]], "x", "a|b"),
        ("gene,s / TP53,1.5 / BRCA1,", [[1.5], [NAN]], "TP53|BRCA1", "s"),
        ("New York,, / Boston,1,2", [[NAN, NAN], [1, 2]], "New York|Boston", None),
        (" / ".join(f"{k},0.5" for k in range(8)), [[k, 0.5] for k in range(8)], None, None),
        ("1,,3 / 4,NA,6.5 / ,8,9", [[1, NAN, 3], [4, NAN, 6.5], [NAN, 8, 9]], None, None),
        ("1,,3 / 4,,6", [[1, NAN, 3], [4, NAN, 6]], None, None),
        ("1\t\t3 / 4\t\t6", [[1, NAN, 3], [4, NAN, 6]], None, None),
        ("1, / 4,", [[1, NAN], [4, NAN]], None, None),
        ("a,b,c / 1,2, / 4,5,", [[1, 2, NAN], [4, 5, NAN]], None, "a|b|c"),
        ("a,b / 1,2, / 4,5,", [[1, 2], [4, 5]], None, "a|b"),
        ("   1.0000000e+00   2.5000000e+00", [[1, 2.5]], None, None),
        (",,a / 1,1,5.5 / 1,2,6.5", [[5.5], [6.5]], "1, 1|1, 2", "a"),
        (",,a / x,p,1 / y,q,2", [[1], [2]], "x, p|y, q", "a"),
        ("Made by,Ann /  / a,b / 1,2", [[1, 2]], None, "a|b"),
    ],
)
@pytest.mark.parametrize("name", ["a.txt", "a.dat"])
def test_dense_tables(saved, any_size, name, text, values, rows, cols):
    A = ml.read(saved(lines(text), name))
    np.testing.assert_array_equal(dense(A), values)
    assert labels_of(A) == [each and each.split("|") for each in (rows, cols)]


@pytest.mark.parametrize(
    ("read", "text", "cause"),
    [
        (ml.read_edges, "head,tail / nose,ear / ear,eye", "line 1: .*header="),
        (ml.read_edges, "protein1,protein2 / TP53,MDM2 / CDK4,RB1", "line 1: .*header="),
        (ml.read_edges, "V1,V2 / u1,i1 / u2,i2", "line 1: .*header="),
        (ml.read_entries, "0,1,2 / ann,Up,4.5 / bob,Alien,3", "line 1: .*header="),
        (ml.read, "0,1,2 / ann,4,5 / bob,3,1", "line 1: .*header="),
        (ml.read_edges, "My graph / a b 1 / b c 2", "line 1: .*header=True, or skip=1"),
        (ml.read_edges, "a,a,0 / a,b,1 / b,a,1 / b,b,0", "line 1: .*weighted="),
        (ml.read_edges, "src,dst,score,count / a,b,1,2", "'score' or 'count' .*weight="),
        (ml.read, "gene_id,s1,s2 / 7157,1.5,2.5 / 672,0.5,3.5", "index=True or index=False"),
        (ml.read, "% fat,3,4 / age,1,2 / height,7,8", "line 1: .*comment="),
        (ml.read, "a,b / kg,cm / 1,2", "line 2: 'cm' is not a number.*skip=1"),
        (ml.read, ",a / x,1 / y,2 / Total,3", "may be totals.*index=True"),
        (ml.read, "vertex (from 0),a / 0,1.5 / 1,2.5", "index=True or index=False"),
        (ml.read, "1,2 / 3,4 /  / a,b,c / 5,6,7 / 8,9,1", "line 1: .*another table.*skip=3"),
        (ml.read, ",p,q / x,1,2 /  / ,a / y,1 / z,2", "line 2: .*another table.*skip=3"),
        (ml.read, "a,b / 1,5,2,5 / 3,5,4,5", "line 1: .*skip=1 if a title"),
        (ml.read, ",a,b / x,1,2 / % fat,3,oops / z,5,6", r"line 3: field 3 \(b\) is 'oops'"),
        (ml.read, "a b /  / Data: y x / 1 2 / 3 4", "line 3: the header has 3 fields.*skip=3"),
        (ml.read_entries, "user,film,rating", "no rows"),
        (ml.read_entries, "u i r / ann Top Gun 4 / bob Up 3 / eve Up 2", "line 2: .*4 fields"),
        (ml.read, "x / 1 /  / 2", "line 3: it is empty"),
        (ml.read, "a,b / 1,2 / 3,x", r"line 3: field 2 \(b\) is 'x', not a number"),
    ],
)
def test_refusals(saved, read, text, cause):
    with pytest.raises(ml.InputError, match=cause):
        read(saved(lines(text)))


def test_what_the_call_says_wins(saved):
    path = saved(lines("gene_id,s1,s2 / 7157,1.5,2.5 / 672,0.5,3.5"))
    assert labels_of(ml.read(path, index=True)) == [[7157, 672], ["s1", "s2"]]
    assert labels_of(ml.read(path, index=False)) == [None, ["gene_id", "s1", "s2"]]
    assert labels_of(ml.read(path, index=True, labels=(["p", "q"], None)))[0] == ["p", "q"]
    with pytest.raises(ValueError, match=r"labels of its own.*\.loc\[labels\]"):
        ml.read(path, index=True, labels=(None, ["s2", "s1"]))
    assert ml.read(saved(lines("# a b / 1 2 / 3 4")), header=True).shape == (2, 2)
    assert ml.read(saved(lines(",a / x,1 / #y,2")), comment="#").shape == (1, 1)


def test_a_line_of_a_list_that_parses_as_a_row_is_one(saved):
    G = ml.read_edges(saved(lines("from,to / #cats,#dogs / ann,#cats / # the end")))
    assert arcs(G) == [("#cats", "#dogs", 1), ("ann", "#cats", 1)]


@pytest.mark.parametrize("text", ["u1,i1 / u2,i2", "ann,i1 / bob,i2", "a,b / c,d"])
def test_ids_like_those_below_are_no_header(saved, text):
    assert ml.read_edges(saved(lines(text))).shape == (4, 4)


@pytest.mark.parametrize("width", [1, 200])
@pytest.mark.parametrize("idle", ["", "# a note", " // a note", '"",""', ",", "\t"])
@pytest.mark.parametrize(("spelled", "label"), [('"z"', "z"), ('"z "', "z "), (' "z"', "z")])
def test_odd_lines_are_found_far_down_among_short_and_long_ones(saved, width, idle, spelled, label):
    labels, numbers = [f"gene {k}" for k in range(2000 // width + 50)], ",0.5" * width
    body = "".join(f'"{each}"{numbers}\n' for each in labels)
    A = ml.read(saved(f"{body}{idle}\n{spelled}{numbers}\n"))
    assert (A.shape, A.row_labels.tolist()) == ((len(labels) + 1, width), [*labels, label])


def test_a_written_list_may_be_given_comments(saved):
    A = ml.read(saved(lines("row_index,col_index,value / 0,1,5 / # a,b,3 / 1,0,2")))
    assert dense(A).tolist() == [[0, 5], [2, 0]]


def test_adjacency_lists_may_have_a_header(saved):
    G = ml.read_edges(saved(lines("source,target / 1,2,3 / 2,3 / 3,1")), adjacency=True)
    assert arcs(G) == [(1, 2, 1), (1, 3, 1), (2, 3, 1), (3, 1, 1)]


@pytest.mark.parametrize("columns", [(), ("user", "film", "rating")])
def test_a_bad_cell_does_not_hide_the_header(saved, columns):
    with pytest.raises(ml.InputError, match=r"line 2: field 3 \(rating\) is empty"):
        ml.read_entries(saved(lines("user,film,rating / ann,Up, / bob,Alien,3")), *columns)


@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_tables_in_two_orders_do_not_pair_up(tmp_path, form):
    frame = pd.DataFrame([[1.5, 2], [3, 4]], ["x", "y"], ["a", "b"])
    for name, each in (("p", frame), ("q", frame[::-1])):
        getattr(each, f"to_{form}")(tmp_path / f"{name}.{form}")
    with pytest.raises(ValueError, match="labels of the operands differ"):
        ml.read(tmp_path / f"p.{form}") - ml.read(tmp_path / f"q.{form}")


@pytest.mark.parametrize("suffix", ["csv", "tsv.gz", "parquet", "npz", "zarr"])
def test_labels_come_back(tmp_path, any_size, suffix):
    names, numbers = ["=x", "# a ", 'b,"c"\nd'], [30, -1, 2**62]
    for labels in ([names, numbers], [numbers, names], [None, names], [numbers, None], [None] * 2):
        ml.eye(3).with_labels(*labels).write(tmp_path / f"a.{suffix}")
        back = ml.read(tmp_path / f"a.{suffix}")
        assert (labels_of(back), dense(back).tolist()) == (labels, np.eye(3).tolist())
    ml.ones(3).with_labels(names).write(tmp_path / f"a.{suffix}")
    assert labels_of(ml.read(tmp_path / f"a.{suffix}", shape=3)) == [names, None]


def test_a_column_headed_as_a_weight_is_used(saved):
    path = saved(lines("source,target,weight / a,b,5 / b,a,0"))
    assert arcs(ml.read_edges(path)) == [("a", "b", 5)]
    assert arcs(ml.read_edges(path, weighted=False)) == [("a", "b", 1), ("b", "a", 1)]
    assert arcs(ml.read_edges(saved(lines("source,target,year / a,b,1999")))) == [("a", "b", 1)]


@pytest.mark.parametrize("name", ["Weight (kg)", "weights", "edge_weight"])
def test_other_spellings_of_weight(saved, name):
    assert arcs(ml.read_edges(saved(lines(f"from,to,{name} / a,b,5")))) == [("a", "b", 5)]


def test_no_level_of_an_index_is_an_end_of_an_edge(tmp_path):
    frame, path = pd.DataFrame({"follower": [10, 20], "followed": [30, 10]}), tmp_path / "a.csv"
    frame.to_csv(path)
    for each in (pd.read_csv(path), pd.concat({7: frame})):
        each.to_csv(path)
        assert arcs(ml.read_edges(path)) == [(10, 30, 1), (20, 10, 1)]


def test_an_index_in_parquet_is_no_end_of_an_edge(tmp_path):
    dd = pytest.importorskip("dask.dataframe")
    frame = pd.DataFrame({"follower": [10, 20, 30], "followed": [30, 30, 10]})
    for k, each in enumerate(
        [
            dd.from_pandas(frame, npartitions=2),
            frame.assign(edge=[7, 3, 4]).set_index("edge"),
            frame.set_index("follower"),
            frame.set_index(["follower", "followed"]).assign(weight=1),
        ]
    ):
        each.to_parquet(path := tmp_path / f"{k}.parquet")
        assert arcs(ml.read_edges(path)) == [(10, 30, 1), (20, 30, 1), (30, 10, 1)], k


def test_columns_in_the_names_of_folders(tmp_path, any_size):
    dd = pytest.importorskip("dask.dataframe")
    frame = pd.DataFrame({"user": ["a b", "c"], "film": [7, 8], "stars": [4.5, 3], "time": 99})
    expected = [("a b", 7, 4.5), ("c", 8, 3)]
    for k, columns in enumerate([["user"], ["film", "stars"]]):
        frame.to_parquet(tmp_path / f"year={k}", partition_cols=columns)
        assert arcs(ml.read_entries(tmp_path / f"year={k}")) == expected
    dd.from_pandas(frame, npartitions=1).to_parquet(tmp_path / "d", partition_on=["user"])
    assert arcs(ml.read_entries(tmp_path / "d/*/*.parquet", "user", "film", "stars")) == expected
    with pytest.raises(ml.InputError, match=r"'user' is in folders' names.*by name"):
        ml.read_entries(tmp_path / "d")


@pytest.mark.parametrize("pattern", ["t", "t/*.parquet"])
def test_a_table_with_a_log_is_refused(saved, tmp_path, pattern):
    (tmp_path / "t").mkdir()
    saved('{"remove": {"path": "0.parquet"}}', "t/_delta_log/1.json")
    for k in range(2):
        pq.write_table(pa.table({"a": [k], "b": [5]}), tmp_path / f"t/{k}.parquet")
    with pytest.raises(ml.InputError, match="Delta Lake"):
        ml.read_edges(tmp_path / pattern)


def test_one_id_has_one_spelling(saved, tmp_path):
    path = saved("".join(f"   {a:.7e}   {b:.7e}\n" for a, b in [(1, 10), (2, 0)]))
    assert ml.read_edges(path).row_labels.tolist() == [0, 1, 2, 10]
    whole = pa.array(map(decimal.Decimal, (1, 10, 2, 0)), pa.decimal128(38, 0))
    pq.write_table(pa.table({"a": whole, "b": whole.cast(pa.decimal128(30, 9))}), path)
    assert ml.read_edges(path).row_labels.tolist() == [0, 1, 2, 10]
    instants = [datetime.datetime(2020, 1, 1), datetime.datetime(2020, 1, 1, 0, 0, 10, 500_000)]
    for unit in ("us", "ns"):
        table = pa.table({"at": pa.array(instants, pa.timestamp(unit)), "b": [5, 5], "n": [1, 2]})
        pq.write_table(table, tmp_path / f"{unit}.parquet")
    expected = [("2020-01-01 00:00:00", 5, 2), ("2020-01-01 00:00:10.5", 5, 4)]
    assert arcs(ml.read_entries(tmp_path / "*.parquet")) == expected


@pytest.mark.parametrize(
    ("numbers", "notes", "settings"),
    [
        (np.int8([0, 4, -127]), {"scale_factor": 0.5, "_FillValue": -127}, {}),
        (np.int8([-1, 1, 9]), {"add_offset": 1, "missing_value": [8, 9]}, {}),
        (
            np.int8([-128, -126, -1]),
            {"_Unsigned": "true", "add_offset": -128, "_FillValue": -1},
            {},
        ),
        (np.float32([0, 2, -2]), {"_FillValue": "AAAAAAAAAMA="}, {}),
        (
            np.int16([0, 4, -127]),
            {"scale_factor": 0.5, "_ARRAY_DIMENSIONS": ["x"]},
            {"zarr_format": 2, "fill_value": -127},
        ),
    ],
)
def test_packed_values_are_decoded(tmp_path, numbers, notes, settings):
    zarr = pytest.importorskip("zarr")
    zarr.create_array(tmp_path / "a.zarr", data=numbers, attributes=notes, **settings)
    np.testing.assert_array_equal(dense(ml.read(tmp_path / "a.zarr")), [0, 2, NAN])


ENDINGS = {
    "csv on Windows": lambda text: text.replace("\n", "\r\r\n"),
    "reversed": lambda text: text.replace("\n", "\n\r"),
    "a last line feed": lambda text: text.replace("\n", "\r") + "\n",
    "mixed": lambda text: text.replace("\n", "\r", 5),
}


@pytest.mark.parametrize("top", ["", 'A 5" title\n\n', "# one\n# two\n"])
@pytest.mark.parametrize("ending", ENDINGS)
def test_lines_above_the_rows_are_counted_however_they_end(saved, ending, top):
    text = ENDINGS[ending](top + lines(",a,b / x,1,2 / # a note / y,3,4 / z,5,6"))
    A = ml.read(saved(text.encode()))
    assert dense(A).tolist() == [[1, 2], [3, 4], [5, 6]]
    assert labels_of(A) == [["x", "y", "z"], ["a", "b"]]


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_comment_is_no_edge_however_lines_end(saved, ending):
    path = saved(ENDINGS[ending](lines("# a graph / from to / 1 2 / # more / 2 3")).encode())
    for adjacency in (False, True):
        assert arcs(ml.read_edges(path, adjacency=adjacency)) == [(1, 2, 1), (2, 3, 1)]


@pytest.mark.parametrize(("end", "inside"), [("\n", "\r"), ("\r", "\n"), ("\r\n", "\r")])
def test_a_name_may_hold_another_end_of_a_line(saved, end, inside):
    text = end.join([f',"a{inside}b",c', f'"x{inside}y",1,2', "z,3,4", "w,5,6", ""])
    A = ml.read(saved(text.encode()))
    assert dense(A).tolist() == [[1, 2], [3, 4], [5, 6]]
    assert labels_of(A) == [[f"x{inside}y", "z", "w"], [f"a{inside}b", "c"]]


def test_a_last_column_that_starts_late_is_named_as_the_cause(saved):
    with pytest.raises(ml.InputError, match=r"line 301: .* the last is empty in the first lines"):
        ml.read(saved("1.5,2,\n" * 300 + "1.5,2,3\n"))
    assert ml.read(saved("1.5,2,NA\n" + "1.5,2,\n" * 300 + "1.5,2,3\n")).shape == (302, 3)


@pytest.mark.parametrize("keywords", [{"header": True}, {"header": True, "index": False}])
def test_one_name_above_decimal_commas_makes_no_labels_of_them(saved, keywords):
    path = saved(lines("dose / 1,35 / 2,88"))
    with pytest.raises(ml.InputError, match="one number or two"):
        ml.read(path, **keywords)
    assert dense(ml.read(path, delimiter=";", **keywords)).tolist() == [[1.35], [2.88]]
    assert dense(ml.read(path, header=True, index=True)).tolist() == [[35], [88]]


def test_a_header_like_a_comment_may_stand_above_missing_numbers(saved):
    A = ml.read(saved(lines("% fat,age / NA,NA / 1.5,2")))
    np.testing.assert_array_equal(dense(A), [[NAN, NAN], [1.5, 2]])
    assert labels_of(A) == [None, ["% fat", "age"]]
