"""The settings of the two roles in a network."""

import os
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from grassroots.core.limits import AGENTS_MAX
from grassroots.core.settings.base import Duration, Fraction, Settings, split_unit
from grassroots.core.settings.faults import Faults
from grassroots.core.settings.learning import Learning
from grassroots.core.settings.reading import Reading
from grassroots.core.settings.sending import Sending

# The length of a round when a delay is given in rounds and no deadline is.
ROUND_S = 0.01
# The same month of last year is still there to compare with.
_KEPT_DAYS = 400
_FIBRE_KM_PER_S = 200_000.0


def _to_urls(value: Any) -> Any:
    """A URL may hold commas, but no blank. It may hold a secret too, so no error repeats it."""
    urls = [value] if isinstance(value, str) else value
    if not isinstance(urls, list | tuple) or not all(isinstance(url, str) for url in urls):
        raise ValueError("give a URL, or a list of them")
    return [url for several in urls for url in several.split()]


def _to_rounds(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    number, unit = split_unit(value)
    if unit not in ("", "round", "rounds"):
        raise ValueError(f"give a number of rounds, not {value}")
    return number


def _to_file(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


_File = Annotated[str | None, BeforeValidator(_to_file)]


class Network(Faults, Learning):
    """All that a coordinator hands out, whether it is deployed, local or simulated."""

    topology: str = Field(
        "auto",
        description="auto, ring, directed-ring, grid, star, complete, regular, small-world, "
        "geometric or a file. Several, as ring,star, take turns.",
    )
    switch_every: Annotated[int | None, BeforeValidator(_to_rounds)] = Field(
        None,
        ge=1,
        lt=2**62,
        description="Change the topology, or draw it anew, after so many rounds.",
    )
    weights: _File = Field(None, description="The weight matrix, in place of a topology.")
    participation: Fraction = Field(
        1.0, ge=0.001, description="The chance that an agent takes part in a round."
    )
    latency: _File = Field(None, description="A matrix of the seconds from each agent to each.")
    positions: _File = Field(None, description="Each agent's coordinates, which give the latency.")
    speed: float = Field(
        _FIBRE_KM_PER_S, ge=1e-6, description="The distance that a message covers in a second."
    )
    report: Duration | None = Field(
        None, ge=0.001, description="The time between metrics. By default it grows to a second."
    )
    allow_faults: bool = Field(False, description="Let `grassroots inject` disturb the network.")

    @property
    def learning(self) -> Learning:
        learning = self.only(Learning)
        if self.deadline is None and any(isinstance(f.delay, str) for f in self.timeline):
            return learning.model_copy(update={"deadline": ROUND_S})
        return learning

    @model_validator(mode="after")
    def _check_wiring(self) -> Self:
        if self.weights and self.topology != "auto":
            raise ValueError("the weights say who is linked, so they cannot go with a topology")
        if self.latency and self.positions:
            raise ValueError("give the latency or the positions, not both")
        return self

    @model_validator(mode="after")
    def _check_progress(self) -> Self:
        if self.waits and any(fault.cuts and fault.duration is None for fault in self.timeline):
            raise ValueError("lockstep would wait for ever on a link that is cut for good")
        return self


class Serving(Settings):
    http: str | None = Field(None, description="Serve health and metrics at this HOST:PORT.")


class Coordinating(Serving, Network):
    state: Path = Field(
        description="The folder for its key, the token, the members and the events."
    )
    secrets: Path | None = Field(
        None, description="A read-only folder with the key and the token from `admin init`."
    )
    listen: str = Field("127.0.0.1:7470", description="The HOST:PORT on which agents reach it.")
    advertise: str | None = Field(
        None, description="The HOST:PORT to put in the token, if agents dial another one."
    )
    agents: int = Field(
        1, ge=1, le=AGENTS_MAX, description="Start learning once this many agents have joined."
    )
    reset: bool = Field(
        False, description="If the settings no longer fit the fleet's model, start a new model."
    )
    notify: Annotated[tuple[str, ...], BeforeValidator(_to_urls)] = Field(
        (), repr=False, description="Tell this webhook or Apprise URL of alarms and dead agents."
    )
    retention: Duration | None = Field(
        None, ge=1, description=f"How long events stay in the record.  [default: {_KEPT_DAYS}d]"
    )

    @property
    def retention_s(self) -> float:
        return self.retention or _KEPT_DAYS * 86_400


class Joining(Serving, Sending, Reading):
    join: Path = Field(description="The file that holds the coordinator's join token.")
    state: Path = Field(description="The folder for its key and its model.")
    source: str | None = Field(
        None, description="A file, - for standard input, or a URL. Without one it only relays."
    )
    name: str | None = Field(None, description="Its name in the network. By default, the host's.")
    coordinator: str | None = Field(
        None, description="The coordinator's HOST:PORT, if not the one in the token."
    )
    listen: str | None = Field(
        None, description="The HOST:PORT for neighbours. By default, facing the coordinator."
    )
    advertise: str | None = Field(
        None, description="The HOST:PORT that neighbours should dial, if it differs."
    )
    dial_only: bool = Field(False, description="Accept no connections, as on LTE or behind NAT.")
    scores: str | None = Field(
        None, description="Where --monitor's scores go: -, a file, or a ZeroMQ or MQTT URL."
    )
    checkpoint: Duration | None = Field(
        None, description="The time between saves. By default a minute, and less for the model."
    )

    @model_validator(mode="after")
    def _check_addresses(self) -> Self:
        if self.dial_only and (self.listen or self.advertise):
            raise ValueError("a dial-only agent has no address to listen on or to advertise")
        files = [
            Path(name).resolve() for name in (self.source, self.scores) if name and name != "-"
        ]
        if len(files) == 2 and files[0] == files[1]:
            raise ValueError("the scores cannot go to the source that they are read from")
        return self
