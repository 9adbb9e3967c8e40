"""A process that forks local agents, so that they start at once and share their imports.

Its parent sends pickled orders down one private pipe, and reads lines of JSON from another. When
the orders end, for whatever reason, it stops every agent and exits. So no agent outlives the
parent, even one that was killed.

multiprocessing's forkserver would not do. Its children run the user's script again, so that one
which calls `run` with no `__main__` guard fails. And it cannot share `_warm_up`, which depends on
the settings: under `--monitor` each agent would spend 0.13 s of processor time and 6 MB on it.
"""

import asyncio
import contextlib
import gc
import json
import logging
import os
import pickle
import signal
import sys
import time
import traceback
from multiprocessing.connection import Connection
from typing import Any, NoReturn

from grassroots.agents.runtime import LiveAgent
from grassroots.core.errors import GrassrootsError
from grassroots.core.memory import keep_freed_memory
from grassroots.core.running import run_loop, stop_on_signals
from grassroots.core.settings.commands import Joining
from grassroots.core.settings.learning import Learning
from grassroots.learning import registry
from grassroots.protocol import codec

# Time for every agent to write its model, before it is killed.
STOP_GRACE_S = 10.0
# How soon an exit is noticed: while the network runs, and while its user waits for the result.
_REAP_S, _LAST_REAP_S = 0.02, 0.005
# All agents write to one pipe, where a line stays whole up to 4,096 bytes. JSON spells most
# characters in six bytes at most.
_TEXT_CHARS_MAX = 600


class Nursery:
    def __init__(self, orders: Connection, news: int) -> None:
        self._orders, self._news = orders, news
        self._children: dict[int, str] = {}
        # Only the nursery holds this pipe open, so its agents notice if it is killed.
        self._lifeline, self._held = os.pipe()

    def serve(self) -> None:
        try:
            while True:
                if self._orders.poll(_REAP_S):
                    self._obey(*self._orders.recv())
                self._reap()
        except (EOFError, OSError):
            self._stop_all()

    def _obey(self, order: str, content: Any) -> None:
        if order == "prepare":
            path, plugins, learning = content
            sys.path[:] = path
            registry.adopt(pickle.loads(plugins))
            _warm_up(learning)
        elif pid := os.fork():
            self._children[pid] = content["settings"]["name"]
        else:
            self._live(**content)

    def _live(self, settings: dict[str, Any], part: Any, saves: bool) -> NoReturn:
        async def main() -> None:
            agent = LiveAgent(Joining.parse(settings), part=part)
            agent.saves = saves
            stop_on_signals(agent.stop, signal.SIGTERM)
            asyncio.get_running_loop().add_reader(self._lifeline, agent.stop)
            await agent.run()
            # They quote cells, so they go to the parent on this machine, not to the coordinator.
            for remark in agent.remarks:
                self._tell(name=agent.name, remark=remark[:_TEXT_CHARS_MAX])

        status = 1
        try:
            self._orders.close()
            os.close(self._held)
            run_loop(main())
            status = 0
        except (GrassrootsError, OSError) as error:
            self._tell(name=settings["name"], error=str(error)[:_TEXT_CHARS_MAX])
        except BaseException as error:
            traceback.print_exc()
            self._tell(name=settings["name"], error=repr(error)[:_TEXT_CHARS_MAX])
        finally:
            os._exit(status)

    def _reap(self) -> None:
        while self._children and (ended := os.waitpid(-1, os.WNOHANG))[0]:
            self._tell(
                name=self._children.pop(ended[0]), status=os.waitstatus_to_exitcode(ended[1])
            )

    def _stop_all(self) -> None:
        for pid in self._children:
            os.kill(pid, signal.SIGTERM)
        deadline = time.monotonic() + STOP_GRACE_S
        while self._children:
            if time.monotonic() > deadline:
                for pid in self._children:
                    os.kill(pid, signal.SIGKILL)
            time.sleep(_LAST_REAP_S)
            self._reap()

    def _tell(self, **news: Any) -> None:
        with contextlib.suppress(OSError):
            os.write(self._news, f"{json.dumps(news)}\n".encode())


def _warm_up(learning: dict[str, Any]) -> None:
    """Do once, before forking, what every agent would otherwise do for itself."""
    import uvloop  # noqa: F401

    settings = Learning.parse(learning)
    registry.check_names(settings)
    if settings.monitor:
        import grassroots.monitoring.monitor
        import grassroots.streams.sinks  # noqa: F401
    Joining.model_rebuild(force=True)
    codec.prepare()
    keep_freed_memory()
    gc.freeze()


def main(orders: int, news: int) -> None:
    # These reach the whole process group, and are the parent's to handle.
    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    logging.disable(logging.CRITICAL)
    # Many agents share few cores. A message should not push aside an agent that is mid-round.
    with contextlib.suppress(AttributeError, OSError):
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    Nursery(Connection(orders), news).serve()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
    os._exit(0)
