import numpy as np

import atomvec as av
from atomvec.toolkit.stability.hull import load_reference
from atomvec.toolkit.stability.known import find_databases, is_known


def test_known_in_names_databases():
    # Li0.45Y6Cl6 is COD's entry 4344513.
    expected = {"O6Ti2Sr2": "MP; COD", "Li3YBr6": "MP", "Cl12Y12Li0.9": "COD", "Sr7Ti19O": ""}
    compounds = av.parse_formulas(list(expected))
    assert find_databases(compounds).tolist() == list(expected.values())
    assert is_known(compounds).tolist() == [True, True, True, False]


def test_every_snapshot_and_reference_compound_is_known():
    reference = load_reference().compounds.take(load_reference().is_computed)
    assert is_known(reference.take(reference.sizes > 1)).all()
    for name in ("mp-2018", "mp-2021", "mp-2024"):
        assert is_known(av.parse_formulas(av.load_formulas(name)[::10], literal=True)).all()


def test_stored_index_matches_current_parser_and_hashes():
    stored = av.build_corpus()
    rebuilt = av.build_corpus(stored.compounds.texts[::10])
    assert rebuilt.compounds.texts.tolist() == stored.compounds.texts[::10].tolist()
    assert np.array_equal(rebuilt.hashes, stored.hashes[::10])
    for name in ("keys", "space_groups", "weights"):
        assert np.array_equal(getattr(rebuilt, name), getattr(stored, name)[::10])
