"""Whatever happens to a machine and its monitor, the events tell a consistent story."""

import json

import numpy as np
import pytest

from grassroots.core.settings.learning import Learning
from support.machines import CHANGING, STATIONARY, batch_model, machine, monitor


def spoil(rng, rows):
    for _ in range(rng.integers(1, 7)):
        start, length = rng.integers(len(rows)), int(10 ** rng.uniform(0, 3.3))
        part = np.s_[start : start + length, rng.random(rows.shape[1]) < rng.choice([0.2, 0.9])]
        ramp = np.linspace(0, 20, len(rows[part]))[:, None]
        changes = rows[part] + 9, rows[part] + ramp, 0, np.nan, 1e90, rows[part] * 3
        rows[part] = changes[rng.integers(len(changes))]


@pytest.mark.parametrize("seed", range(24))
@pytest.mark.filterwarnings("error")
def test_what_is_open_is_what_was_begun_and_not_ended(seed):
    rng = np.random.default_rng(seed)
    n, width = int(rng.choice([1, 2, 5, 12])), 14
    rows = machine(rng.choice(STATIONARY + CHANGING), 5000, width, seed=seed)
    spoil(rng, rows)
    modes = rng.integers(1, 4, 25).repeat(200) * 1.0 if seed % 4 == 0 else None
    model = batch_model(machine("gaussian", 3000, width)[:, :n], 1) if seed % 3 == 0 else None
    options = {"components": 1, "alarm_window": int(rng.choice([4, 12, 20]))}
    watcher, alarm, found = monitor(n, **options), False, set()
    cuts = np.sort(rng.integers(1, len(rows), 14)).tolist()
    for start, stop in zip([0, *cuts], [*cuts, len(rows)], strict=True):
        some = None if modes is None else modes[start:stop]
        seen = watcher.observe(rows[start:stop, :n], lambda: model, some)
        events = seen.events
        assert all(0 <= event.row < stop - start for event in events)
        match rng.integers(8):
            case 0:
                events += watcher.accept(lambda: model)
            case 1:
                watcher.muted = not watcher.muted
            case 2 if n < width:
                n += 1
                watcher.widen([f"s{index}" for index in range(n)])
            case 3:
                options["alarm_shift"] = float(rng.uniform(2, 4))
                events += watcher.configure(Learning.parse(options), lambda: model)
            case 4:
                watcher.flush()
            case _:
                state, watcher = watcher.state(), monitor(n, **options)
                watcher.restore(state)
        for event in events:
            json.dumps(event.record(), allow_nan=False)
            if event.kind in ("raised", "cleared"):
                assert event.kind == "raised" or alarm
                alarm = event.kind == "raised"
            elif event.kind != "learned":
                assert (event.finding in found) == (event.kind == "resolved")
                found ^= {event.finding}
        assert (watcher.alarm, watcher.standing) == (alarm, len(found))
        assert np.isfinite(seen.learn[~np.isnan(seen.learn)]).all()
