"""The files and arrays that a sweep reads. Each is looked at once, however many runs name it."""

import glob
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import joblib

from grassroots.coordinator.topology import Topology
from grassroots.core.errors import DataError
from grassroots.core.settings.commands import Experiment
from grassroots.experiments.sweeps.choices import is_array
from grassroots.experiments.sweeps.runs import Held

_FILES = ("weights", "latency", "positions")


class Inputs:
    def __init__(self, folder: Path) -> None:
        """Paths start from `folder`."""
        self._folder = folder.absolute()
        self._matches: dict[str, list[str]] = {}
        self._topologies: dict[str, tuple[str, list[str]]] = {}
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

    def anchored(self, settings: Experiment) -> tuple[Experiment, list[str]]:
        """The settings with the whole path of every file that they name, and those paths."""
        given = {name: getattr(settings, name) for name in _FILES}
        given["reference"] = settings.reference_file
        paths = {name: str(self._folder / path) for name, path in given.items() if path}
        topology, graphs = self._topology(settings.topology)
        return settings.model_copy(update=paths | {"topology": topology}), [
            *graphs,
            *paths.values(),
        ]

    def _topology(self, spec: str) -> tuple[str, list[str]]:
        """Several may take turns, and each is a shape or a file."""
        if spec not in self._topologies:
            is_one = (self._folder / spec).is_file()
            parts = [spec] if is_one else [part.strip() for part in spec.split(",")]
            files = {
                part: str(self._folder / part)
                for part in parts
                if (self._folder / part).is_file() or Path(part).is_file()
            }
            whole = ",".join(files.get(part, part) for part in parts)
            Topology(whole, 0)
            self._topologies[spec] = whole, list(files.values())
        return self._topologies[spec]

    def _match(self, pattern: str) -> list[str]:
        if pattern not in self._matches:
            found = [pattern] * (self._folder / pattern).is_file()
            found = found or glob.glob(pattern, root_dir=self._folder)  # noqa: PTH207
            paths = [self._folder / name for name in sorted(found)]
            self._matches[pattern] = [str(path) for path in paths if path.is_file()]
        if not self._matches[pattern]:
            raise DataError(f"no file matches {pattern} in {self._folder}")
        return self._matches[pattern]
