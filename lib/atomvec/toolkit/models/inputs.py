"""What the models accept: formulas, any conditions beside them, a target, weights and groups."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from atomvec.chemistry.batch import parse_formulas
from atomvec.chemistry.compositions import Compositions
from atomvec.chemistry.formula import quote_text
from atomvec.estimators import drop_zero_weights
from atomvec.toolkit.features.conditions import CategoricalCondition, Condition
from atomvec.toolkit.tables.samples import Samples
from atomvec.toolkit.tables.table import MISSING_VALUES
from atomvec.toolkit.tables.values import is_numeric_condition
from atomvec.vectors.registry import VectorSource, load_vectors
from atomvec.vectors.table import AtomVectors

MIN_COMPOSITIONS = 10
DEFAULT_SETS = ("atom2vec", "magpie")
type VectorSets = VectorSource | Sequence[VectorSource]


class TrainingSet(NamedTuple):
    """The rows of positive weight. `rows` gives their indices in the input."""

    samples: Samples
    y: NDArray
    weights: NDArray
    groups: NDArray | None
    rows: NDArray
    is_classification: bool


def load_sets(vectors: VectorSets) -> list[AtomVectors]:
    """Load one vector set, or each in a list."""
    sources = vectors if isinstance(vectors, list | tuple) else [vectors]
    return [load_vectors(source) for source in sources]  # type: ignore[arg-type]


def find_missing_symbols(
    compounds: Compositions, vector_sets: Sequence[AtomVectors]
) -> dict[int, str]:
    """Map each row with an element that one of `vector_sets` lacks to a message."""
    return compounds.find_missing_symbols(set(compounds.symbols).intersection(*vector_sets))


def split_columns(X: Any) -> Samples:
    """Split `X` into formulas and unconverted conditions."""
    if isinstance(X, Samples):
        return X
    if isinstance(X, list) and X and isinstance(X[0], list | tuple):
        X = np.array(X, dtype=object)
    if len(getattr(X, "shape", ())) != 2:
        return Samples(parse_formulas(X), {})
    formulas, *columns = np.asarray(X, dtype=object).T
    names = [str(name) for name in X.columns[1:]] if hasattr(X, "columns") else range(len(columns))
    if "formula" in map(str.lower, map(str, names)) and str(X.columns[0]).lower() != "formula":
        raise ValueError(
            f"The formulas must be the first column of X, got the order {list(X.columns)}."
        )
    if len(set(names)) < len(names):
        raise ValueError(f"The conditions must have different names, got {list(names)}.")
    for index, dtype in enumerate(X.dtypes.iloc[1:] if isinstance(X, pd.DataFrame) else []):
        if isinstance(dtype, pd.CategoricalDtype):
            columns[index] = X.iloc[:, index + 1].array
    return Samples(parse_formulas(formulas), dict(zip(names, columns, strict=True)))


def read_samples(X: Any, fitted: Sequence[Condition] | None = None) -> Samples:
    """Read `X`, whose conditions must be those in `fitted`, if given.

    A numeric condition becomes floats with NaN for a gap, and any other labels with None.
    """
    compounds, columns = split_columns(X)
    if not len(compounds):
        raise ValueError("X holds no formulas.")
    names = [f"condition {key + 1}" if isinstance(key, int) else key for key in columns]
    columns = dict(zip(names, columns.values(), strict=True))
    if fitted is None:
        return Samples(compounds, {name: _convert_condition(name, columns[name]) for name in names})
    expected = [condition.name for condition in fitted]
    if sorted(names) != sorted(expected):
        if len(names) != len(expected) or "condition 1" not in names + expected:
            raise ValueError(
                f"Expected the columns used in fitting: {', '.join(['formulas', *expected])}. "
                f"Got {', '.join(['formulas', *names])}."
            )
        columns = dict(zip(expected, columns.values(), strict=True))
    is_categorical = {c.name: isinstance(c, CategoricalCondition) for c in fitted}
    return Samples(
        compounds, {n: _convert_condition(n, columns[n], is_categorical[n]) for n in expected}
    )


def _convert_condition(name: str, values: NDArray, is_categorical: bool | None = None) -> NDArray:
    if values.dtype == float and not is_categorical and not np.isinf(values).any():
        return values
    cells = pd.Series(values, dtype=object)
    is_missing = (cells.isna() | cells.isin(MISSING_VALUES)).to_numpy()
    numbers = _coerce_numbers(cells.mask(is_missing))
    if is_categorical is None:
        is_text = np.isnan(numbers).all() and not is_numeric_condition(cells[~is_missing])
        is_categorical = bool(is_text) or isinstance(values, pd.Categorical)
    if is_categorical:
        # A gap turns a column of integer codes into floats.
        labels = cells.map(str).str.replace(r"^(-?\d+)\.0$", r"\1", regex=True)
        return np.where(is_missing, np.array(None), labels.to_numpy(object))
    reason = f"The condition {quote_text(name)} is not a number"
    _raise_for_invalid_rows(np.isnan(numbers) & ~is_missing, reason)
    return numbers


def _coerce_numbers(values: Any) -> NDArray:
    """Floats, with NaN for anything else and for magnitudes that would overflow float32."""
    numbers = np.asarray(pd.to_numeric(pd.Series(values, dtype=object), errors="coerce"), float)
    return np.where(np.abs(numbers) < 1e30, numbers, np.nan)


def read_training_set(
    X: Any, y: Any, is_classification: bool, sample_weight: Any = None, groups: Any = None
) -> TrainingSet:
    """Check that each row has a target, that the target varies, and that there are enough rows."""
    samples = read_samples(X)
    row_count = len(samples.compounds)
    values = _read_column(y, "y", row_count)
    if is_classification:
        _raise_for_invalid_rows((values.isna() | (values == "")).to_numpy(), "The target is empty")
        target = np.array(values.tolist())
    else:
        target = _coerce_numbers(values)
        _raise_for_invalid_rows(np.isnan(target), "The target is empty or not a number")
    rows, weights = np.arange(row_count), np.ones(row_count)
    if (positive := drop_zero_weights(samples.compounds, sample_weight)[1]) is not None:
        # A weight of 1 means that every tree sees the row, so most rows should be near it.
        weights = positive / np.quantile(positive, 0.9, method="higher")
        rows = np.flatnonzero(np.asarray(sample_weight, float))
    if groups is not None:
        groups = pd.factorize(_read_column(groups, "groups", row_count))[0]
        # A row with a gap is a group by itself.
        groups = np.where(groups < 0, -1 - np.arange(row_count), groups)[rows]
    samples, target = samples.take(rows), target[rows]
    if (count := len(np.unique(samples.compounds.hash_compositions()))) < MIN_COMPOSITIONS:
        raise ValueError(
            f"Too few rows: a model needs {MIN_COMPOSITIONS} different compositions, got {count}."
        )
    if (target == target[0]).all():
        raise ValueError(f"The target is constant ({target[0]}), so there is nothing to learn.")
    return TrainingSet(samples, target, weights, groups, rows, is_classification)


def _read_column(values: Any, name: str, row_count: int) -> pd.Series:
    column = np.asarray(values, dtype=object)
    if column.shape not in [(row_count,), (row_count, 1)]:
        raise ValueError(
            f"{name} must have one value for each of the {row_count} formulas, "
            f"got shape {column.shape}."
        )
    return pd.Series(column.ravel(), dtype=object)


def _raise_for_invalid_rows(is_invalid: NDArray, reason: str) -> None:
    if rows := np.flatnonzero(is_invalid).tolist():
        listed = ", ".join(map(str, rows[:10]))
        if len(rows) > 10:
            listed += f" and {len(rows) - 10} more"
        raise ValueError(f"{reason} at position {listed}. Correct those rows, or leave them out.")
