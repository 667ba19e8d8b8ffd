"""A Gaussian process for compounds that share one structure type."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.utils import check_random_state

from atomvec.chemistry.compositions import BASE_SYMBOLS, Compositions
from atomvec.core.sites import SitePattern
from atomvec.toolkit.models.base import Regressor
from atomvec.toolkit.models.inputs import DEFAULT_SETS, Samples, TrainingSet, VectorSets
from atomvec.toolkit.models.site_kernel import refine_kernel
from atomvec.toolkit.models.site_process import SiteProcess
from atomvec.toolkit.models.validation import Split, make_splits, tabulate_splits

MAX_ROWS = 12_000
MAX_EQUIVALENT = 4
_MIN_CALIBRATION_ROWS = 20


@dataclass(repr=False, eq=False)
class SiteRegressor(Regressor):
    """Predict a number, with its uncertainty, from the vectors of the atoms on each site.

    The kernel is Matérn 3/2, averaged over every order of the equivalent sites. The vectors are
    refined by marginal likelihood. Fitting takes up to 12,000 rows.
    The errors and intervals come from rows that refinement left out. `X`, the methods and the
    attributes are as in `CompositionRegressor`.

    Parameters
    ----------
    pattern, equivalent, ties
        As in `SiteFeaturizer`.
    vectors : name, path or AtomVectors, or a list of them
        Where the refinement starts.
    steps : int
        Adam steps of refinement.
    hold_out : {"composition", "system"}
        As in `CompositionRegressor`.
    random_state : int, optional
    verbose : bool
        Show a progress bar on a terminal.
    target_scale, bounds
        As in `CompositionRegressor`.
    """

    pattern: str
    equivalent: str | None = None
    ties: str | None = None
    vectors: VectorSets = DEFAULT_SETS
    steps: int = 300
    hold_out: str = "composition"
    random_state: int | None = 0
    verbose: bool = True
    _: KW_ONLY
    target_scale: str = "auto"
    bounds: Any = "auto"

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Refine the kernel, calibrate it on rows left out of that, and condition on all rows."""
        if len(y) > MAX_ROWS:
            raise ValueError(
                f"An exact Gaussian process takes at most {MAX_ROWS:,} rows, got {len(y):,}. "
                "Use CompositionRegressor, by leaving out `sites`."
            )
        sites = self.get_sites()
        if len(sites.equivalent) > MAX_EQUIVALENT:
            raise ValueError(
                f"equivalent must name at most {MAX_EQUIVALENT} sites, got {self.equivalent!r}."
            )
        training = self._prepare_fit(X, y, sample_weight, groups)
        z = self._scale_target(training)
        columns = np.column_stack([self._encode_conditions(training.samples), z])
        self.means_ = columns.mean(axis=0)
        self.deviations_ = np.where(np.ptp(columns, axis=0), columns.std(axis=0), 1)

        rng = check_random_state(self.random_state)
        fold_count = int(np.clip(len(self.domain_.compounds) // 150, 3, 10))
        splits = make_splits(training, fold_count, rng, self.hold_out, _MIN_CALIBRATION_ROWS)
        vectors = self._compute_initial_vectors()
        data = self._encode_data(training, splits[0].train)
        self.process_ = refine_kernel(vectors, sites, data, self.steps, rng, self.verbose)
        self._calibrate_intervals(training, z, splits, self._cross_validate(training, splits))
        self.process_ = self.process_.condition(*self._encode_data(training, np.arange(len(z))))
        return self

    def predict_held_out(self, splits: list[Split]) -> pd.DataFrame:
        """The kernel stays as it was refined, which most of these rows took part in."""
        outputs = self._cross_validate(training := self.validation_.training, splits)
        return self._add_predictions(tabulate_splits(training, splits), outputs)

    def _cross_validate(self, training: TrainingSet, splits: list[Split]) -> NDArray:
        outputs = []
        for train, test, *_ in splits:
            process = self.process_.condition(*self._encode_data(training, train))
            outputs.append(self._predict_with(process, training.samples.take(test), True))
        return np.hstack(outputs)

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Predict, and with `return_std` also give the process's standard deviation."""
        values, *spreads = self._predict_scaled(self._read_samples(X), return_std)
        predictions = self._restore_target(values)
        if not return_std:
            return predictions
        return predictions, spreads[0] * (predictions if self.target_scale_ == "log" else 1)

    def find_unsupported_rows(self, compounds: Compositions) -> dict[int, str]:
        """Map each row that has no vector, or does not fit the site pattern, to a message."""
        pattern_errors = self.get_sites().find_pattern_errors(compounds)
        return super().find_unsupported_rows(compounds) | pattern_errors

    def get_sites(self) -> SitePattern:
        return SitePattern(self.pattern, self.equivalent, self.ties)

    def _encode_data(
        self, training: TrainingSet, rows: NDArray
    ) -> tuple[NDArray, NDArray, NDArray]:
        """The arguments of `SiteProcess.condition` for these `rows` of `training`."""
        y = (self._transform_target(training.y[rows]) - self.means_[-1]) / self.deviations_[-1]
        return self._encode_rows(training.samples.take(rows)), y, training.weights[rows]

    def _encode_rows(self, samples: Samples) -> NDArray:
        conditions = (self._encode_conditions(samples) - self.means_[:-1]) / self.deviations_[:-1]
        codes = self.get_sites().assign(samples.compounds, self.elements_.electronegativities)
        return np.hstack([codes, conditions])

    def _predict_scaled(self, samples: Samples, with_spreads: bool = False) -> NDArray:
        return self._predict_with(self.process_, samples, with_spreads)

    def _predict_with(self, process: SiteProcess, samples: Samples, with_spreads: bool) -> NDArray:
        rows = self._encode_rows(samples)
        spreads = [process.predict_std(rows) * self.deviations_[-1]] * 2 if with_spreads else []
        values = process.predict_mean(rows) * self.deviations_[-1] + self.means_[-1]
        return np.array([values, *spreads])

    def _compute_initial_vectors(self) -> NDArray:
        """Join the vector sets, giving each the same spread over the training elements."""
        present, parts = np.unique(self.domain_.compounds.codes), []
        for vectors in self.vector_sets_:
            table = vectors.standardize_mixed_units().reindex_values(BASE_SYMBOLS)
            spread = np.sqrt(table[present].var(axis=0).sum()) or 1
            parts.append(np.nan_to_num(table - table[present].mean(axis=0)) / spread)
        return np.hstack(parts) * 0.5 / np.sqrt(len(parts) * len(self.get_sites().letters))
