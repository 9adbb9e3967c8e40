"""Diffusion learners, anomaly scores and graph models, on plain arrays."""
