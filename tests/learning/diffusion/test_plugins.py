import subprocess
import sys

import cloudpickle
import numpy as np
import pytest

from grassroots.core.errors import DataError, MessageError, SettingsError
from grassroots.core.settings.learning import Learning
from grassroots.geometry.euclidean import Euclidean
from grassroots.geometry.spd import SPD
from grassroots.geometry.sphere import Sphere
from grassroots.learning import registry
from grassroots.learning.diffusion import Diffusion
from grassroots.learning.learner import Neighbour
from support.rounds import KITE, learners, play, settle


@pytest.fixture(autouse=True)
def _empty_registry(monkeypatch):
    for table in (registry._METHODS, registry._COMBINERS):
        monkeypatch.setattr(table, "registered", {})
        monkeypatch.setattr(table, "_loaded", {})


def lms(weights, rows):
    inputs, targets = rows[:, :-1], rows[:, -1]
    return inputs.T @ (inputs @ weights - targets) / len(rows)


def regression(rounds=40):
    inputs = np.random.default_rng(0).standard_normal((4, rounds, 4))
    inputs[..., -1] = inputs[..., :3] @ [1, -2, 3] + 0.1 * inputs[..., -1]
    return inputs


@pytest.mark.parametrize("order", ["atc", "cta"])
@pytest.mark.parametrize("rule", ["frechet", "chordal", "step"])
def test_flat_space_gives_diffusion_lms(order, rule):
    method = Diffusion(lambda n: Euclidean(n - 1), lms, order=order, start=np.zeros(3))
    registry.register_method("lms", method)
    streams, network = (
        regression(),
        learners(4, 4, components=1, method="lms", combine=rule, step=0.1),
    )
    play(network, streams, KITE)
    w = np.zeros((4, 3))
    for rows in streams.swapaxes(0, 1):
        w = KITE @ w if order == "cta" else w
        w = w + 0.1 * rows[:, :3] * (rows[:, 3] - (rows[:, :3] * w).sum(axis=1))[:, None]
        w = KITE @ w if order == "atc" else w
    np.testing.assert_allclose([learner.point() for learner in network], w, atol=1e-12)


@pytest.mark.parametrize("manifold", [SPD(2), Sphere(4)], ids=["spd", "sphere"])
def test_agents_find_the_mean_of_a_stream_of_points(manifold):
    rng = np.random.default_rng(3)
    centre = manifold.random_point(rng)
    noise = manifold.projection(centre, 0.1 * rng.standard_normal((4, 120, *manifold.shape)))
    streams = manifold.exp(centre, noise).reshape(4, 120, 4)
    streams[0, 5, 1] = np.nan

    def gradient(point, rows):
        return -manifold.log(point, rows.reshape(-1, *manifold.shape)).mean(axis=0)

    registry.register_method("mean", Diffusion(manifold, gradient, step=0.1))
    network = learners(4, 4, components=1, method="mean")
    assert network[0].point() is None
    play(network, streams, KITE)
    settle(network, KITE)
    assert max(manifold.distance(centre, learner.point()) for learner in network) < 0.1
    with pytest.raises(MessageError, match="off-manifold"):
        network[0].check({**network[1].message(), "point": np.zeros(manifold.shape)})


@pytest.mark.parametrize(
    ("method", "error", "cause"),
    [
        (Diffusion(Euclidean(3), lms, step=1e9), DataError, "diverged"),
        (Diffusion(Euclidean(3), lambda point, rows: point * np.nan), DataError, "diverged"),
        (Diffusion(Euclidean(3), lambda point, rows: rows), SettingsError, r"shape \(1, 4\)"),
        (Diffusion(Sphere(3), lms, start=np.ones(3)), SettingsError, "not on its manifold"),
        (Diffusion(Euclidean(3), lambda point, rows: point + 1j), SettingsError, "is complex"),
        (Diffusion(Euclidean(3), lms, start=np.ones(3) * 1j), SettingsError, "is complex"),
    ],
)
def test_a_faulty_plugin_is_named(method, error, cause):
    registry.register_method("faulty", method)
    with pytest.raises(error, match=f"faulty.*{cause}"):
        play(learners(4, 4, components=1, method="faulty"), regression(), KITE)


def test_a_rule_sees_each_state_weight_and_age():
    seen = []

    def last_word(manifold, points, weights, ages):
        seen.append((points.shape, weights.tolist(), ages.tolist()))
        return points[-1]

    registry.register_combiner("last-word", last_word)
    own, other = learners(2, 4, components=2, method="atc", combine="last-word")
    other.adapt(regression()[0])
    own.combine([Neighbour(other.message(), 0.25, 3)])
    assert seen == [((2, 4, 2), [0.75, 0.25], [0, 3])]
    np.testing.assert_array_equal(own.point(), other.point())


@pytest.mark.parametrize(
    "fault",
    [lambda points: points, lambda points: points.mean(axis=0), lambda points: points[0] + 1j],
)
def test_a_rule_that_leaves_the_manifold_is_named(fault):
    registry.register_combiner("flat", lambda manifold, points, weights, ages: fault(points))
    with pytest.raises(SettingsError, match=r"flat.*not a point"):
        play(learners(4, 4, components=2, method="atc", combine="flat"), regression(), KITE)


def test_a_child_process_adopts_what_was_registered_and_stays_light():
    registry.register_method("still", Diffusion(Sphere(2), lambda point, rows: 0 * point))
    child = """
import pickle, sys
from grassroots.core.settings.learning import Learning
from grassroots.learning import registry
registry.adopt(pickle.load(sys.stdin.buffer))
for method in ("still", "atc", "drsgd"):
    print(registry.make_learner(Learning(components=1, method=method), "abc").manifold.shape)
assert not {"scipy", "networkx"} & sys.modules.keys()
"""
    carried = cloudpickle.dumps(registry.registered())
    result = subprocess.run([sys.executable, "-c", child], input=carried, capture_output=True)
    assert (result.returncode, result.stdout.split()[0]) == (0, b"(2,)"), result.stderr


def test_installed_packages_offer_plugins_through_entry_points(tmp_path, monkeypatch):
    (tmp_path / "sample_plugin.py").write_text(
        "from grassroots.learning.diffusion.combining import step as rule\n"
        "from grassroots.learning.diffusion.subspace import SubspaceLearner as Mine\n"
    )
    (info := tmp_path / "sample_plugin-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: sample-plugin\nVersion: 1\n")
    (info / "entry_points.txt").write_text(
        "[grassroots.methods]\nmine = sample_plugin:Mine\nbroken = sample_plugin:absent\n"
        "[grassroots.combiners]\nrule = sample_plugin:rule\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    assert learners(1, 3, components=2, method="mine", combine="rule")[0].manifold.shape == (3, 2)
    with pytest.raises(SettingsError, match="broken failed to load"):
        registry.check_names(Learning(components=1, method="broken"))


@pytest.mark.parametrize("setting", ["method", "combine"])
def test_settings_cannot_name_an_import_path(setting):
    with pytest.raises(SettingsError, match="is not installed"):
        registry.check_names(
            Learning.parse({"components": 1, "method": "atc", setting: "math:sqrt"})
        )


@pytest.mark.parametrize(("name", "method"), [("atc", print), ("a b", print), ("fine", 3)])
def test_bad_registrations_are_refused(name, method):
    with pytest.raises(SettingsError, match=name):
        registry.register_method(name, method)
