"""Which flipped bits the checks catch (simulated), and what each budget covers and costs."""

import os
from pathlib import Path
from statistics import median

import numpy as np

import madlinq as ml
from benchmarks.harness import Options, table
from madlinq import sim

SIZE = 4096
BUDGETS = (0.005, 0.01, 0.02, 0.05, 0.1, 0.2, "all")
IMAGES = Path(__file__).resolve().parents[1] / "docs" / "img"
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


def by_bit(dtype: type, flips: int) -> tuple[list[float], float]:
    """The share caught at each position, and the largest error in any result."""
    runs = [
        [flip(dtype, bit, bit * flips + k) for k in range(flips)]
        for bit in range(np.finfo(dtype).bits)
    ]
    shares = [sum(caught for caught, _ in each) / flips for each in runs]
    return shares, float(np.max([error for each in runs for _, error in each]))


def by_budget(n: int, rounds: int) -> dict[float | str, tuple[float, float]]:
    """The median coverage and cost that a Cholesky factorisation reports."""
    array = np.random.default_rng(0).random((n, n))
    array[np.diag_indices(n)] += n
    x = ml.linalg.cholesky(ml.from_array(array))
    reports = {budget: [] for budget in BUDGETS}
    with ml.Client() as client:
        client.compute(x, check="all")
        for _ in range(rounds):
            for budget in BUDGETS:
                job = client.submit(x, check=budget, on_fault="raise")
                job.result()
                reports[budget].append(job.report)
    return {
        budget: (median(r.check_coverage for r in each), median(r.check_cost for r in each))
        for budget, each in reports.items()
    }


def plot_bits(shares: dict[type, list[float]], flips: int) -> None:
    from matplotlib.figure import Figure

    figure = Figure((7.5, 4.2), layout="constrained")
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


def plot_budgets(measured: dict[float | str, tuple[float, float]], n: int) -> None:
    from matplotlib.figure import Figure

    figure = Figure((7.5, 3.2), layout="constrained")
    figure.suptitle(f"Cholesky, n = {n}, embedded: what each budget buys")
    names = [str(budget) for budget in measured]
    left, right = figure.subplots(1, 2)
    for side, (axes, label) in enumerate(((left, "flops covered"), (right, "cost of checks"))):
        bars = axes.bar(names, [100 * pair[side] for pair in measured.values()])
        axes.bar_label(bars, fmt="%.1f", fontsize=8)
        axes.set(xlabel="check=", ylabel=f"{label}, %")
        axes.margins(y=0.1)
    limits = [100 * budget for budget in measured if budget != "all"]
    right.plot(names[: len(limits)], limits, "_", color="C1", ms=24, mew=2, label="budget")
    right.legend(loc="upper left", frameon=False)
    figure.savefig(IMAGES / "checks-budget.png", dpi=100)


def run(options: Options) -> bool:
    n, flips = options.size or SIZE, _FLIPS_A_ROUND * options.rounds
    measured = by_budget(n, options.rounds)
    print(f"\n## Checks by budget: Cholesky, n = {n}, medians of {options.rounds}\n")
    rows = [[str(budget), *(f"{x:.1%}" for x in pair)] for budget, pair in measured.items()]
    print(table(["check=", "Coverage", "Cost"], rows), flush=True)

    found = {dtype: by_bit(dtype, flips) for dtype in (np.float64, np.float32)}
    print(f'\n## Flipped bits in a product with check="all": simulated, {flips} a bit\n')
    rows = [
        [
            dtype.__name__,
            f"{np.mean(shares):.0%}",
            str(max((bit + 1 for bit, share in enumerate(shares) if share < 1), default=0)),
            f"{worst:.1e}",
        ]
        for dtype, (shares, worst) in found.items()
    ]
    print(table(["Type", "Caught", "All caught from bit", "Largest error delivered"], rows))
    if os.environ.get("BENCHMARKS_PLOTS") == "1":
        IMAGES.mkdir(exist_ok=True)
        plot_bits({dtype: shares for dtype, (shares, _) in found.items()}, flips)
        plot_budgets(measured, n)
    return found[np.float64][1] < 1e-6
