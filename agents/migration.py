"""Checkpoints of earlier versions, brought up to date one version at a time.

Version 1 kept no own summary, only the weight that the agent held, which was a mixture of
everyone's rows. That weight, with the parcels that had come and not been merged, becomes its own
summary: the sum over all agents is then right. `Inheritance` settles the parcels that it had sent.

Version 2 differs from 3 in its monitor alone. Version 3 lacks only what has a default in 4: the
roster's changing links, and the schema and the backlog beside the checkpoint.
"""

import json
from typing import Any

import numpy as np

from grassroots.agents.checkpoint import Checkpoint, parse_roster
from grassroots.agents.clock import Clock
from grassroots.agents.exchange.inheritance import Inheritance
from grassroots.agents.exchange.ledger import Ledger
from grassroots.agents.exchange.mass import Mass, Scales
from grassroots.agents.host import SCORES_MARK
from grassroots.agents.intake import Place
from grassroots.core.arrays import Array, Arrays, nest, unnest
from grassroots.core.errors import MessageError
from grassroots.core.settings.learning import Learning
from grassroots.learning.learner import Learner
from grassroots.learning.migration import migrate_learner, migrate_message, migrate_stage
from grassroots.learning.registry import make_learner
from grassroots.monitoring.migration import migrate_monitor
from grassroots.protocol.codec import decode_arrays
from grassroots.streams.block import Position


def migrate(arrays: Arrays, version: int, saved_s: float) -> dict[str, Array]:
    """`saved_s` is the time of day of the save. Raises `ValueError` for what is no checkpoint."""
    try:
        arrays = _from_version_1(arrays, saved_s) if version == 1 else arrays
        return _from_version_2(arrays) if version <= 2 else dict(arrays)
    except (KeyError, TypeError, MessageError) as error:
        raise ValueError(f"it is not an agent's checkpoint ({error!r})") from error


def _from_version_2(arrays: Arrays) -> dict[str, Array]:
    saved = Checkpoint.from_arrays(arrays)
    if not (old := unnest("stage", saved.intake[1])):
        return dict(arrays)
    settings = Learning.parse(saved.roster.learning)
    state, ready = migrate_monitor(settings, saved.roster.columns, old)
    ready = np.concatenate(
        [arrays.get("intake.ready", ready[:0]).reshape(-1, ready.shape[1]), ready]
    )
    rest = {name: array for name, array in arrays.items() if not name.startswith("intake.stage.")}
    return rest | nest("intake.stage", state) | ({"intake.ready": ready} if len(ready) else {})


def _from_version_1(arrays: Arrays, saved_s: float) -> dict[str, Array]:
    record = json.loads(arrays["record"].tobytes())
    del record["roster"]["revoked"]
    roster = parse_roster(record["roster"])
    if roster.learning.get("method", "covariance") == "covariance":
        roster.learning.pop("combine", None)
    settings = Learning.parse(roster.learning)
    learner = make_learner(settings, roster.columns)
    state = migrate_learner(settings, unnest("learner", arrays), saved_s)
    exchange: tuple[dict[str, Any], Arrays] = {}, state
    if learner.conserves:
        learner.restore(state)
        exchange = _conserved(learner, record, arrays, roster.members, saved_s)
    rows = nest("stage", migrate_stage(unnest("monitor", arrays))) if settings.monitor else {}
    if "cleared" in arrays:
        rows["ready"] = arrays["cleared"]
    intake = (
        {
            "rows": record["rows"],
            "position": record["position"],
            "scored": 0,
            "pause_s": 0.0,
            "ended": False,
        },
        rows,
    )
    saved = Checkpoint(
        record["coordinator"], roster, saved_s, 0, record["rounds"], intake, exchange
    )
    return saved.to_arrays() | {SCORES_MARK: np.array(record["scores_bytes"])}


def _conserved(
    learner: Learner, record: dict[str, Any], arrays: Arrays, members: int, saved_s: float
) -> tuple[dict[str, Any], Arrays]:
    def mass(message: Arrays, fraction: float) -> Mass:
        rows = learner.rows(message)
        rows = record["rows"] if rows is None else rows
        return Mass(message, fraction, fraction * rows) if rows else Mass()

    def parcel(entry: list[Any]) -> Mass:
        _, _, fraction, _, payload = entry
        message = decode_arrays(arrays[f"payload.{payload}"].tobytes())
        return mass(migrate_message(learner.settings, message, saved_s), fraction)

    links, inheritance = record["links"], Inheritance()
    inheritance.arrived = tuple((link["peer"]["name"], link["numbers"][2]) for link in links)
    inheritance.parcels = [
        (link["peer"]["name"], entry[0], parcel(entry))
        for link in links
        for entry in link["outbox"]
    ]
    parts = [mass(learner.message(), 1), *(parcel(e) for link in links for e in link["inbox"])]
    own = Mass()
    if rows := sum(part.rows for part in parts):
        own = Mass(Scales(learner, Clock(saved_s, 0)).holding(parts, members, 0).message(), 1, rows)
    ledger, position = Ledger("", 1), record["position"] and Position(*record["position"])
    ledger.replace_own(own, Place(position, record["rows"]).bookmark)
    learner.give(1)
    (books, entries), (inherited, parcels) = ledger.state(), inheritance.state()
    state = nest("learner", learner.state()) | entries | parcels
    state |= Mass().to_arrays("held") | own._replace(unit=1 / members).to_arrays("shown")
    counting = {"count": (0, 0), "counted": {}, "step": 0, "learned_s": saved_s}
    return {"ledger": books, "inheritance": inherited, **counting}, state
