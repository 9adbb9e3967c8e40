"""Writing `report.html`, beside plotly's own writer with only the curves and the loadings."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from harness import Result, race
from plotly import graph_objects as go
from plotly.subplots import make_subplots

from grassroots.core.settings.generating import Generated
from grassroots.experiments.local import simulate
from grassroots.experiments.outcome import Outcome
from grassroots.experiments.report import write_report


def _with_plotly(outcome: Outcome, path: Path) -> None:
    figure, samples = make_subplots(rows=2), outcome.samples
    curve = go.Scatter(x=[s.time_s for s in samples], y=[s.disagreement_db for s in samples])
    figure.add_traces([curve, go.Heatmap(z=outcome.model.components)], rows=[1, 2], cols=1)
    figure.write_html(path)


def measure() -> Iterator[Result]:
    for agents in (8, 200):
        outcome = simulate(Generated(rows=50), components=3, agents=agents, rounds=10)
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "report.html"
            writers = (partial(write, outcome, path) for write in (write_report, _with_plotly))
            yield Result(f"report.html, {agents} agents", "plotly's write_html", *race(*writers))
