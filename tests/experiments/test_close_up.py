import pytest

from grassroots.core.errors import SettingsError
from grassroots.experiments import Generated, close_up, run, simulate

DATA = Generated(features=4, rows=40)
ATC = {"components": 2, "agents": 4, "method": "atc", "combine": "chordal", "lockstep": True}


def test_a_sample_of_a_round_is_what_a_run_of_that_length_ends_with():
    samples = simulate(DATA, sample_every=5, rounds=40, **ATC).samples
    assert [sample.rounds for sample in samples] == list(range(5, 41, 5))
    assert samples[2].msd_db == pytest.approx(simulate(DATA, rounds=15, **ATC).summary["msd_db"])


def test_looking_changes_nothing_and_totals_survive_a_restart():
    crash = {"agents": ["agent0"], "crash": True, "at": "10ms", "duration": "5ms"}
    settings = ATC | {"lockstep": False, "loss": 0.1, "faults": [crash]}
    samples = simulate(DATA, sample_every=1, **settings).samples
    assert samples[-1] == simulate(DATA, **settings).samples[-1]
    sent = [sample.bytes_sent for sample in samples[:-1]]
    assert sent == sorted(sent)


def test_a_long_run_is_thinned_evenly(monkeypatch):
    monkeypatch.setattr(close_up, "LOOKS_MAX", 9)
    samples = simulate(DATA, sample_every=1, rounds=36, **ATC).samples
    assert [sample.rounds for sample in samples] == list(range(4, 37, 4))


def test_live_agents_cannot_be_sampled_by_the_round():
    with pytest.raises(SettingsError, match="needs the simulator"):
        run(DATA, sample_every=1, **ATC)
