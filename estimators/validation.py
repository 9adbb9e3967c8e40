"""Rows as the estimators take them."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_array, validate_data

from grassroots.learning.rows import as_numbers, unmask

FLOATS = (np.float64, np.float32)


def validate(
    estimator: Any, X: Any, *, reset: bool = False, rows_min: int = 1, sparse: bool = False
) -> Any:
    """(m, n) real numbers, with NaN for a gap. Their size is for the caller to check.

    With `sparse`, a sparse matrix stays one. Plain arrays skip scikit-learn's checks, which cost
    more than learning from a small one.
    """
    X = unmask(X)
    is_table = type(X) is np.ndarray and X.ndim == 2 and X.size > 0 and len(X) >= rows_min
    if not (is_table and X.dtype.kind in "iuf" and X.itemsize <= 8):
        options = {"ensure_all_finite": "allow-nan", "ensure_min_samples": rows_min}
        options["accept_sparse"] = "csr" if sparse else False
        X = validate_data(estimator, X, reset=reset, dtype=FLOATS, **options)
    elif hasattr(estimator, "feature_names_in_") or not (
        reset or X.shape[1] == estimator.n_features_in_
    ):
        validate_data(estimator, X, reset=reset, skip_check_array=True)
    elif reset:
        estimator.n_features_in_ = X.shape[1]
    return X


def validate_complex(estimator: Any, X: Any, *, reset: bool, rows_min: int) -> Any:
    """(m, n) complex numbers, with NaN for a gap."""
    rows = as_numbers(X).astype(complex, copy=False)
    check_array(np.abs(rows), ensure_all_finite="allow-nan", ensure_min_samples=rows_min)
    validate_data(estimator, X, reset=reset, skip_check_array=True)
    return rows


def feature_names(estimator: Any) -> list[str]:
    """Those of the data frame that was fitted, or else `x0`, `x1` and so on."""
    if hasattr(estimator, "feature_names_in_"):
        return list(estimator.feature_names_in_)
    return [f"x{index}" for index in range(estimator.n_features_in_)]
