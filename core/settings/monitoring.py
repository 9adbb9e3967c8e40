"""How rows are scored and when alarms are raised."""

from pathlib import Path
from typing import ClassVar

from pydantic import Field

from grassroots.core.settings.base import Duration, Fraction, Settings


class Monitoring(Settings):
    help_section: ClassVar[str] = "Alarms"

    monitor: bool = Field(False, description="Score every row and raise alarms.")
    false_alarm_rate: Fraction = Field(
        0.01, ge=1e-5, le=0.5, description="The share of healthy rows to flag, such as 0.1%."
    )
    warm_up: int = Field(
        400, ge=40, le=10**6, description="How many healthy rows to see before scoring begins."
    )
    alarm_window: int = Field(
        20, ge=4, le=10**4, description="How many recent rows an alarm is judged on."
    )
    alarm_shift: float = Field(
        3.0, gt=0, le=1e6, description="The least shift worth an alarm, in standard deviations."
    )
    baseline_memory: int = Field(
        100_000, ge=100, le=10**12, description="About how many rows a baseline remembers."
    )
    silence: Duration | None = Field(
        None, description="Alarm after this long without a row. By default it suits the feed."
    )
    coordinates: bool = Field(False, description="Add each row's coordinates to its scores.")


class IncidentFile(Settings):
    incidents: Path | None = Field(
        None, description="With --labels, list every incident and its delay in this CSV file."
    )
