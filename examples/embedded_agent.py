"""An agent inside your own asyncio program, learning from your own readings.

grassroots coordinator -p 1 --state coordinator &
python embedded_agent.py coordinator/token
"""

import asyncio
import random
import sys

from grassroots.agents import Joining, LiveAgent


async def readings():
    while True:
        load = random.gauss(0, 1)
        yield {"flow": 3 * load, "pressure": 4 * load, "heat": random.gauss(20, 0.1)}
        await asyncio.sleep(0.005)


async def main(token):
    agent = LiveAgent(Joining(join=token, name="pump", state="pump"), readings())
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(agent.run())
        while (model := agent.model) is None or model.rows < 200:
            await asyncio.sleep(0.1)  # your program's own work
        agent.stop()
    print(dict(zip(model.feature_names, model.components[0].round(2).tolist(), strict=True)))


asyncio.run(main(sys.argv[1]))
