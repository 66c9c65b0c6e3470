"""Ridge regression on a sparse matrix, with each row predicted from the other folds."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.linear_model import ridge_regression

_FOLDS, _STEPS = 10, 20
_PENALTIES = np.logspace(-2, 3, 21)  # In units of a row's mean squared length.


class Ridge(NamedTuple):
    """What a regression found. All but `whole` leave out the directions that were `known`."""

    #: (row, trait): predictions from the other folds.
    whole: np.ndarray
    held_out: np.ndarray
    #: (column, trait): from all rows.
    coefficients: np.ndarray


def fit_ridge(X: sparse.csr_array, y: np.ndarray, weights: np.ndarray, known: np.ndarray) -> Ridge:
    """Fit (row, trait) y, each under the penalty that predicts its folds best.

    One run of Lanczos' method on the rows' products serves all penalties, and all folds share its
    passes over X. `known` has orthonormal directions as its rows. A network that had those both as
    inputs and in a held-out score could work out y from the difference.
    """
    (n_rows, n_traits), rows = y.shape, np.arange(len(y))
    folds, along = rows % _FOLDS, X @ known.T
    roots = np.sqrt(weights[:, None] * (folds[:, None] != np.arange(_FOLDS)), dtype=np.float32)
    roots = roots.repeat(n_traits, axis=1)
    vector, last = roots * np.tile(y.astype(np.float32), _FOLDS), 0
    first = length = np.linalg.norm(vector, axis=0)
    bands = np.zeros((len(first), _STEPS + 1, _STEPS + 1))
    reach = np.zeros((2, n_rows, n_traits, _STEPS), np.float32)
    for step in range(_STEPS):
        vector /= length.clip(1e-20)
        product = X @ (X.T @ (weighted := roots * vector))
        for kind, own in enumerate((product, product - along @ (along.T @ weighted))):
            reach[kind, ..., step] = own.reshape(n_rows, _FOLDS, n_traits)[rows, folds]
        product *= roots
        bands[:, step, step] = diagonal = (product * vector).sum(0)
        vector, last = product - diagonal * vector - length * last, vector
        bands[:, step + 1, step] = length = np.linalg.norm(vector, axis=0)
    values, vectors = np.linalg.eigh(bands[:, :-1, :-1])

    def predict(penalties: np.ndarray) -> np.ndarray:
        shrunk = (
            first[:, None] * vectors[:, 0] / (values.clip(0) + np.tile(penalties, _FOLDS)[:, None])
        )
        steps = np.einsum("cij,cj->ci", vectors, shrunk).astype(np.float32)
        return np.einsum("krts,rts->krt", reach, steps.reshape(_FOLDS, n_traits, -1)[folds])

    tried = np.outer(_PENALTIES, np.full(n_traits, np.square(X.data).sum() / n_rows))
    best = tried[np.argmin([weights @ np.square(y - predict(own)[0]) for own in tried], 0), 0]
    # As many steps, or it would fit more closely than the folds did.
    found = ridge_regression(X, y, best, sample_weight=weights, solver="sparse_cg", max_iter=_STEPS)
    found = found.reshape(n_traits, -1).T
    whole, held_out = predict(best)
    return Ridge(whole, held_out, found - known.T @ (known @ found))
