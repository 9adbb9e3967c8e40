"""The scikit-learn interface. Each estimator is imported when it is first asked for."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from grassroots.estimators.graphical_model import GraphicalModel
    from grassroots.estimators.streaming_pca import StreamingPCA

__all__ = ["GraphicalModel", "StreamingPCA"]
_MODULES = {"GraphicalModel": "graphical_model", "StreamingPCA": "streaming_pca"}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    try:
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
    except ModuleNotFoundError as error:
        if str(error.name).partition(".")[0] != "sklearn":
            raise
        message = f"{name} needs scikit-learn: pip install 'grassroots[sklearn]'"
        raise ModuleNotFoundError(message, name="sklearn") from None


def __dir__() -> list[str]:
    return __all__
