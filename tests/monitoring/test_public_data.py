"""The published benchmarks, through the real commands. `pytest -s` prints the figures."""

import numpy as np
import pandas as pd
import pytest

from grassroots.core.model import Model
from grassroots.core.settings.monitoring import Monitoring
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


@pytest.mark.parametrize("network", [False, True], ids=["alone", "network"])
def test_skab_alarms_keep_their_documented_figures(data, tmp_path, network):
    runs = {
        f"{path.parent.name}-{path.stem}": pd.read_csv(path, sep=";", index_col=0)
        for path in sorted(data.glob("skab/*/*.csv"))
    }
    sensors = {name: run.drop(columns=LABELS, errors="ignore") for name, run in runs.items()}
    if network:
        files = [tmp_path / f"{name}.csv" for name in runs]
        for path, frame in zip(files, sensors.values(), strict=True):
            frame.to_csv(path)
        grassroots("simulate", *files, "--monitor", "-p", 3, "--out", tmp_path / "out")
        alarms = {name: pd.read_csv(tmp_path / f"out/scores/{name}.csv").alarm for name in runs}
    else:
        alarms = {name: watch(frame.to_numpy()).table["alarm"] for name, frame in sensors.items()}

    [healthy] = [name for name, run in runs.items() if "anomaly" not in run]
    idle = np.mean(alarms.pop(healthy)[TRAINING_ROWS:])
    said = np.concatenate([alarm[TRAINING_ROWS:] for alarm in alarms.values()]) == 1
    true = np.concatenate([runs[name].anomaly.iloc[TRAINING_ROWS:] for name in alarms]) == 1
    f1, false = 2 * (said & true).sum() / (said.sum() + true.sum()), said[~true].mean()
    print(f"F1 {f1:.3f}; false alarms {false:.3f}; healthy run {idle:.3f}")
    # Published PCA has 0.76 at 0.27. These bounds only guard against a step back.
    assert f1 >= 0.745
    assert false <= 0.165
    assert idle <= 0.02
