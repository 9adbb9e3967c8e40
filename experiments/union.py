"""The columns of several files together, whatever the order in which the files were given."""

from collections.abc import Mapping, Sequence

from grassroots.coordinator.columns import slips, unite
from grassroots.core.columns import listing, locate
from grassroots.core.errors import DataError
from grassroots.core.settings.learning import Learning


def union(
    files: Mapping[str, Sequence[str]], settings: Learning
) -> tuple[tuple[str, ...], list[str]]:
    """The model's columns for these agents' own, and notes on those that differ."""
    columns: tuple[str, ...] = ()
    left = dict(files)
    while left:
        # A file may be linked to the first only by a later one.
        linked = (n for n, own in left.items() if set(locate(own, columns)) - {None})
        name = next(linked, next(iter(left)))
        try:
            columns = unite(columns, left.pop(name), settings)
        except DataError as error:
            raise DataError(f"{name} differs from {next(iter(files))}: {error}") from None
    notes: dict[str, list[str]] = {}
    for name, own in files.items():
        places = zip(columns, locate(own, columns), strict=True)
        if lacking := [column for column, place in places if place is None]:
            for note in (*slips(own, columns), f"absent, and taken for gaps: {listing(lacking)}"):
                notes.setdefault(note, []).append(name)
    return columns, [f"{listing(names)}: {note}" for note, names in notes.items()]
