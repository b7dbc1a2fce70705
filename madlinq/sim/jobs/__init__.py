"""The small jobs that sweeps run. Their sizes leave ragged tiles and blocks."""

from madlinq.sim.jobs import functions, programs, solvers
from madlinq.sim.jobs.job import SweepJob

JOBS: dict[str, SweepJob] = {
    name: job
    for module in (programs, functions, solvers)
    for name, job in vars(module).items()
    if isinstance(job, SweepJob)
}
