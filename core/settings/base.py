"""The base of every group of settings, and the kinds of value that people type."""

import difflib
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar, cast

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from grassroots.core.errors import SettingsError

_SECONDS = {"us": 1e-6, "ms": 1e-3, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}
_QUANTITY = re.compile(r"\s*([-+]?[\d.]+(?:e[-+]?\d+)?)\s*([a-z/%]*)\s*", re.IGNORECASE)

Group = TypeVar("Group", bound="Settings")


def split_unit(text: str) -> tuple[float, str]:
    """`"20 ms"` to `(20.0, "ms")`."""
    match = _QUANTITY.fullmatch(text)
    if match is None:
        raise ValueError(f"{text!r} is not a number with a unit")
    return float(match[1]), match[2].lower()


def to_seconds(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    number, unit = split_unit(value)
    if unit and unit not in _SECONDS:
        raise ValueError(f"{value!r} is not a duration such as 20ms, 5s, 10min, 2h or 7d")
    return number * _SECONDS.get(unit, 1)


def _to_fraction(value: Any) -> Any:
    return float(value[:-1]) / 100 if isinstance(value, str) and value.endswith("%") else value


def _to_names(value: Any) -> Any:
    if isinstance(value, str):
        return [name.strip() for name in value.split(",") if name.strip()]
    return value


Duration = Annotated[float, BeforeValidator(to_seconds), Field(ge=0, le=1e9)]
"""Seconds, or text such as `20ms`."""
Fraction = Annotated[float, BeforeValidator(_to_fraction), Field(ge=0, le=1)]
"""From 0 to 1, or text such as `30%`."""
Names = Annotated[tuple[str, ...], BeforeValidator(_to_names)]
"""A list, or text such as `a,b,c`."""


class Settings(BaseModel):
    """A frozen group of settings. A field's description is its line in `--help`."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _take_dashes(cls, values: Any) -> Any:
        """A key may use `-` for `_`, in every group however deep it lies."""
        if not isinstance(values, Mapping):
            return values
        return {str(key).replace("-", "_"): value for key, value in values.items()}

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """Validate `values`, or raise `SettingsError`."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            problems = {
                problem["loc"][:1]: cls._explain(problem) for problem in reversed(error.errors())
            }
            raise SettingsError("; ".join(reversed(problems.values()))) from None

    @classmethod
    def _explain(cls, problem: Mapping[str, Any]) -> str:
        # The locations of a union's members, such as `constrained-int`, mean nothing to a user.
        path = [str(part) for part in problem["loc"] if not re.search(r"[-\[]", str(part))]
        name = ".".join(path).replace("_", "-")
        if problem["type"] == "extra_forbidden":
            close = difflib.get_close_matches(path[-1], cls.model_fields, n=1) if path else []
            hint = f" (did you mean {close[0].replace('_', '-')}?)" if close else ""
            return f"there is no setting {name}{hint}"
        if problem["type"] == "missing":
            return f"{name} is required"
        if problem["type"] == "value_error":
            message = str(problem["ctx"]["error"])
        else:
            said = problem["msg"]
            message = f"{said[0].lower()}{said[1:]}, not {problem['input']!r}"
        return f"{name}: {message}" if name else message

    def only(self, group: type[Group]) -> Group:
        """The part of these settings that belongs to a group, or to a composition of some."""
        values = {name: getattr(self, name) for name in group.model_fields}
        return cast(Group, group.model_construct(self.model_fields_set & values.keys(), **values))

    def check_as(self, *parts: type["Settings"]) -> Self:
        """For a validator: make the checks of these other compositions too."""
        for part in parts:
            part.model_validate(self.only(part))
        return self


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise SettingsError(f"cannot read {path}: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise SettingsError(f"{path} is not valid TOML in UTF-8: {error}") from error
