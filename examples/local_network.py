"""Learn from three arrays with three real agent processes."""

import numpy as np

from grassroots.experiments import run

rng = np.random.default_rng(0)
mixing = rng.standard_normal((2, 6))
sites = {
    name: rng.standard_normal((1000, 2)) @ mixing + rng.normal(0, 0.1, (1000, 6))
    for name in ("north", "south", "west")
}

outcome = run(sites, components=2)
print("explained variance:", outcome.model.explained_variance_ratio.round(3))
print(f"deviation from the PCA of all rows: {outcome.summary['msd_db']:.0f} dB")
