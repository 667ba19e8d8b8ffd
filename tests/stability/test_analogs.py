from collections import defaultdict
from itertools import permutations
from math import exp, gcd, log

import numpy as np
import pandas as pd
import pytest

import atomvec as av
from atomvec.toolkit.stability import analogs

SYMBOLS = ["Li", "Na", "K", "Mg", "Ca", "Al", "Y", "Fe", "O", "S", "F", "Cl"]
VECTORS = av.load_vectors().select(SYMBOLS)
COSINES = pd.DataFrame(VECTORS.cosines(), SYMBOLS, SYMBOLS).to_dict()


def reduce_counts(counts):
    divisor = gcd(*map(int, counts.values()))
    return {symbol: int(count) // divisor for symbol, count in counts.items()}


def make_compositions(count, seed, max_count=4):
    generator = np.random.default_rng(seed)
    return [
        {
            str(symbol): int(generator.integers(1, max_count + 1))
            for symbol in generator.choice(SYMBOLS, size, replace=False)
        }
        for size in generator.integers(1, 6, count)
    ]


def list_matches(counts, known_counts):
    """Every pairing of two reduced compositions' elements that has equal counts."""
    return [
        list(zip(counts, order, strict=True))
        for order in permutations(known_counts)
        if [known_counts[symbol] for symbol in order] == list(counts.values())
    ]


def compute_similarity(counts, known_counts):
    matches = list_matches(counts, known_counts)
    return max((sum(COSINES[a][b] for a, b in m) / len(m) for m in matches), default=-np.inf)


@pytest.mark.parametrize("max_count", [2, 5])
def test_nearest_analog_matches_plain_loop(max_count):
    corpus = make_compositions(700, 0, max_count)
    queries = make_compositions(60, 1, max_count) + corpus[:30]
    by_pattern = defaultdict(list)
    for counts in map(reduce_counts, corpus):
        by_pattern[tuple(sorted(counts.values()))].append(counts)
    found = av.find_analogs(queries, corpus=corpus)
    assert found["analog"].notna().sum() > 45
    for counts, row in zip(map(reduce_counts, queries), found.itertuples(), strict=True):
        others = [other for other in by_pattern[tuple(sorted(counts.values()))] if other != counts]
        assert pd.isna(row.analog) == (not others or len(counts) == 1)
        if pd.notna(row.analog):
            expected = max(compute_similarity(counts, other) for other in others)
            analog = reduce_counts(av.parse_formula(row.analog))
            assert analog in others
            assert compute_similarity(counts, analog) == pytest.approx(expected, abs=3e-4)
            assert row.analog_similarity == pytest.approx(expected, abs=8e-4)


@pytest.mark.parametrize("system", ["Fe-O", "Li-Y-Cl", "Na-Mg-Al-O"])
def test_proposals_match_plain_loop(system):
    symbols = system.split("-")
    corpus = av.build_corpus(make_compositions(400, 2))
    sums = defaultdict(float)
    for text, weight in zip(corpus.compounds.texts, corpus.weights.tolist(), strict=True):
        counts = reduce_counts(av.parse_formula(text))
        for order in permutations(counts) if len(counts) == len(symbols) else ():
            exponents = (
                analogs.INVERSE_TEMPERATURE * (COSINES[a][b] - 1)
                - analogs.SUBSTITUTION_PENALTY * (a != b)
                for a, b in zip(symbols, order, strict=True)
            )
            sums[tuple(counts[symbol] for symbol in order)] += weight * exp(sum(exponents))
    is_balanced = av.is_charge_balanced([dict(zip(symbols, key, strict=True)) for key in sums])
    expected = {key: log(sums[key]) for key, keep in zip(sums, is_balanced, strict=True) if keep}

    proposals = av.propose_formulas(system, k=1000, corpus=corpus)
    keys = [tuple(map(av.parse_formula(text).get, symbols)) for text in proposals["formula"]]
    assert 0 < len(keys) == len(expected) < len(sums)
    assert dict(zip(keys, proposals["analog_score"], strict=True)) == pytest.approx(expected)
    assert proposals["analog_score"].is_monotonic_decreasing


def test_analog_does_not_depend_on_batch_order_or_scale():
    formulas = av.load_formulas("mp-2018")[:600]
    batch = av.find_analogs(av.parse_formulas(formulas, literal=True))
    for row in range(0, len(formulas), 15):
        counts = av.parse_formula(formulas[row], literal=True)
        rewritten = {symbol: count / 4 for symbol, count in reversed(counts.items())}
        assert av.find_analogs([rewritten]).iloc[0, 1:].equals(batch.iloc[row, 1:])


def test_embedded_analogs_have_textbook_space_groups():
    formulas = pd.Series(["KBr", "Cs2NaYCl6", "SrF2"], index=[7, 8, 9])
    assert av.find_analogs(formulas)["space_group"].to_dict() == {7: 225, 8: 225, 9: 225}


@pytest.mark.parametrize("formula", ["Li1.037FePO4", "AmO2", "LiNaKRbCsMgCaSrBaF"])
def test_cells_are_empty_without_analog(formula):
    found = av.find_analogs([formula, "KBr"]).drop(columns="formula")
    assert found.isna().to_numpy().tolist() == [[True] * 3, [False] * 3]


def test_empty_batch_has_columns():
    expected = ["formula", "analog", "analog_similarity", "space_group"]
    assert av.find_analogs([]).columns.tolist() == expected


def test_corpus_replaces_space_groups_and_known():
    corpus = pd.DataFrame({"formula": ["KCl", "Ca3N2", "NaBr"], "space_group": [1, None, 2]})
    found = av.find_analogs(["RbCl", "Sr3N2"], corpus=corpus)
    assert found["space_group"].tolist() == [1, pd.NA]
    for system, expected in (("K-Cl", True), ("Rb-Cl", False)):
        [row] = av.propose_formulas(system, k=1, corpus=corpus).itertuples()
        assert (row.known, row.known_in) == (expected, "MP; COD")


def test_corpus_without_pattern_of_that_size_gives_no_proposals():
    assert av.propose_formulas("Li-Y-Cl", corpus=["NaCl"]).empty


@pytest.mark.parametrize("system", ["Al-Mn", "Li-Y-Cl", "Li-Fe-P-O", "Li-La-Zr-Ta-O"])
def test_proposals_are_distinct_reduced_and_balanced(system):
    formulas = av.propose_formulas(system, k=500)["formula"]
    assert formulas.is_unique and av.is_charge_balanced(formulas).all()
    for counts in map(av.parse_formula, formulas):
        assert set(counts) == set(system.split("-")) and counts == reduce_counts(counts)


def test_trace_of_anion_does_not_pass_as_alloy():
    formulas = av.propose_formulas("Li-Y-Cl", k=500)["formula"]
    assert set(av.check_charge_balance(formulas)) == {"balanced"}


@pytest.mark.parametrize(
    "system", ["Cl-Y-Li", "li-y-cl", "Li–Y–Cl", " Li, Y Cl ", ["Y", "Cl", "Li"]]
)
def test_spellings_of_system_agree(system):
    assert av.propose_formulas(system, k=5).equals(av.propose_formulas("Li-Y-Cl", k=5))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"system": "Li-Xx-Cl"}, '"Xx" is not an element'),
        ({"system": "Li-CO-O"}, "Did you mean Co?"),
        ({"system": "LiCl-YCl3"}, "as in Li-Y-Cl"),
        ({"system": "Li-O-Li"}, "Li is repeated"),
        ({"system": "Li"}, "2 to 5 elements, got 1"),
        ({"system": "Li-Na-K-Rb-Cs-F"}, "2 to 5 elements, got 6"),
        ({"system": "Am-O"}, "no vector for .*Am"),
        ({"system": "Li-O", "k": 0}, "k must be at least 1"),
        ({"system": "Li-O", "corpus": []}, "corpus must hold"),
        (
            {
                "system": "Li-O",
                "corpus": pd.DataFrame({"formula": ["KCl"], "space_group": ["Fm-3m"]}),
            },
            "1 to 230",
        ),
    ],
)
def test_invalid_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        av.propose_formulas(**arguments)
