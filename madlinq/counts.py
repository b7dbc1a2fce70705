"""Arguments that count something."""

import operator


def count(name: str, value: int, least: int = 1) -> int:
    try:
        if operator.index(value) >= least:
            return operator.index(value)
    except TypeError:
        pass
    raise ValueError(f"{name} must be a whole number, {least} or more, not {value!r}")
