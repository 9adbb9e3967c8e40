"""Learners by name."""

import importlib
from collections.abc import Sequence

from grassroots.core.errors import SettingsError
from grassroots.core.settings.learning import Learning
from grassroots.learning.learner import Learner

_METHODS = {"covariance": "grassroots.learning.covariance:CovarianceLearner"}


def check_names(settings: Learning) -> None:
    """Raise `SettingsError` if the settings name code that is not installed."""
    if settings.method not in _METHODS:
        raise SettingsError(f"there is no method {settings.method}")


def make_learner(settings: Learning, feature_names: Sequence[str]) -> Learner:
    check_names(settings)
    module, _, name = _METHODS[settings.method].partition(":")
    learner: Learner = getattr(importlib.import_module(module), name)(settings, feature_names)
    return learner
