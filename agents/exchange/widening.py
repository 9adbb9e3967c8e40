"""An agent's masses when the model gains columns, which their rows all lack."""

from grassroots.agents.exchange.mass import Mass
from grassroots.core.arrays import Array, Arrays, nest, unnest
from grassroots.learning.learner import Learner


def widen_mass(mass: Mass, wide: Learner, narrow: Learner) -> Mass:
    return mass if mass.state is None else mass._replace(state=wide.widened(mass.state, narrow))


def widen_masses(arrays: Arrays, wide: Learner, narrow: Learner) -> dict[str, Array]:
    """Every mass among a checkpoint's arrays, as `Mass.to_arrays` laid them out."""
    masses = {name: array for name, array in arrays.items() if "." not in name}
    for name in list(masses):
        if state := unnest(name, arrays):
            masses |= nest(name, wide.widened(state, narrow))
    return masses
