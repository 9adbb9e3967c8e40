"""Where a sweep runs and what it writes. None of this alters a result."""

import re
from pathlib import Path
from typing import Self

from pydantic import Field, model_validator

from grassroots.core.settings.base import Settings

_SCHEDULER = re.compile(r"((tcp|tls|ucx|wss?)://)?([\w.-]+|\[[\da-fA-F:]+\]):\d{1,5}")


class Sweeping(Settings):
    out: Path = Field(description="The folder for the table, the plots and the finished runs.")
    jobs: int | None = Field(
        None, ge=1, le=1024, description="How many runs to make at once. By default, one a core."
    )
    scheduler: str | None = Field(
        None, description="Run on the Dask cluster whose scheduler is at this HOST:PORT."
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
