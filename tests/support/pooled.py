"""Rows that differ between agents, and an oracle for their pooled PCA."""

import numpy as np
from scipy.linalg import subspace_angles


def uneven_rows(seed, lengths, features=8):
    """Each agent's rows have a mean and a covariance of their own, about a shared spectrum."""
    rng = np.random.default_rng(seed)
    axes = np.linalg.qr(rng.standard_normal((features, features)))[0]
    spread = 0.6 ** np.arange(features)
    shares = []
    for length in lengths:
        mixing = np.eye(features) + 0.5 * rng.standard_normal((features, features)) / features**0.5
        white = rng.standard_normal((length, features)) + 0.7 * rng.standard_normal(features)
        shares.append(white @ mixing * spread @ axes)
    return shares


def pooled_basis(shares, components):
    rows = np.concatenate(shares)
    return np.linalg.svd(rows - rows.mean(axis=0), full_matrices=False)[2][:components].T


def msd_db(bases, basis):
    """The mean squared Grassmann distance from (n, p) `bases` to `basis`."""
    squares = [np.sum(subspace_angles(other, basis) ** 2) for other in bases]
    return 10 * np.log10(max(np.mean(squares), 1e-40))


def save(folder, shares, suffix=".npy"):
    paths = [folder / f"a{index}{suffix}" for index in range(len(shares))]
    for path, rows in zip(paths, shares, strict=True):
        if suffix == ".npy":
            np.save(path, rows)
        else:
            header = ",".join(f"s{column}" for column in range(rows.shape[1]))
            np.savetxt(path, rows, delimiter=",", header=header, comments="")
    return paths
