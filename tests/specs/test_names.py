"""FGP.tla and the Python checker use the same names, and the same graphs."""

import re

import pytest

from specs import state, tlc
from specs.graphs import GRAPHS, Step
from specs.model import GLOBAL_ACTIONS, NODE_ACTIONS, UNFAIR, Model
from specs.properties import INVARIANTS, Properties

SOURCE = tlc.SPEC.read_text()
TLA = re.sub(r"\\\*.*|\(\*.*\*\)", "", SOURCE)
ACTIONS = {*GLOBAL_ACTIONS, *NODE_ACTIONS}


def paragraph(start):
    return re.search(rf"^{start}(.*?)(\n\n|\n====)", TLA, re.M | re.S)[1]


def words(text):
    return re.findall(r"(?<![\\\w])[A-Za-z]\w+", text)


def capitalised(cls):
    return {name for name in vars(cls) if name[0].isupper()}


def test_constants_and_variables():
    assert tuple(words(paragraph("CONSTANTS"))) == state.Constants._fields
    assert tuple(words(paragraph("VARIABLES"))) == state.State._fields


@pytest.mark.parametrize(
    "record", sorted(capitalised(state) - {"Constants", "Literal", "NamedTuple", "State"})
)
def test_records(record):
    text, records = TLA, []
    while innermost := re.search(r"\[[^\[\]]*\]", text):
        records.append(set(re.findall(r"[\[,]\s*(\w+) \|->", innermost[0])))
        text = text.replace(innermost[0], "_")
    assert set(getattr(state, record)._fields) in records


def test_actions():
    body = paragraph("Next ==")
    assert set(words(body)) == ACTIONS | {"Nodes"}
    assert set(re.findall(r"(\w+)\(n\)", body)) == set(NODE_ACTIONS)
    assert capitalised(Model) == ACTIONS | {"Init", "Next"}


def test_fairness():
    assert set(re.findall(r"WF_vars\((\w+)", paragraph("Fairness =="))) == ACTIONS - set(UNFAIR)


def test_properties():
    section = SOURCE[SOURCE.index("(* The properties.") : SOURCE.index("(* Graphs.")]
    defined = set(re.findall(r"^(\w+) ==", section, re.M))
    assert defined == capitalised(Properties) == {*INVARIANTS, "Termination"}


def test_the_configuration_checks_every_property():
    expected = tlc.configuration(state.Constants("One", MaxFaults=1, Audited=("A",)))
    assert tlc.SPEC.with_suffix(".cfg").read_text() == expected


def test_graphs():
    def steps(name):
        pattern = r'Step\("(\w+)", "(\w+)", "(\w+)", \{(.*?)\}, \{(.*?)\}\)'
        return tuple(
            Step(*found[:3], *(tuple(re.findall(r"\w+", names)) for names in found[3:]))
            for found in re.findall(pattern, paragraph(f"{name} =="))
        )

    in_tla = {name: steps(name) for name in re.findall(r"^(\w+) == \{\n +Step", TLA, re.M)}
    assert in_tla == {name: graph.steps for name, graph in GRAPHS.items()}
