import csv
import gzip
import json
import struct

import networkx as nx
import numpy as np
import pytest
from click.testing import CliRunner

from grassroots.cli.reproduce import reproduce
from grassroots.core.errors import DataError, SettingsError, StorageError
from grassroots.core.settings.reproducing import Reproducing
from grassroots.experiments.reproductions import curves
from grassroots.experiments.reproductions.diffusion import (
    _read_graph,
    default_graph,
    reproduce_diffusion,
    weight_matrix,
)
from grassroots.experiments.reproductions.mnist import read_images
from grassroots.learning.diffusion.combining import chordal
from grassroots.reports.graphs.output import write_graph
from support.graphs import learn
from support.rounds import KITE
from support.shell import grassroots

IMAGES = np.random.default_rng(0).integers(0, 256, (200, 4, 4), dtype=np.uint8)


def idx(images):
    return struct.pack(">4I", 0x803, *images.shape) + images.tobytes()


def test_the_command_gives_the_papers_figures(tmp_path, data):
    topology = data / "paper_topology.edges"
    result = grassroots(
        "reproduce", "synthetic", "--runs", 2, "--topology", topology, "--out", tmp_path
    )
    steady = json.loads((tmp_path / "summary.json").read_text())["steady_msd_db"]
    expected = {"centralized": -21.4, "atc": -16.9, "cta": -14.6, "noncooperative": -7.1}
    assert steady == pytest.approx(expected, abs=0.7)
    assert f"{steady['atc']:.2f} dB" in result.stdout


def test_the_command_writes_figures_and_tables_that_match_its_summary(tmp_path):
    (tmp_path / "images.gz").write_bytes(gzip.compress(idx(IMAGES)))
    (tmp_path / "links.txt").write_text("a $\\b$\n$\\b$ =c\n=c d\n")
    out = tmp_path / "new" / "out"
    grassroots(
        "reproduce",
        "mnist",
        "--data",
        "images.gz",
        "--topology",
        "links.txt",
        "--out",
        out,
        cwd=tmp_path,
    )
    summary = json.loads((out / "summary.json").read_text())
    lines = list(csv.DictReader((out / "mnist.csv").read_text().splitlines()))
    assert len(lines) == summary["rounds"] == 50
    for method, steady in summary["steady_msd_db"].items():
        powers = [10 ** (float(line[method]) / 10) for line in lines[40:]]
        assert steady == pytest.approx(10 * np.log10(np.mean(powers)), abs=1e-3)
    assert (out / "mnist.png").read_bytes().startswith(b"\x89PNG")
    assert (out / "mnist.pdf").read_bytes().startswith(b"%PDF")
    assert "=" not in (out / "topology.csv").read_text()


@pytest.mark.parametrize("family", ["diffusion", "covariance"])
def test_a_run_does_not_depend_on_which_others_it_is_batched_with(family):
    experiment = curves.mnist(IMAGES.reshape(200, 16), 4)
    both, first, second = (
        curves.deviations(experiment, family, KITE, chordal, 0, runs)
        for runs in (range(2), range(1), range(1, 2))
    )
    np.testing.assert_allclose(both, first + second, rtol=1e-9)
    assert not np.allclose(first[-1], second[-1])


def test_the_default_graph_has_the_papers_size():
    for seed in range(5):
        graph = default_graph(seed)
        assert (len(graph), len(graph.edges), nx.is_connected(graph)) == (20, 37, True)


def test_weights_are_metropolis():
    np.testing.assert_allclose(weight_matrix(nx.Graph([(0, 1), (0, 2), (1, 2), (2, 3)])), KITE)


def test_mnist_is_read_as_it_is_usually_kept(tmp_path):
    labels = np.eye(10)[np.arange(200) % 10]
    np.savez(tmp_path / "flat.npz", X=IMAGES.reshape(200, 16), y=labels)
    np.savez(
        tmp_path / "split.npz", x_train=IMAGES[:150], y_train=labels[:, 0], x_test=IMAGES[150:]
    )
    (folder := tmp_path / "raw").mkdir()
    (folder / "t10k-images-idx3-ubyte.gz").write_bytes(gzip.compress(idx(IMAGES[:50])))
    (folder / "t10k-images.idx3-ubyte").write_bytes(idx(IMAGES[:50]))
    (folder / "train-images-idx3-ubyte").write_bytes(idx(IMAGES[50:]))
    (folder / "train-labels-idx1-ubyte").write_bytes(b"\0\0\x08\x01")
    (tmp_path / "unpacked.gz").write_bytes(idx(IMAGES))
    (tmp_path / "packed").write_bytes(gzip.compress(idx(IMAGES)))
    for name in ("flat.npz", "split.npz", "raw", "unpacked.gz", "packed"):
        np.testing.assert_array_equal(read_images(tmp_path / name), IMAGES.reshape(200, 16))


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a", b"", "neither"),
        ("a", idx(IMAGES)[:-1], "ends before"),
        ("a", struct.pack(">4I", 0x803, 2**31, 28, 28), "limit"),
        ("a.gz", gzip.compress(idx(IMAGES))[:50], "ended before"),
        ("a.npz", b"PK plain", "zip"),
        ("a", idx(IMAGES[:30]), "at least 200 images"),
        ("a", idx(0 * IMAGES), "blank"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_images_are_explained(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(DataError, match=cause):
        reproduce_diffusion("mnist", Reproducing(out=tmp_path / "out", data=tmp_path / name))
    assert not (tmp_path / "out").exists()


def test_a_learned_graph_without_edges_is_joined_up(tmp_path):
    write_graph(learn(np.random.default_rng(0).standard_normal((50, 4)), penalty=9), tmp_path)
    graph = _read_graph(tmp_path / "graph.graphml")
    assert (len(graph), len(graph.edges), nx.is_connected(graph)) == (4, 3, True)


def test_synthetic_refuses_data(tmp_path):
    result = CliRunner().invoke(reproduce, ["synthetic", "--data", "a.npz", "--out", str(tmp_path)])
    assert "generates its rows" in str(result.exception)


def test_bad_settings_are_explained_before_any_work(tmp_path):
    (split := tmp_path / "split.txt").write_text("0 1\n2 3\n")
    with pytest.raises(SettingsError, match="not connected"):
        reproduce_diffusion("synthetic", Reproducing(out=tmp_path, topology=split))
    with pytest.raises(SettingsError, match="needs --data"):
        reproduce_diffusion("mnist", Reproducing(out=tmp_path))
    with pytest.raises(StorageError, match="as a folder"):
        reproduce_diffusion("synthetic", Reproducing(out=split))
