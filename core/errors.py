"""The errors that Grassroots raises on purpose. Each message names its cause for a person."""


class GrassrootsError(Exception):
    """Base class. The command line prints these without a traceback."""


class SettingsError(GrassrootsError, ValueError):
    """An option, TOML key or argument is not valid."""


class DataError(GrassrootsError, ValueError):
    """Rows cannot be read, or cannot be used as they are."""


class NoRowsError(DataError):
    """A source is empty, or has nothing but a header."""


class MissingColumnsError(DataError):
    """Some of the columns that are needed are not there."""


class StorageError(GrassrootsError):
    """A model, checkpoint, key or state folder cannot be read or written."""


class NetworkError(GrassrootsError):
    """An address cannot be used, the coordinator refused, or a local network failed."""


class MessageError(GrassrootsError):
    """A peer sent nonsense. `kind` is one of a few fixed words, for counting."""

    def __init__(self, kind: str, detail: str) -> None:
        super().__init__(f"{kind}: {detail}")
        self.kind = kind
