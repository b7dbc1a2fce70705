"""The chart of the headline speeds, as SVG."""

import math
from collections.abc import Sequence
from html import escape
from typing import NamedTuple

_WIDTH, _LINE, _TOP = 900, 26, 62
_LEFT, _RIGHT = 500, 850
_TICKS = (0.25, 0.5, 1, 2, 4)
_FASTER, _SLOWER, _INK, _FAINT = "#2166ac", "#b35806", "#1f2328", "#59636e"


class Bar(NamedTuple):
    work: str
    peer: str
    value: float
    low: float
    high: float


def drawn(bars: Sequence[Bar]) -> str:
    """Each bar runs from 1 to its median on a scale of ratios, and a line spans its rounds."""
    bottom = _TOP + _LINE * len(bars)
    parts = [
        f'<rect width="{_WIDTH}" height="{bottom + 12}" fill="#fff"/>',
        _text(12, 22, "madlinq's speed over its peer's: median, and range of the rounds", _INK),
    ]
    for tick in _TICKS:
        colour = _INK if tick == 1 else "#d8dee4"
        parts.append(f'<path d="M{_x(tick)} {_TOP - 6}V{bottom}" stroke="{colour}"/>')
        parts.append(_text(_x(tick), _TOP - 12, f"{tick}×", _FAINT, "middle"))
    for number, bar in enumerate(bars):
        y, (start, end) = _TOP + _LINE * number + _LINE // 2, sorted((_x(1), _x(bar.value)))
        colour = _FASTER if bar.value >= 1 else _SLOWER
        parts += [
            _text(12, y + 4, bar.work, _INK),
            _text(_LEFT - 10, y + 4, bar.peer, _FAINT, "end"),
            f'<rect x="{start}" y="{y - 8}" width="{end - start}" height="16" fill="{colour}"/>',
            f'<path d="M{_x(bar.low)} {y}H{_x(bar.high)}" stroke="{_INK}" stroke-width="2"/>',
            _text(_WIDTH - 8, y + 4, f"{bar.value:.2f}", _INK, "end"),
        ]
    head = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {bottom + 12}"'
    return "\n".join([f'{head} font-family="sans-serif" font-size="13">', *parts, "</svg>\n"])


def _x(ratio: float) -> int:
    """What lies beyond the scale ends at its edge."""
    share = math.log(ratio / _TICKS[0]) / math.log(_TICKS[-1] / _TICKS[0])
    return round(_LEFT + (_RIGHT - _LEFT) * min(max(share, 0), 1))


def _text(x: int, y: int, words: str, colour: str, anchor: str = "start") -> str:
    return f'<text x="{x}" y="{y}" fill="{colour}" text-anchor="{anchor}">{escape(words)}</text>'
