"""What the dashboard's records cost, and how fast it answers (size: a million vertices).

The cost is far below a machine's drift, so jobs with and without records take turns in one process.
"""

import json
import time
import urllib.request
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from unittest.mock import patch

from benchmarks.harness import Contestant, Goal, Options, figures, interleave, publish
from benchmarks.vertices import Cholesky

SIZE = 1_000_000
PAIRS = 30
PAIR_VERTICES = 2000
POLL_S = 0.7


@dataclass(frozen=True)
class Watched:
    vertices: int
    seconds: float
    answer_s: float
    slowest_answer_s: float
    answer_bytes: int
    save_s: float
    report_bytes: int


def run(options: Options) -> bool:
    size = options.size or SIZE
    costs = interleave([Contestant("recording", partial(_cost, min(size, PAIR_VERTICES)))], options)
    watched = interleave([Contestant("watched", partial(_watched, size))], options)
    right = not costs or publish(
        "The cost of recording",
        f"Processor time of an embedded Cholesky of tiny vertices; the median of {PAIRS} pairs.",
        costs,
        {"With / without": float},
        [Goal("with records / without", figures(costs, "recording", float), "≤ 1.02")],
        judged=size == SIZE,
    )
    columns = {
        "Vertices": lambda r: r.vertices,
        "Seconds": lambda r: r.seconds,
        "Answer, ms": lambda r: 1e3 * r.answer_s,
        "Slowest, ms": lambda r: 1e3 * r.slowest_answer_s,
        "Answer, kB": lambda r: r.answer_bytes / 1e3,
        "Saving, ms": lambda r: 1e3 * r.save_s,
        "Report, kB": lambda r: r.report_bytes / 1e3,
    }
    method = "A Cholesky of tiny vertices, whose views are fetched as often as the page does."
    return (not watched or publish("A watched job", method, watched, columns, [], False)) and right


def _cost(vertices: int) -> float:
    import madlinq as ml
    from madlinq.scheduler import expansion
    from madlinq.scheduler.journal.book import Journal

    graph = Cholesky(vertices)

    def cpu_s(recording: bool) -> float:
        with ExitStack() as stack:
            hooks = [(Journal, "begin_round"), (Journal, "reported"), (expansion, "find_cells")]
            for owner, name in [] if recording else hooks:
                stack.enter_context(patch.object(owner, name, lambda *_: None))
            x, start = graph.lazy(), time.process_time()
            result = x.compute(check=0)
            seconds = time.process_time() - start
        graph.verify(result)
        return seconds

    with ml.Client(threads=1):
        cpu_s(True)
        orders = [(True, False), (False, True)] * (PAIRS // 2)
        pairs = [{recording: cpu_s(recording) for recording in order} for order in orders]
    return median(pair[True] / pair[False] for pair in pairs)


def _watched(vertices: int) -> Watched:
    import madlinq as ml

    graph, answers = Cholesky(vertices), []
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with ml.Client(threads=1) as client, TemporaryDirectory() as folder:
        url = client.dashboard_url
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
        saving = time.perf_counter() - start, path.stat().st_size
    times, sizes = zip(*answers, strict=True)
    report = job.report
    return Watched(report.vertices, report.seconds, median(times), max(times), max(sizes), *saving)
