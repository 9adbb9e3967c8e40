"""Anomaly scores and alarms."""
