"""What the pages say of the library's names is so."""

import ast
import inspect
import re

import aiohttp
import pytest

import madlinq as ml
from madlinq.io.text.options import TextOptions as Spelling
from madlinq.ops.operation import Settings
from madlinq.scheduler.http import routes
from tests.docs.pages import PAGES, name_of, read, rows, sections, spans


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_library_calls_in_the_text_take_their_keywords(page):
    library = {
        name: getattr(m, name) for m in (ml.linalg, ml.graph, ml.learn) for name in m.__all__
    }
    for span in spans(read(page)):
        if (call := re.fullmatch(r"(?:ml\.\w+\.)?(\w+)\((.*)\)", span)) and call[1] in library:
            keywords = dict.fromkeys(re.findall(r"(\w+)=", call[2]))
            inspect.signature(library[call[1]]).bind_partial(**keywords)


@pytest.mark.parametrize(
    ("keywords", "page", "section", "table"),
    [
        (Spelling, "files", "text", "| Keyword"),
        (Settings, "algorithms", "tile-operations", "| Declaration"),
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
            url = client.dashboard_url.replace("/?", path.replace("ID", "1") + "?")
            async with http.get(url) as got:
                assert got.status == 200, path
