"""From a summary to principal components, and back."""

import numpy as np

from grassroots.core.arrays import Array
from grassroots.core.model import ERROR_DB, UNKNOWN, Model
from grassroots.core.settings.learning import Learning
from grassroots.learning.covariance import pairwise
from grassroots.learning.covariance.dense import Dense
from grassroots.learning.covariance.messages import Dated
from grassroots.learning.covariance.robust import DEGREES_OF_FREEDOM
from grassroots.learning.covariance.summary import COVERAGE, MEAN, VARIANCE, Form, Summary
from grassroots.learning.seeded import orient, shared_noise

# A factor in 32 bits gives its components no better than this.
_ROUNDING = 2e-5


def error_max(p: int) -> float:
    """The greatest distance between two subspaces of p dimensions."""
    return float(np.sqrt(p) * np.pi / 2)


def to_model(form: Form, held: Dated, settings: Learning, names: tuple[str, ...]) -> Model:
    summary = held.summary
    mean, variance = summary.columns[MEAN].copy(), summary.columns[VARIANCE].copy()
    deviation = np.sqrt(variance)
    # Forgetting can leave a column that no longer moves with less than its last bit of deviation.
    varies = deviation > 1e-17 * np.abs(mean)
    scale = np.where(varies & settings.scaled, deviation, 1.0)
    factor = form.loadings(summary) * deviation
    if not settings.center:
        factor = np.vstack([factor, mean]) if mean.any() else factor
        mean, variance = np.zeros(len(names)), variance + mean**2

    axes, sizes, turn = np.linalg.svd((factor / scale).T, full_matrices=False)
    rank = len(form.blank)
    explained = np.append(sizes**2, np.zeros(rank))[:rank]
    extras = {"robust.df": np.array(DEGREES_OF_FREEDOM)} if settings.robust else {}
    if settings.center and summary.columns[COVERAGE].min() < 1:
        extras |= _rare_columns(form, summary)
    if (unknown := form.unknown(summary) if held.unknown is None else held.unknown) is not None:
        extras[UNKNOWN] = unknown
    count, total = int(settings.components), float((variance / scale**2).sum())
    if not count:
        count, notes = count_for_share(explained, total, settings.components)
        extras |= {"notes": np.array(notes)} if notes else {}
    if rank < len(names):
        extras[ERROR_DB] = np.array(20 * np.log10(_error(held, explained, total, count) + 1e-15))

    whole = np.zeros((len(names), rank))
    # Turning the factor keeps a small column's precision, which the axes have only beside the rest.
    whole[:, : len(sizes)] = factor.T @ turn[:rank].T
    return Model(
        components=orient(_complete(axes[:, :count], count, settings.seed).T, settings.seed),
        explained_variance=explained[:count],
        mean=mean,
        scale=scale,
        variance=variance,
        factor=whole,
        feature_names=names,
        rows=summary.weight,
        extras=extras,
    )


def _error(held: Dated, explained: Array, total: float, count: int) -> float:
    """That of the last refinement, and what truncation may have taken from the rows since.

    With no refinement at all, a whole component may be missing.
    """
    lacking = max(total * (1 - 1e-5) - explained.sum(), 0) if explained[-1] else 0.0
    if lacking and not held.refined:
        return error_max(count)
    gaps = np.maximum(explained[:count] - explained[-1], 1e-9 * explained[-1] + 1e-290)
    since = (
        (1 - held.refined) * np.sqrt(lacking) * np.linalg.norm(np.sqrt(explained[-1]) / gaps)
        if lacking
        else 0.0
    )
    last, following = np.append(explained, 0)[count - 1 : count + 1]
    rounding = _ROUNDING * last / (last - following + 1e-9 * last) if last else 0.0
    return min(max(held.error, rounding, 5 * _ROUNDING) + float(since), error_max(count))


def _rare_columns(form: Form, summary: Summary) -> dict[str, Array]:
    """What `from_model` needs if some rows lacked a column: the spread before allowing for that."""
    if isinstance(form, Dense):
        return {"rare.coverage": summary.columns[COVERAGE], "rare.pairs": summary.spread}
    columns = summary.columns.copy()
    columns[COVERAGE] = 1
    factor = form.loadings(summary._replace(columns=columns)) * np.sqrt(columns[VARIANCE])
    return {"rare.coverage": summary.columns[COVERAGE], "rare.factor": factor.T}


def from_model(form: Form, model: Model) -> Summary:
    """The summary of the rows behind a model of the same features, whichever method learned it."""
    coverage = model.extras.get("rare.coverage", np.ones(len(model.mean)))
    factor = (
        model.factor if isinstance(form, Dense) else model.extras.get("rare.factor", model.factor)
    )
    if "rare.factor" not in model.extras and not isinstance(form, Dense):
        coverage = np.ceil(coverage)
    columns = np.array(
        [coverage, model.mean, np.maximum(model.variance, np.vecdot(factor, factor))]
    )
    pairs = model.extras.get("rare.pairs")
    if isinstance(form, Dense) and pairs is not None and pairs.shape == (4, *form.blank.shape):
        return Summary(model.rows, columns, pairwise.bounded(pairs.astype(float)))
    return form.assemble(model.rows, columns, factor.T)


def count_for_share(explained: Array, total: float, share: float) -> tuple[int, list[str]]:
    """The fewest components that hold this share of the variance, or all there are and a note."""
    held = explained.cumsum()
    enough = held >= share * total * (1 - 1e-12)
    if enough.any() or not len(held):
        return int(enough.argmax()) + 1 if len(held) else 1, []
    note = (
        f"rank {len(held)} holds {held[-1] / total:.1%} of the variance, less than the "
        f"{share * 100:g}% asked for: raise the rank"
    )
    return len(held), [note]


def _complete(axes: Array, count: int, seed: int) -> Array:
    """(n, count): the (n, k) axes and any that they lack, made the same way by every agent."""
    if axes.shape[1] == count:
        return axes
    spare = shared_noise("spare axes", seed, len(axes), count - axes.shape[1])
    completed: Array = np.linalg.qr(np.hstack([axes, spare])).Q
    return completed
