"""Manifolds, the Fréchet mean and Riemannian descent, on plain arrays."""
