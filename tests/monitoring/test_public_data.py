"""The published benchmarks, through the real commands. `pytest -s` prints the figures."""

import json

import numpy as np
import pandas as pd
import pytest

from grassroots.core.model import Model
from grassroots.core.settings.monitoring import Monitoring
from grassroots.monitoring.judging import Measures, judge
from grassroots.monitoring.limits import gaussian_limits
from grassroots.monitoring.scoring import make_scorer
from support.machines import watch
from support.shell import grassroots

LABELS = ["anomaly", "changepoint"]
TRAINING_ROWS = 400


def test_tennessee_eastman_misses_what_was_published(data, tmp_path):
    quarters = [tmp_path / f"q{index}.dat" for index in range(4)]
    for path, rows in zip(quarters, np.split(np.loadtxt(data / "tep/d00.dat").T, 4), strict=True):
        np.savetxt(path, rows)
    grassroots("run", *quarters, "--scale", "-p", 11, "--out", tmp_path / "out")
    model = Model.load(tmp_path / "out/model.npz")

    def score(fault):
        rows = np.loadtxt(data / f"tep/d{fault:02}_te.dat")
        return pd.DataFrame(make_scorer(model, Monitoring()).score(rows, None))

    healthy = score(0)
    limits = np.sort(healthy[["t2", "q"]], axis=0)[-10]
    missed = [(score(fault)[["t2", "q"]][160:] <= limits).mean() for fault in range(1, 22)]
    published = pd.read_csv(data / "tep/published_missed_detection.csv", index_col=0)
    worst = np.abs(np.array(missed) - published.to_numpy()).max()
    beyond = (healthy[["t2", "q"]] > gaussian_limits(model, 0.01)).mean().to_dict()
    print(f"worst difference {worst:.4f}; {beyond}; {healthy[['flag', 'alarm']].mean().to_dict()}")
    assert worst <= 0.03
    assert healthy.flag.mean() < 0.071


@pytest.mark.parametrize(
    ("name", "false", "caught", "fc"), [("servers", 0.025, 0.75, 0.62), ("water", 0.01, 1, 0.94)]
)
def test_real_machines_are_seldom_in_alarm_and_their_incidents_are_caught(
    data, tmp_path, name, false, caught, fc
):
    """The bounds only guard against a step back. `benchmarks/detection.py` gives the figures."""
    files = sorted(data.glob(f"{name}/*.csv.gz"))
    grassroots("simulate", *files, "--monitor", "-p", 3, "--labels", "anomaly", "--out", tmp_path)
    pooled = json.loads((tmp_path / "summary.json").read_text())["labels"]["pooled"]
    assert pooled["false"] <= false
    assert pooled["caught"] >= caught
    assert pooled["fc"] >= fc


def test_skab_alarms_beat_published_pca(data):
    pooled = Measures()
    for path in sorted(data.glob("skab/*/[0-9]*.csv")):
        run = pd.read_csv(path, sep=";", index_col=0)
        alarm = watch(run.drop(columns=LABELS).to_numpy()).table["alarm"]
        pooled += judge(run.anomaly.to_numpy()[TRAINING_ROWS:], alarm[TRAINING_ROWS:])[0]
    assert pooled.f1 >= 0.76
    assert pooled.false <= 0.15
