"""Settings that an operator changes on the running fleet, and how they outlast a restart."""

import logging
from collections.abc import Mapping
from typing import Any

from grassroots.coordinator.continuity import ModelChange, carried_on
from grassroots.coordinator.machine import Coordinator
from grassroots.coordinator.membership import Change, Member, Membership
from grassroots.core.errors import SettingsError
from grassroots.core.settings.commands import Coordinating, Network
from grassroots.core.settings.learning import Learning
from grassroots.core.settings.monitoring import Monitoring
from grassroots.learning.registry import check_names, make_learner

log = logging.getLogger(__name__)
# `coordinates` would change the columns of scores that are being written.
_LIVE = {*Learning.model_fields, "topology", "switch_every", "participation", "report"} - {
    "coordinates"
}
_ALARMS = [name for name in Monitoring.model_fields if name in _LIVE and name != "monitor"]


def with_changes(settings: Network, membership: Membership) -> Network:
    """What a coordinator starts with. An option that was itself changed since has the last word."""
    for name, change in list(membership.changes.items()):
        if name in _LIVE and getattr(settings, name) == change.instead_of:
            log.info("%s is %s, from `admin set`", _word(name), change.value)
        else:
            del membership.changes[name]
    if not membership.changes:
        return settings
    try:
        return _with(settings, {name: change.value for name, change in membership.changes.items()})
    except SettingsError as error:
        log.warning("undid `admin set`, which does not suit the present options: %s", error)
        membership.changes.clear()
        return settings


def set_fleet(coordinator: Coordinator, given: Mapping[str, str], now: float) -> str:
    """An empty value brings back what the coordinator was started with."""
    membership, old, given = coordinator.membership, coordinator.settings, _checked(given)
    if not old.monitor and (given.keys() & _ALARMS) - {"silence"}:
        raise SettingsError("this network raises no alarms: it was started without --monitor")
    changes = membership.changes
    started = {n: changes[n].instead_of if n in changes else getattr(old, n) for n in given}
    new = _with(old, {name: value or started[name] for name, value in given.items()})
    check_names(new.learning)
    if membership.columns:
        make_learner(new.learning, membership.columns)
    try:
        coordinator.configure(carried_on(membership, new), now)
    except ModelChange as change:
        raise SettingsError(
            f"that cannot change without a new model ({change}): "
            "restart the coordinator with the new options and --reset"
        ) from None
    for name in given:
        changes[name] = Change(getattr(new, name), started[name])
        if changes[name].value == started[name]:
            del changes[name]
    others = [m.name for m in membership.members.values() if m.settings.keys() & given.keys()]
    return f"The fleet now has {_listed(new, given)}." + (
        f" These keep a value of their own: {', '.join(others)}." if others else ""
    )


def set_agent(
    coordinator: Coordinator, member: Member, given: Mapping[str, str], now: float
) -> str:
    """An empty value brings back the fleet's."""
    given = _checked(given)
    if shared := [name for name in given if name not in _ALARMS]:
        raise SettingsError(
            f"{_word(shared[0])} is the same for the whole fleet. "
            f"One agent can differ in {', '.join(map(_word, _ALARMS))}"
        )
    if not coordinator.settings.monitor and given.keys() != {"silence"}:
        raise SettingsError("this network raises no alarms: it was started without --monitor")
    own = {name: value for name, value in (member.settings | given).items() if value != ""}
    new = _with(coordinator.settings, own)
    member.settings = {name: getattr(new, name) for name in own}
    coordinator.changed(now)
    return f"{member.name} now has {_listed(new, given)}."


def _checked(given: Mapping[str, str]) -> dict[str, str]:
    values = {name.replace("-", "_"): value for name, value in given.items()}
    for name in values:
        if name in Coordinating.model_fields and name not in _LIVE:
            raise SettingsError(f"{_word(name)} changes only with a restart of the coordinator")
        if name not in _LIVE:
            # This raises the usual error, which suggests a name.
            Network.parse({"components": 1, name: values[name]})
    return values


def _with(settings: Network, values: Mapping[str, Any]) -> Network:
    return Network.parse(settings.model_dump(exclude_defaults=True) | dict(values))


def _listed(settings: Network, names: Mapping[str, str]) -> str:
    values = {_word(name): getattr(settings, name) for name in names}
    return ", ".join(f"{k}={'its default' if v is None else v}" for k, v in values.items())


def _word(name: str) -> str:
    return name.replace("_", "-")
