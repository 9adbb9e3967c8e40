"""The answer that a network is measured against: batch PCA of all its rows, or a given model."""

import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from grassroots.coordinator.metrics import Reference
from grassroots.core.arrays import Array
from grassroots.core.errors import DataError, SettingsError
from grassroots.core.model import Model
from grassroots.core.settings.experiment import Experiment
from grassroots.core.settings.generating import Generated
from grassroots.core.settings.reading import Reading
from grassroots.geometry.grassmann import Grassmann
from grassroots.learning.registry import make_learner
from grassroots.streams.opening import Part, blocks, is_feed, match_columns
from grassroots.streams.tables.columns import locate

# Beyond these, reading every row a second time would slow the run more than it is worth.
_AUTO_BYTES_MAX = 64 * 2**20
_AUTO_FEATURES_MAX = 256
_FEATURES_MAX = 5_000


def choose_reference(
    settings: Experiment,
    shares: Sequence[tuple[Any, Part | None]],
    origin: tuple[str, ...] | Generated,
    columns: Sequence[str],
) -> Reference | None:
    kind, reading = settings.reference, settings.only(Reading)
    subspace = bool(columns) and isinstance(make_learner(settings, columns).manifold, Grassmann)
    if kind == "none" or (kind == "auto" and not subspace):
        return None
    if not subspace:
        raise SettingsError("a reference needs files, and a method that learns a subspace")
    live = any(is_feed(spec, reading, part) for spec, part in shares)
    if kind == "auto" and isinstance(origin, Generated) and not settings.scaled:
        return _truth(settings, origin, len(shares))
    if kind == "auto":
        files = () if isinstance(origin, Generated) else origin
        # These settings ask for something else than the pooled components.
        if live or settings.robust or settings.half_life or settings.monitor:
            return None
        if sum(map(os.path.getsize, files)) > _AUTO_BYTES_MAX or len(columns) > _AUTO_FEATURES_MAX:
            return None
    if kind in ("auto", "pooled"):
        if live or len(columns) > _FEATURES_MAX:
            raise SettingsError(
                f"a pooled reference needs files of at most {_FEATURES_MAX} columns"
            )
        present: list[Array] = []
        basis = pooled_components(_rows(shares, reading, columns, present), settings)
        if not (np.transpose(present) @ np.array(present)).all():
            if kind == "auto":
                return None
            raise SettingsError("a pooled reference needs every two columns together in some file")
    else:
        model = Model.load(kind)
        basis = model.components.T[match_columns(model.feature_names, columns)]
        if basis.shape[1] < settings.components:
            raise SettingsError(f"the reference {kind} has only {basis.shape[1]} components")
    return lambda rows: basis


def _truth(settings: Experiment, data: Generated, agents: int) -> Reference:
    from grassroots.experiments.generated import true_subspace

    count = int(settings.components) or data.features
    return lambda rows: true_subspace(data, settings.seed, count, agents, max(rows - 1, 0))


def _rows(
    shares: Iterable[tuple[Any, Part | None]],
    reading: Reading,
    columns: Sequence[str],
    present: list[Array],
) -> Iterator[Array]:
    """With gaps in the columns that a file lacks. `present` is told which ones each has."""
    for spec, part in shares:
        with blocks(spec, reading, part) as source:
            order = np.array([-1 if at is None else at for at in locate(source.columns, columns)])
            present.append(order >= 0)
            for block in source:
                is_same = source.columns == columns
                yield block.rows if is_same else np.where(order < 0, np.nan, block.rows[:, order])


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
    if settings.scaled or (has_gaps and settings.center):
        spread = np.sqrt(np.maximum(squares / counts - means**2, 0))
        own = 1.0 if settings.scaled else np.outer(spread.diagonal(), spread.diagonal())
        spread = np.where(spread > 1e-12 * np.abs(shift[:, None] + means), spread, np.inf)
        matrix = matrix / (spread * spread.T) * own
    axes: Array = np.linalg.eigh(matrix).eigenvectors[:, ::-1]
    return axes
