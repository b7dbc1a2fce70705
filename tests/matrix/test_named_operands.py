"""Series and frames as operands, and the labels of a program's arguments."""

import operator

import numpy as np
import pytest
import scipy.sparse

import madlinq as ml

pd = pytest.importorskip("pandas")

DIFFER = "labels of the operands differ"


@pytest.fixture
def frame():
    return pd.DataFrame({"a": [1.0, 2], "b": [3.0, 5]}, index=["x", "y"])


def test_a_series_in_another_order_is_refused(frame):
    X = ml.from_frame(frame)
    with pytest.raises(ValueError, match="position 0 is 'a' on one side and 'b'"):
        X @ pd.Series({"b": 1, "a": 0})
    picked = X @ pd.Series({"a": 0, "b": 1})
    assert (picked.row_labels.tolist(), picked.compute().tolist()) == (["x", "y"], [3, 5])


@pytest.mark.parametrize(
    "combine", [operator.sub, operator.mul, operator.pow, operator.lt, np.add, np.hypot]
)
def test_pandas_is_a_lazy_operand_on_either_side(frame, combine):
    A = ml.from_array(frame)
    for other in (frame + 1, frame.iloc[0]):
        for step in (1, -1):
            made = combine(*(A, other)[::step])
            assert isinstance(made, ml.Matrix)
            assert made.col_labels.tolist() == ["a", "b"]
            assert (made.compute() == combine(*(frame.values, other.values)[::step])).all()
            with pytest.raises(ValueError, match=DIFFER):
                combine(*(A, other.iloc[::-1])[::step])


def test_a_product_that_pandas_would_take_by_position_is_refused(frame):
    A = ml.from_array(frame.T.iloc[::-1])
    for left in (frame, frame.iloc[0]):
        with pytest.raises(TypeError, match=r"from_array\(table\) @ A"):
            left @ A
        with pytest.raises(ValueError, match=DIFFER):
            ml.from_array(left) @ A


def test_a_default_index_does_not_fit_a_shuffle_of_its_rows():
    table = pd.DataFrame({"x": [1.0, 2, 3], "y": [2.0, 4, 6]})
    with pytest.raises(ValueError, match=DIFFER):
        ml.linalg.lstsq(table[["x"]].iloc[[2, 0, 1]], table.y)
    slope = ml.linalg.lstsq(table[["x"]], table.y)[0]
    assert (slope.row_labels.tolist(), slope.item()) == (["x"], pytest.approx(2))


@pytest.mark.parametrize(
    "index",
    [
        lambda: pd.MultiIndex.from_tuples([("a", 1), ("a", 2), ("b", 1)]),
        lambda: pd.Index([1.0, np.nan, 3]),
        lambda: pd.Index(["a", None, "c"], dtype="string"),
        lambda: pd.DatetimeIndex(["2020-01-01", None, "2021-01-01"]),
        lambda: pd.CategoricalIndex(["a", None, "c"]),
    ],
)
def test_any_index_equals_itself_and_no_other_order(index):
    v = ml.from_array(pd.Series([1, 2, 3], index()))
    assert (v @ pd.Series([1, 1, 1], index())).item() == 6
    with pytest.raises(ValueError, match="position 1"):
        v + pd.Series([1, 1, 1], index()[[0, 2, 1]])


def test_nullable_and_mixed_columns_are_numbers():
    table = pd.DataFrame({"n": pd.array([1, None], "Int64"), "flag": [True, False]})
    np.testing.assert_array_equal(ml.from_array(table).compute(), [[1, 1], [np.nan, 0]])
    with pytest.raises(TypeError, match="from_frame"):
        ml.from_array(table.assign(name=["a", "b"]))


@pytest.mark.parametrize(("library", "make"), [("polars", "DataFrame"), ("pyarrow", "table")])
def test_other_tables_bring_their_column_names(frame, library, make):
    table = getattr(pytest.importorskip(library), make)
    A = ml.from_array(frame)
    assert not (A - table({"a": [1.0, 2], "b": [3.0, 5]})).any()
    with pytest.raises(ValueError, match=DIFFER):
        A - table({"b": [3.0, 5], "a": [1.0, 2]})


@ml.program
def multiply(A: ml.Tiles, B: ml.Tiles):
    A[0, 0] = A[0, 0] @ B[0, 0]
    return A


def test_a_program_compares_axes_that_share_a_label(frame):
    assert (multiply(frame, frame.T).compute() == frame.values @ frame.values.T).all()
    for other in (frame.T.iloc[::-1], frame.T.rename(index={"b": "c"})):
        with pytest.raises(ValueError, match=DIFFER):
            multiply(frame, other)


def test_equations_and_unknowns_may_be_in_different_orders():
    A = pd.DataFrame([[2.0, 0], [0, 4]], ["a", "b"], ["b", "a"])
    x = ml.linalg.solve_triangular(A, pd.Series({"a": 2, "b": 8}))
    assert (x.row_labels.tolist(), x.compute().tolist()) == (["b", "a"], [1, 2])


def test_a_program_compares_a_series_that_is_a_plain_value(frame):
    @ml.program
    def scale(A, options):
        A[0, 0] = ml.tile_op(np.multiply)(A[0, 0], options["by"].to_numpy())
        return A

    X, by = ml.from_frame(frame), pd.Series({"b": 1.0, "a": 0.0})
    with pytest.raises(ValueError, match=DIFFER):
        scale(X, {"by": by})
    assert scale(X, {"by": by.sort_index()}).compute().tolist() == [[0, 3], [0, 5]]


@ml.iterative(out=lambda A, b: (A.shape[0],))
def kept_product(A, b):
    A, b = yield ml.keep((A, b))
    return A @ b


@pytest.mark.parametrize("given", [ml.from_array, pd.Series])
def test_the_arguments_of_an_iteration_keep_their_labels(frame, given):
    X, b = ml.from_frame(frame), pd.Series({"b": 1.0, "a": 0.0})
    with pytest.raises(ValueError, match=DIFFER):
        kept_product(X, given(b)).compute()
    assert kept_product(X, given(b.sort_index())).compute().tolist() == [3, 5]


@pytest.mark.parametrize("kind", [np.array, scipy.sparse.csr_array, pd.DataFrame])
def test_an_iteration_keeps_any_array_as_a_matrix(kind):
    assert kept_product(kind([[1.0, 2], [0, 3]]), np.ones(2)).compute().tolist() == [3, 3]


def test_keep_says_that_several_matrices_go_in_a_tuple():
    with pytest.raises(TypeError, match=r"not a Matrix; several matrices go in a tuple"):
        ml.keep(ml.ones((2, 2)), ml.ones(2))
