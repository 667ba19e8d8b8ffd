"""Models for compounds of any structure, with one set of defaults for every task."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from joblib import delayed
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn.base import ClassifierMixin, clone
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import type_of_target

from atomvec.estimators import Featurizer
from atomvec.runtime import track_progress
from atomvec.toolkit.embeddings.encoder import load_encoder
from atomvec.toolkit.features import descriptors
from atomvec.toolkit.models import validation
from atomvec.toolkit.models.base import Model, Regressor
from atomvec.toolkit.models.ensemble import (
    KERNEL_ROWS,
    ForestBoostingEnsemble,
    ForestKernelEnsemble,
    Hurdle,
    blend_outputs,
    fit_ensemble_weights,
)
from atomvec.toolkit.models.inputs import DEFAULT_SETS, Samples, TrainingSet, VectorSets
from atomvec.toolkit.models.validation import Split, make_splits, predict_splits, tabulate_splits
from atomvec.vectors.table import AtomVectors

MAX_CLASSES = 100
_BLOCK_ROWS = 20_000
_VIEWS = (
    (("descriptors", "featurizer", "fractions", "ions", "estimates"), np.inf, 3),
    (("pooled", "estimates"), 3_000, 2),
    (("fractions",), np.inf, 0),
)
"""Each view's blocks of features, the most rows that may repeat a composition, and its trees'
weight without calibration. The encoder's view is slow, and adds little on such a table."""
_MAX_MULTIVIEW_ROWS = 20_000
_MIN_TREE_COUNT = 16
_VALIDATION_BOOSTING_COUNT = 50
_FOREST_ROWS = 1_000_000  # rows times trees, which bounds a forest's time and memory


def _accepts_compositions(featurizer: Any) -> bool:
    """Whether every transformer that receives the formulas is one of atomvec's."""
    if isinstance(featurizer, Pipeline):
        return _accepts_compositions(featurizer[0])
    if isinstance(featurizer, FeatureUnion):
        return all(_accepts_compositions(part) for _, part in featurizer.transformer_list)
    return isinstance(featurizer, Featurizer)


class _CompositionModel(Model):
    chemistry: bool
    pretrained: bool
    featurizer: Any
    n_trees: int
    n_jobs: int | None

    def _load_sets(self) -> list[AtomVectors]:
        return super()._load_sets() if self.featurizer is None else []

    def _fit_features(self, samples: Samples) -> tuple[NDArray, list[NDArray], NDArray]:
        """The training features, each view's varying columns, and the members' default weights."""
        self.encoder_, self.feature_version_ = load_encoder() if self.pretrained else None, 2
        self.featurizer_ = None
        if self.featurizer is not None:
            self.featurizer_ = clone(self.featurizer).fit(self._get_formulas(samples))
        parts = self._compute_parts(samples)
        x = np.hstack(list(parts.values()), dtype=np.float32)
        if not np.isfinite(x).all():
            raise ValueError("The featurizer must return finite numbers, got NaN or infinity.")
        is_varying = np.ptp(x, axis=0) > 0
        if not is_varying.any():
            raise ValueError("These vectors give every compound the same features.")
        block_names = np.repeat(list(parts), [part.shape[1] for part in parts.values()])
        views: list[NDArray] = []
        weights = []
        repeat_count = len(x) - len(self.domain_.compounds)
        allowed_views = _VIEWS if len(x) <= _MAX_MULTIVIEW_ROWS else _VIEWS[:1]
        for names, max_repeat_count, weight in allowed_views:
            if not views or (names[0] in parts and repeat_count <= max_repeat_count):
                is_in_view = np.isin(block_names, [*names, "conditions"])
                views.append(np.flatnonzero(is_varying & is_in_view))
                weights.append((weight, 0))
        return x, views, np.array(weights) / np.sum(weights)

    def _get_formulas(self, samples: Samples) -> Any:
        """The featurizer's input. A text need not parse again, so only foreign ones get texts."""
        compounds = samples.compounds
        return compounds if _accepts_compositions(self.featurizer) else list(compounds.texts)

    def _compute_parts(self, samples: Samples) -> dict[str, NDArray]:
        """The blocks of features. Saved models depend on their columns and on their order."""
        compounds, parts = samples.compounds, {"conditions": self._encode_conditions(samples)}
        sets, elements = self.vector_sets_, self.elements_
        if self.featurizer_ is not None:
            features = self.featurizer_.transform(self._get_formulas(samples))
            parts["featurizer"] = features.toarray() if issparse(features) else np.asarray(features)
        else:
            parts["descriptors"] = descriptors.compute_descriptors(
                compounds, sets, self.chemistry, elements
            )
            if self.chemistry:
                parts["fractions"] = compounds.tabulate_fractions().round(9)
            if self.chemistry and self.feature_version_ > 1:
                parts["ions"] = descriptors.compute_ion_descriptors(compounds, sets, elements)
        if self.encoder_ is not None:
            parts["estimates"], scales, parts["pooled"] = self.encoder_.encode(compounds)
            if self.feature_version_ == 1:
                familiarity = descriptors.compute_familiarity(compounds, self.encoder_)
                parts["reliability"] = np.column_stack([scales, familiarity])
        return parts

    def _iter_features(self, samples: Samples) -> Iterator[NDArray]:
        rows = np.arange(len(samples.compounds))
        for start in track_progress(range(0, len(rows), _BLOCK_ROWS), "Predicting"):
            yield self._compute_features(samples.take(rows[start : start + _BLOCK_ROWS]))

    def _compute_features(self, samples: Samples) -> NDArray:
        return np.hstack(list(self._compute_parts(samples).values()), dtype=np.float32)

    def _draw_seed(self) -> int:
        return check_random_state(self.random_state).randint(2**31)

    def _resolve_tree_count(self, row_count: int) -> int:
        if not (isinstance(self.n_trees, int | np.integer) and self.n_trees >= 1):
            raise ValueError(f"n_trees must be a positive integer, got {self.n_trees!r}.")
        return min(self.n_trees, max(40, _FOREST_ROWS // row_count))


@dataclass(repr=False, eq=False)
class CompositionRegressor(Regressor, _CompositionModel):
    """Predict a number, with an interval, from a formula.

    Extra trees and a Laplacian-kernel support vector machine are fitted to up to three views: the
    descriptors with the encoder's estimates, the encoder's outputs, and the atomic fractions. One
    set of held-out predictions gives their weights, the intervals and the reported errors. A large
    table whose target is often exactly zero also gets a boosted hurdle model. `X` holds formulas,
    or is a frame of formulas and then conditions: numbers or categories, with gaps allowed.

    Parameters
    ----------
    vectors : name, path or AtomVectors, or a list of them
    chemistry : bool
        Add the vectors of the most electronegative, least electronegative and majority elements,
        statistics over cations and anions, charge and d-shell terms, and the atomic fractions.
    n_trees : int
        Fewer are grown on a large table, to bound the memory.
    calibrate : bool
        Cross-validate while fitting. Without it the weights are fixed, and there are no
        intervals or validated errors.
    hold_out : {"composition", "system"}
        What the weights are chosen to predict. With "system", every row gets the interval of a
        new chemical system.
    n_jobs : int, optional
    random_state : int, optional
    pretrained : bool
        Use the pretrained encoder, which has seen computed properties of outside compounds.
    featurizer : transformer, optional
        Turns a list of formulas into features, in place of `vectors` and `chemistry`. A clone
        is fitted without the target.
    target_scale : {"auto", "linear", "log"}
        "auto" takes the logarithm of a positive target that spans decades and is skewed.
    bounds : "auto", None or (low, high)
        Limits on predictions and intervals; either end may be None. "auto" sets a lower bound
        of 0 if no value is negative, and an upper bound of 0, 1 or 100 if the target saturates
        there.
    cv : int
        The number of folds. A large table uses only the first ones.

    Attributes
    ----------
    validation_errors_ : dict
        For "known system" and "new system": the held-out error, the error of the training
        mean (baseline_error), and row_count. A kind that no held-out row has is absent.
    target_scale_ : str
    bounds_ : (float, float)
    target_name_ : str
    condition_names_ : list of str
    training_size_ : int
    """

    vectors: VectorSets = DEFAULT_SETS
    chemistry: bool = True
    n_trees: int = 300
    calibrate: bool = True
    hold_out: str = "composition"
    n_jobs: int | None = -1
    random_state: int | None = 0
    _: KW_ONLY
    pretrained: bool = True
    featurizer: Any = None
    target_scale: str = "auto"
    bounds: Any = "auto"
    cv: int = 5

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Cross-validate, and then fit to all the rows.

        Only the ratios of `sample_weight` matter. Rows with one value of `groups`, such as a
        paper or a batch, are never on both sides of a fold.
        """
        training = self._prepare_fit(X, y, sample_weight, groups)
        z, weights = self._scale_target(training), training.weights
        x, views, member_weights = self._fit_features(training.samples)
        tree_count, seed = self._resolve_tree_count(len(x)), self._draw_seed()
        if self.calibrate:
            splits = make_splits(training, self.cv, seed)
            outputs = self._cross_validate(training, x, views, splits, seed)
            units = tabulate_splits(training, splits)["hold_out"]
            is_used = units == (self.hold_out if self.hold_out in set(units) else "composition")
            rows, values = units.index[is_used], np.vstack(outputs[: len(views)])[:, 0, is_used]
            member_weights = fit_ensemble_weights(values, z[rows], weights[rows]).reshape(-1, 2)
            self._calibrate_intervals(training, z, splits, blend_outputs(member_weights, outputs))

        jobs = []
        # The first view stays at any weight, because the hurdle shares its columns.
        first, *others = zip(views, member_weights, strict=True)
        selected = [first, *((view, pair) for view, pair in others if pair.any())]
        for columns, pair in selected:
            count = min(tree_count, max(int(tree_count * pair.sum()), _MIN_TREE_COUNT))
            arguments = x.take(columns, axis=1), z, weights, count, self.n_jobs, seed
            jobs.append(delayed(ForestKernelEnsemble.fit)(*arguments))
        if Hurdle.is_applicable(training.y):
            jobs.append(delayed(Hurdle.fit)(x, views[0], z, weights, tree_count, seed))
        fitted = validation.run_in_threads(jobs, "Fitting", self.n_jobs)
        self.hurdle_ = fitted.pop() if len(fitted) > len(selected) else None
        self.members_ = [(*view, member) for view, member in zip(selected, fitted, strict=True)]
        return self

    def predict_held_out(self, splits: list[Split]) -> pd.DataFrame:
        training = self.validation_.training
        views, weights, _ = zip(*self.members_, strict=True)
        x = self._compute_features(training.samples)
        outputs = self._cross_validate(training, x, list(views), splits, self._draw_seed())
        blended = blend_outputs(weights, outputs)
        return self._add_predictions(tabulate_splits(training, splits), blended)

    def _cross_validate(
        self,
        training: TrainingSet,
        x: NDArray,
        views: list[NDArray],
        splits: list[Split],
        seed: int,
    ) -> list[NDArray]:
        """The test rows' outputs from a small ensemble for each view, and then from any hurdle."""
        z, weights = self._transform_target(training.y), training.weights
        tree_count = self._resolve_tree_count(len(x))
        # A kernel's cost is quadratic, so those of all the splits together cost as much as one.
        kernel_row_count = int(KERNEL_ROWS / np.sqrt(len(splits)))

        def predict_split(columns: NDArray | None, split: Split) -> NDArray:
            train, test = split.train, split.test
            if columns is None:
                count = min(tree_count, _VALIDATION_BOOSTING_COUNT)
                hurdle = Hurdle.fit(x[train], views[0], z[train], weights[train], count, seed)
                return hurdle.predict(x[test])
            count = min(tree_count, max(tree_count // 10, _MIN_TREE_COUNT))
            data = x[np.ix_(train, columns)], z[train], weights[train]
            member = ForestKernelEnsemble.fit(*data, count, 1, seed, kernel_row_count)
            return member.predict(x[np.ix_(test, columns)])

        variants = [*views, None] if Hurdle.is_applicable(training.y) else views
        return predict_splits(predict_split, variants, splits, self.n_jobs)

    def _predict_scaled(self, samples: Samples, with_spreads: bool = False) -> NDArray:
        blocks = []
        for x in self._iter_features(samples):
            outputs = [member.predict(x[:, columns]) for columns, _, member in self.members_]
            if self.hurdle_ is not None:
                outputs.append(self.hurdle_.predict(x))
            blocks.append(blend_outputs([weights for _, weights, _ in self.members_], outputs))
        return np.hstack(blocks)


@dataclass(repr=False, eq=False)
class CompositionClassifier(ClassifierMixin, _CompositionModel):
    """Predict a class from a formula, by the mean of extra trees and gradient boosting.

    Parameters
    ----------
    vectors, chemistry, n_trees, n_jobs, random_state, pretrained, featurizer, cv
        As in `CompositionRegressor`.
    class_weight : {None, "balanced"}
        "balanced" makes every class count alike, however few its rows, in the predictions and
        in the validated error.
    calibrate : bool
        Cross-validate while fitting, for `validation_errors_`.

    Attributes
    ----------
    classes_ : array
        The labels, in the order of `predict_proba`'s columns.
    validation_errors_ : dict
        As in `CompositionRegressor`, whose other attributes about the training data it has too.
    """

    vectors: VectorSets = DEFAULT_SETS
    chemistry: bool = True
    n_trees: int = 300
    class_weight: str | None = None
    n_jobs: int | None = -1
    random_state: int | None = 0
    _: KW_ONLY
    pretrained: bool = True
    featurizer: Any = None
    calibrate: bool = True
    cv: int = 5

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit to the labels `y`. The other arguments are as in `CompositionRegressor.fit`."""
        if self.class_weight not in (None, "balanced"):
            raise ValueError(f'class_weight must be None or "balanced", got {self.class_weight!r}.')
        training = self._prepare_fit(X, y, sample_weight, groups)
        self.classes_, indicators = encode_classes(training.y)
        x, views, _ = self._fit_features(training.samples)
        self.columns_, weights = views[0], training.weights
        x, seed = x.take(self.columns_, axis=1), self._draw_seed()
        self.priors_ = weights @ indicators if self.class_weight else np.ones(len(self.classes_))
        if self.calibrate:
            splits = make_splits(training, self.cv, seed)
            metric = "balanced error rate" if self.class_weight else "error rate"
            held_out = self._cross_validate(training, x, splits, seed)
            self._record_validation(training, splits, held_out, metric)
        self.ensemble_ = ForestBoostingEnsemble.fit(
            x, indicators, weights, self._resolve_tree_count(len(x)), self.n_jobs, seed
        )
        return self

    def predict_held_out(self, splits: list[Split]) -> pd.DataFrame:
        training = self.validation_.training
        x = self._compute_features(training.samples).take(self.columns_, axis=1)
        return self._cross_validate(training, x, splits, self._draw_seed())

    def _cross_validate(
        self, training: TrainingSet, x: NDArray, splits: list[Split], seed: int
    ) -> pd.DataFrame:
        indicators, weights = encode_classes(training.y)[1], training.weights

        def predict_split(count: int, split: Split) -> NDArray:
            rows = split.train
            member = ForestBoostingEnsemble.fit(
                x[rows], indicators[rows], weights[rows], count, 1, seed
            )
            return self._balance_classes(member.predict(x[split.test])).T

        count = min(self._resolve_tree_count(len(x)), _VALIDATION_BOOSTING_COUNT)
        [probabilities] = predict_splits(predict_split, [count], splits, self.n_jobs)
        return tabulate_splits(training, splits).assign(
            predicted=self.classes_[probabilities.argmax(axis=0)],
            probability=probabilities.max(axis=0),
        )

    def _balance_classes(self, probabilities: NDArray) -> NDArray:
        # This follows the fit, because fully grown trees are insensitive to row weights.
        unnormalized_probabilities = probabilities / self.priors_
        return unnormalized_probabilities / unnormalized_probabilities.sum(axis=1, keepdims=True)

    def predict_proba(self, X: Any) -> NDArray:
        """Each class's probability, in an array of shape (n, n_classes)."""
        blocks = self._iter_features(self._read_samples(X))
        probabilities = [self.ensemble_.predict(x[:, self.columns_]) for x in blocks]
        return self._balance_classes(np.vstack(probabilities))

    def predict(self, X: Any) -> NDArray:
        """Predict the likeliest class for each row."""
        indices = self.predict_proba(X).argmax(axis=1)
        return self.classes_[indices]


def encode_classes(y: NDArray) -> tuple[NDArray, NDArray]:
    """The distinct labels, and an indicator column for each."""
    if type_of_target(y) == "continuous":
        raise ValueError("The target holds measurements. Use CompositionRegressor.")
    classes, codes = np.unique(y, return_inverse=True)
    if len(classes) > MAX_CLASSES:
        raise ValueError(f"The target has {len(classes)} classes, over the limit of {MAX_CLASSES}.")
    return classes, np.eye(len(classes))[codes]
