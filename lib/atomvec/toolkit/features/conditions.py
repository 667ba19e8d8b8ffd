"""Conditions beside a formula, such as a temperature or a processing route, as numeric columns."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from atomvec.chemistry.formula import quote_text
from atomvec.toolkit.intervals import spans_decades
from atomvec.toolkit.tables.samples import ColumnReader
from atomvec.toolkit.tables.values import read_labels, read_numbers

_MAX_INDICATORS = 50


class NumericCondition(NamedTuple):
    """A number, scaled to its training range. An empty value becomes the median."""

    name: str
    minimum: float
    maximum: float
    median: float
    has_gaps: bool
    log_unit: float
    """The least positive value if the scale is logarithmic, else 0."""

    @classmethod
    def fit(cls, name: str, values: NDArray) -> Self:
        known = values[~np.isnan(values)]
        if not len(known):
            raise ValueError(f"The condition {quote_text(name)} is empty in every training row.")
        log_unit = known[known > 0].min() if spans_decades(known) else 0
        has_gaps = len(known) < len(values)
        return cls(name, known.min(), known.max(), float(np.median(known)), has_gaps, log_unit)

    def encode(self, values: NDArray) -> NDArray:
        scaled = np.r_[self.minimum, self.maximum, np.nan_to_num(values, nan=self.median)]
        if self.log_unit:
            scaled = np.arcsinh(scaled / self.log_unit)  # a logarithm that also accepts zero
        scaled = ((scaled[2:] - scaled[0]) / (scaled[1] - scaled[0] or 1)).clip(-1e6, 1e6)
        return np.column_stack([scaled, np.isnan(values)] if self.has_gaps else [scaled])

    def describe_novelty(self, value: float) -> str:
        if np.isnan(value):
            return "" if self.has_gaps else f"{self.name} is empty"
        is_inside = self.minimum <= value <= self.maximum
        return "" if is_inside else f"{self.name} not in {self.minimum:g} to {self.maximum:g}"


class CategoricalCondition(NamedTuple):
    """A label, as an indicator column for each of the 50 commonest. Empty is a label too."""

    name: str
    categories: list[str]

    @classmethod
    def fit(cls, name: str, values: NDArray) -> Self:
        counts = Counter(map(_normalize_label, values))
        return cls(name, [label for label, _ in counts.most_common()])

    def encode(self, values: NDArray) -> NDArray:
        labels = np.array([_normalize_label(value) for value in values], object)
        return np.column_stack([labels == label for label in self.categories[:_MAX_INDICATORS]])

    def describe_novelty(self, value: str | None) -> str:
        if _normalize_label(value) in self.categories:
            return ""
        return f"{self.name} is {'empty' if value is None else quote_text(value)}"


def _normalize_label(value: str | None) -> str:
    return " ".join((value or "").casefold().split())


type Condition = NumericCondition | CategoricalCondition


def fit_conditions(columns: Mapping[str, NDArray]) -> list[Condition]:
    """Each of `columns` holds floats with NaN for a gap, or labels with None."""
    return [
        (CategoricalCondition if values.dtype == object else NumericCondition).fit(name, values)
        for name, values in columns.items()
    ]


def get_column_readers(conditions: Iterable[Condition]) -> dict[str, ColumnReader]:
    """For each fitted condition, the function that reads its column from a table."""
    return {
        c.name: read_labels if isinstance(c, CategoricalCondition) else read_numbers
        for c in conditions
    }


def encode_conditions(
    conditions: list[Condition], columns: Mapping[str, NDArray], row_count: int
) -> NDArray:
    encoded = (condition.encode(columns[condition.name]) for condition in conditions)
    return np.hstack([np.empty((row_count, 0)), *encoded])
