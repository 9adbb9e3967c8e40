"""What is wrong with a network as a whole, in the words of the page and of the terminal."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from grassroots.core.columns import listing
from grassroots.core.settings.sending import BLOCK_ROWS

# A refusal stays in the status until that name joins, which it may never do.
_REFUSAL_NEWS_S = 3_600
# A ratio of variances below this is rounding.
_STILL_RATIO = 1e-20
# Within this factor a sensor's variance is no news, so it is its mean that differs.
_VARIANCE_FACTOR = 5
# A notice is a line or two. The JSON status has the rest.
_REFUSALS_SHOWN = 5
_AGENTS_SHOWN = 5
_SENSORS_SHOWN = 3
_FAULTS_SHOWN = 5
_PARTS_SHOWN = 4


def notices(status: dict[str, Any]) -> list[str]:
    """`status` is what `coordinator.status.status` gives."""
    found = []
    if not status["agents"]:
        found.append("Waiting for the first agent to join.")
    elif not status["columns"]:
        found.append("Waiting for an agent's source to name the columns: all are silent so far.")
    elif not status["started"]:
        found.append("Learning starts once as many agents have joined as --agents asks for.")
    found += _of_the_links(status)
    if faults := [fault["what"] for fault in status["faults"] if fault["in_force"]]:
        more = f"; and {len(faults) - _FAULTS_SHOWN} more" * (len(faults) > _FAULTS_SHOWN)
        found.append(f"Injected and in force: {'; '.join(faults[:_FAULTS_SHOWN])}{more}.")
    found += of_the_rows(status)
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


def concerns(status: dict[str, Any]) -> list[str]:
    """In a few words each, every reason not to say that all is well. The gravest come first."""
    agents, links = status["agents"], status["links"]
    present = [agent for agent in agents if _is_present(agent)]
    healths = Counter(agent["health"] for agent in agents)
    counts = {
        "in alarm": sum(agent["alarm"] for agent in agents),
        **{health: healths[health] for health in ("dead", "suspect", "unwell", "left")},
        "with a standing finding": sum(agent["standing"] > 0 for agent in agents),
        "unlike the rest": sum(bool(agent["unlike"]) for agent in agents),
        "muted": sum(bool(agent["muted_for_s"]) for agent in agents),
        "warming up": sum(agent["warming_up"] for agent in present),
        "yet to report": sum(not agent["reported"] for agent in present),
    }
    found = [f"split into {status['parts']} parts"] * (status["parts"] > 1)
    found += [f"{count:,} {what}" for what, count in counts.items() if count]
    down = sum(link["state"] == "down" for link in links)
    impaired = sum(link["state"] != "down" and link["impaired"] for link in links)
    for count, what in ((down, "down"), (impaired, "impaired")):
        found += [f"{count:,} link{'s' * (count != 1)} {what}"] * (count > 0)
    return found


def _is_present(agent: dict[str, Any]) -> bool:
    return agent["health"] in ("ok", "unwell")


def _of_the_links(status: dict[str, Any]) -> Iterator[str]:
    if not (parts := status["split"]):
        return
    shown = "; ".join(listing(part) for part in parts[:_PARTS_SHOWN])
    more = "; and more" * (len(parts) > _PARTS_SHOWN)
    yield f"The network is split into {len(parts)} parts, which cannot agree: {shown}{more}."
    if not any(agent["address"] for agent in status["agents"] if _is_present(agent)):
        yield (
            "Every agent can only dial out, so none can reach another. Add a relay: an agent "
            "with no --source, on a machine that all can dial. See docs/deploying.md."
        )


def of_the_rows(status: dict[str, Any]) -> list[str]:
    """The agents whose rows are unlike the rest, and whatever else changed how rows count."""
    odd = [agent for agent in status["agents"] if agent["unlike"]]
    found = [
        f"{agent['name']} is unlike the other agents in {_sensors(agent['unlike'])}. "
        "Check its units and its wiring."
        for agent in odd[:_AGENTS_SHOWN]
    ]
    if len(odd) > _AGENTS_SHOWN:
        found.append(f"{len(odd) - _AGENTS_SHOWN} more are unlike, which the JSON status lists.")
    settings = status["settings"]
    rows = len(status["agents"]) * (settings["block"] or BLOCK_ROWS)
    if isinstance(settings["half_life"], float) and settings["half_life"] < rows:
        found.append(
            f"A block from each agent is {rows:,} rows, which is more than the half-life. Rows "
            "fade block by block, so the model remembers longer than asked: lower --block."
        )
    noted: dict[str, list[str]] = {}
    for agent in status["agents"]:
        for note in agent["notes"]:
            noted.setdefault(note, []).append(agent["name"])
    return (
        found
        + [f"At {listing(names)}, {note}." for note, names in noted.items()][: 2 * _AGENTS_SHOWN]
    )


def _sensors(unlike: list[dict[str, Any]]) -> str:
    def describe(sensor: str, ratio: float, shift: float) -> str:
        if ratio < _STILL_RATIO:
            return f"{sensor} (it does not vary)"
        if not 1 / _VARIANCE_FACTOR < ratio < _VARIANCE_FACTOR:
            return f"{sensor} (it varies {float(f'{ratio:.2g}'):,g} times as much)"
        side = "higher" if shift > 0 else "lower"
        return f"{sensor} (its mean is {abs(shift):,.0f} deviations {side})"

    shown = ", ".join(describe(**one) for one in unlike[:_SENSORS_SHOWN])
    return shown + " and more" * (len(unlike) > _SENSORS_SHOWN)
