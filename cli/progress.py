"""A bar for long work, and the exit status of work that was cut short."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

# A shell's status for a program that Ctrl-C ended.
INTERRUPTED = 130


@contextmanager
def bar(title: str) -> Iterator[Callable[[int, int], None]]:
    """Gives a function that takes how much is done, and of how much. Only a terminal shows it."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as on:
        task = on.add_task(title, total=None)
        yield lambda done, total: on.update(task, completed=done, total=total)
