"""The coordinator's HTTP server: it serves the dashboard, the status API and the metrics."""
