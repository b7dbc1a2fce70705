"""A client process for the soak: for each line ``SEED COUNT`` it runs that many mixed jobs.

It prints how each ended, and stops at the first that ends wrongly.
"""

import gc
import random
import sys
from concurrent.futures import CancelledError

import numpy as np

import madlinq as ml
from tests.cluster.rig import PATIENCE_S, assert_factor, entries, until


def expect(error, job):
    try:
        job.result(PATIENCE_S)
    except error:
        return
    raise AssertionError(f"no {error.__name__}")


def matrix(rng):
    n = rng.randrange(24, 64)
    array = entries(*np.ogrid[:n, :n]) + rng.random() * np.eye(n)
    return array, ml.from_array(array, tile=32, block=16)


def product(client, rng):
    array, A = matrix(rng)
    assert np.allclose(client.submit(A @ A).result(PATIENCE_S), array @ array)


def factor(client, rng):
    array, A = matrix(rng)
    options = {"pipelined": rng.random() < 0.5, "check": rng.choice([0, 0.05, "all"])}
    assert_factor(client.submit(ml.linalg.cholesky(A), **options).result(PATIENCE_S), array)


def closure(client, rng):
    array, A = matrix(rng)
    shift = rng.random()
    x = ml.tile_op(lambda x: x + shift, dtype=float)(A)
    assert np.array_equal(client.submit(x).result(PATIENCE_S), array + shift)


def iterate(client, rng):
    array, A = matrix(rng)
    x = client.submit(ml.linalg.cg(A, ml.ones(len(array), tile=32, block=16))).result(PATIENCE_S)
    assert np.allclose(array @ x, 1, atol=1e-3)


def big(client, rng):
    """More than the nodes' memory."""
    return client.persist(ml.random((1200, 1200), seed=rng.getrandbits(30), tile=200))


def spill(client, rng):
    assert abs(client.submit(big(client, rng).mean()).result(PATIENCE_S) - 0.5) < 0.01


def cancel(client, rng):
    A = ml.random((256, 256), seed=rng.getrandbits(30), tile=64)
    job = client.submit(A @ A @ A)
    if rng.random() < 0.5:
        until(lambda: job.progress or job.done())
    if job.cancel():
        expect(CancelledError, job)


def indefinite(client, rng):
    expect(np.linalg.LinAlgError, client.submit(ml.linalg.cholesky(-matrix(rng)[1])))


def raising(client, rng):
    def broken(x):
        raise KeyError(len(x))

    expect(KeyError, client.submit(ml.tile_op(broken, dtype=float)(matrix(rng)[1])))


MIX = {product: 6, factor: 5, closure: 3, iterate: 0.5, spill: 0.5, cancel: 3}
MIX |= {indefinite: 1, raising: 1}


def main(address):
    with ml.Client(address) as client:
        for line in sys.stdin:
            if line == "hold\n":  # It is about to be killed, with blocks kept and a job under way.
                kept = big(client, random.Random())
                job = client.submit(kept @ kept)
                until(lambda job=job: job.progress)
                print("holding", flush=True)
                continue
            seed, count = map(int, line.split())
            rng = random.Random(seed)
            kinds = rng.choices(list(MIX), list(MIX.values()), k=count)
            for kind in kinds:
                kind(client, rng)
            gc.collect()
            print(*(kind.__name__ for kind in kinds), flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
