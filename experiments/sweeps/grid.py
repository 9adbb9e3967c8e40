"""From an experiment file to its runs: every combination of the values that it lists."""

import glob
import itertools
import json
import math
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_origin

from grassroots.coordinator.topology import Topology
from grassroots.core.errors import DataError, SettingsError
from grassroots.core.settings.experiment import Experiment
from grassroots.core.settings.generating import Generated
from grassroots.learning.registry import check_names

RUNS_MAX = 10_000
# A simulated round takes a millisecond, so the usual period would leave a curve a few points.
_SIMULATED_REPORT_S = 0.01
_LISTS = {"data"} | {
    name for name, field in Experiment.model_fields.items() if get_origin(field.annotation) is tuple
}
_NOT_SWEPT = ("http", "allow_faults", "follow")
# Where methods are compared, each goes without the others' tuning, so it runs once for all of it.
_UNUSED = {
    "covariance": ("step", "combine"),
    "atc": ("rank", "block"),
    "cta": ("rank", "block"),
    "drsgd": ("rank", "block", "combine"),
}


@dataclass(frozen=True)
class Run:
    data: tuple[str, ...] | Generated
    settings: Experiment
    live: bool
    files: tuple[str, ...]
    """Every file that it reads."""
    labels: Mapping[str, str]
    """The swept values as they were typed, less those that its method has no use for."""

    def value(self, axis: str) -> Any:
        """A swept value in plain units, such as 0.02 for `20ms`."""
        if axis not in self.labels:
            return None
        if axis == "live":
            return self.live
        group = self.data if axis.startswith("data.") else self.settings
        value = getattr(group, axis.removeprefix("data."), None)
        return value if isinstance(value, int | float) else self.labels[axis]

    def identity(self) -> str:
        data = self.data if isinstance(self.data, tuple) else self.data.model_dump()
        return json.dumps([data, self.settings.model_dump(mode="json"), self.live], sort_keys=True)


@dataclass(frozen=True)
class Grid:
    axes: tuple[str, ...]
    """The settings with more than one value, in the file's order."""
    runs: tuple[Run, ...]
    skipped: Mapping[str, int]
    """How many combinations were left out, by reason."""


def make_grid(table: Mapping[str, Any], folder: Path) -> Grid:
    """Paths in `table` start from `folder`.

    A combination that is not valid is left out. A value that is valid in none is an error.
    """
    choices: dict[str, list[Any]] = {}
    for name, listed in _choices(table):
        if choices.setdefault(name, listed) is not listed:
            raise SettingsError(f"{name.replace('_', '-')} is given twice")
    if "data" in choices and (stray := [name for name in choices if name.startswith("data.")]):
        raise SettingsError(f"{stray[0]} describes generated rows, but data names files")
    axes = tuple(name for name, values in choices.items() if len(values) > 1)
    if (count := math.prod(map(len, choices.values()))) > RUNS_MAX:
        raise SettingsError(f"{count:,} combinations are past the limit of {RUNS_MAX:,}")
    paths = _Paths(folder)
    runs: dict[str, Run] = {}
    skipped: dict[str, int] = {}
    idle = {(name, i): "" for name, values in choices.items() for i in range(len(values))}
    for picks in itertools.product(*(enumerate(values) for values in choices.values())):
        values = {name: value for name, (_, value) in zip(choices, picks, strict=True)}
        if "method" in axes:
            values = _for_method(values)
        if "data.tails" in axes and values["data.tails"] == "gaussian":
            values.pop("data.tail_shape", None)
        used = [(name, i) for name, (i, _) in zip(choices, picks, strict=True) if name in values]
        try:
            run = _make_run(values, axes, paths)
        except SettingsError as error:
            skipped[str(error)] = skipped.get(str(error), 0) + 1
            idle |= {pick: str(error) for pick in used if idle.get(pick) == ""}
        else:
            runs.setdefault(run.identity(), run)
            for pick in used:
                idle.pop(pick, None)
    for (name, _), reason in idle.items():
        raise SettingsError(reason or f"none of the methods uses {name}")
    return Grid(axes, tuple(runs.values()), skipped)


def _choices(table: Mapping[str, Any]) -> Iterator[tuple[str, list[Any]]]:
    """Each setting's values. The keys of generated data become `data.KEY`."""
    if "data" not in table:
        raise SettingsError('data is required: files, as data = "*.csv", or a [data] table')
    for key, value in table.items():
        name = key.replace("-", "_")
        if name in _NOT_SWEPT:
            raise SettingsError(f"{key} has no place in a sweep")
        if name == "data" and isinstance(value, Generated | Mapping):
            for inner, given in dict(value).items():
                if inner in Experiment.model_fields:
                    raise SettingsError(f"{inner} is not a setting of [data]: move it above that")
                yield f"data.{inner.replace('-', '_')}", _values(inner, given)
        else:
            yield name, _values(name, value)


def _values(name: str, given: Any) -> list[Any]:
    if hasattr(given, "tolist") and name != "data":
        given = given.tolist()
    if not isinstance(given, list | tuple | range):
        return [given]
    if name in _LISTS and not any(isinstance(item, list | tuple) for item in given):
        return [given]
    if not 0 < len(given) <= RUNS_MAX:
        raise SettingsError(f"{name} lists {len(given):,} values: give from 1 to {RUNS_MAX:,}")
    return list(given)


def _for_method(values: Mapping[str, Any]) -> dict[str, Any]:
    method = str(values["method"])
    unused = _UNUSED.get(method, ())
    if method == "covariance" and values.get("late") != "wait":
        unused += ("late",)
    return {name: value for name, value in values.items() if name not in unused}


def _make_run(values: Mapping[str, Any], axes: tuple[str, ...], paths: "_Paths") -> Run:
    plain = {name: value for name, value in values.items() if name.partition(".")[0] != "data"}
    if not isinstance(live := plain.pop("live", False), bool):
        raise SettingsError(f"live is true or false, not {live!r}")
    settings = Experiment.parse(plain if live else {"report": _SIMULATED_REPORT_S} | plain)
    check_names(settings.learning)
    named = paths.named_by(settings)
    data: tuple[str, ...] | Generated
    if "data" in values:
        data = files = paths.data(values["data"])
    else:
        inner = {name[5:]: value for name, value in values.items() if name.startswith("data.")}
        data, files = Generated.parse(inner), ()
    labels = {name: _label(values[name]) for name in axes if name in values}
    if "faults" in labels:
        labels["faults"] = _label([_describe(fault) for fault in settings.faults])
    return Run(data, settings.model_copy(update=named), live, (*files, *named.values()), labels)


def _describe(fault: Any) -> str:
    lasting = "" if fault.duration is None else f" for {fault.duration:g}s"
    return f"{fault.describe()} at {fault.at:g}s{lasting}"


def _label(value: Any) -> str:
    if isinstance(value, list | tuple):
        return " + ".join(map(_label, value)) or "none"
    return str(value).lower() if isinstance(value, bool) else str(value)


class _Paths:
    """Finds each file once, however many runs name it."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder.absolute()
        self._matches: dict[str, list[str]] = {}
        self._shapes: dict[str, bool] = {}

    def data(self, given: Any) -> tuple[str, ...]:
        patterns = given if isinstance(given, list | tuple) else [given]
        if not patterns or not all(isinstance(item, str | os.PathLike) for item in patterns):
            raise DataError("a sweep's data is files, or a table that describes generated rows")
        return tuple(path for pattern in patterns for path in self._match(os.fspath(pattern)))

    def named_by(self, settings: Experiment) -> dict[str, str]:
        """The settings that name a file, with its whole path."""
        named = {}
        if not self._is_shape(settings.topology):
            named["topology"] = str(self._folder / settings.topology)
        if settings.reference not in ("auto", "pooled", "none"):
            named["reference"] = str(self._folder / settings.reference)
        return named

    def _is_shape(self, topology: str) -> bool:
        if topology not in self._shapes:
            is_file = (self._folder / topology).is_file()
            Topology(str(self._folder / topology) if is_file else topology, 0)
            self._shapes[topology] = not is_file and not Path(topology).is_file()
        return self._shapes[topology]

    def _match(self, pattern: str) -> list[str]:
        if pattern not in self._matches:
            found = [pattern] * (self._folder / pattern).is_file()
            found = found or glob.glob(pattern, root_dir=self._folder)  # noqa: PTH207
            paths = [self._folder / name for name in sorted(found)]
            self._matches[pattern] = [str(path) for path in paths if path.is_file()]
        if not self._matches[pattern]:
            raise DataError(f"no file matches {pattern} in {self._folder}")
        return self._matches[pattern]
