"""What a cell of the `--labels` column says about its row."""

import math

from grassroots.core.settings.reading import Reading
from grassroots.streams.tables.cells import BadTag, Notation, quote

_HEALTHY = "false no n normal healthy ok good benign"
_FAULTY = "true yes y anomaly anomalous abnormal fault faulty failure attack bad"
_WORDS = dict.fromkeys(_HEALTHY.split(), 0.0) | dict.fromkeys(_FAULTY.split(), 1.0)


class Labels:
    """Reads 0 for a healthy row, 1 for a faulty one, and NaN for a row without a label."""

    def __init__(self, reading: Reading) -> None:
        self._column, self._notation = reading.labels, Notation(reading)
        self._missing = {marker.casefold() for marker in reading.missing}

    def value(self, cell: str) -> float:
        word = cell.strip().casefold()
        if word in _WORDS:
            return _WORDS[word]
        try:
            number = float(word.replace(",", "."))
        except ValueError:
            number = math.nan
        # Before the gaps, because `--missing 0` is meant for the sensors.
        if number in (0, 1):
            return abs(number)
        # In a column of faults, "none" is as likely to mean healthy as unknown.
        if self._notation.is_gap(word, number) and (word != "none" or word in self._missing):
            return math.nan
        # −1 means faulty in some data sets, healthy in others, and unknown in yet others.
        if number > 0 and number.is_integer():
            return 1.0
        raise BadTag(
            f"{quote(cell)} in column {quote(self._column)} is not a clear label: write 0, no or "
            "normal for a healthy row, and 1, 2, …, yes or fault for a faulty one; if it means "
            "unlabelled, name it in --missing"
        )
