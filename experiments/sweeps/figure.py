"""A sweep's learning curves against rounds, time and bytes, with their confidence bands.

The first swept setting gives the colours, and each combination of the others a row of plots.
"""

import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, NullFormatter

from grassroots.experiments.files import escaped
from grassroots.experiments.reproductions.figure import STYLES
from grassroots.experiments.sweeps.results import Group

_ALONG = {"rounds": "Round", "time_s": "Time (s)", "bytes_sent": "Bytes sent by all agents"}
_MEASURES = {"msd_db": "Mean square deviation (dB)", "disagreement_db": "Disagreement (dB)"}
_COLOURS = [
    STYLES[name][1]
    for name in ("atc", "noncooperative", "covariance", "cta", "drsgd", "centralized")
]
_ROWS_A_PAGE, _PAGES_MAX, _CURVES_MAX = 4, 12, 24
# Curves whose lengths differ by more than this are all legible only on a logarithmic axis.
_LINEAR_RATIO_MAX = 10
# The band of two seeds can be so wide that it flattens every curve.
_BAND_ROOM_DB = 10


def draw(groups: Sequence[Group], measure: str) -> Iterator[Figure]:
    rows = _arrange(groups)
    names = list(dict.fromkeys(name for _, curves in rows for name in curves))
    shades = mpl.colormaps["viridis"](np.linspace(0, 0.9, len(names)))
    colours = dict(zip(names, _COLOURS if len(names) <= len(_COLOURS) else shades, strict=False))
    seeds = max(len(group.results) for group in groups)
    note = f"Means over {seeds} seeds, with 95% confidence bands."
    note = note if seeds > 1 else "One seed each: list several for confidence bands."
    if len(rows) > (shown := _ROWS_A_PAGE * _PAGES_MAX):
        note += f" Only {shown} of {len(rows)} rows are drawn: results.csv has them all."
    for first in range(0, min(len(rows), shown), _ROWS_A_PAGE):
        page = rows[first : first + _ROWS_A_PAGE]
        figure = Figure(figsize=(13, 0.4 + 3.3 * len(page)), layout="constrained")
        panels = figure.subplots(len(page), len(_ALONG), sharey=True, squeeze=False)
        for (title, curves), row in zip(page, panels, strict=True):
            for along, axes in zip(_ALONG, row, strict=True):
                _draw_panel(axes, curves, colours, along, measure)
            row[0].set_ylabel(_MEASURES[measure])
            row[1].set_title(textwrap.fill(title, 100), parse_math=False)
            _draw_legend(row[-1])
        if means := [np.asarray(line.get_ydata()) for axes in panels.flat for line in axes.lines]:
            (low, high), drawn = panels[0, 0].get_ylim(), np.concatenate(means)
            panels[0, 0].set_ylim(
                max(low, drawn.min() - _BAND_ROOM_DB), min(high, drawn.max() + _BAND_ROOM_DB)
            )
        figure.supxlabel(note, fontsize="small", color="#555555")
        yield figure


def _arrange(groups: Sequence[Group]) -> list[tuple[str, dict[str, Group]]]:
    """Each row's title and named curves. A method that lacks a row's setting is drawn in all."""
    if len(groups) <= 4:
        return [("", {describe(group.labels): group for group in groups})]
    first, *_ = max(groups, key=lambda group: len(group.labels)).labels
    rows: dict[frozenset[tuple[str, str]], tuple[str, dict[str, Group]]] = {}
    for group in sorted(groups, key=lambda group: -len(group.labels)):
        rest = {name: label for name, label in group.labels.items() if name != first}
        name = describe({first: group.labels[first]} if first in group.labels else rest)
        key = frozenset(rest.items())
        homes = [key] if key in rows else [other for other in rows if key < other] or [key]
        for home in homes:
            rows.setdefault(home, (describe(rest), {}))[1][name] = group
    return [
        (title, dict(list(curves.items())[start : start + _CURVES_MAX]))
        for title, curves in rows.values()
        for start in range(0, len(curves), _CURVES_MAX)
    ]


def describe(labels: Mapping[str, str]) -> str:
    """Such as `method atc, loss 0.3`."""
    return escaped(", ".join(f"{k.replace('_', '-')} {label}" for k, label in labels.items()))


def _draw_panel(
    axes: Axes, curves: Mapping[str, Group], colours: Mapping[str, Any], along: str, measure: str
) -> None:
    ends = []
    for name, group in curves.items():
        if curve := group.curve(along, measure):
            places, (mean, margin) = curve
            colour, label = colours[name], textwrap.fill(name[:120], 30)
            axes.plot(places, mean, "-o", c=colour, lw=1.3, ms=3.5, markevery=[-1], label=label)
            axes.fill_between(places, mean - margin, mean + margin, color=colour, alpha=0.18, lw=0)
            ends.append(places[-1])
    if ends and 0 < _LINEAR_RATIO_MAX * min(ends) < max(ends):
        axes.set_xscale("log")
        axes.xaxis.set_minor_formatter(NullFormatter())
    else:
        axes.set_xlim(left=0)
    if along == "bytes_sent":
        axes.xaxis.set_major_formatter(EngFormatter())
    axes.set_xlabel(_ALONG[along])
    axes.grid(alpha=0.3)


def _draw_legend(axes: Axes) -> None:
    if count := len(axes.get_legend_handles_labels()[1]):
        legend = axes.legend(
            frameon=False, loc="upper left", bbox_to_anchor=(1, 1), ncols=1 + (count > 12)
        )
        for text in legend.get_texts():
            text.set_parse_math(False)
