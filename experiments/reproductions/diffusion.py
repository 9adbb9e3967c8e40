"""Reproduce Figure 1 of the diffusion paper: run every method, then write tables and plots."""

import random
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Literal

import networkx as nx
import numpy as np
from joblib import delayed, parallel_config
from numpy.typing import ArrayLike

from grassroots.coordinator.topology import join_up, load_graph, metropolis, natural
from grassroots.core.arrays import Array
from grassroots.core.errors import SettingsError
from grassroots.core.folder import make_folder
from grassroots.core.limits import NEIGHBOURS_MAX
from grassroots.core.settings.reproducing import Reproducing
from grassroots.experiments.cores import pool
from grassroots.experiments.reproductions import curves as paper
from grassroots.experiments.reproductions.figure import draw
from grassroots.experiments.reproductions.mnist import read_images
from grassroots.learning.diffusion.combining import guarded
from grassroots.learning.registry import find_combiner
from grassroots.reports.files import write_figure, write_json, write_table

Progress = Callable[[int, int], None]

_PAPER_METHODS = ("centralized", "noncooperative", "atc", "cta")
_BASELINES = ("drsgd", "covariance")


def reproduce_diffusion(
    name: Literal["synthetic", "mnist"], settings: Reproducing, progress: Progress | None = None
) -> dict[str, Any]:
    """Write the figure, its tables and `summary.json` to `settings.out`, and return the summary.

    `progress` is told how many pieces of work are done, and how many there are.
    """
    graph = _read_graph(settings.topology) if settings.topology else default_graph(settings.seed)
    if name == "synthetic":
        experiment = paper.synthetic(len(graph))
    elif settings.data:
        experiment = paper.mnist(read_images(settings.data), len(graph))
    else:
        raise SettingsError("mnist needs --data: an .npz, an IDX file of images, or their folder")
    find_combiner(settings.combine)
    make_folder(settings.out)

    runs = settings.runs or experiment.runs
    curves = _measure(experiment, weight_matrix(graph), settings, runs, progress)
    last_fifth = slice(-max(experiment.rounds // 5, paper.COVARIANCE_PERIOD), None)
    steady = {m: float(_decibels(np.nanmean(curve[last_fifth]))) for m, curve in curves.items()}
    summary = {
        "experiment": name,
        "steady_msd_db": {method: steady[method] for method in _PAPER_METHODS},
        "baseline_steady_msd_db": {method: steady[method] for method in _BASELINES},
        "message_bytes": paper.message_bytes(experiment.manifold),
        "covariance_rounds_per_message": paper.COVARIANCE_PERIOD,
        "agents": len(graph),
        "links": graph.number_of_edges(),
        "features": experiment.manifold.shape[0],
        "components": experiment.manifold.shape[1],
        "step": experiment.step,
        "combine": settings.combine,
        "rounds": experiment.rounds,
        "runs": runs,
        "seed": settings.seed,
    }
    _write(settings.out, graph, {m: _decibels(curve) for m, curve in curves.items()}, summary)
    return summary


def default_graph(seed: int) -> nx.Graph:
    """A random connected graph of the paper's size."""
    rng = random.Random(seed)
    while not nx.is_connected(graph := nx.gnm_random_graph(20, 37, rng)):
        pass
    return graph


def weight_matrix(graph: nx.Graph) -> Array:
    """The Metropolis weights, with each agent's own on the diagonal, in the nodes' order."""
    index = {node: number for number, node in enumerate(graph)}
    weights = np.zeros((len(graph), len(graph)))
    for node, links in metropolis(graph).items():
        weights[index[node], [index[other] for other in links]] = list(links.values())
    np.fill_diagonal(weights, 1 - weights.sum(axis=1))
    return weights


def message_note(summary: Mapping[str, Any]) -> str:
    sizes = summary["message_bytes"]
    return (
        f"ATC, CTA and DRSGD send a basis of {sizes['basis']:,} bytes every round. covariance "
        f"sends {sizes['covariance']:,} bytes once in {paper.COVARIANCE_PERIOD} rounds."
    )


def _read_graph(path: Path) -> nx.Graph:
    loaded = load_graph(path)
    if loaded.graph["learned"]:
        loaded = join_up(loaded)
    if not nx.is_connected(loaded):
        parts = nx.number_connected_components(loaded)
        raise SettingsError(f"the topology {path} is not connected: it has {parts} parts")
    if max(degree for _, degree in loaded.degree) > NEIGHBOURS_MAX:
        raise SettingsError(f"{path} gives an agent over {NEIGHBOURS_MAX} neighbours")
    # The order of a file's lines must not decide which agent gets which rows.
    graph = nx.empty_graph(sorted(loaded, key=natural))
    graph.add_edges_from(loaded.edges)
    return graph


def _measure(
    experiment: paper.Experiment,
    weights: Array,
    settings: Reproducing,
    runs: int,
    progress: Progress | None,
) -> dict[str, Array]:
    """Each method's mean square deviation in each round. The number of cores does not alter it."""
    rule, size = guarded(settings.combine, find_combiner(settings.combine)), experiment.runs_at_once
    pieces = [(f, range(runs)[i : i + size]) for f in paper.FAMILIES for i in range(0, runs, size)]
    curves = {method: np.zeros(experiment.rounds) for method in _PAPER_METHODS + _BASELINES}
    with parallel_config("loky", inner_max_num_threads=1):
        results = pool(return_as="generator")(
            delayed(paper.deviations)(experiment, family, weights, rule, settings.seed, some)
            for family, some in pieces
        )
        for done, ((family, _), sums) in enumerate(zip(pieces, results, strict=True), start=1):
            for method, total in zip(paper.FAMILIES[family], sums.T, strict=True):
                curves[method] += total / runs
            if progress:
                progress(done, len(pieces))
    return curves


def _decibels(power: ArrayLike) -> Array:
    decibels: Array = np.round(10 * np.log10(np.maximum(power, 1e-32)), 4)
    return decibels


def _write(
    out: Path, graph: nx.Graph, curves_db: Mapping[str, Array], summary: Mapping[str, Any]
) -> None:
    name, runs = summary["experiment"], summary["runs"]
    lines = [
        [number, *("" if np.isnan(value) else value for value in values)]
        for number, values in enumerate(zip(*curves_db.values(), strict=True), start=1)
    ]
    write_table(out / f"{name}.csv", ["round", *curves_db], lines)
    numbered = nx.convert_node_labels_to_integers(graph)
    write_table(out / "topology.csv", ["source", "target"], numbered.edges)
    title = (
        f"{'MNIST' if name == 'mnist' else 'Synthetic data'}: {summary['components']} of "
        f"{summary['features']} dimensions, step {summary['step']}, {runs} run{'s' * (runs > 1)}"
    )
    figure = draw(graph, curves_db, title, message_note(summary))
    for kind in ("png", "pdf"):
        write_figure(out / f"{name}.{kind}", figure)
    write_json(out / "summary.json", summary)
