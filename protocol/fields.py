"""The kinds of value in a message, with the bounds that are checked on arrival."""

from typing import Annotated

from pydantic import AfterValidator, Field

from grassroots.core.limits import FEATURES_MAX, NAME_CHARS_MAX

# Room for any reason or note that a person would read.
TEXT_CHARS_MAX = 2_000


def _printable(text: str) -> str:
    if not text.isprintable():
        raise ValueError("it holds a control character")
    return text


Count = Annotated[int, Field(ge=0, lt=2**62)]
Seconds = Annotated[float, Field(ge=-1e12, le=1e12)]
Weight = Annotated[float, Field(ge=0, le=1)]
Amount = Annotated[float, Field(ge=0, le=1e30)]
Key = Annotated[str, Field(min_length=1, max_length=NAME_CHARS_MAX)]
"""A CURVE public key in Z85."""
Name = Annotated[Key, AfterValidator(_printable)]
Text = Annotated[str, Field(max_length=TEXT_CHARS_MAX), AfterValidator(_printable)]
Columns = Annotated[tuple[Key, ...], Field(min_length=1, max_length=FEATURES_MAX)]
