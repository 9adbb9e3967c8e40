"""The agent: its state machine, its asyncio runtime and its checkpoints.

The simulator needs no sockets, so the runtime is imported when it is first asked for.
"""

from typing import TYPE_CHECKING

from grassroots.core.exports import lazy

if TYPE_CHECKING:
    from grassroots.agents.runtime import LiveAgent
    from grassroots.core.settings.commands import Joining

__all__ = ["Joining", "LiveAgent"]
_MODULES = {"Joining": "core.settings.commands", "LiveAgent": "agents.runtime"}
__getattr__ = lazy(__name__, _MODULES)
