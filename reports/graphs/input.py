"""From the files that a user names to a graph."""

import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from grassroots.core.columns import CHOICES_SHOWN, listing, locate, match_columns
from grassroots.core.errors import DataError, SettingsError
from grassroots.core.model import Model
from grassroots.core.settings.graphing import Graphing
from grassroots.core.settings.reading import Reading
from grassroots.learning.covariance.markers import Screen
from grassroots.learning.graphs.graph import Graph
from grassroots.learning.graphs.learn import graph_of_model, learn_graph
from grassroots.streams.opening import read_table


def graph_of_files(
    specs: Sequence[str], settings: Graphing, reading: Reading, tell: Callable[[str], None]
) -> Graph:
    """The graph of one model file, or of the pooled rows of tables. `tell` gets the notes."""
    if models := [spec for spec in specs if _is_model(Path(spec))]:
        if len(specs) > 1:
            raise SettingsError(f"{models[0]} is a model of a whole network: give it alone")
        model = Model.load(models[0])
        return graph_of_model(model, settings, _choose(model.feature_names, reading))
    tables = [read_table(spec, reading) for spec in specs]
    for note in dict.fromkeys(note for table in tables for note in table.notes):
        tell(note)
    columns, parts = tables[0].columns, []
    for spec, table in zip(specs, tables, strict=True):
        try:
            parts.append(table.rows[:, match_columns(table.columns, columns)])
        except DataError as error:
            raise DataError(f"{spec} cannot be pooled with {specs[0]}: {error}") from error
    screen = Screen(len(columns), forgets=False, holds=False)
    rows = screen.screen(np.concatenate(parts))
    for note in screen.notes(columns):
        tell(note)
    return learn_graph(rows, columns, settings)


def _is_model(path: Path) -> bool:
    """Rows come in `.npz` files too. What is wrong with a damaged one is the reader's to say."""
    if not path.is_file():
        return False
    try:
        with zipfile.ZipFile(path) as archive:
            return "format_version.npy" in archive.namelist()
    except (OSError, ValueError, NotImplementedError, zipfile.BadZipFile):
        return False


def _choose(names: Sequence[str], reading: Reading) -> list[int]:
    named = (*reading.columns, *reading.exclude)
    found = locate(names, named)
    if absent := [name for name, index in zip(named, found, strict=True) if index is None]:
        raise DataError(
            f"the model has no column {listing(absent)}: it has {listing(names, CHOICES_SHOWN)}"
        )
    asked, excluded = found[: len(reading.columns)], found[len(reading.columns) :]
    wanted = dict.fromkeys(asked or range(len(names)))
    if not (kept := [index for index in wanted if index is not None and index not in excluded]):
        raise DataError("--exclude leaves the model no column")
    return kept
