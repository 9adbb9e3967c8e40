"""What a network learns and how its rounds are paced. The coordinator hands these out."""

import json
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from grassroots.core.settings.base import Duration, Settings, split_unit, to_seconds
from grassroots.core.settings.monitoring import Monitoring
from grassroots.core.settings.sending import Sending


def _to_components(value: Any) -> Any:
    if isinstance(value, str):
        number, unit = split_unit(value)
        if unit == "%" and not 0 < number < 100:
            raise ValueError(f"give a share between 0% and 100%, or a whole number, not {value}")
        if unit not in ("", "%") or (number == 1 and not unit and "." in value):
            raise ValueError(f"give a whole number, or a share below 1 such as 0.9, not {value}")
        value = number / 100 if unit else number
    if isinstance(value, bool):
        raise ValueError(f"give a whole number, or a share such as 0.9, not {value}")
    if isinstance(value, int | float) and not (0 < value < 1 or (value >= 1 and value % 1 == 0)):
        raise ValueError(f"give a whole number from 1, or a share such as 0.9, not {value:g}")
    return int(value) if isinstance(value, float) and value >= 1 else value


def _to_half_life(value: Any) -> Any:
    """Rows become a number, and a duration becomes text in seconds."""
    if not isinstance(value, str | int | float):
        return value
    number, unit = split_unit(str(value))
    if number <= 0:
        raise ValueError(f"give a positive number of rows or a duration, not {value}")
    return number if unit in ("", "rows") else f"{to_seconds(value)}s"


def _to_options(value: Any) -> Any:
    """Text such as `a=1,b=2` becomes a table. Its values stay text until the method reads them."""
    if isinstance(value, str):
        pairs = [pair.partition("=") for pair in value.split(",") if pair.strip()]
        if not all(sign for _, sign, _ in pairs):
            raise ValueError(f"give NAME=VALUE, with commas between several, not {value!r}")
        value = {name.strip(): text.strip() for name, _, text in pairs}
    if not isinstance(value, Mapping):
        return value
    try:
        plain = json.loads(json.dumps(dict(value), allow_nan=False, default=_to_plain))
    except (TypeError, ValueError):
        raise ValueError("give finite numbers, text, true or false, or lists of those") from None
    return {name.replace("-", "_"): option for name, option in plain.items()}


def _to_plain(value: Any) -> Any:
    if not isinstance(value, np.generic | np.ndarray):
        raise TypeError
    return value.tolist()


class Fitting(Settings):
    """The method, and the pace of its rounds."""

    help_section: ClassVar[str] = "Learning"

    components: Annotated[int | float, BeforeValidator(_to_components)] = Field(
        description="How many components to learn, or the share of variance to keep, such as 0.9."
    )
    method: str = Field(
        "covariance",
        description="covariance, the paper's atc or cta, drsgd, deepca, tracking, mixture (of "
        "--components Gaussians), or a plug-in.",
    )
    combine: str = Field(
        "frechet",
        description="How atc and cta combine: frechet, chordal, step, a plug-in, or against "
        "agents that lie, median or trimmed.",
    )
    options: Annotated[dict[str, Any], BeforeValidator(_to_options)] = Field(
        {}, description="The method's and the rule's own settings, such as iterations=3,trim=0.2."
    )
    step: float | None = Field(
        None, gt=0, description="The step size of atc and cta. By default it suits the data."
    )
    batch: int | None = Field(
        None, ge=1, le=2**20, description="The most rows that an agent learns in one round."
    )
    rank: int | None = Field(
        None, ge=1, description="The rank that covariance keeps. By default full, or 3p + 26."
    )
    center: bool = Field(True, description="Subtract the network-wide mean.")
    scale: bool = Field(False, description="Standardise by the network-wide variances.")
    robust: bool = Field(False, description="Resist outliers and heavy tails.")
    half_life: Annotated[float | str | None, BeforeValidator(_to_half_life)] = Field(
        None, description="Forget at this pace: the whole network's rows, or a duration like 2h."
    )
    seed: int = Field(0, ge=0, lt=2**63, description="Seeds everything that is random.")

    lockstep: bool = Field(False, description="Wait for every neighbour in every round.")
    late: Literal["wait", "use", "reuse", "drop"] = Field(
        "use", description="What atc and cta do about a message that misses its round."
    )
    deadline: Duration | None = Field(
        None, description="How long a round waits for neighbours. By default it suits the links."
    )
    interval: Duration | None = Field(
        None, description="The least time between rounds, for metered links."
    )
    rounds: int | None = Field(None, ge=1, description="Stop learning after this many rounds.")

    @property
    def half_life_rows(self) -> float | None:
        return self.half_life if isinstance(self.half_life, float) else None

    @property
    def half_life_s(self) -> float | None:
        return to_seconds(self.half_life) if isinstance(self.half_life, str) else None

    @property
    def waits(self) -> bool:
        """Whether a round has no deadline."""
        return self.lockstep or self.late == "wait"

    @model_validator(mode="after")
    def _check_method(self) -> Self:
        if self.rank is not None and self.rank < self.components:
            raise ValueError(f"rank {self.rank} cannot hold {self.components} components")
        if self.method == "covariance" and self.step is not None:
            raise ValueError("the covariance method has no step: add --method atc or cta")
        if self.method == "covariance" and self.combine != "frechet":
            raise ValueError("the covariance method merges exactly: --combine is for atc and cta")
        if self.method == "covariance" and self.late in ("reuse", "drop"):
            raise ValueError(f"late={self.late} applies to atc and cta, not to covariance")
        return self


class Learning(Fitting, Sending, Monitoring):
    """All that a learner is made from."""

    @property
    def scaled(self) -> bool:
        return self.scale or self.monitor

    @property
    def identity(self) -> dict[str, Any]:
        """The settings that a stored model may depend on. The others can change under it."""
        names = ("method", "components", "rank", "center", "scale", "robust", "monitor", "seed")
        return {name: getattr(self, name) for name in names} | {
            "half_life in rows": self.half_life_rows is not None,
            # The paper's methods deliver their messages differently in lockstep.
            "lockstep": self.waits and self.method != "covariance",
        }
