"""How many independent Gaussian rows the data on each pair of columns are worth.

A test of a pair rests on the sum of the products of its two residuals. Gaps shorten that sum,
while heavy tails and rows that resemble their neighbours make it vary more.
"""

import math

import numpy as np
from scipy import fft

from grassroots.core.arrays import Array, adjoint, squared
from grassroots.learning.graphs.definite import gram
from grassroots.learning.graphs.likelihood import Expectation, Sample

_LAGS_MAX = 5000
_BLOCK_CELLS = 2**22
_REAL_FOURIER = fft.rfft, fft.irfft, np.float32
_COMPLEX_FOURIER = fft.fft, fft.ifft, np.complex64


def shared_rows(sample: Sample) -> Array:
    """(p, p): how many rows hold both columns."""
    if not sample.gaps:
        return np.full((sample.size, sample.size), sample.count)
    present = (~np.isnan(sample.rows)).astype(float)
    shared: Array = present.T @ present
    return shared


def effective_rows(expectation: Expectation, precision: Array) -> Array:
    """(p, p), for the rows of `expectation` under the fit that has this `precision`."""
    sample = expectation.sample
    residuals = expectation.weighted(expectation.shift()) @ precision.conj()
    if sample.gaps:
        residuals[np.isnan(sample.rows)] = 0
    residuals /= np.maximum(np.linalg.norm(residuals, axis=0), 1e-300)
    shared = shared_rows(sample)
    weighing = max(1, expectation.law.inflation(expectation.distances, sample.sizes))
    inflation = np.maximum(_tails(residuals, shared, sample.parts), weighing) * _memory(residuals)
    if np.iscomplexobj(residuals):
        # Columns that favour a phase, as real ones do, put all of their products' variance on it.
        improper = np.abs((residuals**2).sum(axis=0))
        inflation *= 1 + np.outer(improper, improper)
    counts: Array = shared / inflation
    return counts


def pairwise_rows(count: float, shares: Array, scatter: Array, precision: Array) -> Array:
    """(p, p), if each correlation comes from its own `shares` of the `count` rows.

    Correlations from the same rows err together, and their errors largely cancel in a partial
    correlation. Those from different rows do not, so each adds its own, times the slopes on it.
    """
    variances = scatter.diagonal()
    squares = scatter**2 / np.outer(variances, variances)
    errors = (1 - squares) ** 2 * np.where(shares > 0, 1 / np.maximum(shares, 1 / count) - 1, 0)
    slopes = precision / precision.diagonal()[:, None]
    # A penalised fit overstates the variance of its residuals, and its own rows understate it.
    residual = (2 / precision.diagonal() + np.vecdot(slopes @ scatter, slopes)) / 3
    gains = slopes**2 * variances / residual[:, None]
    counts: Array = count / (1 + gains @ errors @ gains.T)
    return np.minimum(counts, count * shares)


def _tails(residuals: Array, shared: Array, parts: int) -> Array:
    """(p, p): each pair's fourth moment over a Gaussian's, or the mean one if noise explains it."""
    squares, own = squared(residuals), np.maximum(shared.diagonal(), 1)
    shared = np.maximum(shared, 1)
    scale = np.outer(own, own) / shared
    correlations = squared(gram(residuals)) * scale / shared
    ratios = squares.T @ squares * scale / (1 + 2 / parts * np.minimum(correlations, 1))
    np.fill_diagonal(ratios, 1)
    # One pair of spiky columns must not cast doubt on all the others.
    usual = np.minimum(ratios, 3 * np.median(ratios)).mean()
    # A Gaussian pair's ratio has a variance of at most 8/n.
    tails: Array = np.maximum(ratios - 2 * np.sqrt(8 / shared), usual)
    return tails


def _memory(residuals: Array) -> Array:
    """(p, p): Bartlett's factor, `1 + 2 Σ_k ρ_q(k) ρ_l(k)`, for columns of unit length."""
    count, size = residuals.shape
    lags = min(_LAGS_MAX, count // 4)
    length, width = fft.next_fast_len(count + lags, real=True), max(1, _BLOCK_CELLS // count)
    forth, back, single = _COMPLEX_FOURIER if np.iscomplexobj(residuals) else _REAL_FOURIER
    blocks = []
    for start in range(0, size, width):
        spectra = forth(residuals[:, start : start + width].T.astype(single), length)
        blocks.append(back(np.abs(spectra) ** 2, length)[:, 1 : lags + 1].astype(residuals.dtype))
    autocorrelations = np.vstack(blocks)
    # A column counts as white unless some lag stands clear of the noise in all of them.
    noise = math.sqrt(2 * math.log(10 * (lags + 1)) / count)
    autocorrelations[np.abs(autocorrelations).max(axis=1, initial=0) < noise] = 0
    factors: Array = np.maximum(1 + 2 * (autocorrelations @ adjoint(autocorrelations)).real, 1)
    return factors
