"""The two tables that grow with the square of the columns, formatted in bulk."""

import csv
import io

import numpy as np

from grassroots.core.arrays import Array
from grassroots.learning.graphs.graph import Graph
from grassroots.streams.formatting import spreadsheet_text

# The pairs that the fit sets to zero fill the ranking only up to this length.
PAIRS_MAX = 100_000
# Formatted at a time, which bounds the temporary arrays.
_BLOCK_LINES = 2**16


def pairs_csv(graph: Graph) -> bytes:
    """The ranking of the pairs. A pair that was not tested has no p-value and no q-value."""
    first, second = graph.ranking()
    strengths = graph.partial_correlations()[first, second]
    count = min(len(first), max(PAIRS_MAX, int(np.count_nonzero(strengths))))
    names = np.array(_names(graph), dtype=object)
    blocks = [b"source,target,partial_correlation,p_value,q_value\n"]
    for start in range(0, count, _BLOCK_LINES):
        block = slice(start, min(start + _BLOCK_LINES, count))
        pairs = first[block], second[block]
        columns = [names[pairs[0]], names[pairs[1]], _numbers(strengths[block], ".6g")]
        for values in (graph.p_values, graph.q_values):
            blank = [""] * len(pairs[0])
            columns.append(blank if values is None else _numbers(values[pairs], ".4g"))
        blocks.append(("\n".join(map(",".join, zip(*columns, strict=True))) + "\n").encode())
    return b"".join(blocks)


def precision_csv(graph: Graph) -> bytes:
    """With every digit, since rounding could cost the matrix its positive definiteness."""
    names = _names(graph)
    lines = [f"name,{','.join(names)}\n".encode()]
    for name, row in zip(names, graph.precision, strict=True):
        lines.append(f"{name},{','.join(_numbers(row, ''))}\n".encode())
    return b"".join(lines)


def _names(graph: Graph) -> list[str]:
    cells = []
    for name in graph.names:
        csv.writer(text := io.StringIO()).writerow([spreadsheet_text(name)])
        cells.append(text.getvalue().removesuffix("\r\n"))
    return cells


def _numbers(values: Array, form: str) -> list[str]:
    cells = np.full(len(values), "0", dtype=object)
    cells[np.isnan(values)] = ""
    # Some spreadsheets read a subnormal number as text.
    shown = np.abs(values) >= np.finfo(float).tiny
    cells[shown] = [format(value, form) for value in values[shown].tolist()]
    listed: list[str] = cells.tolist()
    return listed
