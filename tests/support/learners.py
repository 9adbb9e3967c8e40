"""Single learners, and batch PCA to hold them against."""

import numpy as np

from grassroots.core.settings.learning import Learning
from grassroots.geometry.grassmann import Grassmann
from grassroots.learning.registry import make_learner


def new_learner(n, **settings):
    return make_learner(Learning.parse(settings), [f"x{i}" for i in range(n)])


def feed(learner, rows):
    """Give one learner all the rows, in the batches that it asks for."""
    while len(rows):
        count = learner.batch_rows()
        learner.adapt(rows[:count])
        rows = rows[count:]
    return learner


def pca(rows, p):
    """(n, p): the principal axes of all the rows."""
    return np.linalg.eigh(np.cov(rows.T))[1][:, : -p - 1 : -1]


def deviation_db(points, reference):
    """The mean square deviation of some (n, p) bases."""
    squares = Grassmann(*reference.shape).distance(reference, np.array(points)) ** 2
    return 10 * np.log10(squares.mean() + 1e-300)
