"""Refine the kernel of `SiteRegressor` by marginal likelihood."""

from itertools import permutations

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import inv
from threadpoolctl import threadpool_limits

from atomvec.core.sites import SitePattern
from atomvec.core.training import compute_adam_update
from atomvec.runtime import track_progress
from atomvec.toolkit.models.site_process import SiteProcess

_BATCH_SIZE = 600
_LEARNING_RATES = (0.001, 0.03, 0.03, 0.03)
_JITTER = 1e-5  # of the variance; it keeps a float32 covariance positive definite


def compute_gradient(
    process: SiteProcess, rows: NDArray, y: NDArray, weights: NDArray
) -> tuple[NDArray, NDArray, float, float]:
    """The gradient of the negative log marginal likelihood of `y`, divided by its length.

    It is for `tables`, the logarithms of `condition_scales` and of `variance`, and `noise`.
    """
    sites = np.arange(len(process.tables))
    codes, conditions = rows[:, sites].astype(int), rows[:, len(sites) :] * process.condition_scales
    atoms = (process.tables[sites, codes[:, order]].reshape(len(y), -1) for order in process.orders)
    points = np.array([np.hstack([part, conditions]) for part in atoms], np.float32)
    norms = np.vecdot(points, points)
    distances = np.sqrt((norms[0, :, None] + norms[:, None] - 2 * points[0] @ points.mT).clip(0))
    decays = np.exp(-distances) * np.float32(process.variance / len(points))
    covariance = ((1 + distances) * decays).sum(axis=0)
    gradient = inv(covariance + np.diag(process.noise / weights), assume_a="pos", overwrite_a=True)
    coefficients = gradient @ y
    gradient -= np.outer(coefficients, coefficients)
    gradient /= 2 * len(y)

    # The kernel's derivative for r² is -exp(-r) / 2, and each point is in a row and in a column.
    factors = gradient.astype(np.float32) * decays
    point_gradient = 2 * (factors @ points - factors.sum(axis=2)[..., None] * points[0]).sum(axis=0)
    atom_gradient, condition_gradient = np.hsplit(point_gradient, [process.tables[:, 0].size])
    indicators = np.eye(process.tables.shape[1])[codes.T]
    table_gradient = indicators.mT @ atom_gradient.reshape(*codes.shape, -1).swapaxes(0, 1)
    scale_gradient = np.vecdot(condition_gradient, conditions, axis=0)
    noise_gradient = (gradient.diagonal() / weights).sum()
    return table_gradient, scale_gradient, np.vdot(gradient, covariance), noise_gradient


# On matrices this small, the threads of numpy and of scipy only slow each other.
@threadpool_limits.wrap(limits=1)
def refine_kernel(
    vectors: NDArray,
    pattern: SitePattern,
    data: tuple[NDArray, NDArray, NDArray],
    step_count: int,
    rng: np.random.RandomState,
    verbose: bool,
) -> SiteProcess:
    """Stretch and shift each site's copy of `vectors`, by Adam on `data`: rows, y and weights."""
    (rows, y, weights), sites = data, list(range(len(pattern.letters)))
    swaps = (
        dict(zip(pattern.equivalent, p, strict=True)) for p in permutations(pattern.equivalent)
    )
    orders = [[swap.get(site, site) for site in sites] for swap in swaps]
    shift = np.zeros((len(sites), *vectors.shape))
    log_stretch, log_scales = np.zeros_like(shift[:, :1]), np.full(rows.shape[1] - len(sites), -1.0)
    log_variances = np.array([1.0, -5.0])  # of the signal and of the noise
    parameters = shift, log_stretch, log_scales, log_variances

    def build_process() -> SiteProcess:
        tables, (variance, noise) = vectors * np.exp(log_stretch) + shift, np.exp(log_variances)
        return SiteProcess(tables, orders, np.exp(log_scales), variance, noise + _JITTER * variance)

    moments = [np.zeros((2, *values.shape)) for values in parameters]
    for step in track_progress(range(step_count), "Refining the vectors", verbose):
        # A batch is one compound's neighbourhood, since neighbours decide a prediction.
        process, center = build_process(), rng.randint(len(y), size=1)
        similarities = process.condition(rows[center], np.ones(1), np.ones(1)).predict_mean(rows)
        batch = np.argsort(-similarities, stable=True)[:_BATCH_SIZE]
        tables, scales, variance, noise = compute_gradient(
            process, rows[batch], y[batch], weights[batch]
        )
        tables[pattern.equivalent] = tables[pattern.equivalent].sum(axis=0)  # they share a table
        gradients = (
            tables + 2 * shift * (1000 / len(y)) ** 2,  # with few rows, free shifts fit the noise
            (tables * (process.tables - shift)).sum(axis=1, keepdims=True),
            scales,
            np.array([variance, 0]) + noise * np.exp(log_variances) * [_JITTER, 1],
        )
        for values, gradient, state, rate in zip(
            parameters, gradients, moments, _LEARNING_RATES, strict=True
        ):
            rate *= min(1, 2 - 2 * step / step_count)
            values -= compute_adam_update(gradient, state, step + 1, rate)
    return build_process()
