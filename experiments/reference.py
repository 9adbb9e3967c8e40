"""The answer that a network is measured against: batch PCA of all its rows, the method's own
answer for them, or one that is given."""

import os
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from grassroots.coordinator.metrics import Reference
from grassroots.core.arrays import Array
from grassroots.core.columns import locate, match_columns
from grassroots.core.errors import DataError, SettingsError
from grassroots.core.files import read_archive
from grassroots.core.model import Model
from grassroots.core.settings.commands import Experiment
from grassroots.core.settings.generating import Generated
from grassroots.core.settings.reading import Reading
from grassroots.geometry.grassmann import Grassmann
from grassroots.geometry.manifold import Manifold
from grassroots.learning.covariance.markers import Screen
from grassroots.learning.learner import Learner
from grassroots.learning.registry import make_learner
from grassroots.streams.opening import Part, blocks, is_feed

# Beyond these, reading every row a second time would slow the run more than it is worth.
_AUTO_BYTES_MAX = 64 * 2**20
_AUTO_FEATURES_MAX = 256
# The pooled covariance is held whole: this is 200 MB.
_FEATURES_MAX = 5_000


class _NotPoolableError(SettingsError):
    """There is no answer for the pooled rows, which matters only if one was asked for."""


def choose_reference(
    settings: Experiment,
    shares: Sequence[tuple[Any, Part | None]],
    origin: tuple[str, ...] | Generated,
    columns: Sequence[str],
) -> Reference | None:
    kind = settings.reference
    if kind == "none" or (kind == "auto" and not columns):
        return None
    if not columns:
        raise SettingsError("a reference needs files, to name the columns")
    learner = make_learner(settings.learning, columns)
    is_pca = isinstance(learner.manifold, Grassmann) and learner.reference is None
    if kind not in ("auto", "pooled"):
        point = _given(settings, learner.manifold, columns)
    elif (
        kind == "auto" and is_pca and isinstance(origin, Generated) and not settings.learning.scaled
    ):
        return _truth(settings, origin, len(shares))
    elif kind == "auto" and not _suits_pooling(settings, origin, columns):
        return None
    else:
        try:
            point = _pooled(settings, learner, shares, columns)
        except _NotPoolableError:
            if kind == "auto":
                return None
            raise
    return lambda rows: point


def _truth(settings: Experiment, data: Generated, agents: int) -> Reference:
    from grassroots.experiments.generated import true_subspace

    count = int(settings.components) or data.features
    truth = partial(true_subspace, data, settings.seed, count, agents)
    if data.drift or data.jump_every:
        return lambda rows: truth(max(rows - 1, 0))
    basis = truth()
    return lambda rows: basis


def _suits_pooling(
    settings: Experiment, origin: tuple[str, ...] | Generated, columns: Sequence[str]
) -> bool:
    # These settings ask for something else than the answer for the pooled rows.
    if settings.robust or settings.half_life or settings.monitor:
        return False
    files = () if isinstance(origin, Generated) else filter(os.path.isfile, origin)
    return (
        sum(map(os.path.getsize, files)) <= _AUTO_BYTES_MAX and len(columns) <= _AUTO_FEATURES_MAX
    )


def _pooled(
    settings: Experiment,
    learner: Learner,
    shares: Sequence[tuple[Any, Part | None]],
    columns: Sequence[str],
) -> Array:
    reading = settings.only(Reading)
    if any(is_feed(spec, reading, part) for spec, part in shares) or len(columns) > _FEATURES_MAX:
        raise _NotPoolableError(
            f"a pooled reference needs files of at most {_FEATURES_MAX} columns"
        )
    present: list[Array] = []
    batches = rows_of(shares, reading, columns, present)
    if learner.reference:
        rows = np.concatenate([np.empty((0, len(columns))), *batches])
        return _fitted(learner.reference(rows), learner.manifold, f"{settings.method}'s reference")
    if not isinstance(learner.manifold, Grassmann):
        raise _NotPoolableError(
            f"{settings.method} has no answer of its own for the pooled rows: "
            "give an array or a .npy file as the reference"
        )
    basis = pooled_components(batches, settings)
    if not (np.transpose(present) @ np.array(present)).all():
        raise _NotPoolableError("a pooled reference needs every two columns together in some file")
    return basis


def _given(settings: Experiment, manifold: Manifold, columns: Sequence[str]) -> Array:
    if (file := settings.reference_file) is None:
        return _fitted(settings.reference, manifold, "the reference")
    name = f"the reference {file}"
    if file.lower().endswith(".npy"):
        try:
            return _fitted(np.lib.format.open_memmap(file, "r"), manifold, name)
        except (OSError, ValueError) as error:
            raise DataError(f"cannot read {name}: {error}") from None
    if "components" not in (arrays := read_archive(Path(file))) and "point" in arrays:
        return _fitted(arrays["point"], manifold, name)
    if not isinstance(manifold, Grassmann):
        raise SettingsError(f"{name} holds a subspace, and {settings.method} learns none")
    model = Model.load(file)
    basis: Array = model.components.T[match_columns(model.feature_names, columns)]
    if basis.shape[1] < settings.components:
        raise SettingsError(f"{name} has only {basis.shape[1]} components")
    return basis


def _fitted(given: Any, manifold: Manifold, name: str) -> Array:
    """The point of the manifold that an array stands for. A subspace may have any basis."""
    point, shape = np.asarray(given), manifold.shape
    if point.dtype.kind not in "fiu" or not np.isfinite(point).all():
        raise SettingsError(f"{name} must hold finite real numbers")
    point = np.array(point, float)
    if isinstance(manifold, Grassmann):
        point = point[:, None] if point.ndim == 1 else point
        if point.ndim != 2 or not shape[1] <= point.shape[1] <= len(point) == shape[0]:
            raise SettingsError(
                f"{name} has shape {point.shape}, not {shape}: "
                "give a row for each feature, and a column for each component"
            )
        if np.linalg.matrix_rank(point[:, : shape[1]]) < shape[1]:
            raise SettingsError(f"the columns of {name} are not independent")
        return np.asarray(np.linalg.qr(point).Q)
    if point.shape != shape:
        raise SettingsError(f"{name} has shape {point.shape}, and the method's points {shape}")
    if not manifold.contains(point):
        raise SettingsError(f"{name} is not on the method's manifold")
    return point


def rows_of(
    shares: Iterable[tuple[Any, Part | None]],
    reading: Reading,
    columns: Sequence[str],
    present: list[Array] | None = None,
) -> Iterator[Array]:
    """With gaps for markers and the columns that a file lacks. `present` is told which it has."""
    for spec, part in shares:
        with blocks(spec, reading, part) as source:
            order = np.array([-1 if at is None else at for at in locate(source.columns, columns)])
            if present is not None:
                present.append(order >= 0)
            screen = Screen(len(source.columns), forgets=False, holds=False)
            for rows in (screen.screen(block.rows) for block in source):
                is_same = source.columns == columns
                yield rows if is_same else np.where(order < 0, np.nan, rows[:, order])


def pooled_components(batches: Iterable[Array], settings: Experiment) -> Array:
    """The (n, n) principal axes, strongest first, using for each pair of columns the rows that
    have both."""
    shift: Array | None = None
    seen: Any = False
    counts: Any = 0.0
    sums: Any = 0.0
    squares: Any = 0.0
    products: Any = 0.0
    for rows in batches:
        known = ~np.isnan(rows)
        if shift is None or not np.all(seen):
            # Sums about a typical value keep their precision under a large offset.
            typical = np.nansum(rows, axis=0) / np.maximum(known.sum(axis=0), 1) * settings.center
            shift = typical if shift is None else np.where(seen, shift, typical)
            seen = seen | known.any(axis=0)
        rows = rows - shift
        if known.all():
            counts, sums = counts + len(rows), sums + rows.sum(axis=0)[:, None]
            squares = squares + np.einsum("ij,ij->j", rows, rows)[:, None]
        else:
            rows, mask = np.where(known, rows, 0), known.astype(float)
            counts, sums = counts + mask.T @ mask, sums + rows.T @ mask
            squares = squares + (rows * rows).T @ mask
        products = products + rows.T @ rows
    if shift is None:
        raise DataError("there are no rows")
    counts = np.maximum(counts, 1)
    means = sums / counts * settings.center
    matrix = products / counts - means * means.T
    has_gaps = np.ndim(counts) > 0
    if settings.learning.scaled or (has_gaps and settings.center):
        spread = np.sqrt(np.maximum(squares / counts - means**2, 0))
        own = 1.0 if settings.learning.scaled else np.outer(spread.diagonal(), spread.diagonal())
        spread = np.where(spread > 1e-12 * np.abs(shift[:, None] + means), spread, np.inf)
        matrix = matrix / (spread * spread.T) * own
    axes: Array = np.linalg.eigh(matrix).eigenvectors[:, ::-1]
    return axes
