"""Named columns as CSV or as JSON, with every number written so that it reads back exactly."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from pydantic_core import to_json

from grassroots.core.arrays import Array, Arrays

_FORMULA = re.compile(r"\s*[=+\-@\t\r＝＋－＠]")
_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?")
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]')
_SUSPECT = re.compile(r'[",;\t\r\n]|\0\s*[=+\-@＝＋－＠]')
_FLAG_DIGITS = bytes.maketrans(b"\0\1", b"01")


def spreadsheet_text(text: str) -> str:
    """Text that a spreadsheet will not take for a formula. A `csv.writer` adds the quotes."""
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def _cell(text: str) -> str:
    text = spreadsheet_text(text)
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def _cells(column: Array) -> list[str]:
    kind = column.dtype.kind
    if kind in "biu" and column.itemsize == 1 and not (raw := column.tobytes()).strip(b"\0\1"):
        return list(raw.translate(_FLAG_DIGITS).decode())
    if kind in "iuf":
        # A JSON encoder writes the shortest exact digits several times faster than `repr`.
        text = to_json(column.tolist())[1:-1].decode()
        if "N" in text or "I" in text:
            text = text.replace("NaN", "").replace("Infinity", "inf")
        return text.split(",")
    texts: list[str] = column.tolist()
    if kind != "U" and set(map(type, texts)) != {str}:
        texts = list(map(str, texts))
    distinct = set(texts)
    if not _SUSPECT.search("\0" + "\0".join(distinct)):
        return texts
    return list(map({text: _cell(text) for text in distinct}.__getitem__, texts))


def count_rows(table: Arrays) -> int:
    return len(next(iter(table.values()), ()))


def csv_header(names: Iterable[str]) -> bytes:
    return ",".join(map(_cell, names)).encode(errors="replace") + b"\n"


def csv_rows(table: Arrays) -> bytes:
    """A line for each row, with a gap left blank."""
    if not count_rows(table):
        return b""
    rows = zip(*(_cells(np.asarray(column)) for column in table.values()), strict=True)
    return "\n".join(map(",".join, rows)).encode(errors="replace") + b"\n"


def json_record(record: Mapping[str, Any]) -> bytes:
    """One line of strict JSON, with null for what is not a finite number."""
    return to_json(dict(record), inf_nan_mode="null", fallback=lambda value: value.tolist())


def json_rows(table: Arrays) -> list[bytes]:
    rows = zip(*(np.asarray(column).tolist() for column in table.values()), strict=True)
    return [json_record(dict(zip(table, row, strict=True))) for row in rows]
