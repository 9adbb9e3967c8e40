"""A link's round trip, smoothed so that one wild sample, as after an outage, moves it little."""

# A peer's echo can claim anything, so samples are held to what a network could show.
_SHORTEST_S, _LONGEST_S = 1e-6, 60.0
# A sample counts as no more than this many times what was known, plus this long.
_RISE, _RISE_S = 4, 0.1
# What was known counts as no more than this many times a sample, so an outage is soon forgotten.
_FALL = 8
# The share of the way that the usual time moves to a sample, and that the slowest keeps of itself.
_GAIN, _FADE = 0.25, 0.9
# Even on a steady link, an answer may take this many times the usual.
_SPREAD = 1.5


class RoundTrip:
    def __init__(self) -> None:
        self.usual_s = self._slowest_s = 0.0
        self.longest_s = 0.0
        """How long an answer may take before it is late."""

    def add(self, sample_s: float) -> None:
        """This runs for every packet, where a comparison costs a third of `min` or `max`."""
        if not _SHORTEST_S <= sample_s <= _LONGEST_S:
            sample_s = min(max(sample_s, _SHORTEST_S), _LONGEST_S)
        known_s = self.usual_s
        if not 0 < known_s <= _FALL * sample_s:
            known_s = _FALL * sample_s if known_s else sample_s
        self.usual_s = known_s + _GAIN * (_believed(sample_s, known_s) - known_s)
        slow_s, faded_s = _believed(sample_s, self._slowest_s), _FADE * self._slowest_s
        self._slowest_s = slow_s if slow_s > faded_s else faded_s
        spread_s = _SPREAD * self.usual_s
        self.longest_s = spread_s if spread_s > self._slowest_s else self._slowest_s


def _believed(sample_s: float, known_s: float) -> float:
    limit_s = _RISE * known_s + _RISE_S
    return sample_s if sample_s < limit_s else limit_s
