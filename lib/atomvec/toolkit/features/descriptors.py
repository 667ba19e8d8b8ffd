"""The features of the composition models.

Saved models depend on these columns, so changing one needs a new model format version.
"""

from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from atomvec.chemistry.compositions import Compositions
from atomvec.chemistry.elements import ELEMENTS, POSITION, count_valence_electrons, get_charge_range
from atomvec.core.sites import load_electronegativities
from atomvec.toolkit.embeddings.encoder import Encoder
from atomvec.toolkit.features.statistics import compute_statistics
from atomvec.vectors.table import AtomVectors

TRACE_FRACTION = 0.01
"""Below this atomic fraction, an element's effect on every feature falls linearly to zero, so
that a doping series approaches its end member continuously."""
_MAX_CELL_SIZE = 60
_ANION_TOLERANCE = 0.45  # of electronegativity


class ElementTable(NamedTuple):
    """What the features know of the elements, by atomic number. A model stores its own copy."""

    electronegativities: NDArray
    anion_charges: NDArray
    lowest_charges: NDArray
    highest_charges: NDArray
    valence_electrons: NDArray
    groups: NDArray

    def take(self, codes: NDArray) -> ElementTable:
        return ElementTable(*(column[codes] for column in self))


@cache
def load_element_table() -> ElementTable:
    rows = [(*get_charge_range(s), count_valence_electrons(s), POSITION[s][1]) for s in ELEMENTS]
    return ElementTable(load_electronegativities(), *np.transpose(rows))


def compute_descriptors(
    compounds: Compositions,
    vector_sets: list[AtomVectors],
    chemistry: bool,
    elements: ElementTable | None = None,
) -> NDArray:
    """Each set's statistics and, with `chemistry`, the key elements and the charge terms."""
    blocks = []
    for block in compounds.iter_blocks(10_000):
        parts = [_compute_set_statistics(block, vectors) for vectors in vector_sets]
        if chemistry:
            entries = (elements or load_element_table()).take(block.codes)
            key_weights = _compute_key_weights(block, entries.electronegativities)
            values = np.column_stack([*_get_entry_vectors(block, vector_sets), block.fractions])
            parts += [np.add.reduceat(w[:, None] * values, block.offsets[:-1]) for w in key_weights]
            parts.append(_compute_charge_terms(block, entries, key_weights[0]))
        blocks.append(_join_parts(parts))
    return np.vstack(blocks)


def compute_ion_descriptors(
    compounds: Compositions, vector_sets: list[AtomVectors], elements: ElementTable
) -> NDArray:
    """The vectors' means over cations and over anions, the cations' spread, and d-shell filling."""
    blocks = []
    for block in compounds.iter_blocks(10_000):
        rows, starts, entries = block.rows, block.offsets[:-1], elements.take(block.codes)
        top_weights = _compute_key_weights(block, entries.electronegativities)[0]
        differences = _compute_differences(block, entries, top_weights)
        anion_shares = _compute_anion_shares(entries, differences, _ANION_TOLERANCE)
        cation_weights, anion_weights = (
            (amounts / np.bincount(rows, amounts).clip(min=TRACE_FRACTION)[rows])[:, None]
            for amounts in block.fractions * [1 - anion_shares, anion_shares]
        )
        atoms = np.hstack(_get_entry_vectors(block, vector_sets))
        cations = np.add.reduceat(cation_weights * atoms, starts)
        anions = np.add.reduceat(anion_weights * atoms, starts)
        spreads = np.sqrt(np.add.reduceat(cation_weights * (atoms - cations[rows]) ** 2, starts))
        shell_terms = _compute_shell_terms(block, entries, anion_shares)
        blocks.append(_join_parts([cations, anions, cations - anions, spreads, shell_terms]))
    return np.vstack(blocks)


def _join_parts(parts: list[NDArray]) -> NDArray:
    # Rounding hides the last bits, which depend on the order in which a formula is written.
    return np.hstack(parts).round(9).astype(np.float32)


def _get_entry_vectors(compounds: Compositions, vector_sets: list[AtomVectors]) -> list[NDArray]:
    return [vectors.reindex_values(compounds.symbols)[compounds.codes] for vectors in vector_sets]


def _compute_set_statistics(compounds: Compositions, vectors: AtomVectors) -> NDArray:
    """The mean, standard deviation, minimum and maximum, with trace elements moved to the mean."""
    means, deviations = np.hsplit(compute_statistics(compounds, vectors, ("mean", "std")), 2)
    [atoms] = _get_entry_vectors(compounds, [vectors])
    damping = (1 - compounds.fractions / TRACE_FRACTION).clip(min=0)
    atoms += damping[:, None] * (means[compounds.rows] - atoms)
    extremes = (ufunc.reduceat(atoms, compounds.offsets[:-1]) for ufunc in (np.minimum, np.maximum))
    return np.hstack([means, deviations, *extremes])


def _compute_key_weights(compounds: Compositions, electronegativities: NDArray) -> list[NDArray]:
    """Entry weights that select the most electronegative, least electronegative and majority 1%."""
    rows, fractions, key_weights = compounds.rows, compounds.fractions, []
    for keys in (
        [-compounds.codes, -electronegativities],
        [compounds.codes, electronegativities],
        [-compounds.codes, -electronegativities, -fractions.round(6)],
    ):
        order, weights = np.lexsort([*keys, rows]), np.empty(len(rows))
        # Whole numbers keep the running total exact, however many rows precede a compound.
        shares = np.rint(2**30 * (fractions[order] / TRACE_FRACTION).clip(max=1)).astype(np.int64)
        starts = shares.cumsum() - shares
        weights[order] = np.clip(2**30 - (starts - starts[compounds.offsets[rows]]), 0, shares)
        key_weights.append(weights / 2**30)
    return key_weights


def _compute_differences(
    compounds: Compositions, entries: ElementTable, top_weights: NDArray
) -> NDArray:
    """How far each entry's electronegativity is below that of its compound's top 1%."""
    rows, values = compounds.rows, entries.electronegativities
    return np.bincount(rows, top_weights * values)[rows] - values


def _compute_anion_shares(entries: ElementTable, differences: NDArray, tolerance: float) -> NDArray:
    """1 for a non-metal within `tolerance` of the top electronegativity, and 0 from 0.1 beyond."""
    return (1 - 10 * (differences - tolerance)).clip(0, 1) * (entries.anion_charges < 0)


def _compute_charge_terms(
    compounds: Compositions, entries: ElementTable, top_weights: NDArray
) -> NDArray:
    """How nearly the ions' charges cancel, how ionic the bonds are, and how mixed the atoms."""
    rows, fractions = compounds.rows, compounds.fractions
    _, anion_charges, lowest, highest, electrons, _ = entries

    def compute_mean(values: NDArray) -> NDArray:
        return np.bincount(rows, fractions * values)

    differences = _compute_differences(compounds, entries, top_weights)
    element_counts = np.bincount(rows, (fractions / TRACE_FRACTION).clip(max=1))
    averaged = fractions, -np.log(fractions), electrons, 1 - np.exp(-(differences**2) / 4)
    terms = [element_counts, *map(compute_mean, averaged)]
    for tolerance in (0, _ANION_TOLERANCE):
        anion_shares = _compute_anion_shares(entries, differences, tolerance)
        negative = compute_mean(-anion_charges * anion_shares)
        least, most = (compute_mean((1 - anion_shares) * c) - negative for c in (lowest, highest))
        imbalance = np.clip(0, least, most)
        terms += [least, most, imbalance, np.abs(imbalance), compute_mean(anion_shares)]
        terms.append(np.minimum(np.abs(least), np.abs(most)))
    cells, closeness = _find_nearest_cells(compounds)
    parities = 1 - 2 * (np.bincount(rows, cells.counts * electrons) % 2)
    return np.column_stack([*terms, closeness * parities])


def _compute_shell_terms(
    compounds: Compositions, entries: ElementTable, anion_shares: NDArray
) -> NDArray:
    """Valence electrons per anion, and the transition metals' oxidation state and d electrons.

    The state balances the charge when the other cations have their lowest, or highest, charge.
    """
    rows, fractions, groups = compounds.rows, compounds.fractions, entries.groups

    def compute_mean(values: NDArray) -> NDArray:
        return np.bincount(rows, fractions * values)

    is_metal = (groups > 3) & (groups < 12)
    metals, anions = compute_mean(is_metal), compute_mean(anion_shares)
    negative = compute_mean(-entries.anion_charges * anion_shares)
    electrons = entries.valence_electrons
    sp_electrons = electrons - 10 * np.isin(groups, (11, 12))
    terms = [compute_mean(e) / anions.clip(min=TRACE_FRACTION) for e in (electrons, sp_electrons)]
    terms += [metals, negative / (1 - anions).clip(min=TRACE_FRACTION)]
    presence, divisor = (metals / TRACE_FRACTION).clip(max=1), metals.clip(min=1e-9)
    for charges in (entries.lowest_charges, entries.highest_charges):
        states = (negative - compute_mean((1 - anion_shares) * ~is_metal * charges)) / divisor
        filling = (compute_mean(is_metal * groups) / divisor - states).clip(-2, 12)
        # A gap opens at an empty or a full shell, and at the six electrons of a filled t2g level.
        distances = np.minimum(np.abs(filling), np.abs(10 - filling)), np.abs(filling - 6)
        terms += [presence * term for term in (states.clip(-2, 10), filling, *distances)]
    return np.column_stack(terms)


def _find_nearest_cells(compounds: Compositions) -> tuple[Compositions, NDArray]:
    """Each compound's smallest nearly whole-number cell, of up to 60 atoms, and its closeness.

    The closeness falls from 1 to 0 as the counts depart from whole numbers. An element that
    rounds away has a count of 0.
    """
    counts = compounds.fractions[:, None] * np.arange(1, _MAX_CELL_SIZE + 1)
    deviations = np.add.reduceat(np.abs(counts - counts.round()), compounds.offsets[:-1])
    closeness = (1 - deviations / 0.1).clip(min=0)
    sizes = np.where(closeness.any(axis=1), (closeness > 0).argmax(axis=1) + 1, _MAX_CELL_SIZE)
    whole_counts = (compounds.fractions * sizes[compounds.rows]).round()
    return replace(compounds, counts=whole_counts), closeness[np.arange(len(sizes)), sizes - 1]


def compute_familiarity(compounds: Compositions, encoder: Encoder) -> NDArray:
    """1 for a composition that `encoder` was trained on, falling to 0 as a dopant is added.

    Only models of file version 1 use it. It can reveal which database a label came from.
    """
    blocks = []
    for block in compounds.iter_blocks(10_000):
        cells, closeness = _find_nearest_cells(block)
        entry_hashes = cells.hash_entries() * (cells.counts > 0)
        blocks.append(
            closeness * encoder.was_trained_on(np.add.reduceat(entry_hashes, cells.offsets[:-1]))
        )
    return np.concatenate(blocks).round(6)
