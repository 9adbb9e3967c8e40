"""Graph learning as a scikit-learn estimator."""

import warnings
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from grassroots.core.arrays import Array
from grassroots.core.errors import DataError
from grassroots.core.settings.graphing import Graphing
from grassroots.estimators.validation import feature_names, validate, validate_complex
from grassroots.learning.graphs.graph import Edge
from grassroots.learning.graphs.learn import learn_graph

if TYPE_CHECKING:
    import networkx as nx


class GraphicalModel(BaseEstimator):  # type: ignore[misc]
    """A sparse graph of conditional dependence, under an elliptical law. NaN is a gap.

    Parameters
    ----------
    penalty : float or "auto"
        λ, the price of `Σ |Θ_ql|`. It is half of the graphical lasso's `alpha`.
    df : float or "auto"
        Student's degrees of freedom. `math.inf` is Gaussian.
    rank : int, "auto" or None
        The rank of a factor model. None is full rank.
    scale : bool
        Standardise the columns before penalising. Results are in the columns' own units.
    tails : "student", "gaussian", "k", "generalised" or "tyler"
        The law of the rows.
    tail_shape : float or "auto"
        The shape ν of the K law, or the exponent of the generalised Gaussian.
    edges : int or None
        Choose the penalty that leaves this many edges.
    assume_centered : bool
        Take the mean to be zero.
    laplacian : "ngl", "sgl", "stgl" or None
        Fit a Laplacian model.
    clusters : int
        How many connected components "sgl" and "stgl" find.
    solver : "newton" or "riemannian"
        At full rank: exact zeros, or descent on the manifold of positive-definite matrices.
    fdr : float or None
        The false-discovery rate of `edges_` and `graph_`. None is 0.2, unless a `penalty`,
        `edges`, `rank`, `laplacian` or `threshold` is given: then the edges are not tested.
    threshold : float or None
        Weaker partial correlations are left out of `edges_` and `graph_`.

    Attributes
    ----------
    precision_, covariance_, partial_correlation_ : (p, p) arrays
        Under Student's law and Tyler's `covariance_` is the scatter matrix.
    location_ : (p,) array
    edges_ : list of (source, target, partial_correlation), strongest first
    graph_ : networkx.Graph
    p_values_, q_values_ : (p, p) arrays, or None if the edges were not tested
    penalty_, df_, tail_shape_, rank_, fdr_, threshold_ : the values that were used
    converged_ : bool
    n_iter_ : int
    """

    def __init__(
        self,
        penalty: float | str = "auto",
        df: float | str = "auto",
        rank: int | str | None = None,
        scale: bool = True,
        *,
        tails: str = "student",
        tail_shape: float | str = "auto",
        edges: int | None = None,
        assume_centered: bool = False,
        laplacian: str | None = None,
        clusters: int = 1,
        solver: str = "newton",
        fdr: float | None = None,
        threshold: float | None = None,
    ) -> None:
        self.penalty = penalty
        self.df = df
        self.rank = rank
        self.scale = scale
        self.tails = tails
        self.tail_shape = tail_shape
        self.edges = edges
        self.assume_centered = assume_centered
        self.laplacian = laplacian
        self.clusters = clusters
        self.solver = solver
        self.fdr = fdr
        self.threshold = threshold

    def fit(self, X: Any, y: Any = None) -> Self:
        settings = Graphing.parse({name: getattr(self, name) for name in Graphing.model_fields})
        # A fit that fails must not leave the old graph under the new columns' names.
        for name in [name for name in vars(self) if name.endswith("_") or name == "_graph"]:
            delattr(self, name)
        rows = self._rows(X, reset=True, rows_min=2)
        graph = self._graph = learn_graph(rows, feature_names(self), settings)
        self.location_, self.precision_ = graph.mean, graph.precision
        self.covariance_ = graph.covariance()
        self.penalty_, self.df_, self.rank_ = graph.penalty, graph.df, graph.rank
        self.tail_shape_, self.fdr_, self.threshold_ = graph.tail_shape, graph.fdr, graph.threshold
        self.p_values_, self.q_values_ = graph.p_values, graph.q_values
        self.converged_, self.n_iter_ = graph.converged, graph.iterations
        for note in graph.notes:
            warnings.warn(note, UserWarning if graph.converged else ConvergenceWarning, 2)
        return self

    def score(self, X: Any, y: Any = None) -> float:
        """The mean log-likelihood of the rows."""
        return float(np.mean(self.score_samples(X)))

    def score_samples(self, X: Any) -> Array:
        """The log-likelihood of each row's observed cells."""
        check_is_fitted(self)
        return self._graph.log_likelihoods(self._rows(X))

    def _rows(self, X: Any, reset: bool = False, rows_min: int = 1) -> Any:
        if isinstance(X, np.ndarray) and X.dtype.kind == "c":
            # scikit-learn requires of every estimator this refusal, in these opening words.
            raise DataError("Complex data not supported: use ComplexGraphicalModel")
        return validate(self, X, reset=reset, rows_min=rows_min)

    @property
    def partial_correlation_(self) -> Array:
        check_is_fitted(self)
        return self._graph.partial_correlations()

    @property
    def edges_(self) -> list[Edge]:
        check_is_fitted(self)
        return self._graph.edges

    @property
    def graph_(self) -> "nx.Graph[str]":
        check_is_fitted(self)
        return self._graph.network

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_graph")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class ComplexGraphicalModel(GraphicalModel):
    """`GraphicalModel` for circular complex rows, with Hermitian matrices and complex edges."""

    def _rows(self, X: Any, reset: bool = False, rows_min: int = 1) -> Any:
        return validate_complex(self, X, reset=reset, rows_min=rows_min)
