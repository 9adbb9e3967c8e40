"""How a graph is learned: the options of `grassroots graph`, and `GraphicalModel`'s arguments."""

import math
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from grassroots.core.settings.base import Settings

Auto = Literal["auto"]
# The false-discovery rate, unless another is given: one false edge in five, at most.
FDR = 0.2
# Beyond these the laws are all spike, all but Gaussian, or all but uniform.
TAIL_SHAPES = {"k": (0.05, 1e4), "generalised": (0.05, 5.0)}


def _to_number(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if value.strip().lower() == "auto":
        return "auto"
    try:
        return float(value)
    except ValueError:
        raise ValueError(f"give a number or auto, not {value!r}") from None


def _lower(value: Any) -> Any:
    return value.lower() if isinstance(value, str) else value


class Graphing(Settings):
    penalty: Annotated[
        Annotated[float, Field(ge=0, le=1e200)] | Auto, BeforeValidator(_to_number)
    ] = Field("auto", description="The price of an edge, λ. A higher one leaves fewer.")
    edges: int | None = Field(
        None, ge=1, description="Choose the penalty that leaves this many edges."
    )
    tails: Annotated[
        Literal["student", "gaussian", "k", "generalised", "tyler"], BeforeValidator(_lower)
    ] = Field("student", description="The elliptical law of the rows. tyler suits any of them.")
    df: Annotated[
        Annotated[float, Field(gt=0, allow_inf_nan=True)] | Auto, BeforeValidator(_to_number)
    ] = Field("auto", description="Student's degrees of freedom, ν. inf is Gaussian.")
    tail_shape: Annotated[
        Annotated[float, Field(allow_inf_nan=True)] | Auto, BeforeValidator(_to_number)
    ] = Field(
        "auto", description="The shape ν of the k law, or the exponent of the generalised one."
    )
    rank: Annotated[Annotated[int, Field(ge=1)] | Auto | None, BeforeValidator(_to_number)] = Field(
        None, description="Fit a factor model of this rank, or auto. By default, full rank."
    )
    scale: bool = Field(True, description="Standardise the columns, so that units do not matter.")
    assume_centered: bool = Field(False, description="Take the mean to be zero.")
    laplacian: Annotated[Literal["ngl", "sgl", "stgl"] | None, BeforeValidator(_lower)] = Field(
        None, description="Fit a Laplacian model, with positive edges only: ngl, sgl or stgl."
    )
    clusters: int = Field(1, ge=1, description="How many connected components sgl and stgl find.")
    solver: Literal["newton", "riemannian"] = Field(
        "newton", description="At full rank: exact zeros, or the paper's smooth descent."
    )
    fdr: float | None = Field(
        None,
        gt=0,
        lt=1,
        description="The false-discovery rate: the expected share of false edges. By default "
        f"{FDR}, unless a penalty, edges, rank, laplacian or threshold is given.",
    )
    threshold: float | None = Field(
        None,
        ge=0,
        lt=1,
        description="Drop edges of weaker partial correlation. By default 0.01 for a factor "
        "model and the riemannian solver, and otherwise 0.",
    )

    @property
    def gaussian(self) -> bool:
        return self.tails == "gaussian" or self.df == math.inf or self.laplacian in ("ngl", "sgl")

    @property
    def estimates_tails(self) -> bool:
        """Whether the law has a parameter that is left to the data."""
        return not self.gaussian and self.tails != "tyler" and self.df == self.tail_shape == "auto"

    @model_validator(mode="after")
    def _check_law(self) -> Self:
        if self.tails != "student" and self.df != "auto":
            raise ValueError(f"df belongs to the tails student, not {self.tails}")
        if self.laplacian and self.tails not in ("student", "gaussian"):
            raise ValueError(f"a Laplacian model cannot have the tails {self.tails}")
        if self.tail_shape == "auto":
            return self
        if self.tails not in TAIL_SHAPES:
            raise ValueError("tail-shape needs tails to be k or generalised: student has df")
        low, high = TAIL_SHAPES[self.tails]
        if not low <= self.tail_shape <= high:
            raise ValueError(f"the tails {self.tails} take a tail-shape from {low:g} to {high:g}")
        return self

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.edges is not None and self.penalty != "auto":
            raise ValueError("edges chooses the penalty: give one or the other")
        if self.edges is not None and self.fdr is not None:
            raise ValueError("edges and fdr both decide how many edges there are: give one")
        if self.laplacian and (self.rank is not None or self.solver != "newton"):
            raise ValueError("a Laplacian model takes neither a rank nor a solver")
        if self.clusters > 1 and self.laplacian not in ("sgl", "stgl"):
            raise ValueError("clusters needs laplacian to be sgl or stgl")
        if self.laplacian in ("ngl", "sgl") and self.df not in ("auto", math.inf):
            raise ValueError(f"{self.laplacian} is Gaussian and has no df: stgl has")
        if self.laplacian == "stgl" and self.penalty not in ("auto", 0):
            raise ValueError("stgl fixes every degree, so a penalty has no effect on it")
        return self


class GraphFiles(Settings):
    out: Path = Field(description="The folder for the tables, GraphML and picture.")
