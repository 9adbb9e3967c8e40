"""The `covariance` learner as a scikit-learn transformer."""

import json
import time
import warnings
from collections.abc import Iterator
from dataclasses import replace
from operator import attrgetter
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_array

from grassroots.core.arrays import Array
from grassroots.core.errors import DataError, SettingsError, StorageError
from grassroots.core.model import ERROR_DB, Model
from grassroots.core.settings.learning import Learning
from grassroots.estimators.validation import FLOATS, feature_names, validate
from grassroots.learning.covariance.learner import CovarianceLearner
from grassroots.learning.rows import check_rows
from grassroots.learning.seeded import align
from grassroots.monitoring.statistics import Subspace, t2_and_q

# Each step of rows costs a truncation, so it is as large as a few megabytes of copies allow.
_STEP_CELLS = 3 * 2**18
_STEP_ROWS_MIN = 256
# Half a megabyte of doubles, which a core's own cache holds.
_CACHED_CELLS = 2**16
# A bound on the error before the last pass over the rows, which itself gains 10 to 20 dB.
_TARGET_DB = -40
# In 32 bits, sums of such deviations do not overflow, and a mean of so many is rounded harmlessly.
_SINGLE_DEVIATION_MAX, _SINGLE_OFFSET_MAX = 1e15, 1e3
_LEARNING_PARAMETERS = ("n_components", "scale", "robust", "half_life", "rank", "seed")
_learning_values = attrgetter(*_LEARNING_PARAMETERS)


class StreamingPCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Principal components of a stream of rows, in memory that does not grow with it.

    It has the methods and attributes of `IncrementalPCA`. Batches may be of any size, from one
    row, and may hold NaN. The components are worked out when they are next asked for.

    Parameters
    ----------
    n_components : int, float or None
        How many components, or the share of variance to keep, such as 0.9. None keeps all.
    scale : bool
        Standardise the columns. Components and their variances are then in standard deviations.
    robust : bool
        Resist outliers and heavy tails.
    half_life : float, str or None
        Forget at this pace: a number of rows, or a duration such as "2h" between calls.
    rank : int or None
        How much of the covariance to keep. With the number of features, the result is exact.
    whiten : bool
        Make `transform` give coordinates of unit variance.
    seed : int
        Seeds the components' first signs. From then on each keeps its sign.
    batch_size : int or None
        The most rows that are worked on at a time. By default, about 4 MB of them.
    copy : bool
        Has no effect, since the input is never changed.
    """

    n_samples_seen_: int
    _learner: CovarianceLearner
    _started_with: tuple[Any, ...]
    _fitted_at_s: float
    # Holds the model until more rows come. Reading must not change the estimator's attributes.
    _cache: dict[str, Model]
    _noted: set[str]

    def __init__(
        self,
        n_components: float | None = None,
        scale: bool = False,
        robust: bool = False,
        half_life: float | str | None = None,
        *,
        rank: int | None = None,
        whiten: bool = False,
        seed: int = 0,
        batch_size: int | None = None,
        copy: bool = True,
    ) -> None:
        self.n_components = n_components
        self.scale = scale
        self.robust = robust
        self.half_life = half_life
        self.rank = rank
        self.whiten = whiten
        self.seed = seed
        self.batch_size = batch_size
        self.copy = copy

    def fit(self, X: Any, y: Any = None) -> Self:
        """Forget everything, and learn from the (m, n) rows.

        If truncation has left the components in doubt, it goes over the rows again.
        """
        if hasattr(self, "_learner"):
            del self._learner
        rows = self._learn(X)
        if self._learner.is_plain:
            self._learner.refine(
                lambda *asked: self._correlate(rows, *asked), 10 ** (_TARGET_DB / 20)
            )
            error_db = self.model_.extras.get(ERROR_DB, -np.inf)
            if error_db > _TARGET_DB:
                message = f"the components' error is only known to be below {error_db:.0f} dB"
                warnings.warn(
                    f"{message}: the last are hardly told apart from the next", stacklevel=2
                )
        return self

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Learn from more rows. A batch that is refused changes nothing."""
        self._learn(X)
        return self

    def _learn(self, X: Any) -> Any:
        first = not hasattr(self, "_learner")
        rows = validate(self, X, reset=first, sparse=True)
        step = self._step(rows)
        if first or rows.shape[0] > step or self._learner.settings.robust:
            check_rows(rows if isinstance(rows, np.ndarray) else rows.data)
        if first:
            self._start()
        self._check_unchanged()
        learner, start = self._learner, 0
        if isinstance(learner.settings.half_life, str):
            before_s, self._fitted_at_s = self._fitted_at_s, time.time()
            learner.elapse(self._fitted_at_s - before_s)
        while start < rows.shape[0]:
            # Alone, only the robust weights gain from small batches.
            end = start + (min(learner.batch_rows(), step) if learner.settings.robust else step)
            learner.adapt(_dense(rows[start:end]))
            start = end
        self.n_samples_seen_ += rows.shape[0]
        if "model" in self._cache:
            self._cache = {"before": self._cache["model"]}
        for note in learner.notes:
            if note not in self._noted:
                self._noted.add(note)
                warnings.warn(note, stacklevel=3)
        return rows

    def _step(self, rows: Any) -> int:
        size = self.batch_size
        if size is not None and not (isinstance(size, int | np.integer) and size >= 1):
            raise SettingsError(f"batch_size is a whole number from 1, or None, not {size!r}")
        return int(size or max(_STEP_CELLS // rows.shape[1], _STEP_ROWS_MIN))

    def _correlate(self, rows: Any, columns: Array, probes: Array) -> Array:
        """(k, n) probes times the correlation of all the rows, whose `columns` are known."""
        _, mean, variance = columns
        inverse = np.divide(1, np.sqrt(variance), out=np.zeros(len(mean)), where=variance > 0)
        # 32 bits are twice as quick, where they hold the rows exactly.
        is_moderate = max(np.sqrt(variance.max()), inverse.max()) < _SINGLE_DEVIATION_MAX
        is_moderate &= (np.abs(mean) * inverse).max() < _SINGLE_OFFSET_MAX
        kind = np.float32 if np.can_cast(rows.dtype, np.float32) and is_moderate else float
        origin, weights = mean.astype(kind), (probes * inverse).T.astype(kind)
        images = np.zeros(probes.shape)
        for part in _in_cache(rows):
            centred = part.astype(kind)
            centred -= origin
            images += (centred @ weights).T @ centred
        scaled: Array = images * inverse / rows.shape[0]
        return scaled

    def transform(self, X: Any) -> Array:
        """(m, p) coordinates. A NaN cell counts as the value that the rest of its row predicts."""
        model, rows = self.model_, validate(self, X, sparse=True)
        parts = [
            Subspace.of(model).score((part - model.mean) / model.scale).coordinates
            if check_rows(part)
            else model.transform(part)
            for part in _in_cache(rows)
        ]
        coordinates: Array = np.concatenate(parts) / self._units()
        return coordinates.astype(np.float32) if rows.dtype == np.float32 else coordinates

    def inverse_transform(self, X: Any) -> Array:
        """The (m, n) rows, in the features' own units, that have these coordinates."""
        model, coordinates = self.model_, check_array(X, dtype=FLOATS)
        if (width := coordinates.shape[1]) != self.n_components_:
            raise DataError(f"X has {width} columns for {self.n_components_} components")
        rows: Array = (coordinates * self._units()) @ (model.components * model.scale) + model.mean
        return rows.astype(coordinates.dtype, copy=False)

    def anomaly_scores(self, X: Any) -> tuple[Array, Array]:
        """Each row's Hotelling's T² within the components, and squared residual Q outside them."""
        model, rows = self.model_, validate(self, X, sparse=True)
        check_rows(rows if isinstance(rows, np.ndarray) else rows.data)
        t2, q = zip(*(t2_and_q(model, part) for part in _in_cache(rows)), strict=True)
        return np.concatenate(t2), np.concatenate(q)

    def get_covariance(self) -> Array:
        """(n, n), as probabilistic PCA has it: the components, and equal noise across them."""
        axes, noise = self.components_ * self.scale_, self.noise_variance_
        covariance: Array = axes.T * np.maximum(self.explained_variance_ - noise, 0) @ axes
        covariance.flat[:: len(covariance) + 1] += noise * self.scale_**2
        return covariance

    def get_precision(self) -> Array:
        """(n, n): the inverse of `get_covariance`."""
        units = np.outer(self.scale_, self.scale_)
        precision: Array = np.linalg.pinv(self.get_covariance() / units, hermitian=True) / units
        return precision

    def save(self, path: str | Path) -> None:
        """Write a model file, which `load` and `grassroots score` read."""
        model = self.model_
        self._check_unchanged()
        about = {
            "parameters": self.get_params(),
            "rows": self.n_samples_seen_,
            "named": hasattr(self, "feature_names_in_"),
        }
        text = np.array(json.dumps(about, default=np.generic.item))
        replace(model, extras={**model.extras, "estimator": text}).save(path)

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Read any model file, such as a network's. `partial_fit` goes on from it."""
        model = Model.load(path)
        try:
            about = json.loads(str(model.extras.get("estimator", "{}")))
            estimator = cls(**about.get("parameters") or _parameters_of(model))
        except (AttributeError, TypeError, ValueError) as error:
            raise StorageError(f"{path} holds damaged parameters: {error}") from error
        estimator.n_features_in_ = len(model.feature_names)
        if about.get("named", True):
            estimator.feature_names_in_ = np.array(model.feature_names, dtype=object)
        estimator._start()
        estimator._learner.start_from(model)
        estimator.n_samples_seen_ = about.get("rows", round(model.rows))
        estimator._cache = {"model": model}
        return estimator

    @property
    def model_(self) -> Model:
        """Everything that was learned. Its variances are over the rows, not the rows less one."""
        if not self.__sklearn_is_fitted__():
            raise NotFittedError("StreamingPCA has seen no rows: call fit or partial_fit first")
        if "model" not in self._cache:
            if (model := self._learner.model()) is None:
                raise NotFittedError("StreamingPCA has seen only rows that are wholly NaN")
            for note in model.extras.get("notes", ()):
                warnings.warn(str(note), stacklevel=3)
            if before := self._cache.pop("before", None):
                model = replace(model, components=align(model.components, before.components))
            self._cache["model"] = model
        return self._cache["model"]

    @property
    def components_(self) -> Array:
        return self.model_.components

    @property
    def n_components_(self) -> int:
        return len(self.components_)

    @property
    def explained_variance_(self) -> Array:
        return self.model_.explained_variance * self._unbiasing()

    @property
    def explained_variance_ratio_(self) -> Array:
        return self.model_.explained_variance_ratio

    @property
    def singular_values_(self) -> Array:
        return np.sqrt(self.model_.explained_variance * self.model_.rows)

    @property
    def mean_(self) -> Array:
        return self.model_.mean

    @property
    def var_(self) -> Array:
        return self.model_.variance

    @property
    def scale_(self) -> Array:
        return self.model_.scale

    @property
    def noise_variance_(self) -> float:
        """The mean variance along the directions that were left out."""
        p, n = self.components_.shape
        rest = (self.var_ / self.scale_**2).sum() - self.model_.explained_variance.sum()
        return float(max(rest, 0) / (n - p) * self._unbiasing()) if p < n else 0.0

    @property
    def _n_features_out(self) -> int:
        return self.n_components_

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_learner")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _start(self) -> None:
        self._started_with = _learning_values(self)
        values = {
            name: value.item() if isinstance(value, np.generic) else value
            for name, value in zip(_LEARNING_PARAMETERS, self._started_with, strict=True)
        }
        count = values.pop("n_components")
        values["components"] = self.n_features_in_ if count is None else count
        self._learner = CovarianceLearner(Learning.parse(values), feature_names(self), alone=True)
        self._cache, self._noted = {}, set()
        self._fitted_at_s = time.time()
        self.n_samples_seen_ = 0

    def _check_unchanged(self) -> None:
        """What was learned holds only under the parameters that it was learned with."""
        if _learning_values(self) == self._started_with:
            return
        for name, before in zip(_LEARNING_PARAMETERS, self._started_with, strict=True):
            if (now := getattr(self, name)) != before:
                raise SettingsError(
                    f"{name} has changed from {before} to {now} since the first rows: "
                    "set it back, or call fit to start again"
                )

    def _unbiasing(self) -> float:
        rows = self.model_.rows
        return rows / (rows - 1) if rows >= 2 else 1.0

    def _units(self) -> Array | float:
        if not self.whiten:
            return 1.0
        variances = self.explained_variance_
        return np.sqrt(np.where(variances > 0, variances, 1))


def _dense(rows: Any) -> Array:
    dense: Array = rows if isinstance(rows, np.ndarray) else rows.toarray()
    return dense


def _in_cache(rows: Any) -> Iterator[Array]:
    """Pieces whose temporary copies stay in the processor's cache."""
    step = max(_CACHED_CELLS // rows.shape[1], 32)
    return (_dense(rows[start : start + step]) for start in range(0, rows.shape[0], step))


def _parameters_of(model: Model) -> dict[str, Any]:
    """What a model that came from elsewhere shows of its settings."""
    return {
        "n_components": len(model.components),
        "scale": bool((model.scale != 1).any()),
        "robust": "robust.df" in model.extras,
    }
