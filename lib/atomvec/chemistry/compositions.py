"""The batch representation: many formulas as flat arrays of symbols and counts."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from atomvec.chemistry.elements import ELEMENTS, OPEN_SITE
from atomvec.chemistry.formula import FormulaError, quote_text
from atomvec.runtime import format_error_list

BASE_SYMBOLS = (*ELEMENTS, OPEN_SITE)
"""Every batch starts with these, so an element's code is its atomic number minus one."""
FRACTION_STEPS = 2**20
"""Atomic fractions are compared to one part in this many, about a million."""


@dataclass(frozen=True)
class Compositions:
    """Parsed formulas as flat arrays, as `parse_formulas` returns them.

    Pass one wherever formulas are accepted, to parse them only once. An *entry* is one symbol of
    one formula. Formula ``i`` has the entries ``offsets[i]:offsets[i + 1]``, in written order.

    Attributes
    ----------
    texts : array or Series of shape (n_formulas,)
        The formulas as they were written.
    symbols : tuple of str
        The 118 elements by atomic number, ``X``, then any bracketed groups.
    codes : array of shape (n_entries,)
        Each entry's index in `symbols`.
    counts : array of shape (n_entries,)
        Each entry's number of atoms or groups.
    offsets : array of shape (n_formulas + 1,)
    problems : dict
        The error message of each invalid formula, by row index. Those rows have no entries.
    groups : bool
    open_site : bool
    literal : bool
        The options that the formulas were parsed with.
    """

    texts: Any
    symbols: tuple[str, ...]
    codes: NDArray
    counts: NDArray
    offsets: NDArray
    problems: dict[int, str] = field(default_factory=dict)
    groups: bool = False
    open_site: bool = False
    literal: bool = False

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def sizes(self) -> NDArray:
        """The number of symbols in each formula."""
        return self.offsets[1:] - self.offsets[:-1]

    @property
    def rows(self) -> NDArray:
        """Each entry's row index."""
        return np.arange(len(self)).repeat(self.sizes)

    @property
    def fractions(self) -> NDArray:
        """Each entry's atomic fraction."""
        rows = self.rows
        return self.counts / np.bincount(rows, self.counts)[rows]

    @property
    def whole_counts(self) -> NDArray:
        """The counts scaled to the smallest whole numbers, so that Fe4O6 and FeO1.5 give 2, 3."""
        starts, sizes = self.offsets[:-1][self.sizes > 0], self.sizes[self.sizes > 0]
        candidates = []
        for unit in (1, np.minimum.reduceat(self.counts, starts).repeat(sizes)):
            # The factor clears six decimals, and fractions such as 1/3 and 2/7.
            steps = np.rint(self.counts / unit * 9009e6).clip(1, 2**62).astype(np.int64)
            candidates.append(steps // np.gcd.reduceat(steps, starts).repeat(sizes))
        return np.minimum(*candidates)

    def count_occurrences(self) -> dict[str, int]:
        """The number of formulas that hold each symbol, for the symbols that occur."""
        totals = np.bincount(self.codes).tolist()
        return {self.symbols[code]: total for code, total in enumerate(totals) if total}

    def take(self, rows: ArrayLike) -> Compositions:
        """Select formulas by row indices or by a boolean mask."""
        rows = np.asarray(rows)
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows.astype(np.intp, copy=False)
        rows = np.where(rows < 0, rows + len(self), rows)
        if len(rows) == len(self) and np.array_equal(rows, np.arange(len(self))):
            return self
        entries, offsets = expand_ranges(self.offsets[rows], self.offsets[rows + 1])
        return self._select_entries(rows, self.texts[rows], entries, offsets)

    def iter_blocks(self, size: int) -> Iterator[Compositions]:
        """Yield consecutive blocks of `size` formulas, to bound memory use."""
        for start in range(0, len(self), size):
            offsets = self.offsets[start : start + size + 1]
            rows, texts = start + np.arange(len(offsets) - 1), self.texts[start : start + size]
            yield self._select_entries(
                rows, texts, slice(offsets[0], offsets[-1]), offsets - offsets[0]
            )

    def _select_entries(
        self, rows: NDArray, texts: Any, entries: Any, offsets: NDArray
    ) -> Compositions:
        empty = np.flatnonzero(np.diff(offsets) == 0).tolist() if self.problems else []
        problems = {index: self.problems[int(rows[index])] for index in empty}
        codes, counts = self.codes[entries], self.counts[entries]
        return replace(
            self, texts=texts, codes=codes, counts=counts, offsets=offsets, problems=problems
        )

    def get_symbol_indices(self, symbols: Iterable[str]) -> NDArray:
        """The index of each entry's symbol in `symbols`, or -1."""
        return _map_symbols(tuple(self.symbols), tuple(symbols)).take(self.codes)

    def tabulate_fractions(self, symbols: Sequence[str] = ELEMENTS) -> NDArray:
        """The atomic fractions, with a column for each of `symbols`, which must cover the batch."""
        fractions = np.zeros((len(self), len(symbols)))
        fractions[self.rows, self.get_symbol_indices(symbols)] = self.fractions
        return fractions

    def hash_entries(self) -> NDArray:
        """A 64-bit hash of each entry's symbol and atomic fraction."""
        steps = np.rint(self.fractions * FRACTION_STEPS).astype(np.uint64)
        return hash_uint64(steps + (self.codes.astype(np.uint64) << np.uint64(32)))

    def hash_compositions(self) -> NDArray:
        """A hash that formulas share when they are one composition, in any order or scale."""
        return np.add.reduceat(self.hash_entries(), self.offsets[:-1])

    def hash_systems(self) -> NDArray:
        """A hash that formulas share when they hold the same symbols."""
        return np.add.reduceat(hash_uint64(self.codes.astype(np.uint64)), self.offsets[:-1])

    def format_row_errors(self, rows: Any, cause: str) -> dict[int, str]:
        """Map each row index in `rows` to a message with its formula and `cause`."""
        return {
            int(row): f"cannot use {quote_text(self.texts[int(row)])}: {cause}." for row in rows
        }

    def find_missing_symbols(
        self, known: Collection[str], cause: str = "there is no vector for"
    ) -> dict:
        """Map the row index of each formula with a symbol not in `known` to a message."""
        problems: dict[int, str] = {}
        for symbol in self.count_occurrences():
            if symbol not in known:
                rows = self.rows[self.codes == self.symbols.index(symbol)]
                problems = self.format_row_errors(rows, f"{cause} {symbol}") | problems
        return problems


@lru_cache(maxsize=16)
def _map_symbols(symbols: tuple[str, ...], target_symbols: tuple[str, ...]) -> NDArray:
    index_of = {symbol: index for index, symbol in enumerate(target_symbols)}
    return np.array([index_of.get(symbol, -1) for symbol in symbols])


def raise_row_errors(problems: Mapping[int, str]) -> None:
    """Raise one error that lists the problems by position, if there are any."""
    if problems:
        raise FormulaError(format_error_list(problems, lambda row: f"position {row}"), problems)


def expand_ranges(starts: NDArray, stops: NDArray) -> tuple[NDArray, NDArray]:
    """Concatenate the ranges ``start:stop``, and return the offset at which each begins."""
    offsets = np.concatenate([[0], np.cumsum(stops - starts)])
    return np.arange(offsets[-1]) + (starts - offsets[:-1]).repeat(stops - starts), offsets


def hash_uint64(values: NDArray) -> NDArray:
    """Spread integers over 64 bits (the SplitMix64 finaliser), so that sums do not collide."""
    values = values + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        values ^= values >> np.uint64(shift)
        values *= np.uint64(factor)
    return values ^ (values >> np.uint64(31))
