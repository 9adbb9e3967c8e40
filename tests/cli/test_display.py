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


def test_standing_findings_are_listed_with_their_detail_and_the_open_ones_first():
    outcome = simulate(np.random.default_rng(0).normal(size=(500, 3)), components=1, monitor=True)
    events = [
        ("a", "standing", "changed", "x0", "x0 is 9, not 1."),
        ("a", "standing", "wear", "x1", "[red]x1 rises."),
        ("b", "standing", "unlike peers", "x2", None),
        ("a", "resolved", "accepted", "x0", None),
        ("b", "resolved", "unlike peers", "x2", None),
    ]
    outcome.summary["network"]["alarms"] = [
        {"agent": agent, "event": event, "cause": cause, "sensors": [sensor], "detail": detail}
        for agent, event, cause, sensor, detail in events
    ]
    with console.capture() as capture:
        show_outcome(outcome)
    assert capture.get().endswith(
        "Standing findings:\n  a: wear (x1), still open\n    [red]x1 rises.\n"
        "  a: changed (x0), resolved\n    x0 is 9, not 1.\n  b: unlike peers (x2), resolved\n"
    )
