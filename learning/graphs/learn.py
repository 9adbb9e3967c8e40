"""Learning a graph from rows, or from an agent's model."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from grassroots.core.arrays import Array
from grassroots.core.errors import DataError, SettingsError
from grassroots.core.model import UNKNOWN, Model
from grassroots.core.settings.graphing import FDR, Graphing
from grassroots.learning.covariance.pairwise import SHARE
from grassroots.learning.graphs import selection
from grassroots.learning.graphs.copies import (
    Copy,
    attach,
    copies_in_moments,
    copies_in_rows,
    merge,
)
from grassroots.learning.graphs.definite import cholesky
from grassroots.learning.graphs.fit import ROUGH, Fit, Problem, Solver
from grassroots.learning.graphs.full import fit_full
from grassroots.learning.graphs.graph import Graph
from grassroots.learning.graphs.information import shared_rows
from grassroots.learning.graphs.laplacian import fit_laplacian
from grassroots.learning.graphs.lasso import SINGULAR
from grassroots.learning.graphs.preparation import (
    PILOT_DF,
    Prepared,
    list_names,
    prepare_covariance,
    prepare_rows,
)
from grassroots.learning.graphs.significance import pair_tests
from grassroots.learning.graphs.smooth import fit_factor, fit_riemannian
from grassroots.learning.rows import unmask

VARIABLES_MAX = 4000
LAPLACIAN_VARIABLES_MAX = 300
_SMOOTH_THRESHOLD = 0.01
# Of the mean share of variance that a truncated model leaves unexplained.
_NOISE_SHARE_MIN = 0.5
# A column is all but determined by the others if they leave less than this of its variance.
_FREE_SHARE_MIN = 0.02
_LAPLACIANS = {"ngl": "NGL", "sgl": "SGL", "stgl": "StGL"}


def learn_graph(rows: Array, names: Sequence[str], settings: Graphing | None = None) -> Graph:
    """The graph of (n, p) rows, with NaN for a gap."""
    settings = settings or Graphing()
    rows, names = np.asarray(unmask(rows), dtype=float), list(map(str, names))
    _check_names(names, settings)
    if rows.shape[1:] != (len(names),):
        raise DataError(f"rows of shape {rows.shape} are not a table of {len(names)} named columns")
    prepared = prepare_rows(rows, names, settings)
    copies = []
    if _merges_copies(settings):
        copies = copies_in_rows(rows, prepared.varies, selection.thinned(prepared.sample).rows)
    if copies:
        rows = merge(rows, copies)
        prepared = prepare_rows(rows, names, settings)
    _check_size(prepared.sample.size, settings)
    if settings.df == "auto":
        settings = settings.model_copy(update={"df": _estimate_df(prepared, settings)})
        # The spreads depend on ν.
        prepared = prepare_rows(rows, names, settings)
    unknown = np.zeros((len(names), len(names)), bool)
    if prepared.sample.gaps:
        unknown[np.ix_(prepared.varies, prepared.varies)] = shared_rows(prepared.sample) == 0
    return _learn(prepared, copies, unknown, names, settings, shares=None)


def graph_of_model(
    model: Model, settings: Graphing | None = None, columns: Sequence[int] | None = None
) -> Graph:
    """The graph of all the rows behind `model`, or of some `columns`, from its covariance alone."""
    settings = settings or Graphing()
    kept = np.arange(len(model.mean)) if columns is None else np.array(columns, dtype=int)
    names = [model.feature_names[column] for column in kept]
    _check_names(names, settings)
    if settings.df not in ("auto", math.inf) or settings.laplacian == "stgl":
        raise SettingsError(
            "a model has no rows to weigh by Student's law: for heavy tails, learn it with --robust"
        )
    if settings.assume_centered:
        raise SettingsError("a model has its own mean: assume-centered applies to rows")
    mean, covariance = model.mean[kept], _covariance(model, kept)
    prepared = prepare_covariance(mean, covariance, model.rows, names, settings)
    copies, unknown = [], _unknown(model, kept)
    if _merges_copies(settings):
        copies = copies_in_moments(mean, covariance, model.rows, prepared.varies, unknown)
    if repeats := [copy.column for copy in copies]:
        covariance[repeats, repeats] = 0
        prepared = prepare_covariance(mean, covariance, model.rows, names, settings)
    size, held = model.factor.shape
    notes: tuple[str, ...] = ()
    if held < size:
        if isinstance(settings.rank, int) and settings.rank > held:
            raise SettingsError(f"the model holds only rank {held}, not {settings.rank}")
        if settings.fdr is not None:
            raise SettingsError(
                f"the model holds only rank {held} of the covariance of {size} columns, which is "
                f"too little to test edges at an fdr: give the rows, or learn with --rank {size}"
            )
        if settings.rank is None and not settings.laplacian:
            settings = settings.model_copy(update={"rank": min(held, prepared.sample.size)})
        kind = "the graph rests on that" if settings.laplacian else "this is a factor model's graph"
        notes = (f"the model holds only rank {held} of the covariance of {size} columns: {kind}",)
    if "robust.df" in model.extras:
        notes += ("the model was learned with --robust: this is its heavy-tailed graph",)
    _check_size(prepared.sample.size, settings)
    shares = _shares(model, kept[prepared.varies])
    graph = _learn(prepared, copies, unknown, names, settings, shares)
    notes += graph.notes
    if graph.fdr is not None:
        notes += (
            "from a model, the false-discovery rate assumes independent rows and light tails "
            "(or --robust): otherwise it can be far higher, so give the rows if you can",
        )
    return replace(graph, notes=notes)


def _merges_copies(settings: Graphing) -> bool:
    """A given penalty, a zero mean and a Laplacian each ask for one model of all the columns."""
    return settings.penalty == "auto" and not settings.assume_centered and not settings.laplacian


def _covariance(model: Model, kept: Array) -> Array:
    """The covariance of the `kept` columns.

    A truncated factor can claim all of a column's variance, or more, merely by its own error.
    Such columns would seem to determine each other, so each is left some noise of its own.
    """
    factor = model.factor
    if factor.shape[1] < len(factor) and (varies := model.variance > 0).any():
        shares = (factor[varies] ** 2).sum(axis=1) / model.variance[varies]
        share_max = 1 - _NOISE_SHARE_MIN * np.maximum(1 - shares, 0.01).mean()
        factor = factor.copy()
        factor[varies] *= np.sqrt(share_max / np.maximum(shares, share_max))[:, None]
    return replace(model, factor=factor[kept], variance=model.variance[kept]).covariance()


def _unknown(model: Model, kept: Array) -> Array:
    """The pairs of `kept` columns whose covariance is only a guess."""
    shape = (len(model.mean),) * 2
    marked = model.extras.get(UNKNOWN, np.zeros(shape, bool))
    if marked.shape != shape or marked.dtype != bool:
        raise DataError(f"the model's gaps.unknown is not a boolean array of shape {shape}")
    unknown: Array = (marked | marked.T)[np.ix_(kept, kept)]
    np.fill_diagonal(unknown, False)
    return unknown


def _shares(model: Model, kept: Array) -> Array:
    """For each pair of `kept` columns, the share of the rows that held both."""
    size = len(model.mean)
    for name, shape in [("rare.pairs", (4, size, size)), ("rare.coverage", (size,))]:
        if (held := model.extras.get(name)) is None:
            continue
        if held.shape != shape or held.dtype.kind != "f" or not np.isfinite(held).all():
            raise DataError(
                f"the model's {name} is not an array of finite numbers of shape {shape}"
            )
        # Without the pairs' own shares, the columns' gaps are taken to be independent.
        shares = held[SHARE] if held.ndim == 3 else np.outer(held, held) + np.diag(held - held**2)
        return np.asarray(np.minimum(shares, shares.T)[np.ix_(kept, kept)].clip(0, 1), dtype=float)
    return np.broadcast_to(1.0, (len(kept), len(kept)))


def _check_names(names: Sequence[str], settings: Graphing) -> None:
    limit = LAPLACIAN_VARIABLES_MAX if settings.laplacian else VARIABLES_MAX
    if len(names) > limit:
        kind = "a Laplacian model" if settings.laplacian else "a graph"
        raise DataError(f"{kind} takes at most {limit:,} columns, and there are {len(names):,}")
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise DataError(f"more than one column is named {repeated[0]}")


def _learn(
    prepared: Prepared,
    copies: Sequence[Copy],
    unknown: Array,
    names: Sequence[str],
    settings: Graphing,
    shares: Array | None,
) -> Graph:
    """`shares` is None for rows, and for a model those of `_shares`."""
    sample = prepared.sample
    df = math.inf if settings.df == "auto" else settings.df
    problem = Problem(sample, 0.0, df, calibrated=settings.scale or settings.penalty == "auto")
    if (unseen := unknown[np.ix_(prepared.varies, prepared.varies)]).any():
        problem = replace(problem, unknown=unseen)
    rank = selection.estimate_rank(problem) if settings.rank == "auto" else settings.rank
    solver = _solver(settings, rank)
    smooth = rank is not None or settings.solver == "riemannian"
    threshold = _SMOOTH_THRESHOLD * smooth if settings.threshold is None else settings.threshold
    fdr, tests, weights = settings.fdr, None, None
    if fdr is None and settings.threshold is None and _keeps_noise(settings, rank):
        fdr = FDR
    penalty, fit = _fit(solver, problem, settings, threshold, shares, tested=fdr is not None)
    if fdr is not None:
        tuned = _keeps_noise(settings, rank) and not smooth
        values, weighed = pair_tests(problem, fit, tuned, shares)
        tests, weights = _place(values, prepared.varies, copies, unknown), np.ones(unknown.shape)
        weights[np.ix_(prepared.varies, prepared.varies)] = weighed
    mean, precision = _restore(prepared, fit)
    attach(mean, precision, copies)
    plain = f"{'G' if problem.df == math.inf else 'E'}G{'F' * (rank is not None)}M"
    graph = Graph(
        names=tuple(names),
        mean=mean,
        precision=precision,
        method=_LAPLACIANS[settings.laplacian] if settings.laplacian else plain,
        penalty=penalty,
        df=problem.df,
        rank=rank,
        rows=sample.count,
        threshold=threshold,
        edges_max=settings.edges,
        iterations=fit.iterations,
        converged=fit.converged,
        notes=(),
        unknown=unknown,
        fdr=fdr,
        p_values=tests,
        weights=weights,
        copies=tuple(copies),
    )
    determined = np.zeros(len(names), bool)
    if _keeps_noise(settings, rank) and sample.count > sample.size:
        determined[prepared.varies] = fit.precision.diagonal() > 1 / _FREE_SHARE_MIN
    return replace(graph, notes=_notes(graph, prepared.varies, determined))


def _fit(
    solver: Solver,
    problem: Problem,
    settings: Graphing,
    threshold: float,
    shares: Array | None,
    tested: bool,
) -> tuple[float, Fit]:
    if settings.penalty != "auto":
        penalty = settings.penalty
    elif settings.laplacian == "stgl" or problem.sample.size == 1:
        penalty = 0.0
    elif settings.edges is not None:
        return selection.by_edges(solver, problem, threshold, settings.edges)
    elif shares is None:
        penalty = selection.cross_validate(solver, problem)
    else:
        penalty = selection.by_criterion(solver, problem, threshold)
        if tested:
            # The criterion guards against false edges, as the test does, and at far higher cost.
            usual = 2 * selection.first_guess(problem.sample)
            # Gaps make the correlations contradict one another, which it mistakes for structure.
            excess = 1 / np.median(shares[shares > 0]) - 1 if shares.any() else 0
            penalty = max(min(penalty, usual), usual * math.sqrt(excess))
    return penalty, solver(replace(problem, penalty=penalty), None)


def _keeps_noise(settings: Graphing, rank: int | None) -> bool:
    """A lasso tuned by its likelihood keeps many edges that noise alone could have made."""
    tuned = settings.penalty == "auto" and settings.edges is None
    return tuned and rank is None and not settings.laplacian


def _check_size(size: int, settings: Graphing) -> None:
    if isinstance(settings.rank, int) and settings.rank > size:
        raise DataError(f"rank {settings.rank} is too high for {size} feature(s) that differ")
    needed = 2 * settings.clusters if settings.laplacian == "stgl" else settings.clusters + 1
    if settings.laplacian and size < needed:
        raise DataError(
            f"{settings.laplacian} needs {needed} columns for {settings.clusters} cluster(s), "
            f"and there are {size} feature(s) that vary"
        )


def _solver(settings: Graphing, rank: int | None) -> Solver:
    if settings.laplacian:
        return partial(fit_laplacian, settings.laplacian, settings.clusters)
    if rank is not None:
        return partial(fit_factor, rank)
    return fit_full if settings.solver == "newton" else fit_riemannian


def _estimate_df(prepared: Prepared, settings: Graphing) -> float:
    """Estimate ν from the distances under a pilot model, which is refitted once on the way."""
    if prepared.df_min == math.inf:
        return math.inf
    sample = selection.thinned(prepared.sample)
    # The pilot ignores the columns' units, as ν does.
    sample = replace(sample, prices=np.ones(sample.size))
    solver = partial(fit_factor, settings.rank) if isinstance(settings.rank, int) else fit_full
    df, fit = max(PILOT_DF, prepared.df_min), None
    for _ in range(2):
        pilot = Problem(sample, 2 * selection.first_guess(sample), df, ROUGH, calibrated=True)
        fit = solver(pilot, fit)
        df = selection.estimate_df(pilot.expect(fit), prepared.df_min)
    return df


def _restore(prepared: Prepared, fit: Fit) -> tuple[Array, Array]:
    """Go back to the columns' own units. A constant column stands alone, with unit variance."""
    varies, spread = prepared.varies, prepared.spread
    if not math.isfinite(cholesky(fit.precision)[1]):
        raise DataError(SINGULAR)
    mean, precision = prepared.centre.copy(), np.eye(len(varies))
    mean[varies] += fit.mean * spread[varies]
    precision[np.outer(varies, varies)] = fit.precision.ravel()
    return mean, precision / np.outer(spread, spread)


def _place(tests: Array, varies: Array, copies: Sequence[Copy], unknown: Array) -> Array:
    """The p-values among all the columns, with NaN where there was no test."""
    placed = np.full(unknown.shape, np.nan)
    placed[np.ix_(varies, varies)] = tests
    for column, original, *_ in copies:
        placed[column, original] = placed[original, column] = 0
    placed[unknown] = np.nan
    np.fill_diagonal(placed, np.nan)
    return placed


def _notes(graph: Graph, varies: Array, determined: Array) -> tuple[str, ...]:
    notes, names, constant = [], graph.names, ~varies
    constant[[copy.column for copy in graph.copies]] = False
    if constant.any():
        notes.append(f"constant or empty, so without edges: {list_names(names, constant)}")
    if pairs := [f"{names[copy.column]} (of {names[copy.original]})" for copy in graph.copies]:
        notes.append(f"copies, so with one edge each: {list_names(pairs, np.ones(len(pairs)))}")
    if count := graph.unknown_pairs:
        notes.append(
            f"never seen together in a row, so without an edge: {count:,} "
            f"pair{'s' * (count != 1)} of columns"
        )
    if determined.any():
        notes.append(
            f"the other columns all but determine {list_names(names, determined)}, which can "
            "hide edges: exclude any column that is computed from others, such as a total"
        )
    if graph.edges_max is not None and len(graph.edges) < graph.edges_max:
        notes.append(f"only {len(graph.edges)} of the {graph.edges_max} edges could be found")
    if not graph.converged:
        notes.append(
            f"the fit had not converged after {graph.iterations} iterations: "
            "a higher penalty or df makes it easier"
        )
    return tuple(notes)
