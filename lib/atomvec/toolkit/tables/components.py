"""Build atomic formulas from a column for each component, or from amounts by weight."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from atomvec.chemistry.elements import ELEMENTS
from atomvec.chemistry.formula import format_formula, parse_formula, quote_text
from atomvec.chemistry.masses import compute_molar_mass
from atomvec.delimited import count_elements
from atomvec.toolkit.tables import header
from atomvec.toolkit.tables.header import ReadOptions, find_bases
from atomvec.toolkit.tables.table import Table, find_column
from atomvec.toolkit.tables.values import parse_number, parse_numbers

BALANCE = re.compile(r"(?i)\(?(?:bal|balance|rem|remainder|rest|base)\.?\)?")
PROPERTY_NAME = re.compile(r"(?![A-Z]O[2-4]$)[A-Z]{2,}[0-9.]*|[A-Z][a-z]?[0-9.]+|Tm|Tc")
"""Headers that parse as formulas but usually name properties: HV, YS, S1, Tm and Tc."""
_ABSENT = {"", "-", "--", "–", "—", "n.d."}  # n.d. is "not detected"
_SUMMARY_LABEL = r"(?i)^\s*(?:total|sum|mean|average):?\s*$"
_AMOUNT = r"[0-9]+(?:[.,][0-9]+)?"
_SUFFIXED_PART = re.compile(rf"([A-Z][a-z]?) ?({_AMOUNT})[ -]?")
_PREFIXED_PART = re.compile(rf" ?({_AMOUNT})? ?%? ?([A-Z][A-Za-z0-9]*) ?")
Formulas = tuple[list[str | None], dict[int, str]]
"""A formula for each row, and the errors, by row index, of the rows that have none."""


@dataclass(eq=False)
class Column:
    """A column of amounts: 0 where absent, and "bal." where `is_balance`."""

    index: int
    label: str
    formula: str
    """The component that `label` names, or "" if it only nearly names one."""
    values: NDArray
    is_balance: NDArray
    errors: dict[int, str]


def _read_column(table: Table, index: int, label: str = "", formula: str = "") -> Column:
    cells, name = table.get_cells(index), table.header[index]
    is_balance = np.array([bool(BALANCE.fullmatch(cell)) for cell in cells])
    cells = ["" if flag else c.rstrip("% ") for c, flag in zip(cells, is_balance, strict=True)]
    values, errors = parse_numbers(cells, name, table)
    for row in np.flatnonzero(~(values >= 0)).tolist():
        if cells[row] not in _ABSENT and row not in errors:
            cause = "negative" if values[row] < 0 else f"unknown ({quote_text(cells[row])})"
            errors[row] = f"in {quote_text(name)}, the amount is {cause}. Write 0 or more."
    return Column(index, label, formula, np.nan_to_num(values), is_balance, errors)


def select_components(table: Table, labels: list[str], options: ReadOptions) -> list[Column]:
    """Return the components, or raise if a column may be either a component or a property.

    The evidence is a basis in the header, values above 100, and whether the amounts total 100.
    """
    properties = {find_column(table.header, name) for name in options.property_columns}
    filters = {find_column(table.header, name) for name in options.filter_columns}
    labels = ["" if index in properties else label for index, label in enumerate(labels)]
    names = header.get_component_names(labels)
    columns = [
        _read_column(table, index, label, names.get(index, ""))
        for index, label in enumerate(labels)
        if index in names or header.suggest_components(label)
    ]
    if base := options.base_metal:
        if base not in names.values():
            columns.insert(0, Column(-1, base, base, np.zeros(len(table)), np.empty(0), {}))
        base_column = next(column for column in columns if column.formula == base)
        base_column.is_balance = base_column.values == 0

    exact = [column for column in columns if column.formula]
    marked = [column for column in exact if find_bases(column.label)]
    if len(marked) < 2:
        marked = [column for column in exact if column in marked or "%" in column.label]
    small = [column for column in exact if np.median(column.values) <= 100]
    plain = [c for c in small if not (PROPERTY_NAME.fullmatch(c.formula) or c.index in filters)]
    is_marked = len(marked) + bool(base) > 1
    selected = [c for c in exact if c in (marked if is_marked else plain) or c.is_balance.any()]
    unused = [column for column in small if column not in selected]
    extras = [[], *([column] for column in unused), [c for c in unused if c.index in filters]]
    selected += next((extra for extra in extras if _is_complete(selected + extra)), [])

    ambiguous = [c for c in columns if c not in selected and _may_be_component(c, selected)]
    if not (is_marked or _is_complete(selected)):
        ambiguous += unused + [column for column in selected if _may_be_property(column, selected)]
    if len(selected) < 2:
        ambiguous += [column for column in columns if column not in selected]
    if ambiguous:
        column = ambiguous[0]
        formula = column.formula or "+".join(header.suggest_components(column.label))
        raise ValueError(
            f"column {quote_text(column.label)} may be a component ({formula}) or a property. "
            "Head each component with one formula and its basis, as in Ni (wt%), "
            "and give a property a longer name"
        )
    return sorted(selected, key=lambda column: column.index)


def _is_complete(columns: list[Column]) -> bool:
    """Return whether the amounts total 1 or 100 with no balance, so that none is missing."""
    totals = np.sum([column.values for column in columns], axis=0)
    is_total = any(np.isclose(totals, unit, rtol=0.002).mean() >= 0.9 for unit in (1, 100))
    return is_total and not any(column.is_balance.any() for column in columns)


def _may_be_component(column: Column, selected: list[Column]) -> bool:
    """Return whether leaving `column` out of the formulas may lose an element."""
    suggestions = header.suggest_components(column.label)
    is_lost = (column.values > 0) | column.is_balance
    sources = [other for other in selected if other.formula in suggestions]
    if len(sources) == len(suggestions):  # derived from other columns, as Na2O+K2O is
        is_lost &= sum(source.values + source.is_balance for source in sources) == 0
    if not (suggestions and is_lost.any()) or find_bases(column.label):
        return bool(suggestions and is_lost.any())
    is_trace = column.label in ELEMENTS and any(c.formula not in ELEMENTS for c in selected)  # ppm
    others = [] if any(other.is_balance.any() for other in selected) else selected
    is_excess = np.median(column.values + sum(other.values for other in others)) > 110
    breaks_total = _is_complete(selected) and not _is_complete([*selected, column])
    return not (is_trace or is_excess or breaks_total)


def _may_be_property(column: Column, selected: list[Column]) -> bool:
    """Return whether the other columns make a whole: 100, or a constant that `column` dwarfs."""
    others = [other for other in selected if other is not column]
    totals = np.sum([other.values for other in others], axis=0)
    is_constant = any(np.ptp(other.values) for other in others) and np.allclose(totals, totals[0])
    return _is_complete(others) or (is_constant and np.median(column.values) > 3 * totals[0])


def combine_components(table: Table, columns: list[Column], omitted: list[int]) -> Formulas:
    """Build each row's formula on `table.basis`.

    `omitted` are the indices of components that an option names. They may be part of the total.
    """
    names = [column.formula for column in columns]
    if len(set(names)) < len(names):
        raise ValueError(f"more than one column gives {max(names, key=names.count)}. Rename one")
    amounts = np.column_stack([column.values for column in columns])
    is_balance = np.column_stack([column.is_balance for column in columns])
    totals, units = amounts.sum(axis=1), " ".join(column.label for column in columns).lower()
    is_percent = bool(re.search("%|pct|per ?cent", units))
    is_plain_percent = is_percent and not table.has_percent_format
    if is_balance.any() and totals.max() <= 1 and not is_plain_percent and "frac" not in units:
        raise ValueError(
            "the balance may be of 1 or of 100, and a cell formatted as 18% holds 0.18. "
            'Type plain numbers, and put "fraction" or % in the headers'
        )
    remainders = (1 if "frac" in units else 100) - totals
    amounts = np.where(is_balance, remainders[:, None].clip(0), amounts)
    totals = amounts.sum(axis=1)

    # A total that is far off means a missing column, such as the iron of a steel.
    full_totals = totals + sum(_read_column(table, index).values for index in omitted)
    is_valid = _is_unit_total(totals, is_plain_percent) | _is_unit_total(
        full_totals, is_plain_percent
    )
    is_weight_share = table.basis == "weight" and "(g)" not in units
    if not (is_percent or is_weight_share or abs(np.median(totals) - 100) <= 5):
        is_valid = totals > 0
    errors = dict.fromkeys(
        np.flatnonzero(is_balance.sum(axis=1) > 1).tolist(),
        "more than one component is the balance. Give the others' amounts.",
    )
    for row in np.flatnonzero(~is_valid | (totals == 0)).tolist():
        errors[row] = (
            f"the amounts add up to {totals[row]:.4g}, not 100. Correct them, or name the element "
            "that is the balance with `base_metal`."
        )
    errors |= {row: error for column in columns for row, error in column.errors.items()}
    for cells in table.cells:
        for row in cells.str.contains(_SUMMARY_LABEL).arg_true():
            errors[row] = f"{quote_text(cells[row])} marks a summary, not a sample. Delete the row."
    return [
        None
        if row in errors
        else _combine_amounts(dict(zip(names, values, strict=True)), table.basis)
        for row, values in enumerate(amounts.tolist())
    ], errors


def _is_unit_total(totals: NDArray, is_percent: bool) -> NDArray:
    """Return which totals are within 5% of 100, or of 1 if the table holds fractions.

    The alloying elements of a mild steel total about 1%, so one row's total is not evidence.
    """
    deviations = np.abs(totals - 1)
    is_consistent = np.median(deviations) <= 0.005 and len(totals) > 1
    is_fractions = is_consistent or (not is_percent and deviations.max() <= 0.05)
    is_hundred = np.abs(totals - 100) <= 5
    if is_fractions or is_hundred.mean() > 0.5:
        return is_hundred | (deviations <= (0.05 if is_fractions else 0.002))
    return is_hundred


def convert_weight_formulas(texts: list[str], base_metal: str | None = None) -> Formulas:
    """Convert compositions in weight per cent, such as Ti90Al6V4 or Ti-6Al-4V, to formulas."""
    weights = [parse_weights(text, base_metal) for text in texts]
    return [_combine_amounts(row, "weight") if row else None for row in weights], {
        row: f"cannot read {quote_text(text)} as amounts by weight that add up to 100. "
        "Write them as in Ti90Al6V4, Ti-6Al-4V or 70SiO2-30Na2O."
        for row, text in enumerate(texts)
        if not weights[row]
    }


def parse_weights(text: str, base_metal: str | None = None) -> dict[str, float]:
    """Return the weight of each component in `text`, or nothing unless they total 1 or 100."""
    if not _SUFFIXED_PART.sub("", text):
        parts = _SUFFIXED_PART.findall(text)
    else:
        matches = map(_PREFIXED_PART.fullmatch, re.split("[-–]", header.strip_basis(text)))
        parts = [(match[2], match[1]) if match else ("", "") for match in matches]
    if base_metal and parts and base_metal not in dict(parts) and parts[0][1]:
        parts.insert(0, (base_metal, ""))
    weights = {name: parse_number((amount or "").replace(",", ".")) for name, amount in parts}
    if parts and not parts[0][1] and parts[0][0] in ELEMENTS:  # the base metal is the balance
        weights[parts[0][0]] = max(100 - np.nansum(list(weights.values())), 0)
    total = sum(weights.values())
    is_valid = len(weights) == len(parts) and all(map(count_elements, weights))
    return weights if is_valid and (abs(total - 100) <= 5 or abs(total - 1) <= 0.005) else {}


_parse_component = cache(parse_formula)


def _combine_amounts(amounts: Mapping[str, float], basis: str | None) -> str:
    """Return the formula of a mixture of components. Weights are scaled to 100 mol in all."""
    amounts = {name: amount for name, amount in amounts.items() if amount}
    if basis == "weight":
        moles = {n: a / compute_molar_mass(_parse_component(n)) for n, a in amounts.items()}
        scale = 100 / sum(moles.values())
        amounts = {name: amount * scale for name, amount in moles.items()}
    counts: dict[str, float] = defaultdict(float)
    for name, amount in amounts.items():
        for symbol, count in _parse_component(name).items():
            counts[symbol] += amount * count
    symbols = sorted(counts, key=lambda symbol: symbol == "O")
    return format_formula({s: float(f"{counts[s]:.7g}") for s in symbols})
