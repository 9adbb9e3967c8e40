from contextlib import ExitStack, closing

import pytest

from grassroots.core.settings.reading import Reading
from grassroots.streams.block import join
from grassroots.streams.feed import Feed
from grassroots.streams.opening import open_source, read_table
from support.broker import broker, wait_until  # noqa: F401


@pytest.fixture(autouse=True)
def short_wait(monkeypatch):
    monkeypatch.setattr("grassroots.streams.limits.FEED_WAIT_S", 0.05)


@pytest.fixture
def read(tmp_path):
    """Read text, or bytes, as a file."""

    def read(content, name="rows.csv", **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, Reading.parse(options))

    return read


class Listener(Feed):
    def rows(self, count):
        """Wait for at least this many more rows."""
        self.blocks = []

        def enough():
            while block := self.take():
                self.blocks.append(block)
            assert not self.error, self.error
            return sum(len(block.rows) for block in self.blocks) >= count

        wait_until(enough)
        return join(self.blocks).rows


@pytest.fixture
def listen():
    """Open a source behind a feed, which is closed after the test."""
    with ExitStack() as stack:

        def listen(spec, position=None, **options):
            source = open_source(spec, Reading.parse(options))
            return stack.enter_context(closing(Listener(source, position=position, wake=int)))

        yield listen
