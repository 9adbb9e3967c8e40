"""What a generated stream looks like. The defaults are the diffusion paper's synthetic data."""

from typing import Literal, Self

from pydantic import Field, model_validator

from grassroots.core.settings.base import Fraction, Settings

# An agent's rows are all in memory: this is 800 MB.
_CELLS_MAX = 10**8
# Each jump draws a new basis.
_JUMPS_MAX = 1000


class Generated(Settings):
    features: int = Field(10, ge=1, le=2000, description="How many columns to generate.")
    rows: int = Field(1000, ge=1, description="How many rows to generate for each agent.")
    decay: float = Field(
        0.8, gt=0, lt=1, description="Each component's standard deviation over the one before."
    )
    noise: float = Field(
        0, ge=0, le=1e6, description="The standard deviation of extra noise in every direction."
    )
    drift: float = Field(
        0, ge=0, le=1, description="How far the components turn with each row, in radians."
    )
    jump_every: int | None = Field(
        None, ge=1, description="Draw new components after this many of an agent's rows."
    )
    diversity: Fraction = Field(
        0, description="How much the agents' covariances differ, from 0 (alike) to 1."
    )
    tails: Literal["gaussian", "student", "k", "generalised"] = Field(
        "gaussian", description="The elliptical law of the rows."
    )
    tail_shape: float | None = Field(
        None, ge=0.1, le=1e6, description="The law's parameter, such as Student's freedom."
    )
    outliers: Fraction = Field(0, description="The share of rows that are gross errors.")
    outlier_size: float = Field(
        20, gt=0, le=1e12, description="An outlier's length over that of a typical row."
    )

    @model_validator(mode="after")
    def _check_size(self) -> Self:
        if self.rows * self.features > _CELLS_MAX:
            raise ValueError(f"rows times features is past the limit of {_CELLS_MAX:,} an agent")
        if self.jump_every and self.rows > _JUMPS_MAX * self.jump_every:
            raise ValueError(f"jump-every gives more than the limit of {_JUMPS_MAX:,} jumps")
        if self.tail_shape is not None and self.tails == "gaussian":
            raise ValueError("tail-shape needs tails to be student, k or generalised")
        return self
