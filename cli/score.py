"""`grassroots score`."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import click
import numpy as np

from grassroots.cli.options import PATH, gather, options
from grassroots.core.arrays import Array
from grassroots.core.errors import DataError
from grassroots.core.memory import keep_freed_memory
from grassroots.core.model import Model
from grassroots.core.settings.monitoring import Monitoring
from grassroots.core.settings.reading import Reading
from grassroots.monitoring.scoring import make_scorer
from grassroots.streams.opening import blocks, match_columns
from grassroots.streams.sinks import open_sink
from grassroots.streams.tables.columns import listing, locate, unnamed


class _Scoring(Monitoring, Reading):
    pass


@click.command()
@click.argument("model_path", metavar="MODEL", type=PATH)
@click.argument("data")
@options(_Scoring, skip=("monitor", "silence", "rate"))
def score(model_path: Path, data: str, **values: Any) -> None:
    """Score the rows of DATA against a saved MODEL, as CSV on standard output.

    Each row gets a line: t2 and q, a flag if either is beyond its limit, a latched alarm, and the
    sensors to blame. Columns are matched by name. DATA may be - for standard input.
    """
    settings = gather(_Scoring, values)
    model = Model.load(model_path)
    scorer = make_scorer(model, settings)
    keep_freed_memory()
    with blocks(data, settings.only(Reading)) as stream:
        # The notes come first, since they may say why a column is missing.
        for note in stream.notes:
            click.echo(note, err=True)
        index = _select(stream.columns, model.feature_names, data)
        click.echo(f"scoring the rows against {scorer.method}", err=True)
        # A reader such as `head` may leave when it has seen enough.
        with suppress(BrokenPipeError), open_sink("-") as sink:
            empty = True
            for block in stream:
                time = {} if block.times is None else {"time": block.times}
                sink.write(time | scorer.score(np.take(block.rows, index, axis=1)))
                empty = False
            if empty:
                raise DataError(f"{data} has no rows")


def _select(have: tuple[str, ...], want: tuple[str, ...], origin: str) -> Array:
    """Where the model's columns are. Others, such as labels, can be told apart only by name."""
    found = locate(have, want)
    if None in found or list(have) == unnamed(len(have)):
        try:
            return match_columns(have, want)
        except DataError as error:
            raise DataError(f"{origin} does not suit the model: {error}") from error
    if extra := sorted(set(range(len(have))) - set(found)):
        click.echo(f"left out as not in the model: {listing(have[i] for i in extra)}", err=True)
    return np.array(found)
