"""The scikit-learn interface. Each estimator is imported when it is first asked for."""

from typing import TYPE_CHECKING

from grassroots.core.exports import lazy

if TYPE_CHECKING:
    from grassroots.estimators.graphical_model import GraphicalModel
    from grassroots.estimators.streaming_pca import StreamingPCA

__all__ = ["GraphicalModel", "StreamingPCA"]
_MODULES = {
    "GraphicalModel": "estimators.graphical_model",
    "StreamingPCA": "estimators.streaming_pca",
}
__getattr__ = lazy(__name__, _MODULES)
