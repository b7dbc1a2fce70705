import numpy as np
import pytest
import scipy.linalg
import scipy.sparse as sp
from scipy.sparse.linalg import eigsh, spsolve

import madlinq as ml
from examples import structure
from madlinq.linalg import eigh, lanczos, svd
from tests.accuracy import gaussian
from tests.linalg.sweeping import slow, sweep

RNG = np.random.default_rng


def bar(n, free=False):
    """Stiffness and consistent mass."""
    K = sp.diags_array([-1.0, 2, -1], offsets=[-1, 0, 1], shape=(n, n), format="csr")
    if free:
        K[0, 0] = K[-1, -1] = 1
    return K, abs(K) + sp.diags_array(K.diagonal())


def grid(n):
    return sp.kronsum(bar(n)[0], bar(n)[0], format="csr")


def passes(K, M, w, V, expected):
    M = sp.eye_array(len(V), format="csr") if M is None else M
    scale = abs(K).max() * abs(V).max()
    np.testing.assert_allclose(w, expected, rtol=1e-10, atol=1e-12 * abs(K).max() / abs(M).max())
    np.testing.assert_allclose(V.conj().T @ (M @ V), np.eye(len(w)), atol=1e-10)
    return abs(K @ V - M @ V * w).max() < 1e-11 * scale


def wanted(w, k, which, sigma):
    if sigma is None:
        keys = {"largest": -w, "smallest": w, "magnitude": -abs(w)}
    else:
        keys = {"nearest": abs(w - sigma), "above": 1 / (sigma - w), "below": 1 / (w - sigma)}
    return np.sort(w[np.argsort(keys[which])[:k]])


PARTS = [
    ("smallest", None),
    ("nearest", 0.31),
    ("above", 0.31),
    ("below", 0.31),
    ("largest", None),
    ("magnitude", None),
]


@pytest.mark.parametrize(("which", "sigma"), PARTS)
def test_a_dense_complex_pencil(which, sigma):
    X, Y = (gaussian(RNG(seed), (9, 9), complex) for seed in range(2))
    K, M = X + X.conj().T, Y @ Y.conj().T + np.eye(9)
    found = ml.compute(*eigh(K, 2, b=M, which=which, sigma=sigma))
    assert passes(K, M, *found, wanted(scipy.linalg.eigvalsh(K, M), 2, which, sigma))


def test_a_whole_pencil_on_tiles():
    K, M = (x.toarray() for x in bar(9))
    found = ml.compute(*eigh(ml.from_array(np.tril(K), tile=4), b=np.tril(M)))
    assert passes(K, M, *found, scipy.linalg.eigvalsh(K, M))


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("which", "sigma"), [slow(*x) for x in PARTS])
def test_a_sparse_indefinite_pencil(which, sigma, weighted):
    K, M = bar(70)
    K, M = K - sp.diags_array(np.linspace(0, 3, 70)), M if weighted else None
    every = scipy.linalg.eigvalsh(K.toarray(), M.toarray() if weighted else None)
    found = ml.compute(*eigh(K, 3, b=M, which=which, sigma=sigma))
    assert passes(K, M, *found, wanted(every, 3, which, sigma))


@pytest.mark.parametrize("how", [{"which": "smallest"}, slow({"sigma": 0})])
def test_free_bodies_have_rigid_modes_and_repeated_values(how):
    K, M = (sp.block_diag([x] * 2, "csr") for x in bar(40, free=True))
    K, M = 2e11 * K, 1e-3 * M
    found = ml.compute(*eigh(K, 4, b=M, **how))
    assert passes(K, M, *found, scipy.linalg.eigvalsh(K.toarray(), M.toarray())[:4])


@pytest.mark.soak
def test_massless_unknowns_and_supports_by_penalty():
    K, M = bar(200)[0].tolil(), sp.diags_array(np.arange(200) % 2.0)
    inverses = scipy.linalg.eigvalsh(M.toarray()[1:, 1:], K.toarray()[1:, 1:])
    K[0, 0] = 1e30
    w = eigh(K.tocsr(), 3, b=M, which="smallest")[0].compute()
    np.testing.assert_allclose(w, 1 / inverses[:-4:-1], rtol=1e-9)


def test_bad_problems_are_named():
    K, M = bar(70)
    for options, message in [
        ({"which": "nearest"}, "without sigma=, which must be"),
        ({"which": "largest", "sigma": 1}, "with sigma=, which must be"),
        ({"sigma": np.nan}, "finite real"),
        ({"b": np.eye(3)}, "b has shape"),
    ]:
        with pytest.raises(ValueError, match=message):
            eigh(K, 2, **options)
    for b in (-M, M - 3.9 * sp.eye_array(70)):
        with pytest.raises(np.linalg.LinAlgError, match="not positive definite"):
            eigh(K, 2, b=b, sigma=0)[0].compute()


@pytest.fixture
def in_one_step(monkeypatch):
    monkeypatch.delattr(lanczos.Bases, "converge")


@pytest.mark.parametrize("which", ["largest", "smallest"])
def test_one_step_finds_every_copy_of_a_repeated_value(which, in_one_step):
    K, line = grid(30), 2 - 2 * np.cos(np.arange(1, 31) * np.pi / 31)
    K, every = sp.block_diag([K, K], "csr"), np.repeat(np.add.outer(line, line), 2)
    assert passes(K, None, *ml.compute(*eigh(K, 7, which=which)), wanted(every, 7, which, None))


@pytest.mark.parametrize(("shape", "dtype"), [((300, 120), "f4"), ((120, 300), "c16")])
def test_one_step_finds_singular_triplets(shape, dtype, in_one_step):
    A = sp.block_diag([sp.random_array(shape, density=0.1, rng=0, dtype=dtype)] * 3, "csr")
    U, s, Vh = ml.compute(*svd(A, 5))
    close = 200 * np.finfo(dtype).eps * s[0]
    assert abs(s - scipy.linalg.svdvals(A.toarray())[:5]).max() < close
    assert max(abs(A @ Vh.conj().T - U * s).max(), abs(Vh @ Vh.conj().T - np.eye(5)).max()) < close


@pytest.mark.soak
def test_the_modes_pass_after_faults():
    (K, M), H = bar(50), grid(10)
    lowest, top = (
        scipy.linalg.eigvalsh(K.toarray(), M.toarray())[:2],
        np.linalg.eigvalsh(H.toarray())[-3:],
    )

    def build(rng, tiling):
        if rng.integers(2):
            return eigh(ml.from_array(H, **tiling), 3), lambda *x: passes(H, None, *x, top)
        made = eigh(ml.from_array(K, **tiling), 2, b=M, which="smallest")
        return made, lambda *x: passes(K, M, *x, lowest)

    sweep(build, range(6), [{"tile": 60}])


@pytest.mark.soak
def test_the_structure_of_the_example_against_scipy():
    K, M = structure.assemble((24, 4, 3))
    deflections, hertz = structure.analyse(K, M)
    weight = M @ np.tile([0, 0, -9.81], len(deflections))
    np.testing.assert_allclose(deflections.ravel(), spsolve(K, weight), atol=1e-13)
    np.testing.assert_allclose((2 * np.pi * hertz) ** 2, eigsh(K, 10, M, sigma=0)[0], rtol=1e-9)


@pytest.mark.soak
def test_a_free_cube_has_six_rigid_modes_and_triples():
    K, M = structure.assemble((4, 4, 4), clamped=False)
    expected = scipy.linalg.eigvalsh(K.toarray(), M.toarray())[:14]
    assert passes(K, M, *ml.compute(*eigh(K, 14, b=M, which="smallest")), expected)
    assert passes(K, M, *ml.compute(*eigh(K, 4, b=M, sigma=0)), expected[:4])
