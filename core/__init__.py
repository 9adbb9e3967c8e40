"""Settings, errors and the model file."""
