"""What an agent tells its host of itself."""

from typing import NamedTuple

from grassroots.learning.learner import Learner
from grassroots.protocol.messages import Counters


class Health(NamedTuple):
    joined: bool
    lost: bool
    """Whether the coordinator has not answered for a while."""
    misfit: str | None
    """How the source's columns differ from the model's."""
    scores: bool | None
    """Whether rows are scored, once that is known."""
    problems: list[str]


class Glance(NamedTuple):
    """Cheap enough to take every round."""

    counters: Counters
    """Its `rounds` are those that have ended."""
    learner: Learner | None
    """One that holds the agent's estimate."""
