"""What an agent needs from an algorithm. Agents, messages and checkpoints know nothing more.

One round is `adapt`, `message` and `combine`, in that order.

A learner that `conserves` has messages that stand for rows and add up. An agent then keeps
messages, not learners. It adapts one learner to a block of rows, takes its `message`, and empties
it with `give(1)`. To merge messages it makes another learner, empties that, lets the network's
time `elapse`, and has it `combine` them.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from grassroots.core.arrays import Array, Arrays
from grassroots.core.errors import MessageError, SettingsError
from grassroots.core.limits import MESSAGE_BYTES_MAX
from grassroots.core.model import Model
from grassroots.core.settings.learning import Learning
from grassroots.geometry.manifold import Manifold
from grassroots.learning.points import Lie
from grassroots.learning.refinement import Refinement

_HEADER_BYTES = 1024


def count_components(settings: Learning, n: int) -> int:
    """How many components to learn from n features, or 0 for a share of the variance."""
    if (p := int(settings.components)) > n:
        raise SettingsError(f"{p} components cannot be learned from {n} features")
    return p


def check_size(settings: Learning, numbers: int) -> None:
    """Refuse an estimate of this many numbers if no message could carry it."""
    if (size_bytes := 8 * numbers + _HEADER_BYTES) > MESSAGE_BYTES_MAX:
        raise SettingsError(
            f"{settings.method} would need messages of {size_bytes / 2**20:.1f} MiB, "
            f"and the limit is {MESSAGE_BYTES_MAX >> 20} MiB"
        )


class Neighbour(NamedTuple):
    """What one neighbour sent."""

    state: Arrays
    """Its `Learner.message`. The arrays are read-only."""
    weight: float
    """The link's combination weight. Under `Learner.conserves`, the fraction that it gave away."""
    age: int = 0
    """How many rounds late the message is."""
    sender: str = ""
    """The neighbour's name."""


class Learner(ABC):
    """One agent's share of a diffusion algorithm. It does no I/O and reads no clock."""

    conserves: ClassVar[bool] = False
    """Whether a message is a parcel of the sender's weight, to be merged exactly once.
    Otherwise it is a copy of the sender's estimate, and a newer one replaces it."""

    tracks = False
    """Whether it needs every link to count alike at its two ends. `combine` then gets, in every
    round, the latest message of each neighbour whose link is up, however old. A network whose
    weights are not symmetric is refused."""

    tolerance = 0.0
    """The `difference` up to which two messages agree."""

    refinement: Refinement | None = None
    """Under `conserves`: how to get back what merging its messages loses, if it loses anything."""

    reference: Callable[[Array], Array] | None = None
    """From all the agents' (m, n) rows, with NaN for a missing cell, to the point that deviation is
    measured from. Without it, a learner of a subspace is held against the pooled PCA."""

    manifold: Manifold
    """Where `point` lies. Disagreement and deviation are distances on it."""

    def __init__(self, settings: Learning, feature_names: Sequence[str]) -> None:
        """Raises `SettingsError` if the settings do not suit this many features."""
        self.settings = settings
        self.feature_names = tuple(feature_names)
        self.slot = 0
        """This agent's number in its network: small, its own, and kept across restarts."""
        self.members: float = 1
        """How many agents the network has. Under `conserves`: its rows over those held here."""
        self.span_s = 0.0
        """Under `conserves`: over how long the rows of the next `adapt` came."""
        self.guide: Arrays | None = None
        """Under `conserves`: a message that may help to judge what comes, and is never counted.
        For `adapt` it is of this agent's earlier rows. For `combine` it is of the network's, and
        `members` then refers to it."""

    @property
    def identity(self) -> dict[str, Any]:
        """The settings that a stored state depends on. The others may change under it."""
        return self.settings.identity

    @property
    def notes(self) -> list[str]:
        """What a person should know of how the rows were taken."""
        return []

    def check_compression(self) -> None:
        """Raise `SettingsError` if the method needs what `compress` would leave out."""
        if self.conserves or self.tracks:
            self.settings.refuse_top(self.settings.method)

    def continuing(self, identity: Mapping[str, Any]) -> Learning:
        """The settings, with defaults chosen so that a state of this `identity` fits if it can."""
        return self.settings

    @property
    def widens(self) -> bool:
        """Under `conserves`: whether it can go on from a learner of only its first columns."""
        return False

    def follows(self, before: "Learner") -> bool:
        """Whether it can go on from the state of that learner, which may have fewer columns."""
        return (before.feature_names, before.identity) == (self.feature_names, self.identity)

    def widen_from(self, narrow: "Learner", own: Arrays | None) -> None:
        """Go on from a narrower learner that it `follows`. `own` is of all its agent's rows."""
        raise NotImplementedError

    def widened(self, message: Arrays, narrow: "Learner") -> Arrays:
        """If it `widens`: that learner's message, with gaps in the later columns."""
        raise NotImplementedError

    @abstractmethod
    def batch_rows(self) -> int:
        """The most rows that the next `adapt` should be given."""

    @abstractmethod
    def adapt(self, rows: Array) -> None:
        """Learn from (m, n) rows, with NaN for a missing cell. m may be 0."""

    def finish(self) -> None:  # noqa: B027
        """Under `conserves`: the source has ended, so learn any rows that were held back."""

    @abstractmethod
    def message(self) -> Arrays:
        """What to send: finite numeric arrays that nothing will change."""

    def give(self, fraction: float) -> None:  # noqa: B027
        """Under `conserves`: this fraction of the last `message` now belongs to others."""

    @abstractmethod
    def combine(self, neighbours: Sequence[Neighbour]) -> None:
        """Move towards the neighbours that were heard. The weight of the others stays here."""

    def elapse(self, seconds: float) -> None:  # noqa: B027
        """Time has passed, for a learner that forgets by the clock."""

    @abstractmethod
    def check(self, message: Arrays) -> None:
        """Raise `MessageError` unless `combine` can safely take this from a peer.

        The arrays are known to be finite, and nothing else.
        """

    def repaired(self, message: Arrays) -> Arrays:
        """A message that passes `check`, near one that lossy compression has perturbed.

        The arrays are known to be finite, and nothing else. `MessageError` says that they are past
        repair.
        """
        return message

    def lie(self, kind: Lie, message: Arrays, rng: "np.random.Generator") -> Arrays:
        """What a faulty agent sends in place of its `message`. It passes a receiver's `check`.

        By default each array of floats is negated, or replaced by noise of its own size.
        """
        false = dict(message)
        for name, array in message.items():
            if array.dtype.kind == "f" and array.size:
                noise = rng.uniform(-1, 1, array.shape) * np.abs(array).max()
                false[name] = np.asarray(noise if kind == "random" else -array, array.dtype)
        try:
            self.check(told := self.repaired(false))
        except MessageError as error:
            raise SettingsError(
                f"{self.settings.method} needs its own `lie`: it refuses the default one ({error})"
            ) from None
        return told

    @abstractmethod
    def agrees(self, first: Arrays, second: Arrays) -> bool:
        """Whether two messages are so alike that exchanging them would teach nothing.

        An agent without rows falls silent once its message agrees with the last one that it
        sent and with its neighbours'. This runs every round, so it must be cheap.
        """

    def difference(self, first: Arrays, second: Arrays) -> float:
        """Under `conserves`: how far apart two messages are, in standard deviations of a row.

        While rows keep coming, agents exchange only what differs by more than chance would.
        """
        return 0.0 if self.agrees(first, second) else math.inf

    def rows(self, message: Arrays) -> float | None:
        """Under `conserves`: the effective number of rows behind a message, if rows fade."""
        return None

    def profile(self, message: Arrays) -> Array | None:
        """Under `conserves`, (3, n): each column's mean, its deviation and whether it was read.

        The coordinator holds each agent's against the others'.
        """
        return None

    @abstractmethod
    def point(self) -> Array | None:
        """The current estimate on `manifold`, or None while nothing has been learned."""

    def model(self) -> Model | None:
        """The current principal components. None for a learner of something else."""
        return None

    def estimate(self) -> Arrays | None:
        """What this agent's model file holds: the `model`, or else at least the `point`."""
        if (model := self.model()) is not None:
            return model.to_arrays()
        return None if (point := self.point()) is None else {"point": point}

    def metrics(self) -> Mapping[str, float]:
        """This agent's own measurements, such as its loss. A run records each one's mean over the
        agents. This runs for every report, and must not change what is learned."""
        return {}

    @abstractmethod
    def state(self) -> Arrays:
        """Everything that `restore` needs."""

    @abstractmethod
    def restore(self, state: Arrays) -> None:
        """The inverse of `state`. Raises `ValueError` if the arrays do not fit."""
