"""Sparse graphs among variables."""
