"""Filter and rank candidates, one block at a time."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import is_numeric_dtype

from atomvec.chemistry.batch import parse_formulas
from atomvec.chemistry.compositions import Compositions
from atomvec.chemistry.elements import ELEMENTS
from atomvec.chemistry.formula import quote_text
from atomvec.runtime import track_progress
from atomvec.toolkit.screening import columns
from atomvec.toolkit.screening.candidates import BLOCK_SIZE, Block, CandidateFamily
from atomvec.toolkit.screening.template import resolve_choices
from atomvec.toolkit.stability import estimates
from atomvec.toolkit.stability.analogs import generate_system_candidates, parse_system
from atomvec.toolkit.stability.charges import check_charge_balance
from atomvec.toolkit.stability.hull import is_on_hull
from atomvec.toolkit.tables.read import read_table
from atomvec.toolkit.tables.samples import ColumnReader, Samples, select_samples
from atomvec.toolkit.tables.table import Table, extend_header, find_column
from atomvec.toolkit.tables.values import read_labels, read_numbers
from atomvec.toolkit.workflows.predictor import Names, Predictor, list_names, read_condition_value


def is_system(candidates: Any) -> bool:
    """Return whether `candidates` is text that can only be meant as elements, as Li-Y-Cl is."""
    is_name = isinstance(candidates, str) and not re.search(r"[{/\\]|\.[A-Za-z]|^-$", candidates)
    return is_name and not Path(candidates).is_file()


@dataclass
class Screen:
    """A validated screen whose results are streamed. `screen_candidates` has the parameters.

    Every block passes the same stages: flags, estimates, and then the model. A stage computes what
    the filters and objectives name, for the rows that are left. The other columns are computed
    after the ranking, for the returned rows alone.

    A block's frame has each computed column under its own name, without any suffix _2, and an
    input's column of the same name as "NAME (input)".

    Attributes
    ----------
    objectives : dict
        For each column to rank by, whether its lowest value is the best.
    filters : list of (column, Filter)
    removed, examples : dict
        For each filter in order, the number of candidates that it has removed, and the first three.
    """

    candidates: Any
    model: Any
    where: Names
    minimize: Names
    maximize: Names
    top_k: int | None
    exclude: Names
    allow_unbalanced: bool
    conditions: Mapping[str, Any] | None
    values_only: bool
    skip_invalid: bool

    def __post_init__(self) -> None:
        if self.top_k is not None and self.top_k < 1:
            raise ValueError(f"`top_k` must be at least 1, got {self.top_k}.")
        self._excluded_symbols = resolve_choices(self.exclude or (), "`exclude`")
        if groups := [symbol for symbol in self._excluded_symbols if symbol not in ELEMENTS]:
            raise ValueError(f"`exclude` takes elements and families, got {quote_text(groups[0])}.")
        self.predictor = Predictor(self.model, by_class=True)
        self.system = parse_system(self.candidates) if is_system(self.candidates) else []
        filters = list(map(columns.parse_filter, list_names(self.where)))
        minimize, maximize = list_names(self.minimize), list_names(self.maximize)
        if not (minimize or maximize):
            maximize = ["analog_score"] if self.system else []
            minimize = ["hull_energy"] if self.top_k and not self.system else []
        names = list_names(minimize, maximize, [item.name for item in filters])
        self._open_candidates(names)
        resolved = self._resolve_columns(names)
        self.filters = [(resolved[item.name], item) for item in filters]
        self.objectives = {resolved[name]: name in minimize for name in minimize + maximize}
        if len(self.objectives) < len(minimize + maximize):
            raise ValueError("`minimize` and `maximize` name the same column twice.")
        tie_breakers = [columns.TIE_BREAKERS.get(name, name) for name in self.objectives]
        self._used_columns = [*resolved.values(), *tie_breakers]
        self._resolve_conditions()
        if self.table is not None:
            self._select_table_rows(self.table)
        self.candidate_count = len(self._rows.frame if self._rows else self.candidates)

    def iter_frames(self) -> Iterator[pd.DataFrame]:
        """Yield the frames of the returned rows, for `format_results`."""
        self.removed: dict[str, int] = {}
        self.examples: dict[str, list[str]] = {}
        blocks = self._iter_filtered_blocks()
        for block in self._rank_blocks(blocks) if self.objectives else blocks:
            yield self._add_columns(block, self._result_keys).frame

    def format_results(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return the candidates' own columns, as typed, and then the computed ones in order."""
        names = {label: name for name, label in self._labels.items()}
        labels = [] if "formula" in self._header else ["formula"]
        labels += [*self._fixed_values, "pareto_rank", *self._result_keys]
        added = frame.filter(labels).rename(columns=names)
        if self.table is not None:
            return self.table.take(frame.index).join_results(added)
        results = frame[[*map(self._labels.get, self._header), *frame.filter(labels)]]
        return results.set_axis(extend_header(self._header, list(added)), axis=1)

    def get_bounds(self, frame: pd.DataFrame, name: str) -> list[pd.Series]:
        """Return the lower and upper bounds of the column `name`, if `frame` has them."""
        keys = self.predictor.bound_names.get(name, [f"{name}_lower", f"{name}_upper"])
        return [frame[key] for key in keys] if set(keys) <= set(self._result_keys) else []

    def _open_candidates(self, names: list[str]) -> None:
        candidates, self.table = self.candidates, None
        self._rows: Block | None = None
        self.sites: dict[str, list[str]] = {}  # in a filter, B is boron and never a site
        self.variables: list[str] = []
        if isinstance(candidates, CandidateFamily):
            if self.predictor.basis == "weight" and not candidates.basis:
                raise ValueError(
                    "The model was trained on amounts by weight. State the template's as "
                    '`basis="weight"` or `basis="atomic"`.'
                )
            self.sites, self.variables = candidates.sites, list(candidates.variables)
            self._header = ["formula", *self.sites, *self.variables]
        elif self.system:
            compounds, scores = generate_system_candidates(self.system)
            self._header = ["formula", "analog_score"]
            self._rows = _build_block(compounds, {"analog_score": scores})
        else:
            options = self.predictor.table_options
            self.table = read_table(candidates, filter_columns=names, **options)
            self._header = self.table.header

    def _resolve_columns(self, names: list[str]) -> dict[str, str]:
        """List the computed columns, and return the column that each of `names` refers to."""
        model_keys = self.predictor.names
        novelty_key = "estimate_outside_training" if model_keys else "outside_training"
        self._estimate_keys = [*columns.ESTIMATED_PROPERTIES, *columns.EVIDENCE_NAMES, novelty_key]
        keys = [*model_keys, *self._estimate_keys, "charge_balance", *columns.FLAG_KEYS]
        self._labels = {
            name: f"{name} (input)" if name in [*keys, "pareto_rank"] else name
            for name in [*self._header, *(self.conditions or {})]
        }
        labels = {name: self._labels[name] for name in self._header if name not in self.sites}
        resolved = {name: columns.resolve_name(name, labels, keys, model_keys) for name in names}
        shown_keys = self.predictor.value_names if self.values_only else keys[: -len(ELEMENTS)]
        self._result_keys = [key for key in keys if key in [*shown_keys, *resolved.values()]]
        return resolved

    def _resolve_conditions(self) -> None:
        """Find each of the model's conditions either in `conditions` or among the columns."""
        given, fitted = dict(self.conditions or {}), self.predictor.conditions
        sources = list(given), [name for name in self._header if name not in self.sites]
        self._fixed_values, self._condition_columns = {}, {}
        for name, condition in fitted.items():
            matches = [names[i] for names in sources if (i := find_column(names, name)) is not None]
            if len(matches) != 1:
                raise ValueError(
                    f"The model's condition {quote_text(name)} must be a column of the candidates "
                    f"or a value in `conditions`, and it is {'both' if matches else 'neither'}."
                )
            self._condition_columns[name] = column = matches[0]
            if column in given:
                value = read_condition_value(condition, given[column])
                self._fixed_values[self._labels[column]] = value
        for name in [*given, *(self.candidates.condition_names if self.variables else [])]:
            if name not in self._condition_columns.values():
                raise ValueError(
                    f"{quote_text(name)} is not a variable of the template, and not a condition of "
                    f"the model, which has {', '.join(fitted) or 'none'}."
                )

    def _select_table_rows(self, table: Table) -> None:
        text_labels = [label for label, item in self.filters if item.reads_text]
        readers: dict[str, ColumnReader] = {
            name: read_labels if label in text_labels else read_numbers
            for name, label in self._labels.items()
            if label in self._used_columns
        }
        required = [name for name, reader in readers.items() if reader is read_numbers]
        readers |= {
            c: self.predictor.readers[n]
            for n, c in self._condition_columns.items()
            if c in self._header
        }
        samples, mask = select_samples(
            table,
            readers,
            required=required,
            find_unsupported=self._find_unsupported_rows,
            skip_invalid=self.skip_invalid,
        )
        compounds, values = samples.take(mask)
        cells = {self._labels[name]: column for name, column in values.items()}
        self._rows = _build_block(compounds, cells, np.flatnonzero(mask))

    def _find_unsupported_rows(self, compounds: Compositions) -> dict[int, str]:
        needs_encoder = set(self._used_columns) & set(self._estimate_keys)
        errors = estimates.find_unsupported_rows(compounds) if needs_encoder else {}
        return errors | self.predictor.find_unsupported_rows(compounds)

    def _iter_filtered_blocks(self) -> Iterator[Block]:
        starts = range(0, self.candidate_count, BLOCK_SIZE)
        rows = (np.arange(i, min(i + BLOCK_SIZE, self.candidate_count)) for i in starts)
        names = set(self._condition_columns.values()) & set(self._header)
        blocks = map(self._rows.take, rows) if self._rows else self.candidates.iter_blocks(names)
        steps = track_progress(starts, "Screening")
        for start, (frame, compounds) in zip(steps, blocks, strict=True):
            if repeat_count := min(BLOCK_SIZE, self.candidate_count - start) - len(frame):
                self.removed["repeats"] = self.removed.get("repeats", 0) + repeat_count
            frame = frame if self._rows else frame.rename(columns=self._labels)
            block = self._filter_chemistry(Block(frame.assign(**self._fixed_values), compounds))
            pending = self.filters
            for stage_keys in (columns.FLAG_KEYS, self._estimate_keys, self.predictor.names):
                block = self._add_columns(
                    block, [key for key in stage_keys if key in self._used_columns]
                )
                for name, item in pending:
                    if name in block.frame:
                        block = self._keep_rows(
                            block, item.mask_values(block.frame[name]), item.text
                        )
                pending = [(name, item) for name, item in pending if name not in block.frame]
            yield block

    def _filter_chemistry(self, block: Block) -> Block:
        """Remove excluded elements, impossible charges, and what the encoder or a model lacks."""
        if self._excluded_symbols:
            is_excluded = block.compounds.get_symbol_indices(self._excluded_symbols) >= 0
            mask = ~np.logical_or.reduceat(is_excluded, block.compounds.offsets[:-1])
            block = self._keep_rows(block, mask, "excluded elements")
        if self.table is None and not self.allow_unbalanced:
            mask = (block.frame["charge_balance"] != "unbalanced") | is_on_hull(block.compounds)
            block = self._keep_rows(block, mask.to_numpy(), "charge balance")
        if errors := self._find_unsupported_rows(block.compounds):
            mask = ~np.isin(np.arange(len(block.frame)), list(errors))
            block = self._keep_rows(block, mask, "unsupported by the encoder or the model")
        return block

    def _keep_rows(self, block: Block, mask: NDArray, filter_name: str) -> Block:
        formulas = block.frame["formula"][~mask]
        self.removed[filter_name] = self.removed.get(filter_name, 0) + len(formulas)
        self.examples[filter_name] = [*self.examples.get(filter_name, []), *formulas[:3]][:3]
        return block.take(mask)

    def _add_columns(self, block: Block, keys: list[str]) -> Block:
        """Return `block` with each computed column in `keys`."""
        frame, compounds = block
        keys = [key for key in keys if key not in frame]
        if not len(frame):
            return Block(frame.assign(**dict.fromkeys(keys, np.nan)), compounds)
        added = {
            k: columns.compute_flag_column(compounds, k) for k in keys if k in columns.FLAG_KEYS
        }
        if estimate_keys := [key for key in keys if key in self._estimate_keys]:
            added |= columns.compute_estimate_columns(compounds, estimate_keys)
        conditions = {
            n: frame[self._labels[c]].to_numpy() for n, c in self._condition_columns.items()
        }
        added |= self.predictor.compute_columns(Samples(compounds, conditions), keys)
        return Block(frame.assign(**{key: added[key] for key in keys}), compounds)

    def _rank_blocks(self, blocks: Iterable[Block]) -> Iterator[Block]:
        """Yield the best `top_k` rows in order. Remaining ties keep the candidates' order."""
        frames: list[pd.DataFrame] = []
        for block in blocks:
            frames.append(block.frame)
            # A Pareto rank depends on later rows, so with several objectives none can be dropped.
            if self.top_k and len(self.objectives) == 1:
                frames = [sort_rows(concatenate_frames(frames), self.objectives)[: self.top_k]]
        frame = sort_rows(concatenate_frames(frames), self.objectives)[: self.top_k]
        for start in track_progress(range(0, len(frame) or 1, BLOCK_SIZE), "Writing the results"):
            part = frame[start : start + BLOCK_SIZE]
            yield Block(part, parse_formulas(part["formula"], literal=True))


def _build_block(compounds: Compositions, cells: dict[str, NDArray], index: Any = None) -> Block:
    labels = {"formula": list(compounds.texts), "charge_balance": check_charge_balance(compounds)}
    return Block(pd.DataFrame(cells | labels, index), compounds)


def concatenate_frames(frames: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """Join a screen's frames. An empty one has columns of no particular type, so it is omitted."""
    frames = list(frames)
    return pd.concat(list(filter(len, frames)) or frames[:1])


def sort_rows(frame: pd.DataFrame, objectives: Mapping[str, bool]) -> pd.DataFrame:
    """Sort by each objective, which is ascending if true, and with several by pareto_rank first."""
    order: dict[str, bool] = {}
    for name, is_ascending in objectives.items():
        if not is_numeric_dtype(frame[name]):
            raise ValueError(f"Cannot rank by {quote_text(name)}, which holds text.")
        order |= dict.fromkeys([name, columns.TIE_BREAKERS.get(name, name)], is_ascending)
    if len(objectives) > 1:
        from moocore import pareto_rank

        ranks = [frame[n].rank(ascending=up, na_option="bottom") for n, up in objectives.items()]
        frame = frame.assign(pareto_rank=pareto_rank(np.column_stack(ranks).astype(float)) + 1)
        order = {"pareto_rank": True} | order
    return frame.sort_values(list(order), ascending=list(order.values()), kind="stable")


def screen_candidates(
    candidates: Any,
    model: Any = None,
    where: Names = None,
    minimize: Names = None,
    maximize: Names = None,
    top_k: int | None = None,
    *,
    exclude: Names = (),
    allow_unbalanced: bool = False,
    conditions: Mapping[str, Any] | None = None,
    values_only: bool = False,
    skip_invalid: bool = False,
) -> pd.DataFrame:
    """Filter candidates, and rank them by estimated or predicted properties.

    Parameters
    ----------
    candidates : CandidateFamily, chemical system, DataFrame, list of formulas, or path of a table
        A system, such as "Li-Y-Cl", stands for the formulas that `propose_formulas` ranks.
    model : fitted model, list of them, or path of a model file, optional
        It adds ``predicted_TARGET``, its interval or class probabilities, and its applicability.
    where : str or list of str
        Filters: a column of the result or an element's atomic fraction, a comparison, and a
        value, as in ``"band_gap>1"``, ``"Ni>=0.05"`` and ``"outside_training==false"``.
    minimize, maximize : str or list of str
        The columns to rank by. Two or more add pareto_rank. A system is ranked by analog_score
        by default, and with `top_k` alone other candidates are ranked by hull_energy.
    top_k : int, optional
        The number of rows to return. By default, all that pass.
    exclude : str or list of str
        Elements and families that a candidate must not contain.
    allow_unbalanced : bool
        Keep the generated candidates that fail `is_charge_balanced`. A table's rows, and compounds
        on the Materials Project's hull, are always kept.
    conditions : dict
        A value for each condition of `model` that is not a column of `candidates`.
    values_only : bool
        Compute only the predictions and the columns that the filters and the ranking use.
    skip_invalid : bool
        Skip a table's unreadable rows with a warning, instead of raising ValueError.

    Returns
    -------
    DataFrame
        The candidates' columns and a frame's index, then the model's columns, those of
        `estimate_properties`, charge_balance, known and known_in. ``attrs["removed"]`` has the
        number of candidates that each filter removed.

    Examples
    --------
    >>> screen_candidates("Li-Y-Cl", where="Li>0.25", top_k=1)["formula"].tolist()
    ['Li3YCl6']
    """
    job = Screen(**locals())
    results = job.format_results(concatenate_frames(job.iter_frames()))
    if job.table is None:
        results = results.reset_index(drop=True)
    results.attrs = {"candidate_count": job.candidate_count, "removed": job.removed}
    return results
