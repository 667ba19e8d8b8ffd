"""Measure formulas by analogy on held-out ternary systems, and write data/results/analogs-*.csv.

``python benchmarks/analogs.py --peers PYTHON`` runs every part: `settings` on the validation folds,
`recall` on the test folds, `smact` and `speed`. The last two need the peers' environment.

A hash puts each chemical system in one of ten folds. A fold's compounds are left out of both the
analogs and the corpus that Atom2Vec learns from.
"""

import argparse
import json
import subprocess
import sys
import time
import timeit
from collections.abc import Iterator
from functools import cache, partial
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
import pandas as pd

import atomvec as av
from atomvec.chemistry.elements import ELEMENTS
from atomvec.toolkit.stability import analogs, known

DATA_DIRECTORY = Path(__file__).resolve().parents[1] / "data"
sys.path.append(str(DATA_DIRECTORY))
from build_vectors import load_corpus  # noqa: E402

FOLD_COUNT, VALIDATION_FOLDS, TEST_FOLDS = 10, (1, 2), (0, 3, 4, 5, 6, 7, 8, 9)
MAX_SYSTEM_COUNT, K = 100, 10
SOURCES = ("MP", "COD only")
VECTOR_SETS = {"Atom2Vec": None, "Magpie": "magpie", "One-hot": "one-hot", "Random": "random"}
FREQUENCY = "Pattern frequency"
SMACT_SCRIPT = """
import json, sys, time
from smact import Element
from smact.screening import smact_filter
def enumerate_counts(symbols):
    try:
        rows = smact_filter([Element(symbol) for symbol in symbols], species_unique=False)
    except ValueError:  # an element has no oxidation states
        return []
    return [counts for _, counts in rows]
systems = [line.split("-") for line in sys.stdin.read().split()]
enumerate_counts(["Li", "Y", "Cl"])
start = time.perf_counter()
counts = [enumerate_counts(symbols) for symbols in systems]
print(json.dumps({"counts": counts, "seconds": time.perf_counter() - start}))
"""


class Fold(NamedTuple):
    vectors: av.AtomVectors
    corpus: known.Corpus
    targets: dict[str, pd.DataFrame]
    """By source, the held-out compounds to find."""


@cache
def load_ternaries() -> dict[str, pd.DataFrame]:
    """The ternaries on MP's hull, and those of COD with whole counts that MP lacks."""
    corpus, mp = av.build_corpus(), av.load_table("mp-2024")
    compounds = corpus.compounds.take(is_ternary := corpus.compounds.sizes == 3)
    symbols = np.take(ELEMENTS, compounds.codes).reshape(-1, 3)
    table = pd.DataFrame(
        {
            "formula": compounds.texts,
            "hash": compounds.hash_compositions(),
            "system": ["-".join(sorted(row)) for row in symbols],
            "system_hash": compounds.hash_systems(),
            "key": corpus.keys[is_ternary],
            "space_group": corpus.space_groups[is_ternary],
            "is_balanced": av.is_charge_balanced(compounds),
        }
    )
    stable = av.parse_formulas(mp["formula"][mp["hull"] == 0], literal=True).hash_compositions()
    is_whole = (compounds.counts % 1 == 0).reshape(-1, 3).all(axis=1)
    is_cod_only = is_whole & (known.find_databases(compounds) == "COD")
    return {"MP": table[table["hash"].isin(stable)], "COD only": table[is_cod_only]}


@cache
def hold_out_fold(fold: int) -> Fold:
    """Learn vectors and index analogs without `fold`, and sample its systems in hash order."""
    training, embedded = av.parse_formulas(load_corpus(), literal=True), av.build_corpus().compounds
    training, embedded = (
        c.take(c.hash_systems() % FOLD_COUNT != fold) for c in (training, embedded)
    )
    vectors = av.Atom2Vec(groups=False, min_frequency=0).fit(training).vectors_
    targets = {}
    for source, table in load_ternaries().items():
        has_vectors = table["system"].str.split("-").map(set(vectors).issuperset)
        table = table[has_vectors & (table["system_hash"] % FOLD_COUNT == fold)]
        targets[source] = table[table["system_hash"].rank(method="dense") <= MAX_SYSTEM_COUNT]
    return Fold(vectors, av.build_corpus(embedded), targets)


def get_vectors(method: str, fold: Fold) -> av.AtomVectors:
    if method == FREQUENCY:
        return av.AtomVectors(ELEMENTS, np.ones((len(ELEMENTS), 1)))
    return av.load_vectors(VECTOR_SETS[method] or fold.vectors)


def score_ranking(targets: pd.DataFrame, vectors: av.AtomVectors, corpus: known.Corpus) -> dict:
    """Count the `targets` among each system's first K proposals."""
    proposals, candidate_counts = [], []
    for system in targets["system"].unique():
        candidates, _ = analogs.generate_system_candidates(system, vectors, corpus)
        hashes = candidates.hash_compositions()[av.is_charge_balanced(candidates)]
        proposals.append(hashes[:K])
        candidate_counts.append(len(hashes))
    is_found = targets["hash"].isin(np.concatenate(proposals))
    first_hashes = np.concatenate([hashes[:1] for hashes in proposals])
    return {
        "systems": len(proposals),
        "compounds": len(targets),
        "balanced": targets["is_balanced"].sum(),
        "candidates": round(np.mean(candidate_counts)),
        "found": is_found.sum(),
        "found_first": targets["hash"].isin(first_hashes).sum(),
    }


def count_right_space_groups(method: str, targets: pd.DataFrame, fold: Fold) -> int:
    """Compare with the nearest analog's space group, or with the pattern's most frequent one."""
    if method == FREQUENCY:
        space_groups = pd.Series(fold.corpus.space_groups, fold.corpus.keys)
        space_groups = space_groups[space_groups.index.isin(targets["key"])]
        predicted = targets["key"].map(space_groups.groupby(level=0).agg(lambda s: s.mode()[0]))
    else:
        formulas = av.parse_formulas(targets["formula"], literal=True)
        found = av.find_analogs(formulas, vectors=get_vectors(method, fold), corpus=fold.corpus)
        predicted = found["space_group"]
    return np.sum(predicted.fillna(0).to_numpy() == targets["space_group"].to_numpy())


def use_settings(inverse_temperature: float, penalty: float) -> Any:
    return patch.multiple(
        analogs, INVERSE_TEMPERATURE=inverse_temperature, SUBSTITUTION_PENALTY=penalty
    )


def measure_settings() -> Iterator[dict]:
    """Score a grid of settings for each vector set, with equal weight on both sources."""
    for method, inverse_temperature, penalty in product(VECTOR_SETS, (3, 6, 9), (0, 2)):
        row = {"method": method, "inverse_temperature": inverse_temperature, "penalty": penalty}
        for source in SOURCES:
            with use_settings(inverse_temperature, penalty):
                counts = pd.DataFrame(
                    score_ranking(fold.targets[source], get_vectors(method, fold), fold.corpus)
                    for fold in map(hold_out_fold, VALIDATION_FOLDS)
                ).sum()
            row[source] = counts["found"] / counts["compounds"]
        yield row | {"mean": np.mean([row[source] for source in SOURCES])}


def measure_recall() -> Iterator[dict]:
    """Test Atom2Vec with the shipped settings, and each control with its best ones."""
    grid = av.load_benchmark("analogs-settings").set_index(["inverse_temperature", "penalty"])
    settings = grid.groupby("method")["mean"].idxmax().to_dict() | {
        "Atom2Vec": (analogs.INVERSE_TEMPERATURE, analogs.SUBSTITUTION_PENALTY),
        FREQUENCY: (0, 0),
    }
    for index, source, method in product(TEST_FOLDS, SOURCES, [*VECTOR_SETS, FREQUENCY]):
        fold = hold_out_fold(index)
        with use_settings(*settings[method]):
            counts = score_ranking(fold.targets[source], get_vectors(method, fold), fold.corpus)
        counts["right_space_group"] = count_right_space_groups(method, fold.targets[source], fold)
        yield {"fold": index, "source": source, "method": method} | counts


def run_smact(systems: list[str]) -> dict[str, Any]:
    """Enumerate each system's counts with SMACT's defaults, and time it without its imports."""
    command = [options.peers, "-W", "ignore", "-c", SMACT_SCRIPT]
    return json.loads(subprocess.check_output(command, input="\n".join(systems), text=True))


def measure_smact() -> Iterator[dict]:
    """Compare on one test fold's systems with an anion, as SMACT does not enumerate alloys."""
    fold = hold_out_fold(TEST_FOLDS[0])
    for source, targets in fold.targets.items():
        formulas = av.parse_formulas(targets["formula"], literal=True)
        targets = targets[av.check_charge_balance(formulas) != "unchecked"]
        systems = targets["system"].unique().tolist()
        listed = [
            dict(zip(system.split("-"), counts, strict=True))
            for system, rows in zip(systems, run_smact(systems)["counts"], strict=True)
            for counts in rows
        ]
        hashes = np.unique(av.parse_formulas(listed, literal=True).hash_compositions())
        ranking = score_ranking(targets, fold.vectors, fold.corpus)
        for method, list_length, found_count in (
            ("propose_formulas", K, ranking["found"]),
            ("SMACT", round(len(hashes) / len(systems)), targets["hash"].isin(hashes).sum()),
        ):
            counts = {"systems": len(systems), "compounds": len(targets), "found": found_count}
            yield {"source": source, "method": method, "listed": list_length} | counts


def measure_speed() -> Iterator[dict]:
    """Time one test fold's MP systems beside SMACT, and the command with its start-up."""
    systems = hold_out_fold(TEST_FOLDS[0]).targets["MP"]["system"].unique().tolist()
    av.propose_formulas("Li-Y-Cl")
    start = time.perf_counter()
    for system in systems:
        av.propose_formulas(system)
    yield {"what": "propose_formulas", "seconds": (time.perf_counter() - start) / len(systems)}
    yield {"what": "SMACT", "seconds": run_smact(systems)["seconds"] / len(systems)}
    for system in ("Li-Y-Cl", "Li-Fe-P-O", "Li-La-Zr-Ta-O"):
        command = [sys.executable, "-m", "atomvec", "screen", system]
        run = partial(subprocess.run, command, capture_output=True, check=True)
        seconds = round(min(timeit.repeat(run, number=1)), 1)
        yield {"what": f"atomvec screen {system}", "seconds": seconds}


if __name__ == "__main__":
    parts = {
        "settings": measure_settings,
        "recall": measure_recall,
        "smact": measure_smact,
        "speed": measure_speed,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=list(parts), help="by default all")
    parser.add_argument("--peers", help="the peers' Python")
    options = parser.parse_args()
    part_names = options.parts or list(parts)
    if {"smact", "speed"} & set(part_names) and not options.peers:
        parser.error("the parts smact and speed require --peers")
    for part in part_names:
        results = pd.DataFrame(parts[part]()).round(4)
        print(results.to_string(index=False), flush=True)
        path = DATA_DIRECTORY / "results" / f"analogs-{part}.csv"
        results.to_csv(path, index=False, lineterminator="\n")
