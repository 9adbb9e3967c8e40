"""What `run` and `simulate` print when they end."""

import numpy as np

from grassroots.cli.display import console, show_outcome
from grassroots.experiments.local import simulate


def printed(shares):
    outcome = simulate(shares, components=1, monitor=True)
    with console.capture() as capture:
        show_outcome(outcome)
    return capture.get()


def test_alarms_and_agents_that_never_scored_are_named():
    rng = np.random.default_rng(0)
    mended, broken, short = (rng.normal(size=(count, 3)) for count in (800, 600, 100))
    assert "No alarm was raised." in (healthy := printed({"well": broken}))
    assert "warming up" not in healthy
    mended[500:600, 0] += 12
    broken[500:, 2] += 12
    text = printed({"mended": mended, "worn": broken, "short": short})
    assert "worn: shift (x2), still on\n  mended: shift (x0), cleared" in text
    assert "with no scores: short." in text
