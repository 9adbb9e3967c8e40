"""The steady state against a swept setting, or against what the runs measured, such as bytes.

One swept setting runs along each line, and each combination of the others has a line of its own.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from grassroots.core.settings.base import split_unit
from grassroots.core.settings.sweeping import Drawing
from grassroots.experiments.sweeps import style
from grassroots.experiments.sweeps.groups import Group
from grassroots.experiments.sweeps.style import Style, describe
from grassroots.reports.files import escaped

# What fits a printed page legibly.
_CURVES_A_PAGE = 8
_HEIGHT_IN, _TAG_GAP_PT = 2.3, 4
# The unit to show a setting in, and how many of those its plain unit is.
_UNITS = {
    **dict.fromkeys(("delay", "jitter", "deadline", "interval", "pause"), ("ms", 1e3)),
    **dict.fromkeys(("loss", "duplicate", "reorder", "corrupt", "participation"), ("%", 100)),
    **dict.fromkeys(("data.diversity", "data.outliers"), ("%", 100)),
    **dict.fromkeys(("batch", "block", "half_life", "data.jump_every"), ("rows", 1)),
    "bandwidth": ("kB/s", 1e-3),
    "budget": ("MB/day", 1e-6),
    "data.drift": ("rad/row", 1),
    "rate": ("rows/s", 1),
    "switch_every": ("rounds", 1),
    "timeout": ("s", 1),
}
# Below 1 these are shares, which have no place on an axis of counts.
_COUNTS_OR_SHARES = ("liars", "stragglers", "components")
# How much of the room between two categories the lines' points are spread over.
_DODGE = 0.4
# Names that are longer than this together do not fit side by side under a column.
_TICK_CHARS_MAX = 46


class _Scale(NamedTuple):
    """Where each group lies on the horizontal axis. One that lacks the setting lies nowhere."""

    title: str
    places: dict[Group, float]
    categories: Sequence[str] = ()
    tags: str | None = None
    """For a measured axis: the setting whose values are written beside the points, if any."""


def draw_steady(
    groups: Sequence[Group], axes: Sequence[str], measure: str, drawing: Drawing
) -> Iterator[Figure]:
    """`axes` are the swept settings, other than the seed."""
    against = str(drawing.against)
    if against in axes:
        varied, scale = against, _swept_scale(groups, against)
    else:
        last = axes[-1] if axes else ""
        # A line would suggest that there is something between two names.
        varied = last if _are_numbers(group.values.get(last, 0) for group in groups) else ""
        means = {group: group.steady(against, drawing.steady) for group in groups}
        places = {group: float(found.mean) for group, found in means.items() if found}
        scale = _Scale(style.title_of(against), places, tags=varied)
    curves: dict[str, list[Group]] = {}
    for group in groups:
        rest = {name: label for name, label in group.labels.items() if name != varied}
        curves.setdefault(describe(rest), []).append(group)
    named, shown = list(curves.items()), _CURVES_A_PAGE * style.PAGES_MAX
    for first in range(0, min(len(named), shown), _CURVES_A_PAGE):
        page = dict(named[first : first + _CURVES_A_PAGE])
        plot = _Plot(scale, measure, drawing.steady)
        for index, (name, members) in enumerate(page.items()):
            shift = _DODGE * ((index + 0.5) / len(page) - 0.5) * bool(scale.categories)
            plot.add_curve(members, style.curve_style(name, index), shift)
        plot.add_baselines(list(page.values()), varied)
        note = style.seeds_note(groups) + " Open marks had not settled." * plot.is_moving
        if len(named) > shown:
            note += f" Only {shown} of {len(named)} lines are drawn: steady.csv has them all."
        yield plot.finish(against, drawing.xlabel, note)


def _swept_scale(groups: Sequence[Group], axis: str) -> _Scale:
    title = style.title_of(axis.rpartition(".")[2]) if axis != "rounds" else "Rounds"
    values = {group: group.values[axis] for group in groups if axis in group.values}
    typed = _quantities({group: group.labels[axis] for group in values})
    are_numbers = _are_numbers(values.values())
    if axis in _COUNTS_OR_SHARES and len({value < 1 for value in values.values() if value}) > 1:
        typed, are_numbers = None, False
    if typed and not (axis in _UNITS and are_numbers):
        unit, places = typed
    elif are_numbers:
        unit, size = _UNITS.get(axis, ("", 1))
        places = {group: value * size for group, value in values.items()}
    else:
        names = list(dict.fromkeys(group.labels[axis] for group in values))
        return _Scale(title, {group: names.index(group.labels[axis]) for group in values}, names)
    return _Scale(f"{title} ({unit})" if unit else title, places)


def _are_numbers(values: Iterable[object]) -> bool:
    return all(type(value) in (int, float) for value in values)


def _quantities(labels: dict[Group, str]) -> tuple[str, dict[Group, float]] | None:
    """Labels such as `0`, `2rounds` and `5rounds` are numbers, if they have one unit."""
    try:
        read = {group: split_unit(label) for group, label in labels.items()}
    except ValueError:
        return None
    units = {"rounds" if unit == "round" else unit for number, unit in read.values() if number}
    numbers = {group: number for group, (number, _) in read.items()}
    return (units.pop(), numbers) if len(units) == 1 else None


class _Plot:
    def __init__(self, scale: _Scale, measure: str, share: float) -> None:
        self._figure = Figure(figsize=(style.COLUMN_IN, _HEIGHT_IN), layout="constrained")
        self._axes: Axes = self._figure.subplots()
        self._scale, self._measure, self._share = scale, measure, share
        self.is_moving = False
        """Whether any point had not settled."""

    def add_curve(self, members: Sequence[Group], look: Style, shift: float) -> None:
        places = self._scale.places
        self._add([(places[one] + shift, one) for one in members if one in places], look)
        for one in members:
            if one not in places and self._scale.tags is None:
                self._add_level(one, look)

    def add_baselines(self, curves: Sequence[Sequence[Group]], varied: str) -> None:
        """Curves that have the same baselines share one line for them."""
        lines: dict[frozenset[Group], dict[Group, Group]] = {}
        for members in curves:
            for baselines in zip(*(one.baselines for one in members), strict=False):
                lines.setdefault(frozenset(baselines), dict(zip(members, baselines, strict=True)))
        firsts = [next(iter(line.values())) for line in lines.values()]
        for (distinct, line), first in zip(lines.items(), firsts, strict=True):
            kin = [other for other in firsts if other.baseline == first.baseline]
            own = {k: v for k, v in first.labels.items() if k != varied and len(kin) > 1}
            look = style.baseline_style(first, own, kin.index(first))
            if len(distinct) == 1:
                self._add_level(first, look)
            else:
                places = self._scale.places
                points = [(places[one], base) for one, base in line.items() if one in places]
                self._add(points, look._replace(marker=look.marker or "."))

    def finish(self, against: str, xlabel: str | None, note: str) -> Figure:
        axes, names = self._axes, [escaped(name) for name in self._scale.categories]
        if names:
            axes.set_xticks(range(len(names)), [name[:_TICK_CHARS_MAX] for name in names])
            axes.set_xlim(-0.5, len(names) - 0.5)
            if len(names) * max(map(len, names)) > _TICK_CHARS_MAX:
                for label in axes.get_xticklabels():
                    label.set(rotation=30, horizontalalignment="right", rotation_mode="anchor")
        else:
            style.scale_x(axes, against, list(self._scale.places.values()))
            axes.margins(x=0.1 if self._scale.tags else 0.05)
        axes.set_xlabel(escaped(xlabel or self._scale.title))
        title = style.title_of(self._measure)
        title = title if title[:2].isupper() else title[0].lower() + title[1:]
        axes.set_ylabel(f"{'Steady-state' if self._share else 'Final'} {title}")
        style.bound_y([axes], self._measure)
        style.finish(self._figure, note)
        return self._figure

    def _add_level(self, group: Group, look: Style) -> None:
        if level := group.steady(self._measure, self._share):
            style.draw_level(self._axes, level, look)

    def _add(self, points: Sequence[tuple[float, Group]], look: Style) -> None:
        axes, measure, share = self._axes, self._measure, self._share
        ordered = sorted(points, key=lambda point: point[0])
        known = [(x, one, found) for x, one in ordered if (found := one.steady(measure, share))]
        if not known:
            return
        places, means, margins = np.array([(x, *found) for x, _, found in known], float).T
        if self._scale.categories or len(known) == 1:
            look = look._replace(linestyle="none")
        axes.errorbar(places, means, margins, fmt="none", ecolor=look.color, lw=0.7, capsize=2)
        axes.plot(places, means, **look._asdict())
        for x, one, (y, _) in known:
            if not one.has_settled(measure, share):
                self.is_moving = True
                axes.plot(x, y, marker=look.marker, color=look.color, markerfacecolor="white")
            if not one.baseline and (tag := one.labels.get(self._scale.tags or "")):
                place, offset = (x, float(y)), (_TAG_GAP_PT, _TAG_GAP_PT)
                axes.annotate(escaped(tag), place, offset, textcoords="offset points")
