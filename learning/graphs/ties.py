"""Rows that share values so often that a heavy-tailed likelihood has no maximum.

If d of p columns keep their commonest values in all but a share `o` of the rows, as a rain gauge
does, then below `ν = d/o − p` shrinking their spreads to nothing always pays under Student's law.
Tyler's estimator is the case ν = 0. The other laws' losses grow too fast for that to happen.
"""

from collections.abc import Sequence

import numpy as np

from grassroots.core.arrays import Array, real_parts
from grassroots.core.errors import DataError
from grassroots.core.settings.graphing import Graphing
from grassroots.learning.graphs.naming import list_names


def check_ties(rows: Array, names: Sequence[str], settings: Graphing) -> float:
    """Refuse a law without a best fit. Returns the least ν that safely has one."""
    if settings.tails not in ("student", "tyler"):
        return 0
    modes = 0 if settings.assume_centered else np.array([*map(_mode, rows.T)])
    present = ~np.isnan(rows)
    strays = (rows != modes) & present
    order = np.argsort(strays.sum(axis=0) / present.sum(axis=0))
    shares = np.logical_or.accumulate(strays[:, order], axis=1).sum(axis=0) / (
        np.logical_or.accumulate(present[:, order], axis=1).sum(axis=0)
    )

    def tied(last: int) -> str:
        chosen = np.isin(np.arange(len(names)), order[: last + 1])
        return f"too many rows have the same value in {list_names(names, chosen)}"

    count, size = rows.shape
    columns = np.arange(1, size + 1)
    if settings.tails == "tyler":
        # Rows at the very centre have no direction. They count only in the median of the scale.
        collapses = np.append(shares[:-1] / shares[-1] <= columns[:-1] / size, shares[-1] <= 0.5)
        if collapses.any():
            cause = f"there are only {count} rows" if count < 3 else tied(int(collapses.argmax()))
            raise DataError(f"Tyler's estimator does not exist, because {cause}: use other tails")
        return 0
    if not settings.assume_centered:
        shares = np.minimum(shares, 1 - 1 / count)
    odds = real_parts(rows) * columns * (1 - shares) / shares
    limits = real_parts(rows) * (columns - size) + odds
    if settings.df != "auto" and settings.df <= limits.max():
        few = shares[worst := int(limits.argmax())] >= 1 - 1 / count
        cause = f"there are only {count} rows for {size} columns" if few else tied(worst)
        raise DataError(
            f"df {settings.df:g} has no best fit, because {cause}: "
            f"give a df above {limits.max():.3g}, or auto"
        )
    return max(1.0, float((limits + odds).max()))


def _mode(column: Array) -> Array:
    values, counts = np.unique(column[~np.isnan(column)], return_counts=True)
    return np.asarray(values[counts.argmax()])
