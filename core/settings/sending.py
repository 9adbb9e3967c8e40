"""What may leave a device. The coordinator sets these for all, and an agent may be stricter."""

import re
from typing import Annotated, Any, ClassVar

from pydantic import BeforeValidator, Field

from grassroots.core.errors import SettingsError
from grassroots.core.settings.base import Settings, split_unit

# The change that one row makes to a summary is that row, so rows leave only many at a time.
BLOCK_ROWS = 100
_BYTES = {"b": 1, "kb": 1e3, "mb": 1e6, "gb": 1e9, "kib": 2**10, "mib": 2**20, "gib": 2**30}
_DAYS = {"h": 1 / 24, "hour": 1 / 24, "": 1, "d": 1, "day": 1, "week": 7, "month": 31}
# Less than this would not pay for joining and a heartbeat an hour.
_BUDGET_MIN = 5e4
_BITS = {"4bit": 4, "8bit": 8}


def _to_budget(value: Any) -> Any:
    """Bytes a day."""
    if isinstance(value, str):
        number, unit = split_unit(value)
        size, _, period = unit.partition("/")
        if (size or "b") not in _BYTES or period not in _DAYS:
            raise ValueError(f"{value!r} is not a budget such as 5MB/day or 1GB/month")
        value = number * _BYTES[size or "b"] / _DAYS[period]
    if isinstance(value, int | float) and value < _BUDGET_MIN:
        raise ValueError(f"give at least {_BUDGET_MIN / 1e3:g}kB/day, not {value:g} bytes a day")
    return value


def _to_compression(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    text = value.strip().lower()
    if text in ("none", *_BITS):
        return None if text == "none" else text
    match = re.fullmatch(r"top-?(\d*\.?\d+)%", text)
    if not (match and 0 < float(match[1]) <= 100):
        raise ValueError(f"give 8bit, 4bit, a share such as top-10%, or none, not {value!r}")
    return f"top-{match[1]}%"


class Sending(Settings):
    help_section: ClassVar[str] = "What leaves a device"

    block: int | None = Field(
        None,
        ge=1,
        le=10**6,
        description=f"The fewest rows that leave an agent together.  [default: {BLOCK_ROWS}]",
    )
    budget: Annotated[float | None, BeforeValidator(_to_budget)] = Field(
        None, description="The most that an agent sends, such as 5MB/day."
    )

    compress: Annotated[str | None, BeforeValidator(_to_compression)] = Field(
        None, description="Send only changes, with error feedback: 8bit, 4bit or such as top-10%."
    )

    @property
    def bits(self) -> int:
        """For each number that is quantised."""
        return _BITS.get(self.compress or "", 8)

    @property
    def top_share(self) -> float | None:
        if self.compress is None or self.compress in _BITS:
            return None
        return float(self.compress.removeprefix("top-").removesuffix("%")) / 100

    def refuse_top(self, method: str) -> None:
        """For a method that adds its messages up, where an old entry would stay in the sum."""
        if self.top_share:
            raise SettingsError(
                f"{method} needs every entry of a message, and compress {self.compress} would "
                "leave most of them stale: use 8bit or 4bit"
            )

    @property
    def block_rows(self) -> int:
        return self.block or BLOCK_ROWS

    def within(self, other: "Sending") -> dict[str, Any]:
        """These settings, made as strict as what `other` gives."""
        return {
            "block": max(self.block_rows, other.block) if other.block else self.block,
            "budget": min(filter(None, (self.budget, other.budget)), default=None),
            "compress": other.compress or self.compress,
        }
