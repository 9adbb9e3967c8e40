"""The settings of a whole network on one machine, live or simulated."""

from pathlib import Path
from typing import Self

from pydantic import Field, model_validator

from grassroots.core.limits import AGENTS_MAX
from grassroots.core.settings.base import Duration
from grassroots.core.settings.network import Network
from grassroots.core.settings.reading import Grouping


class Experiment(Network, Grouping):
    out: Path | None = Field(None, description="The folder for the models, metrics and report.")
    agents: int | None = Field(
        None, ge=1, le=AGENTS_MAX, description="Cut one file into this many contiguous blocks."
    )
    reference: str = Field(
        "auto",
        description="What to measure deviation from: pooled, none or a model file. "
        "By default, pooled if the files are small.",
    )
    timeout: Duration | None = Field(None, description="Stop after this long, finished or not.")
    http: str | None = Field(None, description="Serve the dashboard at this HOST:PORT.")

    @model_validator(mode="after")
    def _check_sharing(self) -> Self:
        if self.by and self.agents:
            raise ValueError("--by gives an agent to each value, so it cannot go with --agents")
        return self

    @model_validator(mode="after")
    def _check_alarms_to_judge(self) -> Self:
        if self.labels and not self.monitor:
            raise ValueError(
                "--labels judges alarms, so it needs --monitor; "
                "to leave the column out, give --exclude"
            )
        return self
