"""With every check on, no wrong entry reaches a result, wherever it arises."""

from collections import Counter
from functools import cache
from random import Random

import numpy as np
import pytest
from scipy.sparse import csr_array

import madlinq as ml
from madlinq import sim
from madlinq.net.core import Finished
from madlinq.node.steps import Compute
from madlinq.sim.machines import Size
from madlinq.sim.simulation import Simulation
from tests.accuracy import THRESHOLD, cholesky_ratio, positive_definite, roundoff, solve_ratio

rng = np.random.default_rng(0)
S = positive_definite(rng, 4, float)
T = np.linalg.cholesky(S)
G, H = rng.standard_normal((2, 4, 4))
P = G * (abs(G) > 0.4)


def upload(x):
    return ml.from_array(x, tile=4, block=2)


def near(expected):
    """‖x − expected‖ / (n ‖expected‖ ε)"""

    def ratio(x):
        x = x.toarray() if hasattr(x, "toarray") else x
        return abs(x - expected).sum() / (4 * abs(expected).sum() * roundoff(float))

    return ratio


@ml.tile_op
def halve(x):
    return x / 2


@ml.tile_op(check=lambda root, x: np.allclose(root**3, x, rtol=1e-12, atol=0))
def cube_root(x):
    return np.cbrt(x)


@cache
def jobs():
    """Each job, and the accuracy ratio of its result."""
    A, B, b = upload(G), upload(H), upload(H[:, :2])
    drawn = ml.random((4, 4), seed=0, tile=4, block=2)
    return {
        "matmul": (ml.from_array(G, tile=(2, 4), block=2) @ b, near(G @ H[:, :2])),
        "gram": (A @ A.T, near(G @ G.T)),
        "sparse": (upload(csr_array(P)) @ b, near(P @ H[:, :2])),
        "cholesky": (ml.linalg.cholesky(upload(S)), lambda L: cholesky_ratio(S, L)),
        "cho_solve": (ml.linalg.cho_solve(upload(T), b), lambda x: solve_ratio(S, x, H[:, :2])),
        "triangular": (
            ml.linalg.solve_triangular(upload(T), b, lower=True),
            lambda x: solve_ratio(T, x, H[:, :2]),
        ),
        "elementwise": (A * B + 1, near(G * H + 1)),
        "sum": (abs(A).sum(axis=0), near(abs(G).sum(axis=0))),
        "argmax": (A.argmax(axis=1), near(G.argmax(axis=1))),
        "transpose": (A.T + B, near(G.T + H)),
        "retile": (A.retile(4, 3), near(G)),
        "slice": (A[1:, :3], near(G[1:, :3])),
        "diagonal": (A.diagonal(), near(G.diagonal())),
        "generate": (drawn + ml.eye(4, tile=4, block=2), near(drawn.compute() + np.eye(4))),
        "user": (cube_root(halve(A)), near(np.cbrt(G / 2))),
    }


KINDS = ("kernel_corruption",) * 3 + ("memory_corruption", "wire_corruption", "damaged_spill")
SPILLING = ("matmul", "gram", "cholesky", "cho_solve", "triangular")


@cache
def rehearsal(name, size):
    """The bits of the result, and the events at which the job's steps end."""
    simulation = Simulation(jobs()[name][0], size, 0, (), {"check": "all"}, invariants=False)
    ends = []

    def watch(process, event, commands):
        if isinstance(getattr(event, "task", None), Compute):
            ends.append(simulation.clock.events)

    simulation.observers.append(watch)
    return simulation.run().result, ends


def strike(x, size, seed, fault):
    """The run, and whether the kernel that was struck belongs to a stage check."""
    simulation = Simulation(x, size, seed, [fault], {"check": "all"}, invariants=False)
    in_check = []

    def watch(process, event, commands):
        struck = [each.target for each in simulation.injected if each.kind == "kernel_corruption"]
        ended = isinstance(event, Finished) and isinstance(event.task, Compute)
        if ended and process.machine in struck and not in_check:
            stage = event.task.admission.vertex.order.outputs[0].stage
            in_check.append(bool(simulation.cluster.scheduler_core.state.stages[stage].covers))

    simulation.observers.append(watch)
    return simulation.run(), any(in_check)


def inject(seed):
    """Run a job with one fault, trying other points until it strikes."""
    rng = Random(seed)
    kind = rng.choice(KINDS)
    name = rng.choice(SPILLING if kind == "damaged_spill" else list(jobs()))
    size = Size(1, 1, 160) if kind == "damaged_spill" else Size(rng.choice((1, 1, 2)), 1, 1 << 20)
    x, ratio = jobs()[name]
    event = rng.randrange(rng.choice(rehearsal(name, size)[1]) + 1)
    error = rng.choice((-1, 1)) * rng.choice((1e-6, 1e-6, 10 ** rng.uniform(-6, 3)))
    points = (event, event // 2, 0, *rehearsal(name, size)[1])
    # The seed picks the same node at every point, and that one may never hold a block.
    for target, point in [(node, at) for node in (None, "node-1", "node-2") for at in points]:
        fault = sim.Fault(kind, event=point, error=error, target=target)
        run, in_check = strike(x, size, seed, fault)
        assert ratio(run.result) < THRESHOLD, (seed, name, run.injected)
        if run.injected:
            return name, run, in_check
    pytest.fail(f"seed {seed}: the {kind} never struck {name}")


def sweep(seeds):
    struck, reported = Counter(), Counter()
    for seed in seeds:
        name, run, in_check = inject(seed)
        (fault,) = run.injected
        # An error in the check's own bounds, or in a block that nobody reads again, harms nothing.
        kind = "check" if in_check else fault.kind
        struck[kind] += 1
        reported[kind] += bool(run.report.faults)
        if kind == "kernel_corruption":
            assert {found.node for found in run.report.faults} == {fault.target}, (seed, name)
    print({kind: f"{reported[kind]} of {count} reported" for kind, count in struck.items()})
    assert struck.keys() >= set(KINDS)
    assert reported["memory_corruption"] > struck["memory_corruption"] / 2


def test_injections():
    sweep(range(36))


@pytest.mark.soak
@pytest.mark.parametrize("first", range(0, 5000, 500))
def test_many_injections(first):
    sweep(range(first, first + 500))


def test_without_checks_the_ratios_notice_such_an_error():
    fault = sim.Fault("wrong_node", error=1e-6)
    for name, (x, ratio) in jobs().items():
        run = sim.run(x, nodes=1, faults=fault, check=0, invariants=False)
        assert ratio(run.result) > THRESHOLD, name
