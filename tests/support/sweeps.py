"""Made-up results of a sweep."""

from grassroots.coordinator.metrics import Sample
from grassroots.experiments.sweeps.groups import Group
from grassroots.experiments.sweeps.runs import Result


def group(*curves, baseline=None, **values):
    """A run for each list of deviations. Its nth sample is at round, second and byte n."""
    runs = [[Sample(t, 1, t, 0, t, 0, db, 0) for t, db in enumerate(c, start=1)] for c in curves]
    labels = {name: str(value) for name, value in values.items()}
    return Group(labels, [Result("finished", samples) for samples in runs], values, baseline)
