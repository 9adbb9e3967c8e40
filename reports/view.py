"""What the page draws, as JSON of a bounded size. The dashboard and the report share it."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from grassroots.core.arrays import Array
from grassroots.core.model import Model
from grassroots.reports.names import abbreviate
from grassroots.reports.notices import concerns, notices

_CURVES = ("time_s", "rows", "bytes_sent", "disagreement_db", "msd_db")
# A plot is about this many pixels wide.
POINTS_MAX = 600
# As many bars, columns, rows and letters as stay legible in their plots.
SCREE_MAX = 50
COMPONENTS_MAX = 8
SENSORS_MAX = 32
NODE_CHARS = 16
_AXIS_CHARS = 24
# As many as the terminal lists for each component.
_LEADERS = 3


def view(status: dict[str, Any], samples: Sequence[object], model: Model | None) -> dict[str, Any]:
    """`status` and `samples` are the coordinator's. A sample has an attribute for each curve."""
    names = tuple(agent["name"] for agent in status["agents"])
    return {
        "status": {name: part for name, part in status.items() if name != "columns"},
        "columns": len(status["columns"]),
        "notices": notices(status),
        "concerns": concerns(status),
        "short_names": list(abbreviate(names, NODE_CHARS)),
        "curves": _curves(samples),
        "model": model and _components(model),
    }


def _curves(samples: Sequence[object]) -> dict[str, list[Any]]:
    kept = [*samples[: -1 : math.ceil(len(samples) / POINTS_MAX) or 1], *samples[-1:]]
    return {field: [getattr(sample, field) for sample in kept] for field in _CURVES}


def leading_sensors(model: Model, count: int) -> Array:
    """Each leading component's own first columns, and then those that carry most variance in
    them all. A large loading alone may be in a slight component. They keep their order."""
    sizes = np.abs(model.components[:COMPONENTS_MAX])
    carried = np.array(model.shares()[:COMPONENTS_MAX]) @ sizes**2
    # No column carries more than 1, so this puts the leaders ahead of all the others.
    carried[np.argsort(-sizes, kind="stable")[:, :_LEADERS]] += 2
    return np.sort(np.argsort(-carried, kind="stable")[:count])


def _components(model: Model) -> dict[str, Any]:
    sensors = leading_sensors(model, SENSORS_MAX)
    names, ratios = tuple(model.feature_names[column] for column in sensors), model.shares()
    return {
        "components": len(ratios),
        "explained": sum(ratios),
        "ratios": ratios[:SCREE_MAX],
        "sensors": list(names),
        "short_names": list(abbreviate(names, _AXIS_CHARS)),
        "loadings": model.components[:COMPONENTS_MAX, sensors].T.round(3).tolist(),
    }
