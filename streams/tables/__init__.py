"""Cells to rows: one guess from the first of them gives a schema, which the rest must obey."""
