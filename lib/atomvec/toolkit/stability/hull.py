"""The convex hull of the Materials Project's formation energies.

The hull's energy at a composition is a linear programme: minimise the energy of a mixture of
phases with that composition. A revised simplex method solves it for a whole batch at once.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from atomvec.chemistry.batch import parse_formulas
from atomvec.chemistry.compositions import BASE_SYMBOLS, Compositions, expand_ranges, hash_uint64
from atomvec.toolkit.archive import load_embedded
from atomvec.toolkit.embeddings.encoder import sort_entries, split_by_size

_TOLERANCE = 1e-10
_PERTURBATION = 1e-12


class Mixtures(NamedTuple):
    """Each compound's mixture. A compound of n elements has n entries in `phases` and `shares`."""

    energies: NDArray
    phases: NDArray
    """Row indices in the `Reference`."""
    shares: NDArray
    """Shares of the atoms. Some are zero if the compound lies on a tie line."""
    listed_energies: NDArray
    """Each compound's own computed energy in the `Reference`, or NaN."""


@dataclass(eq=False, repr=False)
class Reference:
    """Phases of distinct compositions, and their formation energies in eV/atom.

    The first rows are the elements by atomic number, at zero. `is_stable` marks the phases on the
    hull, and `is_competing` those and any that join it when one stable phase is left out.
    A phase outside `is_computed` has an interpolated energy, and only competes.
    """

    compounds: Compositions
    energies: NDArray
    is_stable: NDArray
    is_competing: NDArray
    is_computed: NDArray

    def __post_init__(self) -> None:
        self.compounds = sort_entries(self.compounds)
        self._fractions, hashes = self.compounds.fractions, self.compounds.hash_compositions()
        self._hash_order = hashes.argsort()
        self._hashes = hashes[self._hash_order]

    def find_rows(self, compounds: Compositions) -> NDArray:
        """Return the row index of each composition, or -1 if it is absent."""
        hashes = compounds.hash_compositions()
        indices = np.searchsorted(self._hashes, hashes).clip(max=len(self._hashes) - 1)
        return np.where(self._hashes[indices] == hashes, self._hash_order[indices], -1)

    def decompose(self, compounds: Compositions) -> Mixtures:
        """Find each compound's lowest mixture of other phases. An element's is itself."""
        compounds = sort_entries(compounds)
        sizes, fractions = compounds.sizes, compounds.fractions
        excluded = np.where(sizes > 1, listed_rows := self.find_rows(compounds), -1)
        phases, shares = np.empty(len(fractions), np.intp), np.empty(len(fractions))
        # A system's phase count grows roughly as the cube of its size.
        for size, rows in split_by_size(sizes, lambda size: 50_000 // size**3):
            entries = compounds.offsets[rows] + np.arange(size)[:, None]
            phases[entries], shares[entries] = self._solve(
                compounds.codes[entries], fractions[entries], excluded[rows]
            )
        shares[shares < _TOLERANCE] = 0
        energies = np.bincount(compounds.rows, shares * self.energies[phases], len(compounds))
        is_listed = (listed_rows >= 0) & self.is_computed[listed_rows]
        listed_energies = np.where(is_listed, self.energies[listed_rows], np.nan)
        return Mixtures(energies, phases, shares, listed_energies)

    def _solve(
        self, codes: NDArray, fractions: NDArray, excluded: NDArray
    ) -> tuple[NDArray, NDArray]:
        """Decompose compounds of one size, given as arrays of shape (size, n_compounds)."""
        size, row_count = codes.shape
        rows, phases = self._gather_phases(codes)
        is_other = phases != excluded[rows]
        rows, phases = rows[is_other], phases[is_other]
        axes = np.empty((row_count, len(self.compounds.symbols)), np.uint8)
        axes[np.arange(row_count), codes] = np.arange(size)[:, None]
        offsets = self.compounds.offsets
        entries, pair_offsets = expand_ranges(offsets[phases], offsets[phases + 1])
        pairs = np.arange(len(phases)).repeat(np.diff(pair_offsets))
        columns = np.zeros((size, len(phases)))
        columns[axes[rows[pairs], self.compounds.codes[entries]], pairs] = self._fractions[entries]
        basis, shares = _run_simplex(fractions, columns, self.energies[phases], np.bincount(rows))
        return np.where(basis < 0, codes, phases[basis]), shares

    @cached_property
    def _prefix_tree(self) -> tuple[NDArray, NDArray, NDArray]:
        """The sorted hashes of every system's prefixes, and their offsets in a list of phases."""
        phases = np.flatnonzero(self.is_competing)
        compounds = self.compounds.take(phases)
        totals = np.cumulative_sum(
            hash_uint64(compounds.codes.astype(np.uint64)), include_initial=True
        )
        prefixes = totals[1:] - totals[compounds.offsets[compounds.rows]]
        nodes, node_indices = np.unique(prefixes, return_inverse=True)
        systems = node_indices[compounds.offsets[1:] - 1]
        offsets = np.cumulative_sum(np.bincount(systems, None, len(nodes)), include_initial=True)
        return nodes, offsets, phases[systems.argsort(stable=True)]

    def _gather_phases(self, codes: NDArray) -> tuple[NDArray, NDArray]:
        """Pair each column of ascending `codes` with the phases of its subsystems.

        A subsystem is extended only while it is the prefix of some phase's system, so a steel
        never lists its 2 ** 14 subsets.
        """
        nodes, offsets, phases = self._prefix_tree
        rows, hashes = np.arange(codes.shape[1]), np.zeros(codes.shape[1], np.uint64)
        visited = []
        for element_hashes in hash_uint64(codes.astype(np.uint64)):
            extended = hashes + element_hashes[rows]
            indices = np.searchsorted(nodes, extended).clip(max=len(nodes) - 1)
            is_prefix = nodes[indices] == extended
            visited.append(indices[is_prefix])
            rows, hashes = np.append(rows, rows[is_prefix]), np.append(hashes, extended[is_prefix])
        rows = rows[codes.shape[1] :]
        order = rows.argsort(stable=True)
        systems = np.concatenate(visited)[order]
        indices, pair_offsets = expand_ranges(offsets[systems], offsets[systems + 1])
        return rows[order].repeat(np.diff(pair_offsets)), phases[indices]


def _run_simplex(
    targets: NDArray, columns: NDArray, costs: NDArray, counts: NDArray
) -> tuple[NDArray, NDArray]:
    """Minimise ``costs @ x`` subject to ``columns @ x = target`` and x >= 0, for each target.

    Problem i has the target ``targets[:, i]`` and the next ``counts[i]`` columns. It starts from
    the unit vectors at zero cost, which must be among its columns so that they can re-enter.
    Returns each basis, as column indices or -1 for an initial unit vector, and its values of x.
    """
    size, problem_count = targets.shape
    basis, active = np.full(targets.shape, -1), np.arange(problem_count)
    inverses = np.tile(np.eye(size), (problem_count, 1, 1))
    potentials, column_indices = np.zeros(targets.shape), np.arange(len(costs))
    # Moving each target off the tie lines prevents degenerate pivots, and so cycling.
    perturbed = targets.T + _PERTURBATION * np.exp(np.arange(size) / size)
    while True:
        reduced = costs - (columns * potentials.repeat(counts, axis=1)).sum(axis=0)
        starts = counts.cumsum() - counts
        lowest = np.minimum.reduceat(reduced, starts)
        is_active = lowest < -_TOLERANCE
        if not is_active.any():
            return basis, np.einsum("pij,pj->ip", inverses, targets.T.copy())
        minima = np.flatnonzero(reduced == lowest.repeat(counts))
        entering = minima[np.searchsorted(minima, starts[is_active])]
        active = active[is_active]
        inverse, problems = inverses[active], np.arange(len(active))
        directions = np.einsum("pij,pj->pi", inverse, columns.T[entering])
        values = np.einsum("pij,pj->pi", inverse, perturbed[active])
        ratios = np.full(values.shape, np.inf)
        leaving = np.divide(values, directions, ratios, where=directions > 1e-9).argmin(axis=1)
        pivot_rows = inverse[problems, leaving] / directions[problems, leaving, None]
        inverse -= directions[:, :, None] * pivot_rows[:, None, :]
        inverse[problems, leaving] = pivot_rows
        inverses[active], basis[leaving, active] = inverse, column_indices[entering]
        potentials = potentials[:, is_active] + lowest[is_active] * pivot_rows.T
        if not is_active.all():
            kept, counts = np.flatnonzero(is_active.repeat(counts)), counts[is_active]
            columns, costs = columns.take(kept, axis=1), costs[kept]
            column_indices = column_indices[kept]


@cache
def load_reference() -> Reference:
    # Stored as parsed arrays, since parsing 95,000 formulas would double a command's run time.
    stored = load_embedded("tables/mp-energies.npz", "reference energies")
    texts = pl.Series([stored["formulas"].tobytes().decode()]).str.split(",")[0]
    codes, counts = stored["codes"].astype(np.intp), stored["counts"].astype(float)
    offsets = np.cumulative_sum(stored["sizes"], dtype=np.intp, include_initial=True)
    compounds = Compositions(texts, BASE_SYMBOLS, codes, counts, offsets, literal=True)
    energies = stored["microelectronvolts"] / 1e6
    flags = stored["is_stable"], stored["is_competing"], stored["is_computed"]
    return Reference(compounds, energies, *flags)


def is_on_hull(compounds: Compositions) -> NDArray:
    """Return whether each composition is a stable phase of the reference."""
    rows = load_reference().find_rows(compounds)
    return (rows >= 0) & load_reference().is_stable[rows]


def get_stable_phases(symbols: list[str]) -> tuple[Compositions, NDArray]:
    """Return the stable phases of a system and its subsystems, and their formation energies."""
    reference = load_reference()
    is_inside = reference.compounds.get_symbol_indices(symbols) >= 0
    mask = reference.is_stable & np.logical_and.reduceat(
        is_inside, reference.compounds.offsets[:-1]
    )
    return reference.compounds.take(mask), reference.energies[mask]


def format_mixtures(compounds: Compositions, mixtures: Mixtures) -> NDArray:
    """Write each mixture as in ``LiCl (60%) + YCl3 (40%)``, from the largest share."""
    percentages = pl.Series(100 * mixtures.shares).round_sig_figs(4).to_numpy()
    order = np.argsort(compounds.rows * 128 - percentages, stable=True)
    values, value_indices = np.unique(percentages[order], return_inverse=True)
    suffixes = pl.Series([f" ({value:g}%)" if value else None for value in values], dtype=pl.String)
    parts = load_reference().compounds.texts[mixtures.phases[order]] + suffixes[value_indices]
    texts = np.empty(len(compounds), object)
    for size in np.unique(compounds.sizes):
        rows = np.flatnonzero(compounds.sizes == size)
        terms = [parts[compounds.offsets[rows] + index] for index in range(size)]
        texts[rows] = pl.select(
            pl.concat_str(terms, separator=" + ", ignore_nulls=True)
        ).to_series()
    return texts


def build_frame(formulas: Any, compute_columns: Callable[[Compositions], dict]) -> Any:
    """Return a DataFrame of one or more formulas and their columns, with a Series' own index."""
    import pandas as pd

    compounds = parse_formulas([formulas] if isinstance(formulas, str) else formulas)
    index = formulas.index if isinstance(formulas, pd.Series | pd.DataFrame) else None
    return pd.DataFrame({"formula": list(compounds.texts), **compute_columns(compounds)}, index)


def compute_decomposition(formulas: Any) -> Any:
    """Find the phases that each composition would decompose into, in the Materials Project.

    A composition's own entry is left out, so a stable compound gets the mixture that it beats.

    Returns
    -------
    DataFrame
        The columns are formula; competing_energy, the formation energy in eV/atom of the lowest
        mixture of other reference phases; and competing_phases, that mixture, with each phase's
        share of the atoms. An element is its own mixture, at zero.

    Examples
    --------
    >>> compute_decomposition(["Li9Cl"])["competing_phases"][0]
    'Li (80%) + LiCl (20%)'
    """

    def compute_columns(compounds: Compositions) -> dict[str, NDArray]:
        mixtures = load_reference().decompose(compounds)
        phases = format_mixtures(compounds, mixtures)
        return {"competing_energy": mixtures.energies, "competing_phases": phases}

    return build_frame(formulas, compute_columns)
