"""Digests of what a run depends on, which change when that is edited and not otherwise.

A pickle holds the code of a script's functions, but only the names of a module's. So a plug-in's
digest is of the pickle, and of the source of every module that the pickle names.
"""

import hashlib
import inspect
import io
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

import cloudpickle

from grassroots.core.errors import DataError
from grassroots.learning.registry import registered

# What Python and pydantic derive from a class's definition. Some of it holds addresses.
_DERIVED = ("__pydantic", "__signature__", "__dict__", "__weakref__", "__abstract", "_abc_")


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """What it writes is never loaded."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.sources: set[str] = set()

    def reducer_override(self, obj: Any) -> Any:
        is_class = isinstance(obj, type)
        for module in map(inspect.getmodule, obj.__mro__ if is_class else [obj]):
            source = getattr(module, "__file__", None) or ""
            if module and module.__name__ != "__main__" and source.endswith(".py"):
                self.sources.add(source)
        if is_class and (obj.__module__ == "__main__" or "<locals>" in obj.__qualname__):
            # cloudpickle would give such a class a new random identity in every process.
            members = {k: v for k, v in vars(obj).items() if not k.startswith(_DERIVED)}
            fields = getattr(obj, "model_fields", None)
            return str, (obj.__qualname__,), (obj.__bases__, members, fields)
        return super().reducer_override(obj)


def file_digest(path: str) -> str:
    try:
        with Path(path).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise DataError(f"cannot read {path}: {error.strerror}") from error


def code_digest(group: str, name: str) -> str:
    """Empty for what is built in."""
    installed = entry_points(group=group)
    code = registered()[group].get(name) or (name in installed.names and installed[name].load())
    if not code:
        return ""
    pickler = _Pickler(pickled := io.BytesIO())
    pickler.dump(code)
    sources = "".join(map(file_digest, sorted(pickler.sources)))
    return hashlib.sha256(pickled.getvalue() + sources.encode()).hexdigest()
