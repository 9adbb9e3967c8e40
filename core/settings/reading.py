"""How rows are read from a source."""

import io
import re
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from grassroots.core.settings.base import Duration, Names, Settings

_ROLES = ("sensor", "time", "key", "value", "ignored")
_MARKS = {"tab": "\t", "\\t": "\t", "blank": " ", "space": " ", "comma": ",", "semicolon": ";"}


def _to_mark(value: Any) -> Any:
    return _MARKS.get(value.lower(), value) if isinstance(value, str) else value


class Reading(Settings):
    help_section: ClassVar[str] = "Reading rows"

    columns: Names = Field((), description="Use only these columns, as a,b,c.")
    exclude: Names = Field((), description="Leave out these columns, as a,b.")
    roles: Names = Field(
        (),
        description="Overrule the guess for some columns, as tag=key,val=value. "
        "A role is sensor, time, key, value or ignored.",
    )
    time_column: str | None = Field(
        None, description="Carry this column to the scores as the time, if it is not recognised."
    )
    labels: str | None = Field(
        None,
        min_length=1,
        description="The column that marks faulty rows. It is no sensor: alarms are judged by it.",
    )
    mode_column: str | None = Field(
        None,
        min_length=1,
        description="The column that names the operating mode. It is no sensor: a row is "
        "compared only with rows of its own mode.",
    )
    missing: Names = Field(
        (), description="Values that mean a gap, beside blanks and NA, as -200,ERR."
    )
    separator: Annotated[str | None, BeforeValidator(_to_mark)] = Field(
        None,
        description="What separates cells, if it is not recognised: a character, tab or blank.",
    )
    decimal: Annotated[Literal[".", ","] | None, BeforeValidator(_to_mark)] = Field(
        None, description="The decimal mark, . or , where a file leaves it in doubt."
    )
    header: int | None = Field(
        None, ge=0, description="The line that names the columns, or 0 if none does."
    )
    sheet: str | None = Field(
        None, description="The sheet of a workbook, or the matrix of an .npz or .mat file."
    )
    encoding: str = Field("utf-8", description="The encoding of text, such as cp1252 or utf-16.")
    follow: bool = Field(False, description="Wait for more rows at the end of a file, as tail -F.")
    rate: float | None = Field(
        None, gt=0, description="Replay a file at this many rows a second, not at full speed."
    )
    period: Duration | None = Field(
        None,
        description="Make a row this often from Prometheus (5s unless given), "
        "or from readings of single sensors.",
    )

    @field_validator("missing", mode="before")
    @classmethod
    def _spell_markers(cls, value: Any) -> Any:
        """TOML and Python give -200 as a number."""
        if isinstance(value, int | float):
            return str(value)
        return [str(marker) for marker in value] if isinstance(value, list | tuple) else value

    @field_validator("roles", mode="before")
    @classmethod
    def _spell_roles(cls, value: Any) -> Any:
        """TOML and Python give a table, and in an option a name may hold commas."""
        if isinstance(value, Mapping):
            return [f"{name}={role}" for name, role in value.items()]
        return re.findall(r"(.+?=\s*\w+|.+)\s*(?:,|$)", value) if isinstance(value, str) else value

    @field_validator("roles")
    @classmethod
    def _check_given_roles(cls, value: tuple[str, ...]) -> tuple[str, ...]:
        for pair in value:
            if not re.fullmatch(rf".+=\s*(?:{'|'.join(_ROLES)})", pair):
                raise ValueError(f"{pair!r} is not NAME=ROLE, with one of {', '.join(_ROLES)}")
        return value

    @field_validator("separator")
    @classmethod
    def _check_separator(cls, value: str | None) -> str | None:
        if value is not None and (len(value) != 1 or value.isalnum() or value in '"\r\n.+-'):
            raise ValueError(f"{value!r} cannot separate cells: give one character, tab or blank")
        return value

    @field_validator("encoding")
    @classmethod
    def _check_encoding(cls, value: str) -> str:
        try:
            io.TextIOWrapper(io.BytesIO(), value)
        except LookupError:
            raise ValueError(f"{value!r} is not a text encoding") from None
        return value

    @field_validator("period")
    @classmethod
    def _check_period(cls, value: float | None) -> float | None:
        if value is not None and value < 0.01:
            raise ValueError("it must be at least 10ms")
        return value

    @property
    def given_roles(self) -> dict[str, str]:
        pairs = (pair.rpartition("=") for pair in self.roles)
        return {name.strip(): role.strip() for name, _, role in pairs}

    @property
    def tags(self) -> dict[str, str]:
        """The columns that say something of each row, by what they hold."""
        named = {"labels": self.labels, "modes": self.mode_column}
        return {role: column for role, column in named.items() if column}

    @model_validator(mode="after")
    def _check_roles(self) -> Self:
        roles = {self.time_column: "time"}
        for role, column in self.tags.items():
            if roles.setdefault(column, role) != role:
                raise ValueError(f"one column cannot be both the {roles[column]} and the {role}")
        return self


class Dealing(Settings):
    help_section: ClassVar[str] = "Reading rows"

    by: str | None = Field(
        None, min_length=1, description="Give an agent to each value of this column, named by it."
    )


class Grouping(Reading, Dealing):
    """The reading of a table that holds many machines."""

    @property
    def tags(self) -> dict[str, str]:
        return super().tags | ({"groups": self.by} if self.by else {})
