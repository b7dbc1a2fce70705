"""Jobs as the dashboard's API told of them while they ran. The page's tests play them back."""

import json
import re
from concurrent.futures import CancelledError
from dataclasses import dataclass, field
from functools import cache
from unittest.mock import patch

import numpy as np
import pytest

import madlinq as ml
from madlinq import sim
from madlinq.dashboard.page import to_json
from madlinq.linalg.krylov_recurrence import Recurrence
from madlinq.net.core import Finished, Tick
from madlinq.node.steps import Compute
from madlinq.scheduler.stats.overview import job_detail, overview
from madlinq.sim.machines import Size
from madlinq.sim.simulation import Simulation
from tests.cluster.rig import Gate, hold, source, until

MARKUP = '</script><img src=x onerror="document.title=1"><!-- $script'


def frame(state):
    """All that the API says at one moment."""
    status = overview(state)
    jobs = {job["name"]: job_detail(state, job["id"]) for job in status["jobs"]}
    return json.loads(to_json({"status": status, "jobs": jobs}))


def look(client):
    """A frame of a client's own cluster, taken between two events."""
    frames, state = [], client._session._cluster.state
    client._session._running[1].request(lambda: frames.append(frame(state)))
    return until(lambda: frames)[0]


def jobs_in(path):
    """The data of a saved report."""
    return json.loads(re.search(r'id="saved"[^>]*>(.*?)</script>', path.read_text())[1])


def saved(report, path):
    report.save(path)
    return jobs_in(path)[0]


def spans(job):
    return [(band["node"], *s) for band in job["timeline"] for lane in band["lanes"] for s in lane]


@dataclass
class Film:
    """A simulated job: a frame at each tick and at the end, and the steps that really ran."""

    frames: list = field(default_factory=list)
    steps: list = field(default_factory=list)
    """The node, the time since the job's start, and what tells the step from all others."""
    report: object = None


def film(x, faults=(), nodes=3, seed=0, **options):
    made, options = Film(), {"name": "job", "check": 0, **options}
    simulation = Simulation(x, Size(nodes, 1, 1 << 30), seed, faults, options, invariants=False)
    cluster = simulation.cluster

    def watch(process, event, commands):
        if isinstance(event, Tick) and process is cluster.scheduler:
            made.frames.append(frame(cluster.scheduler_core.state))
        elif isinstance(event, Finished) and isinstance(event.task, Compute):
            job, admission = simulation._job, event.task.admission
            output = admission.vertex.order.outputs[0]
            step = output.stage, output.tile, admission.step
            made.steps.append((process.name, simulation.clock.now_s - job.started_s, step))

    simulation.observers.append(watch)
    made.report = simulation.run().report
    made.frames.append(frame(cluster.scheduler_core.state))
    return made


@cache
def restart():
    """The head restarts at 70% of a factorisation, and takes a node with it for good."""
    faults = [
        sim.Fault("scheduler_restart", progress=0.7, duration_s=2.0, silent=False),
        sim.Fault("crash", progress=0.7, target="node-1", restart=False, silent=False),
    ]
    return film(ml.linalg.cholesky(source("generated", 16, 16)), faults)


@cache
def iteration(method):
    n = 48
    A = ml.from_array(np.diag(np.geomspace(1, 10 if method == "cg" else 1e6, n)), tile=n // 2)
    x = ml.linalg.cg(A, np.ones(n)) if method == "cg" else ml.linalg.svd(A, 2)
    with patch.object(Recurrence, "burst", lambda *_: 4):  # As for a system that is large.
        return film(x, nodes=1)


@ml.tile_op(dtype=float, blockwise="elements")
def must_be_positive(x):
    try:
        return {}[MARKUP]
    except KeyError as error:
        raise AssertionError from error  # </pre><img src=x>


@dataclass
class Jam:
    """One thread: a job fails, one hangs after some work and is cancelled, one waits behind it."""

    node: str = ""
    error: BaseException | None = None
    jammed: dict | None = None
    """The frame while the last waits."""
    after: dict | None = None
    published: dict | None = None


def jam(folder):
    """It saves ``failed.html``, ``running.html``, ``queued.html`` and ``cancelled.html``."""
    made = Jam()
    with Gate(folder / "gate") as gate, ml.Client(threads=1, set_as_default=False) as client:
        made.node = client.nodes()[0].name
        failed = client.submit(must_be_positive(ml.ones((2, 2))), name="failed")
        with pytest.raises(AssertionError) as raised:
            failed.result()
        made.error = raised.value
        failed.report.save(folder / "failed.html")

        A = ml.random((32, 32), seed=0, tile=16)
        slow = client.submit(hold(A @ A, gate.path), name="slow", check=0)
        gate.reached()
        queued = client.submit(ml.ones(3) + 1, name=MARKUP)
        until(lambda: queued.waiting)
        made.jammed = look(client)
        slow.report.save(folder / "running.html")
        queued.report.save(folder / "queued.html")
        slow.cancel()
        slow.report.save(folder / "cancelled.html")
        with pytest.raises(CancelledError):
            slow.result()
        gate.open()
        queued.result()
        made.after = look(client)
        client.publish(MARKUP, ml.ones((1000, 3)))
        made.published = look(client)
    return made
