"""What the methods share that learn a subspace and not the whole covariance."""

import numpy as np

from grassroots.core.arrays import Array
from grassroots.core.errors import SettingsError
from grassroots.core.model import Model
from grassroots.core.settings.learning import Learning
from grassroots.learning.learner import Learner
from grassroots.learning.seeded import orient


def refuse_share(settings: Learning) -> None:
    if settings.components < 1:
        raise SettingsError(
            f"{settings.method} needs a number of components, not a share of variance: "
            "give a whole number, or use the covariance method"
        )


def subspace_model(
    learner: Learner,
    components: Array,
    variances: Array,
    *,
    mean: Array,
    variance: Array,
    rows: float,
) -> Model:
    """From (p, n) components, the variances along them, and an average agent's `rows`."""
    components = orient(components, learner.settings.seed)
    scale = np.where((variance > 0) & learner.settings.scaled, np.sqrt(variance), 1.0)
    factor = components.T * np.sqrt(variances) * scale[:, None]
    lengths = np.vecdot(factor, factor)
    factor *= np.sqrt(np.minimum(variance, lengths) / (lengths + 1e-280))[:, None]
    return Model(
        components=components,
        explained_variance=variances,
        mean=mean,
        scale=scale,
        variance=variance,
        factor=factor,
        feature_names=learner.feature_names,
        rows=rows * learner.members,
    )
