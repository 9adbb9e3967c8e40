"""How a whole network is run on one machine, live or simulated, and what it is measured against."""

import os
from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from grassroots.core.errors import SettingsError
from grassroots.core.limits import AGENTS_MAX
from grassroots.core.settings.base import Duration, Settings

QUALIFIED = {
    "burst": "loss",
    "tail": "jitter",
    "lie": "liars",
    "stragglers": "pause",
    "pause_law": "pause",
    "speed": "positions",
}
"""Each of these settings only says more about another."""


def check_qualifiers(given: Collection[str]) -> None:
    """Raise `SettingsError` if one of the settings of these names would have no effect."""
    for name, needed in QUALIFIED.items():
        if name in given and needed not in given:
            spelled = name.replace("_", "-")
            raise SettingsError(f"{spelled} does nothing without {needed}: give both, or neither")


def _to_reference(value: Any) -> Any:
    """An array becomes lists, which a summary can hold."""
    if isinstance(value, str | os.PathLike):
        return os.fspath(value)
    import numpy as np

    array = np.asarray(value)
    if not array.ndim or array.dtype.kind not in "fiu" or not np.isfinite(array).all():
        raise ValueError("give pooled, none, a file, or an array of finite real numbers")
    return array.tolist()


class Running(Settings):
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
