"""Gaussian mixtures by diffusion on a product manifold."""
