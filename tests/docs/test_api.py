"""The public names stay as ``docs/reference/api.md`` gives them, and it leaves none out."""

import ast
import dataclasses
import inspect
import re
from operator import attrgetter

import aiohttp
import pytest

import madlinq as ml
from madlinq.client.records import JobReport, Options
from madlinq.dashboard import routes
from madlinq.frames.report import Report
from madlinq.io.text.dialect import Options as Spelling
from madlinq.linalg.lanczos import Search
from madlinq.matrix.tile_ops import Declarations
from madlinq.net.messages import NodeInfo
from madlinq.sim.costing import CostRun
from madlinq.sim.faults import Injected
from madlinq.sim.simulation import Run
from tests.docs.pages import PAGES, name_of, read, rows, sections, spans

EXPORTS = {
    "ml": "AsyncClient Client FaultDetected InputError Job JobFailed Matrix Node NotConverged "
    "Scheduler TLS Tile Tiles __version__ compute eye frames from_array from_dask from_frame "
    "from_function graph learn linalg ones ops program random read read_edges read_entries sim "
    "tile_op zeros",
    "ml.linalg": "cg cho_solve cholesky det eigh eigvalsh inv lstsq lu matmul matrix_rank norm "
    "pinv qr slogdet solve solve_triangular svd svdvals",
    "ml.graph": "betweenness bfs components matching mcl pagerank rmat semi_clusters",
    "ml.learn": "kmeans recommend rlsi",
    "ml.ops": "gemm potrf syrk trsm",
    "ml.sim": "Fault Faults Hardware SimulationError run",
    "ml.frames": "checked explain map_rows",
}
MADE = [ml.Client, ml.AsyncClient, ml.Scheduler, ml.Node]
GIVEN = [ml.Matrix, ml.Tiles, ml.Tile, ml.Job, JobReport, NodeInfo, Run, CostRun, Injected, Report]
INTERNAL = {
    "Tiles": "blank broadcast layout least of sparse stored symbol trace viewed",
    "Tile": "copied form id origin trace viewed zeroed",
    "JobReport": "add",
    "Injected": "count index",
}
"""Members that other packages of madlinq use, or that every tuple has."""

OWNERS = {"ml": ml} | {kind.__name__: kind for kind in (*MADE, *GIVEN, ml.sim.Faults)}
ENTRY = re.compile(rf"(await )?((?:{'|'.join(OWNERS)})(?:\.\w+)+)(\(.*\))?")
PAGE = read("docs/reference/api.md")
ENTRIES = {
    entry[2]: entry
    for row in rows(PAGE)
    for span in spans(row[0])
    if (entry := ENTRY.fullmatch(span))
}


def find(name):
    owner, _, rest = name.partition(".")
    return attrgetter(rest)(OWNERS[owner]) if rest else OWNERS[owner]


def listed(owner):
    return {name.rpartition(".")[2] for name in ENTRIES if name.rpartition(".")[0] == owner}


def members(kind):
    fields = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
    names = {*dir(kind), *(field.name for field in fields)}
    return {name for name in names if not name.startswith("_")}


def parameters(function):
    given = inspect.signature(function).parameters.values()
    return [(p.name, p.kind.name, repr(p.default)) for p in given if p.name != "self"]


@pytest.mark.parametrize("package", EXPORTS)
def test_exports(package):
    exports = set(EXPORTS[package].split())
    assert set(find(package).__all__) == exports
    given = {kind.__name__ for kind in GIVEN if f"`{package}.{kind.__name__}`" in PAGE}
    assert listed(package) | given == exports
    assert all(hasattr(find(package), name) for name in exports)


@pytest.mark.parametrize("kind", MADE + GIVEN, ids=attrgetter("__name__"))
def test_members(kind):
    assert listed(kind.__name__) == members(kind) - set(INTERNAL.get(kind.__name__, "").split())


@pytest.mark.parametrize("name", ENTRIES)
def test_signature(name):
    awaited, _, signature = ENTRIES[name].groups()
    owner, _, member = name.rpartition(".")
    value = getattr(find(owner), member, None)  # A field need not be an attribute of its class.
    if signature is None:
        assert not callable(value) or issubclass(value, Exception)
    else:
        assert parameters(value) == parameters(eval(f"lambda {signature[1:-1]}: 0"))
        assert inspect.iscoroutinefunction(value) == bool(awaited)


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_library_calls_in_the_text_take_their_keywords(page):
    library = {
        name: getattr(m, name) for m in (ml.linalg, ml.graph, ml.learn) for name in m.__all__
    }
    for span in spans(read(page)):
        if (call := re.fullmatch(r"(?:ml\.\w+\.)?(\w+)\((.*)\)", span)) and call[1] in library:
            keywords = dict.fromkeys(re.findall(r"(\w+)=", call[2]))
            inspect.signature(library[call[1]]).bind_partial(**keywords)


def test_job_options():
    options = [span for row in rows(sections(PAGE)["job-options"]) for span in spans(row[0])]
    assert eval(f"dict({', '.join(options)})") == dataclasses.asdict(Options())


@pytest.mark.parametrize(
    ("keywords", "page", "section", "table"),
    [
        (Spelling, "files", "text", "| Keyword"),
        (Search, "linalg", "the-top-k", "| Option"),
        (Declarations, "algorithms", "tile-operations", "| Declaration"),
    ],
)
def test_keywords_behind_two_stars(keywords, page, section, table):
    text = sections(read(f"docs/guide/{page}.md"))[section]
    text = text[text.index(table) :].split("\n\n")[0]
    names = {span.partition("=")[0] for row in rows(text) for span in spans(row[0])}
    assert names == set(keywords.__annotations__)


async def test_routes():
    paths = {
        s
        for row in rows(sections(read("docs/guide/dashboard.md"))["the-api"])
        for s in spans(row[0])
    }
    constants = (
        n.value for n in ast.walk(ast.parse(inspect.getsource(routes))) if "value" in vars(n)
    )
    served = {c for c in constants if isinstance(c, str) and c.startswith("/")}
    assert paths == {re.sub(r"\(.*\)", "ID", path) for path in served}
    assert paths == {"/", "/health", "/metrics", "/api/status", "/api/jobs/ID"}

    async with ml.AsyncClient(threads=1) as client, aiohttp.ClientSession() as http:
        await client.compute(ml.ones(2) + 1)
        for path in paths:
            async with http.get(client.dashboard_url.rstrip("/") + path.replace("ID", "1")) as got:
                assert got.status == 200, path
