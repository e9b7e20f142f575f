"""A change of coordinates in which the delta rule settles equally fast in every direction."""

from __future__ import annotations

import numpy as np


class Whitening:
    """z = (x − centre) A, where the columns of z are uncorrelated and have a mean square of 1.

    A unit has the same S in both coordinates. `weights` are where it starts: their share in directions
    in which X does not vary has no place in z, and is kept as it is.
    """

    def __init__(self, X: np.ndarray, centred: bool, weights: np.ndarray) -> None:
        self.X = X
        self.centre = X.mean(axis=0) if centred else np.zeros(X.shape[1])
        # Scaled before it is centred, a column that differs only by rounding stays too small to count.
        sizes = root_mean_squares(X)
        _, spreads, axes = np.linalg.svd((X - self.centre) / sizes / len(X) ** 0.5, full_matrices=False)
        spreads = np.where(spreads > 1e-12, spreads, 1)
        self.matrix = (axes / sizes).T / spreads
        self.inverse = (axes * sizes) * spreads[:, None]
        self.Z = (X - self.centre) @ self.matrix
        self.unseen = weights - weights @ self.inverse.T @ self.matrix.T

    def apply(self, weights: np.ndarray, bias: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Weights and biases for x, as those for z."""
        return weights @ self.inverse.T, bias + weights @ self.centre

    def undo(self, weights: np.ndarray, bias: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Weights and biases for z, as those for x."""
        weights = self.unseen + weights @ self.matrix.T
        return weights, bias - weights @ self.centre


def root_mean_squares(table: np.ndarray) -> np.ndarray:
    """One for each column, or 1 for a column of zeros."""
    return np.where(table.any(axis=0), np.sqrt(np.mean(table * table, axis=0)), 1)
