"""Riemannian diffusion adaptation (Wang, Borsoi and Richard, ICASSP 2024), on any manifold.

Equation numbers in this package are that paper's.
"""

from grassroots.learning.combiner import Combiner
from grassroots.learning.diffusion.general import Diffusion
from grassroots.learning.points import seeded_start

__all__ = ["Combiner", "Diffusion", "seeded_start"]
