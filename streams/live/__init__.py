"""Rows that come over a network, or from a running program."""
