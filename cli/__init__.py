"""The shell interface."""
