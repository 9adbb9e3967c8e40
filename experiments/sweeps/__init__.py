"""A grid of runs from one file: making them, keeping them and drawing them."""
