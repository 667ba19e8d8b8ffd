import openpyxl
import pandas as pd
import pytest

from atomvec.chemistry.formula import parse_formula
from atomvec.chemistry.masses import ATOMIC_MASSES
from atomvec.toolkit.tables.read import build_formulas, read_table


def import_pymatgen():
    return pytest.importorskip("pymatgen.core", reason="pymatgen has no build for this Python")


def convert_weights(**weights):
    """The reference conversion, with pymatgen's masses."""
    parts = [
        import_pymatgen().Composition(n) * (w / float(import_pymatgen().Composition(n).weight))
        for n, w in weights.items()
    ]
    return sum(parts, import_pymatgen().Composition())


def assert_same_composition(formula, expected):
    fractions = (
        import_pymatgen().Composition(parse_formula(formula)).fractional_composition.as_dict()
    )
    expected_fractions = import_pymatgen().Composition(expected).fractional_composition.as_dict()
    assert fractions == pytest.approx(expected_fractions, rel=1e-3)


TITANIUM = convert_weights(Ti=90, Al=6, V=4)
GLASS = convert_weights(SiO2=70, Na2O=30)


def test_masses_match_pymatgen():
    for symbol in [*list(ATOMIC_MASSES)[:83], "Th", "U", "Pu"]:
        assert ATOMIC_MASSES[symbol] == pytest.approx(
            float(import_pymatgen().Element(symbol).atomic_mass), rel=1e-3
        ), symbol


@pytest.mark.parametrize(
    ("file_name", "basis", "expected"),
    [
        ("elements-atomic.csv", None, ["Fe70Ni10Cr20", "Fe50Ni50", "Fe80Cr20"]),
        ("elements-weight.csv", None, [TITANIUM]),
        ("weight-header.csv", None, [TITANIUM, convert_weights(Cu=70, Zn=30)]),
        ("elements-bare.csv", "atomic", ["Cu70Zn30", "Cu88Zn2Sn10"]),
        ("elements-bare.csv", "weight", [convert_weights(Cu=70, Zn=30)]),
        ("oxides.csv", None, ["Si75Na30Ca10O175", "Si70Na60O170"]),
    ],
)
def test_laboratory_tables_give_atomic_formulas(case_directory, file_name, basis, expected):
    table = read_table(case_directory / file_name, basis=basis)
    assert not table.errors
    for formula, composition in zip(table.formulas, expected, strict=False):
        assert_same_composition(formula, composition)


@pytest.mark.parametrize(
    ("text", "basis", "expected"),
    [
        ("Ti_wt,Al_wt,V_wt\nbal.,6,4\n", None, TITANIUM),
        ("wt% Ti;wt.% Al;V [mass %]\n90,0;6,0;4,0\n", None, TITANIUM),
        ("id,Ti,Al,V,HV\n,wt%,wt%,wt%,\na,90,6,4,34\n", None, TITANIUM),
        ("Alloy,Composition (wt%),,,HV\n,Ti,Al,V,\ngrade 5,90,6,4,340\n", None, TITANIUM),
        ("Ti,Al (wt%),V (wt%),Total (wt%),Y\nBalance,6,4,100,2\n", None, TITANIUM),
        ("Ti,Al (wt%),V (wt%)\n90,6%,4%\n", None, TITANIUM),
        ("No,Ti,Al,V,Tm,HV,YS\n1,90,6,4,1900,34,880\n", "weight", TITANIUM),
        ("Alloy (wt%),HV\nTi-6Al-4V,340\n", None, TITANIUM),
        ("formula\nTi90 Al6 V4\n", "weight", TITANIUM),
        ("SiO2 (wt%),Na2O (wt%),LOI (wt%)\n70,30,0.1\n", None, GLASS),
        ("Composition wt.%,Tg\n70SiO2-30Na2O,740\n", None, GLASS),
        ("Composition (wt%)\nTi90 Al6 V4\n", None, TITANIUM),
        ("Composition, wt%\nTi90Al6V4\n", None, TITANIUM),
        ("TI (WT%),AL (WT%),v (wt%)\n90,6,4\n", None, TITANIUM),
        ("x_Fe,x_Ni\n0.25,0.75\n", None, "FeNi3"),
        ("Fe mole fraction,Ni mole fraction\nbal,0.75\n", None, "FeNi3"),
        ("Al,Co,Cr,gap\n0.5,2,-,2\n", "atomic", "Al0.5Co2"),
        ("LiF,NaF,KF,Tm\n46.5,11.5,42,727\n", "atomic", "Li46.5Na11.5K42F100"),
    ],
)
def test_header_variants(read_text, text, basis, expected):
    [formula] = read_text(text, basis=basis).formulas
    assert_same_composition(formula, expected)


@pytest.mark.parametrize(
    ("text", "basis", "cause"),
    [
        ("Fe (%),Ni (%)\n70,30\n", None, '`basis="atomic"` or'),
        ("Fe (at%),Ni (wt%)\n70,30\n", None, "Use one basis"),
        ("Fe (at%),Ni (at%)\n70,30\n", "weight", "Use one basis"),
        ("Fe,Ni\n70,30\n", "volume", "`basis` must be"),
        ("Fe,Ni,Y\n70,30,2.5\n", "atomic", '"Y" may be a component .* or a property'),
        ("Fe,Ni\nbal,0.3\n", "atomic", "of 1 or of 100"),
        ("Fe (wt%),Ni (wt%),CO\nbal,30,10\n", None, r"component \(Co\)"),
        ("Alloy,Fe (at%),Ni (at%)\nFeNi,70,30\n", None, "`column`, or them with `basis`"),
        ("id,Fe,Ni\na,70,30\nMean,70,30\n", "atomic", "row 3: .* summary"),
        ("C (wt%),Mn (wt%)\n0.2,0.8\n", None, "row 2: the amounts add up to 1, not 100"),
        ("C,Mn,Cr\n0.2,1,18\n", "weight", "row 2: the amounts add up to 19.2"),
        ("Fe,Ni\n70,30\n50,50\n70,<1\n", "atomic", 'row 4: in "Ni", "<1" is not a number'),
        ("Fe (at%),Ni (at%)\n110,-10\n50,50\n", None, "row 2: .* negative"),
        ("Fe,Ni,Cr\nbal,bal,18\n", "atomic", "more than one component is the balance"),
        ("Fe,Ni,Cr\nbal,60,60\n", "weight", "add up to 120"),
        ("formula\nFe2O3\n", "weight", "add up to 100"),
    ],
)
def test_ambiguous_or_invalid_amounts_raise(read_text, text, basis, cause):
    with pytest.raises(ValueError, match=cause):
        read_text(text, basis=basis).select_rows({}, skip_invalid=False)


def test_build_formulas_keeps_the_index_and_ignores_other_columns():
    frame = pd.DataFrame(
        {"formula": ["x", "y"], "SiO2": [75, 70], "Na2O": [15, 30], "CaO": [10, None]}, index=[4, 9]
    )
    formulas = build_formulas(frame, basis="atomic")
    assert formulas.to_dict() == {4: "Si75Na30Ca10O175", 9: "Si70Na60O170"}
    with pytest.raises(ValueError, match="row 9: the amounts add up to 70"):
        build_formulas(frame.assign(Na2O=[15, 0]), basis="weight")
    with pytest.raises(ValueError, match="two or more columns"):
        build_formulas(frame[["formula"]], basis="atomic")


def test_percent_format_beside_balance_is_refused(tmp_path):
    workbook = openpyxl.Workbook()
    for row in (["Fe (at%)", "Cr (at%)"], ["bal.", 0.18]):
        workbook.active.append(row)
    workbook.save(tmp_path / "t.xlsx")
    assert read_table(tmp_path / "t.xlsx").formulas.to_list() == ["Fe99.82Cr0.18"]
    workbook.active["B2"].number_format = "0%"
    workbook.save(tmp_path / "t.xlsx")
    with pytest.raises(ValueError, match=r"formatted as 18% holds 0\.18"):
        read_table(tmp_path / "t.xlsx")


@pytest.mark.parametrize(
    "name", ["NI", "mo", "Nickel", "Aluminum", "Chromium (wt%)", "Nb+Ta (wt%)", "Fe2O3(T) wt%"]
)
def test_unrecognized_component_is_not_dropped(name):
    frame = pd.DataFrame({"Fe": "bal", "Cr": [18, 17], name: [8, 9]})
    with pytest.raises(ValueError, match="may be a component"):
        build_formulas(frame, "weight")


@pytest.mark.parametrize("name", ["y", "hardness", "medium", "mass loss (wt%)", "elongation %"])
def test_property_beside_balance_is_left_out(name):
    frame = pd.DataFrame({"Fe": "bal", "Cr": [18, 17], name: [8, 9]})
    assert [set(parse_formula(text)) for text in build_formulas(frame, "weight")] == [
        {"Fe", "Cr"}
    ] * 2


def test_property_beside_atomic_ratios_is_refused():
    frame = pd.DataFrame({"Bi": [0.5, 0.4], "Sb": [1.5, 1.6], "Te": 3, "S": [80, 95]})
    with pytest.raises(ValueError, match=r'"S" may be a component .* or a property'):
        build_formulas(frame, "atomic")


def get_elements(table):
    return [set(parse_formula(formula)) for formula in table.formulas]


@pytest.mark.parametrize(
    ("file_name", "name", "expected"),
    [
        ("target-is-symbol.csv", "K", {"Fe", "Cr", "Ni", "Mn"}),
        ("target-is-symbol.csv", "k", {"Fe", "Cr", "Ni", "Mn"}),
        ("target-is-component.csv", "H2O (wt%)", {"Si", "Al", "Ca", "Na", "O"}),
        ("target-is-component.csv", "H2O", {"Si", "Al", "Ca", "Na", "O"}),
    ],
)
def test_property_column_is_never_a_component(case_directory, file_name, name, expected):
    table = read_table(case_directory / file_name, basis="weight", property_columns=[name])
    assert get_elements(table) == [expected] * len(table)
    with pytest.raises(ValueError, match="is part of the formula"):
        read_table(read_table(case_directory / file_name, basis="weight"), property_columns=[name])


@pytest.mark.parametrize("name", ["H", "K", "P", "H2O", "NI", "K (at%)"])
@pytest.mark.parametrize("basis", ["atomic", "weight"])
def test_formulas_do_not_depend_on_a_property_column(name, basis):
    frame = pd.DataFrame({"Fe": "bal", "Cr": [18, 17]})
    table = read_table(frame.assign(**{name: [3, 9]}), basis=basis, property_columns=[name])
    assert table.formulas.to_list() == build_formulas(frame, basis).tolist()


def test_filter_column_is_a_component_only_with_evidence(read_text):
    for text in ("Fe (at%),Co (at%)\nbal,30\n", "Fe,Co,K\n70,30,4\n"):
        table = read_text(text, basis="atomic", filter_columns=["Co", "K"])
        assert table.formulas.to_list() == ["Fe70Co30"]
    with pytest.raises(ValueError, match=r'"K" may be a component .* or a property'):
        read_text("Fe,Co,K\nbal,30,4\n", basis="atomic", filter_columns=["K"])


@pytest.mark.parametrize(
    ("typed", "name"),
    [(typed, "Al2O3") for typed in ("al2o3", "AL2O3", "Al203", "A12O3", "AI2O3", "Al2 O3")]
    + [(typed, "FeO") for typed in ("FeOT", "FeOt", "FeO*", "FeO(T)", "FeO total", "TFeO")]
    + [("Fe2O3T", "Fe2O3"), ("K20", "K2O"), ("Ca0", "CaO"), ("MGO", "MgO"), ("P205", "P2O5")],
)
@pytest.mark.parametrize("unit", ["", " (wt%)"])
def test_misspelled_oxide_is_read(read_text, typed, name, unit):
    table = read_text(f"SiO2{unit},{typed}{unit},Na2O{unit}\n70,3,27\n", basis="weight")
    assert_same_composition(table.formulas[0], convert_weights(SiO2=70, Na2O=27, **{name: 3}))
    assert f'reading "{typed}{unit}" as {name}' in table.notes


@pytest.mark.parametrize(
    ("file_name", "basis", "row", "expected"),
    [
        ("glass-codes.csv", "atomic", 0, "Si66.7Na66.6O166.7"),
        ("lower-case-oxides.csv", "atomic", 1, "Si72Na30Ca13O172"),
        (
            "total-iron.csv",
            "weight",
            0,
            convert_weights(SiO2=73.1, Al2O3=13.4, FeO=3.2, CaO=1.5, Na2O=4.3, K2O=4.5),
        ),
    ],
)
def test_tables_with_misspelled_oxides_are_read(case_directory, file_name, basis, row, expected):
    table = read_table(case_directory / file_name, basis=basis)
    assert_same_composition(table.formulas[row], expected)
    assert 'numeric columns left out of the formulas: "density"' in table.notes


def test_codes_beside_amounts_are_not_read_as_formulas(case_directory):
    with pytest.raises(ValueError, match="`column`, or them with `basis`"):
        read_table(case_directory / "glass-codes.csv")


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("fe,cr,ni\n70,20,10\n", "fe"),
        ("Fe,Cr,c\nbal,18,0.1\n", "c"),
        ("Fe,Cr,Мо\nbal,18,2\n", "Мо"),  # in Cyrillic letters
        ("Fe,Cr,Nb+Ta\nbal,18,0.5\n", r"Nb\+Ta"),
        ("Fe,Cr,Al sol\nbal,18,0.5\n", "Al sol"),
        ("Fe (wt%),Cr (wt%),Mo\nbal,18,2\n", "Mo"),
        ("SiO2,Na2O,alumina\n70,27,3\n", "alumina"),
        ("SiO2,Na2O,H2O+\n70,27,3\n", r"H2O\+"),
        ("SiO2,Na2O,zrsio4\n70,27,3\n", "zrsio4"),
        ("SiO2,Na2O,FeOT,Fe2O3T\n70,27,3,3.3\n", "FeOT"),
        ("SiO2,Na2O,FeO,FeOT\n70,27,3,3\n70,27,,3\n", "FeOT"),
    ],
)
def test_column_that_nearly_names_a_component_is_refused(read_text, text, name):
    with pytest.raises(ValueError, match=f'column "{name}" may be a component'):
        read_text(text, basis="weight")


def test_derived_and_trace_columns_are_left_out_and_named(read_text):
    table = read_text(
        "SiO2 (wt%),MgO (wt%),FeO (wt%),Fe2O3 (wt%),FeOT,Mg#,Ni,Cr (ppm)\n60,34,3,2,4.8,0.6,3,9\n"
    )
    assert_same_composition(table.formulas[0], convert_weights(SiO2=60, MgO=34, FeO=3, Fe2O3=2))
    assert table.notes[-1].endswith('formulas: "FeOT", "Mg#", "Ni", "Cr (ppm)"')


@pytest.mark.parametrize("cell", ["?", "NA", "#N/A", "NaN", "n.a.", "", "-", "n.d."])
def test_unknown_amount_is_invalid_and_absent_amount_is_zero(read_text, cell):
    table = read_text(f"Fe,Cr,Ni\nbal,18,8\nbal,18,{cell}\n", basis="atomic")
    is_absent = cell in ("", "-", "n.d.")
    assert table.formulas.to_list() == ["Fe74Cr18Ni8", "Fe82Cr18" if is_absent else None]
    assert is_absent or f'the amount is unknown ("{cell}")' in table.errors[1]


def test_rows_without_their_base_metal_are_invalid(case_directory):
    table = read_table(case_directory / "no-base-metal.csv")
    assert ["`base_metal`" in table.errors[row] for row in range(len(table))] == [True] * 5
    table = read_table(case_directory / "no-base-metal.csv", base_metal="Fe")
    assert_same_composition(table.formulas[1], convert_weights(Fe=98.99, C=0.18, Mn=0.61, Si=0.22))


@pytest.mark.parametrize(
    "text",
    [
        "Al (wt%),V (wt%),HV\n6,4,34\n",
        "Ti (wt%),Al (wt%),V (wt%)\n,6,4\n",
        "Ti (wt%),Al (wt%),V (wt%)\n90,6,4\n",
        "Composition (wt%)\n6Al-4V\n",
    ],
)
def test_base_metal_is_the_balance(read_text, text):
    assert_same_composition(read_text(text, base_metal="Ti").formulas[0], TITANIUM)


def test_base_metal_needs_one_column_of_amounts(read_text):
    assert read_text("Zn (at%),HV\n30,90\n", base_metal="Cu").formulas.to_list() == ["Cu70Zn30"]
    with pytest.raises(ValueError, match="holds atomic formulas"):
        read_text("formula\nCr18Ni8\n", base_metal="Fe")
    with pytest.raises(ValueError, match="must be an element symbol"):
        read_text("Zn (at%)\n30\n", base_metal="copper")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Composition\nTi90Al6V4\n", TITANIUM),
        ("Ti,Al,V\n90,6,4\n", TITANIUM),
        ("Composition (at%)\nTi90Al6V4\n", "Ti90Al6V4"),
        ("formula\nTi3Al\n", "Ti3Al"),
        ("formula\nTi86.20444Al10.19548V3.600075\n", TITANIUM),  # an earlier command's output
    ],
)
def test_default_basis_applies_only_to_unmarked_amounts(read_text, text, expected):
    assert_same_composition(read_text(text, default_basis="weight").formulas[0], expected)
