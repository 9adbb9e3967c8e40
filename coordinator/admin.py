"""What an operator can do to a running network. Each action returns what to tell them."""

from collections.abc import Callable
from typing import Any

from pydantic import Field

from grassroots.coordinator.events import iso
from grassroots.coordinator.machine import Coordinator
from grassroots.coordinator.tuning import set_agent, set_fleet
from grassroots.core.errors import NetworkError, SettingsError
from grassroots.core.settings.base import Duration, Settings
from grassroots.core.settings.faults import FAULTS_MAX, Fault

# An agent that was heard within a heartbeat, and a margin for its delay, is still running.
_ALIVE_BEATS = 1.3


class _Mute(Settings):
    duration: Duration = Field(gt=0, alias="for")


def revoke(coordinator: Coordinator, now: float, name: str) -> str:
    coordinator.remove(coordinator.membership.named(name), now, revoke=True)
    return (
        f"Revoked {name}. If it has the token, replace that too, or it can enrol a new key. "
        "Its rows stay in the model until `grassroots admin forget`."
    )


def free(coordinator: Coordinator, now: float, name: str) -> str:
    member = coordinator.membership.named(name)
    contact = coordinator.contacts[member.key]
    if member.present and now - contact.heard_at < _ALIVE_BEATS * member.heartbeat_s:
        raise NetworkError(f"{name} was heard a moment ago: stop it first, or revoke it")
    coordinator.remove(member, now, revoke=False)
    return f"The name {name} is free. Whoever takes it takes over its rows."


def forget(coordinator: Coordinator, now: float, name: str) -> str:
    if not coordinator.conserves:
        raise SettingsError(
            f"the {coordinator.settings.method} method cannot tell whose rows shaped its model: "
            "use `grassroots admin reset`"
        )
    is_present = name in coordinator.graph
    coordinator.forget(name, now)
    later = " It is running, and its rows from now on will count." * is_present
    return f"The rows of {name} are being taken out of the model.{later}"


def reset(coordinator: Coordinator, now: float) -> str:
    coordinator.reset(now)
    return "The fleet is starting a new model, from the rows that it reads from now on."


def accept(coordinator: Coordinator, now: float, name: str) -> str:
    if not coordinator.settings.monitor:
        raise SettingsError("this network raises no alarms: it was started without --monitor")
    coordinator.membership.named(name).accepted += 1
    coordinator.changed(now)
    return f"{name} will take its present state as normal."


def mute(coordinator: Coordinator, now: float, name: str, duration: str | float) -> str:
    member = coordinator.membership.named(name)
    coordinator.mute(member, _Mute.parse({"for": duration}).duration, now)
    until = iso(member.muted_until_s)[:19].replace("T", " ")
    return (
        f"{name} is muted until {until} UTC. "
        "Its events are recorded, nobody is told, and it learns nothing."
    )


def unmute(coordinator: Coordinator, now: float, name: str) -> str:
    member = coordinator.membership.named(name)
    if not coordinator.is_muted(member, now):
        return f"{name} is not muted."
    coordinator.mute(member, 0, now)
    return f"{name} is no longer muted. Whatever is still open will be told."


def configure(
    coordinator: Coordinator, now: float, values: dict[str, str], agent: str | None = None
) -> str:
    if agent is None:
        return set_fleet(coordinator, values, now)
    return set_agent(coordinator, coordinator.membership.named(agent), values, now)


def inject(coordinator: Coordinator, now: float, fault: dict[str, Any]) -> str:
    _check_allowed(coordinator)
    parsed, elapsed_s = Fault.parse(fault), coordinator.elapsed_s(now)
    for name in (*parsed.agents, *parsed.peers):
        coordinator.membership.named(name)
    timeline = coordinator.timeline
    if len(timeline) >= FAULTS_MAX:
        timeline[:] = [old for old in timeline if old.until > elapsed_s]
    if len(timeline) >= FAULTS_MAX:
        raise SettingsError(f"the limit is {FAULTS_MAX} faults at a time: clear them first")
    timeline.append(parsed.model_copy(update={"at": elapsed_s + parsed.at}))
    coordinator.changed(now)
    return f"Injected {parsed.describe()}."


def clear(coordinator: Coordinator, now: float) -> str:
    _check_allowed(coordinator)
    elapsed_s = coordinator.elapsed_s(now)
    coordinator.timeline = [
        fault.model_copy(update={"duration": min(fault.until, elapsed_s) - fault.at})
        for fault in coordinator.timeline
        if fault.at <= elapsed_s
    ]
    coordinator.changed(now)
    return "Cleared every fault."


def _check_allowed(coordinator: Coordinator) -> None:
    if not coordinator.settings.allow_faults:
        raise SettingsError("this network was not started with --allow-faults")


ACTIONS: dict[str, Callable[..., str]] = {
    action.__name__: action
    for action in (revoke, free, forget, reset, accept, mute, unmute, configure, inject, clear)
}
