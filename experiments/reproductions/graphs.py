"""The graph paper's figures: ROC curves of eight methods, and the animal and GNSS graphs."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from joblib import delayed, parallel_config
from matplotlib.figure import Figure

from grassroots.core.arrays import Array
from grassroots.core.errors import DataError
from grassroots.core.folder import make_folder
from grassroots.core.settings.graphing import Graphing
from grassroots.core.settings.reading import Reading
from grassroots.experiments.cores import pool
from grassroots.experiments.reproductions import recovery
from grassroots.learning.graphs.learn import learn_graph
from grassroots.reports.files import write_figure, write_json, write_table
from grassroots.reports.graphs.output import summarise, write_graph
from grassroots.reports.graphs.picture import add_legend, draw_graph
from grassroots.streams.opening import Table, read_table

_RUNS = 20
# joblib's word for every core.
_JOBS = -1
_RECOVERY_RANK = 20
_FALSE_RATES = np.linspace(0, 1, 201)
# name: the rank of its factor models, and its number of clusters
_DATA_SETS = {"animals": (10, 6), "gnss": (4, 3)}
_COLOURS = ("#999999", "#56B4E9", "#0072B2", "#E69F00", "#D55E00", "#009E73", "#CC79A7", "#000000")


def _methods(rank: int, clusters: int) -> dict[str, Graphing]:
    """GLasso and GGM are one model: solved exactly, and by the paper's smooth descent."""
    return {
        "GLasso": Graphing(df=math.inf),
        "GGM": Graphing(df=math.inf, solver="riemannian"),
        "EGM": Graphing(),
        "GGFM": Graphing(df=math.inf, rank=rank),
        "EGFM": Graphing(rank=rank),
        "NGL": Graphing(laplacian="ngl"),
        "SGL": Graphing(laplacian="sgl", clusters=clusters),
        "StGL": Graphing(laplacian="stgl", clusters=clusters),
    }


def reproduce_graphs(out: Path, runs: int | None, data: Path | None, seed: int) -> dict[str, Any]:
    """Write the figures, their tables and `summary.json` to `out`, and return the summary."""
    tables = _read_data(data) if data else {}
    make_folder(out)
    runs = runs or _RUNS
    methods = list(_methods(_RECOVERY_RANK, 1))
    with parallel_config("loky", inner_max_num_threads=1):
        results = pool(_JOBS)(
            delayed(_recover)(family, seed + run)
            for family in recovery.FAMILIES
            for run in range(runs)
        )
    means = np.reshape(results, (len(recovery.FAMILIES), runs, len(methods), -1)).mean(axis=1)
    areas, curves = {}, {}
    for family, mean in zip(recovery.FAMILIES, means, strict=True):
        areas[family] = dict(zip(methods, mean[:, 0].round(4).tolist(), strict=True))
        curves[family] = mean[:, 1:]
    lines = [
        (family, f"{false:g}", *true.round(4))
        for family, curve in curves.items()
        for false, true in zip(_FALSE_RATES, curve.T, strict=True)
    ]
    write_table(out / "roc.csv", ("family", "false_positive_rate", *methods), lines)
    write_figure(out / "roc.png", _draw_curves(curves, areas, runs))
    summary = {"experiment": "graphs", "runs": runs, "seed": seed, "auc": areas}
    summary |= {name: _compare(name, table, out) for name, table in tables.items()}
    write_json(out / "summary.json", summary)
    return summary


def _read_data(folder: Path) -> dict[str, Table]:
    paths = {name: path for name in _DATA_SETS if (path := folder / f"{name}.csv").is_file()}
    if not paths:
        raise DataError(f"{folder} is not a folder that holds animals.csv or gnss.csv")
    return {name: read_table(path, Reading()) for name, path in paths.items()}


def _recover(family: str, seed: int) -> Array:
    """For each method, the area under its curve and then its true rates at `_FALSE_RATES`."""
    rows, linked = recovery.draw_problem(family, seed)
    names = [str(number) for number in range(recovery.VARIABLES)]
    curves = [
        recovery.roc_curve(learn_graph(rows, names, settings).precision, linked)
        for settings in _methods(_RECOVERY_RANK, 1).values()
    ]
    return np.array([[recovery.area(*c), *np.interp(_FALSE_RATES, *c)] for c in curves])


def _draw_curves(
    curves: Mapping[str, Array], areas: Mapping[str, Mapping[str, float]], runs: int
) -> Figure:
    figure = Figure(figsize=(11, 9), layout="constrained")
    for axes, family in zip(figure.subplots(2, 2).flat, curves, strict=False):
        methods = zip(areas[family].items(), curves[family], _COLOURS, strict=True)
        for (method, area), curve, colour in methods:
            dashes = "--" if method in ("GGM", "NGL", "SGL", "StGL") else "-"
            axes.plot(_FALSE_RATES, curve, dashes, color=colour, label=f"{method} {area:.3f}")
        axes.set(title=family, xlabel="False positive rate", ylabel="True positive rate")
        axes.set_ylim(0, 1.02)
        axes.grid(alpha=0.3)
        axes.legend(title="Area", loc="lower right")
    figure.suptitle(
        f"Edge recovery: {recovery.VARIABLES} variables, {recovery.ROWS} Student rows "
        f"(ν = {recovery.DF}), mean of {runs} run{'s' * (runs > 1)}"
    )
    return figure


def _compare(name: str, table: Table, out: Path) -> dict[str, Any]:
    """Every method's graph of one data set, on one sheet and in a folder each."""
    figure = Figure(figsize=(28, 14), layout="constrained")
    methods = _methods(*_DATA_SETS[name])
    summaries = {}
    for axes, (method, settings) in zip(figure.subplots(2, 4).flat, methods.items(), strict=True):
        graph = learn_graph(table.rows, table.columns, settings)
        draw_graph(axes, graph)
        axes.set_title(axes.get_title().replace(graph.method, method, 1))
        write_graph(graph, out / name / method)
        summaries[method] = summarise(graph)
    add_legend(figure)
    write_figure(out / f"{name}.png", figure)
    return summaries
