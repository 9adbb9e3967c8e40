from pathlib import Path

import numpy as np
import pytest
from scipy.linalg import subspace_angles

from grassroots.experiments import Generated
from grassroots.experiments.sweeps.baselines import simulate_baseline, with_baselines
from grassroots.experiments.sweeps.grid import make_grid
from grassroots.geometry.grassmann import Grassmann
from grassroots.learning.diffusion import seeded_start

SITES = np.random.default_rng(0).standard_normal((3, 40, 4)) * [2, 1.5, 0.7, 0.3]
TRUTH = np.eye(4, 2)


def baselines(**table):
    runs = with_baselines(make_grid({"components": 2} | table, Path())).runs
    return [run for run in runs if run.baseline]


def square(basis):
    return np.sum(subspace_angles(basis, TRUTH) ** 2)


def ascent(batches, step):
    """The squared deviation after each step of the paper's equations 6 and 7."""
    basis = seeded_start(Grassmann(4, 2), 0)
    for rows in batches:
        gradient = 2 * rows.T @ rows @ basis / len(rows)
        basis = np.linalg.qr(basis + step * (gradient - basis @ (basis.T @ gradient))).Q
        yield square(basis)


def test_the_baselines_of_atc_are_the_papers_at_every_round():
    settings = {"method": "atc", "step": 0.02, "center": False, "loss": 0.5, "delay": "9ms"}
    runs = baselines(data=list(SITES), reference=TRUTH, rounds=40, **settings)
    centre = list(ascent(SITES.swapaxes(0, 1), 0.02))
    alone = np.mean([list(ascent(rows[:, None], 0.02)) for rows in SITES], axis=0)
    for run, expected in zip(runs, (centre, alone), strict=True):
        samples = simulate_baseline(run).samples
        assert [sample.rounds for sample in samples] == list(range(1, 41))
        assert [s.msd_db for s in samples] == pytest.approx(10 * np.log10(expected), abs=1e-6)
        assert samples[-1].bytes_sent == 0


def test_the_baselines_of_covariance_are_the_pooled_and_the_local_pca():
    def pca(rows):
        return square(np.linalg.eigh(np.cov(rows.T)).eigenvectors[:, -2:])

    runs = baselines(data=list(SITES), reference=TRUTH)
    found = [simulate_baseline(run).samples[-1].msd_db for run in runs]
    expected = [pca(np.concatenate(SITES)), np.mean([pca(rows) for rows in SITES])]
    assert found == pytest.approx(10 * np.log10(expected), abs=1e-3)


def test_under_the_default_step_the_centre_gains_from_its_many_rows():
    runs = baselines(data=Generated(rows=400, features=4, decay=0.5), method="atc", agents=8)
    centre, alone = ([s.msd_db for s in simulate_baseline(run).samples[200:]] for run in runs)
    assert np.mean(alone) - np.mean(centre) == pytest.approx(10 * np.log10(8), abs=3)


def test_one_baseline_serves_every_network_and_follows_what_is_learned():
    scenarios = {"calm": {}, "lossy": {"loss": 0.3}, "bold": {"step": 0.5}}
    table = {"scenario": scenarios, "topology": ["ring", "star"], "seed": [0, 1]}
    runs = baselines(data={}, method="atc", options={"iterations": 2}, **table)
    assert len(runs) == 8
    assert {(run.labels["scenario"], len(run.serves)) for run in runs} == {
        ("calm or lossy", 4),
        ("bold", 2),
    }
    assert not any("topology" in run.labels for run in runs)
