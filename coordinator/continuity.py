"""Whether the fleet's model can go on under the settings that a coordinator was started with."""

from grassroots.coordinator.membership import Membership
from grassroots.core.errors import SettingsError
from grassroots.core.settings.network import Network
from grassroots.learning.registry import make_learner


def continue_model(
    membership: Membership, settings: Network, time_s: float, *, reset: bool
) -> Network:
    """The settings to run with. If they need a new model, `reset` must allow that."""
    if not (membership.started and membership.columns):
        return settings
    old = membership.identity
    try:
        learning = make_learner(settings.learning, membership.columns).continuing(old)
        new = make_learner(learning, membership.columns).identity
        changes = [f"{k} was {v}" for k, v in old.items() if k in new and new[k] != v]
        if changes:
            raise SettingsError(
                f"the fleet's model was learned with other settings ({', '.join(changes)}): "
                "restore them, or add --reset to start a new model"
            )
    except SettingsError:
        if not reset:
            raise
        membership.reset(time_s)
        return settings
    return settings.model_copy(update={"rank": learning.rank})
