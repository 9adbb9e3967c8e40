import numpy as np
import pytest
import scipy.linalg

from grassroots.geometry.grassmann import Grassmann


@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize("noise", [0, 1e-9, 1e-5, 3e-3])
def test_a_polished_basis_is_the_polar_factor(dtype, noise):
    rng, manifold = np.random.default_rng(0), Grassmann(12, 4, dtype)
    for _ in range(20):
        basis = manifold.random_point(rng) + noise * manifold.random_array(rng)
        expected, _ = scipy.linalg.polar(basis)
        np.testing.assert_allclose(manifold.polished(basis), expected, rtol=0, atol=1e-12)


@pytest.mark.parametrize("factor", [0, 0.5, 2, 1e300, np.nan])
def test_a_basis_far_from_orthonormal_is_not_polished(factor):
    assert Grassmann(5, 2).polished(factor * np.eye(5, 2)) is None
