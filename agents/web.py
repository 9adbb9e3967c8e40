"""An agent's probes and metrics. Only an agent that was given `--http` imports this."""

import time
from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING

from aiohttp import web
from prometheus_client import Metric

from grassroots.agents.machine import Agent
from grassroots.protocol.exposition import agent_families, expose, family
from grassroots.protocol.http import SECRET_FILE, serve_http

if TYPE_CHECKING:
    from grassroots.agents.runtime import LiveAgent


def serve(live: "LiveAgent") -> AbstractAsyncContextManager[str]:
    """Serve at `live.settings.http`. Yields the URL."""

    async def metrics(request: web.Request) -> web.Response:
        return await expose(_families(live.machine, time.monotonic()) if live.machine else [])

    return serve_http(
        live.settings.http,
        {"/metrics": metrics},
        is_ready=lambda: bool(live.machine and live.machine.is_ready),
        secret_file=live.settings.state / SECRET_FILE,
    )


def _families(agent: Agent, now: float) -> list[Metric]:
    name, figures, health = agent.identity.name, agent.figures(now), agent.health(now)
    heard = health.joined and not health.lost
    text = "Whether the agent has joined, and hears the coordinator."
    return [
        *agent_families({name: figures}),
        family("agent_joined", text, ["agent"], [([name], heard)]),
    ]
