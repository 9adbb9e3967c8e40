"""The stated limits of sources, and the sizes that keep their memory bounded."""

LINE_BYTES_MAX = 2**20
"""Of a line of text or a message."""
HEAD_BYTES_MAX = 2**22
"""Of the text that may come before the first row."""
NESTING_MAX = 8
"""Of objects and lists in a JSON row."""
MODES_MAX = 30
"""Of the values in the column of modes."""
SAMPLE_ROWS = 1000
"""How many of the first rows decide what each column is."""
SAMPLE_CELLS = 5_000
"""Wide tables are judged on fewer rows."""
EVIDENCE_ROWS = 10
"""Fewer even steps than this could be chance."""
FEED_SAMPLE_ROWS = 10
"""How many rows of a feed are waited for, if fewer leave its columns in doubt."""
FEED_WAIT_S = 3.0
CHUNK_BYTES = 2**19
BLOCK_CELLS = 2**15
INBOX_BYTES = 2**22
"""Of messages that wait to be read."""
OUTBOX_BYTES = 2**22
"""Of scores that wait to be sent."""
WARNING_INTERVAL_S = 10.0
POLL_S = 0.1
"""How often to look for what nothing will announce, such as a file that is yet to appear."""


def block_rows(width: int) -> int:
    return max(1, BLOCK_CELLS // max(1, width))


def sample_rows(width: int) -> int:
    return min(SAMPLE_ROWS, max(10, SAMPLE_CELLS // max(1, width)))
