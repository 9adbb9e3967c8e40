"""One agent's side of a refinement. `refining.py` has the questions, and what comes of them.

Every answer is a sum over rows, in standard deviations about the pooled mean and as a share of the
pooled weight. So the answers of all agents add up to those of all the rows.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from grassroots.core.arrays import Array, Arrays
from grassroots.core.errors import MessageError
from grassroots.learning.covariance import pairwise
from grassroots.learning.covariance.dense import Dense
from grassroots.learning.covariance.summary import (
    COVERAGE,
    MEAN,
    VARIANCE,
    Form,
    Summary,
    reciprocal,
)


class Part(NamedTuple):
    """Some of the rows that an agent answers for."""

    form: Form
    summary: Summary
    share: float
    lost: float
    """See `Detail.lost`."""


def answer(parts: Sequence[Part], frame: Array, question: Arrays) -> Arrays:
    """`frame` is the pooled columns. Raises `MessageError` for a question that makes no sense."""
    n = frame.shape[1]
    if (probes := question.get("probes")) is not None and probes.shape[1:] == (n,):
        images, moments = np.zeros(probes.shape), np.zeros((3, n))
        for part in parts:
            gain, offset = _frame(part.summary, frame)
            image = part.form.correlate(part.summary, probes * gain) * gain
            images += part.share * (image + np.outer(probes @ offset, offset))
            moments += (
                part.share
                * part.summary.columns[COVERAGE]
                * [np.ones(n), offset, gain**2 + offset**2]
            )
        totals = np.array(
            [sum(p.share for p in parts), sum(p.share * p.lost for p in parts)], float
        )
        first = {"moments": moments, "totals": totals} if "columns" in question else {}
        return {"images": images.astype(np.float32), **first}
    if (band := question.get("band")) is not None and band.shape == (2,):
        rows = slice(*band.astype(int).tolist())
        sums = np.zeros((4, len(range(n)[rows]), n))
        for part in parts:
            sums += part.share * _pair_sums(part, frame, rows)
        return {"sums": sums.astype(np.float32)}
    raise MessageError("shape", "the question is neither probes nor a band")


def _frame(summary: Summary, frame: Array) -> tuple[Array, Array]:
    """A summary's deviations and means in the frame's units. Both are 0 where it has none."""
    inverse = reciprocal(np.sqrt(frame[VARIANCE])) * (summary.columns[COVERAGE] > 0)
    gain = np.sqrt(summary.columns[VARIANCE]) * inverse
    return gain.clip(0, 1e15), ((summary.columns[MEAN] - frame[MEAN]) * inverse).clip(-1e15, 1e15)


def _pair_sums(part: Part, frame: Array, rows: slice) -> Array:
    """(4, b, n): for each pair in a band of rows, its weight and its sums of j, j² and jk."""
    summary, n = part.summary, frame.shape[1]
    if not isinstance(part.form, Dense):
        deviations = part.form.loadings(summary) * np.sqrt(summary.columns[VARIANCE])
        summary = Dense(n).assemble(summary.weight, summary.columns, deviations)
    share, offsets, square, product = (np.broadcast_to(m, (n, n)) for m in pairwise.expand(summary))
    inverse, offset = reciprocal(np.sqrt(frame[VARIANCE])), _frame(summary, frame)[1]
    mine = offsets[rows] * inverse[rows, None] + offset[rows, None]
    other = offsets[:, rows].T * inverse + offset
    square = square[rows] * inverse[rows, None] ** 2 + mine * mine
    product = product[rows] * inverse[rows, None] * inverse + mine * other
    sums: Array = share[rows] * np.array([np.ones(mine.shape), mine, square, product])
    return sums
