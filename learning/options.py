"""The settings that belong to one method or one combination rule."""

from abc import abstractmethod
from typing import Any

from grassroots.core.settings.base import Settings


class Options(Settings):
    """A method or rule that has options. Its fields are those, and the class is what is registered.

    Their values travel as plain data in the `options` setting, and each process builds its own.
    """

    @abstractmethod
    def build(self) -> Any:
        """The method or the rule, for these values."""
