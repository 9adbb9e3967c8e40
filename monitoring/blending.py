"""An agent's correlations: its own, drawn towards the fleet's as far as the two agree."""

import numpy as np

from grassroots.core.arrays import Array
from grassroots.core.model import Model
from grassroots.monitoring.statistics import Subspace

FOLDS = 4
_RANK = 64
_COMPARED_SENSORS_MAX = 128
# No relation between sensors is trusted to better than a thousandth of their spread.
_VARIANCE_MIN = 1e-6


def fleet_share(rows: Array, fleet: Model | None, own_rows: int) -> tuple[float, Array]:
    """The weight that the fleet deserves beside (m, n) standardised rows, and its (n, r) factor.

    It is the Ledoit–Wolf weight: the sampling variance of the agent's own correlations over their
    squared distance from the fleet's. Consecutive folds measure that variance, so it allows for
    autocorrelation. A machine unlike its fleet gives it no weight.
    """
    n = rows.shape[1]
    if fleet is None or fleet.rows <= own_rows:
        return 0.0, np.empty((n, 0))
    factor = fleet.factor / np.sqrt(np.where(fleet.variance > 0, fleet.variance, np.inf))[:, None]
    factor[~rows.any(axis=0)] = 0
    some = slice(None, None, -(-n // _COMPARED_SENSORS_MAX))
    folds = np.array([f.T @ f / len(f) for f in np.array_split(rows[:, some], FOLDS)])
    pairs = np.triu_indices(folds.shape[1], 1)
    doubt = folds.var(axis=0, ddof=1)[pairs].sum() / FOLDS
    distance = ((folds.mean(axis=0) - factor[some] @ factor[some].T)[pairs] ** 2).sum()
    # The agent's own rows are in the fleet's model too, and are no second opinion.
    return min(doubt / (distance or np.inf), 1 - own_rows / fleet.rows), factor


def blend(rows: Array, share: float, factor: Array, components: float) -> Subspace:
    """The subspace of (m, n) centred rows, given a `fleet_share`."""
    n = rows.shape[1]
    stack = np.concatenate([rows * np.sqrt((1 - share) / len(rows)), factor.T * np.sqrt(share)])
    rank = max(_RANK, 2 * int(components))
    if n <= 2 * rank:
        variances, axes = np.linalg.eigh(stack.T @ stack)
    else:
        span = np.random.default_rng(0).standard_normal((n, rank))
        for _ in range(2):
            span = np.linalg.qr(stack.T @ (stack @ span))[0]
        inner = stack @ span
        variances, turn = np.linalg.eigh(inner.T @ inner)
        axes = span @ turn
    # What truncation took from the fleet's factor comes back as noise.
    lost = share * max(rows.any(axis=0).sum() - (factor**2).sum(), 0) / n
    total = np.vdot(stack, stack) + n * lost
    variances = np.maximum(variances[::-1] + lost, _VARIANCE_MIN)
    rest = n - len(variances)
    noise = max((total - variances.sum()) / rest, _VARIANCE_MIN) if rest else variances[-1]
    if components < 1:
        components = int(np.searchsorted(variances.cumsum(), components * total)) + 1
    p = min(int(components), len(variances))
    return Subspace(np.ascontiguousarray(axes[:, ::-1]), variances, float(noise), p)
