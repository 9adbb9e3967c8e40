"""Tracking the average of an array of which each agent has its own.

An *average* is (2, ...): this agent's estimate, and its potential. Own arrays plus what crosses
the links always sum to the true total. Each potential grows by what that leaves over the estimate,
and the estimates are mixed. So all is still only when every estimate is the true average.
"""

from collections.abc import Sequence

import numpy as np

from grassroots.core.arrays import Array
from grassroots.learning.learner import Neighbour

# How far an estimate follows in a round. Near the graph's spectral gap is quickest, and that
# tends to grow with the number of neighbours.
_GAIN_PER_NEIGHBOUR, _GAIN_MAX = 0.05, 0.3
# With their full weights, the links of a bipartite graph could sustain an oscillation.
_DAMPING = 0.9


def averaged(name: str, average: Array, own: Array, neighbours: Sequence[Neighbour]) -> Array:
    """The next average, from those that the neighbours sent under this name. Shapes broadcast."""
    if not neighbours:
        return np.stack(np.broadcast_arrays(own, average[1]))
    pull = _DAMPING * np.asarray(sum(n.weight * (n.state[name] - average) for n in neighbours))
    mixed = average[0] + pull[0]
    excess = own + pull[1] - mixed
    gain = min(_GAIN_PER_NEIGHBOUR * len(neighbours), _GAIN_MAX)
    return np.array([mixed + gain * excess, average[1] + excess])
