"""A sweep's figures as files. Importing this loads Matplotlib."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import matplotlib as mpl
from matplotlib.figure import Figure

from grassroots.core.settings.commands import Sweeping
from grassroots.experiments.sweeps.curves import draw_curves
from grassroots.experiments.sweeps.groups import Group
from grassroots.experiments.sweeps.steady import draw_steady
from grassroots.experiments.sweeps.style import PRINT
from grassroots.reports.files import write_figure

# What journals ask of a picture that is not in vectors.
_DPI = 300


def write_figures(
    groups: Sequence[Group], axes: Sequence[str], measure: str, sweeping: Sweeping
) -> None:
    with mpl.rc_context(PRINT):
        _write(sweeping.out, "msd", draw_curves(groups, measure, sweeping))
        if sweeping.against:
            _write(sweeping.out, "steady", draw_steady(groups, axes, measure, sweeping))


def _write(out: Path, stem: str, pages: Iterable[Figure]) -> None:
    for page, figure in enumerate(pages, start=1):
        name = f"{stem}-{page}" if page > 1 else stem
        write_figure(out / f"{name}.png", figure, _DPI)
        # Laying a figure out takes longer than drawing it, and the second file needs no other.
        figure.set_layout_engine("none")
        write_figure(out / f"{name}.pdf", figure)
