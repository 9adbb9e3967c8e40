"""The two papers' figures."""
