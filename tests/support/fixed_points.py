"""The elliptical estimators as textbooks give them, sharing nothing with the product.

Real and complex laws are written out apart (Ollila, Tyler, Koivunen and Poor, 2012), and the K
law comes from integrating over its texture, with no Bessel function.
"""

import numpy as np
from scipy import stats
from scipy.special import logsumexp

LOG_TEXTURES = np.linspace(-30, 8, 400)


def texture_posterior(distances, size, shape, is_complex):
    """(n, textures): the log of the joint density of a white row and its log-texture."""
    textures = np.exp(LOG_TEXTURES)
    prior = stats.gamma(shape, scale=1 / shape).logpdf(textures) + LOG_TEXTURES
    if is_complex:
        return prior - size * np.log(np.pi * textures) - distances[:, None] / textures
    return prior - size / 2 * np.log(2 * np.pi * textures) - distances[:, None] / textures / 2


def weights(tails, shape, distances, size, is_complex):
    if tails == "gaussian":
        return np.ones(len(distances))
    if tails == "tyler":
        return size / distances
    if tails == "student":
        if is_complex:
            return (2 * size + shape) / (shape + 2 * distances)
        return (size + shape) / (shape + distances)
    if tails == "k":
        joint = texture_posterior(distances, size, shape, is_complex)
        return np.exp(logsumexp(joint - LOG_TEXTURES, axis=1) - logsumexp(joint, axis=1))
    power = size if is_complex else size / 2
    unit = size / stats.gengamma(power / shape, shape).mean()
    return size / power * shape * distances ** (shape - 1) / unit**shape


def fixed_point(rows, tails, shape, centered):
    """The centre and the scatter. Every step is halved, which light tails need."""
    (count, size), is_complex = rows.shape, np.iscomplexobj(rows)
    mean, scatter = rows.mean(axis=0) * (not centered), np.eye(size)
    by_median = tails in ("k", "tyler") or (tails == "generalised" and shape < 0.5)
    for _ in range(5000):
        residuals = rows - mean
        distances = np.sum(residuals.conj() * np.linalg.solve(scatter, residuals.T).T, axis=1).real
        if tails == "tyler":
            usual = (stats.gamma(size) if is_complex else stats.chi2(size)).median()
            distances *= usual / np.median(distances)
        found = weights(tails, shape, distances, size, is_complex)
        step = np.einsum("i,iq,il->ql", found, residuals, residuals.conj()) / count - scatter
        scatter = scatter + step / 2
        if not centered:
            pulls = distances**-0.5 if by_median else found
            mean = mean + np.average(residuals, axis=0, weights=pulls) / 2
        if np.abs(step).max() < 1e-8:
            return mean, scatter
    raise AssertionError("the oracle did not converge")
