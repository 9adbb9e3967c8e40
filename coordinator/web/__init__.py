"""What people and machines watch: the dashboard, the status API and the metrics."""
