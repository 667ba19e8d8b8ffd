"""What a fitted model's held-out predictions say about it."""

import re
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn import ensemble
from sklearn.base import clone, is_classifier

from atomvec.chemistry.elements import ELEMENTS
from atomvec.chemistry.formula import quote_text
from atomvec.toolkit.features.conditions import encode_conditions
from atomvec.toolkit.features.statistics import DEFAULT_STATS, compute_statistics
from atomvec.toolkit.models.validation import (
    SYSTEM_CATEGORIES,
    Split,
    compute_error,
    make_remaining_splits,
    predict_splits,
)
from atomvec.vectors.registry import load_vectors
from atomvec.vectors.table import AtomVectors

_MAX_TREE_ROWS = 5_000
_CATEGORY_LABELS = ("new members of known chemical systems", "new chemical systems")
_GROUP_HEADER = re.compile(
    r"(?<![a-z])(ref|reference|doi|paper|source|citation|article|publication|literature|study"
    r"|author|batch|batche|lot|lab|laboratory)s?(id)?(?![a-z])",
    re.IGNORECASE,
)
_DOI = r"10\.\d{4,9}/"


class Source(NamedTuple):
    """Where a model's training rows came from. `train_model` sets it as `source_`."""

    name: str
    row_numbers: NDArray
    """The row in the file of each row that was passed to `fit`."""


class Diagnostics(NamedTuple):
    """The results of `diagnose_model`."""

    errors: pd.DataFrame
    """A row for each kind of held-out row, with its count, the errors of the model, of a Magpie
    forest and of a baseline that ignores the formula, and the 90% intervals' coverage."""
    held_out: pd.DataFrame
    """A held-out prediction of every training row, indexed by its position in the input of `fit`.
    A row can appear once for each kind. After `train_model`, "row" is its number in the file."""
    importances: pd.Series
    """Each element's and condition's share of the variation that extra trees explain, when they
    see only the atomic fractions and the conditions. It shows association, not cause."""


def find_group_columns(frame: pd.DataFrame, exclude: Collection[str] = ()) -> list[str]:
    """The columns that seem to name papers or batches, by header or by DOIs, and that repeat."""
    names = []
    for name, column in frame.items():
        cells = column.replace("", None).dropna()
        if name in exclude or not 1 < cells.nunique() < len(cells):
            continue
        if _GROUP_HEADER.search(str(name)) or cells.head(100).map(str).str.contains(_DOI).any():
            names.append(str(name))
    return names


def describe_model(model: Any) -> str:
    """The task, the inferred scale and bounds, and the validated errors, as lines of text."""
    task = "classification" if is_classifier(model) else "regression"
    names = ", ".join(map(quote_text, model.condition_names_))
    lines = [
        f"Task: {task} of {quote_text(model.target_name_)}, from {model.training_size_:,} rows"
        + (f" with the conditions {names}." if names else ".")
    ]
    if task == "regression":
        limits = zip(("at least", "at most"), model.bounds_, strict=True)
        bounds = " and ".join(f"{word} {bound:g}" for word, bound in limits if np.isfinite(bound))
        scale_note, bounds_note = (
            " (inferred)" if str(v) == "auto" else "" for v in (model.target_scale, model.bounds)
        )
        lines.append(
            f"Scale: {model.target_scale_}{scale_note}. Bounds: {bounds or 'none'}{bounds_note}."
        )
    if model.basis_:
        lines.append(f"Basis of the amounts: {model.basis_}.")
    if model.validation_errors_:
        lines.append(f"Cross-validated {model.metric_}:")
        for kind, label in zip(SYSTEM_CATEGORIES, _CATEGORY_LABELS, strict=True):
            text = "not measured, since no held-out row is one"
            if errors := model.validation_errors_.get(kind):
                text = f"{errors['error']:.4g} on {errors['row_count']:,} rows; "
                text += f"ignoring the formula gives {errors['baseline_error']:.4g}"
            lines.append(f"  {label}: {text}.")
    return "\n".join(lines)


def diagnose_model(model: Any) -> Diagnostics:
    """Predict every training row without its composition, and compare errors with two baselines.

    The errors are on the folds that `fit` ran, and further folds cover the remaining rows. The
    Magpie forest is 60 random-forest trees on Magpie statistics and the conditions, each grown on
    up to 5,000 rows. `model` must come from `fit` with ``calibrate=True``.
    """
    if not hasattr(model, "validation_"):
        raise ValueError(
            "model has no held-out predictions, because a model file does not store them. Use "
            "the model that training returns, or pass --report to atomvec train."
            if getattr(model, "validation_errors_", None)
            else "model has no held-out predictions. Fit it with `calibrate=True`."
        )
    training, splits, held_out = model.validation_
    compounds, columns = training.samples
    conditions = encode_conditions(model.conditions_, columns, len(compounds))
    held_out = held_out.assign(magpie_forest=_predict_magpie_forest(model, conditions))
    errors = {}
    for kind, rows in held_out.query("kind != ''").groupby("kind"):
        errors[kind] = {"rows": len(rows), "model": compute_error(rows, model.metric_)}
        for name in ("magpie_forest", "baseline"):
            errors[kind][name] = compute_error(rows, model.metric_, name)
        if "lower_90" in rows:
            is_inside = rows["measured"].between(rows["lower_90"], rows["upper_90"])
            errors[kind]["coverage"] = is_inside.mean()

    if remaining := make_remaining_splits(training, splits):
        held_out = pd.concat([held_out, model.predict_held_out(remaining)])
    # A fold by composition leaves the kind empty for a new system, if folds by system exist.
    held_out = held_out.sort_values("kind", ascending=False, kind="stable")
    held_out["kind"] = held_out["kind"].replace("", SYSTEM_CATEGORIES[1])
    held_out = held_out[~held_out.set_index("kind", append=True).index.duplicated()].sort_index()
    indices, labels = held_out.index.to_numpy(), {}
    if source := getattr(model, "source_", None):
        labels["row"] = np.asarray(source.row_numbers)[training.rows[indices]]
    labels["formula"] = list(compounds.texts[indices])
    labels |= {f"with {name}": values[indices] for name, values in columns.items()}
    results = held_out.drop(columns=["split", "hold_out", "weight"])
    results = pd.concat([pd.DataFrame(labels, indices), results], axis=1)
    return Diagnostics(
        pd.DataFrame.from_dict(errors, orient="index"),
        results.set_axis(training.rows[indices]),
        _compute_importances(model, conditions),
    )


def _predict_magpie_forest(model: Any, conditions: NDArray) -> NDArray:
    ((compounds, _), y, weights, *_), splits, _ = model.validation_
    magpie = AtomVectors(ELEMENTS, np.nan_to_num(load_vectors("magpie").reindex_values(ELEMENTS)))
    forest = ensemble.RandomForestRegressor(60, max_features=1 / 3, random_state=0)
    if is_classifier(model):
        forest = ensemble.RandomForestClassifier(
            60, max_features=1 / 3, class_weight=model.class_weight, random_state=0
        )

    def predict_split(x: NDArray, split: Split) -> NDArray:
        rows = split.train
        fold_forest = clone(forest).set_params(max_samples=min(len(rows), _MAX_TREE_ROWS))
        return fold_forest.fit(x[rows], y[rows], weights[rows]).predict(x[split.test])

    features = np.hstack([compute_statistics(compounds, magpie, DEFAULT_STATS), conditions])
    return predict_splits(predict_split, [features], splits, -1)[0]


def _compute_importances(model: Any, conditions: NDArray) -> pd.Series:
    (compounds, columns), y, weights, *_ = model.validation_.training
    rows = np.random.default_rng(0).permutation(len(y))[:_MAX_TREE_ROWS]
    x = np.hstack([compounds.take(rows).tabulate_fractions(), conditions[rows]])
    names = list(ELEMENTS)
    for condition in model.conditions_:
        names += [f"with {condition.name}"] * condition.encode(columns[condition.name][:1]).shape[1]
    settings = {"max_features": 1.0, "min_samples_leaf": 2, "n_jobs": -1, "random_state": 0}
    forest = ensemble.ExtraTreesRegressor(**settings)
    if is_classifier(model):
        forest = ensemble.ExtraTreesClassifier(**settings)
    is_logarithmic = getattr(model, "target_scale_", "") == "log"
    forest.fit(x, np.log(y[rows]) if is_logarithmic else y[rows], weights[rows])
    importances = pd.Series(forest.feature_importances_, names).groupby(level=0).sum()
    return importances[importances > 0].sort_values(ascending=False)
