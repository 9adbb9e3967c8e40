"""The stage that the settings ask for. An agent without one never imports the monitor."""

from collections.abc import Sequence

from grassroots.core.settings.learning import Learning
from grassroots.monitoring.stage import Stage


def make_stage(settings: Learning, feature_names: Sequence[str]) -> Stage | None:
    if not settings.monitor:
        return None
    from grassroots.monitoring.monitor import Monitor

    return Monitor(settings, feature_names)
