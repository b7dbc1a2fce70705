"""The ways in which people and programs save one table. Each maps rows of fields to bytes."""

import codecs
import re

import numpy as np
import scipy.sparse as sp

from madlinq.io import pieces


def text(rows, delimiter=",", end="\n"):
    return "".join(delimiter.join(row) + end for row in rows)


def each(rows, change):
    return [[change(field) for field in row] for row in rows]


def commas(rows):
    return each(rows, lambda field: re.sub(r"^(-?\d+)\.(\d+)$", r"\1,\2", field))


def quoted(rows):
    return each(rows, lambda field: f'"{field}"')


def between(rows, line, delimiter=","):
    return text(rows[:3], delimiter) + line + text(rows[3:], delimiter)


def indexed(rows, corner):
    return [[str(k - 1) if k else corner, *row] for k, row in enumerate(rows)]


SAVINGS = {
    "clean": text,
    "tabs": lambda rows: text(rows, "\t"),
    "spaces": lambda rows: text(rows, " "),
    "aligned": lambda rows: text(each(rows, lambda field: field.rjust(12)), " "),
    "tabs and spaces": lambda rows: text(rows[:3], "\t") + text(rows[3:], "  "),
    "bars": lambda rows: text(rows, "|"),
    "double colons": lambda rows: text(rows, "::"),
    "padded": lambda rows: text(rows, " , "),
    "semicolons": lambda rows: text(rows, ";"),
    "decimal commas": lambda rows: text(commas(rows), ";"),
    "decimal commas and tabs": lambda rows: text(commas(rows), "\t"),
    "decimal commas in quotes": lambda rows: text(quoted(commas(rows))),
    "declared delimiter": lambda rows: "sep=;\n" + text(rows, ";"),
    "quotes": lambda rows: text(quoted(rows)),
    "quotes after spaces": lambda rows: text(quoted(rows), ", "),
    "quotes and spaces": lambda rows: text(quoted(rows), " "),
    "crlf": lambda rows: text(rows, end="\r\n"),
    "cr": lambda rows: text(rows, end="\r"),
    "no final newline": lambda rows: text(rows)[:-1],
    "trailing delimiter": lambda rows: text(rows, end=",\n"),
    "empty first column": lambda rows: text([["", *row] for row in rows]),
    "blank lines": lambda rows: "\n" + text(rows, end="\n\n") + "  \n",
    "blank rows": lambda rows: between(rows, "," * (len(rows[0]) - 1) + "\n"),
    "comments": lambda rows: "# made by hand, twice\n% 1 2 3\n" + between(rows, '# a " b\n'),
    "title": lambda rows: "Figures for the year\n\n" + text(rows),
    "padded title": lambda rows: "Our figures" + "," * (len(rows[0]) - 1) + "\n" + text(rows),
    "title over spaces": lambda rows: "All of the figures we have\n\n" + text(rows, " "),
    "bom": lambda rows: codecs.BOM_UTF8 + text(rows).encode(),
    "latin-1 comment": lambda rows: b"# caf\xe9\n" + text(rows).encode(),
}

INDEXED = {
    "pandas": lambda rows: text(indexed(rows, "")),
    "pandas twice": lambda rows: text(indexed(rows, "Unnamed: 0")),
    "R": lambda rows: text(quoted([rows[0], *indexed(rows, "")[1:]]), " "),
}


def save(path, content):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def dense(matrix):
    value = matrix.compute()
    return value.toarray() if sp.issparse(value) else np.asarray(value)


def labels_of(A):
    return [None if each is None else each.tolist() for each in (A.row_labels, A.col_labels)]


def as_large(monkeypatch, piece_bytes=40):
    """Have small files treated as large ones are."""
    monkeypatch.setattr(pieces, "PIECE_BYTES", piece_bytes)
    monkeypatch.setattr(pieces, "KEPT_BYTES", 0)
