"""What a local or simulated network will run: its agents, their rows and the right answer."""

import itertools
import logging
import os
import re
import tempfile
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from grassroots.coordinator.metrics import Reference
from grassroots.coordinator.topology import Topology
from grassroots.core.columns import listing
from grassroots.core.errors import DataError, NoRowsError, SettingsError
from grassroots.core.limits import AGENTS_MAX
from grassroots.core.settings.commands import Experiment
from grassroots.core.settings.experiment import check_qualifiers
from grassroots.core.settings.faults import Fault
from grassroots.core.settings.generating import Generated
from grassroots.core.settings.reading import Grouping, Reading
from grassroots.experiments.grouping import Dealer
from grassroots.experiments.mixed_table import mixture_warnings
from grassroots.experiments.reference import choose_reference
from grassroots.experiments.sharing import Share, split, spooled
from grassroots.experiments.union import union
from grassroots.learning.registry import check_names, make_learner
from grassroots.protocol.messages import check_name
from grassroots.streams import spool
from grassroots.streams.live.urls import parse_url
from grassroots.streams.opening import blocks, is_feed

log = logging.getLogger(__name__)
# As many as the diffusion paper has.
_GENERATED_AGENTS = 20


@dataclass(frozen=True)
class Plan:
    settings: Experiment
    shares: Mapping[str, Share]
    """By the agent's name."""
    origin: tuple[str, ...] | Generated
    """The files that were given, or how the rows were generated."""
    columns: tuple[str, ...]
    """Empty if every source is a live feed."""
    notes: tuple[str, ...]
    finite: bool
    """Whether every source ends."""
    scratch: Path
    empty: tuple[str, ...] = ()
    """The agents that were left out because their files have no rows."""
    warnings: tuple[str, ...] = ()
    """What may make the whole result wrong."""

    @property
    def reading(self) -> Reading:
        return self.settings.only(Reading)

    @cached_property
    def timeline(self) -> tuple[Fault, ...]:
        return self.settings.network.timeline

    @property
    def recovers(self) -> bool:
        """Whether an agent may crash after it has started, and so needs checkpoints."""
        return self.settings.allow_faults or any(f.crash and f.at for f in self.timeline)

    def scores(self, name: str) -> str | None:
        """The file for an agent's scores, if there is to be one."""
        # Labels are judged from these files, even if nobody asked to keep them.
        out = self.settings.out or (self.scratch if self.settings.labels else None)
        return str(out / "scores" / f"{name}.csv") if out and self.settings.monitor else None

    @property
    def incidents(self) -> Path | None:
        """The file that lists the labelled incidents, if there is to be one."""
        out = self.settings.out
        return out / "incidents.csv" if out and self.settings.labels else None

    def reference(self) -> Reference | None:
        return choose_reference(
            self.settings, list(self.shares.values()), self.origin, self.columns
        )


def return_time(timeline: Sequence[Fault], name: str, elapsed_s: float) -> float:
    """When an agent may run again, given the crashes that have struck it by now."""
    for fault in sorted(timeline, key=lambda fault: fault.at):
        if fault.crash and fault.strikes(name) and fault.active(elapsed_s):
            elapsed_s = fault.until
    return elapsed_s


def attributed(notes: Mapping[str, Iterable[str]], everyone: int) -> list[str]:
    """Each of the agents' notes once, after the names of those who made it, unless all did."""
    makers: dict[str, list[str]] = {}
    for name, made in notes.items():
        for note in made:
            makers.setdefault(note, []).append(name)
    return [n if len(of) == everyone else f"{listing(of)}: {n}" for n, of in makers.items()]


def make_plan(data: Any, settings: Experiment, scratch: Path) -> Plan:
    """Check all that can be checked before any agent starts.

    `data` is one source, several, several by name, or `Generated`. A source is a path or an array.
    """
    check_names(settings.learning)
    check_qualifiers(settings.model_fields_set)
    for fault in settings.faults:
        # In a fault's table, `agents` names the liars.
        check_qualifiers(fault.model_fields_set | {"liars"})
    reading = settings.only(Reading)
    origin: tuple[str, ...] | Generated
    dealt: tuple[str, ...] = ()
    unsplit: list[Any] = []
    if isinstance(data, Generated):
        if settings.by:
            raise SettingsError("--by needs a table with that column, and generated rows have none")
        from grassroots.experiments.generated import agent_rows

        origin, count, alike = data, settings.agents or _GENERATED_AGENTS, True
        shares = _numbered([Share(agent_rows(data, settings.seed, k)) for k in range(count)])
    else:
        sources = _name_sources(data)
        origin = tuple(_shown(s) for s in sources.values() if isinstance(s, str | os.PathLike))
        alike = len(sources) == 1 or bool(settings.by)
        if settings.by:
            shares, dealt = _deal_out(sources, settings.only(Grouping), scratch)
        else:
            shares = _share_out(sources, settings.agents, reading, scratch)
            unsplit = list(sources.values())
    _check_agents(settings, list(shares))
    columns, notes, finite, empty, texts = _inspect(shares, alike, settings, scratch)
    if empty:
        shares = {name: share for name, share in shares.items() if name not in empty}
        try:
            _check_agents(settings, list(shares))
        except SettingsError as error:
            raise DataError(f"{next(iter(empty.values()))}, and without it {error}") from None
    if columns:
        make_learner(settings.learning, columns)
    if finite and settings.interval is None and settings.rate is None:
        # Nothing is gained by pausing between rounds when all the rows are already there.
        settings = settings.model_copy(update={"interval": 0.0})
        calm = not (settings.network.timeline or settings.allow_faults or settings.deadline)
        if settings.half_life_rows and calm and "lockstep" not in settings.model_fields_set:
            # Otherwise the files get ahead of one another, and the last to end outweighs the rest.
            settings = settings.model_copy(update={"lockstep": True})
    warnings = mixture_warnings(list(zip(unsplit, texts, strict=False)), reading)
    for warning in warnings:
        log.warning("%s", warning)
    notes = dealt + notes
    return Plan(settings, shares, origin, columns, notes, finite, scratch, tuple(empty), warnings)


def _shown(source: str | os.PathLike[str]) -> str:
    """Results get passed around, so an address loses its credentials."""
    text = os.fspath(source)
    return str(parse_url(text)) if "://" in text else text


def _name_sources(data: Any) -> dict[str, Any]:
    if isinstance(data, Mapping):
        return dict(data)
    single = isinstance(data, str | os.PathLike) or hasattr(data, "__array__")
    sources = [data] if single or not isinstance(data, Iterable) else list(data)
    if not sources:
        raise SettingsError("give at least one source of rows")
    if not all(isinstance(source, str | os.PathLike) for source in sources):
        return _numbered(sources)
    paths = [Path(_shown(source).removesuffix(".gz")) for source in sources]
    if twice := [
        path
        for path, n in Counter(Path(_shown(source)).absolute() for source in sources).items()
        if n > 1
    ]:
        raise SettingsError(f"{twice[0]} is given twice")
    # Files of one stem are told apart by their folders, then their suffixes, then their order.
    names = [
        path.name if "://" in str(source) else "stdin" if path.name == "-" else path.stem.strip()
        for source, path in zip(sources, paths, strict=True)
    ]
    for longer in (
        [f"{path.absolute().parent.name}-{path.stem}" for path in paths],
        [Path(_shown(source)).name for source in sources],
        [f"{path.stem}-{number}" for number, path in enumerate(paths, start=1)],
    ):
        counts = Counter(name.casefold() for name in names)
        names = [
            b.strip() if counts[a.casefold()] > 1 else a for a, b in zip(names, longer, strict=True)
        ]
    if len({name.casefold() for name in names}) < len(names):
        raise SettingsError("two of the files would give their agents one name: rename one")
    return dict(zip(names, sources, strict=True))


def _numbered(items: Sequence[Any]) -> dict[str, Any]:
    width = len(str(len(items) - 1))
    return {f"agent{number:0{width}}": item for number, item in enumerate(items)}


def _share_out(
    sources: dict[str, Any], agents: int | None, reading: Reading, scratch: Path
) -> dict[str, Share]:
    if agents is None or agents == len(sources):
        return {name: Share(source) for name, source in sources.items()}
    if len(sources) > 1:
        raise SettingsError(
            f"agents cuts up one file, and there are {len(sources)}: without it, each gets an agent"
        )
    (source,) = sources.values()
    if isinstance(source, str | os.PathLike):
        return _numbered(split(source, agents, reading, scratch))
    if len(source) < agents:
        raise DataError(f"{len(source)} rows are too few for {agents} agents")
    cuts = np.linspace(0, len(source), agents + 1).astype(int)
    return _numbered([Share(source[a:b]) for a, b in itertools.pairwise(cuts)])


def _deal_out(
    sources: dict[str, Any], reading: Grouping, scratch: Path
) -> tuple[dict[str, Share], tuple[str, ...]]:
    """A share for each value of the column `by`, and the reader's notes."""
    scratch.mkdir(parents=True, exist_ok=True)
    dealer = Dealer(reading, Path(tempfile.mkdtemp(prefix="groups-", dir=scratch)).absolute())
    files = dealer.deal(sources.values())
    return {name: Share(str(file), spool.PART) for name, file in files.items()}, tuple(dealer.notes)


def _check_agents(settings: Experiment, names: list[str]) -> None:
    if len(names) > AGENTS_MAX:
        raise SettingsError(f"{len(names)} agents are past the limit of {AGENTS_MAX}")
    for name in names:
        if re.search(r"[/\\]|^\.\.?$", check_name(name)):
            raise SettingsError(f"{name!r} cannot name an agent, because it must name a file too")
    Topology(settings.topology, settings.seed).check(names, whole=True)
    for fault in (timeline := settings.network.timeline):
        if unknown := sorted({*fault.agents, *fault.peers}.difference(names)):
            some = ", ".join(names[:3]) + (", …" if len(names) > 3 else "")
            raise SettingsError(f"a fault names {unknown[0]}, and the agents are {some}")
    if all(return_time(timeline, name, 0) > 0 for name in names):
        raise SettingsError("the faults crash every agent from the start")


class _Findings(NamedTuple):
    columns: tuple[str, ...]
    notes: tuple[str, ...]
    finite: bool
    empty: dict[str, NoRowsError]
    texts: list[tuple[str, ...]]
    """Of each source, the columns that might name machines."""


def _inspect(
    shares: dict[str, Share], alike: bool, settings: Experiment, scratch: Path
) -> _Findings:
    """Open each source, or the first if all are `alike`. One that is slow to open is spooled."""
    names = list(shares)[: 1 if alike else None]
    texts: dict[str, tuple[str, ...]] = dict.fromkeys(names, ())
    files: dict[str, tuple[str, ...]] = {}
    notes: dict[str, tuple[str, ...]] = {}
    unlabelled: list[str] = []
    empty: dict[str, NoRowsError] = {}
    reading, finite = settings.only(Reading), True
    for name in names:
        spec, part = shares[name]
        if is_feed(spec, reading, part):
            finite = False
            continue
        try:
            source = blocks(spec, reading, part)
        except NoRowsError as error:
            empty[name] = error
            continue
        with source:
            files[name], texts[name] = source.columns, source.source.texts
            notes[name] = source.notes
            unlabelled += filter(None, [source.source.no_labels])
            if source.source.is_slow_to_start:
                (shares[name],) = spooled(source, 1, scratch)
                notes[name] += tuple(source.source.remarks.values())
    if len(empty) == len(names):
        raise empty[names[0]]
    everyone = len(names) - len(empty)
    if len(unlabelled) == everyone:
        raise DataError(unlabelled[0])
    told = [f"left out: {error}" for error in empty.values()]
    told += attributed(notes, everyone)
    columns, differences = union(files, settings.learning)
    return _Findings(columns, (*differences, *told), finite, empty, list(texts.values()))
