"""How rows are read from a source."""

from pydantic import Field

from grassroots.core.settings.base import Names, Settings


class Reading(Settings):
    columns: Names = Field((), description="Use only these columns, as a,b,c.")
    exclude: Names = Field((), description="Leave out these columns, as a,b.")
    rate: float | None = Field(
        None, gt=0, description="Replay a file at this many rows a second, not at full speed."
    )
