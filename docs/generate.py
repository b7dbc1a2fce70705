"""Write the API reference from the signatures and docstrings, and NumPy's table: ``make docs``.

With ``--check`` nothing is written, and the status is 1 if a page is out of date or a method has
no docstring. The tests do not mind a stale page, so a change to the code need not touch one.
"""

import argparse
import ast
import dataclasses
import inspect
import re
import sys
import textwrap
from functools import cache, cached_property
from itertools import pairwise
from operator import attrgetter
from pathlib import Path

import madlinq as ml
from docs import coverage
from madlinq.client.records import JobReport, Options
from madlinq.frames.report import Report
from madlinq.net.messages import NodeInfo, PublishedInfo
from madlinq.sim.costing import CostRun
from madlinq.sim.faults import Injected
from madlinq.sim.simulation import Run

PACKAGE = ml.__name__
FOLDER = Path(__file__).resolve().parent / "reference"
BANNER = "<!-- Written by `make docs` from the docstrings. Edit those, not this page. -->"

TOP = (
    "Making matrices, and madlinq's errors. In each constructor, `tile` and `block` set how the\n"
    "matrix is cut; leave them out, and madlinq chooses."
)

# ``ml`` is too long for one page. Its other names, and each namespace, have a page without asking.
TOPICS = {
    "matrix": ("Matrix", "Matrix compute"),
    "clients": ("Clients and jobs", "Client Job AsyncClient Scheduler Node TLS"),
    "programs": (
        "Your own algorithms",
        "program tile_op planned iterative keep as_matrix labelled Tiles Tile Cluster",
    ),
}
# The pages of the guide that have examples for each.
GUIDES = {
    "ml": "matrices files tables",
    "matrix": "matrices sparse",
    "clients": "running",
    "programs": "algorithms",
    "frames": "checked-frames",
    "graph": "graphs",
    "learn": "learning",
    "linalg": "linalg",
    "ops": "algorithms",
    "sim": "simulation",
}
# What users are handed, but do not make.
RECORDS = {
    "clients": {
        "Job options": Options,
        "JobReport": JobReport,
        "NodeInfo": NodeInfo,
        "PublishedInfo": PublishedInfo,
    },
    "sim": {"Run": Run, "CostRun": CostRun, "Injected": Injected},
    "frames": {"Report": Report},
}
NOT_MADE = (ml.Matrix, ml.Job, ml.Tiles, ml.Tile)
# Members that only other packages of madlinq use.
INTERNAL = {
    ml.Tiles: "blank least of stored symbol trace viewed",
    ml.Tile: "copied form id origin trace viewed zeroed",
    ml.Cluster: "token",
    Options: "budget parse",
    JobReport: "add",
    ml.sim.Hardware: "link_bytes_s",
}


def exports(name="ml", module=ml):
    """Every public name with its value, through all the namespaces."""
    for short in sorted(getattr(module, "__all__", ()), key=str.lower):
        value = getattr(module, short)
        yield f"{name}.{short}", value
        if inspect.ismodule(value):
            yield from exports(f"{name}.{short}", value)


def is_definition(value):
    """Whether a value can have a docstring of its own, as a constant or an alias cannot."""
    return inspect.ismodule(value) or (
        callable(value) and getattr(value, "__module__", "").startswith(PACKAGE)
    )


def docstring(value):
    text = inspect.getdoc(value) or ""
    # Dataclasses and named tuples make one up from their fields.
    return "" if inspect.isclass(value) and text.startswith(f"{value.__name__}(") else text


def markdown(text):
    """A docstring's paragraphs. An indented one after ``::``, or a doctest, is code."""
    out = []
    for part in text.split("\n\n"):
        if part.startswith(("    ", ">>>")):
            out.append(textwrap.indent(part, "" if part[0] == " " else "    "))
        else:
            pieces = re.split(r"``(.+?)``", re.sub(r"::$", ":", part), flags=re.DOTALL)
            pieces[::2] = [re.sub(r"([*<])", r"\\\1", piece) for piece in pieces[::2]]
            out.append("`".join(pieces))
    return "\n\n".join(out)


class Verbatim(str):
    __repr__ = str.__str__


def signature(name, function):
    """A call as a user writes it, without annotations."""
    shown = []
    for each in inspect.signature(function).parameters.values():
        default = each.default
        if default is not each.empty and hasattr(default, "__name__"):
            default = Verbatim(default.__name__)
        if each.name != "self":
            shown.append(each.replace(annotation=each.empty, default=default))
    awaited = "await " if inspect.iscoroutinefunction(function) else ""
    return f"{awaited}{name}{inspect.Signature(shown)}".replace("'", '"')


def assignments(body, kinds):
    """The names that some statements assign, each with the string that follows it."""
    found = {}
    for line, after in pairwise([*body, None]):
        if isinstance(line, kinds):
            target = line.target if isinstance(line, ast.AnnAssign) else line.targets[0]
            said = isinstance(after, ast.Expr) and isinstance(after.value, ast.Constant)
            found[ast.unparse(target)] = inspect.cleandoc(after.value.value) if said else ""
    return found


@cache
def constants():
    """What is said of those that ``ml.ops`` may export, and of its aliases."""
    root = Path(ml.__file__).parent
    paths = sorted([*root.glob("plan/*.py"), *root.glob("ops/**/*.py")])
    bodies = (ast.parse(path.read_text("utf-8")).body for path in paths)
    found = (assignments(body, ast.Assign | ast.AnnAssign) for body in bodies)
    return {name: text for each in found for name, text in each.items() if text}


def fields(kind):
    """A class's annotated attributes, each with the string that follows it."""
    found = {}
    for base in reversed(kind.__mro__):
        if base.__module__.startswith(PACKAGE) and inspect.get_annotations(base):
            body = ast.parse(textwrap.dedent(inspect.getsource(base))).body[0].body
            found |= assignments(body, ast.AnnAssign)
    return {name: text for name, text in found.items() if is_public(kind, name)}


def methods(kind):
    """A class's own methods and properties, leaving out those of every tuple or exception."""
    found = {}
    for name in sorted(dir(kind), key=str.lower):
        raw = inspect.getattr_static(kind, name, None)
        wrapped = isinstance(raw, property | cached_property | classmethod | staticmethod)
        if is_public(kind, name) and (wrapped or inspect.isfunction(raw)):
            found[name] = getattr(kind, name)
    return found


def is_public(kind, name):
    return not name.startswith("_") and name not in INTERNAL.get(kind, "").split()


def entry(name, value):
    exported = name.startswith("ml.")
    parts = [f"## {name}"]
    short = name.rpartition(".")[2]
    if name.count(".") > 1 and getattr(ml, short, None) is value:
        return [*parts, f"The same as `ml.{short}`."]
    if not is_definition(value):
        said = "The installed version." if name == "ml.__version__" else constants().get(short, "")
        return [*parts, markdown(said)]
    error = inspect.isclass(value) and issubclass(value, BaseException)
    if error:
        parts.append(f"A `{value.__base__.__name__}`.")
    elif exported and callable(value) and value not in NOT_MADE:
        parts.append(f"`{signature(name, value)}`")
    parts.append(markdown(docstring(value)))
    if inspect.isclass(value) and not error:
        parts += members(value)
    return parts


def members(kind):
    rows = []
    for name, text in fields(kind).items():
        if kind is Options:
            name += f"={dataclasses.asdict(Options())[name]!r}".replace("'", '"')
        rows.append(f"- `{name}`" + (f": {' '.join(markdown(text).split())}" if text else ""))
    parts = ["\n".join(rows)]
    for short, member in methods(kind).items():
        if text := docstring(member):
            name = f"{kind.__name__}.{short}"
            call = f"`{signature(name, member)}`" if callable(member) else ""
            parts += [f"### {name}", call, markdown(text)]
    return parts


def last_part(name):
    return f"`{name.rpartition('.')[2]}`"


def guides(stem):
    links = []
    for name in GUIDES.get(stem, "").split():
        title = (FOLDER.parent / "guide" / f"{name}.md").read_text("utf-8").partition("\n")[0]
        links.append(f"[{title.removeprefix('# ')}](../../guide/{name}.md)")
    return f"\n\nExamples: {' · '.join(links)}" if links else ""


def page(title, introduction, entries):
    headings = (name.lower().replace(".", "").replace(" ", "-") for name in entries)
    contents = " ·\n".join(
        f"[{last_part(name)}](#{anchor})" for name, anchor in zip(entries, headings, strict=True)
    )
    parts = [f"# {title}", BANNER, introduction, contents]
    for name, value in entries.items():
        parts += entry(name, value)
    return "\n\n".join(filter(None, parts)) + "\n"


@cache
def pages():
    """The text of each page, by its path."""
    homes = {f"ml.{n}": stem for stem, (_, names) in TOPICS.items() for n in names.split()}
    found = {"ml": ("ml", TOP, {})}
    found |= {stem: (title, "", {}) for stem, (title, _) in TOPICS.items()}
    public = dict(exports())
    # The names of a topic come in its order, and the rest in the alphabet's.
    for name in dict.fromkeys([*homes, *public]):
        value, space = public[name], name.rpartition(".")[0]
        if inspect.ismodule(value) and hasattr(value, "__all__"):
            found[name.removeprefix("ml.")] = (name, markdown(docstring(value)), {})
        else:
            found[homes.get(name, space.removeprefix("ml."))][2][name] = value
    texts = {
        FOLDER / "api" / f"{stem}.md": page(
            title, (introduction + guides(stem)).strip(), entries | RECORDS.get(stem, {})
        )
        for stem, (title, introduction, entries) in found.items()
    }
    rows = "".join(
        f"| [{title}](api/{stem}.md) | {', '.join(map(last_part, entries))} |\n"
        for stem, (title, _, entries) in found.items()
    )
    texts[FOLDER / "api.md"] = (
        f"# API reference\n\n{BANNER}\n\n"
        "These pages give every public name, after `import madlinq as ml`. Whatever is not here "
        "is\ninternal and may change, even if it can be imported. Flags are in the\n"
        "[command reference](commands.md).\n\n"
        f"| Page | Names |\n|---|---|\n{rows}"
    )
    return texts


def undocumented_methods():
    """Those that the pages leave out. The types in ``ml.ops`` show only what they document."""
    kinds = [v for name, v in exports() if inspect.isclass(v) and not name.startswith("ml.ops.")]
    kinds += [kind for records in RECORDS.values() for kind in records.values()]
    return [
        f"{kind.__name__}.{name}"
        for kind in sorted(kinds, key=attrgetter("__name__"))
        for name, member in methods(kind).items()
        if not docstring(member)
    ]


def update(texts, folder, check=False):
    """Give the pages that differ from ``texts``, and unless ``check`` is set bring them in line."""
    stale = [p for p, text in texts.items() if not p.exists() or p.read_text("utf-8") != text]
    gone = sorted(set(folder.glob("*.md")) - set(texts))
    if not check:
        folder.mkdir(exist_ok=True)
        for path in stale:
            path.write_text(texts[path], "utf-8")
        for path in gone:
            path.unlink()
    return stale + gone


def main():
    parser = argparse.ArgumentParser(prog="python -m docs.generate", description=__doc__)
    parser.add_argument("--check", action="store_true", help="write nothing; fail if out of date")
    check = parser.parse_args().check
    texts = pages() | {FOLDER / "numpy.md": coverage.page()}
    changed, missing = update(texts, FOLDER / "api", check), undocumented_methods()
    for path in changed:
        print(path.relative_to(FOLDER.parents[1]), "is out of date" if check else "updated")
    for name in missing:
        print(name, "has no docstring")
    return check and bool(changed or missing)


if __name__ == "__main__":
    sys.exit(main())
