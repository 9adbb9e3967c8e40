"""`grassroots score`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click
import numpy as np

from grassroots.cli.judgement import judgement_lines
from grassroots.cli.options import PATH, Sectioned, gather, options
from grassroots.core.arrays import Array
from grassroots.core.columns import listing, locate, match_columns, unnamed
from grassroots.core.errors import DataError, SettingsError
from grassroots.core.memory import keep_freed_memory
from grassroots.core.model import Model
from grassroots.core.settings.commands import Scoring
from grassroots.core.settings.reading import Reading
from grassroots.monitoring.scoring import make_scorer
from grassroots.reports.judgement import Judgement, Scorecard, incident_log
from grassroots.streams.opening import blocks
from grassroots.streams.sinks import open_sink


@click.command(cls=Sectioned)
@click.argument("model_path", metavar="MODEL", type=PATH)
@click.argument("data")
@options(Scoring, skip=("monitor", "silence", "rate"))
def score(model_path: Path, data: str, **values: Any) -> None:
    """Score the rows of DATA against a saved MODEL, as CSV on standard output.

    Each row gets a line: t2 and q, a flag if either is beyond its limit, a latched alarm, and the
    sensors to blame. Columns are matched by name. DATA may be - for standard input. With
    --labels, how well the alarms agree with them is told on standard error.
    """
    settings = gather(Scoring, values)
    _check_incidents(settings, model_path, Path(data))
    model = Model.load(model_path)
    scorer = make_scorer(model, settings)
    keep_freed_memory()
    with blocks(data, settings.only(Reading), sensors=model.feature_names) as stream:
        # The notes come first, since they may say why a column is missing.
        for note in stream.notes:
            click.echo(note, err=True)
        if stream.source.no_labels:
            raise DataError(f"{data}: {stream.source.no_labels}")
        index = _select(stream.columns, model.feature_names, data)
        click.echo(f"scoring the rows against {scorer.method}", err=True)
        with incident_log(settings.incidents) as log, _reader_may_leave(settings):
            card, empty = Scorecard("stdin" if data == "-" else Path(data).name, log), True
            with open_sink("-") as sink:
                for block in stream:
                    rows = np.take(block.rows, index, axis=1)
                    scores = block.around(scorer.score(rows, block.modes))
                    sink.write(scores)
                    if block.labels is not None:
                        card.update(scores)
                    empty = False
            for remark in stream.source.remarks.values():
                click.echo(remark, err=True)
            if empty:
                raise DataError(f"{data} has no rows")
            if settings.labels:
                _tell_measures(card, settings.labels, settings.incidents)


@contextmanager
def _reader_may_leave(settings: Scoring) -> Iterator[None]:
    """As `head` does when it has seen enough."""
    try:
        yield
    except BrokenPipeError:
        if settings.labels:
            click.echo("no measures, since the scores were not read to their end", err=True)


def _check_incidents(settings: Scoring, *inputs: Path) -> None:
    if (path := settings.incidents) is None:
        return
    if not settings.labels:
        raise SettingsError("--incidents needs --labels, which says where the incidents are")
    if path.resolve() in map(Path.resolve, inputs):
        raise SettingsError(f"--incidents would replace the input {path}")


def _tell_measures(card: Scorecard, column: str, incidents: Path | None) -> None:
    judgement = Judgement(column)
    judgement.add(card)
    where = f"all are in {incidents}" if incidents else "--incidents FILE lists them all"
    for line in judgement_lines(judgement.summary(), where):
        click.echo(line, err=True)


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
