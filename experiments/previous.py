"""The results that an earlier run left in the output folder.

They move aside whole before a run starts, and go only once it has written its own. So however a
run ends, even by `kill -9`, they are neither lost nor where its results would be. `summary.json`
marks a whole set: it is written last, and moved or removed last.
"""

import json
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from grassroots.core.errors import StorageError
from grassroots.core.folder import make_folder

PREVIOUS = "previous-run"
_OF_EACH_AGENT = {"agents": (".npz",), "scores": (".csv", ".events.jsonl")}


def set_aside(out: Path, inputs: Collection[Path]) -> None:
    """Move a finished run's files to `out / PREVIOUS`, but for any that are `inputs` now."""
    if not (files := _results(out, inputs)):
        return
    discard(out, inputs)
    for path in files:
        target = out / PREVIOUS / path.relative_to(out)
        make_folder(target.parent)
        try:
            path.replace(target)
        except OSError as error:
            raise StorageError(f"cannot move {path} to {target}: {error.strerror}") from error


def discard(out: Path, inputs: Collection[Path]) -> None:
    """Remove what was set aside. Whatever else is in that folder stays."""
    folder = out / PREVIOUS
    for path in _results(folder, inputs):
        with suppress(OSError):
            path.unlink()
    for path in (*(folder / name for name in _OF_EACH_AGENT), folder):
        with suppress(OSError):
            path.rmdir()


def whereabouts(out: Path) -> str | None:
    """What to tell someone whose run has failed."""
    if _results(out, ()):
        return f"The results in {out} are still those of an earlier run"
    if _results(out / PREVIOUS, ()):
        return f"The results of the previous run are in {out / PREVIOUS}"
    return None


def _results(folder: Path, inputs: Collection[Path]) -> list[Path]:
    """The files of the run whose summary is in `folder`, if one is."""
    try:
        summary = json.loads((folder / "summary.json").read_bytes())
        names = [agent["name"] for agent in summary["network"]["agents"]]
        files = []
        for part, suffixes in _OF_EACH_AGENT.items():
            # Picked from what is there, since a name in a summary could be any path.
            wanted = {name + suffix for name in names for suffix in suffixes}
            files += [path for path in (folder / part).glob("*") if path.name in wanted]
    except (OSError, ValueError, KeyError, TypeError):
        return []
    files += [folder / "incidents.csv"] * ("labels" in summary)
    files += [folder / name for name in ("model.npz", "metrics.csv", "report.html", "summary.json")]
    return [path for path in files if path.is_file() and path.resolve() not in inputs]
