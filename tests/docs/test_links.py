"""Whatever the manual points at exists."""

import re

import pytest

from docs import generate
from tests.docs.pages import PAGES, ROOT, is_generated, name_of, prose, read, sections, spans

FOLDERS = {path.name for home in (ROOT, ROOT / "madlinq") for path in home.glob("*/")}


def links(page):
    targets = re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`]+`", "code", prose(read(page))))
    for target in targets:
        if "://" not in target:
            path, _, anchor = target.partition("#")
            yield (page.parent / path).resolve() if path else page, anchor


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    for path, anchor in links(page):
        assert path in generate.pages() if is_generated(path) else path.exists(), path
        if anchor:
            text = generate.pages()[path] if is_generated(path) else read(path)
            assert anchor in sections(text), f"{path.name}#{anchor}"


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_the_modules_named_exist(page):
    paths = [span for span in spans(read(page)) if re.fullmatch(r"\w+/[\w./]*", span)]
    ours = [path for path in paths if path.endswith(".py") or path.split("/")[0] in FOLDERS]
    assert not [p for p in ours if not ((ROOT / p).exists() or (ROOT / "madlinq" / p).exists())]


def test_the_index_or_the_readme_lists_every_page():
    indexes = (ROOT / "README.md", ROOT / "docs/README.md")
    assert not set(PAGES[1:]) - {path for index in indexes for path, _ in links(index)}


def test_every_picture_is_shown():
    assert set(ROOT.glob("docs/img/*")) <= {path for page in PAGES for path, _ in links(page)}
