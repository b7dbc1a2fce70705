"""The reference's generator. Whether its pages are up to date is for `make docs-check` to say."""

from dataclasses import dataclass

import pytest

from docs import generate
from tests.docs.pages import sections

RELEASED = {
    "ml": "AsyncClient Client FaultDetected InputError Job JobFailed Matrix Node NotConverged "
    "Scheduler TLS Tile Tiles __version__ compute eye from_array from_dask from_frame "
    "from_function ones program random read read_edges read_entries tile_op zeros",
    "ml.linalg": "cg cho_solve cholesky det eigh eigvalsh inv lstsq lu matmul matrix_rank norm "
    "pinv qr slogdet solve solve_triangular svd svdvals",
    "ml.graph": "betweenness bfs components matching mcl pagerank rmat semi_clusters",
    "ml.learn": "kmeans recommend rlsi",
    "ml.ops": "gemm potrf syrk trsm",
    "ml.sim": "Fault Faults Hardware SimulationError run",
    "ml.frames": "checked explain map_rows",
    "Matrix": "H T all any argmax argmin astype block col_labels compute conj conjugate copy "
    "count_nonzero diagonal dtype explain imag item max mean min ndim normalize persist prune real "
    "retile row_labels shape size sparse sum tile to_dask to_frame top_k transpose with_labels "
    "write",
    "Client": "address close compute dashboard_url nodes on_dask persist scale submit",
    "AsyncClient": "address close compute dashboard_url nodes persist scale start submit",
    "Job": "cancel done progress report result waiting",
    "Scheduler": "address close dashboard_url start",
    "Node": "close start wait",
    "Tiles": "H T astype copy grid indices lower shape upper zeros",
    "Tile": "H T astype conj dtype is_zero shape",
}


def headings():
    return {line.lstrip("# ") for text in generate.pages().values() for line in text.splitlines()}


def test_every_public_name_has_a_docstring():
    defined = {name: value for name, value in generate.exports() if generate.is_definition(value)}
    assert "ml.linalg.solve" in defined
    assert not [name for name, value in defined.items() if not generate.docstring(value)]


def test_every_public_name_is_on_a_page():
    assert not dict(generate.exports()).keys() - headings()


@pytest.mark.parametrize("owner", RELEASED)
def test_released_names_stay(owner):
    assert not {f"{owner}.{name}" for name in RELEASED[owner].split()} - headings()


@dataclass
class Sample:
    """Gives ``a * b`` if a < b, with **options.

    For example::

        sample.run()
    """

    size: int = 0
    """In ``bytes``."""
    _secret: int = 0

    async def run(self, kind: type = float, /, *, mode: str = "r", **options: int) -> None:
        """Runs."""

    def helper(self) -> None: ...


def test_a_class_is_shown_with_its_fields_and_documented_methods(monkeypatch):
    monkeypatch.setattr(generate, "PACKAGE", __name__)
    text = generate.page("Title", "", {"Sample": Sample})
    assert "[`Sample`](#sample)" in text
    assert {name: body.strip() for name, body in sections(text).items() if name != "title"} == {
        "sample": "Gives `a * b` if a \\< b, with \\*\\*options.\n\nFor example:\n\n"
        "    sample.run()\n\n- `size`: In `bytes`.",
        "samplerun": '`await Sample.run(kind=float, /, *, mode="r", **options)`\n\nRuns.',
    }


def test_stale_pages_are_found_and_rewritten(tmp_path):
    same, changed, gone, new = (tmp_path / f"{name}.md" for name in "abcd")
    for page in (same, changed, gone):
        page.write_text("old")
    texts = {same: "old", changed: "new", new: "new"}
    assert generate.update(texts, tmp_path, check=True) == [changed, new, gone]
    assert changed.read_text() == "old"
    generate.update(texts, tmp_path)
    assert {page: page.read_text() for page in tmp_path.iterdir()} == texts
