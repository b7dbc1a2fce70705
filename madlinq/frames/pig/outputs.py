"""Rows as text, for DUMP and STORE, and the directories that STORE publishes."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from madlinq.frames.pig import values
from madlinq.frames.pig.terms import Field, Record, Term
from madlinq.io import files
from madlinq.plan.tokenize import fresh_token


@dataclass(frozen=True)
class Dump:
    fields: Sequence[Field]

    def __call__(self, part: pd.DataFrame, number: int) -> list[str]:
        return list(_text(Record("tuple", self.fields), part, ",").to_pylist())


@dataclass
class StoreOutput:
    """Writes partitions into a hidden directory, which ``publishing`` renames."""

    fields: Sequence[Field]
    target: Path
    delimiter: str

    def __post_init__(self) -> None:
        # The directories above the target are made only when there is something to put in them.
        home = next(parent for parent in self.target.parents if os.path.lexists(parent))
        self.staging = home / f".{self.target.name[:40]}.{fresh_token()}.tmp"

    def check_target(self) -> None:
        if os.path.lexists(self.target):
            raise files.unwritable(str(self.target), "it exists, and STORE overwrites nothing")
        files.check_directory(str(self.staging))

    def __call__(self, part: pd.DataFrame, number: int) -> int:
        texts = [_text(term, part, self.delimiter) for _, term in self.fields]
        for place, ((name, term), text) in enumerate(zip(self.fields, texts, strict=True)):
            is_row = term.type == values.ROW
            written = term.evaluate(part) if is_row else text
            for mark in {self.delimiter, "\r", "\n"} - ({"\n"} if is_row else set()):
                if pc.any(pc.match_substring(written, mark)).as_py():
                    cause = f"a value of {name or f'${place}'} holds {mark!r}, which would split it"
                    raise files.unwritable(str(self.target), cause)
        lines = values.joined("", values.joined(self.delimiter, *texts), "\n")
        whole = pc.binary_join(pa.LargeListArray.from_arrays([0, len(lines)], lines), _NOTHING)
        # A cluster may run a task twice at once, so each attempt has its own file.
        attempt = self.staging / f".{fresh_token()}"
        with files.writing_on_node(str(self.target)):
            attempt.write_bytes(whole[0].as_buffer())
            files.sync(str(attempt))
            attempt.replace(self.staging / f"part-{number:05}")
        return len(lines)


_NOTHING = pa.scalar("", values.TEXT)


def _text(term: Term, part: pd.DataFrame, delimiter: str) -> values.Array:
    if isinstance(term, Record):
        inside = values.joined(",", *(_text(each, part, ",") for _, each in term.fields))
        return values.joined("", "(", inside, ")")
    texts = values.filled(values.text(term.evaluate(part)))
    return pc.replace_substring(texts, "\n", delimiter) if term.type == values.ROW else texts


@contextmanager
def publishing(stores: Sequence[StoreOutput]) -> Iterator[None]:
    """If the block ends well, all the directories appear, each in one step. Otherwise none does."""
    with ExitStack() as staged, ExitStack() as undo:
        for store in stores:
            staged.enter_context(files.removed(str(store.staging.absolute())))
            store.staging.mkdir()
        yield
        for store in stores:
            (store.staging / "_SUCCESS").touch()
            files.sync(str(store.staging))
        for store in stores:
            store.check_target()
            store.target.parent.mkdir(parents=True, exist_ok=True)
            # Should something appear there just now, this fails unless it is an empty directory.
            store.staging.rename(store.target)
            undo.callback(store.target.rename, store.staging)
            with suppress(OSError):  # Not every file system syncs a directory.
                files.sync(str(store.target.parent))
        undo.pop_all()
