"""What `run` and `simulate` print when they end."""

import re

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
    assert re.search(
        r"worn: shift .x2., still on\n    x2 is .*\n  mended: shift .x0., cleared", text
    )
    assert "with no scores: short." in text


def test_the_findings_that_are_still_open_are_listed_with_their_detail():
    rng = np.random.default_rng(0)
    changed, mended = rng.normal(size=(2, 2000, 3))
    changed[600:, 1] += 12
    mended[600:1200, 0] += 12
    text = printed({"[red]changed": changed, "mended": mended})
    heading, finding, detail = text.splitlines()[-3:]
    assert heading == "Standing findings that are still open:"
    assert finding == "  [red]changed: changed (x1)"
    assert re.fullmatch(r"    x1 is 1\d\.?\d* \(expected \S+\)", detail)
