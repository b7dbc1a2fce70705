"""LAPACK's ratios for QR and least squares, and matrices with given singular values."""

import numpy as np

import madlinq as ml
from tests.accuracy import _norm, _wide, gaussian, hard_inputs, roundoff

SIZES = [0, 1, 2, 3, 5, 10, 50]


def with_spectrum(rng, shape, dtype, values):
    wide = np.promote_types(dtype, float)
    U, V = (np.linalg.qr(gaussian(rng, (n, len(values)), wide))[0] for n in shape)
    return ((U * values) @ V.conj().T).astype(dtype)


def conditioned(rng, shape, dtype, condition, scale=1.0):
    return with_spectrum(rng, shape, dtype, scale * np.geomspace(1, 1 / condition, min(shape)))


def orthogonality_ratio(Q):
    """‖I − Qᴴ Q‖ / (m ε)."""
    eps, Q = roundoff(Q.dtype), _wide(Q)
    return float(_norm(np.eye(Q.shape[1]) - Q.conj().T @ Q) / (max(len(Q), 1) * eps))


def qr_ratio(A, Q, R):
    """The larger of ‖Q R − A‖ / (m ‖A‖ ε) and the ratio of orthogonality."""
    (m, n), k = A.shape, min(A.shape)
    assert Q.shape == (m, k) and R.shape == (k, n) and not np.tril(R, -1).any()
    error = _norm(_wide(Q) @ _wide(R) - _wide(A))
    ratio = error and float(error / _norm(_wide(A)) / (m * roundoff(Q.dtype)))
    return np.max([ratio, orthogonality_ratio(Q)])


def least_squares_ratio(A, x, b):
    """‖Aᴴ (b − A x)‖ / (max(m, n) ‖A‖ ‖b‖ ε)."""
    eps, A, x, b = roundoff(x.dtype), _wide(A), _wide(x), _wide(b)
    error = _norm(A.conj().T @ (b - A @ x))
    return error and float(error / _norm(A) / _norm(b) / (max(A.shape) * eps))


def checked(*matrices):
    """The values, after every check has run and none has complained."""
    with ml.Client() as client:
        job = client.submit(matrices, check="all")
        values = job.result()
    assert not job.report.faults
    return values


def within(limit, build):
    """The values of ``build()``, from a job that had to spill, and kept to this many bytes."""
    with ml.Client(threads=1, memory=limit) as client:
        job = client.submit(build())
        values = job.result()
    assert job.report.bytes_spilled and job.report.peak_memory <= limit
    return values


def lapacks_inputs(m, n, dtype):
    rng = np.random.default_rng([m, n])
    inputs = [conditioned(rng, (m, n), dtype, *kind) for kind in hard_inputs(dtype)]
    for zeros in (np.s_[:, :1], np.s_[:, -1:], np.s_[:, n // 2 :], np.s_[: m // 2], np.s_[:]):
        inputs.append(inputs[0].copy())
        inputs[-1][zeros] = 0
    return inputs
