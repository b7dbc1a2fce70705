import operator

import numpy as np
import pytest
import scipy.sparse
import scipy.special
from hypothesis import given
from hypothesis import strategies as st

import madlinq as ml
from tests.strategies import assert_same, examples, lengths, matrices, shapes

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

BINARY = [operator.add, operator.sub, operator.mul, operator.lt, operator.eq, np.maximum]
UNARY = [operator.neg, abs, np.sqrt, np.exp, np.isnan, np.sign, lambda x: x.real, lambda x: x.imag]


def agree(function, lazy, eager):
    try:
        expected = function(*eager)
    except (TypeError, ValueError, OverflowError) as error:
        with pytest.raises(type(error)):
            function(*lazy)
        return
    result = function(*lazy)
    if result.sparse and np.asarray(expected).dtype == np.float16:
        assert result.dtype == np.float32  # SciPy has no sparse float16.
    else:
        assert_same(result, expected, close=True)


@examples(200)
@given(st.data(), shapes, st.sampled_from(BINARY))
def test_binary_operations_broadcast(data, shape, function):
    def operand():
        stretched = tuple(n if data.draw(st.integers(0, 3)) < 3 else 1 for n in shape)
        return data.draw(matrices(stretched[data.draw(st.sampled_from((0, 0, 0, 1, 2))) :]))

    agree(function, *zip(operand(), operand(), strict=True))


@examples(100)
@given(
    matrices(),
    st.sampled_from([*BINARY, operator.truediv, np.power, operator.mod]),
    st.sampled_from([2, 300, 0.5, 2j, True, np.float32(3), np.int64(2), np.array(2.0)]),
    st.booleans(),
)
def test_scalars_promote_as_in_numpy(pair, function, scalar, left):
    apply = (lambda x: function(scalar, x)) if left else (lambda x: function(x, scalar))
    agree(apply, pair[:1], pair[1:])


@examples(80)
@given(matrices(), st.sampled_from(UNARY))
def test_unary_operations(pair, function):
    agree(function, pair[:1], pair[1:])


@examples(200)
@given(st.data(), lengths, lengths, lengths)
def test_matmul(data, m, k, n):
    A, a = data.draw(matrices(st.sampled_from([(m, k), (m, k), (k,)])))
    B, b = data.draw(matrices(st.sampled_from([(k, n), (k, n), (k,)])))
    assert_same(A @ B, a @ b)
    assert (A @ B).sparse == (A.sparse and B.sparse)


@examples(60)
@given(matrices(st.tuples(lengths, lengths)))
def test_gram_matrices(pair):
    A, a = pair
    adjoint = a.conj().T.astype(a.dtype)
    assert_same(A @ A.T, a @ a.T)
    assert_same(A.H @ A, adjoint @ a)


@pytest.mark.parametrize("x", [np.ones((2, 4), bool), np.full((2, 4), 100, np.int8)])
def test_products_do_not_depend_on_the_tiling(x):
    A = ml.from_array(x, tile=2)
    assert_same(A @ A.T, x @ x.T)


def test_large_integers_stay_exact():
    x = np.array([[2**31 + 1, 3], [-5, 2**30 + 7]])
    assert_same(ml.from_array(x) @ x, x @ x)


def test_empty_dimensions():
    assert_same(ml.ones((0, 1)) + ml.ones((1, 3)), np.ones((0, 3)))
    assert_same(ml.ones((2, 0)) @ ml.ones((0, 3)), np.zeros((2, 3)))


def test_shape_errors_name_both_shapes_at_the_call():
    with pytest.raises(ValueError, match=r"\(2, 1\) and \(4, 2\)"):
        ml.ones((2, 1), tile=1) @ ml.ones((4, 2), tile=1)
    with pytest.raises(ValueError, match=r"\(2, 3\) and \(2,\)"):
        ml.ones((2, 3)) + ml.ones(2)
    with pytest.raises(ValueError, match=r"\(3,\) and \(\)"):
        ml.ones(3) @ 2


@pytest.mark.parametrize("kind", [np.array, scipy.sparse.csr_array, scipy.sparse.csr_matrix])
def test_numpy_and_scipy_operands_on_either_side_stay_lazy(kind):
    s, d = np.array([[0.0, 2.0], [3.0, 0.0]]), np.array([[1.0, 2.0], [3.0, 4.0]])
    S, D = kind(s), ml.from_array(d, tile=1)
    for function in (operator.matmul, operator.add, operator.sub, operator.lt):
        assert_same(function(S, D), function(s, d))
        assert_same(function(D, S), function(d, s))
    assert_same(S / D, s / d)
    assert_same(S @ D[0], s @ d[0])
    assert_same(ml.from_array(S, tile=1) @ S, s @ s)


def test_an_operand_is_taken_as_it_is_at_the_call():
    buffer = np.ones(3)
    total = ml.zeros(3) + buffer
    buffer[:] = 5
    assert_same(total, np.ones(3))


def test_what_stays_sparse():
    S, D = ml.from_array(scipy.sparse.eye_array(4), tile=2), ml.ones((4, 4))
    sparse = [S + S, S * D, D * S, S / 2, S / D[0], -S, S**2, np.sin(S), S > 0, S @ S, S.T, S[1:]]
    dense = [S + D, S + 1, np.cos(S), S == 0, 1 / S, S / S, D / S, S @ D, S[0], S.sum(0), ml.eye(4)]
    assert all(A.sparse for A in sparse) and not any(A.sparse for A in dense)


def test_a_large_sparse_matrix_is_never_made_dense():
    n = 200_000  # One dense block would take 80 GB.
    S = ml.from_array(scipy.sparse.eye_array(n, k=1), tile=n // 2, block=n // 2)
    total, norm, y = ml.compute((S @ S * 3 + S.T).sum(), ml.linalg.norm(S[1:]), S @ ml.ones(n))
    assert (total, y.sum()) == (3 * (n - 2) + n - 1, n - 1)
    assert norm == pytest.approx((n - 2) ** 0.5)


def test_dense_zero_tiles_follow_ieee_rules_element_by_element():
    Z = ml.zeros((2, 2), tile=1)
    assert_same(Z * np.full((2, 2), np.inf), np.full((2, 2), np.nan))
    assert_same(1 / -Z, np.full((2, 2), -np.inf))


def test_other_ufuncs():
    x = np.array([[0.25, 1.5], [-2.75, 3.0]])
    A = ml.from_array(x, tile=1)
    assert_same(scipy.special.erf(A) + 1, scipy.special.erf(x) + 1)
    for part, expected in zip(np.frexp(A), np.frexp(x), strict=True):
        assert_same(part, expected)
    y = alias = np.ones((2, 2))
    y -= A
    assert y is alias and np.array_equal(y, 1 - x)
    with pytest.raises(TypeError, match="Cannot cast"):
        np.add(A, 1, out=np.ones((2, 2), int))


def test_thin_operands_do_not_make_huge_blocks():
    v = ml.ones((100_000, 1))
    assert np.prod((v @ v.T).block) <= 1616**2 and np.prod((v + v.T).block) <= 1616**2


def test_conversions_compute():
    A = ml.from_array([[1.0, 2.0], [3.0, 4.0]], tile=1)
    assert (float(A.sum()), int(A[1, 0]), complex(A[0, 0])) == (10.0, 3, 1 + 0j)
    assert A.max() > 3 and not A.max() > 4
    assert np.asarray(A, int).tolist() == [[1, 2], [3, 4]] and len(A) == 2
    assert ml.compute() == () and ml.compute(A.min(), A.max()) == (1, 4)
    with pytest.raises(ValueError, match="ambiguous"):
        bool(A)


def test_in_place_operators_change_the_matrix_and_no_copy_of_it():
    A = B = ml.ones(3).persist()
    before = A.copy()
    B += 1
    assert_same(A, np.full(3, 2.0))
    assert_same(before, np.ones(3))


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "lil", "dok", "dia", "bsr"])
def test_every_sparse_format_defers_to_a_matrix(form):
    x = np.array([[1.0, 2.0], [3.0, 4.0]])
    S, A = scipy.sparse.csr_array(x).asformat(form), ml.from_array(x.T)
    for name in ("add", "sub", "mul", "truediv", "matmul", "eq", "ne", "lt", "le", "gt", "ge"):
        function = getattr(operator, name)
        assert_same(function(S, A), function(x, x.T))
    assert (S.multiply(A).toarray() == x * x.T).all()


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize("kind", [np.matrix, scipy.sparse.csr_matrix, scipy.sparse.coo_matrix])
def test_a_legacy_matrix_product_is_not_taken_as_element_wise(kind):
    x = np.array([[1.0, 2.0], [3.0, 4.0]])
    A = ml.from_array(x)
    with pytest.raises(TypeError, match=r"x @ A.*from_array"):
        kind(x) * A
    with pytest.raises((TypeError, ValueError), match="exponent"):
        kind(x) ** A
    assert_same(A * kind(x), x * x)
    assert_same(kind(x) * A.sum(), x * 10)


def test_other_names_that_numpy_users_expect():
    x = np.array([[1, 7, 3], [-4, 5, 6]])
    A = ml.from_array(x, tile=2)
    for part, expected in zip(
        divmod(A, 4) + divmod(9, A), divmod(x, 4) + divmod(9, x), strict=True
    ):
        assert_same(part, expected)
    assert f"{A.mean():.2f}" == "3.00" and f"{A}" == repr(A)
    for axes in [(), (None,), (0, 1), ((1, 0),)]:
        assert_same(A.transpose(*axes), x.transpose(*axes))
    assert_same((1j * A).conjugate().copy(), (1j * x).conjugate())


def test_compute_unpacks_a_lone_sequence():
    large, half = ml.from_array(2**53 + 1), ml.from_array(0.5)
    for kind in (list, tuple):
        assert [x.item() for x in ml.compute(kind([large, half]))] == [2**53 + 1, 0.5]


def test_a_function_of_matrices_refuses_tiles():
    for function in (ml.linalg.cholesky, ml.linalg.norm, lambda A: ml.linalg.cholesky(A[0, 0])):
        with pytest.raises(TypeError, match="not the tiles of a program"):
            ml.program(lambda A, f=function: f(A))(ml.eye(2))
