"""Where a sweep runs and what it draws. None of this alters a run."""

import re
from pathlib import Path
from typing import Self

from pydantic import Field, field_validator, model_validator

from grassroots.core.settings.base import Duration, Fraction, Names, Settings

_SCHEDULER = re.compile(r"((tcp|tls|ucx|wss?)://)?([\w.-]+|\[[\da-fA-F:]+\]):\d{1,5}")
_ALONG = ("rounds", "time_s", "bytes_sent")


class Drawing(Settings):
    baselines: bool = Field(
        False, description="Also run and draw the centralized and non-cooperative baselines."
    )
    measure: str | None = Field(
        None, description="What to draw: msd-db, disagreement-db or one of the method's metrics."
    )
    along: Names = Field(
        (), description="The learning curves' panels, of rounds, time-s and bytes-sent."
    )
    against: str | None = Field(
        None, description="Draw the steady state against a swept setting, or such as bytes-sent."
    )
    steady: Fraction = Field(
        0.2, description="The last share of a run's rounds that is its steady state. 0 is the end."
    )
    xlabel: str | None = Field(None, description="Your own title for the axis of --against.")

    @property
    def panels(self) -> tuple[str, ...]:
        return self.along or _ALONG

    @field_validator("measure", "against")
    @classmethod
    def _spell(cls, name: str | None) -> str | None:
        return name and name.replace("-", "_")

    @field_validator("along")
    @classmethod
    def _check_along(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        spelled = tuple(dict.fromkeys(name.replace("-", "_") for name in names))
        if not set(spelled) <= set(_ALONG):
            raise ValueError(f"choose from rounds, time-s and bytes-sent, not {', '.join(names)}")
        return spelled


class Scheduling(Settings):
    out: Path = Field(description="The folder for the tables, the figures and the finished runs.")
    jobs: int | None = Field(
        None, ge=1, le=1024, description="How many runs to make at once. By default, one a core."
    )
    scheduler: str | None = Field(
        None, description="Run on the Dask cluster whose scheduler is at this HOST:PORT."
    )
    wait_for_workers: Duration = Field(
        30, description="How long to wait while the Dask cluster has no workers."
    )

    @model_validator(mode="after")
    def _check_place(self) -> Self:
        if self.jobs and self.scheduler:
            raise ValueError("jobs counts local cores: a Dask cluster uses all of its workers")
        if self.scheduler is not None and not _SCHEDULER.fullmatch(self.scheduler):
            raise ValueError(
                f"scheduler: give an address such as tcp://10.0.0.5:8786, not {self.scheduler!r}"
            )
        return self
