"""An agent's probes and metrics. Only an agent that was given `--http` imports this."""

import time
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager

from aiohttp import web
from prometheus_client import Metric

from grassroots.agents.machine import Agent
from grassroots.core.settings.commands import Joining
from grassroots.protocol.exposition import agent_families, expose, family
from grassroots.protocol.http import SECRET_FILE, serve_http


def serve(
    settings: Joining, machine: Callable[[], Agent | None]
) -> AbstractAsyncContextManager[str]:
    """Serve at `settings.http`, and yield the URL. `machine` gives None until there is an agent."""

    async def metrics(request: web.Request) -> web.Response:
        agent = machine()
        return await expose(_families(agent, time.monotonic()) if agent else [])

    return serve_http(
        settings.http,
        {"/metrics": metrics},
        is_ready=lambda: (agent := machine()) is not None and agent.is_ready,
        secret_file=settings.state / SECRET_FILE,
    )


def _families(agent: Agent, now: float) -> list[Metric]:
    name, figures, health = agent.identity.name, agent.figures(now), agent.health(now)
    heard = health.joined and not health.lost
    text = "Whether the agent has joined, and hears the coordinator."
    return [
        *agent_families({name: figures}),
        family("agent_joined", text, ["agent"], [([name], heard)]),
    ]
