"""What makes a sweep's figures fit to print: their size, their words, and lines that are told
apart in grey."""

import textwrap
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogLocator, MaxNLocator, NullFormatter

from grassroots.experiments.sweeps.baselines import CENTRALIZED, NONCOOPERATIVE
from grassroots.experiments.sweeps.choices import SCENARIO, spelled
from grassroots.experiments.sweeps.groups import Band, Group, in_decibels
from grassroots.experiments.sweeps.runs import Labels
from grassroots.reports.files import escaped

# One column of a two-column journal page, and both.
COLUMN_IN, PAGE_IN = 3.5, 7.16
PRINT: dict[Any, Any] = {
    "font.size": 8,
    "axes.titlesize": 8,
    "legend.fontsize": 7,
    "axes.linewidth": 0.6,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#DDDDDD",
    "grid.linewidth": 0.4,
    "lines.linewidth": 1.1,
    "lines.markersize": 4,
    "lines.markeredgewidth": 0.8,
    "text.parse_math": False,
}
"""Matplotlib's settings while a figure is drawn and saved."""
# Nobody leafs through more. The tables have every run.
PAGES_MAX = 12

# Okabe and Ito's palette, without its yellow. The cycles' lengths differ, so 24 styles all do.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
_MARKERS = "os^DvP<X"
_DASHES = ("-", "--", "-.", (0, (5, 1, 1, 1, 1, 1)), (0, (8, 2)))
_BASELINES = {
    CENTRALIZED: ("Centralized", "#000000", (0, (1, 1.5))),
    NONCOOPERATIVE: ("Non-cooperative", "#666666", (0, (3, 3))),
}
_TITLES = {
    "rounds": "Round",
    "time_s": "Time (s)",
    "bytes_sent": "Sent by all agents (bytes)",
    "rows": "Rows read by all agents",
    "mean_age": "Mean age of a message (rounds)",
    "msd_db": "MSD (dB)",
    "disagreement_db": "Disagreement (dB)",
}
_LARGE = ("bytes_sent", "rows")
# Values that differ by more than this are all legible only on a logarithmic axis.
_LINEAR_RATIO_MAX = 10
# A logarithmic axis shorter than this has too few powers of ten to be read by them alone.
_FINE_TICKS_RATIO_MAX = 50
# The band of two seeds can be so wide that it flattens every curve.
_BAND_ROOM_DB = 10
# A longer label would push the plot off its page.
_LABEL_CHARS_MAX = 120
# The marker that ends an error bar, and the name of a sweep's only line.
_CAP, _ONLY = "_", "Network"
# Of a legend: the width of a character, that of an entry's line in characters, and a row's height.
_CHAR_IN, _HANDLE_CHARS, _LEGEND_ROW_IN = 0.058, 9, 0.15


class Style(NamedTuple):
    label: str
    color: str
    linestyle: Any
    marker: str


def curve_style(name: str, index: int) -> Style:
    cycles: tuple[Sequence[Any], ...] = (_COLOURS, _DASHES, _MARKERS)
    # Matplotlib leaves a label that starts with an underscore out of the legend.
    label = f" {name}" if name.startswith("_") else name or _ONLY
    return Style(label, *(cycle[index % len(cycle)] for cycle in cycles))


def baseline_style(baseline: Group, labels: Labels, index: int) -> Style:
    """Several of one kind get markers, by their `index`."""
    title, colour, dashes = _BASELINES[str(baseline.baseline)]
    marker = "x+1234"[index % 6] if labels else ""
    return Style(", ".join(filter(None, (title, describe(labels)))), colour, dashes, marker)


def describe(labels: Labels) -> str:
    """Such as `method atc, loss 0.3`."""
    words = [v if k == SCENARIO else f"{spelled(k)} {v}" for k, v in labels.items()]
    return escaped(", ".join(words))


def title_of(measure: str) -> str:
    words = escaped(measure.removesuffix("_db").replace("_", " "))
    return _TITLES.get(measure, words[:1].upper() + words[1:] + " (dB)" * in_decibels(measure))


def draw_level(axes: Axes, level: Band, style: Style) -> None:
    """A line right across, for what does not depend on the horizontal axis."""
    across, mean = np.linspace(0, 1, 6), float(level.mean)
    where = axes.get_yaxis_transform()
    inner = slice(1, -1)
    axes.plot(across, np.full(6, mean), transform=where, markevery=inner, **style._asdict())
    # Levels have markers where there are many, and so many bands would hide all else.
    if np.isfinite(level.margin) and not style.marker:
        margin = float(level.margin)
        axes.axhspan(mean - margin, mean + margin, color=style.color, alpha=0.1, lw=0)


def scale_x(axes: Axes, measure: str, ends: Sequence[float]) -> None:
    """The scale on which all of `ends` can be read."""
    if ends and 0 < _LINEAR_RATIO_MAX * min(ends) < max(ends):
        axes.set_xscale("log")
        low, high = axes.get_xlim()
        ticks = (1, 2, 5) if high < _FINE_TICKS_RATIO_MAX * low else (1,)
        axes.xaxis.set_major_locator(LogLocator(subs=ticks, numticks=6))
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter(NullFormatter())
    elif measure in (*_LARGE, "time_s"):
        axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    if measure in _LARGE:
        axes.xaxis.set_major_formatter(EngFormatter())


def bound_y(panels: Iterable[Axes], measure: str) -> None:
    """Of panels that share their vertical axis."""
    lines = [line for axes in panels for line in axes.lines if line.get_marker() != _CAP]
    if lines and in_decibels(measure):
        drawn = np.concatenate([np.asarray(line.get_ydata(), float) for line in lines])
        axes: Any = lines[0].axes
        low, high = axes.get_ylim()
        axes.set_ylim(max(low, drawn.min() - _BAND_ROOM_DB), min(high, drawn.max() + _BAND_ROOM_DB))


def finish(figure: Figure, note: str) -> None:
    """Put one legend above the panels and a note below, and make the figure taller for both."""
    width_in, height_in = figure.get_size_inches()
    chars = int(width_in / _CHAR_IN)
    entries = {}
    for axes in figure.axes:
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True):
            entries[textwrap.fill(label[:_LABEL_CHARS_MAX], chars - _HANDLE_CHARS)] = handle
    note = textwrap.fill(note, chars)
    rows = len(note.splitlines())
    if entries.keys() - {_ONLY}:
        lines = [line for label in entries for line in label.splitlines()]
        columns = max(1, chars // (max(map(len, lines)) + _HANDLE_CHARS))
        rows += -(-len(lines) // columns)
        options: dict[str, Any] = {"frameon": False, "handlelength": 3, "columnspacing": 1.2}
        figure.legend(
            entries.values(), entries, loc="outside upper center", ncols=columns, **options
        )
    figure.supxlabel(note, fontsize=mpl.rcParams["legend.fontsize"], color="#444444")
    figure.set_size_inches(width_in, height_in + rows * _LEGEND_ROW_IN)


def seeds_note(groups: Iterable[Group]) -> str:
    if (seeds := max(len(group.results) for group in groups)) == 1:
        return "One seed."
    return f"Means over {seeds} seeds, with 95% confidence intervals."
