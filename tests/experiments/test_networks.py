"""Arrows, weights, topologies that change, participation and latency."""

from pathlib import Path

import networkx as nx
import numpy as np
import pytest

from grassroots.core.errors import SettingsError
from grassroots.experiments import run, simulate
from grassroots.geometry.euclidean import Euclidean
from grassroots.learning import registry
from grassroots.learning.diffusion import Diffusion
from grassroots.protocol.codec import decode
from support.pooled import msd_db, pooled_basis, uneven_rows
from support.simulated import simulation

SHARES = uneven_rows(0, [100, 400, 150, 300, 200], features=6)
POOLED = pooled_basis(SHARES, 2)
ROUNDS = 12
STREAMS = np.random.default_rng(0).normal(size=(4, ROUNDS, 2))
MATRIX = np.array([[5, 3, 0, 2], [0, 6, 4, 0], [1, 0, 2, 7], [6, 0, 0, 4]]) / 10
RING = (np.eye(4) + np.roll(np.eye(4), 1, axis=0) + np.roll(np.eye(4), -1, axis=0)) / 3
STAR = np.array([[1, 1, 1, 1], [1, 3, 0, 0], [1, 0, 3, 0], [1, 0, 0, 3]]) / 4


@pytest.fixture(autouse=True)
def _here(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(registry._METHODS, "registered", {})
    mean = Diffusion(Euclidean(2), lambda x, rows: x - rows.mean(axis=0), 0.5, start=np.zeros(2))
    registry.register_method("mean", mean)


def write(name, text):
    Path(name).write_text(text)
    return name


def diffused(start=simulate, **settings):
    outcome = start(list(STREAMS), components=1, method="mean", rounds=ROUNDS, **settings)
    return np.array(list(outcome.points.values()))


def by_the_equations(matrices, every=1):
    points = np.zeros((4, 2))
    for t in range(ROUNDS):
        points = matrices[t // every % len(matrices)] @ (points + STREAMS[:, t]) / 2
    return points


@pytest.mark.parametrize("lockstep", [False, True])
@pytest.mark.parametrize("form", ["npy", "csv", "graphml", "edges"])
def test_the_users_weights_are_those_of_the_equations(form, lockstep):
    np.save("w.npy", MATRIX)
    order = [2, 0, 3, 1]
    lines = [f"agent{k}," + ",".join(map(str, MATRIX[k, order])) for k in order]
    write("w.csv", "\n".join([",agent2,agent0,agent3,agent1", *lines]))
    graph = nx.DiGraph(MATRIX.T)
    nx.write_graphml(graph, "w.graphml")
    write("w.edges", "".join(f"{a} -> {b} {w}\n" for a, b, w in graph.edges(data="weight")))
    given = {"weights" if form in ("npy", "csv") else "topology": f"w.{form}"}
    np.testing.assert_allclose(diffused(lockstep=lockstep, **given), by_the_equations([MATRIX]))


def test_weights_that_leave_nothing_keep_their_proportions():
    path = write("path", "0 1 2\n1 2 4\n2 3 2\n")
    matrix = np.array([[7, 2, 0, 0], [2, 3, 4, 0], [0, 4, 3, 2], [0, 0, 2, 7]]) / 9
    np.testing.assert_allclose(diffused(topology=path), by_the_equations([matrix]))


@pytest.mark.parametrize(("start", "lockstep"), [(simulate, False), (simulate, True), (run, True)])
def test_topologies_take_turns(start, lockstep):
    points = diffused(start, topology="ring,star", switch_every=3, lockstep=lockstep)
    np.testing.assert_allclose(points, by_the_equations([RING, STAR], every=3))


def test_plain_arrows_give_every_agent_the_same_say():
    points = diffused(topology=write("arrows", "0 -> 1\n1 -> 2\n2 -> 3\n3 -> 0\n0 -> 2\n1 -> 0\n"))
    np.testing.assert_allclose(points.mean(axis=0), by_the_equations([np.eye(4)]).mean(axis=0))


@pytest.mark.parametrize(
    "settings",
    [
        {"topology": "directed-ring"},
        {"topology": "directed-ring", "compress": "8bit", "lockstep": True},
        {
            "topology": "directed-ring",
            "faults": [{"crash": True, "agents": "a1", "at": 0.01, "duration": 1}],
        },
        {"topology": "arrows", "loss": 0.3, "duplicate": 0.3, "reorder": 0.3},
        {"topology": "there,back", "switch_every": 4},
        {"topology": "geometric", "switch_every": 2},
        {"topology": "weighted"},
        {"participation": 0.4},
    ],
    ids=str,
)
def test_push_sum_reaches_the_pooled_pca(settings):
    write("arrows", "0 -> 1\n1 -> 2\n2 -> 3\n3 -> 4\n4 -> 0\n0 -> 2\n1 -> 0\n")
    write("there", "0 -> 1\n1 -> 2\n2 -> 3\n3 -> 4\n")
    write("back", "1 -> 0\n2 -> 1\n3 -> 2\n4 -> 3\n")
    write("weighted", "0 1 .1\n1 2 .6\n2 3 .3\n3 4 .2\n")
    outcome = simulation(SHARES, timeout=30, **settings).run()
    assert outcome.summary["ending"] == "finished"
    assert msd_db(outcome.points.values(), POOLED) < -120
    assert outcome.model.rows == pytest.approx(1150, rel=1e-6)


def test_live_push_sum_on_a_directed_ring_reaches_the_pooled_pca():
    assert run(SHARES, components=2, topology="directed-ring").summary["msd_db"] < -120


@pytest.mark.parametrize("method", ["covariance", "atc"])
def test_numbers_travel_only_along_the_arrows(method):
    network, carried = simulation(SHARES, topology="directed-ring", method=method, batch=100), set()
    for device in network.devices.values():

        def watch(sender, frames, post=device._post):
            items = [(key, getattr(decode(frame), "item", None)) for key, frame in frames]
            carried.update(
                (sender, k) for k, i in items if i and getattr(decode(i), "arrays", None)
            )
            post(sender, frames)

        device._post = watch
    network.run()
    assert carried == {(f"a{k}", f"a{(k + 1) % 5}") for k in range(5)}


@pytest.mark.parametrize("lockstep", [False, True])
@pytest.mark.parametrize(
    "settings",
    [{"topology": "directed-ring"}, {"topology": "ring,star"}, {"participation": 0.5}],
    ids=str,
)
def test_the_papers_method_comes_to_agree_under_loss(settings, lockstep):
    method = {"method": "atc", "batch": 50, "lockstep": lockstep, "combine": "chordal"}
    summary = simulation(SHARES, loss=0.1, timeout=60, **method, **settings).run().summary
    assert summary["ending"] == "finished"
    assert summary["disagreement_db"] < -60


def test_an_agent_learns_in_its_share_of_the_rounds():
    summary = simulate(SHARES, components=2, method="atc", rounds=100, participation=0.3).summary
    assert summary["rows"] == pytest.approx(0.3 * 100 * 5, rel=0.2)


def test_a_method_that_tracks_is_right_under_random_participation():
    outcome = simulate(SHARES, components=2, method="deepca", participation=0.7, timeout=5)
    assert outcome.summary["msd_db"] < -80


@pytest.mark.parametrize("setting", ["latency", "positions"])
def test_each_link_has_its_own_latency(setting):
    write("latency.csv", "0,0.02,0.1\n0.04,0,0.1\n0.06,0.12,0\n")
    write("positions.csv", "agent,x,y\nagent2,0,16000\nagent0,0,0\nagent1,6000,0\n")
    summary = simulate(SHARES[:3], components=2, **{setting: f"{setting}.csv"}).summary
    far = 0.22 if setting == "latency" else np.hypot(0.06, 0.16)
    trips = [link["round_trip_s"] for link in summary["network"]["links"]]
    assert trips == pytest.approx([0.06, 0.16, far], abs=0.005)


@pytest.mark.parametrize(
    ("settings", "text", "cause"),
    [
        ({"topology": "f"}, "0 -> 1\n1 -> 2\n", "no arrows lead from agent2 to agent1"),
        ({"weights": "f"}, ".5,.5,.5\n.5,.5,0\n0,0,.5\n", "row 1 sums to 1.5. Its columns do"),
        ({"weights": "f"}, "0,1,0\n0,0,1\n1,0,0\n", "round for ever"),
        ({"weights": "f"}, "2,-1,0\n0,1,0\n0,0,1\n", "negative"),
        ({"weights": "f"}, ".5,.5\n.5,.5\n", "2 agents, not 3"),
        ({"weights": "f", "topology": "ring"}, "", "cannot go with a topology"),
        ({"latency": "f"}, "0,1\n", "a row and a column"),
        ({"latency": "f"}, "", "equally many numbers"),
        ({"positions": "f"}, "a,0,0\n", "no agent agent0"),
        ({"topology": "ring", "switch_every": 2}, "", "never changes"),
        ({"topology": "ring,star", "switch_every": "2s"}, "", "number of rounds"),
        ({"topology": "directed-ring", "method": "deepca"}, "", "count alike"),
        ({"topology": "directed-ring", "rank": 3}, "", "--rank 6"),
        ({"compress": "top-20%", "method": "tracking"}, "", "needs every entry"),
    ],
    ids=range(14),
)
def test_what_would_go_wrong_is_refused_with_the_cause(settings, text, cause):
    write("f", text)
    with pytest.raises(SettingsError, match=cause):
        simulate(SHARES[:3], components=2, **settings)
