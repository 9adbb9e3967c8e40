"""The settings of a whole network on one machine, live or simulated."""

import os
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from grassroots.core.limits import AGENTS_MAX
from grassroots.core.settings.base import Duration
from grassroots.core.settings.network import Network
from grassroots.core.settings.reading import Grouping


def _to_reference(value: Any) -> Any:
    """An array becomes lists, which a summary can hold."""
    if isinstance(value, str | os.PathLike):
        return os.fspath(value)
    import numpy as np

    array = np.asarray(value)
    if not array.ndim or array.dtype.kind not in "fiu" or not np.isfinite(array).all():
        raise ValueError("give pooled, none, a file, or an array of finite real numbers")
    return array.tolist()


class Experiment(Network, Grouping):
    out: Path | None = Field(None, description="The folder for the models, metrics and report.")
    agents: int | None = Field(
        None, ge=1, le=AGENTS_MAX, description="Cut one file into this many contiguous blocks."
    )
    reference: Annotated[str | list[Any], BeforeValidator(_to_reference)] = Field(
        "auto",
        description="What to measure deviation from: pooled, none, a model or a .npy file. "
        "By default, pooled if the files are small.",
    )
    sample_every: int | None = Field(
        None, ge=1, description="Sample a simulation every N rounds, not at the agents' reports."
    )
    timeout: Duration | None = Field(None, description="Stop after this long, finished or not.")
    http: str | None = Field(None, description="Serve the dashboard at this HOST:PORT.")

    @property
    def reference_file(self) -> str | None:
        given = self.reference
        return given if isinstance(given, str) and given not in ("auto", "pooled", "none") else None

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
