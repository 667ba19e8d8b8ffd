"""The Gaussian process behind `SiteRegressor`, conditioned on its training rows, in numpy."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_solve, cholesky, solve_triangular
from scipy.spatial.distance import cdist

_BLOCK_SIZE = 200_000  # kernel entries; each step's arrays then stay in the processor's cache


@dataclass(eq=False)
class SiteProcess:
    """A Matérn 3/2 process whose squared distance is a sum over sites and conditions.

    A row of input holds each site's element code, and then the scaled conditions.

    Parameters
    ----------
    tables : array of shape (n_sites, n_elements, n_dimensions)
        Each site's refined atom vectors.
    orders : list of lists
        The permutations of the sites that give the same crystal.
    condition_scales : array of shape (n_conditions,)
    variance : float
    noise : float
        The variance of a measurement of weight 1.
    rows, weights, coefficients : arrays of length n
        The training rows and the solution for their targets, which `condition` sets.
    """

    tables: NDArray
    orders: list[list[int]]
    condition_scales: NDArray
    variance: float
    noise: float
    rows: Any = None
    weights: Any = None
    coefficients: Any = None

    def condition(self, rows: NDArray, y: NDArray, weights: NDArray) -> SiteProcess:
        """The posterior process, given the measurements `y` of `rows`."""
        posterior = replace(self, rows=rows, weights=weights)
        posterior.coefficients = cho_solve((posterior._factor, True), y)
        return posterior

    def get_state(self) -> dict[str, Any]:
        return asdict(self)

    @cached_property
    def _squares(self) -> NDArray:
        """Squared distances between elements, of shape (n_sites, n_elements, n_elements)."""
        return np.array([cdist(table, table, "sqeuclidean") for table in self.tables])

    @cached_property
    def _factor(self) -> NDArray:
        covariance = np.empty((len(self.rows), len(self.rows)))
        for block, values in self._iter_covariances(self.rows, np.float64):
            covariance[block] = values
        covariance[np.diag_indices_from(covariance)] += self.noise / self.weights
        return cholesky(covariance.T, lower=True, overwrite_a=True, check_finite=False)

    def _iter_covariances(self, rows: NDArray, dtype: Any) -> Iterator[tuple[slice, NDArray]]:
        """Yield the covariance of each block of `rows` with the training rows."""
        site_count, step = len(self.tables), _BLOCK_SIZE // len(self.rows) + 1
        codes, known = rows[:, :site_count].astype(int), self.rows[:, :site_count].astype(int)
        # Looking up each site's distances is far cheaper than a product over all dimensions.
        lookups = [
            self._squares[site][:, known[:, site]].astype(dtype, order="C")
            for site in range(site_count)
        ]
        points, known_points = (
            array[:, site_count:] * self.condition_scales for array in (rows, self.rows)
        )
        for start in range(0, len(rows), step):
            block, kernels = slice(start, start + step), []
            for order in self.orders:
                squares = lookups[0][codes[block, order[0]]]
                for site in range(1, site_count):
                    squares += lookups[site][codes[block, order[site]]]
                if points.size:
                    squares += cdist(points[block], known_points, "sqeuclidean")
                kernels.append(_apply_matern(squares))
            yield block, reduce(np.add, kernels) * float(self.variance / len(self.orders))

    def predict_mean(self, rows: NDArray) -> NDArray:
        def predict_part(part: NDArray) -> NDArray:
            blocks = self._iter_covariances(part, np.float32)
            return np.concatenate([np.vecdot(values, self.coefficients) for _, values in blocks])

        parts = np.array_split(rows, len(rows) // 4_000 + 1)
        with ThreadPoolExecutor(os.process_cpu_count()) as executor:
            return np.concatenate(list(executor.map(predict_part, parts)))

    def predict_std(self, rows: NDArray) -> NDArray:
        """The standard deviation of a new measurement."""
        sites = np.arange(len(self.tables))
        codes = rows[:, sites].astype(int)
        squares = [
            self._squares[sites, codes, codes[:, order]].sum(axis=1) for order in self.orders
        ]
        priors, explained = self.variance * _apply_matern(np.array(squares)).mean(axis=0), []
        for part in np.array_split(rows, len(rows) // 1_000 + 1):
            cross = np.vstack([values for _, values in self._iter_covariances(part, np.float64)])
            solved = solve_triangular(self._factor, cross.T, lower=True, check_finite=False)
            explained.append(np.square(solved).sum(axis=0))
        return np.sqrt((priors - np.concatenate(explained)).clip(min=0) + self.noise)


def _apply_matern(squares: NDArray) -> NDArray:
    """(1 + r) exp(-r), overwriting `squares`."""
    distances = np.sqrt(squares, out=squares)
    decay = np.exp(-distances)
    distances += 1
    distances *= decay
    return distances
