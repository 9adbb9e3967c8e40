"""Which release of Grassroots this is."""

import functools


@functools.cache
def release() -> str | None:
    """None for a copy of the source that was never installed."""
    from importlib.metadata import PackageNotFoundError, version

    try:
        return version("grassroots")
    except PackageNotFoundError:
        return None
