"""Local networks, the simulator, sweeps, reproductions and reports.

Agent processes import this package too, so each name is imported when it is first asked for.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from grassroots.core.settings.generating import Generated
    from grassroots.experiments.local import run, run_async, simulate
    from grassroots.experiments.outcome import Outcome
    from grassroots.experiments.sweep_running import sweep

__all__ = ["Generated", "Outcome", "run", "run_async", "simulate", "sweep"]
_MODULES = {
    "Generated": "core.settings.generating",
    "Outcome": "experiments.outcome",
    "sweep": "experiments.sweep_running",
} | dict.fromkeys(("run", "run_async", "simulate"), "experiments.local")


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"grassroots.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
