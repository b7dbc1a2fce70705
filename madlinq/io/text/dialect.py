"""How the lines of a text table are spelled, and how to make plain CSV of them."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Any, Literal, NamedTuple, TypedDict, cast

import numpy as np

from madlinq.io.text.lines import BOM, Lines, as_text, at_line, quoted

SPACES = " "
"""As a delimiter: any run of spaces and tabs."""

COMMENTS = ("#", "%", "//")
MISSING = ("", "NA", "N/A", "n/a", "NULL", "null")
CELL_ERROR = r"#(N/A|[A-Z][A-Z/0]+[!?])|#{3,}[,;\t]-?\d"
"""What a spreadsheet saves in place of a number. Its row is faulty, and is no comment."""

is_number = re.compile(
    r"\s*[-+−]?((\d[\d.,\xa0\u202f]*|[.,]\d+)([ed][-+]?\d+)?|nan|inf|infinity)\s*", re.A | re.I
).fullmatch
"""Whether a field is one in any country's spelling."""

_INSIDE = rb'(?:[^"]|"")*+'


class Row(NamedTuple):
    line: int
    fields: list[str]


class TextOptions(TypedDict, total=False):
    """What a caller may say of a text file. Whatever is left out is told from its first lines."""

    header: bool
    delimiter: str
    decimal: Literal[".", ","]
    comment: str
    skip: int
    index: bool
    encoding: str


def _is_delimiter(value: Any) -> bool:
    return isinstance(value, str) and len(value.encode()) == 1 and value not in '"\r\n'


def _is_encoding(value: Any) -> bool:
    try:
        "a".encode(value)
    except (LookupError, TypeError, ValueError):
        return False
    return True


_VALID: dict[str, tuple[Callable[[Any], bool], str]] = {
    "delimiter": (_is_delimiter, "one character that is no quote or end of a line"),
    "decimal": (lambda x: x in (".", ","), "'.' or ','"),
    "skip": (lambda x: hasattr(x, "__index__") and x >= 0, "a number of lines"),
    "comment": (lambda x: isinstance(x, str), "a string"),
    "encoding": (_is_encoding, "the name of an encoding, such as 'cp1252'"),
}


def check_options(given: Mapping[str, Any]) -> TextOptions:
    """The options among some keywords. ``None`` is as good as leaving one out."""
    options = {key: value for key, value in given.items() if value is not None}
    for key, value in options.items():
        if key not in TextOptions.__annotations__:
            raise TypeError(f"unexpected keyword argument {key!r}")
        fits, meaning = _VALID.get(key, (lambda x: isinstance(x, bool), "True or False"))
        if not fits(value):
            raise ValueError(f"{key}= takes {meaning}, not {value!r}")
    return cast("TextOptions", options)


def is_word(field: str) -> bool:
    return not (is_number(field) or field in MISSING or re.match(CELL_ERROR, field))


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    comments: tuple[str, ...] = COMMENTS
    told: bool = False
    """Whether the caller named the mark of comments, so that a line which has it is no row."""
    width: int = 0
    """How many fields a row has, once that is known."""
    numeric: tuple[int, ...] = ()
    """The fields that hold numbers."""
    trailing: bool = False
    """Whether a delimiter ends each line."""
    gapless: bool = False
    """Whether rows are known only by their places, so that an empty one cannot be passed over."""

    @property
    def separator(self) -> str:
        """The one character between the fields of lines that were tidied."""
        return "\x1f" if self.delimiter == "::" else self.delimiter

    def mark(self, line: str) -> str:
        """That of a comment, if the line starts with one."""
        bare = line.lstrip()
        marks = () if re.match(CELL_ERROR, bare) else self.comments
        return next((mark for mark in marks if bare.startswith(mark)), "")

    def split(self, line: str) -> list[str]:
        lines = Lines("", line.encode(errors="surrogateescape"), 1)
        rows = Dialect(self.delimiter, (), trailing=self.trailing).rows(lines)
        return next(rows, Row(1, [])).fields

    def fits(self, line: str) -> bool:
        """Whether a line that starts like a comment is a row, even one with a bad cell."""
        if self.told or not self.width or len(fields := self.split(line)) != self.width:
            return False
        alone = self.delimiter == SPACES and not fields[0].strip("".join(self.comments))
        cells = [fields[k] for k in self.numeric]
        labelled = 0 not in self.numeric and any(map(is_number, cells))
        return not alone and (labelled or not any(map(is_word, cells)))

    def is_prose(self, line: str) -> bool:
        """Whether a space follows its mark, and it has no number to show that it is a row."""
        return not self.numeric and line.lstrip().removeprefix(self.mark(line))[:1].isspace()

    def rows(self, lines: Lines) -> Iterator[Row]:
        """For a look at the first lines, for lines of any width, and to number a faulty one."""
        data, padded = self.tidied(lines)
        reader = csv.reader(io.StringIO(as_text(data), None), delimiter=self.separator)
        number = lines.first
        try:
            for fields in reader:
                if fields:
                    yield Row(number, [x.strip() if padded or is_number(x) else x for x in fields])
                number = lines.first + reader.line_num
        except csv.Error:
            raise at_line(lines.path, number, "a quote is not closed properly") from None

    def tidied(self, lines: Lines) -> tuple[bytes, bool]:
        """Plain CSV, line for line, and whether spaces around its fields are padding."""
        data, separator = lines.data, self.separator.encode()
        if BOM[:1] in data:  # Files that were joined keep their marks.
            data = data.replace(b"\n" + BOM, b"\n").removeprefix(BOM)
        if self.delimiter == "::":
            data = data.replace(b"::", separator)
        if b"\\" in data:  # R puts a backslash before a quote within quotes.
            edge = re.escape(separator) + rb"\r\n"
            field = rb'"(?<![^%s]")(?:[^"\\\n]*+\\")+[^"\\\n]*+"(?![^%s])' % (edge, edge)
            data = re.sub(field, lambda found: found[0].replace(b'\\"', b'""'), data)
        has_quotes = b'"' in data
        if self.delimiter == SPACES and not has_quotes:
            return self._without_comments(lines._replace(data=single_spaced(data))), False
        data = self._without_comments(lines._replace(data=data))
        if self.delimiter == SPACES:
            if single_spaced(data) != data:
                data = re.sub(rb'(?<!\S)("%s")|[ \t]+' % _INSIDE, lambda x: x[1] or b" ", data)
                data = re.sub(rb"(?m)^ | (?=\r?$)", b"", data)
            return data, False
        if self.trailing:
            data = re.sub(rb" +(?=\r?$)", b"", data, flags=re.M) if b" " in data else data
            for end in (b"\r\n", b"\n"):
                data = data.replace(separator + end, end) if _holds(data, separator + end) else data
            data = data.removesuffix(separator)
        spaces = [space for space in (b" ", b"\t", b"\xc2\xa0") if space != separator]
        spaced = (x for space in spaces if space[:1] in data for x in (space + b'"', b'"' + space))
        if not has_quotes or not any(_holds(data, x) for x in spaced):
            return data, True
        # Spaces inside quotes belong to an id, and after parsing they look like padding.
        pad, edge = b"(?:%s)*" % b"|".join(spaces), re.escape(separator) + rb"\r\n"
        field = rb'(?<![^%s])%s+("%s"|[^%s]*?)%s(?![^%s])' % (edge, pad, _INSIDE, edge, pad, edge)
        return re.sub(field, rb"\1", data), False

    def _without_comments(self, lines: Lines) -> bytes:
        """Comments and rows of empty fields become empty lines."""
        data, separator = lines.data, self.separator.encode()
        marks = [mark for mark in map(str.encode, self.comments) if mark[:1] in data]
        marked = b"|".join(map(re.escape, marks)) or b"(?!)"
        if any(mark + b" " in data for mark in marks):
            start = rb'[^"\n]*?' if self.told else rb"[-+\d.eE,;| \t]*\d"
            data = re.sub(rb"(?m)^(%s)[ \t]+(?:%s) [^\r\n]*" % (start, marked), rb"\1", data)
        signs = [x for x in (*marks, separator, b" ", b"\t", b'""') if x[:1] in data]
        if not any(data.startswith(x) or _holds(data, b"\n" + x) for x in signs):
            return data
        data, gap = b"\n" + data, re.escape(separator)

        def kept(found: re.Match[bytes]) -> bytes:
            if found[0][:1] != b"\n":
                return found[0]
            line, cause = as_text(found[0][1:]), ""
            if not found[1]:
                if self.gapless and separator in found[0].strip(b" \n"):
                    cause = "all its fields are empty; write NA in them, or delete the line"
                elif line == '""':  # How pandas writes a lone missing number.
                    return found[0] if self.width == 1 else b"\n"
            elif not (mark := self.mark(line)) or self.fits(line):
                if not (mark and self.is_prose(line)):
                    return found[0]
                cause = (
                    f"{quoted(line)} may be a comment or data; pass comment={mark!r} or comment=''"
                )
            if cause:
                raise at_line(lines.path, lines.first + data.count(b"\n", 0, found.start()), cause)
            return b"\n"

        pattern = rb'\n(?:[ \t]*(%s)[^\r\n]*|(?:[%s \t]|"")++(?![^\r\n]))' % (marked, gap)
        if b'"' in data:  # What a quoted field holds is no line of the table.
            pattern += rb'|"(?<=[%s\n]")(?:[^"\n]|"")*+\n%s"(?![^%s\r\n])' % (gap, _INSIDE, gap)
        return re.sub(pattern, kept, data)[1:]


def _holds(data: bytes, part: bytes) -> bool:
    """Several times as fast as ``in``, where each byte of the part is common."""
    view, step = np.frombuffer(data, np.uint8), 1 << 18
    for start in range(0, len(data), step):
        count = max(0, min(step, len(data) + 1 - len(part) - start))
        equal = (view[start + k :][:count] == byte for k, byte in enumerate(part))
        if reduce(np.logical_and, equal).any():
            return True
    return False


def single_spaced(data: bytes) -> bytes:
    """Lines with one space between their fields, and none around them."""
    if b"\t" in data:
        data = data.replace(b"\t", b" ")
    view = np.frombuffer(data, np.uint8)
    gaps = view <= ord(" ")
    spaces = view == ord(" ")
    # A space goes if another, or the end of a line, follows it; then, if it starts a line.
    spare = spaces & np.append(gaps[1:], True)
    if spare.any():
        view = view[~spare]
        spaces, gaps = view == ord(" "), view <= ord(" ")
    spare = spaces & np.append(True, gaps[:-1])[: len(view)]
    if spare.any():
        view = view[~spare]
    return data if len(view) == len(data) else view.tobytes()
