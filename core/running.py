"""How a long-running process starts its loop and is told to stop."""

import asyncio
import signal
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

Result = TypeVar("Result")


def stop_signals() -> list[signal.Signals]:
    """Those that ask a process to stop. Under `nohup`, SIGHUP is not one of them."""
    hangs_up = signal.getsignal(signal.SIGHUP) != signal.SIG_IGN
    return [signal.SIGINT, signal.SIGTERM, *[signal.SIGHUP] * hangs_up]


def run_loop(main: Coroutine[Any, Any, Result]) -> Result:
    import uvloop

    return uvloop.run(main)


def stop_on_signals(stop: Callable[[], object], *numbers: signal.Signals) -> None:
    """Call `stop` on these signals, or by default on the `stop_signals`."""
    for number in numbers or stop_signals():
        asyncio.get_running_loop().add_signal_handler(number, stop)
