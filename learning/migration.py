"""The arrays that learners and stages stored in version 1, as this release has them."""

import numpy as np

from grassroots.core.arrays import Array, Arrays, nest, unnest
from grassroots.core.settings.learning import Learning
from grassroots.learning.covariance.dense import Dense
from grassroots.learning.covariance.markers import Screen
from grassroots.learning.covariance.messages import PACES
from grassroots.learning.covariance.summary import COVERAGE, Summary, reciprocal


def migrate_message(settings: Learning, message: Arrays, date_s: float) -> Arrays:
    """A summary had a share and no date, and a whole matrix where it now has half of one."""
    if settings.method != "covariance":
        return message
    (weight, rows, _), spread = message["totals"].tolist(), message["spread"]
    new = {"totals": np.array([weight, rows, date_s]), "columns": message["columns"]}
    new["spread"] = spread
    if spread.dtype == float:
        # Its products were divided by the geometric mean of two coverages, not by the lesser.
        roots = np.sqrt(message["columns"][COVERAGE])
        spread = (
            spread * np.maximum.outer(roots, roots) * reciprocal(np.minimum.outer(roots, roots))
        )
        new["spread"] = Dense(len(spread)).pack(Summary(weight, message["columns"], spread))
    if settings.half_life_rows:
        new["ages"] = np.full(len(PACES), rows)
        # Without fading, it would have this part of all the rows that the network had counted.
        steady = settings.half_life_rows / np.log(2)
        count = float(message["clock"].sum())
        new["ages"][0] = rows * max(count / (-steady * np.expm1(-count / steady) or 1), 1)
    return new


def migrate_learner(settings: Learning, state: Arrays, date_s: float) -> Arrays:
    if settings.method != "covariance":
        return state
    new = {name: array for name, array in state.items() if name.startswith("judge.")}
    new |= nest("message", migrate_message(settings, unnest("message", state), date_s))
    new |= nest(
        "screen", Screen(state["message.columns"].shape[1], forgets=False, holds=True).state()
    )
    return new | {"counts": np.array([state["counts"][0], date_s])}


def migrate_stage(state: Arrays) -> dict[str, Array]:
    """The monitor published its baseline as it stood."""
    shared = {"shared_mean": state["mean"], "shared_windows": state["history.count"]}
    return {**state, **shared, **nest("shared", unnest("baseline", state))}
