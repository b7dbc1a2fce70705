"""The one page that is both the live dashboard and a saved report. It loads nothing else."""

from __future__ import annotations

import base64
import hashlib
import json
from functools import cache
from importlib.resources import files
from string import Template
from typing import Any

_SCRIPTS = ("basics", "canvas", "usage", "tiles", "timeline", "residuals", "views", "job", "app")


@cache
def _read(*names: str) -> str:
    return "\n".join((files(__package__) / "static" / name).read_text("utf-8") for name in names)


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


def to_json(values: Any) -> str:
    """ASCII that cannot end a script element, with null for what JSON has no number for."""
    try:
        text = json.dumps(values, separators=(",", ":"), allow_nan=False)
    except ValueError:
        return to_json(json.loads(json.dumps(values), parse_constant=lambda name: None))
    return text.replace("<", "\\u003c")


def render(jobs: list[dict[str, Any]] | None = None) -> str:
    """A report of these jobs or, without any, the page that asks its server."""
    style, script = (
        _read("style.css"),
        '"use strict";\n' + _read(*(f"{name}.js" for name in _SCRIPTS)),
    )
    # Should a user's text ever be taken for markup, the browser still runs only this script.
    policy = (
        f"default-src 'none'; script-src {_hash(script)}; style-src {_hash(style)}; img-src data:; "
        f"base-uri 'none'; form-action 'none'; connect-src '{'self' if jobs is None else 'none'}'"
    )
    page = Template(_read("page.html"))
    return page.substitute(policy=policy, style=style, script=script, saved=to_json(jobs))
