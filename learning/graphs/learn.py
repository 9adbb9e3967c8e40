"""Learning a graph from rows, or from an agent's model."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from grassroots.core.arrays import Array
from grassroots.core.errors import DataError, SettingsError
from grassroots.core.model import Model
from grassroots.core.settings.graphing import FDR, Graphing
from grassroots.learning.graphs import from_model, selection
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
from grassroots.learning.graphs.laws import Gaussian, law_of
from grassroots.learning.graphs.naming import list_names
from grassroots.learning.graphs.preparation import Prepared, prepare_covariance, prepare_rows
from grassroots.learning.graphs.significance import pair_tests
from grassroots.learning.graphs.smooth import fit_factor, fit_riemannian
from grassroots.learning.rows import as_numbers

VARIABLES_MAX = 4000
LAPLACIAN_VARIABLES_MAX = 300
_SMOOTH_THRESHOLD = 0.01
# A column is all but determined by the others if they leave less than this of its variance.
_FREE_SHARE_MIN = 0.02
_LAPLACIANS = {"ngl": "NGL", "sgl": "SGL", "stgl": "StGL"}


def learn_graph(rows: Array, names: Sequence[str], settings: Graphing | None = None) -> Graph:
    """The graph of (n, p) rows, real or complex, with NaN for a gap."""
    settings = settings or Graphing()
    rows, names = as_numbers(rows), list(map(str, names))
    _check_names(names, settings)
    if rows.shape[1:] != (len(names),):
        raise DataError(f"rows of shape {rows.shape} are not a table of {len(names)} named columns")
    if settings.laplacian and np.iscomplexobj(rows):
        raise DataError("a Laplacian's edges are positive numbers, so it cannot fit complex rows")
    prepared = prepare_rows(rows, names, settings)
    copies = []
    if _merges_copies(settings):
        copies = copies_in_rows(rows, prepared.varies, selection.thinned(prepared.sample).rows)
    if copies:
        rows = merge(rows, copies)
        prepared = prepare_rows(rows, names, settings)
    _check_size(prepared.sample.size, settings)
    if settings.estimates_tails:
        settings = _with_estimated_tails(prepared, settings)
        # The spreads depend on the law.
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
    if settings.tails == "student" and settings.df == "auto":
        settings = settings.model_copy(update={"df": math.inf})
    if not settings.gaussian or settings.laplacian == "stgl":
        raise SettingsError(
            "a model has no rows to weigh by their law: for heavy tails, learn it with --robust"
        )
    if settings.assume_centered:
        raise SettingsError("a model has its own mean: assume-centered applies to rows")
    mean, covariance = model.mean[kept], from_model.covariance_of(model, kept)
    prepared = prepare_covariance(mean, covariance, model.rows, names, settings)
    copies, unknown = [], from_model.unknown_pairs(model, kept)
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
    shares = from_model.shares_of_rows(model, kept[prepared.varies])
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
    """`shares` is None for rows, and for a model those of `from_model.shares_of_rows`."""
    sample = prepared.sample
    law = law_of(settings)
    problem = Problem(sample, 0.0, law, calibrated=settings.scale or settings.penalty == "auto")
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
    plain = f"{'G' if law == Gaussian() else 'E'}G{'F' * (rank is not None)}M"
    graph = Graph(
        names=tuple(names),
        mean=mean,
        precision=precision,
        method=_LAPLACIANS[settings.laplacian] if settings.laplacian else plain,
        penalty=penalty,
        law=law,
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
        determined[prepared.varies] = fit.precision.diagonal().real > 1 / _FREE_SHARE_MIN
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


def _with_estimated_tails(prepared: Prepared, settings: Graphing) -> Graphing:
    """Estimate them from the distances under a pilot model, which is refitted once on the way."""
    sample = selection.thinned(prepared.sample)
    # The pilot ignores the columns' units, as the law does.
    sample = replace(sample, prices=np.ones(sample.size))
    solver = partial(fit_factor, settings.rank) if isinstance(settings.rank, int) else fit_full
    fit = None
    for _ in range(2):
        law = law_of(settings, prepared.df_min)
        pilot = Problem(sample, 2 * selection.first_guess(sample), law, ROUGH, calibrated=True)
        fit = solver(pilot, fit)
        found = selection.estimate_tails(settings.tails, pilot.expect(fit), prepared.df_min)
        settings = settings.model_copy(update=found)
    return settings


def _restore(prepared: Prepared, fit: Fit) -> tuple[Array, Array]:
    """Go back to the columns' own units. A constant column stands alone, with unit variance."""
    varies, spread = prepared.varies, prepared.spread
    if not math.isfinite(cholesky(fit.precision)[1]):
        raise DataError(SINGULAR)
    mean, precision = prepared.centre.copy(), np.eye(len(varies), dtype=prepared.centre.dtype)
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
            "a higher penalty or lighter tails make it easier"
        )
    return tuple(notes)
