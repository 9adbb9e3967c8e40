"""Start a local network where a loop is already running. In a notebook, `cell` is a cell."""

import asyncio

from grassroots.experiments import Generated, run, run_async

data = Generated(rows=500)


async def cell():
    blocking = run(data, agents=3, components=2)
    awaited = await run_async(data, agents=3, components=2)  # other tasks go on meanwhile
    return blocking, awaited


outcomes = asyncio.run(cell())
for outcome in outcomes:
    print(outcome.model.explained_variance.round(3))
