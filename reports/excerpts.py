"""A picture of the readings around one event."""

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure

from grassroots.core.excerpt import Excerpt
from grassroots.reports.files import escaped

# As many strips as fit a page. The CSV has every sensor.
_SENSORS_MAX = 10
# More full timestamps would overprint.
_TIMES_SHOWN = 3
_BLAMED, _OTHER = "#b3261e", "#35618f"


def draw_excerpt(excerpt: Excerpt) -> Figure:
    """A strip for each sensor, the blamed ones first, and a line through all at the event."""
    event, numbers = excerpt.event, excerpt.numbers
    blamed = [name for name in event["sensors"] if name in excerpt.columns]
    names = list(dict.fromkeys([*blamed, *excerpt.columns]))[:_SENSORS_MAX]
    # A $ in a sensor's name is no formula.
    with mpl.rc_context({"text.parse_math": False, "font.size": 9}):
        figure = Figure(figsize=(9, 1.2 + 1.1 * len(names)), layout="constrained")
        strips = figure.subplots(len(names), sharex=True, squeeze=False)[:, 0]
        for strip, name in zip(strips, names, strict=True):
            values = excerpt.rows[:, excerpt.columns.index(name)]
            colour = _BLAMED if name in blamed else _OTHER
            # Without dots, a reading between two gaps would not show.
            strip.plot(numbers, values, ".-", color=colour, linewidth=0.8, markersize=1.5)
            strip.axvline(event["row"], color="black", linestyle="--", linewidth=1)
            title = escaped(name) + " (blamed)" * (name in blamed)
            strip.set_title(title, loc="left", color=colour, fontsize=9, pad=2)
            strip.spines[["top", "right"]].set_visible(False)
        if any(excerpt.times):
            at = np.unique(np.linspace(0, len(numbers) - 1, _TIMES_SHOWN).astype(int))
            labels = [f"{numbers[i]}\n{escaped(str(excerpt.times[i])[:26])}" for i in at]
            strips[-1].set_xticks(numbers[at], labels)
        hidden = len(excerpt.columns) - len(names)
        strips[-1].set_xlabel(
            "row" + f" (--out FILE.csv has {hidden:,} more sensors)" * (hidden > 0)
        )
        what = f"{event['agent']}: {event['event']} ({event['cause']})"
        when = f"row {event['row']}, {event.get('time') or event['kept']}"
        figure.suptitle(escaped(f"{what} at the dashed line: {when}"), fontsize=11)
    return figure
