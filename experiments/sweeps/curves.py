"""A sweep's learning curves against rounds, time and bytes, with their confidence bands.

The first swept setting gives the lines, and each combination of the others a row of plots.
"""

import textwrap
from collections.abc import Iterator, Mapping, Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from grassroots.core.settings.sweeping import Drawing
from grassroots.experiments.sweeps import style
from grassroots.experiments.sweeps.groups import Group
from grassroots.experiments.sweeps.style import Style, describe

# What fits a printed page legibly.
_ROWS_A_PAGE, _CURVES_MAX = 4, 24
_ROW_IN = 2.1
_TITLE_CHARS_AN_INCH = 13
# The share of a panel's diagonal between two markers.
_MARKER_SPACING = 0.2


def draw_curves(groups: Sequence[Group], measure: str, drawing: Drawing) -> Iterator[Figure]:
    rows = _arrange(groups)
    names = dict.fromkeys(name for _, curves in rows for name in curves)
    styles = {name: style.curve_style(name, index) for index, name in enumerate(names)}
    note = style.seeds_note(groups)
    if len(rows) > (shown := _ROWS_A_PAGE * style.PAGES_MAX):
        note += f" Only {shown} of {len(rows)} rows are drawn: results.csv has them all."
    width_in = style.COLUMN_IN if len(drawing.panels) == 1 else style.PAGE_IN
    for first in range(0, min(len(rows), shown), _ROWS_A_PAGE):
        page = rows[first : first + _ROWS_A_PAGE]
        figure = Figure(figsize=(width_in, _ROW_IN * len(page)), layout="constrained")
        panels = figure.subplots(len(page), len(drawing.panels), sharey=True, squeeze=False)
        for (title, curves), row in zip(page, panels, strict=True):
            lines = {group: styles[name] for name, group in curves.items()}
            lines |= _baselines(list(curves.values()))
            for along, axes in zip(drawing.panels, row, strict=True):
                _draw_panel(axes, lines, along, measure, drawing.steady)
            row[0].set_ylabel(style.title_of(measure))
            row[len(row) // 2].set_title(textwrap.fill(title, int(width_in * _TITLE_CHARS_AN_INCH)))
        style.bound_y(panels.flat, measure)
        style.finish(figure, note)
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


def _baselines(groups: Sequence[Group]) -> dict[Group, Style]:
    """Each is named by what sets it apart from the others in its row."""
    found = list(dict.fromkeys(baseline for group in groups for baseline in group.baselines))
    styles = {}
    for one in found:
        kin = [other for other in found if other.baseline == one.baseline]
        own = {k: v for k, v in one.labels.items() if any(o.labels.get(k) != v for o in kin)}
        styles[one] = style.baseline_style(one, own, kin.index(one))
    return styles


def _draw_panel(
    axes: Axes, lines: Mapping[Group, Style], along: str, measure: str, steady: float
) -> None:
    ends = []
    for index, (group, look) in enumerate(lines.items()):
        if group.baseline and along != "rounds":
            # With no network it sends nothing and waits for nobody.
            if level := group.steady(measure, steady):
                style.draw_level(axes, level, look)
        elif curve := group.curve(along, measure):
            places, (mean, margin) = curve
            # Markers are staggered, so that curves that coincide all show.
            every = (_MARKER_SPACING * index / len(lines), _MARKER_SPACING)
            axes.plot(places, mean, markevery=every if len(places) > 2 else 1, **look._asdict())
            axes.fill_between(
                places, mean - margin, mean + margin, color=look.color, alpha=0.15, lw=0
            )
            ends += [places[-1]] * (not group.baseline)
    style.scale_x(axes, along, ends)
    if axes.get_xscale() == "linear":
        axes.set_xlim(left=0)
    axes.set_xlabel(style.title_of(along))
