"""When rounds begin and end, whatever the learner and the links."""

import numpy as np
import pytest

from grassroots.core.errors import SettingsError
from grassroots.experiments import simulate
from grassroots.geometry.euclidean import Euclidean
from grassroots.geometry.spd import SPD
from grassroots.learning import registry
from grassroots.learning.diffusion import Diffusion
from grassroots.learning.learner import Learner
from support.pooled import uneven_rows

SHARES = uneven_rows(0, [2000] * 8)
SMALL = [rows[:20, :2] for rows in SHARES[:4]]


@pytest.fixture(autouse=True)
def _own_registry(monkeypatch):
    monkeypatch.setattr(registry._METHODS, "registered", {})


class Holder(Learner):
    """Keeps its rows, and steps towards their mean in every round."""

    extra = np.zeros(1)

    def __init__(self, settings, feature_names):
        super().__init__(settings, feature_names)
        self.manifold, self.senders = Euclidean(2), set()
        self.x = self.goal = np.zeros(2)

    def batch_rows(self):
        return 1000

    def adapt(self, rows):
        self.goal = rows.mean(axis=0) if len(rows) else self.goal
        self.x = self.x + 0.5 * (self.goal - self.x)

    def message(self):
        return {"x": self.x, "extra": self.extra}

    def combine(self, neighbours):
        self.senders |= {neighbour.sender for neighbour in neighbours}
        assert all(n.state["extra"].dtype == self.extra.dtype for n in neighbours)
        self.x = self.x + sum(n.weight * (n.state["x"] - self.x) for n in neighbours)

    def check(self, message):
        pass

    def agrees(self, first, second):
        return np.allclose(first["x"], second["x"], rtol=0, atol=1e-6)

    def point(self):
        return self.x

    def metrics(self):
        return {"senders": len(self.senders - {""}), "unknown": np.nan}

    def state(self):
        return {"x": self.x, "goal": self.goal}

    def restore(self, state):
        self.x, self.goal = state["x"], state["goal"]


def hold(shares=SMALL, extra=Holder.extra, **settings):
    registry.register_method("holder", type("Holder", (Holder,), {"extra": extra}))
    return simulate(shares, components=1, method="holder", topology="ring", **settings)


@pytest.mark.parametrize(
    "settings",
    [
        {"batch": 1, "rounds": 300, "delay": "20ms"},
        {"batch": 1, "rounds": 300, "loss": 0.3},
        {"rounds": 15},
        {"batch": 1, "rounds": 100, "delay": "2s", "method": "atc"},
    ],
    ids=str,
)
def test_rounds_are_not_used_up_before_the_links_are_greeted(settings):
    alone = simulate(SHARES, components=2, **settings | {"loss": 1}).summary
    assert simulate(SHARES, components=2, **settings).summary["msd_db"] < alone["msd_db"] - 8


@pytest.mark.parametrize(("late", "age"), [("use", 5), ("drop", 0), ("wait", 0)])
def test_a_learner_that_holds_its_rows_has_all_its_rounds_and_its_delay(late, age):
    summary = hold(rounds=80, delay="5rounds", late=late).summary
    assert (summary["ending"], summary["rounds"], summary["mean_age"]) == ("finished", 80, age)


def test_a_lone_learner_iterates_until_it_agrees_with_itself():
    (point,) = hold(SMALL[:1]).points.values()
    np.testing.assert_allclose(point, SMALL[0].mean(axis=0), atol=1e-5)


@pytest.mark.parametrize("dtype", ["int8", "float16", "bool", "complex64"])
def test_a_message_keeps_its_types_and_names_its_sender(dtype):
    assert hold(extra=np.full(3, 100).astype(dtype), rounds=5).samples[-1].metrics == {"senders": 2}


def test_a_message_of_text_is_refused():
    with pytest.raises(SettingsError, match="'extra' in the method's message is <U1"):
        hold(extra=np.array(["a"]), rounds=5)


@pytest.mark.parametrize("method", [{}, {"method": "atc", "lockstep": True}], ids=str)
def test_a_run_whose_links_carry_next_to_nothing_ends_with_the_cause(method):
    summary = simulate(SMALL, components=1, loss=0.999, **method).summary
    assert summary["ending"] == "timeout"
    assert "ended early: under the fault “loss 99.9%”" in summary["caveats"][0]


def test_a_large_ill_conditioned_point_is_reported_whole():
    axes = np.linalg.qr(np.random.default_rng(0).normal(size=(33, 33))).Q
    start = axes * np.logspace(0, -10, 33) @ axes.T
    still = Diffusion(SPD(33), lambda point, rows: 0 * point, start=(start + start.T) / 2)
    registry.register_method("still", still)
    summary = simulate(SMALL[:1], components=1, method="still", batch=20, timeout=5).summary
    assert (summary["ending"], summary["network"]["drops"]) == ("finished", {})
