import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import madlinq as ml
from madlinq.ops import gemm, potrf, syrk, trsm
from tests.accuracy import BLAS_DTYPES, THRESHOLD, cholesky_ratio, positive_definite
from tests.strategies import assert_same, examples, matrices, tilings


@ml.program
def cholesky(A: ml.Tiles) -> ml.Tiles:
    n = A.grid[0]
    for k in range(n):
        A[k, k] = potrf(A[k, k])
        for i in range(k + 1, n):
            A[i, k] = trsm(A[k, k], A[i, k])
        for j in range(k + 1, n):
            A[j, j] = syrk(A[j, k], A[j, j])
            for i in range(j + 1, n):
                A[i, j] = gemm(A[i, k], A[j, k], A[i, j])
    return A.lower()


@ml.program
def multiply(A: ml.Tiles, B: ml.Tiles) -> ml.Tiles:
    C = ml.Tiles.zeros((A.shape[0], B.shape[1]))
    for i, j in C.indices():
        for k in range(A.grid[1]):
            C[i, j] += A[i, k] @ B[k, j]
    return C


def operations(A):
    graph = A._expr.stage.body.expand()
    return [graph.template(vertex).name for vertex in range(len(graph))]


@examples(25)
@given(st.integers(1, 9), st.sampled_from(BLAS_DTYPES), tilings)
def test_a_users_cholesky(n, dtype, tiling):
    a = positive_definite(np.random.default_rng(n), n, dtype)
    A = ml.from_array(a, **tiling).persist()
    assert cholesky_ratio(a, cholesky(A).compute()) < THRESHOLD
    assert_same(A, a)


@examples(50)
@given(matrices((5, 7)), matrices((7, 5)) | matrices((7,)))
def test_a_users_product(left, right):
    assert_same(multiply(left[0], right[0]), left[1] @ right[1])


def test_a_product_and_its_sum_are_one_gemm():
    A = ml.ones((4, 4), tile=2)
    assert operations(multiply(A, A)) == ["gemm"] * 8
    assert operations(multiply(ml.eye(4, tile=2), A)) == ["gemm"] * 4


@pytest.mark.parametrize(
    "formula",
    [
        lambda a, b: a - 2 * (a @ b),
        lambda a, b: -(a @ b) + b.T,
        lambda a, b: (a @ b) @ (b @ a).T * a,
        lambda a, b: np.sqrt(abs(a)) / 2 - (1 - b) ** 2,
        lambda a, b: np.maximum(a, np.float32(1)) * (np.float64(0) < b),
        lambda a, b: a + (a > 0) @ (b > 0),
    ],
)
@pytest.mark.parametrize("dtype", ["i8", "f4"])
def test_tiles_have_numpys_arithmetic(formula, dtype):
    @ml.program
    def apply(A, B):
        A[0, 0] = formula(A[0, 0], B[0, 0])
        return A

    a, b = np.random.default_rng(0).integers(-3, 4, (2, 5, 5)).astype(dtype)
    assert_same(apply(*(ml.from_array(x, tile=5, block=2) for x in (a, b))), formula(a, b), True)


def test_plain_values_keywords_arrays_and_several_results():
    @ml.program
    def both(weights, A: ml.Tiles, *, B: ml.Tiles, shift=0):
        for i, j in A.indices():
            A[i, j] = A[i, j] * weights[0] + B[i, j] + shift
        return A, B.T, A

    x, weights = np.arange(6.0).reshape(2, 3), np.array([2.0])
    first, second, third = both(weights, ml.from_array(x, tile=2), B=x, shift=1)
    weights[0] = 100
    assert_same(first, 3 * x + 1)
    assert_same(second, x.T)
    assert_same(third, 3 * x + 1)


def test_axes_follow_the_largest_operand():
    C = multiply(ml.ones((6, 2), tile=(2, 1)), ml.ones((2, 6), tile=(2, 3)))
    assert C.tile == (2, 2)
    assert multiply(ml.ones((2, 6), tile=2), ml.ones((6, 6), tile=3)).tile == (2, 3)


def test_zeros_takes_axes_tiles_and_new_lengths():
    @ml.program
    def make(A):
        Z = ml.Tiles.zeros
        return Z(A), Z((A.cols, A.rows), int), Z((3, 11)), Z(4)

    made = make(ml.ones((3, 4), np.float32, tile=(2, 3)))
    assert [Z.tile for Z in made] == [(2, 3), (3, 2), (2, 11), (3, 1)]
    assert [Z.dtype for Z in made] == ["f4", int, "f4", "f4"]
    assert_same(made[2], np.zeros((3, 11), np.float32))


def test_a_dtype_given_to_zeros_outlasts_narrower_tiles():
    @ml.program
    def widen(A):
        C = ml.Tiles.zeros(A, float)
        C[0, 0] = A[0, 0]
        return C.T

    assert_same(widen(ml.ones((2, 2), int)), np.ones((2, 2)))


def test_a_program_inside_a_program_leaves_its_argument_alone():
    @ml.program
    def rebuild(A):
        L = cholesky(A)
        return multiply(L, L.H), A

    a = positive_definite(np.random.default_rng(0), 5, complex)
    product, same = rebuild(ml.from_array(a, tile=2))
    assert_same(product, a, close=True)
    assert_same(same, a)


def test_declared_results_are_not_traced_at_the_call():
    def fail(A):
        raise KeyError("traced")

    with pytest.raises(KeyError):
        ml.program(fail)(ml.ones(3))
    result = ml.program(out=lambda A: (A.shape[0], 2), dtype=int)(fail)(ml.ones(3))
    assert (result.shape, result.dtype) == ((3, 2), int)
    with pytest.raises(KeyError, match="traced"):
        result.compute()


def test_false_declarations_are_errors():
    with pytest.raises(ValueError, match="declared"):
        ml.program(out=(2, 2))(lambda A: A)(ml.ones((3, 3))).compute()
    with pytest.raises(TypeError, match="declared int64"):
        ml.program(out=lambda A: A.shape, dtype=int)(lambda A: A)(ml.ones((3, 3))).compute()


def assign_misfit(A):
    A[0, 0] = A[1, 1]


@pytest.mark.parametrize(
    ("function", "error", "text"),
    [
        (lambda A: A[5, 0], IndexError, "outside"),
        (lambda A: A[0, 0], TypeError, "must return Tiles"),
        (lambda A: A[0, 1] @ A[0, 1], ValueError, "cannot be multiplied"),
        (lambda A: potrf(A[0, 1]), ValueError, "square"),
        (lambda A: bool(A[0, 0]), TypeError, "no value"),
        (lambda A: np.linalg.inv(A[0, 0]), TypeError, "tile_op"),
        (lambda A: A[0, 0] * np.ones(2), TypeError, "as a Matrix"),
        (assign_misfit, ValueError, "cannot assign.*out= or like="),
    ],
)
def test_mistakes_are_reported_at_the_call(function, error, text):
    with pytest.raises(error, match=text):
        ml.program(function)(ml.ones((3, 3), tile=2))


def test_a_pure_program_that_returns_its_argument_only_tiles_it():
    A = ml.from_array(np.arange(36.0).reshape(6, 6), tile=(3, 2))
    square = ml.program(lambda A: A, pure=True)(A)
    assert square.tile[0] == square.tile[1] and square._expr.stage.name == "retile"
    assert_same(square, A.compute())

    @ml.program(pure=True)
    def clear(A):
        A[0, 0] = 0
        return A

    assert clear(ml.ones((4, 4), tile=2)).sum().item() == 12
