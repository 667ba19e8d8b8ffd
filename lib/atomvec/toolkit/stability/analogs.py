"""Analogy in the atom vectors' space: a formula's nearest known compound, and a system's formulas.

A formula's *pattern* is its counts in ascending order, such as (1, 3, 6) for Li3YCl6. Its analogs
are the known compounds of that pattern, with elements matched by count.
"""

import re
from functools import cache, lru_cache, partial, reduce
from itertools import pairwise, permutations
from operator import iadd
from typing import Any

import numpy as np
from numpy.typing import NDArray

from atomvec.chemistry.batch import parse_formulas
from atomvec.chemistry.compositions import BASE_SYMBOLS, Compositions
from atomvec.chemistry.elements import ELEMENTS
from atomvec.chemistry.formula import format_formula, quote_text
from atomvec.toolkit.stability import known
from atomvec.toolkit.stability.charges import is_charge_balanced
from atomvec.toolkit.stability.hull import build_frame
from atomvec.vectors.registry import VectorSource, load_vectors
from atomvec.vectors.table import AtomVectors

INVERSE_TEMPERATURE, SUBSTITUTION_PENALTY = 9.0, 2.0
MAX_ATOM_COUNT, MIN_FRACTION = 99, 0.031  # other patterns are mostly doped, or solid solutions
MAX_CANDIDATE_COUNT = 5_000
_DISTANCE_SCALE = 4_500  # the sum of 7 cosine distances fits in 16 bits
_NO_MATCH = np.uint16(2**16 - 1)


@lru_cache(maxsize=8)
def _compute_cosines(vectors: AtomVectors) -> NDArray:
    """Return the cosine similarities by symbol code. They are 0 for a symbol with no vector."""
    indices = [vectors.symbols.index(s) if s in vectors else -1 for s in BASE_SYMBOLS]
    cosines = np.pad(vectors.cosines(), (0, 1))[np.ix_(indices, indices)]
    np.fill_diagonal(cosines, 1)
    return cosines


@cache
def _list_orders(shape: int) -> NDArray:
    """Return the permutations of sites that exchange only equal counts, for a key's top byte."""
    sites = np.arange(shape.bit_length() - 1)
    ranks, orders = np.cumsum(shape >> sites & 1), np.array(list(permutations(sites)))
    return orders[(ranks[orders] == ranks).all(axis=1)]


def _get_codes(compounds: Compositions, rows: NDArray, size: int) -> NDArray:
    return compounds.codes[compounds.offsets[rows] + np.arange(size)[:, None]]


def _find_nearest(
    codes: NDArray, keys: NDArray, known_codes: NDArray, known_keys: NDArray, distances: NDArray
) -> tuple[NDArray, NDArray]:
    """Return each compound's nearest other known one, and its total distance less 1.

    Codes are of shape (n_sites, n_compounds), and all keys have the same top byte.
    """
    orders = _list_orders(int(keys[0] >> 56))
    symbols, patterns = np.unique(codes), np.unique(keys)
    # With a row for each symbol and a column for each known compound, a query only adds rows.
    tables = [distances[symbols].take(site_codes, axis=1) for site_codes in known_codes]
    mismatches = (patterns[:, None] != known_keys) * _NO_MATCH
    nearest, totals = np.empty((2, len(keys)), np.intp)
    step = 2**17 // (len(orders) * len(known_keys)) + 1  # a block stays in the processor's cache
    for block in (slice(start, start + step) for start in range(0, len(keys), step)):
        indices = symbols.searchsorted(codes[:, block])[orders.T]
        sums = reduce(iadd, (table[indices[site]] for site, table in enumerate(tables))).min(axis=0)
        sums -= 1  # only the compound itself is at 0, which wraps around to _NO_MATCH
        sums |= mismatches[patterns.searchsorted(keys[block])]
        nearest[block], totals[block] = sums.argmin(axis=1), sums.min(axis=1)
    return nearest, totals


def compute_analog_columns(
    compounds: Compositions, vectors: VectorSource = "atom2vec", corpus: Any = None
) -> dict[str, NDArray]:
    """Return the columns of `find_analogs` after the formula. An empty cell is None or NaN."""
    vectors, corpus = load_vectors(vectors), known.build_corpus(corpus)
    # Integer distances add up exactly, so a tie goes to the corpus's first row in any batch.
    distances = np.rint((1 - _compute_cosines(vectors)) * _DISTANCE_SCALE).astype(np.uint16)
    distances = np.maximum(distances, ~np.eye(len(distances), dtype=bool))
    compounds, keys = known.sort_patterns(compounds)
    starts, stops = (corpus.keys.searchsorted(keys, side) for side in ("left", "right"))
    # The vectors describe an element in its compounds, and say nothing of its own structure.
    has_pattern = (starts < stops) & (compounds.sizes > 1)
    has_pattern[compounds.rows[compounds.get_symbol_indices(vectors) < 0]] = False

    # Rare patterns that lie together in the corpus are searched together, to save calls.
    order = np.flatnonzero(has_pattern)[keys[has_pattern].argsort()]
    groups = (keys[order] >> 56).astype(np.intp) + starts[order] // 256 + stops[order] // 256
    nearest, totals = np.zeros(len(keys), np.intp), np.full(len(keys), _NO_MATCH, np.intp)
    sizes = compounds.sizes
    for start, stop in pairwise(np.flatnonzero(np.diff(groups, prepend=-1, append=-1))):
        rows, size = order[start:stop], sizes[order[start]]
        known_rows = np.arange(starts[rows[0]], stops[rows[-1]])
        analogs = _get_codes(corpus.compounds, known_rows, size), corpus.keys[known_rows]
        codes = _get_codes(compounds, rows, size)
        indices, totals[rows] = _find_nearest(codes, keys[rows], *analogs, distances)
        nearest[rows] = known_rows[indices]
    has_analog, space_groups = totals < _NO_MATCH, corpus.space_groups[nearest]
    similarities = (1 - (totals + 1) / (sizes * _DISTANCE_SCALE)).round(3)
    return {
        "analog": np.where(has_analog, corpus.compounds.texts[nearest], None),
        "analog_similarity": np.where(has_analog, similarities, np.nan),
        "space_group": np.where(has_analog & (space_groups > 0), space_groups, None),
    }


def find_analogs(formulas: Any, *, vectors: VectorSource = "atom2vec", corpus: Any = None) -> Any:
    """Find the most similar known compound of each formula's pattern, other than itself.

    Parameters
    ----------
    formulas : list, Series or one-column frame
    vectors : str, Path or AtomVectors
    corpus : optional
        Known compounds in place of the embedded ones, as `build_corpus` takes or returns them.

    Returns
    -------
    DataFrame
        The columns are formula, analog, analog_similarity (the mean cosine similarity of the
        matched elements) and the analog's space_group. They are empty if there is no analog.

    Examples
    --------
    >>> find_analogs(["KBr"], corpus=["KCl", "MgO"])[["analog", "space_group"]].values.tolist()
    [['KCl', 225]]
    """
    frame = build_frame(formulas, partial(compute_analog_columns, vectors=vectors, corpus=corpus))
    return frame.assign(space_group=frame["space_group"].astype("Int64"))


def parse_system(system: Any) -> list[str]:
    """Read a chemical system, such as "Li-Y-Cl" or a list of symbols, as 2 to 5 symbols."""
    text = system if isinstance(system, str) else "-".join(map(str, system))
    symbols = [s.title() if s.islower() else s for s in re.findall(r"[^-‐-―−,\s]+", text)]
    prefix = f"Cannot read the chemical system {quote_text(text)}"
    for symbol in symbols:
        if symbol not in ELEMENTS:
            hint = f"Did you mean {symbol.title()}?" if symbol.title() in ELEMENTS else ""
            remedy = hint or "Join element symbols with hyphens, as in Li-Y-Cl."
            raise ValueError(f"{prefix}: {quote_text(symbol)} is not an element. {remedy}")
        if symbols.count(symbol) > 1:
            raise ValueError(f"{prefix}: {symbol} is repeated.")
    if not 2 <= len(symbols) <= 5:
        raise ValueError(f"{prefix}: it must have 2 to 5 elements, got {len(symbols)}.")
    return symbols


@lru_cache(maxsize=4)
def _select_patterns(corpus: known.Corpus, size: int) -> tuple[NDArray, ...]:
    """Return the patterns of `size` elements, and their compounds' starts, codes and weights."""
    compounds = corpus.compounds.take(rows := np.flatnonzero(corpus.compounds.sizes == size))
    counts = compounds.whole_counts.reshape(-1, size)
    totals = counts.sum(axis=1)
    is_small = (totals <= MAX_ATOM_COUNT) & (counts[:, 0] >= MIN_FRACTION * totals)
    _, starts = np.unique(corpus.keys[rows := rows[is_small]], return_index=True)
    codes = _get_codes(corpus.compounds, rows, size).astype(np.intp)
    return counts[is_small][starts], starts, codes, corpus.weights[rows].astype(float)


def _score_patterns(symbols: list[str], vectors: AtomVectors, corpus: known.Corpus) -> tuple:
    r"""Return the counts of `symbols` in every known pattern, and their scores, best first.

    .. math:: \log \sum_a w_a \prod_j \exp(\beta (\cos(q_j, a_j) - 1) - \lambda [q_j \ne a_j])

    The sum is over the analogs a, of weight w, in every order of equal counts. The product is over
    the sites j. β is `INVERSE_TEMPERATURE`, and λ is `SUBSTITUTION_PENALTY`.
    """
    vectors.get_rows(symbols)  # raises if an element has no vector
    patterns, starts, codes, weights = _select_patterns(corpus, len(symbols))
    cosines = _compute_cosines(vectors)
    penalties = SUBSTITUTION_PENALTY * (1 - np.eye(len(cosines)))
    kernel = np.exp(INVERSE_TEMPERATURE * (cosines - 1) - penalties)
    factors = kernel[[ELEMENTS.index(symbol) for symbol in symbols]].take(codes, axis=1)
    counts, sums = [], []
    for order in permutations(range(len(symbols))):
        terms = reduce(np.multiply, (factors[i, site] for site, i in enumerate(order)), weights)
        counts.append(patterns[:, np.argsort(order)])
        sums.append(np.add.reduceat(terms, starts))
    shape = [MAX_ATOM_COUNT] * len(symbols)
    keys, inverse = np.unique(np.ravel_multi_index(np.vstack(counts).T, shape), return_inverse=True)
    scores = np.log(np.bincount(inverse, np.concatenate(sums)))
    best = np.argsort(-scores, kind="stable")[:MAX_CANDIDATE_COUNT]
    return np.column_stack(np.unravel_index(keys[best], shape)), scores[best]


def generate_system_candidates(
    system: Any, vectors: VectorSource = "atom2vec", corpus: Any = None
) -> tuple[Compositions, NDArray]:
    """Return a system's reduced formulas, balanced or not, and their analog scores, best first."""
    magpie, symbols = load_vectors("magpie"), sorted(parse_system(system))
    column = magpie.dimensions.index("Electronegativity")
    symbols.sort(key=lambda symbol: magpie[symbol][column] if symbol in magpie else 0)
    counts, scores = _score_patterns(symbols, load_vectors(vectors), known.build_corpus(corpus))
    numbers = np.array(["", "", *map(str, range(2, MAX_ATOM_COUNT))], object)
    texts = reduce(np.add, ((s + numbers)[c] for s, c in zip(symbols, counts.T, strict=True)))
    # The parser refuses a few compact spellings as probable typos, so those are respelled.
    for row in parse_formulas(texts, keep_invalid=True).problems:
        texts[row] = format_formula(dict(zip(symbols, counts[row], strict=True)))
    codes = np.tile([ELEMENTS.index(symbol) for symbol in symbols], len(texts))
    offsets = np.arange(len(texts) + 1) * len(symbols)
    return Compositions(texts, BASE_SYMBOLS, codes, counts.ravel().astype(float), offsets), scores


def propose_formulas(
    system: Any, k: int = 20, *, vectors: VectorSource = "atom2vec", corpus: Any = None
) -> Any:
    """Rank the reduced, charge-balanced formulas that hold every element of `system`.

    A high score means that similar elements form many compounds in those proportions. It is not
    an energy: `estimate_properties` gives that.

    Parameters
    ----------
    system : str or list of str
        Two to five elements, as in "Li-Y-Cl".
    k : int
        The number of formulas.
    vectors, corpus
        As in `find_analogs`.

    Returns
    -------
    DataFrame
        Best first, with the columns formula, analog_score, known (the corpus holds it), known_in,
        and those of `find_analogs`.

    Examples
    --------
    >>> sorted(propose_formulas("Li-Y-Cl", k=2)["formula"])
    ['Li3YCl6', 'LiYCl4']
    """
    if k < 1:
        raise ValueError(f"k must be at least 1, got {k}.")
    vectors, analogs = load_vectors(vectors), known.build_corpus(corpus)
    candidates, scores = generate_system_candidates(system, vectors, analogs)
    rows = np.flatnonzero(is_charge_balanced(candidates))[:k]
    proposals = find_analogs(best := candidates.take(rows), vectors=vectors, corpus=analogs)
    databases, hashes = known.find_databases(best), best.hash_compositions()
    is_known = databases != "" if corpus is None else np.isin(hashes, analogs.hashes)
    proposals.insert(1, "analog_score", scores[rows])
    proposals.insert(2, "known", is_known)
    proposals.insert(3, "known_in", databases)
    return proposals
