"""How a long-running process starts its loop and is told to stop."""

import asyncio
import signal
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

Result = TypeVar("Result")


def run_loop(main: Coroutine[Any, Any, Result]) -> Result:
    import uvloop

    return uvloop.run(main)


def stop_on_signals(stop: Callable[[], object], *numbers: signal.Signals) -> None:
    """Call `stop` on these signals, or by default on SIGINT and SIGTERM."""
    for number in numbers or (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop)
