"""How the lines of a text table are spelled, and how to make plain CSV of them."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

from madlinq.io.text import records
from madlinq.io.text.lines import BOM, Lines
from madlinq.io.text.records import Row, holds, single_spaced

SPACES = " "
"""As a delimiter: any run of spaces and tabs."""

COMMENT_OR_DATA = "a comment or data", "comment='' if data, or else its mark, as in comment='#'"
MISSING = ("", "NA", "N/A", "n/a", "NULL", "null")
CELL_ERROR = r"#(?:N/A|[A-Z][A-Z/0]+[!?])|#{3,}[,;\t]-?\d"
"""What a spreadsheet saves in place of a number. Its row is faulty, and is no comment."""

_ANY_NUMBER = r"\s*[-+−]?((\d[\d.,\xa0\u202f]*|[.,]\d+)([ed][-+]?\d+)?|nan|inf|infinity)\s*"
_WRITE_NA = "write NA for a missing number, or delete the line"
_INSIDE = rb'(?:[^"]|"")*+'

is_number = re.compile(_ANY_NUMBER, re.ASCII | re.IGNORECASE).fullmatch


def is_word(field: str) -> bool:
    return not (is_number(field) or field in MISSING or re.match(CELL_ERROR, field))


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    comment: str | None = None
    """If the caller named the mark, no line that has it is a row."""
    width: int = 0
    numeric: Collection[int] = ()
    """The fields that hold numbers."""
    trailing: bool = False
    """Whether a delimiter ends each line."""
    gapless: bool = False
    """Whether rows are known only by their places, so that no empty one can be passed over."""

    @property
    def separator(self) -> str:
        """The one character between the fields of lines that were tidied."""
        return records.COLONS if self.delimiter == "::" else self.delimiter

    @property
    def mark(self) -> str:
        """The pattern of what starts a comment."""
        marks = "#|%|//" if self.comment is None else re.escape(self.comment) or "(?!)"
        return rf"[ \t]*+(?!{CELL_ERROR})(?:{marks})"

    def values(self, row: Row) -> list[str]:
        return [field for k, field in enumerate(row.fields) if k in self.numeric]

    def fits(self, row: Row) -> bool | None:
        """Whether a line that starts like a comment is a row. ``None`` if it may be prose too."""
        alone = self.delimiter == SPACES and not row.fields[0].strip("#%/")
        if self.comment is not None or alone or len(row.fields) != self.width:
            return False
        if not (cells := self.values(row)):
            return None if re.match(rf"{self.mark}\s", row.text) else True
        labelled = 0 not in self.numeric and any(map(is_number, cells))  # Even with a bad cell.
        return labelled or not any(map(is_word, cells))

    def split(self, lines: Lines) -> Iterator[Row]:
        """Comments, as the rows that they would be."""
        return replace(self, comment="", width=0).rows(lines, alone=True)

    def rows(self, lines: Lines, alone: bool = False) -> Iterator[Row]:
        data, padded = self.tidied(lines)
        trim = str.strip if padded else lambda x: x.strip() if is_number(x) else x
        return records.rows(lines._replace(data=data), self.separator, alone, trim)

    def tidied(self, lines: Lines) -> tuple[bytes, bool]:
        """Plain CSV, line for line, and whether spaces around its fields are padding."""
        data, separator = lines.data, self.separator.encode()
        edge, has_quotes = re.escape(separator) + rb"\r\n", b'"' in data
        if BOM[:1] in data:  # Files that were joined keep their marks.
            data = data.replace(b"\n" + BOM, b"\n").removeprefix(BOM)
        if self.delimiter == "::":
            data = data.replace(b"::", separator)
        if has_quotes and b"\\" in data:  # R puts a backslash before a quote within quotes.
            field = rb'"(?<![^%s]")(?:[^"\\\n]*+\\")+[^"\\\n]*+"(?![^%s])' % (edge, edge)
            data = re.sub(field, lambda found: found[0].replace(b'\\"', b'""'), data)
        if self.delimiter == SPACES and not has_quotes:
            return self._without_comments(lines._replace(data=single_spaced(data))), False
        data = self._without_comments(lines._replace(data=data))
        if self.delimiter == SPACES:
            if single_spaced(data) != data:
                data = re.sub(rb'(?<!\S)("%s")|[ \t]+' % _INSIDE, lambda x: x[1] or b" ", data)
                data = re.sub(rb"(?m)^ | (?=\r?$)", b"", data)
            return data, False
        if self.trailing:
            data = re.sub(rb"%s *(?![^\r\n])" % re.escape(separator), b"", data)
        spaces = [space for space in (b" ", b"\t", b"\xc2\xa0") if space != separator]
        spaced = (x for space in spaces for x in (space + b'"', b'"' + space))
        if not has_quotes or not holds(data, spaced):
            return data, True
        # Spaces inside quotes belong to an id, and after parsing they look like padding.
        pad = b"(?:%s)*" % b"|".join(spaces)
        field = rb'(?<![^%s])%s+("%s"|[^%s]*?)%s(?![^%s])' % (edge, pad, _INSIDE, edge, pad, edge)
        return re.sub(field, rb"\1", data), False

    def _without_comments(self, lines: Lines) -> bytes:
        """Comments and rows of empty fields become empty lines."""
        data, separator, mark = lines.data, self.separator.encode(), self.mark.encode()
        leads = [b"#", b"%", b"//"] if self.comment is None else [self.comment.encode() or b"\n\0"]
        if any(lead[:1] in data and lead + b" " in data for lead in leads):  # After a row.
            start = rb'[^"\n]*?' if self.comment else rb"[-+\d.eE,;| \t]*\d"
            data = re.sub(rb"(?m)^(%s)[ \t]%s [^\r\n]*" % (start, mark), rb"\1", data)
        lone = self.gapless and self.width == 1  # Polars writes a missing number as a blank line.
        if lone and (found := re.search(rb"\n\r?\n\s*\S", b"\n" + data)):
            raise lines._replace(data=data).fault(found.start(), f"it is empty; {_WRITE_NA}")
        starts = (*leads, separator, b" ", b"\t", b'""')
        if not (data.startswith(starts) or holds(data, (b"\n" + x for x in starts))):
            return data
        lines, gap = lines._replace(data=b"\n" + data), re.escape(separator)
        pattern = rb'\n(?:(%s[^\r\n]*)|(?:[%s \t]|"")++(?![^\r\n]))' % (mark, gap)
        if b'"' in data:  # What a quoted field holds is no line of the table.
            pattern += rb'|"(?<=[%s\n]")(?:[^"\n]|"")*+\n%s"(?![^%s\r\n])' % (gap, _INSIDE, gap)
        marked = b"\n".join(filter(None, re.findall(pattern, lines.data)))
        rows = self.split(lines._replace(data=marked))

        def kept(found: re.Match[bytes]) -> bytes:
            if not found[1]:  # pandas writes a lone missing number as "".
                empty = found[0][:1] == b"\n" and (found[0], self.width) != (b'\n""', 1)
                if empty and self.gapless and separator in found[0].strip(b" \n"):
                    raise lines.fault(found.start(), f"all its fields are empty; {_WRITE_NA}")
                return b"\n" if empty else found[0]
            if (fits := self.fits(row := next(rows))) is None:
                raise row._replace(line=lines.number_at(found.start())).doubt(*COMMENT_OR_DATA)
            return found[0] if fits else b"\n"

        return re.sub(pattern, kept, lines.data)[1:]
