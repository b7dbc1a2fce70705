"""A table gives one matrix however it was saved, or an error that says what to do."""

import bz2
import gzip

import numpy as np
import pytest

import madlinq as ml
from tests.io.savings import INDEXED, SAVINGS, as_large, dense, text


def rows(lines):
    return [line.split() for line in lines.split(" / ")]


RATINGS = rows("user item rating / 7 30 4.5 / 7 10 3 / 2 30 0.25 / 9 20 -1 / 2 10 5")
NAMED = rows("source target / ann bob / bob NA / NA ann / ann eve")
TABLES = {
    "edges": (
        ml.read_edges,
        rows("src dst / 5 3 / 3 10 / 10 5 / 5 3 / 10 10"),
        [[0, 0, 1], [1, 0, 0], [0, 1, 1]],
    ),
    "names": (ml.read_edges, NAMED, [[0, 1, 0, 0], [0, 0, 1, 1], [1, 0, 0, 0], [0, 0, 0, 0]]),
    "ratings": (ml.read_entries, RATINGS, [[5, 0, 0.25], [3, 0, 4.5], [0, -1, 0]]),
    "dense": (
        ml.read,
        rows("V1 V2 V3 / 1.5 2 -3 / 4 0.25 6 / 7 8 9.5 / 1e3 0 1"),
        [[1.5, 2, -3], [4, 0.25, 6], [7, 8, 9.5], [1000, 0, 1]],
    ),
}


@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize("header", [True, False])
def test_however_it_was_saved(saved, table, header):
    read, cells, expected = TABLES[table]
    for name, saving in (SAVINGS | INDEXED if header else SAVINGS).items():
        if table != "dense" or name not in ("blank rows", *["empty first column"] * (not header)):
            assert dense(read(saved(saving(cells[not header :])))).tolist() == expected, name


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be", "utf-32", "cp1252", "utf-8-sig"])
@pytest.mark.parametrize(
    ("suffix", "pack"), [("", bytes), (".GZ", gzip.compress), (".bz2", bz2.compress)]
)
def test_the_caller_names_the_encoding_and_the_suffix_the_packing(
    saved, any_size, encoding, suffix, pack
):
    path = saved(pack(("from\tto\r\n" + "zoé\tann\r\n" * 9).encode(encoding)), f"a.txt{suffix}")
    assert ml.read_edges(path, encoding=encoding).row_labels.tolist() == ["ann", "zoé"]
    if encoding != "utf-8-sig":
        with pytest.raises(ml.InputError, match=r"not UTF-8 text.*encoding="):
            ml.read_edges(path)


def test_however_a_large_one_was_saved(saved, monkeypatch):
    as_large(monkeypatch, 24)
    read, cells, expected = TABLES["ratings"]
    for name, saving in (SAVINGS | INDEXED).items():
        assert dense(read(saved(saving(cells)))).tolist() == expected, name


@pytest.mark.parametrize(
    ("read", "content", "line", "settled", "shape"),
    [
        (ml.read_edges, "leader,follower\nann,bob\nbob,eve\n", 1, {"header": True}, (3, 3)),
        (ml.read_edges, "ann,bob\neve,joe\n", 1, {"header": False}, (4, 4)),
        (ml.read_edges, "from,to\nto,be\nbe,from\n", 1, {"header": False}, (3, 3)),
        (ml.read_edges, "a,b\n# c,a\n", 2, {"comment": ""}, (3, 3)),
        (ml.read_edges, "#c,a\na,b\nb,a\n", 1, {"comment": "#"}, (2, 2)),
        (ml.read_edges, "cat hat 0,2\nhat cat 0,5\n", 2, {"delimiter": " "}, (2, 2)),
        (ml.read_edges, "3 2 1\n1 2\n2 3\n", 1, {"skip": 1}, (3, 3)),
        (ml.read_edges, "1 2 3\n2 3\n3 1\n4\n", 1, {"adjacency": True}, (4, 4)),
        (ml.read_edges, "id,a,b\n0,5,6\n1,6,5\n", 2, {"index": True}, (2, 2)),
        (ml.read_edges, text([[str(k), "5", "6"] for k in range(9)]), 1, {"index": True}, (2, 2)),
        (ml.read_edges, b"a,b\nb,caf\xe9\n", 2, {"encoding": "cp1252"}, (3, 3)),
        (ml.read_edges, "1,2\n".encode("utf-16-le"), 1, {"encoding": "utf-16-le"}, (2, 2)),
        (ml.read_entries, '1,1,"1,234"\n1,2,5\n', 1, {"decimal": "."}, (1, 2)),
        (ml.read_entries, "1;1;1.234\n1;2;5\n", 1, {"decimal": ","}, (1, 2)),
        (ml.read_entries, "1;1;1.234\n1;2;0,5\n", 1, {"decimal": ","}, (1, 2)),
        (ml.read_entries, "2 2 10\n" + "1 2 3\n" * 10, 1, {"skip": 1}, (1, 1)),
        (ml.read_edges, "1 2 {'a': 1, 'b': 2}\n", 1, {"delimiter": " "}, (2, 2)),
        (ml.read, "5%,1\n7%,2\n", 1, {"index": True}, (2, 1)),
        (ml.read, "0,1\n0.5,1.5\n2.5,3.5\n", 1, {"header": True}, (2, 2)),
        (ml.read, "land,2020,2021\nPeru,1,2\nMali,3,4\n", 1, {"header": True}, (2, 2)),
        (ml.read, "id,x\n1,0.5\n2,0.7\n", 2, {"index": False}, (2, 2)),
        (ml.read, "0,1,2\n5,0,7\n3,3,1\n8,2,2\n", 1, {"header": True}, (3, 3)),
        (ml.read_entries, "0,1,2\n" + "1,31,4\n2,50,3\n" * 4, 1, {"header": True}, (2, 2)),
        (ml.read_edges, "0,1\n" + "7,31\n31,50\n" * 4, 1, {"header": True}, (3, 3)),
        (ml.read, "Our figures\n7 1 2\n5 3 4\n", 1, {"skip": 1}, (2, 3)),
        (ml.read, "1,5\n3,05\n", 1, {"delimiter": ";"}, (2, 1)),
        (ml.read, "0,5\n0,25\n0,75\n", 1, {"delimiter": ";"}, (3, 1)),
        (ml.read, "mass\n1,5\n3,25\n", 1, {"delimiter": ";"}, (2, 1)),
        (ml.read_edges, "1 2 4\n2 1 3\n3 2 4\n4 3 1\n", 1, {"adjacency": False}, (4, 4)),
    ],
    ids=range(29),
)
def test_doubts_name_the_keyword_that_settles_them(saved, read, content, line, settled, shape):
    path = saved(content)
    with pytest.raises(ml.InputError, match=rf"a\.csv: line {line}: .*{next(iter(settled))}="):
        read(path)
    assert read(path, **settled).shape == shape


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("1,2", "has 2 fields, not 3"),
        ("1,2,3,4", "has 4 fields, not 3"),
        ("1,2,", r"field 3 \(rating\) is empty"),
        (",2,3", r"field 1 \(user\) is empty"),
        ("1,2,NA", "'NA', not a number"),
        ("1,2,3x", "'3x', not a number"),
        ("1,2,1_0", "not a number"),
        ("user,item,rating", "not a number"),
        ('1,"2,3', "quote"),
        ("Total,2,3", "totals"),
        ("4\r1,2,3", "has 1 field"),
    ],
)
@pytest.mark.parametrize("before", [5, 400])
def test_faults_are_found_at_their_line(saved, monkeypatch, fault, cause, before):
    as_large(monkeypatch, 1000)
    good = "".join(f"{k % 7},{k % 5},1.5\n" for k in range(before))
    path = saved(f"# note\nuser,item,rating\n{good}{fault}\n{good}")
    with pytest.raises(ml.InputError, match=rf"a\.csv: line {before + 3}: .*{cause}"):
        ml.read_entries(path)


@pytest.mark.parametrize("read", [ml.read, ml.read_edges, ml.read_entries])
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "no rows"),
        ("# nothing\n", "no rows"),
        (bytes(range(256)), "not UTF-8 text"),
        (gzip.compress(b"1,2,3\n" * 99), "if it is packed, end its name in one of .gz"),
        ("%%MatrixMarket matrix coordinate real general\n2 2 1\n1 1 1\n", "Matrix Market"),
    ],
    ids=range(5),
)
def test_files_that_are_no_table(saved, read, content, cause):
    with pytest.raises(ml.InputError, match=rf"a\.csv: .*{cause}"):
        read(saved(content))


@pytest.mark.parametrize("before", [0, 2, 300])
@pytest.mark.parametrize("cell", ["#DIV/0!", "#N/A", "#NAME?"])
def test_a_spreadsheet_error_is_no_comment(saved, cell, before):
    with pytest.raises(ml.InputError, match=f"line {before + 1}: field 1 .* not a number"):
        ml.read(saved("1,2\n" * before + cell + ",2\n" + "3,4\n" * 9))


@pytest.mark.parametrize("line", ['"1,234.5",7', "1.234,5;7", "1\xa0234,5;7", "1234.5 7 # why"])
def test_numbers_that_leave_no_doubt(saved, line):
    assert dense(ml.read(saved(line))).tolist() == [[1234.5, 7]]


def test_columns_in_an_unusual_order(saved):
    path = saved("time,rating,item,user\n99,4,2,1\n")
    with pytest.raises(ml.InputError, match=r"third column is 'item', yet 'rating'.*value="):
        ml.read_entries(path)
    assert dense(ml.read_entries(path, "user", "item", "rating")).tolist() == [[4]]
    for header in ("# ToNodeId\tFromNodeId", "ToNodeId\t# FromNodeId"):
        assert dense(ml.read_edges(saved(header + "\n1\t2\n"))).tolist() == [[0, 0], [1, 0]]


@pytest.mark.parametrize("content", ["0,1,2\n3,4,5\n", "0,1,2\n1,0,1\n2,1,0\n", "0,1\n1,0\n"])
def test_a_first_row_that_fits_the_others_is_data(saved, content):
    assert len(ml.read(saved(content))) == content.count("\n")


@pytest.mark.parametrize("cell", ["NA", "#N/A", "NaN", "1e+05", "1,234", "1 234"])
def test_a_spoilt_integer_is_no_new_vertex(saved, any_size, cell):
    path = saved("".join(f"{k}\t{k + 1}\n" for k in range(20)) + f"3\t{cell}\n")
    with pytest.raises(ml.InputError, match=r"line 21: the id .* stands among integers"):
        ml.read_edges(path)
    assert ml.read_edges(path, labels=[*map(str, range(21)), cell]).shape == (22, 22)


def test_a_repeated_header_is_not_taken_for_an_edge(saved):
    with pytest.raises(ml.InputError, match=r"line 1: .*repeated header"):
        ml.read_edges(saved(text(NAMED) * 2))


def test_a_field_may_hold_delimiters_and_lines(saved, any_size):
    review = '"good, ""very""\n1,2,3\n# good"'
    lines = [f'"Li, {k % 2}",{k},{k},{review}\n' for k in range(6)]
    A = ml.read_entries(saved("user,item,rating,review\n" + "".join(lines)))
    assert A.row_labels.tolist() == ["Li, 0", "Li, 1"]
    assert dense(A).tolist() == [[0, 0, 2, 0, 4, 0], [0, 1, 0, 3, 0, 5]]


def test_an_open_quote_swallows_no_rows(saved):
    good = "1,2,3,x\n" * 300
    with pytest.raises(ml.InputError, match=r"line 301: .*quote"):
        ml.read_entries(saved(good + '1,2,3,"x\n' + good))


def test_what_numpy_and_pandas_save(tmp_path):
    pd = pytest.importorskip("pandas")
    path, values = tmp_path / "a.csv", np.random.default_rng(0).random((4, 3))
    for write in (
        lambda: np.savetxt(path, values, header="a b c"),
        lambda: pd.DataFrame(values).to_csv(path),
        lambda: pd.DataFrame(values, index=list("wxyz")).to_csv(path, sep=";", decimal=","),
        lambda: pd.DataFrame(values, index=list("wxyz")).to_csv(path, header=False),
    ):
        write()
        np.testing.assert_array_equal(dense(ml.read(path)), values)
    np.savetxt(path, [[10, 9], [9, 200]], header="source target")
    assert ml.read_edges(path, source="source").row_labels.tolist() == [9, 10, 200]
    pd.DataFrame({"x": [1, np.nan, 2]}).to_csv(path, index=False)
    np.testing.assert_array_equal(dense(ml.read(path)), [[1], [np.nan], [2]])


def test_large_integers_are_not_rounded(saved, any_size):
    assert ml.read(saved("1,2\n3,4\n")).dtype == float
    assert dense(ml.read(saved(f"1,2\n3,{2**53 + 1}\n"))).tolist() == [[1, 2], [3, 2**53 + 1]]
    assert dense(ml.read(saved("1.5,1e18\n"))).tolist() == [[1.5, 1e18]]
    with pytest.raises(ml.InputError, match=r"line 2: .*'300', which is no int8"):
        ml.read(saved("1,2\n3,300\n"), dtype=np.int8)


def test_bad_keywords(saved):
    with pytest.raises(TypeError, match="'sep'"):
        ml.read_edges(saved("1,2\n"), sep=",")
    with pytest.raises(ValueError, match="header= takes True or False"):
        ml.read(saved("1,2\n"), header=0)
    with pytest.raises(TypeError, match="header= does not apply"):
        ml.read(saved("", "a.npy"), header=True)


@pytest.mark.parametrize(
    "keyword",
    [
        {"encoding": "no such"},
        {"encoding": "hex"},
        {"delimiter": "\n"},
        {"delimiter": '"'},
        {"labels": ["a", "b"]},
        {"labels": [1, 2, 3]},
    ],
    ids=str,
)
def test_a_keyword_that_makes_no_sense_is_named(saved, keyword):
    with pytest.raises(ValueError, match=f"{next(iter(keyword))}= takes"):
        ml.read(saved("1,2\n3,4\n"), **keyword)


@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("row", [0, 1, 250, 299])
def test_a_row_of_missing_numbers_does_not_vanish(tmp_path, any_size, delimiter, header, row):
    pd = pytest.importorskip("pandas")
    table, path = pd.DataFrame(np.full((300, 3), 0.5), columns=["a", "b", "c"]), tmp_path / "a.csv"
    table.iloc[row] = np.nan
    table.to_csv(path, sep=delimiter, header=header, index=False)
    with pytest.raises(ml.InputError, match=f"line {1 + header + row}: all its fields are empty"):
        ml.read(path)
    table.to_csv(path, sep=delimiter, header=header, index=False, na_rep="nan")
    assert np.array_equal(dense(ml.read(path)), table, equal_nan=True)


@pytest.mark.parametrize(
    ("content", "keywords"),
    [
        (",\nx,y\n1.5,2\n3,4\n", {}),
        ("Our figures,\n,\nx,y\n1.5,2\n3,4\n", {}),
        ("Our figures,\n,\n1.5,2\n3,4\n", {}),
        (",\n1.5,2\n3,4\n", {"skip": 1}),
        (",x,y\n,,\nann,1.5,2\n,,\nbob,3,4\n,,\n", {}),
        ("1.5\t2\n\n3\t4\n \n", {}),
    ],
)
def test_an_empty_row_that_cannot_be_data_is_passed_over(saved, content, keywords):
    assert dense(ml.read(saved(content), **keywords)).tolist() == [[1.5, 2], [3, 4]]


@pytest.mark.parametrize(
    ("parts", "place"),
    [
        (["1.5,2\n", ",\n,\n", "3,4\n"], "1.csv: line 1"),
        (["\n,\n", "1.5,2\n"], "0.csv: line 2"),
        (["x,y\n1.5,2\n", "x,y\n,\n"], "1.csv: line 2"),
        (["1.5\t2\n", "\t\n"], "1.csv: line 1"),
        (["1.5;2\n", '"";""\n'], "1.csv: line 1"),
    ],
)
def test_a_part_of_empty_rows_does_not_vanish(saved, any_size, parts, place):
    paths = [saved(part, f"{k}.csv") for k, part in enumerate(parts)]
    with pytest.raises(ml.InputError, match=f"{place}: all its fields are empty"):
        ml.read(paths[0].with_name("*.csv"))


def test_a_part_that_cannot_hold_data_is_passed_over(saved):
    for k, part in enumerate(["", "x,y\n1,2\n5,4\n", "x,y\n\n", "# none, \n"]):
        parts = saved(part, f"{k}.csv").with_name("*.csv")
    assert dense(ml.read(parts)).tolist() == [[1, 2], [5, 4]]
    saved(",\n", "4.csv")
    assert ml.read_edges(parts).sum().item() == 2


@pytest.mark.parametrize("delimiter", [",", "\t", " ", " , ", "|"])
@pytest.mark.parametrize("other", ["a ", " a", "a\xa0", 'a, "b" '])
@pytest.mark.parametrize("adjacency", [False, True])
def test_spaces_inside_quotes_belong_to_the_id(saved, any_size, delimiter, other, adjacency):
    spelled = '"' + other.replace('"', '""') + '"'
    cells = [[spelled, "b"], *[["b", '"a"']] * 9, ["a", spelled]]
    path = saved(text(cells, delimiter))
    G = ml.read_edges(
        path, header=False, adjacency=adjacency, delimiter=delimiter.strip(" ") or " "
    )
    assert G.row_labels.tolist() == sorted(["a", "b", other])
    assert np.count_nonzero(dense(G)) == 3


def test_padding_is_no_part_of_an_id(saved):
    A = ml.read_entries(saved('a ," 7"," 1.5"\n"a" ,"10",2\n a,7,1\n'), header=False)
    assert (A.row_labels.tolist(), A.col_labels.tolist()) == (["a"], [7, 10])
    assert dense(A).tolist() == [[2.5, 2]]


def test_labels_that_differ_by_a_space_come_back(saved, tmp_path):
    G = ml.read_edges(saved('"a",b\n"a ",b\n'), header=False)
    G.write(tmp_path / "b.csv")
    assert ml.read(tmp_path / "b.csv").row_labels.tolist() == ["a", "a ", "b"]


@pytest.mark.parametrize("first", ["5%,6%", "$5,$6", "-$5.50,(6)", "5 €,6 kg", "5%,NA"])
def test_a_first_row_of_amounts_is_not_dropped(saved, first):
    path = saved(f"{first}\n1.5,2\n3,4\n".encode())
    with pytest.raises(ml.InputError, match=r"line 1: .*header="):
        ml.read(path)
    assert ml.read(path, header=True).shape == (2, 2)


def test_an_amount_is_no_title_and_heads_no_list(saved):
    with pytest.raises(ml.InputError, match="line 1: "):
        ml.read(saved("$5,\n1.5,2\n3,4\n"))
    with pytest.raises(ml.InputError, match=r"line 1: .*header="):
        ml.read_entries(saved("ann,x,$5\nbob,y,1\ncy,z,2\n"))


@pytest.mark.parametrize("first", ["mean,50%", "1st,2nd", "3M,6M", "2020Q1,2020Q2", "0-9,10-19"])
def test_names_with_digits_are_a_header(saved, first):
    assert ml.read(saved(f"{first}\n1.5,2\n3,4\n")).shape == (2, 2)


@pytest.mark.parametrize("header", ["", "x,y\n"])
def test_rows_below_a_very_long_preamble_do_not_vanish(saved, header):
    saved(header + "1.5,2\n3,4\n", "0.csv")
    path = saved(header + f"# {'note ' * 200}\n" * 1100 + "5,6\n", "1.csv")
    with pytest.raises(ml.InputError, match=r"1\.csv: .*skip="):
        ml.read(path.with_name("*.csv"))
    assert dense(ml.read(path, skip=1100)).tolist() == [[5, 6]]
