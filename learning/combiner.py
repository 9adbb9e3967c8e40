"""What a rule for combining estimates is, whether it is built in or a plug-in.

A rule takes the manifold, the k estimates (..., k, *shape), their weights (..., k), which sum to
1, and their ages in rounds (..., k). The agent's own estimate comes first.
"""

from collections.abc import Callable
from typing import TypeAlias

from grassroots.core.arrays import Array
from grassroots.geometry.manifold import Manifold

Combiner: TypeAlias = Callable[[Manifold, Array, Array, Array], Array]
