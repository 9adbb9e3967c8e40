"""Equations 8 and 10 of the diffusion paper, loop by loop, sharing no code with the product."""

import numpy as np


def polar(matrix):
    left, _, right = np.linalg.svd(matrix, full_matrices=False)
    return left @ right


def adapt(basis, rows, step):
    """Equations 7, 13 and 5, with the mean gradient of the rows."""
    gradient = np.zeros_like(basis)
    for row in rows:
        gradient += (
            2 * (np.eye(len(row)) - basis @ basis.T) @ np.outer(row, row) @ basis / len(rows)
        )
    return polar(basis + step * gradient)


def log(basis, other):
    normal = (other - basis @ basis.T @ other) @ np.linalg.inv(basis.T @ other)
    left, tangents, right = np.linalg.svd(normal, full_matrices=False)
    return left @ np.diag(np.arctan(tangents)) @ right


def exp(basis, vector):
    left, angles, right = np.linalg.svd(vector, full_matrices=False)
    end = basis @ right.T @ np.diag(np.cos(angles)) + left @ np.diag(np.sin(angles))
    return polar(end @ right)


def distance(basis, other):
    """Equation 3, from the sines of the angles, which resolve small ones."""
    sines = np.linalg.svd(other - basis @ basis.T @ other, compute_uv=False)
    return np.linalg.norm(np.arcsin(np.minimum(sines, 1)))


def combine(rule, own, bases, weights):
    pairs = [(weight, basis) for weight, basis in zip(weights, bases, strict=True) if weight]
    if rule == "chordal":
        return polar(sum(weight * basis @ basis.T @ own for weight, basis in pairs))
    for _ in range({"frechet": 10, "step": 1}[rule]):
        own = exp(own, sum(weight * log(own, basis) for weight, basis in pairs))
    return own


def diffuse(order, streams, weights, step, start, *, rule="frechet", batch=1, rounds=None):
    """Each agent's (n, p) basis after `rounds`, by default as many as the longest stream fills.

    `order` is "atc" or "cta", `streams` holds each agent's (rows, n) array, and `weights[k][l]`
    is what agent k gives to agent l, itself included. The product's own `start` is
    `seeded_start(Grassmann(n, p), seed)`, from `grassroots.learning.diffusion`.
    """
    agents = range(len(streams))
    bases = [start for _ in agents]
    if rounds is None:
        rounds = -(-max(map(len, streams)) // batch)
    for t in range(rounds):
        rows = [stream[t * batch : (t + 1) * batch] for stream in streams]
        if order == "atc":
            adapted = [adapt(bases[k], rows[k], step) for k in agents]
            bases = [combine(rule, adapted[k], adapted, weights[k]) for k in agents]
        else:
            combined = [combine(rule, bases[k], bases, weights[k]) for k in agents]
            bases = [adapt(combined[k], rows[k], step) for k in agents]
    return bases
