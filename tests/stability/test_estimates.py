import numpy as np
import pandas as pd
import pytest

import atomvec as av
from atomvec.toolkit.stability.estimates import PROPERTIES, compute_estimates

ENERGIES = ["formation_energy", "decomposition_energy", "hull_energy"]
DFT_NAMES = [name for name in PROPERTIES if name not in ("measured_band_gap", "density")]


@pytest.fixture(scope="module")
def held_out():
    table = av.load_table("encoder-held-out")
    return table, av.estimate_properties(table["formula"], use_database=False)


def test_held_out_rows_are_absent_from_training_index(held_out):
    assert held_out[1]["is_in_training_set"].sum() <= 5  # chance matches of 32-bit hashes
    estimates = av.estimate_properties(["O2Mg2", "Fe0.123Ni0.877"])
    assert estimates["is_in_training_set"].tolist() == [True, False]


@pytest.mark.parametrize("name", DFT_NAMES)
def test_intervals_cover_held_out_rows(held_out, name):
    table, estimates = held_out
    # The table is rounded to four decimals.
    lower, upper = estimates[f"{name}_lower"] - 1e-4, estimates[f"{name}_upper"] + 1e-4
    mask = table[name] > 0 if name == "band_gap" else table[name].notna()
    for _, rows in table[name].between(lower, upper)[mask].groupby(table["split"]):
        assert abs(rows.mean() - 0.9) < 0.03 + 3 * 0.3 / len(rows) ** 0.5


def test_intervals_cover_the_rows_that_a_screen_selects(held_out):
    table, estimates = held_out
    distances = estimates["decomposition_energy"]
    for name, mask in {
        "decomposition_energy": distances < distances.quantile(0.1),
        "band_gap": estimates["band_gap"].between(1, 2),
    }.items():
        is_inside = table[name].between(estimates[f"{name}_lower"], estimates[f"{name}_upper"])
        assert is_inside[mask & table[name].notna()].mean() >= 0.85


@pytest.mark.parametrize("name", DFT_NAMES)
def test_estimates_beat_a_constant_on_held_out_rows(held_out, name):
    table, estimates = held_out
    constant_error = (table[name] - table[name].median()).abs().mean()
    assert (estimates[name] - table[name]).abs().mean() < 0.6 * constant_error


def test_estimates_lie_within_their_bounds(held_out):
    estimates = held_out[1]
    assert estimates.filter(regex="gap|hull|modulus|volume|density").min().min() >= 0
    for name in PROPERTIES:
        assert estimates[name].between(estimates[f"{name}_lower"], estimates[f"{name}_upper"]).all()


@pytest.mark.parametrize("use_database", [True, False])
def test_energies_agree_with_the_competing_phases(use_database):
    formulas = ["MgO", "Li3YCl6", "AuF9", "La0.7Sr0.3MnO3", "Li9Cl", "Fe"]
    estimates = av.estimate_properties(formulas, use_database=use_database)
    competing = av.compute_decomposition(formulas)
    assert estimates["competing_phases"].tolist() == competing["competing_phases"].tolist()
    for suffix in ("", "_lower", "_upper"):
        formation, distance, hull = (estimates[name + suffix] for name in ENERGIES)
        np.testing.assert_allclose(formation - distance, competing["competing_energy"], atol=1e-8)
        np.testing.assert_array_equal(hull, distance.clip(lower=0))


def test_reference_composition_gets_the_database_energy():
    estimates = av.estimate_properties(["MgO", "O2Mg2", "Mg2O"], "formation_energy")
    assert estimates["source"].tolist() == ["database", "database", "estimate"]
    # The lowest MgO of Matbench's mp_e_form.
    assert estimates.filter(like="energy")[:2].to_numpy() == pytest.approx(-3.065234)
    estimated = av.estimate_properties("MgO", use_database=False).loc[0]
    assert estimated["source"] == "estimate"
    assert estimated["formation_energy_lower"] < estimated["formation_energy_upper"]


@pytest.mark.parametrize("use_database", [True, False])
def test_element_has_zero_energies(use_database):
    estimates = av.estimate_properties(["Si", "F2", "Xe"], ENERGIES, use_database=use_database)
    assert (estimates.filter(like="energy") == 0).all(axis=None)


@pytest.mark.parametrize("template", ["Mg{0}Ca{1}O", "Na{0}K{1}Cl", "Li{0}Cl", "Fe{0}C{1}"])
def test_doped_compound_approaches_its_host(template):
    amounts = np.array([0.0001, 0.001, 0.01])
    formulas = [template.format(1 - amount, amount) for amount in amounts]
    distances = av.estimate_properties(formulas)["decomposition_energy"]
    assert (distances.abs() < 2 * amounts).all()  # under 2 eV for each defect


def test_excess_of_oxidant_is_not_estimated_below_the_hull():
    estimates = av.estimate_properties(["AuF9", "NaF2", "AgF6", "MgCl3", "CaO4", "CoCl4", "MnF7"])
    assert (estimates["decomposition_energy"] >= 0).all()
    assert (estimates["hull_energy_upper"] > 0.05).all()


def test_only_salt_of_a_system_is_estimated_below_its_elements():
    formulas = ["AlF3", "YF3", "YCl3"]
    listed, estimated = (
        av.estimate_properties(formulas, "formation_energy", use_database=value)["formation_energy"]
        for value in (True, False)
    )
    np.testing.assert_allclose(estimated, listed, rtol=0.2)


def test_synthesised_antimony_tellurides_are_near_the_hull():
    estimates = av.estimate_properties(["Ge2Sb2Te5", "AgSbTe2", "PbSb2Te4", "Sb2Te3"])
    assert (estimates["decomposition_energy"].abs() < 0.06).all()


def test_interpolated_phase_competes_but_is_not_a_database_value():
    estimates = av.estimate_properties(["Cs3GdI6", "GdI3", "TbI3"])
    assert estimates["competing_phases"][0] == "CsI (60%) + GdI3 (40%)"
    assert estimates["source"].tolist() == ["estimate", "estimate", "database"]


def test_gap_interval_holds_insulators_and_metals_that_the_labels_mistake():
    handbook_gaps = {"Co3O4": 1.6, "La2CuO4": 2.0, "CuO": 1.4, "TiN": 0, "ZrN": 0, "LaB6": 0}
    estimates = av.estimate_properties(list(handbook_gaps), "measured_band_gap")
    bounds = estimates["measured_band_gap_lower"], estimates["measured_band_gap_upper"]
    assert pd.Series(handbook_gaps.values()).between(*bounds).all()


def test_ytterbium_is_flagged():
    notes = av.estimate_properties(["Yb2O3", "Y2O3"])["outside_training"]
    assert notes.tolist() == ["the reference's Yb is divalent", ""]


def test_measured_gap_is_zero_only_for_metals():
    measured = {"GaAs": 1.42, "CuInSe2": 1.0, "CdTe": 1.5, "GaN": 3.4, "Si": 1.12}
    gaps = av.estimate_properties([*measured, "Cu", "NiAl", "Nb3Sn"])["measured_band_gap"]
    np.testing.assert_allclose(gaps[:5], list(measured.values()), atol=0.6)
    assert (gaps[5:] == 0).all()


def test_wide_dft_gap_is_never_taken_for_a_metal(held_out):
    estimates = held_out[1]
    assert (estimates["measured_band_gap"][estimates["band_gap"] > 1] > 0).all()


def test_density_is_near_the_handbook_value():
    expected = {"NaCl": 2.165, "Al2O3": 3.99, "Si": 2.33, "W": 19.3}
    densities = av.estimate_properties(list(expected), "density")["density"]
    np.testing.assert_allclose(densities, list(expected.values()), rtol=0.08)


def test_row_is_independent_of_batch_and_requested_properties(held_out):
    table, expected = held_out
    rows = np.arange(300)[::-7]
    compounds = av.parse_formulas(table["formula"][rows])
    for name in PROPERTIES:
        [values] = compute_estimates(compounds, name, use_database=False).values()
        np.testing.assert_array_equal(values, expected[name][rows])


def test_columns_follow_requested_properties_and_index():
    formulas = pd.Series(["NaCl", "XeF2", "La0.7131Sr0.2869MnO3"], [5, 9, 2])
    estimates = av.estimate_properties(formulas, ["band_gap"])
    assert list(estimates) == [
        *("formula", "band_gap", "band_gap_lower", "band_gap_upper", "source", "competing_phases"),
        *("analog", "analog_similarity", "space_group", "is_in_training_set", "outside_training"),
    ]
    assert 4 < estimates["band_gap"][5] < 6
    assert estimates["outside_training"].tolist() == ["", "rare element Xe", ""]
    assert estimates["analog"].isna().tolist() == [False, False, True]
    assert estimates["space_group"][5] == 225


def test_empty_input_gives_an_empty_frame():
    assert av.estimate_properties([]).shape == (0, av.estimate_properties("Si").shape[1])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((["AmO2"],), "not trained on Am"),
        ((["NaCl"], ["gap"]), "among formation_energy"),
        ((["NaCl"], None, 90), "between 0 and 1"),
    ],
)
def test_invalid_argument_raises_with_cause(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        av.estimate_properties(*arguments)
