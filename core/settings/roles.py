"""What only a deployed coordinator or agent needs: its folders and its addresses."""

from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from grassroots.core.limits import AGENTS_MAX
from grassroots.core.settings.base import Duration, Settings

# The same month of last year is still there to compare with.
_KEPT_DAYS = 400


def _to_urls(value: Any) -> Any:
    """A URL may hold commas, but no blank. It may hold a secret too, so no error repeats it."""
    urls = [value] if isinstance(value, str) else value
    if not isinstance(urls, list | tuple) or not all(isinstance(url, str) for url in urls):
        raise ValueError("give a URL, or a list of them")
    return [url for several in urls for url in several.split()]


class Serving(Settings):
    http: str | None = Field(None, description="Serve health and metrics at this HOST:PORT.")


class CoordinatorRole(Settings):
    state: Path = Field(
        description="The folder for its key, the token, the members and the events."
    )
    secrets: Path | None = Field(
        None, description="A read-only folder with the key and the token from `admin init`."
    )
    listen: str = Field("127.0.0.1:7470", description="The HOST:PORT on which agents reach it.")
    advertise: str | None = Field(
        None, description="The HOST:PORT to put in the token, if agents dial another one."
    )
    agents: int = Field(
        1, ge=1, le=AGENTS_MAX, description="Start learning once this many agents have joined."
    )
    reset: bool = Field(
        False, description="If the settings no longer fit the fleet's model, start a new model."
    )
    notify: Annotated[tuple[str, ...], BeforeValidator(_to_urls)] = Field(
        (), repr=False, description="Tell this webhook or Apprise URL of alarms and dead agents."
    )
    retention: Duration | None = Field(
        None, ge=1, description=f"How long events stay in the record.  [default: {_KEPT_DAYS}d]"
    )

    @property
    def retention_s(self) -> float:
        return self.retention or _KEPT_DAYS * 86_400


class AgentRole(Settings):
    join: Path = Field(description="The file that holds the coordinator's join token.")
    state: Path = Field(description="The folder for its key and its model.")
    source: str | None = Field(
        None, description="A file, - for standard input, or a URL. Without one it only relays."
    )
    name: str | None = Field(None, description="Its name in the network. By default, the host's.")
    coordinator: str | None = Field(
        None, description="The coordinator's HOST:PORT, if not the one in the token."
    )
    listen: str | None = Field(
        None, description="The HOST:PORT for neighbours. By default, facing the coordinator."
    )
    advertise: str | None = Field(
        None, description="The HOST:PORT that neighbours should dial, if it differs."
    )
    dial_only: bool = Field(False, description="Accept no connections, as on LTE or behind NAT.")
    scores: str | None = Field(
        None, description="Where --monitor's scores go: -, a file, or a ZeroMQ or MQTT URL."
    )
    checkpoint: Duration | None = Field(
        None, description="The time between saves. By default a minute, and less for the model."
    )

    @model_validator(mode="after")
    def _check_addresses(self) -> Self:
        if self.dial_only and (self.listen or self.advertise):
            raise ValueError("a dial-only agent has no address to listen on or to advertise")
        files = [
            Path(name).resolve() for name in (self.source, self.scores) if name and name != "-"
        ]
        if len(files) == 2 and files[0] == files[1]:
            raise ValueError("the scores cannot go to the source that they are read from")
        return self
