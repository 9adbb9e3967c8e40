"""Whether the fleet's model can go on under other settings."""

from grassroots.coordinator.membership import Membership
from grassroots.core.errors import SettingsError
from grassroots.core.settings.commands import Network
from grassroots.learning.registry import make_learner


class ModelChange(SettingsError):
    """The model depends on settings that differ. The message lists what they were."""


def carried_on(membership: Membership, settings: Network) -> Network:
    """The settings, with any default that they leave open chosen to suit the model."""
    if not (membership.started and membership.columns):
        return settings
    old = membership.identity
    learning = make_learner(settings.learning, membership.columns).continuing(old)
    new = make_learner(learning, membership.columns).identity
    if changes := [f"{k} was {v}" for k, v in old.items() if k in new and new[k] != v]:
        raise ModelChange(", ".join(changes))
    return settings.model_copy(update={"rank": learning.rank})


def continue_model(
    membership: Membership, settings: Network, time_s: float, *, reset: bool
) -> Network:
    """The settings to start with. If they need a new model, `reset` must allow that."""
    try:
        return carried_on(membership, settings)
    except SettingsError as error:
        if reset:
            membership.reset(time_s)
            return settings
        if not isinstance(error, ModelChange):
            raise
        raise SettingsError(
            f"the fleet's model was learned with other settings ({error}): "
            "restore them, or add --reset to start a new model"
        ) from None
