import pickle
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import multivariate_normal
from sklearn.base import clone
from sklearn.gaussian_process.kernels import Matern

import atomvec as av
from atomvec.toolkit.models.site_kernel import compute_gradient
from atomvec.toolkit.models.site_process import SiteProcess

ORDERS = [[0, 1, 2], [1, 0, 2]]


@pytest.fixture
def small_case():
    """A process, 25 rows of three sites and a condition, and 20 targets and weights."""
    rng = np.random.default_rng(0)
    process = SiteProcess(rng.normal(size=(2, 6, 2))[[0, 0, 1]], ORDERS, np.array([0.4]), 2.5, 0.02)
    rows = np.column_stack([rng.integers(6, size=(25, 3)), rng.normal(size=25)])
    return process, rows, rng.normal(size=20), rng.uniform(0.2, 1, 20)


def compute_reference_kernel(process, rows):
    """scikit-learn's Matérn kernel of the concatenated vectors, averaged over both orders."""
    atoms = process.tables[[0, 1, 2], rows[:, :3].astype(int)]
    x, swapped = (
        np.hstack([atoms[:, order].reshape(len(rows), -1), rows[:, 3:] * process.condition_scales])
        for order in ORDERS
    )
    matern = Matern(length_scale=3**0.5, nu=1.5)
    return process.variance * (matern(x, x) + matern(x, swapped)) / 2


def test_posterior_matches_closed_form(small_case):
    process, rows, y, weights = small_case
    k = compute_reference_kernel(process, rows)
    solved = np.linalg.solve(k[:20, :20] + np.diag(process.noise / weights), k[:20, 20:])
    posterior = process.condition(rows[:20], y, weights)
    np.testing.assert_allclose(posterior.predict_mean(rows[20:]), y @ solved, atol=1e-4)
    variances = np.diag(k[20:, 20:] - k[20:, :20] @ solved) + process.noise
    np.testing.assert_allclose(posterior.predict_std(rows[20:]) ** 2, variances, atol=1e-4)


def test_gradient_matches_finite_differences_of_marginal_likelihood(small_case):
    process, rows, y, weights = small_case
    rows, step = rows[:20], 1e-6

    def compute_loss(**changes):
        changed = replace(process, **changes)
        covariance = compute_reference_kernel(changed, rows) + np.diag(changed.noise / weights)
        return -multivariate_normal(cov=covariance).logpdf(y) / len(y)

    tables, scales, variance, noise = compute_gradient(process, rows, y, weights)
    direction = np.random.default_rng(1).normal(size=(2, 6, 2))[[0, 0, 1]]
    losses = [
        compute_loss(tables=process.tables + step * direction),
        compute_loss(condition_scales=process.condition_scales * np.exp(step)),
        compute_loss(variance=process.variance * np.exp(step)),
        compute_loss(noise=process.noise + step),
    ]
    expected = (np.array(losses) - compute_loss()) / step
    actual = [np.vdot(tables, direction), *scales, variance, noise]
    np.testing.assert_allclose(actual, expected, rtol=1e-3)


def test_regressor_predicts_covers_and_is_symmetric():
    table = av.load_table("mp-elpasolites").sample(frac=1, random_state=0)
    train, test = table[:900], table[900:]
    model = clone(av.SiteRegressor("ABC2D6", "AB", steps=40)).fit(train["formula"], train["energy"])
    model = pickle.loads(pickle.dumps(model))
    assert model.score(test["formula"], test["energy"]) > 0.98
    assert 0.85 <= test["energy"].between(*model.predict_interval(test["formula"]).T).mean() <= 0.95
    first, second = model.predict(["NaAlK2F6", "AlNaK2F6"])
    assert first == pytest.approx(second, abs=1e-10)


def test_row_limit_raises_with_alternative():
    with pytest.raises(ValueError, match="Use CompositionRegressor"):
        av.SiteRegressor("ABC2D6", "AB").fit(["NaAlK2F6"] * 12_001, np.arange(12_001))
