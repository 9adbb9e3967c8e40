import matplotlib as mpl
import pytest

from grassroots.core.settings.commands import Sweeping
from grassroots.core.settings.sweeping import Drawing
from grassroots.experiments.sweeps import style
from grassroots.experiments.sweeps.curves import draw_curves
from grassroots.experiments.sweeps.drawing import write_figures
from grassroots.experiments.sweeps.steady import draw_steady
from support.sweeps import group


def steady(groups, *axes, **drawing):
    """The plot, and the points of each line in its legend."""
    (figure,) = draw_steady(groups, axes, "msd_db", Drawing(**drawing))
    (plot,) = figure.axes
    lines, names = plot.get_legend_handles_labels()
    return plot, {name: line.get_xydata().round(6) for name, line in zip(names, lines, strict=True)}


def test_a_method_without_the_rows_setting_is_drawn_in_every_row():
    groups = [group([0, -1], method="covariance")]
    groups += [group([0, -2], method="atc", step=step) for step in range(5)]
    pages = list(draw_curves(groups, "msd_db", Drawing()))
    assert [len(page.axes) for page in pages] == [12, 3]
    assert {len(axes.lines) for page in pages for axes in page.axes} == {2}


def test_the_steady_state_is_drawn_against_a_setting_in_its_unit():
    centre = group([-30], baseline="centralized")
    groups = [group([-20 + 100 * s], method="atc", delay=s) for s in (0.05, 0.0, 0.02)]
    groups.append(group([-25], method="covariance"))
    for one in groups:
        one.baselines.append(centre)
    plot, lines = steady(groups, "method", "delay", against="delay")
    assert (plot.get_xlabel(), plot.get_ylabel()) == ("Delay (ms)", "Steady-state MSD (dB)")
    assert lines.pop("method atc").tolist() == [[0, -20], [20, -18], [50, -15]]
    levels = {name: set(points[:, 1]) for name, points in lines.items()}
    assert levels == {"method covariance": {-25}, "Centralized": {-30}}


@pytest.mark.parametrize(
    ("values", "title", "places"),
    [([0, "1round", "5rounds"], "Delay (rounds)", [0, 1, 5]), (["5rounds", "1s"], "Delay", [0, 1])],
)
def test_labels_are_numbers_only_if_they_share_a_unit(values, title, places):
    plot, lines = steady([group([0], delay=value) for value in values], "delay", against="delay")
    assert (plot.get_xlabel(), lines["Network"][:, 0].tolist()) == (title, places)


def test_a_share_is_drawn_as_it_was_typed():
    groups = [group([0], liars=label) for label in ("0%", "25%")]
    for one, share in zip(groups, (0.0, 0.25), strict=True):
        one.values["liars"] = share
    plot, lines = steady(groups, "liars", against="liars")
    assert (plot.get_xlabel(), lines["Network"][:, 0].tolist()) == ("Liars (%)", [0, 25])


def test_counts_and_shares_have_no_axis_in_common():
    plot, _ = steady([group([0], liars=some) for some in (0, 1, 0.5)], "liars", against="liars")
    assert [label.get_text() for label in plot.get_xticklabels()] == ["0", "1", "0.5"]


def test_against_a_measure_numbers_share_a_line_and_names_do_not():
    groups = [group([-9] * 4, batch=1), group([-8], batch=4)]
    plot, lines = steady(groups, "batch", against="bytes-sent")
    assert lines["Network"].tolist() == [[1, -8], [4, -9]]
    assert [text.get_text() for text in plot.texts] == ["4", "1"]
    groups = [group([-9] * 4, compress="none"), group([-8], compress="8bit")]
    _, lines = steady(groups, "compress", against="bytes-sent")
    assert [lines[f"compress {way}"].tolist() for way in ("none", "8bit")] == [[[4, -9]], [[1, -8]]]


def test_no_two_lines_are_alike_in_grey():
    assert len({style.curve_style("", index)[2:] for index in range(24)}) == 24


def test_labels_stay_text_and_fonts_are_embedded_for_print(tmp_path):
    groups = [group([0, -1], scenario=name) for name in ("$\\bad{$", "_calm")]
    sweeping = Sweeping(out=tmp_path, against="scenario", along="rounds")
    write_figures(groups, ["scenario"], "msd_db", sweeping)
    for name in ("msd", "steady"):
        assert b"Type3" not in (tmp_path / f"{name}.pdf").read_bytes()
        assert (tmp_path / f"{name}.png").exists()
    with mpl.rc_context(style.PRINT):
        (figure,) = draw_curves(groups, "msd_db", sweeping)
    assert [text.get_text().strip() for text in figure.legends[0].texts] == ["$\\bad{$", "_calm"]
