"""A sweep's finished runs. Each is kept under a digest of all that its result depends on."""

import functools
import hashlib
import json
from collections.abc import Iterable, Mapping
from importlib.metadata import version
from pathlib import Path

from grassroots.coordinator.metrics import Sample
from grassroots.core.files import write_atomically
from grassroots.experiments.sweeps.digests import code_digest, file_digest
from grassroots.experiments.sweeps.runs import Result, Run


class Store:
    def __init__(self, folder: Path, runs: Iterable[Run]) -> None:
        self.folder, self.release = folder, version("grassroots")
        self._digests = {path: file_digest(path) for path in {p for r in runs for p in r.files}}
        self._code = functools.cache(code_digest)

    def inputs(self, run: Run) -> Mapping[str, str]:
        """What each of the run's files held when the sweep began."""
        return {path: self._digests[path] for path in run.files}

    def key(self, run: Run) -> str:
        method = self._code("grassroots.methods", run.settings.method)
        rule = self._code("grassroots.combiners", run.settings.combine)
        causes = [self.release, run.identity(), self.inputs(run), method, rule]
        return hashlib.sha256(json.dumps(causes).encode()).hexdigest()[:32]

    def load(self, run: Run) -> Result | None:
        """None if the run has to be made, because it never was or its file is damaged."""
        try:
            ending, samples = json.loads(self._path(run).read_bytes())
            return Result(ending, [Sample(*sample) for sample in samples])
        except (OSError, ValueError, TypeError):
            return None

    def save(self, run: Run, result: Result) -> None:
        write_atomically(self._path(run), json.dumps(result).encode())

    def _path(self, run: Run) -> Path:
        return self.folder / f"{self.key(run)}.json"
