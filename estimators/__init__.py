"""The scikit-learn interface. Each estimator is imported when it is first asked for."""

from typing import TYPE_CHECKING

from grassroots.core.exports import lazy

if TYPE_CHECKING:
    from grassroots.estimators.graphical_model import ComplexGraphicalModel, GraphicalModel
    from grassroots.estimators.streaming_pca import StreamingPCA

__all__ = ["ComplexGraphicalModel", "GraphicalModel", "StreamingPCA"]
_MODULES = {
    "ComplexGraphicalModel": "estimators.graphical_model",
    "GraphicalModel": "estimators.graphical_model",
    "StreamingPCA": "estimators.streaming_pca",
}
__getattr__ = lazy(__name__, _MODULES)
