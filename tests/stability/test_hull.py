import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog

import atomvec as av
from atomvec.chemistry.elements import ELEMENTS
from atomvec.toolkit.stability.hull import Reference, get_stable_phases, is_on_hull, load_reference

COMMON = [*ELEMENTS[:30], "Y", "La", "Au"]
compositions = st.dictionaries(
    st.sampled_from(COMMON), st.integers(1, 6) | st.floats(1e-6, 50), min_size=2, max_size=6
)
small_counts = st.dictionaries(st.sampled_from(ELEMENTS[:4]), st.integers(1, 3), min_size=2)


def to_dense(compounds):
    fractions = np.zeros((len(compounds), len(ELEMENTS)))
    fractions[compounds.rows, compounds.codes] = compounds.fractions
    return fractions


def list_other_phases(reference, compound):
    """Every row of `reference` within the compound's system, stable or not, but its own."""
    phases = reference.compounds
    rows = np.flatnonzero(np.bincount(phases.rows, ~np.isin(phases.codes, compound.codes)) == 0)
    return rows[np.abs(to_dense(phases.take(rows)) - to_dense(compound)).max(axis=1) > 1e-9]


def check_against_linprog(reference, compound):
    rows, target = list_other_phases(reference, compound), to_dense(compound)[0]
    matrix = to_dense(reference.compounds.take(rows)).T
    tolerances = dict.fromkeys(
        ["primal_feasibility_tolerance", "dual_feasibility_tolerance"], 1e-10
    )
    expected = linprog(reference.energies[rows], A_eq=matrix, b_eq=target, options=tolerances).fun
    [energy], phases, shares, _ = reference.decompose(compound)
    assert energy == pytest.approx(expected, abs=1e-8)
    assert shares.min() >= 0
    np.testing.assert_allclose(
        shares @ to_dense(reference.compounds.take(phases)), target, atol=1e-8
    )


@settings(max_examples=40, derandomize=True, deadline=None)
@given(compositions)
def test_energy_matches_linprog(counts):
    check_against_linprog(load_reference(), av.parse_formulas([counts], literal=True))


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.integers(len(ELEMENTS), 95_000))
def test_reference_phase_is_left_out_of_its_own_mixture(row):
    reference = load_reference()
    compound = reference.compounds.take([row])
    check_against_linprog(reference, compound)
    distance = reference.energies[row] - reference.decompose(compound).energies[0]
    assert is_on_hull(compound)[0] == (distance <= 1e-9)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(st.tuples(small_counts, st.integers(-2, 1)), max_size=40), small_counts)
def test_degenerate_hull_matches_linprog(phases, counts):
    # Small counts and few distinct energies give coplanar phases, and targets on tie lines.
    formulas = [*ELEMENTS, *(formula for formula, _ in phases)]
    compounds = av.parse_formulas(formulas, literal=True)
    rows = np.sort(np.unique(compounds.hash_compositions(), return_index=True)[1])
    energies = np.array([0.0] * len(ELEMENTS) + [energy for _, energy in phases])[rows]
    everything = np.ones(len(rows), bool)
    reference = Reference(compounds.take(rows), energies, everything, everything, everything)
    check_against_linprog(reference, av.parse_formulas([counts], literal=True))


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.dictionaries(st.sampled_from(COMMON), st.integers(1, 6), min_size=2, max_size=4))
def test_energy_matches_pymatgen(counts):
    diagrams = pytest.importorskip("pymatgen.analysis.phase_diagram")
    from pymatgen.core import Composition

    reference, compound = load_reference(), av.parse_formulas([counts], literal=True)
    rows = list_other_phases(reference, compound)
    phases = [Composition(text).fractional_composition for text in reference.compounds.texts[rows]]
    diagram = diagrams.PhaseDiagram(
        [*map(diagrams.PDEntry, phases, reference.energies[rows], strict=True)]
    )
    expected = diagram.get_hull_energy_per_atom(Composition(counts))
    energy = av.compute_decomposition(compound)["competing_energy"][0]
    assert energy == pytest.approx(expected, abs=1e-8)


def test_steel_and_thirty_element_alloy_match_linprog():
    steels = av.parse_formulas(av.load_table("steels")["formula"])
    check_against_linprog(load_reference(), steels.take([steels.sizes.argmax()]))
    alloy = av.parse_formulas([dict.fromkeys(ELEMENTS[18:48], 1)], literal=True)
    check_against_linprog(load_reference(), alloy)


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.lists(compositions, min_size=2, max_size=8))
def test_result_is_independent_of_batch(formulas):
    compounds = av.parse_formulas(formulas, literal=True)
    singles = [av.compute_decomposition(compounds.take([row])) for row in range(len(compounds))]
    expected = pd.concat(singles, ignore_index=True)
    pd.testing.assert_frame_equal(av.compute_decomposition(compounds), expected, check_exact=True)


@settings(max_examples=30, derandomize=True, deadline=None)
@given(compositions)
def test_named_phases_give_the_composition_and_energy(counts):
    compound, reference = av.parse_formulas([counts], literal=True), load_reference()
    [[_, energy, text]] = av.compute_decomposition(compound).to_numpy()
    names, percentages = zip(*re.findall(r"(\S+) \((\S+)%\)", text), strict=True)
    phases, shares = av.parse_formulas(names, literal=True), np.array(percentages, float) / 100
    assert shares.tolist() == sorted(shares, reverse=True)
    np.testing.assert_allclose(shares @ to_dense(phases), to_dense(compound)[0], atol=3e-4)
    assert shares @ reference.energies[reference.find_rows(phases)] == pytest.approx(
        energy, abs=1e-3
    )


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("Li3YCl6", "LiCl (60%) + YCl3 (40%)"),
        ("Cl12Y2Li6", "LiCl (60%) + YCl3 (40%)"),
        ("OMg2", "MgO (66.67%) + Mg (33.33%)"),
        ("Si", "Si (100%)"),
    ],
)
def test_phases_are_named_in_the_usual_order(formula, expected):
    assert av.compute_decomposition(formula)["competing_phases"][0] == expected


def test_index_is_kept_and_empty_input_is_accepted():
    assert av.compute_decomposition(pd.Series(["NaCl", "Fe"], [7, 3])).index.tolist() == [7, 3]
    assert av.compute_decomposition([]).shape == (0, 3)


def test_stable_phases_cover_the_subsystems():
    phases, energies = get_stable_phases(["Mg", "Cl", "Li"])
    assert set(phases.texts) >= {"Li", "Mg", "Cl2", "LiCl", "MgCl2"}
    assert set(phases.count_occurrences()) == {"Li", "Mg", "Cl"}
    assert energies.max() == 0
