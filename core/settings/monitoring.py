"""How rows are scored and when alarms are raised."""

from pydantic import Field

from grassroots.core.settings.base import Settings


class Monitoring(Settings):
    monitor: bool = Field(False, description="Score every row and raise alarms.")
