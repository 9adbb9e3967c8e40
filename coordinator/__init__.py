"""The coordinator: membership, topology and metrics."""
