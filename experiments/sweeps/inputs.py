"""The files and arrays that a sweep reads. Each is looked at once, however many runs name it."""

import glob
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import joblib

from grassroots.coordinator.topology import Topology
from grassroots.core.errors import DataError
from grassroots.core.settings.experiment import Experiment
from grassroots.experiments.sweeps.choices import is_array
from grassroots.experiments.sweeps.runs import Held


class Inputs:
    def __init__(self, folder: Path) -> None:
        """Paths start from `folder`."""
        self._folder = folder.absolute()
        self._matches: dict[str, list[str]] = {}
        self._shapes: dict[str, bool] = {}
        self._held: dict[int, Held] = {}

    def data(self, given: Any) -> tuple[str, ...] | Held:
        items = list(given.values()) if isinstance(given, Mapping) else given
        items = items if isinstance(items, list | tuple) else [given]
        if items and all(map(is_array, items)):
            if id(given) not in self._held:
                self._held[id(given)] = Held(given, joblib.hash(given, "sha1"))
            return self._held[id(given)]
        if not items or not all(isinstance(item, str | os.PathLike) for item in items):
            raise DataError(
                "a sweep's data is files, arrays, or a table that describes generated rows"
            )
        return tuple(path for pattern in items for path in self._match(os.fspath(pattern)))

    def named_by(self, settings: Experiment) -> dict[str, str]:
        """The settings that name a file, with its whole path."""
        named = {}
        if not self._is_shape(settings.topology):
            named["topology"] = str(self._folder / settings.topology)
        if settings.reference_file:
            named["reference"] = str(self._folder / settings.reference_file)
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
