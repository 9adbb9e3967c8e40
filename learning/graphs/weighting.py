"""Weights for Benjamini and Hochberg's procedure, so that it looks hardest where edges are likely.

In many graphs most edges have one sign, and two columns with neighbours in common are often
neighbours themselves. How far either holds here is learned from the scores, as a logistic prior in
a mixture of null and shifted normals. A pair's weight is the prior odds of an edge of its sign,
learned on other pairs, so that a chance score cannot vouch for itself.
"""

import numpy as np

from grassroots.core.arrays import Array
from grassroots.learning.graphs.graph import partial_correlations

# Fewer pairs say too little about one another.
_PAIRS_MIN = 100
_FOLDS = 5
_TURNS = 15
# Where edges are likeliest, a neighbour that the test missed also raises the null scores most.
_ODDS_MAX = 1.0
# Of the mean odds, so that a strong edge of an unusual kind is still found.
_ODDS_MIN = 0.02
# The mean scores of edges.
_SHIFTS = np.array([2, 3, 4.5, 7])
# The prior's coefficients are for a constant, the sign, and the sign times the closeness.
_START = np.array([-3.0, 0, 0])
_RIDGES = np.array([0.05, 1, 1])
# Pairs are counted on a grid, so that millions of them take no longer to fit than hundreds.
_SCORES = np.linspace(-10, 10, 201)
_LEVELS = 41
_SIGNS = np.array([1, -1])


def pair_weights(scores: Array, precision: Array, tested: Array) -> Array:
    """(p, p): what each two-sided p-value is divided by. Over the null pairs they sum to about
    the number of `tested` pairs, as plain weights of 1 would if no pair had an edge."""
    weights, pairs = np.ones(scores.shape), np.triu(tested, 1)
    found = scores[pairs]
    if len(found) < _PAIRS_MIN:
        return weights
    grid, levels = _closeness(precision, pairs)
    features = np.stack(np.broadcast_arrays(1, _SIGNS[:, None], np.outer(_SIGNS, grid)), axis=-1)
    folds = np.random.default_rng(0).permutation(len(found)) % _FOLDS
    shape = (_FOLDS, _LEVELS, len(_SCORES))
    cells = np.ravel_multi_index((folds, levels, _nearest(_SCORES, found)), shape)
    counts = np.bincount(cells, minlength=np.prod(shape)).reshape(shape)
    odds = np.stack([_odds(counts.sum(axis=0) - own, features) for own in counts], axis=1)
    shares = counts.sum(axis=2) / len(found)
    odds = np.minimum(odds, _ODDS_MAX)
    odds = np.maximum(odds, _ODDS_MIN * (shares * odds).sum() / 2)
    either = odds.sum(axis=0)
    odds *= 2 / (shares * either / (1 + either)).sum()
    weights[pairs] = weights.T[pairs] = odds[(found < 0).astype(int), folds, levels]
    return weights


def _closeness(precision: Array, pairs: Array) -> tuple[Array, Array]:
    """A grid, and each pair's place on it: the signed root of its two-step paths in the fit."""
    links = partial_correlations(precision).astype(np.float32)
    np.fill_diagonal(links, 0)
    paths = (links @ links)[pairs].astype(float)
    if not paths.any():
        return np.zeros(_LEVELS), np.zeros(len(paths), int)
    closeness = np.sign(paths) * np.sqrt(np.abs(paths) / np.abs(paths).mean())
    grid = np.linspace(-1, 1, _LEVELS) * np.abs(closeness).max()
    return grid, _nearest(grid, closeness)


def _nearest(grid: Array, values: Array) -> Array:
    places: Array = np.searchsorted((grid[1:] + grid[:-1]) / 2, values)
    return places


def _odds(counts: Array, features: Array) -> Array:
    """(2, levels): the odds of a positive and of a negative edge, by expectation-maximisation."""
    ratios = np.exp(np.outer(_SIGNS, _SCORES)[..., None] * _SHIFTS - _SHIFTS**2 / 2)
    mixture, slopes, totals = np.full(len(_SHIFTS), 1 / len(_SHIFTS)), _START, counts.sum(axis=1)
    for _ in range(_TURNS):
        odds = np.exp(features @ slopes)
        evidence = counts / (1 + odds.T @ (ratios @ mixture))
        edges = odds[..., None] * (evidence @ ratios) * mixture
        mixture = edges.sum(axis=(0, 1)) + 1
        mixture /= mixture.sum()
        # One step of Newton's method on the multinomial regression.
        priors = odds / (1 + odds.sum(axis=0))
        gradient = np.einsum("sl,slk->k", edges.sum(axis=2) - totals * priors, features)
        means = np.einsum("sl,slk->lk", priors, features)
        curvature = np.einsum("sl,slj,slk->jk", totals * priors, features, features)
        curvature += np.diag(_RIDGES) - means.T * totals @ means
        step = np.linalg.solve(curvature, gradient - _RIDGES * (slopes - _START))
        slopes = slopes + step / max(1, np.abs(features @ step).max() / 5, np.abs(step).max())
    learned: Array = np.exp(features @ slopes)
    return learned
