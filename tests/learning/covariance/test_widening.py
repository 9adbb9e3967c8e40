"""A learner that goes on from one of only its first columns."""

import numpy as np
import pandas as pd
import pytest

from grassroots.learning.learner import Neighbour
from support.learners import deviation_db, feed, new_learner


def correlated(m, n):
    rng = np.random.default_rng(0)
    return rng.normal(size=(m, 3)) @ rng.normal(size=(3, n)) + rng.normal(size=(m, n)) + 100


def correlations(model):
    loadings = model.factor / np.sqrt(model.variance)[:, None]
    matrix = loadings @ loadings.T
    np.fill_diagonal(matrix, 1)
    return matrix


@pytest.mark.parametrize("gaps", [0, 0.1])
def test_a_widened_message_merges_to_the_pairwise_correlations(gaps):
    rows = correlated(3000, 6)
    rows[np.random.default_rng(1).random(rows.shape) < gaps] = np.nan
    rows[:1000, 4:] = np.nan
    narrow = feed(new_learner(4, components=2), rows[:1000, :4])
    wide = feed(new_learner(6, components=2), rows[1000:])
    wide.check(message := wide.widened(narrow.message(), narrow))
    wide.combine([Neighbour(message, 1)])
    table = pd.DataFrame(rows)
    np.testing.assert_allclose(correlations(wide.model()), table.corr(), atol=1e-9)
    np.testing.assert_allclose(wide.model().mean, table.mean())


@pytest.mark.parametrize(("old", "new"), [(4, 6), (64, 66), (90, 92)])
@pytest.mark.parametrize("settings", [{}, {"robust": True}, {"half_life": 5000}])
@pytest.mark.parametrize("count", [0, 50, 600])
def test_it_goes_on_as_if_the_columns_had_always_been_gaps(old, new, settings, count):
    rows = correlated(count + 1500, new)
    rows[:count, old:] = np.nan
    rows[5:count:20, 0] = -9999
    narrow = feed(new_learner(old, components=2, **settings), rows[:count, :old])
    wide, resumed, always = (new_learner(new, components=2, **settings) for _ in range(3))
    wide.widen_from(narrow, narrow.message())
    resumed.restore(wide.state())
    assert resumed.notes == narrow.notes
    model, expected = feed(resumed, rows[count:]).model(), feed(always, rows).model()
    assert deviation_db([model.components.T], expected.components.T) < (-20 if new > 64 else -35)
    assert model.rows == pytest.approx(expected.rows, rel=0.01)


def test_what_cannot_widen_says_so():
    assert not new_learner(4, components=2, method="atc").widens
    assert not new_learner(2049, components=2).widens
    assert not new_learner(800, components=2, rank=800).widens
    narrow = new_learner(4, components=2)
    assert new_learner(5, components=2).follows(narrow)
    assert not new_learner(3, components=2).follows(narrow)
    assert not new_learner(5, components=2, robust=True).follows(narrow)
