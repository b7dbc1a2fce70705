"""What the dashboard's records cost a Cholesky of tiny vertices, and how fast it answers.

The cost is far below a machine's drift, so jobs with and without records take turns in one process.
"""

import json
import time
import urllib.request
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from unittest.mock import patch

from benchmarks.harness import (
    Benchmark,
    Contestant,
    Figure,
    Options,
    Records,
    Sample,
    interleave,
)
from benchmarks.vertices import Cholesky

PAIRS = 30
PAIR_VERTICES = 2000
POLL_S = 0.7


def run(options: Options) -> Records:
    field = [
        Contestant("recording", partial(_cost, min(options.size, PAIR_VERTICES))),
        Contestant("watched", partial(_watched, options.size)),
    ]
    return interleave(field, options)


def _cost(vertices: int) -> Sample:
    import madlinq as ml
    from madlinq.scheduler import expansion
    from madlinq.scheduler.stats.journal import Journal

    graph, no_cells = Cholesky(vertices), SimpleNamespace(fresh=lambda: None)

    def cpu_s(recording: bool) -> float:
        with ExitStack() as stack:
            hooks = [(Journal, "begin_round"), (Journal, "reported")]
            for owner, name in [] if recording else hooks:
                stack.enter_context(patch.object(owner, name, lambda *_: None))
            if not recording:
                stack.enter_context(patch.object(expansion, "find_cells", lambda *_: no_cells))
            x, start = graph.lazy(), time.process_time()
            result = x.compute(check=0)
            seconds = time.process_time() - start
        graph.verify(result)
        return seconds

    with ml.Client(threads=1):
        cpu_s(True)
        orders = [(True, False), (False, True)] * (PAIRS // 2)
        pairs = [{recording: cpu_s(recording) for recording in order} for order in orders]
    middle = sorted(pairs, key=lambda pair: pair[True] / pair[False])[PAIRS // 2]
    return {"s": middle[True], "unrecorded s": middle[False]}


def _watched(vertices: int) -> Sample:
    import madlinq as ml

    graph, answers = Cholesky(vertices), []
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with ml.Client(threads=1) as client, TemporaryDirectory() as folder:
        url, key = client.dashboard_url.split("?token=")
        opener.addheaders = [("Authorization", f"Bearer {key}")]
        opener.open(f"{url}health").read()
        job, ended = client.submit(graph.lazy(), check=0), False
        while not ended:
            time.sleep(POLL_S)
            ended, start = job.done(), time.perf_counter()
            if json.load(opener.open(f"{url}api/status"))["jobs"]:
                body = opener.open(f"{url}api/jobs/1").read()
                answers.append((time.perf_counter() - start, len(body)))
        graph.verify(job.result())
        lanes = [lane for band in json.loads(body)["timeline"] for lane in band["lanes"]]
        if sum(span[3] for lane in lanes for span in lane) != job.report.steps:
            raise RuntimeError("the timeline does not have every step")
        start = time.perf_counter()
        job.report.save(path := Path(folder, "report.html"))
        saving = {"save s": time.perf_counter() - start, "report kB": path.stat().st_size / 1e3}
    times, sizes = zip(*answers, strict=True)
    answering = {"answer ms": 1e3 * median(times), "slowest ms": 1e3 * max(times)}
    return {"s": job.report.seconds, **answering, "answer kB": max(sizes) / 1e3, **saving}


FIGURES = [
    Figure(
        "Tiny vertices: CPU time with the dashboard's records over that without",
        "recording",
        per="unrecorded s",
        target="≤ 1.02",
    ),
    Figure("An answer of the dashboard during {size:,} vertices", "watched", of="answer ms"),
    Figure("Its slowest answer", "watched", of="slowest ms", summary=max),
]
BENCHMARK = Benchmark("dashboard", "The dashboard", run, FIGURES, size=1_000_000, rounds=1)
