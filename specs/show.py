"""A counterexample as text: each action, with the variables that it changed."""

from collections.abc import Iterator
from typing import Any

from madlinq import fgp
from madlinq.fgp.audits import VertexRun
from specs.explore import Counterexample
from specs.graphs import Graph, union
from specs.state import Copy, Id, Key, State

_NUMBERS = ("crashes", "faults", "count")
_NODES = ("to", "primary", "auditor", "blamed", "erred")


def show(counterexample: Counterexample[State], graph: Graph) -> str:
    """Nodes are numbered from 1, and ``a@2`` is a copy of ``a`` of generation 2."""
    trace, loop = counterexample.trace, counterexample.loop
    lines = [f"{counterexample.violates} is violated after {len(trace) - 1} actions:"]
    before = dict(_variables(trace[0][1], graph))
    for number, (action, state) in enumerate([*trace, *loop]):
        if number == len(trace):
            lines.append("Then, for ever:")
        lines.append(f"{number:3} {action}")
        after = dict(_variables(state, graph))
        lines += [f"      {name} = {text}" for name, text in after.items() if text != before[name]]
        before = after
    if counterexample.violates == "Termination" and not loop:
        lines.append("Then no fair action is enabled.")
    return "\n".join(lines)


def _variables(state: State, graph: Graph) -> Iterator[tuple[str, str]]:
    for name, value in state._asdict().items():
        if name == "node":
            for n, x in enumerate(value, 1):
                for field, part in x._asdict().items():
                    yield f"node[{n}].{field}", _text(field, part, graph)
        elif isinstance(value, tuple) and name != "gen":
            labels = graph.names if name == "cases" else range(1, len(value) + 1)
            for label, part in zip(labels, value, strict=True):
                yield f"{name}[{label}]", _text(name, part, graph)
        else:
            yield name, _text(name, value, graph)


def _text(name: str, value: Any, graph: Graph) -> str:
    match value:
        case bool() | str():
            return str(value)
        case int() if name in _NODES or name in _NUMBERS:
            return str(value + (name in _NODES))
        case int() if name in ("flaws", "sketch"):
            places = (divmod(bit, graph.size) for bit in fgp.members(value))
            return "{" + ", ".join(f"{graph.steps[s].name} by {n + 1}" for n, s in places) + "}"
        case int():
            return graph.show(value)
        case Key(block, gen):
            return f"{graph.steps[block].name}@{gen}"
        case Copy(key, flaws):
            return _text(name, key, graph) + " (wrong)" * bool(flaws)
        case Id(vertex, blocks, gen, attempt):
            return vertex + graph.show(blocks) + _text("gen", gen, graph) * any(gen) + "'" * attempt
        case VertexRun(node, sketch):
            return f"{node + 1}: {_text('sketch', sketch[0], graph)}"
        case frozenset():
            return "{" + ", ".join(sorted(_text(name, item, graph) for item in value)) + "}"
        case tuple() if name == "gen":
            return _text("", frozenset(Key(b, gen) for b, gen in enumerate(value) if gen), graph)
        case tuple() if name == "flaws":
            return _text(name, union(value), graph)
        case tuple() if hasattr(value, "_asdict"):
            fields = {k: _text(k, v, graph) for k, v in value._asdict().items() if v or k in _NODES}
            return (
                "[" + ", ".join(f"{k}: {text}" for k, text in fields.items() if text != "{}") + "]"
            )
        case tuple():
            return "<<" + ", ".join(_text(name, item, graph) for item in value) + ">>"
    raise TypeError(f"not a part of a state: {value!r}")
