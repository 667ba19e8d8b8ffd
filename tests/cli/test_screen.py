import os
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pandas as pd
import pytest
from command_line import COMMAND, read_output, run_command, write_file

import atomvec as av


def read_svg_texts(path):
    """Matplotlib draws each text as paths, after a comment that holds it."""
    return set(re.findall("<!-- (.*?) -->", Path(path).read_text("utf-8")))


def test_suggest():
    table = read_output(run_command("suggest CsPbX3 -k 4 --plot s.png"))
    assert set(table["formula"]) == {"CsPbF3", "CsPbCl3", "CsPbBr3", "CsPbI3"}


def test_screen_filters_ranks_and_reports_counts():
    process = run_command(
        'screen "Cs2{B}{C}{X}6" --site B=Na,Ag,Bi,Pb --site C=Na,Ag,Bi,Pb --site X=halogens '
        '--equivalent BC --exclude Pb --where "band_gap>0.2" --minimize hull_energy --top 5 '
        "--plot map.svg"
    )
    table = read_output(process)
    assert list(table)[:4] == ["formula", "B", "C", "X"]
    assert len(table) == 5
    assert table["hull_energy"].is_monotonic_increasing
    assert "24 candidates" in process.stderr
    assert "Removed 12, leaving 12: excluded elements" in process.stderr
    assert "failed band_gap>0.2" in process.stderr
    texts = read_svg_texts("map.svg")
    assert {"B", "C", "hull_energy (eV/atom)", *table["B"], *table["C"]} <= texts
    assert "Pb" not in texts


def test_screen_streams_a_sweep_through_a_saved_model(synthetic_dataset):
    formulas, y = (values[:60] for values in synthetic_dataset)
    X = pd.DataFrame({"formula": formulas, "T": range(60)})
    model = av.CompositionRegressor(n_trees=5, n_jobs=1).fit(X, pd.Series(y, name="y"))
    av.save_model(model, "y.atomvec")
    table = read_output(
        run_command('screen "La{1-x}Sr{x}MnO3" --sweep x=0:0.5:0.002 --model y.atomvec --with T=9')
    )
    assert len(table) == 251
    expected = model.predict(table[["formula"]].assign(T=9))
    assert table["predicted_y"].to_numpy() == pytest.approx(expected, abs=1e-4)


def test_bad_template_preserves_output():
    write_file("out.csv", "old")
    process = run_command('screen "{A}{B}O3" --site A=K -o out.csv', succeeds=False)
    assert "site B has no elements" in process.stderr
    assert Path("out.csv").read_text() == "old"


def test_removal_message_gives_examples_and_the_option():
    process = run_command('screen "{A}{B}I3" --site A=Cs --site B=Na,Sn,La --values-only')
    assert "charge balance, such as CsNaI3, CsLaI3." in process.stderr
    assert "--allow-unbalanced" in process.stderr


def test_interstitial_alloys_stay_and_the_strongest_is_first():
    rows = "a,bal.,18,0,0,230\nb,bal.,21,0.25,0,470\nc,bal.,17,0,0.01,260\nd,bal.,24,0.3,0,560\n"
    write_file("t.csv", f"grade,Fe (wt%),Cr (wt%),N (wt%),S (wt%),strength\n{rows}")
    table = read_output(run_command("screen t.csv --maximize strength"))
    assert table["grade"].tolist() == ["d", "b", "c", "a"]
    assert set(table["charge_balance"]) == {"unchecked"}


def test_cells_come_back_as_typed_and_the_ranking_is_drawn():
    write_file("t.csv", "id,formula,price,note\n1.10,CsI,12.50,NA\n1.1,NaCl,1.10,\n007,KBr,2,n/a\n")
    process = run_command("screen t.csv --minimize price --values-only --plot p.svg")
    expected = "id,formula,price,note 1.1,NaCl,1.10, 007,KBr,2,n/a 1.10,CsI,12.50,NA"
    assert process.stdout.split() == expected.split()
    assert {"CsI", "NaCl", "KBr", "price"} <= read_svg_texts("p.svg")


def test_several_objectives_add_ranks_and_draw_the_front():
    write_file("t.csv", "formula,cost,strength\nFeNi,2,1\nNiAl,1,2\nTiAl,3,3\n")
    process = run_command("screen t.csv --minimize cost --maximize strength --plot p.svg")
    assert read_output(process)["pareto_rank"].tolist() == [1, 1, 2]
    texts = read_svg_texts("p.svg")
    assert {"cost", "strength", "NiAl", "TiAl", "Pareto front"} <= texts
    assert "FeNi" not in texts


def test_system_draws_its_phase_diagram_or_says_why_not():
    table = read_output(run_command("screen Li-Y-Cl --top 5 --plot p.svg"))
    assert "Li3YCl6" in set(table["formula"])
    assert table[["analog", "space_group", "competing_phases"]].notna().all(axis=None)
    assert {"Stable phase (DFT)", "Proposal"} <= read_svg_texts("p.svg")
    process = run_command("screen Li-La-Zr-O --top 5 --plot q.svg")
    assert "shows the ranking" in process.stderr
    assert set(read_output(process)["formula"]) <= read_svg_texts("q.svg")


def test_screen_without_model_imports_no_scikit_learn():
    process = run_command(
        "screen Li-Y-Cl --top 1", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    )
    modules = set(re.findall(r"\| +(\w+)", process.stderr))
    assert "pandas" in modules
    assert not modules & {"sklearn", "matplotlib", "torch"}


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no pseudo-terminal")
def test_terminal_shows_first_rows_with_their_evidence():
    reader, writer = os.openpty()
    options = {
        "stdout": writer,
        "stderr": subprocess.DEVNULL,
        "env": os.environ | {"COLUMNS": "100"},
    }
    chunks = []
    with subprocess.Popen([*COMMAND, "screen", "Li-Y-Cl"], **options), suppress(OSError):
        os.close(writer)
        while chunk := os.read(reader, 4096):  # Linux raises OSError at the end
            chunks.append(chunk)
    os.close(reader)
    header, _, *rows = re.sub(r"\x1b\[[0-9;]*m", "", b"".join(chunks).decode()).splitlines()
    assert header.split()[:3] == ["formula", "analog_score", "hull_energy"]
    assert {"known", "analog", "space_group", "competitors"} <= set(header.split())
    assert len(rows) == 20


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("Li-Y-Xx", '"Xx" is not an element'),
        ("Li-Y-Cl --basis weight", "--basis applies to a table"),
        ("missing.csv", "No such file"),
    ],
)
def test_invalid_input_reports_cause(arguments, cause):
    assert cause in run_command(f"screen {arguments}", succeeds=False).stderr
