"""The default method: diffusion of weighted means and covariances, with nothing to tune."""

from grassroots.learning.covariance.learner import CovarianceLearner

__all__ = ["CovarianceLearner"]
