"""What the page draws, as JSON of a bounded size. The dashboard and the report share it."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from grassroots.coordinator.metrics import Sample
from grassroots.coordinator.notices import notices
from grassroots.coordinator.status import explained
from grassroots.core.arrays import Array
from grassroots.core.model import Model

POINTS_MAX = 600
SCREE_MAX = 50
COMPONENTS_MAX = 8
SENSORS_MAX = 32


def view(status: dict[str, Any], samples: Sequence[Sample], model: Model | None) -> dict[str, Any]:
    return {
        "status": {name: part for name, part in status.items() if name != "columns"},
        "columns": len(status["columns"]),
        "notices": notices(status),
        "curves": _curves(samples),
        "model": model and _components(model),
    }


def _curves(samples: Sequence[Sample]) -> dict[str, list[Any]]:
    kept = [*samples[: -1 : math.ceil(len(samples) / POINTS_MAX) or 1], *samples[-1:]]
    fields = ("time_s", "rows", "bytes_sent", "disagreement_db", "msd_db")
    return {field: [getattr(sample, field) for sample in kept] for field in fields}


def leading_sensors(model: Model, count: int) -> Array:
    """The columns that weigh most in the leading components, in their own order."""
    weights = np.abs(model.components[:COMPONENTS_MAX]).max(axis=0, initial=0)
    return np.sort(np.argsort(-weights, kind="stable")[:count])


def _components(model: Model) -> dict[str, Any]:
    sensors = leading_sensors(model, SENSORS_MAX)
    ratios = explained(model)
    return {
        "components": len(ratios),
        "explained": sum(ratios),
        "ratios": ratios[:SCREE_MAX],
        "sensors": [model.feature_names[column] for column in sensors],
        "loadings": model.components[:COMPONENTS_MAX, sensors].T.round(3).tolist(),
    }
