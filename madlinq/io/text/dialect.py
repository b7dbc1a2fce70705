"""How the lines of a text table are spelled, and the careful way to split them into fields."""

from __future__ import annotations

import csv
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypedDict, cast

from madlinq.io.text.lines import Lines, at_line, quoted

SPACES = " "
"""As a delimiter: any run of spaces and tabs."""

COMMENTS = ("#", "%", "//")
CELL_ERROR = r"#(N/A|[A-Z][A-Z/0]+[!?])|#{3,}[,;\t]-?\d"
"""What a spreadsheet saves in place of a number. Its row is faulty, and is no comment."""

_WORD = re.compile(r'"((?:[^"]|"")*)"(?![^ \t\n])|([^ \t\n]+)')
_NUMBER = re.compile(
    r"[-+−]?(?:(?:\d[\d.,\xa0\u202f]*|[.,]\d+)(?:[eEdD][-+]?\d+)?|(?i:nan|inf|infinity))", re.ASCII
)


class Options(TypedDict, total=False):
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


def check_options(given: Mapping[str, Any]) -> Options:
    """The options among some keywords. ``None`` is as good as leaving one out."""
    options = {key: value for key, value in given.items() if value is not None}
    for key, value in options.items():
        if key not in Options.__annotations__:
            raise TypeError(f"unexpected keyword argument {key!r}")
        fits, meaning = _VALID.get(key, (lambda x: isinstance(x, bool), "True or False"))
        if not fits(value):
            raise ValueError(f"{key}= takes {meaning}, not {value!r}")
    return cast("Options", options)


def is_number(field: str) -> bool:
    """Whether it is one in any country's spelling."""
    return _NUMBER.fullmatch(field) is not None


def split(line: str, delimiter: str) -> list[str]:
    """The fields of one line."""
    if '"' not in line and delimiter != SPACES:
        return [field.strip() for field in line.split(delimiter)]
    if delimiter == SPACES:
        return [(bare or inner.replace('""', '"')).strip() for inner, bare in _WORD.findall(line)]
    fields = next(csv.reader([line.replace("\r", " ")], delimiter=delimiter, skipinitialspace=True))
    return [field.strip() for field in fields]


def _as_quoted(fields: list[str], line: str, delimiter: str) -> list[str]:
    """The fields of a line, with the spaces that stand inside quotes, except around a number."""
    if delimiter == SPACES:
        insides = [inner for inner, _ in _WORD.findall(line)]
    else:
        mark = re.escape(delimiter)
        insides = re.findall(f'{mark}(?: *"((?:[^"]|"")*)")?[^{mark}]*', delimiter + line)
    whole = fields.copy()
    for k, (field, inner) in enumerate(zip(fields, insides, strict=False)):
        inner = inner.replace('""', '"')
        if field and inner != field and inner.strip() == field and not is_number(field):
            whole[k] = inner
    return whole


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    comments: tuple[str, ...] = COMMENTS
    width: int | None = None
    """How many fields a line has; ``None`` for any number."""
    decimal: str = "."
    grouped: bool = False
    """Whether the other mark may stand between thousands."""
    doubtful: bool = False
    """Whether "#word" might be the start of an id rather than of a comment."""
    inline: str = ""
    """The lines that may end in a comment: none, "all", or those that start with "numbers"."""
    blank: tuple[int, ...] = ()
    """Fields that are always empty, such as the one after a delimiter that ends each line."""
    gapless: bool = False
    """Whether a row of empty fields is an error: to pass over it would move the rows below."""

    def records(self, lines: Lines, exact: bool = False) -> Iterator[tuple[int, list[str]]]:
        """Each record that is not blank, with the number of its first line.

        If ``exact``, quoted text keeps the spaces at its ends, as an id must.
        """
        numbered = lines.numbered()
        for number, line in numbered:
            if "\r" in line:
                raise at_line(lines.path, number, "a carriage return is in the middle of it")
            if self._is_comment(lines.path, number, line):
                continue
            if self.inline == "all" or (self.inline and not line[0].isalpha()):
                line = self.without_comment(line)
            try:
                while self._is_open(line):
                    line += next(numbered)[1]
                fields = split(line, self.delimiter)
            except (StopIteration, csv.Error):
                raise at_line(lines.path, number, "a quote is not closed properly") from None
            if exact and '"' in line:
                fields = _as_quoted(fields, line, self.delimiter)
            if any(fields) or line.strip() == '""':  # How pandas writes a lone missing number.
                yield number, fields
            elif self.gapless:
                self.refuse_gap(lines.path, number, line)

    def refuse_gap(self, path: str, number: int, line: str) -> None:
        """Raise if the line is how pandas writes a row of NaN."""
        # Numbers that tabs divide are read as if any spaces did.
        fields = split(line, "\t" if self.delimiter == SPACES else self.delimiter)
        if len(fields) >= max(self.width or 0, 2) and not any(fields):
            cause = "all its fields are empty; write nan for missing numbers, or delete the line"
            raise at_line(path, number, cause)

    def without_comment(self, line: str) -> str:
        for mark in self.comments:
            line = line.partition(" " + mark + " ")[0].partition("\t" + mark + " ")[0]
        return line

    def _is_open(self, line: str) -> bool:
        """Whether a quoted field goes on in the next line."""
        if self.delimiter == SPACES or not line.count('"') % 2:
            return False
        last = next(csv.reader([line.rstrip("\n") + "\n"], delimiter=self.delimiter))[-1]
        return last.endswith("\n")

    def comment_mark(self, line: str) -> str:
        """What makes the whole line a comment, if anything does."""
        bare = line.lstrip(" \t")
        if not bare.startswith(self.comments) or re.match(CELL_ERROR, bare):
            return ""
        return next(mark for mark in self.comments if bare.startswith(mark))

    def _is_comment(self, path: str, number: int, line: str) -> bool:
        if not (mark := self.comment_mark(line)):
            return False
        word = line.lstrip()[len(mark) :][:1].isalnum()
        if self.doubtful and word and len(split(line, self.delimiter)) == self.width:
            cause = f"{quoted(line)} may be a comment or data; pass comment={mark!r} or comment=''"
            raise at_line(path, number, cause)
        return True

    def fitted(self, fields: list[str], advice: str) -> list[str]:
        """The fields of a record, if it has as many as the others."""
        width = self.width or len(fields)
        short = range(len(fields), width)
        if any(fields[width:]) or any(k not in self.blank for k in short):
            line, count = quoted(self.delimiter.join(fields)), len(fields)
            raise ValueError(f"{line} has {count} field{'s' * (count != 1)}, not {width}{advice}")
        fields = fields + [""] * len(short)
        for k in self.blank:
            if fields[k]:
                raise ValueError(f"field {k + 1} is {quoted(fields[k])}, but is empty further up")
        return fields
