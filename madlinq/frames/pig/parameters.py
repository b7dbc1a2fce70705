"""Putting parameters into a script, and tracing a place in the result back to what was written."""

from __future__ import annotations

import re
from collections.abc import Mapping

from madlinq.errors import InputError

NAME = r"[A-Za-z_][A-Za-z0-9_]*"
_STRING = r"'(?:[^'\\\n]|\\.)*'"
_USE = re.compile(rf"\\\\|\\\$|\$({NAME})|\$\{{({NAME})\}}")
_PIECE = re.compile(
    rf"""(?P<comment>--[^\n]*|/\*[\s\S]*?\*/)
    |^[ \t]*%(?P<kind>(?i:default|declare))[ \t]+(?P<name>{NAME})[ \t]+
        (?P<value>{_STRING}|"[^"\n]*"|[^\s;]+)
    |{_STRING}|{_USE.pattern}""",
    re.VERBOSE | re.MULTILINE,
)


class Script:
    """``text`` has the parameters' values in it, and no ``%default`` or ``%declare``."""

    def __init__(self, name: str, written: str, parameters: Mapping[str, str]) -> None:
        self._name, self._written, self._values = name, written, dict(parameters)
        self._origins: list[int] = []
        self.text, done = "", 0
        for piece in _PIECE.finditer(written):
            if piece["kind"]:
                self._copy(done, piece.start())
                self._define(piece)
                done = piece.end()
            elif not piece["comment"]:
                for use in _USE.finditer(written, *piece.span()):
                    self._copy(done, use.start())
                    value, done = self._value(use), use.end()
                    self.text += value
                    self._origins += [use.start()] * len(value)
        self._copy(done, len(written))
        self._origins.append(len(written))

    def error(self, offset: int, reason: object) -> InputError:
        """For a fault at this offset in ``text``."""
        return self._error(self._origins[offset], reason)

    def _error(self, origin: int, reason: object) -> InputError:
        line = self._written.count("\n", 0, origin) + 1
        column = origin - self._written.rfind("\n", 0, origin)
        return InputError(f"{self._name}, line {line}, column {column}: {reason}")

    def _copy(self, start: int, stop: int) -> None:
        self.text += self._written[start:stop]
        self._origins += range(start, stop)

    def _define(self, piece: re.Match[str]) -> None:
        if piece["value"].startswith("`"):
            raise self._error(piece.start("value"), "shell commands are not supported")
        if piece["kind"].lower() == "declare" or piece["name"] not in self._values:
            value, start = piece["value"], piece.start("value")
            if re.fullmatch(r"""(['"]).*\1""", value):
                value, start = value[1:-1], start + 1
            self._values[piece["name"]] = _USE.sub(lambda use: self._value(use, start), value)

    def _value(self, use: re.Match[str], start: int = 0) -> str:
        name = use[1] or use[2]
        if not name:
            return "$" if use[0] == r"\$" else use[0]
        if name not in self._values:
            reason = f"the parameter {name} has no value; give one with -p {name}=VALUE"
            raise self._error(start + use.start(), reason)
        return self._values[name]
