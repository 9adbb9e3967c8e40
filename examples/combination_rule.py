"""Try your own combination rule: one that trusts a late message less."""

from grassroots.experiments import Generated, simulate
from grassroots.learning.registry import register_combiner


def fresh(manifold, points, weights, ages):
    """The agent's own estimate comes first, and ages are in rounds."""
    weights = weights / (1 + ages)
    return manifold.chordal_mean(points[0], points, weights / weights.sum())


register_combiner("fresh", fresh)

network = {"agents": 8, "components": 3, "method": "atc", "delay": "5rounds", "rounds": 200}
deviations_db = {
    rule: simulate(Generated(), combine=rule, **network).summary["msd_db"]
    for rule in ("chordal", "fresh")
}
for rule, deviation_db in deviations_db.items():
    print(f"{rule}: {deviation_db:.1f} dB")
