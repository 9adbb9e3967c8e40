"""Machines' scores held against their labels, for a summary, a file of incidents and a report."""

import csv
from bisect import insort
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from grassroots.core.arrays import Array, Arrays
from grassroots.core.errors import StorageError
from grassroots.monitoring.judging import Incident, Judge, Measures
from grassroots.reports.trace import Trace
from grassroots.streams.formatting import csv_header, spreadsheet_text

_INCIDENTS_HEADER = ("agent", "row", "time", "rows", "caught", "delay_rows")
# These bound the summary and the report. incidents.csv has every incident.
INCIDENTS_KEPT = 100
TRACES_MAX = 48
_NUMBERS = ("t2", "q", "alarm", "standing", "label")
# Read at a time, so that a long file of scores needs little memory.
_BLOCK_ROWS = 8192

Record = dict[str, Any]
Log = Callable[[Record], None]


class Scorecard:
    """One machine's. Every incident goes to `log`, and only the first few stay in memory."""

    def __init__(self, name: str, log: Log) -> None:
        self.name, self._log, self._judge = name, log, Judge()
        self._incidents: list[Record] = []
        self._rows = self._unscored_rows = 0
        self._began: str | None = None
        """The time of the incident that the last block ended in."""

    @property
    def measures(self) -> Measures:
        return self._judge.measures

    def update(self, scores: Arrays) -> None:
        """Take the next lines of the scores, which have a `label`."""
        labels, times = scores["label"], scores.get("time")
        ended = self._judge.update(labels, scores["alarm"])
        for incident in ended:
            row = incident.row - self._rows
            self._note(incident, self._began if times is None or row < 0 else str(times[row]))
        self._began = None if ended else self._began
        if times is not None and self._began is None and len(labels) and labels[-1] > 0:
            before = np.flatnonzero(~(labels > 0))
            self._began = str(times[before[-1] + 1 if len(before) else 0])
        self._rows += len(labels)
        is_blind = np.isnan(scores["t2"]) & (scores["alarm"] == 0)
        self._unscored_rows += int((is_blind & (labels == 0)).sum())

    def finish(self) -> Record:
        for incident in self._judge.finish():
            self._note(incident, self._began)
        return {
            "agent": self.name,
            **self.measures.record(),
            "healthy_rows_unscored": self._unscored_rows,
            "first_incidents": self._incidents,
        }

    def _note(self, incident: Incident, time: str | None) -> None:
        record = incident._asdict() | {"time": time}
        self._log({"agent": self.name, "caught": int(incident.delay_rows is not None), **record})
        if len(self._incidents) < INCIDENTS_KEPT:
            self._incidents.append(record)


@contextmanager
def incident_log(path: Path | None) -> Iterator[Log]:
    """Gives a function that adds an incident to a CSV file, if there is to be one."""
    if path is None:
        yield lambda record: None
        return
    try:
        with path.open("w", encoding="utf-8", errors="replace", newline="") as file:
            writer = csv.writer(file, lineterminator="\n")
            writer.writerow(_INCIDENTS_HEADER)
            yield lambda record: writer.writerow(_cell(record[name]) for name in _INCIDENTS_HEADER)
    except OSError as error:
        raise StorageError(f"cannot write {path}: {error.strerror}") from error


def remove_incident_log(path: Path) -> None:
    """An earlier run's would pass for this run's. A user's own file of that name stays."""
    with suppress(OSError):
        with path.open("rb") as file:
            header = file.readline(100)
        if header == csv_header(_INCIDENTS_HEADER):
            path.unlink()


def _cell(value: object) -> object:
    return spreadsheet_text(value) if isinstance(value, str) else value


@dataclass
class Judgement:
    """A fleet's."""

    column: str
    machines: list[Record] = field(default_factory=list)
    unlabelled: list[str] = field(default_factory=list)
    traces: dict[str, Record] = field(default_factory=dict)
    """What the report draws, for the machines that were judged worst."""
    _pooled: Measures = field(default_factory=Measures)

    def add(self, card: Scorecard) -> bool:
        """Returns whether any of the machine's rows had a label."""
        record = card.finish()
        if not (record["healthy_rows"] or record["faulty_rows"]):
            self.unlabelled.append(card.name)
            return False
        insort(self.machines, record, key=_worst_first)
        self._pooled += card.measures
        return True

    def summary(self) -> Record:
        unscored = sum(machine["healthy_rows_unscored"] for machine in self.machines)
        pooled = self._pooled.record() | {"healthy_rows_unscored": unscored}
        return {
            "column": self.column,
            "pooled": pooled,
            "machines": self.machines,
            "unlabelled": self.unlabelled,
            "notes": list(_notes(pooled)),
        }


def _worst_first(machine: Record) -> tuple[float, float]:
    return machine["incidents_caught"] - machine["incidents"], -(machine["false"] or 0)


def _notes(pooled: Record) -> Iterator[str]:
    healthy, unscored = pooled["healthy_rows"], pooled["healthy_rows_unscored"]
    if 0 < unscored < healthy:
        yield (
            f"{unscored:,} of the {healthy:,} healthy rows had no score, as in a warm-up. Without "
            f"them, false is {pooled['healthy_rows_in_alarm'] / (healthy - unscored):.1%}."
        )
    if pooled["faulty_rows"] and not healthy:
        yield "No row is labelled healthy, so no alarm counts as false. A blank is not a 0."


def judge_files(column: str, files: Mapping[str, Path], incidents: Path | None) -> Judgement:
    """Judge each agent's file of scores."""
    judgement = Judgement(column)
    with incident_log(incidents) as log:
        for name, path in files.items():
            card, trace = Scorecard(name, log), Trace()
            for scores in _read_scores(path):
                card.update(scores)
                trace.update(scores)
            if judgement.add(card):
                traces = judgement.traces | {name: trace.record()}
                worst = (machine["agent"] for machine in judgement.machines[:TRACES_MAX])
                judgement.traces = {agent: traces[agent] for agent in worst}
    return judgement


def _read_scores(path: Path) -> Iterator[dict[str, Array]]:
    """Nothing, if the agent wrote no scores or no labels."""
    if not path.exists():
        return
    with path.open(encoding="utf-8", newline="") as file:
        reader = csv.reader(file)
        header = next(reader, [])
        # An agent that was killed may have left half a line.
        whole = (line for line in reader if len(line) == len(header))
        while "label" in header and (lines := list(islice(whole, _BLOCK_ROWS))):
            cells = dict(zip(header, zip(*lines, strict=True), strict=True))
            scores = {
                name: np.array([float(cell or "nan") for cell in cells[name]])
                for name in _NUMBERS
                if name in cells
            }
            yield scores | ({"time": np.array(cells["time"])} if "time" in cells else {})
