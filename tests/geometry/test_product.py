import numpy as np
import pytest
from numpy.testing import assert_allclose

from grassroots.geometry.product import Power, Product
from grassroots.geometry.spd import SPD
from grassroots.geometry.sphere import Sphere


def test_a_product_splits_and_joins_batches_and_adds_squared_distances():
    product, rng = Product(Sphere(3), Power(SPD(2), 4)), np.random.default_rng(0)
    points = np.array([product.random_point(rng) for _ in range(5)])
    units, matrices = product.split(points)
    assert (units.shape, matrices.shape) == ((5, 3), (5, 4, 2, 2))
    assert_allclose(product.join(units, matrices), points)
    assert_allclose(product.join(units[0], matrices)[:, :3], [units[0]] * 5)
    squares = np.arccos(units[0] @ units[1]) ** 2 + sum(SPD(2).distance(*matrices[:2]) ** 2)
    assert product.distance(points[0], points[1]) == pytest.approx(np.sqrt(squares))
