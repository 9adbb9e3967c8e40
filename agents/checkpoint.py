"""An agent's whole state as named arrays, and back."""

import json
from typing import Any

import numpy as np

from grassroots.agents.machine import Agent
from grassroots.core.arrays import Array, Arrays, nest, unnest
from grassroots.core.errors import MessageError, NetworkError
from grassroots.protocol.codec import decode_arrays
from grassroots.protocol.link import Delivery, Link, Parcel
from grassroots.protocol.messages import Peer, Roster
from grassroots.streams.source import Position


def snapshot(agent: Agent) -> dict[str, Array]:
    """The state of an agent that has a roster. It shares no memory with the agent."""
    roster, rounds, intake = agent.roster, agent.rounds, agent.intake
    assert roster is not None
    assert rounds is not None
    arrays = nest("learner", rounds.learner.state())
    if intake.monitor:
        arrays |= nest("monitor", intake.monitor.state())
    if intake.cleared:
        arrays["cleared"] = np.concatenate(intake.cleared)
    links = list(rounds.neighbourhood.links.values())
    # Links mostly hold the same few payloads, so each is stored once.
    payloads: dict[bytes, int] = {}

    def store(parcel: Parcel) -> tuple[int, int, float, bool, int]:
        return (*parcel[:4], payloads.setdefault(parcel.arrays, len(payloads)))

    record = {
        "coordinator": agent.identity.coordinator,
        # Injected faults are left out: their timeline needs the coordinator's clock.
        "roster": roster._replace(faults=(), members=rounds.learner.members)._asdict(),
        "rounds": [rounds.count, rounds.number],
        "rows": intake.rows,
        "position": intake.position,
        "scores_bytes": intake.scores_bytes,
        "links": [
            {
                "peer": link.peer._asdict(),
                "numbers": [link.sent, link.settled, link.received],
                "outbox": [store(parcel) for parcel in link.outbox],
                "inbox": [store(delivery.parcel) for delivery in link.inbox],
            }
            for link in links
        ],
    }
    arrays = {name: np.array(array) for name, array in arrays.items()}
    arrays |= {f"payload.{i}": np.frombuffer(payload, np.uint8) for payload, i in payloads.items()}
    return arrays | {"record": np.frombuffer(json.dumps(record).encode(), np.uint8)}


def restore(agent: Agent, arrays: Arrays, now: float) -> None:
    """Put a new agent in a saved state. Raises `ValueError` if the arrays do not hold one."""
    try:
        _restore(agent, arrays, now)
    except (KeyError, TypeError, MessageError) as error:
        raise ValueError(f"it is not an agent's checkpoint ({error!r})") from error


def _restore(agent: Agent, arrays: Arrays, now: float) -> None:
    record = json.loads(arrays["record"].tobytes())
    if record["coordinator"] != agent.identity.coordinator:
        raise NetworkError(
            "this agent's checkpoint belongs to another coordinator than its token does. To keep "
            "the model, restore that coordinator's `key` and `token`. To discard the model and "
            "join this one, give the agent a new state folder"
        )
    saved = Roster(**record["roster"])
    roster = saved._replace(
        columns=tuple(saved.columns), peers=tuple(Peer(*peer) for peer in saved.peers)
    )
    rounds = agent.adopt(roster, now)
    rounds.learner.restore({name: np.array(a) for name, a in unnest("learner", arrays).items()})
    rounds.count, rounds.number = record["rounds"]
    intake = agent.intake
    intake.rows, intake.position = (
        record["rows"],
        record["position"] and Position(*record["position"]),
    )
    intake.scores_bytes = record["scores_bytes"]
    if intake.monitor:
        intake.monitor.restore({name: np.array(a) for name, a in unnest("monitor", arrays).items()})
    if "cleared" in arrays:
        intake.clear(arrays["cleared"])
    for entry in record["links"]:
        _restore_link(rounds.neighbourhood.link(Peer(**entry["peer"])), entry, arrays)
    rounds.neighbourhood.rewire(roster.peers, roster.revoked, now)
    agent.schedule.restart(rounds.steps, intake.rows)


def _restore_link(link: Link, entry: dict[str, Any], arrays: Arrays) -> None:
    def parcels(box: str) -> list[Parcel]:
        return [Parcel._make([*head, arrays[f"payload.{i}"].tobytes()]) for *head, i in entry[box]]

    link.sent, link.settled, link.received = entry["numbers"]
    link.outbox = parcels("outbox")
    link.inbox = [Delivery(parcel, decode_arrays(parcel.arrays)) for parcel in parcels("inbox")]
    link.round_heard = link.peer_round = max(
        (delivery.parcel.round for delivery in link.inbox), default=0
    )
