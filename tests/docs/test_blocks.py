"""Every fenced block of the manual is run, or is parsed where it cannot be, or is output."""

import argparse
import ast
import inspect
import re
import runpy
import shlex
import subprocess
import sys
import tomllib
import warnings
from operator import attrgetter
from unittest.mock import patch

import pytest
import typer

import madlinq as ml
from madlinq.cli.app import app
from tests.docs.pages import PAGES, blocks, name_of, prose, read
from tests.docs.reader import follow

RUN = [("python", ""), ("sh", "")]
COMMAND = re.compile(
    r"((?:^|(?<=do )|(?<=until )|(?<=  ))madlinq(?= )|^make|^pip install"
    r"|python -m (?:madlinq[.\w]*|specs|benchmarks))"
    r"((?: +[^\s<>&|;]+)*)",
    re.MULTILINE,
)


def unaccounted(text):
    """The lines at which blocks start that no test would look at."""
    found = blocks(text)

    def is_accounted(block):
        if block.tag.startswith("file="):
            later = (b.text for b in found if b.line > block.line and b.tag != "elsewhere")
            return any(block.tag.removeprefix("file=") in each for each in later)
        if (block.language, block.tag) == ("text", ""):
            return not re.search(r"(?m)^(\$|>>>|import|from|python|madlinq|make) ", block.text)
        if block.tag == "elsewhere":
            return block.language in ("python", "sh", "ini")
        return (block.language, block.tag) in (*RUN, ("text", "output"))

    return [block.line for block in found if not is_accounted(block)]


@pytest.mark.parametrize(
    ("fence", "text"),
    [("", "a"), ("py", "a"), ("bash", "ls"), ("text", "madlinq demo"), ("pig file=a.pig", "a")],
)
def test_a_block_that_is_neither_run_nor_output_is_found(fence, text):
    assert unaccounted(f"```python\n1\n```\n- item\n  ```{fence}\n  {text}\n  ```\n") == [6]


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_every_block_is_accounted_for(page):
    assert not unaccounted(read(page)), "docs/internals/architecture.md lists the kinds of fence"
    assert "```" not in prose(read(page))


def shows(printed, sample):
    """Whether the sample was printed, apart from spacing. ``~1.5`` stands for any number."""
    number = r"-?\d+(?:[.,]\d+)*(?:e[-+]?\d+)?"
    pattern = number.join(map(re.escape, re.split(f"~{number}", " ".join(sample.split()))))
    return bool(re.search(rf"(?<!\S){pattern}(?!\S)", " ".join(printed.split())))


@pytest.mark.parametrize(
    ("sample", "found"),
    [
        ("12 steps\nin ~0.5 s", True),
        ("~3 steps in 1e-05 s", True),
        ("13 steps in ~0.5 s", False),
        ("2 steps", False),
        ("took 1", False),
        ("12 steps in 0.5 s", False),
        ("12 ~1 in", False),
    ],
)
def test_only_the_numbers_that_are_marked_may_differ(sample, found):
    assert shows("took 12 steps   in 1e-05 s\n", sample) == found


@pytest.mark.parametrize(
    "page", [page for page in PAGES if any(b[:2] in RUN for b in blocks(read(page)))], ids=name_of
)
def test_the_page_can_be_followed(page, tmp_path):
    printed = follow(page, tmp_path)
    for block in blocks(read(page)):
        assert block.tag != "output" or shows(printed, block.text), f"line {block.line}:\n{printed}"


def test_a_failing_command_fails_its_page(tmp_path):
    (page := tmp_path / "page.md").write_text("```sh\na=1\n```\n```sh\n[ $a = 2 ]\necho on\n```\n")
    with pytest.raises(AssertionError, match="commands at line 5"):
        follow(page, tmp_path)


class Parsed(Exception):
    pass


def parse(program, words):
    """Raise unless the real command would take these words. Nothing runs."""
    if program == "make":
        targets = re.findall(r"^(\w+):", read("Makefile"), re.MULTILINE)
        assert {word for word in words if "=" not in word} <= set(targets)
    elif program == "pip install":
        extras = tomllib.loads(read("pyproject.toml"))["project"]["optional-dependencies"]
        assert set(re.findall(r"[\[,](\w+)", " ".join(words))) <= extras.keys()
    elif program in ("madlinq", "python -m madlinq"):
        typer.main.get_command(app).commands[words[0]].make_context(words[0], words[1:])
    else:
        real = argparse.ArgumentParser.parse_args

        def parse_args(*arguments):
            raise Parsed(real(*arguments))

        with (
            patch.object(argparse.ArgumentParser, "parse_args", parse_args),
            patch.object(sys, "argv", [program, *words]),
            pytest.raises(Parsed),
            warnings.catch_warnings(),
        ):
            # Another test may have imported the module, which does no harm.
            warnings.filterwarnings("ignore", ".* found in sys.modules", RuntimeWarning)
            runpy.run_module(program.split()[-1], run_name="__main__")


def parse_commands(text):
    text = re.sub(r"(?m)(^| )#.*", "", text.replace("\\\n", " "))
    commands = COMMAND.findall(text)
    assert commands
    for program, words in commands:
        parse(program, shlex.split(words.removesuffix(")")))


def parse_calls(text):
    calls = [node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Call)]
    ours = [call for call in calls if re.fullmatch(r"ml(\.\w+)+", ast.unparse(call.func))]
    assert ours
    for call in ours:
        function = attrgetter(ast.unparse(call.func).removeprefix("ml."))(ml)
        inspect.signature(function).bind(*call.args, **{word.arg: 0 for word in call.keywords})


@pytest.mark.parametrize(
    "block",
    [
        pytest.param(block, id=f"{name_of(page)}:{block.line}")
        for page in PAGES
        for block in blocks(read(page))
        if block.tag == "elsewhere"
    ],
)
def test_what_runs_elsewhere_is_well_formed(block):
    if block.language == "sh":
        subprocess.run(["bash", "-n"], input=block.text, text=True, check=True)
    (parse_calls if block.language == "python" else parse_commands)(block.text)


@pytest.mark.parametrize(
    ("parser", "text"),
    [
        (parse_commands, "until madlinq status --adress a:1; do :; done"),
        (parse_commands, "ssh a 'bin/python -m madlinq.node \\\n --jion a:1 > log'"),
        (parse_commands, "make tests"),
        (parse_commands, "pip install '.[pandas]'"),
        (parse_calls, "ml.Client.on_dask(dask, cores=2)"),
    ],
)
def test_a_slip_in_what_runs_elsewhere_is_found(parser, text):
    with pytest.raises((Exception, SystemExit)):
        parser(text)
