"""The columns that fitted models add to a table or a screen."""

import warnings
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

from atomvec.chemistry.compositions import Compositions
from atomvec.chemistry.formula import quote_text
from atomvec.toolkit.features.conditions import Condition, get_column_readers
from atomvec.toolkit.tables.read import read_table
from atomvec.toolkit.tables.samples import Samples

type Names = str | Iterable[str] | None
APPLICABILITY_NAMES = ["nearest_training", "outside_training"]


def list_names(*names: Names) -> list[str]:
    """Join arguments that each hold one name, several or none, without repeats."""
    lists = ([item] if isinstance(item, str) else () if item is None else item for item in names)
    return list(dict.fromkeys(name for items in lists for name in items))


def read_condition_value(condition: Condition, value: Any) -> Any:
    """Read `value` as a cell of a fitted `condition`. Refuse a category that training lacked."""
    categories = ", ".join(map(quote_text, getattr(condition, "categories", [])[:20]))
    [read_column] = get_column_readers([condition]).values()
    [parsed], errors = read_column(read_table({"formula": ["NaCl"], "value": [value]}), "value")
    novelty = condition.describe_novelty(parsed)
    if errors or (novelty and categories):
        expected = f"one of {categories}" if categories else "a number"
        raise ValueError(f"In `conditions`, {condition.name} must be {expected}, got {value!r}.")
    if novelty:
        warnings.warn(f"Every candidate is outside the training data: {novelty}.", stacklevel=2)
    return parsed


class Predictor:
    """Any number of fitted models, with one for each target.

    Parameters
    ----------
    model : fitted model, list of them, path of a model file, or None
    by_class : bool
        Give a classifier a column for each class's probability, instead of one for the likeliest.

    Attributes
    ----------
    value_names : list of str
        The columns of predictions and probabilities.
    bound_names : dict
        For each prediction that has an interval, the columns of its bounds.
    names : list of str
        All the columns, in order.
    """

    def __init__(self, model: Any, by_class: bool = False) -> None:
        self.models: list[Any] = []
        if model is not None:  # scikit-learn takes a second to import
            from atomvec.toolkit.models.storage import load_model

            model = load_model(model) if isinstance(model, str | Path) else model
            self.models = list(model) if isinstance(model, list | tuple) else [model]
        self.conditions = {c.name: c for model in self.models for c in model.conditions_}
        self.readers = get_column_readers(self.conditions.values())
        targets = [model.target_name_ for model in self.models]
        if len(set(targets)) < len(targets):
            raise ValueError(f"The targets must differ, got {targets}. Fit each on a named Series.")
        self.by_class = by_class
        self.basis = self.models[0].basis_ if self.models else None
        self.table_options: dict[str, Any] = {
            "property_columns": [*targets, *self.readers],
            "default_basis": self.basis,
        }
        self._model_names = list(map(self._list_columns, self.models))
        self.bound_names = {n[0]: n[1:] for n in self._model_names if n[-1].startswith("upper_90")}
        names = list_names(*self._model_names)
        self.value_names = [name for name in names if not name.startswith(("lower", "upper"))]
        self.names = names + APPLICABILITY_NAMES if names else []

    def _list_columns(self, model: Any) -> list[str]:
        """Return the name of a model's prediction, then those of its bounds or probabilities."""
        names = ["lower_90", "upper_90"] if model.validation_errors_ else []
        if hasattr(model, "classes_"):
            by_class = [f"probability_{label}" for label in model.classes_]
            names = by_class if self.by_class else ["probability"]
        suffix = f"_{model.target_name_}" if len(self.models) > 1 else ""
        return [f"predicted_{model.target_name_}", *(name + suffix for name in names)]

    def find_unsupported_rows(self, compounds: Compositions) -> dict[int, str]:
        """Map each row that some model cannot take to a message."""
        errors = [model.find_unsupported_rows(compounds) for model in self.models]
        return {row: message for messages in errors for row, message in messages.items()}

    def compute_columns(self, samples: Samples, names: Collection[str]) -> dict[str, Any]:
        """Compute the columns in `names`, and any others that come from the same pass."""
        columns: dict[str, Any] = {}
        checks = []
        for model, model_names in zip(self.models, self._model_names, strict=True):
            X = Samples(
                samples.compounds, {n: samples.conditions[n] for n in model.condition_names_}
            )
            is_requested = [name in names for name in model_names]
            if hasattr(model, "classes_") and any(is_requested):
                probabilities = model.predict_proba(X)
                shown = probabilities.T if self.by_class else [probabilities.max(axis=1).round(6)]
                values = [model.classes_[probabilities.argmax(axis=1)], *shown]
                columns.update(zip(model_names, values, strict=True))
            elif any(is_requested[1:]):
                columns.update(zip(model_names, model.predict_with_interval(X).T, strict=True))
            elif is_requested[0]:
                columns[model_names[0]] = model.predict(X)
            if any(name in names for name in APPLICABILITY_NAMES):
                checks.append(model.check_applicability(X))
        if checks:
            notes = zip(*(check["outside_training"] for check in checks), strict=True)
            columns["nearest_training"] = checks[0]["nearest_training"].to_numpy()
            columns["outside_training"] = ["; ".join(dict.fromkeys(filter(None, n))) for n in notes]
        return columns
