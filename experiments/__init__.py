"""Local networks, the simulator, reproductions and reports."""
