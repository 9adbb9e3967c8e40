"""Tables of numbers with a row for each agent: weights, latencies and positions."""

import csv
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from grassroots.core.arrays import Array
from grassroots.core.errors import SettingsError
from grassroots.core.limits import AGENTS_MAX

# Room for a matrix of the most agents, as text.
_BYTES_MAX = 32 * AGENTS_MAX**2


class Table(NamedTuple):
    path: Path
    values: Array
    names: list[str] | None
    """Of the rows. Without them, the rows are the agents in order of name."""

    def rows_of(self, names: Sequence[str], *, whole: bool = False) -> dict[str, int]:
        """Each of these sorted agents' row. With `whole`, no others will come."""
        if self.names is not None:
            rows = {name: row for row, name in enumerate(self.names)}
            if absent := [name for name in names if name not in rows]:
                raise SettingsError(f"{self.path} has no agent {', '.join(absent[:10])}")
            return rows
        if len(names) > len(self.values) or (whole and len(names) < len(self.values)):
            raise SettingsError(f"{self.path} has {len(self.values)} agents, not {len(names)}")
        return {name: row for row, name in enumerate(names)}


def read_table(path: Path, setting: str, *, square: bool) -> Table:
    """A `.npy` file, or CSV that may have a header, and names in its first column."""
    try:
        if path.stat().st_size > _BYTES_MAX:
            raise ValueError(f"it is larger than {_BYTES_MAX // 10**6} MB")
        if path.suffix.lower() == ".npy":
            values, names = np.asarray(np.load(path)), None
        else:
            values, names = _read_csv(path, square=square)
        if values.dtype.kind not in "iuf" or not np.isfinite(values).all():
            raise ValueError("it must hold finite real numbers")
        if values.ndim != 2 or not values.size or (square and len(values) != values.shape[1]):
            need = "a row and a column" if square else "a row"
            raise ValueError(f"its shape is {values.shape}, and it needs {need} for each agent")
        if square and values.min() < 0:
            raise ValueError(f"it holds a negative number, {values.min():g}")
    except OSError as error:
        raise SettingsError(f"cannot read the {setting} {path}: {error.strerror}") from error
    except (ValueError, EOFError, csv.Error) as error:
        raise SettingsError(f"cannot read the {setting} {path}: {error}") from error
    return Table(path, values.astype(float), names)


def _read_csv(path: Path, *, square: bool) -> tuple[Array, list[str] | None]:
    lines = path.read_text(encoding="utf-8-sig").splitlines()
    rows = [[cell.strip() for cell in row] for row in csv.reader(lines) if row]
    header = rows.pop(0) if rows and not (rows[0][0] and _is_number(rows[0][-1])) else None
    if len({len(row) for row in rows}) != 1:
        raise ValueError("it needs lines of equally many numbers, with commas between them")
    is_labelled = (header and not header[0]) or not all(_is_number(row[0]) for row in rows)
    names = [row.pop(0) for row in rows] if is_labelled else None
    if square and header:
        columns = header[-len(rows[0]) :]
        if names not in (None, columns):
            raise ValueError("its rows and its columns must name the same agents in the same order")
        names = columns
    if names and len(set(names)) < len(names):
        raise ValueError("it names an agent twice")
    # A spreadsheet or a data frame numbers its rows, which does not name the agents.
    return np.array(rows, float), None if names and all(map(str.isdigit, names)) else names


def _is_number(cell: str) -> bool:
    try:
        float(cell)
    except ValueError:
        return False
    return True
