"""Choose the next batch of experiments from a list of candidates."""

import re
import warnings
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from atomvec.chemistry.compositions import Compositions
from atomvec.chemistry.formula import quote_text
from atomvec.toolkit.features.conditions import (
    CategoricalCondition,
    Condition,
    fit_conditions,
    get_column_readers,
)
from atomvec.toolkit.models.inputs import find_missing_symbols, load_sets
from atomvec.toolkit.screening.acquisition import choose_batch
from atomvec.toolkit.screening.repeats import find_repeats
from atomvec.toolkit.screening.surrogate import VECTOR_SETS
from atomvec.toolkit.stability import estimates
from atomvec.toolkit.tables.read import read_table
from atomvec.toolkit.tables.samples import Samples, select_samples
from atomvec.toolkit.tables.table import Table, find_column
from atomvec.toolkit.tables.values import read_condition, read_numbers
from atomvec.toolkit.workflows.predictor import list_names, read_condition_value

MAX_BATCH_SIZE = 1_000
_CONDITION_RATIOS = (1 / 3, 3)
"""A condition beyond these multiples of the measured range is taken for a typing error."""


def recommend_experiments(
    candidates: Any,
    X: Any,
    y: Any,
    objective: str | float = "max",
    k: int = 10,
    *,
    conditions: Sequence[str] | Mapping[str, Any] | None = None,
    exploration: float = 2.0,
    skip_invalid: bool = False,
) -> pd.DataFrame:
    """Choose `k` unmeasured candidates that are promising, uncertain and unlike each other.

    A Gaussian process scores each candidate by its predicted value plus `exploration` standard
    deviations. Each choice lowers the uncertainty of similar candidates before the next is made.
    The process is fitted here, so its predictions differ from those of `train_model`'s model.

    Parameters
    ----------
    candidates : DataFrame, list of formulas, or path of a table
    X : DataFrame, list of formulas, or path of a table
        The experiments so far. Repeated measurements are averaged. No candidate that repeats a row,
        within rounding, is chosen.
    y : array, or the name of a column of `X`
        A failed or pending experiment has NaN, an empty cell or a word.
    objective : "max", "min" or a number
        With a number, the score is the probability of a measurement close to it.
    k : int
    conditions : list of str or dict, optional
        Columns of both tables, such as a temperature. A dict gives each one's value for all the
        candidates, or None to read their column. If `X` is a frame and `y` an array, the default
        is the columns of `X` after the first.
    exploration : float
        With 0, the best predictions are chosen. It has no effect on a numeric `objective`.
    skip_invalid : bool
        Skip unreadable rows with a warning, instead of raising ValueError.

    Returns
    -------
    DataFrame
        The chosen rows of `candidates`, then ``predicted_TARGET``, lower_90, upper_90, and the most
        similar measured compound and its value: nearest_training and nearest_value. In its `attrs`,
        "rows" has the chosen rows' positions, and "tried" the formulas left out as repeats.
    """
    is_numeric = isinstance(objective, Real) and abs(float(objective)) < np.inf
    if not (is_numeric or objective in ("max", "min")):
        raise ValueError(f'objective must be "max", "min" or a number, got {objective!r}.')
    if not 1 <= k <= MAX_BATCH_SIZE:
        raise ValueError(f"`k` must be from 1 to {MAX_BATCH_SIZE:,}, got {k}.")
    if not 0 <= exploration < np.inf:
        raise ValueError(f"`exploration` must be at least 0, got {exploration}.")
    target = y if isinstance(y, str) else getattr(y, "name", None) or "target"
    if conditions is None and isinstance(X, pd.DataFrame) and not isinstance(y, str):
        conditions = [str(name) for name in X.columns[1:] if name != getattr(y, "name", None)]
    if not isinstance(conditions, Mapping):
        conditions = dict.fromkeys(list_names(conditions))
    names = [*conditions, target]
    history = read_table(X, property_columns=names)
    table = read_table(candidates, property_columns=names, default_basis=history.basis)
    tried, values = _read_history(history, y, list(conditions), skip_invalid)
    measured, y = tried.take(np.isfinite(values)), values[np.isfinite(values)]
    encoders = fit_conditions(measured.conditions)
    pool, rows, fixed_columns = _read_candidates(table, encoders, conditions, skip_invalid)

    by_weight = table.basis == history.basis == "weight"
    is_tried = find_repeats(pool, tried, by_weight)
    # A failed row with a missing condition excludes its compound under any conditions.
    has_gap = np.any(list(map(pd.isna, tried.conditions.values())), axis=0) & np.isnan(values)
    is_tried |= find_repeats(pool, Samples(tried.compounds.take(has_gap), {}), by_weight)
    if is_tried.all():
        raise ValueError("Every candidate has already been measured or tried. Add new candidates.")
    tried_formulas = list(pool.compounds.texts[np.flatnonzero(is_tried)])
    pool, rows = pool.take(~is_tried), rows[~is_tried]
    is_deferred = _find_doubtful_conditions(table, pool, rows, encoders)
    chosen, columns = choose_batch(measured, y, pool, is_deferred, objective, k, exploration)

    names = [f"predicted_{target}", "lower_90", "upper_90", "nearest_training", "nearest_value"]
    results = table.take(rows[chosen]).join_results(
        fixed_columns | dict(zip(names, columns, strict=True))
    )
    results.attrs = {"rows": rows[chosen].tolist(), "tried": tried_formulas}
    return results.reset_index(drop=True)


def _find_unsupported_rows(compounds: Compositions) -> dict[int, str]:
    missing_symbols = find_missing_symbols(compounds, load_sets(VECTOR_SETS))
    return estimates.find_unsupported_rows(compounds) | missing_symbols


def _read_history(
    table: Table, y: Any, names: list[str], skip_invalid: bool
) -> tuple[Samples, NDArray]:
    """Return every row with a readable formula, and its target, which is NaN if not usable."""

    def read_target(table: Table, name: str) -> tuple[NDArray, dict[int, str]]:
        if not isinstance(y, str):
            values = np.asarray(y, float).ravel()
            if len(values) != len(table):
                raise ValueError(f"y has {len(values):,} values, and X has {len(table):,} rows.")
            return np.where(np.isfinite(values), values, np.nan), {}
        values, errors = read_numbers(table, name)
        cells = table.get_column(name)  # a note such as "cracked" is a missing result
        return values, {row: text for row, text in errors.items() if re.search(r"\d", cells[row])}

    target = y if isinstance(y, str) else "the target"
    if isinstance(y, str) and table.get_column_index(y) in map(table.get_column_index, names):
        raise ValueError(f"The target {y!r} cannot also be a condition.")
    samples, is_usable = select_samples(
        table,
        {**dict.fromkeys(names, read_condition), target: read_target},
        required=[target],
        find_unsupported=_find_unsupported_rows,
        skip_invalid=skip_invalid,
    )
    values = np.where(is_usable, samples.conditions.pop(target), np.nan)
    is_readable = samples.compounds.sizes > 0
    return samples.take(is_readable), values[is_readable]


def _read_candidates(
    table: Table, encoders: list[Condition], conditions: Mapping[str, Any], skip_invalid: bool
) -> tuple[Samples, NDArray, dict[str, Any]]:
    """Return the usable rows, their indices, and the fixed conditions that have no column."""
    readers, fixed_columns = get_column_readers(encoders), {}
    for encoder in encoders:
        name, text = encoder.name, conditions[encoder.name]
        value = None if text is None else read_condition_value(encoder, text)
        if find_column(table.header, name) is None:
            if value is None:
                raise ValueError(
                    f"{table.name} has no column {quote_text(name)}. Add it, or give all the "
                    f"candidates one value in `conditions`, as in {name}=VALUE."
                )
            fixed_columns[name] = value
            del readers[name]
        elif value is not None:
            encoded = encoder.encode(np.append(readers[name](table, name)[0], value))
            if (encoded != encoded[-1]).any():
                raise ValueError(
                    f"`conditions` sets {name} to {text}, but {table.name} has other values in "
                    "that column. Give the name alone to use them."
                )
    samples, is_usable = select_samples(
        table, readers, find_unsupported=_find_unsupported_rows, skip_invalid=skip_invalid
    )
    for name, value in fixed_columns.items():
        samples.conditions[name] = np.full(
            len(table), value, object if isinstance(value, str) else float
        )
    return samples.take(is_usable), np.flatnonzero(is_usable), fixed_columns


def _find_doubtful_conditions(
    table: Table, pool: Samples, rows: NDArray, encoders: list[Condition]
) -> NDArray:
    """Mark, and warn of, the `rows` whose uncertainty may come from a missing or mistyped cell."""
    reasons: dict[int, str] = {}
    for encoder in encoders:
        values = pool.conditions[encoder.name]
        is_doubtful = pd.isna(values)
        if isinstance(encoder, CategoricalCondition):
            is_doubtful |= np.array([bool(encoder.describe_novelty(value)) for value in values])
        elif not encoder.log_unit:
            limits = np.outer([encoder.minimum, encoder.maximum], _CONDITION_RATIOS)
            is_doubtful |= (values < limits.min()) | (values > limits.max())
        for row, value in zip(rows[is_doubtful].tolist(), values[is_doubtful], strict=True):
            reasons[row] = f"{encoder.describe_novelty(value) or f'{encoder.name} is empty'}."
    if reasons:
        summary = "These candidates are chosen last, as no measurement has a similar condition."
        warnings.warn(f"{summary}\n{table.format_errors(reasons)}", stacklevel=3)
    return np.isin(rows, list(reasons))
