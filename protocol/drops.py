"""The count of messages that were dropped, by kind, with a log that cannot be flooded."""

import logging

from grassroots.core.errors import MessageError
from grassroots.core.throttle import Throttle
from grassroots.protocol.messages import printable

log = logging.getLogger(__name__)
# These come of ordinary resends, joins and resets.
_ROUTINE = ("replayed", "stranger", "epoch")
# A few resends cross their acknowledgements on any link.
_REPLAYS_UNREMARKED = 20


class Drops:
    def __init__(self) -> None:
        self.counts: dict[str, int] = {}
        self._throttles = {logging.INFO: Throttle(3600), logging.WARNING: Throttle(60)}

    def count(self, error: MessageError, sender: str, now: float) -> None:
        total = self.counts[error.kind] = self.counts.get(error.kind, 0) + 1
        if error.kind == "replayed" and total < _REPLAYS_UNREMARKED:
            return
        level = logging.INFO if error.kind in _ROUTINE else logging.WARNING
        if self._throttles[level].allows(error.kind, now):
            detail = printable(str(error))
            log.log(level, "dropped a message from %s (%d so far): %s", sender, total, detail)
