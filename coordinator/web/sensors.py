"""The dashboard's graph of which sensors depend on which."""

import asyncio
import math
import time
from typing import Any

from grassroots.core.errors import GrassrootsError
from grassroots.core.model import Model
from grassroots.reports.names import abbreviate
from grassroots.reports.view import NODE_CHARS, leading_sensors

# As many as can be read in the dashboard's panel.
SENSORS_MAX = 40
EDGES_MAX = 60
# A graph that is redrawn more often cannot be read.
_PAUSE_S = 2.0
# The pause after a fit is at least this many times as long as the fit.
_PAUSE_FACTOR = 20


def sensor_graph(model: Model) -> dict[str, Any]:
    """The strongest edges among the leading sensors, or the `problem` that prevents a graph."""
    from grassroots.learning.graphs.learn import graph_of_model

    try:
        graph = graph_of_model(model, columns=leading_sensors(model, SENSORS_MAX).tolist())
    except (GrassrootsError, ValueError, ArithmeticError) as error:
        return {"problem": str(error)}
    # More than two edges a sensor make a tangle.
    edges = graph.edges[: min(2 * len(graph.names), EDGES_MAX)]
    return {
        "sensors": graph.names,
        "short_names": abbreviate(tuple(graph.names), NODE_CHARS),
        "edges": edges,
        "found": len(graph.edges),
        "notes": graph.notes,
    }


class SensorGraph:
    """Fits in a thread, only when asked, and seldom enough to leave the coordinator its core."""

    def __init__(self) -> None:
        self._graph: dict[str, Any] | None = None
        self._model: Model | None = None
        self._task: asyncio.Task[None] | None = None
        self._fit_at = -math.inf

    def latest(self, model: Model | None) -> dict[str, Any] | None:
        """The last graph that was fitted. If `model` is newer, a new fit may start."""
        if model is None or (self._model and self._model.feature_names != model.feature_names):
            self._graph = self._model = None
        if model is not None and model is not self._model and time.monotonic() >= self._fit_at:
            self._model, self._fit_at = model, math.inf
            self._task = asyncio.create_task(self._fit(model))
        return self._graph

    async def _fit(self, model: Model) -> None:
        started = time.monotonic()
        try:
            graph = await asyncio.to_thread(sensor_graph, model)
            if model is self._model:
                self._graph = graph
        finally:
            now = time.monotonic()
            self._fit_at = now + max(_PAUSE_S, _PAUSE_FACTOR * (now - started))
