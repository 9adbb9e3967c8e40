"""From a summary to principal components, and back."""

import numpy as np

from grassroots.core.arrays import Array
from grassroots.core.model import Model
from grassroots.core.settings.learning import Learning
from grassroots.learning.covariance.robust import DEGREES_OF_FREEDOM
from grassroots.learning.covariance.summary import COVERAGE, MEAN, VARIANCE, Form, Summary
from grassroots.learning.seeded import orient, shared_noise


def to_model(form: Form, summary: Summary, settings: Learning, names: tuple[str, ...]) -> Model:
    mean, variance = summary.columns[MEAN].copy(), summary.columns[VARIANCE].copy()
    deviation = np.sqrt(variance)
    # Forgetting can leave a column that no longer moves with less than its last bit of deviation.
    varies = deviation > 1e-17 * np.abs(mean)
    scale = np.where(varies & settings.scaled, deviation, 1.0)
    factor = form.loadings(summary) * deviation
    if not settings.center:
        factor = np.vstack([factor, mean]) if mean.any() else factor
        mean, variance = np.zeros(len(names)), variance + mean**2

    axes, sizes, _ = np.linalg.svd((factor / scale).T, full_matrices=False)
    rank = len(form.blank)
    explained = np.append(sizes**2, np.zeros(rank))[:rank]
    extras = {"robust.df": np.array(DEGREES_OF_FREEDOM)} if settings.robust else {}
    if settings.center and summary.columns[COVERAGE].min() < 1:
        extras |= _rare_columns(form, summary)
    count = int(settings.components)
    if not count:
        count, notes = _count(explained, (variance / scale**2).sum(), settings.components)
        extras |= {"notes": np.array(notes)} if notes else {}

    whole = np.zeros((len(names), rank))
    whole[:, : len(sizes)] = (axes * sizes * scale[:, None])[:, :rank]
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


def _rare_columns(form: Form, summary: Summary) -> dict[str, Array]:
    """What `from_model` needs if some rows lacked a column: the factor before allowing for that."""
    columns = summary.columns.copy()
    columns[COVERAGE] = 1
    factor = form.loadings(summary._replace(columns=columns)) * np.sqrt(columns[VARIANCE])
    return {"rare.coverage": summary.columns[COVERAGE], "rare.factor": factor.T}


def from_model(form: Form, model: Model) -> Summary:
    """The summary of the rows behind a model of the same features, whichever method learned it."""
    coverage = model.extras.get("rare.coverage", np.ones(len(model.mean)))
    factor = model.extras.get("rare.factor", model.factor)
    variance = np.maximum(model.variance, np.vecdot(factor, factor))
    columns = np.array([coverage, model.mean, variance])
    return Summary(model.rows, columns, form.spread(factor.T, variance))


def _count(explained: Array, total: float, share: float) -> tuple[int, list[str]]:
    """The fewest components that hold this share of the variance, or all there are and a note."""
    held = explained.cumsum()
    enough = held >= share * total * (1 - 1e-12)
    if enough.any():
        return int(enough.argmax()) + 1, []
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
