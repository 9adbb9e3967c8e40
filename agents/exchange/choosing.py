"""The way of exchanging that suits a learner."""

from grassroots.agents.exchange.base import Exchange, Surroundings
from grassroots.agents.exchange.conserving import Conserving
from grassroots.agents.exchange.latest import LatestInTime
from grassroots.agents.exchange.lockstep import ConservingInLockstep, LatestInLockstep
from grassroots.learning.learner import Learner


def make_exchange(learner: Learner, surroundings: Surroundings, now: float) -> Exchange:
    kind: type[Exchange]
    if learner.conserves:
        kind = ConservingInLockstep if learner.settings.waits else Conserving
    else:
        kind = LatestInLockstep if learner.settings.waits else LatestInTime
    return kind(learner, surroundings, now)
