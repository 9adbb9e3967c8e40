"""The agent: its state machine, its asyncio runtime and its checkpoints.

The simulator needs no sockets, so the runtime is imported when it is first asked for.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from grassroots.agents.runtime import LiveAgent
    from grassroots.core.settings.network import Joining

__all__ = ["Joining", "LiveAgent"]
_MODULES = {"Joining": "core.settings.network", "LiveAgent": "agents.runtime"}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"grassroots.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
