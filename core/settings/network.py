"""Who talks to whom in a network, and how often they report."""

import os
from typing import Annotated, Any, ClassVar, Self

from pydantic import BeforeValidator, Field, model_validator

from grassroots.core.settings.base import Duration, Fraction, Settings, split_unit

# Light in glass goes at two thirds of its speed in a vacuum.
_FIBRE_KM_PER_S = 200_000.0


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


class Linking(Settings):
    help_section: ClassVar[str] = "Network"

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

    @model_validator(mode="after")
    def _check_wiring(self) -> Self:
        if self.weights and self.topology != "auto":
            raise ValueError("the weights say who is linked, so they cannot go with a topology")
        if self.latency and self.positions:
            raise ValueError("give the latency or the positions, not both")
        return self
