"""A package's public names, each imported when it is first asked for."""

from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any


def lazy(package: str, modules: Mapping[str, str]) -> Callable[[str], Any]:
    """A `__getattr__` for `package`. `modules` gives each name's module, below `grassroots`."""

    def find(name: str) -> Any:
        if name not in modules:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        try:
            return getattr(import_module(f"grassroots.{modules[name]}"), name)
        except ModuleNotFoundError as error:
            if str(error.name).partition(".")[0] != "sklearn":
                raise
            message = f"{name} needs scikit-learn: pip install 'grassroots[sklearn]'"
            raise ModuleNotFoundError(message, name="sklearn") from None

    return find
