"""The Gaussian process behind `recommend_experiments`. It has no fitted hyperparameters."""

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cholesky, solve_triangular

from atomvec.chemistry.compositions import Compositions
from atomvec.toolkit.embeddings.encoder import load_encoder
from atomvec.toolkit.features.descriptors import compute_descriptors
from atomvec.toolkit.intervals import compute_conformal_factor
from atomvec.vectors.registry import load_vectors

VECTOR_SETS = ("atom2vec", "magpie")
PRIOR_VARIANCE, NOISE_VARIANCE = 4.0, 0.1
"""In units of the measured values' variance."""
_TAIL_ROW_COUNT = 60
"""The number of measurements at which an interval is doubled on the side that is searched."""
Views = list[NDArray]
"""The root atomic fractions, descriptors, encoder estimates, encoder vectors and conditions."""


def compute_views(compounds: Compositions, conditions: NDArray) -> Views:
    """Describe each row in the five ways between which the kernel measures distances."""
    descriptors = compute_descriptors(compounds, [load_vectors(name) for name in VECTOR_SETS], True)
    estimates, _, pooled = load_encoder().encode(compounds)
    return [np.sqrt(compounds.tabulate_fractions()), descriptors, estimates, pooled, conditions]


def _compute_distances(left: NDArray, right: NDArray) -> NDArray:
    squares = np.vecdot(left, left)[:, None] + np.vecdot(right, right) - 2 * left @ right.T
    return np.sqrt(squares.clip(min=0))


class Surrogate:
    """A Gaussian process fitted to the values `y` of the rows that `views` describe.

    The kernel is the mean of a Matérn 3/2 term for each view of the composition, times one for the
    conditions. Each length scale is the median distance among `reference_views`.
    """

    def __init__(self, views: Views, y: NDArray, reference_views: Views) -> None:
        self._centers, self._factors = [], []
        for index, reference in enumerate(reference_views):
            center, std = reference.mean(axis=0, dtype=float), reference.std(axis=0, dtype=float)
            factor = np.divide(1, std, np.zeros(len(std)), where=std > 1e-6 * np.abs(center))
            if index == 0:  # the fractions share one unit, and the other features do not
                center, factor = np.zeros(len(std)), np.ones(len(std))
            sample = (reference[:: len(reference) // 500 + 1] - center) * factor
            distances = _compute_distances(sample, sample)
            distances = distances[distances > 1e-4]
            self._centers.append(center)
            self._factors.append(factor / (np.median(distances) if len(distances) else 1))
        self.points = self.scale_views(views)
        self.y_mean, self.y_std = y.mean(), y.std()
        z = (y - self.y_mean) / self.y_std
        covariance = self.compute_kernel(self.points, self.points) + NOISE_VARIANCE * np.eye(len(y))
        self._whitening = solve_triangular(cholesky(covariance, True), np.eye(len(y)), lower=True)
        self._whitened_z = self._whitening @ z
        # Leave-one-out |error| / standard deviation, in closed form.
        precision_diagonal = np.square(self._whitening).sum(axis=0)
        self.scores = np.abs(self._whitened_z @ self._whitening) / np.sqrt(precision_diagonal)

    def scale_views(self, views: Views) -> Views:
        """Return `views` in units of the length scales, as the other methods take them."""
        return [(v - c) * f for v, c, f in zip(views, self._centers, self._factors, strict=True)]

    @staticmethod
    def compute_kernel(left: Views, right: Views) -> NDArray:
        """Return the prior covariance of each pair of rows."""
        distances = map(_compute_distances, left[::-1], right[::-1], strict=True)
        terms = ((1 + r) * np.exp(-r) for r in distances)
        return next(terms) * sum(terms) * (PRIOR_VARIANCE / (len(left) - 1))

    def compute_posterior(self, points: Views) -> tuple[NDArray, NDArray, NDArray]:
        """Return the standardised mean and variance, and V: the covariance is K - V.T @ V."""
        factor = self._whitening @ self.compute_kernel(self.points, points)
        variance = (PRIOR_VARIANCE - np.square(factor).sum(axis=0)).clip(min=1e-9)
        return self._whitened_z @ factor, variance, factor

    def predict(self, points: Views) -> tuple[NDArray, NDArray]:
        """Return the standardised mean and standard deviation of a measurement at each point."""
        mean, variance, _ = self.compute_posterior(points)
        return mean, np.sqrt(variance + NOISE_VARIANCE)

    def predict_interval(self, points: Views, selectivity: float) -> NDArray:
        """Return the prediction and its lower and upper 90% bounds, in the units of `y`.

        Selected rows err more than the leave-one-out scores suggest, for two reasons. They lie
        beside extreme measurements, so the scores are also averaged with each prediction's squared
        weights. And a small sample understates the tail that is searched, so that side is widened.
        `selectivity` is the share of candidates rejected, and is negative when minimising.
        """
        mean, variance, factor = self.compute_posterior(points)
        weights = np.square(self._whitening.T @ factor) + 1e-30
        local_scores = np.sqrt(self.scores**2 @ weights / weights.sum(axis=0))
        scores = np.maximum(compute_conformal_factor(self.scores, 0.9), 2 * local_scores)
        widening = selectivity * _TAIL_ROW_COUNT / max(len(self.scores), _TAIL_ROW_COUNT / 2)
        sides = np.c_[[0, min(widening, 0) - 1, max(widening, 0) + 1]]
        std = np.sqrt(variance + NOISE_VARIANCE)
        return (mean + sides * scores * std) * self.y_std + self.y_mean
