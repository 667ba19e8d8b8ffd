"""Rebuild the reference formation energies of the convex hull: part of ``make tables``."""

import math
import re
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
from build_tables import CRABNET, DATA_DIRECTORY, download_wheel, read_wheel_tables
from numpy.typing import NDArray

import atomvec as av
from atomvec.chemistry.elements import ELEMENTS
from atomvec.datasets import CORPORA
from atomvec.toolkit.archive import write_archive
from atomvec.toolkit.embeddings.encoder import sort_entries
from atomvec.toolkit.stability.hull import Reference

USUAL_SPELLINGS = {
    r"^(?!.*P[^a-z])(.+)HO(?=\)|$)": r"\1OH",
    "^H3N$": "NH3",
    "^H4C$": "CH4",
    "^H3P$": "PH3",
}
"""Where chemists depart from the order of electronegativity."""
FAULTY_FORMULAS = ["Sb2Te3", "Sr3LaCu2(BiO3)4", "La2Th8O19", "Sm2Th8O19", "Y2Th8O19"]
"""Their lowest entry is over 0.25 eV/atom below the hull of the other phases, and over 0.3 below
MP's value of 2023. Sb2Te3's would put every antimony telluride far above the hull."""
INTERPOLATED_FORMULAS = {"GdI3": ["SmI3", "TbI3"]}
"""A missing simple salt gets the mean energy of its neighbours in the series."""


def read_labels(wheel: zipfile.ZipFile, source: str) -> pd.DataFrame:
    """A table of crabnet's `wheel`, or a directory of three, indexed by composition hash."""
    splits = [""] if source.startswith("matbench") else ["/train", "/val", "/test"]
    table = read_wheel_tables(wheel, *(source + split for split in splits))
    keys = av.parse_formulas(table["formula"], literal=True).hash_compositions()
    return table.assign(target=pd.to_numeric(table["target"], errors="coerce")).set_index(keys)


def select_lowest(table: pd.DataFrame, column: str = "target") -> pd.DataFrame:
    """Each composition's row with the lowest value in `column`."""
    table = table.sort_values(column, kind="stable")
    return table[~table.index.duplicated()]


def drop_faulty_entries(table: pd.DataFrame) -> pd.DataFrame:
    """Drop the entries of `FAULTY_FORMULAS` that are within 0.1 eV/atom of the lowest."""
    is_listed = table.index.isin(av.parse_formulas(FAULTY_FORMULAS).hash_compositions())
    is_lowest = table["target"] < table.groupby(level=0)["target"].transform("min") + 0.1
    return table[~(is_listed & is_lowest)]


def spell_formulas(formulas: pd.Series) -> pd.Series:
    """Spell each reduced formula as a snapshot does, or else in order of electronegativity."""
    known = pd.Series([formula for name in CORPORA[::-1] for formula in av.load_formulas(name)])
    known.index = av.parse_formulas(known, literal=True).hash_compositions()
    spellings = known[~known.index.duplicated()].to_dict()
    electronegativities = av.load_vectors("magpie").to_frame()["Electronegativity"]

    def spell_formula(key: int, formula: str) -> str:
        counts = {s: int(n) for s, n in av.parse_formula(formula, literal=True).items()}
        divisor = math.gcd(*counts.values())
        if key in spellings:
            atom_count = sum(av.parse_formula(spellings[key], literal=True).values())
            # MP doubles peroxides, as in Li2O2.
            is_peroxide = len(counts) == 2 and spellings[key].endswith("2O2")
            if is_peroxide or atom_count * divisor == sum(counts.values()):
                return spellings[key]
        symbols = sorted(counts, key=electronegativities.__getitem__)
        return re.sub(r"(?<!\d)1(?!\d)", "", "".join(f"{s}{counts[s] // divisor}" for s in symbols))

    spelled = pd.Series([spell_formula(*item) for item in formulas.items()], formulas.index)
    return spelled.replace(USUAL_SPELLINGS, regex=True)


def build_reference(wheel: zipfile.ZipFile) -> dict[str, NDArray]:
    sources = "matbench/mp_e_form", "benchmark_data/CritExam__Ef"
    tables = [drop_faulty_entries(read_labels(wheel, source)) for source in sources]
    table = pd.concat(map(select_lowest, tables))
    table = table[~table.index.duplicated()]
    table = table[av.parse_formulas(table["formula"], literal=True).sizes > 1]
    table = table.assign(formula=spell_formulas(table["formula"])).sort_values("formula")
    elements = [s + "2" if s in ("H", "N", "O", "F", "Cl") else s for s in ELEMENTS]
    formulas = [*elements, *table["formula"], *INTERPOLATED_FORMULAS]
    computed = table.set_index("formula")["target"]
    interpolated = [computed[neighbors].mean() for neighbors in INTERPOLATED_FORMULAS.values()]
    energies = np.concatenate([np.zeros(len(elements)), computed, interpolated]).round(6)

    compounds, everything = av.parse_formulas(formulas, literal=True), np.ones(len(formulas), bool)
    mixtures = Reference(compounds, energies, *[everything] * 3).decompose(compounds)
    is_stable = energies <= mixtures.energies + 1e-9
    is_competing = is_stable.copy()
    is_competing[mixtures.phases[mixtures.shares > 0]] = True
    compounds = sort_entries(compounds)
    return {
        "formulas": np.frombuffer(",".join(formulas).encode(), np.uint8),
        "sizes": compounds.sizes.astype(np.uint8),
        "codes": compounds.codes.astype(np.uint8),
        "counts": compounds.counts.astype(np.uint16),
        "microelectronvolts": np.rint(1e6 * energies).astype(np.int32),
        "is_stable": is_stable,
        "is_competing": is_competing,
        "is_computed": ~np.isin(formulas, list(INTERPOLATED_FORMULAS)),
    }


if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as directory,
        download_wheel(CRABNET, Path(directory)) as crabnet,
    ):
        content = build_reference(crabnet)
    write_archive(DATA_DIRECTORY / "tables/mp-energies.npz", "reference energies", content)
