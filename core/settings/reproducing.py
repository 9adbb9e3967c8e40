"""How a paper's experiment is repeated."""

from pathlib import Path

from pydantic import Field

from grassroots.core.settings.base import Settings


class Reproducing(Settings):
    out: Path = Field(description="The folder for the figures and summary.json.")
    runs: int | None = Field(
        None,
        ge=1,
        le=10_000,
        description="Monte Carlo runs: by default 100, 1 and 20 for synthetic, mnist and graphs.",
    )
    topology: Path | None = Field(
        None, description="An edge list or GraphML file. By default 20 agents with 37 seeded links."
    )
    data: Path | None = Field(
        None, description="MNIST as .npz, an IDX file or their folder; for graphs, a data folder."
    )
    combine: str = Field("frechet", description="How atc and cta combine: frechet, chordal, step.")
    seed: int = Field(0, ge=0, lt=2**63, description="Seeds everything that is random.")
