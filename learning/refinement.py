"""How a learner whose messages lose something gets it back, by asking all the agents questions.

Agents form a tree and merge their messages up it. The root then asks, and each agent answers for
its own rows and adds its children's answers. The result goes back down.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Sequence

from grassroots.core.arrays import Arrays


class Refinement(ABC):
    @abstractmethod
    def questions(self, gathered: Arrays) -> Generator[Arrays, Arrays, Arrays]:
        """The root's side. From the merged message of all the rows, it yields questions, is sent
        the sum of all answers to each, and returns a better message."""

    @abstractmethod
    def answerer(self, own: Arrays | None, others: Sequence[Arrays]) -> Callable[[Arrays], Arrays]:
        """What answers questions in turn, for this agent's rows as they are now.

        `own` is their message, and `others` are those of absent agents that it answers for too. The
        function raises `MessageError` for a question that makes no sense.
        """

    @abstractmethod
    def restart(self, own: Arrays | None) -> None:
        """The agent's own rows are now those of this message, and nothing more is known of them."""
