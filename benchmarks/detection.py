"""Which flipped bits the checks catch (simulated), and what each budget covers and costs.

With BENCHMARKS_PLOTS=1 it draws both in docs/img.
"""

import os
import random
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np

import madlinq as ml
from benchmarks.harness import (
    Benchmark,
    Contestant,
    Figure,
    Options,
    Records,
    Sample,
    interleave,
)
from madlinq import sim

BUDGETS = (0.005, 0.01, 0.02, 0.05, 0.1, 0.2, "all")
IMAGES = Path(__file__).resolve().parents[1] / "docs" / "img"
TYPES = {"float64": np.float64, "float32": np.float32}
_EDGE = 64
_FLIPS_A_ROUND = 4


def flip(dtype: type, bit: int, seed: int) -> tuple[bool, float]:
    """Flip a bit of a product. Was that caught, and how far off is the result, relatively?"""
    a, b = np.random.default_rng(seed).standard_normal((2, _EDGE, _EDGE)).astype(dtype)
    fault = sim.Fault("kernel_corruption", operation="gemm", bit=bit)
    x = ml.from_array(a) @ ml.from_array(b)
    run = sim.run(x, 1, seed, fault, invariants=False, check="all")
    if not run.injected:
        raise RuntimeError(f"the flip of bit {bit} with seed {seed} never struck")
    right = a.astype(float) @ b
    return bool(run.report.faults), float(abs(run.result - right).max() / abs(right).max())


def by_bit(dtype: type) -> Sample:
    """The share caught at each position, and the largest error in any result."""
    seed = random.randrange(2**30)
    runs = [
        [flip(dtype, bit, seed + bit * _FLIPS_A_ROUND + k) for k in range(_FLIPS_A_ROUND)]
        for bit in range(np.finfo(dtype).bits)
    ]
    shares = [sum(caught for caught, _ in each) / len(each) for each in runs]
    error = float(np.max([error for each in runs for _, error in each]))
    if dtype is np.float64 and not error < 1e-6:
        raise ArithmeticError(f"an error of {error:.1e} was delivered, with seeds from {seed}")
    sure = max((bit + 1 for bit, share in enumerate(shares) if share < 1), default=0)
    return {"seed": seed, "shares": shares, "error": error, "sure from": sure}


def by_budget(n: int) -> Sample:
    """The coverage and cost that a Cholesky factorisation reports."""
    array, sample = np.random.default_rng(0).random((n, n)), {}
    array[np.diag_indices(n)] += n
    x = ml.linalg.cholesky(ml.from_array(array))
    with ml.Client(cache=False) as client:
        client.compute(x, check="all")
        for budget in BUDGETS:
            job = client.submit(x, check=budget, on_fault="raise")
            job.result()
            sample[f"{budget} coverage %"] = 100 * job.report.check_coverage
            sample[f"{budget} cost %"] = 100 * job.report.check_cost
    return sample


def plot_bits(shares: dict[type, list[float]], flips: int) -> None:
    import matplotlib.figure

    figure = matplotlib.figure.Figure((7.5, 4.2), layout="constrained")
    figure.suptitle(
        f"Flipped bits caught in a {_EDGE} × {_EDGE} product (simulated, {flips} a bit)"
    )
    for axes, (dtype, caught) in zip(figure.subplots(len(shares)), shares.items(), strict=True):
        fraction, bits = np.finfo(dtype).nmant, np.arange(len(caught))
        parts = {"fraction": bits[:fraction], "exponent": bits[fraction:-1], "sign": bits[-1:]}
        for name, part in parts.items():
            axes.bar(part, [100 * caught[bit] for bit in part], label=name)
        axes.set(ylabel=f"{dtype.__name__}, % caught", xlim=(-1, len(caught)))
    axes.set_xlabel("bit, from the least significant")
    figure.axes[0].legend(loc="upper left", frameon=False)
    figure.savefig(IMAGES / "checks-bits.png", dpi=100)


def plot_budgets(samples: list[Sample], n: int) -> None:
    import matplotlib.figure

    figure = matplotlib.figure.Figure((7.5, 3.2), layout="constrained")
    figure.suptitle(f"Cholesky, n = {n}, embedded: what each budget buys")
    names = [str(budget) for budget in BUDGETS]
    left, right = figure.subplots(1, 2)
    for axes, of, label in ((left, "coverage", "flops covered"), (right, "cost", "cost of checks")):
        bars = axes.bar(names, [median(s[f"{name} {of} %"] for s in samples) for name in names])
        axes.bar_label(bars, fmt="%.1f", fontsize=8)
        axes.set(xlabel="check=", ylabel=f"{label}, %")
        axes.margins(y=0.1)
    limits = [100 * budget for budget in BUDGETS if budget != "all"]
    right.plot(names[: len(limits)], limits, "_", color="C1", ms=24, mew=2, label="budget")
    right.legend(loc="upper left", frameon=False)
    figure.savefig(IMAGES / "checks-budget.png", dpi=100)


def run(options: Options) -> Records:
    field = [Contestant(name, partial(by_bit, dtype)) for name, dtype in TYPES.items()]
    records = interleave([*field, Contestant("budgets", partial(by_budget, options.size))], options)
    if os.environ.get("BENCHMARKS_PLOTS") == "1" and all(r.samples for r in records.values()):
        shares = {
            dtype: np.mean([sample["shares"] for sample in records[name].samples], axis=0).tolist()
            for name, dtype in TYPES.items()
        }
        plot_bits(shares, _FLIPS_A_ROUND * options.rounds)
        plot_budgets(records["budgets"].samples, options.size)
    return records


_worst = partial(Figure, summary=max, simulated=True)
FIGURES = [
    _worst(
        "Flipped bits in a product: the lowest bit from which all are caught",
        "float64",
        of="sure from",
    ),
    _worst("Largest relative error delivered, float64", "float64", of="error", target="< 1e-6"),
    _worst("The same in float32", "float32", of="error"),
    Figure("Cholesky, n = {size}, `check=0.1`: coverage", "budgets", of="0.1 coverage %"),
    Figure("`check=0.1`: `check_cost`", "budgets", of="0.1 cost %"),
]
BENCHMARK = Benchmark("detection", "What checks catch", run, FIGURES, size=4096, rounds=3)
