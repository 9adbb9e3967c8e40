"""Local networks, the simulator, sweeps and reproductions.

Agent processes import this package too, so each name is imported when it is first asked for.
"""

from typing import TYPE_CHECKING

from grassroots.core.exports import lazy

if TYPE_CHECKING:
    from grassroots.core.settings.generating import Generated
    from grassroots.experiments.local import run, run_async, simulate
    from grassroots.experiments.outcome import Outcome
    from grassroots.experiments.sweeps.running import sweep

__all__ = ["Generated", "Outcome", "run", "run_async", "simulate", "sweep"]
_MODULES = {
    "Generated": "core.settings.generating",
    "Outcome": "experiments.outcome",
    "sweep": "experiments.sweeps.running",
} | dict.fromkeys(("run", "run_async", "simulate"), "experiments.local")
__getattr__ = lazy(__name__, _MODULES)
