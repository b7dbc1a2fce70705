"""The commands stay as ``docs/reference/commands.md`` gives them, and it leaves nothing out."""

import re
from enum import Enum

import pytest
import typer

from madlinq.cli.app import app
from madlinq.node.command import _OF_ALL, _OF_THE_HEAD, _parser
from tests.docs.pages import PAGES, ROOT, name_of, read, rows, sections, spans

COMMANDS = typer.main.get_command(app).commands
SECTIONS = sections(read("docs/reference/commands.md"))


def documented(section):
    """Each option in a section and those it refers to: whether it takes a value, and its default.

    A default that is given in words stands for ``None``.
    """
    also = "".join(re.findall(r"^Also: .*", SECTIONS[section], re.MULTILINE))
    text = "".join(SECTIONS[name] for name in (section, *re.findall(r"\(#(.*?)\)", also)))
    options = {}
    for row in rows(text):
        if row[0].startswith("`-"):
            default = "required" if row[1] == "Required" else next(iter(spans(row[1])), None)
            for flag, *value in map(str.split, spans(row[0])):
                options[flag] = (bool(value), default)
    return options


def default_of(option):
    value = option.default
    if option.required:
        return "required"
    if value is None or (value is False and not option.secondary_opts):
        return None
    if option.secondary_opts:
        return (option.opts if value else option.secondary_opts)[0]
    return str(value.value if isinstance(value, Enum) else value)


def options_of(command):
    return {
        flag: (not option.is_flag, default_of(option))
        for option in COMMANDS[command].params
        if option.param_type_name == "option"
        for flag in option.opts + option.secondary_opts
    }


def node_options():
    return {
        flag: (action.nargs != 0, action.default or None)
        for action in _parser()._actions
        if action.dest != "help"
        for flag in action.option_strings
    }


def test_commands_and_their_arguments():
    def usage(name):
        arguments = [p for p in COMMANDS[name].params if p.param_type_name == "argument"]
        words = (p.metavar if p.required else f"[{p.metavar}]" for p in arguments)
        return " ".join(("madlinq", name, *words))

    given = {span for row in rows(SECTIONS["command-reference"]) for span in spans(row[0])}
    assert given == {*map(usage, COMMANDS), "python -m madlinq.node"}


@pytest.mark.parametrize("command", COMMANDS)
def test_options(command):
    assert documented(command) == options_of(command)


def test_options_of_a_node():
    assert documented("node") == node_options()


def test_variables():
    source = "".join(map(read, ROOT.glob("madlinq/**/*.py")))
    named = set(re.findall(r'"(MADLINQ_\w+)"', source))
    of_flags = {f"MADLINQ_{name.upper()}" for name in _OF_ALL + _OF_THE_HEAD}
    assert {s for row in rows(SECTIONS["environment"]) for s in spans(row[0])} == named | of_flags


@pytest.mark.parametrize(
    "page", [p for p in PAGES if p.parent != ROOT / "specs" and p.stem != "benchmarks"], ids=name_of
)
def test_flags_in_the_text_exist(page):
    known = {"--help", "--version", *node_options()}.union(*map(options_of, COMMANDS))
    ours = [span for span in spans(read(page)) if span.startswith(("--", "madlinq "))]
    assert set(re.findall(r"--[\w-]+", " ".join(ours))) <= known
