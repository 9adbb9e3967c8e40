"""An agent's probes and metrics. Only an agent that was given `--http` imports this."""

import time
from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING

from aiohttp import web
from prometheus_client import Metric

from grassroots.agents.machine import Agent
from grassroots.protocol.exposition import Figures, agent_families, expose, family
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
        # With a roster it can learn, whether or not the coordinator is there.
        is_ready=lambda: bool(live.machine and live.machine.roster),
        secret_file=live.settings.state / SECRET_FILE,
    )


def _families(agent: Agent, now: float) -> list[Metric]:
    name, monitor = agent.identity.name, agent.intake.monitor
    links = agent.rounds.neighbourhood.links.values() if agent.rounds else ()
    figures = Figures(
        agent.reporter.counters(agent.rounds),
        agent.drops.counts,
        [link.report(pending=False, unreachable=False) for link in links],
        agent.intake.state(now),
        bool(monitor and monitor.alarm),
    )
    heard = agent.session.joined and not agent.session.is_lost(now)
    text = "Whether the agent has joined, and hears the coordinator."
    return [
        *agent_families({name: figures}),
        family("agent_joined", text, ["agent"], [([name], heard)]),
    ]
