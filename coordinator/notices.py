"""What is wrong with a network as a whole, in the words of the page and of the terminal."""

from typing import Any

# A refusal stays in the status until that name joins, which it may never do.
_REFUSAL_NEWS_S = 3_600
_REFUSALS_SHOWN = 5


def notices(status: dict[str, Any]) -> list[str]:
    """`status` is what `coordinator.status.status` gives."""
    found = []
    if not status["agents"]:
        found.append("Waiting for the first agent to join.")
    elif not status["columns"]:
        found.append("Waiting for an agent's source to name the columns: all are silent so far.")
    elif not status["started"]:
        found.append("Learning starts once as many agents have joined as --agents asks for.")
    if status["parts"] > 1:
        found.append(f"The topology is split into {status['parts']} parts, which cannot agree.")
    recent = [
        one for one in status["refused"] if status["time_s"] - one["time_s"] < _REFUSAL_NEWS_S
    ]
    found += [f"Refused {one['name']}: {one['reason']}" for one in recent[-_REFUSALS_SHOWN:]]
    if (others := len(recent) - _REFUSALS_SHOWN) > 0:
        found.append(f"Refused {others} more, which the JSON status lists.")
    if count := status.get("failed_handshakes"):
        found.append(
            f"{count:,} connection{'s' * (count != 1)} failed the handshake since the coordinator "
            "started. An agent with the wrong token, from another coordinator, does that."
        )
    return found
