"""A counterexample as text: each action, with the variables that it changed."""

from collections.abc import Iterator

from specs.explore import Counterexample
from specs.graphs import Graph
from specs.state import Copy, Id, State, Transfer

_NOT_SETS = ("crashes", "faults", "gen")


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
        if name in _NOT_SETS:
            by_block = name == "gen"
            yield name, _generations(value, graph) if by_block else str(value)
        elif name == "node":
            for n, x in enumerate(value, 1):
                for field, part in x._asdict().items():
                    yield f"node[{n}].{field}", _text(part, graph)
        elif isinstance(value, tuple):
            for n, part in enumerate(value, 1):
                yield f"{name}[{n}]", _text(part, graph)
        else:
            yield name, _text(value, graph)


def _generations(gen: tuple[int, ...], graph: Graph) -> str:
    raised = (f"{step.name}@{g}" for step, g in zip(graph.steps, gen, strict=True) if g)
    return "{" + ", ".join(raised) + "}"


def _text(value: object, graph: Graph) -> str:
    match value:
        case bool() | str():
            return str(value)
        case int():
            return graph.show(value)
        case Copy(block, gen, good):
            return f"{graph.steps[block].name}@{gen}" + ("" if good else " (wrong)")
        case Id(vertex, blocks, gen):
            return vertex + graph.show(blocks) + (_generations(gen, graph) if any(gen) else "")
        case Transfer(to, copy):
            return f"{_text(copy, graph)} to {to + 1}"
        case frozenset():
            return "{" + ", ".join(sorted(_text(item, graph) for item in value)) + "}"
        case tuple() if hasattr(value, "_asdict"):
            fields = (f"{k}: {_text(v, graph)}" for k, v in value._asdict().items() if v)
            return "[" + ", ".join(fields) + "]"
        case tuple():
            return "<<" + ", ".join(_text(item, graph) for item in value) + ">>"
    raise TypeError(f"not a part of a state: {value!r}")
