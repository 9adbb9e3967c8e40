"""Named, correlated sensors, and how far a model is from their pairwise correlations."""

import numpy as np
import pandas as pd

_LOADINGS = np.random.default_rng(7).normal(size=(2, 6))


def readings(m, seed=0):
    """A table with the columns `a` to `f`."""
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(m, 2)) @ _LOADINGS + 0.6 * rng.normal(size=(m, 6))
    return pd.DataFrame(rows * [1, 2, 3, 1, 2, 3] + 50, columns=list("abcdef"))


def distance(model, table):
    """The largest difference in a correlation that the table has. Infinite for other columns."""
    if model is None or sorted(model.feature_names) != sorted(table.columns):
        return np.inf
    loadings = model.factor / np.sqrt(np.maximum(model.variance, 1e-300))[:, None]
    differences = loadings @ loadings.T - table[list(model.feature_names)].corr().to_numpy()
    np.fill_diagonal(differences, 0)
    return np.nanmax(np.abs(differences))
