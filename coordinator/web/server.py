"""The coordinator's HTTP pages. All are read-only."""

import asyncio
import json
import math
import time
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from typing import Any, TypeAlias

from aiohttp import web

from grassroots.coordinator.machine import Coordinator
from grassroots.coordinator.web.families import families
from grassroots.coordinator.web.sensors import SensorGraph
from grassroots.core.files import archive_bytes
from grassroots.core.settings.commands import Coordinating
from grassroots.protocol.exposition import expose
from grassroots.protocol.http import SECRET_FILE, serve_http
from grassroots.reports import page
from grassroots.reports.view import view

Status: TypeAlias = Callable[[], dict[str, Any]]
# Less than the pause between a dashboard's requests, so that one alone never gets an old view.
_VIEW_PERIOD_S = 0.4
# A view is kept for at least this many times as long as it took to make.
_VIEW_PAUSE_FACTOR = 10


def serve(
    settings: Coordinating, machine: Coordinator, status: Status
) -> AbstractAsyncContextManager[str]:
    """Serve a coordinator that is listening, at `settings.http`. Yields the URL."""
    site = _Site(machine, status)
    given = settings.secrets and settings.secrets / SECRET_FILE
    return serve_http(
        settings.http,
        {
            "/": site.dashboard,
            "/static/{name}": site.script,
            "/api/view": site.view,
            "/api/status": site.status,
            "/metrics": site.metrics,
            "/model.npz": site.model,
        },
        # It cannot wait for agents: they may be unable to reach it until it is ready.
        is_ready=lambda: bool(machine.secret),
        secret_file=given if given and given.exists() else settings.state / SECRET_FILE,
    )


class _Site:
    def __init__(self, machine: Coordinator, status: Status) -> None:
        self._machine, self._status = machine, status
        self._scripts, self._sensors = page.scripts(), SensorGraph()
        self._view, self._stale_at = b"", -math.inf

    async def dashboard(self, request: web.Request) -> web.Response:
        policy = {"Content-Security-Policy": page.DASHBOARD_POLICY}
        return web.Response(body=page.dashboard(), content_type="text/html", headers=policy)

    async def script(self, request: web.Request) -> web.FileResponse:
        if (path := self._scripts.get(request.match_info["name"])) is None:
            raise web.HTTPNotFound
        headers = {"Cache-Control": "no-cache", "Content-Type": "text/javascript; charset=utf-8"}
        return web.FileResponse(path, headers=headers)

    async def view(self, request: web.Request) -> web.Response:
        """All open dashboards share one answer, which takes a tenth of the time at most."""
        if (now := time.monotonic()) >= self._stale_at:
            metrics = self._machine.metrics
            content = view(self._status(), metrics.samples, metrics.model)
            content["graph"] = self._sensors.latest(metrics.model)
            self._view = json.dumps(content, separators=(",", ":")).encode()
            self._stale_at = now + max(
                _VIEW_PERIOD_S, _VIEW_PAUSE_FACTOR * (time.monotonic() - now)
            )
        return web.Response(body=self._view, content_type="application/json")

    async def status(self, request: web.Request) -> web.Response:
        return web.json_response(self._status())

    async def metrics(self, request: web.Request) -> web.Response:
        return await expose(families(self._machine, self._status()))

    async def model(self, request: web.Request) -> web.Response:
        if (model := self._machine.metrics.model) is None:
            raise web.HTTPNotFound(text="No agent has reported principal components yet.\n")
        archive = await asyncio.to_thread(archive_bytes, model.to_arrays())
        return web.Response(body=archive, content_type="application/octet-stream")
