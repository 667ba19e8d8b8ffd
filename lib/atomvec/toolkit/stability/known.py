"""The known compounds, from the Materials Project (MP) and the Crystallography Open Database."""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from atomvec.chemistry.batch import parse_formulas
from atomvec.chemistry.compositions import BASE_SYMBOLS, FRACTION_STEPS, Compositions, hash_uint64
from atomvec.toolkit.archive import load_embedded

HASH_SHIFT = 24
"""Stored hashes keep 40 bits, so one unknown composition in 8 million matches by chance."""
_DATABASE_NAMES = np.array(["", "MP", "COD", "MP; COD"], object)


@dataclass(frozen=True, eq=False)
class Corpus:
    """Distinct compounds that serve as analogs, sorted by `keys`. `build_corpus` makes one.

    Each array has a value for each compound. A space group is 0 if it is unknown.
    """

    compounds: Compositions
    keys: NDArray
    space_groups: NDArray
    weights: NDArray

    @cached_property
    def hashes(self) -> NDArray:
        """The compounds' composition hashes."""
        return self.compounds.hash_compositions()


def sort_patterns(compounds: Compositions) -> tuple[Compositions, NDArray]:
    """Sort each formula's entries by count, and return a key for its pattern, in any scale.

    A key's top byte encodes the number of sites, up to 7, and which have equal counts.
    """
    rows, starts = compounds.rows, compounds.offsets[:-1]
    steps = np.rint(compounds.fractions * FRACTION_STEPS).astype(np.intp)
    order = np.argsort(ranks := rows * 2 * FRACTION_STEPS + steps, kind="stable")
    bits = (np.diff(ranks[order], prepend=-1) > 0) << (np.arange(len(rows)) - starts[rows])
    shapes = (np.add.reduceat(bits, starts) + (1 << compounds.sizes)).astype(np.uint64)
    keys = shapes << 56 | np.add.reduceat(hash_uint64(steps.astype(np.uint64)), starts) >> 8
    return replace(compounds, codes=compounds.codes[order], counts=compounds.counts[order]), keys


@cache
def _load_corpus() -> Corpus:
    arrays = dict(load_embedded("tables/analogs.npz", "analogs"))
    texts = np.array(arrays.pop("texts").tobytes().decode().split(), object)
    offsets = np.cumulative_sum(arrays.pop("sizes"), dtype=np.intp, include_initial=True)
    entries = arrays.pop("codes"), arrays.pop("counts"), offsets
    return Corpus(Compositions(texts, BASE_SYMBOLS, *entries, literal=True), **arrays)


def _look_up(compounds: Compositions, column: str, default: int = 0) -> NDArray:
    """Return a column of the known table for each composition, or `default` if it is absent."""
    table = load_embedded("tables/known.npz", "known compounds")
    hashes = compounds.hash_compositions() >> HASH_SHIFT
    rows = table["hashes"][:-1].searchsorted(hashes)
    return np.where(table["hashes"][rows] == hashes, table[column][rows], default)


def is_known(compounds: Compositions) -> NDArray:
    """Return whether MP or COD holds each composition, in any element order or scale."""
    return _look_up(compounds, "databases") > 0


def find_databases(compounds: Compositions) -> NDArray:
    """Return the column `known_in`: "MP", "COD", "MP; COD" or "" for each composition."""
    return _DATABASE_NAMES[_look_up(compounds, "databases")]


def build_corpus(source: Any = None) -> Corpus:
    """Index known compounds once, for many calls of `find_analogs` or `propose_formulas`.

    Parameters
    ----------
    source : list of formulas, or DataFrame with the columns formula and space_group, optional
        By default the embedded corpus. A composition of MP or COD gets its weight from there,
        and its space group unless `source` has that column. Any other has a weight of 1.
    """
    if source is None or isinstance(source, Corpus):
        return source or _load_corpus()
    columns = getattr(source, "columns", ())
    compounds = parse_formulas(source["formula"] if "formula" in columns else source, literal=True)
    space_groups = _look_up(compounds, "space_groups")
    if "space_group" in columns:
        if not source["space_group"].dropna().isin(range(1, 231)).all():
            raise ValueError("The corpus's space_group must hold numbers from 1 to 230.")
        space_groups = source["space_group"].fillna(0).to_numpy(int)
    weights, (compounds, keys) = _look_up(compounds, "weights", 1), sort_patterns(compounds)
    _, rows = np.unique(compounds.hash_compositions(), return_index=True)
    if not len(rows := rows[compounds.sizes[rows] <= 7]):
        raise ValueError("corpus must hold a formula of at most 7 elements, got none.")
    rows = rows[np.lexsort([rows, -weights[rows], keys[rows]])]  # a tie goes to the first row
    return Corpus(compounds.take(rows), keys[rows], space_groups[rows], weights[rows])
