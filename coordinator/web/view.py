"""What the page draws, as JSON of a bounded size. The dashboard and the report share it."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from grassroots.coordinator.metrics import Sample
from grassroots.coordinator.notices import concerns, notices
from grassroots.coordinator.status import explained
from grassroots.coordinator.web.names import abbreviate
from grassroots.core.arrays import Array
from grassroots.core.model import Model

POINTS_MAX = 600
SCREE_MAX = 50
COMPONENTS_MAX = 8
SENSORS_MAX = 32
NODE_CHARS = 16
_AXIS_CHARS = 24
# As many as the terminal lists for each component.
_LEADERS = 3


def view(status: dict[str, Any], samples: Sequence[Sample], model: Model | None) -> dict[str, Any]:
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


def _curves(samples: Sequence[Sample]) -> dict[str, list[Any]]:
    kept = [*samples[: -1 : math.ceil(len(samples) / POINTS_MAX) or 1], *samples[-1:]]
    fields = ("time_s", "rows", "bytes_sent", "disagreement_db", "msd_db")
    return {field: [getattr(sample, field) for sample in kept] for field in fields}


def leading_sensors(model: Model, count: int) -> Array:
    """Each leading component's own first columns, and then those that carry most variance in
    them all. A large loading alone may be in a slight component. They keep their order."""
    sizes = np.abs(model.components[:COMPONENTS_MAX])
    carried = np.array(explained(model)[:COMPONENTS_MAX]) @ sizes**2
    carried[np.argsort(-sizes, kind="stable")[:, :_LEADERS]] += 2
    return np.sort(np.argsort(-carried, kind="stable")[:count])


def _components(model: Model) -> dict[str, Any]:
    sensors = leading_sensors(model, SENSORS_MAX)
    names, ratios = tuple(model.feature_names[column] for column in sensors), explained(model)
    return {
        "components": len(ratios),
        "explained": sum(ratios),
        "ratios": ratios[:SCREE_MAX],
        "sensors": list(names),
        "short_names": list(abbreviate(names, _AXIS_CHARS)),
        "loadings": model.components[:COMPONENTS_MAX, sensors].T.round(3).tolist(),
    }
