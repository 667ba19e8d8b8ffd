"""The trained context model, which scores each element for an open site."""

from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from atomvec.chemistry.batch import parse_formulas
from atomvec.chemistry.compositions import (
    BASE_SYMBOLS,
    Compositions,
    expand_ranges,
    raise_row_errors,
)
from atomvec.chemistry.elements import OPEN_SITE
from atomvec.toolkit.archive import load_embedded, write_archive
from atomvec.toolkit.embeddings.layers import Weights, apply_gate, apply_layer_norm, apply_linear

DEPTH = 3
COUNT_LIMIT = 14  # whole counts below this have embeddings of their own
MAX_SIZE = 8
EXCLUDED_LOGIT = -1e4
_FREQUENCIES = np.array([0.5, 1, 2, 4, 8, 16], np.float32)
FOURIER_FEATURE_COUNT = 1 + 2 * len(_FREQUENCIES)


class PairBatch(NamedTuple):
    """Some target atoms, and the concatenated other symbols of each one's compound."""

    targets: NDArray
    target_counts: NDArray
    pair_indices: NDArray
    """The index of the pair that each of `context_codes` belongs to."""
    context_codes: NDArray
    context_counts: NDArray


class PairIndex:
    """Every entry of every compound as a target, with symbols numbered as in `symbols`."""

    def __init__(self, compounds: Compositions, symbols: Iterable[str]) -> None:
        self._symbols = compounds.get_symbol_indices(symbols)
        self._counts = compounds.whole_counts.astype(np.float32)
        # Taking each compound's symbols in one order makes even the rounding independent of it.
        self._sorted = np.lexsort([self._symbols, compounds.rows])
        self._starts = compounds.offsets[compounds.rows]
        self._stops = compounds.offsets[compounds.rows + 1]

    def __len__(self) -> int:
        return len(self._symbols)

    def get_batch(self, targets: NDArray) -> PairBatch:
        entries, offsets = expand_ranges(self._starts[targets], self._stops[targets])
        entries = self._sorted[entries]
        pair_indices = np.arange(len(targets)).repeat(np.diff(offsets))
        is_context = entries != targets[pair_indices]
        entries, pair_indices = entries[is_context], pair_indices[is_context]
        context = pair_indices, self._symbols[entries], self._counts[entries]
        return PairBatch(self._symbols[targets], self._counts[targets], *context)


def _compute_fourier_features(ratios: NDArray) -> NDArray:
    """Encode a ratio's logarithm at several frequencies, so that 2/3 and 3/4 are distinct."""
    logarithms = np.log(ratios)[:, None]
    phases = logarithms * _FREQUENCIES
    return np.hstack([logarithms / 2, np.sin(phases), np.cos(phases)])


def encode_counts(pairs: PairBatch) -> tuple[NDArray, ...]:
    """The network's inputs that depend on the counts alone, for training and for inference."""
    _, site_counts, pair_indices, _, counts = pairs
    totals = site_counts + np.bincount(pair_indices, counts).astype(np.float32)
    fractions, per_site = counts / totals[pair_indices], counts / site_counts[pair_indices]
    clipped = np.minimum([counts, site_counts[pair_indices]], COUNT_LIMIT - 1).astype(int)
    count_indices = clipped[0] * COUNT_LIMIT + clipped[1]
    fourier_features = map(_compute_fourier_features, (fractions, per_site))
    ratios = np.hstack([*fourier_features, fractions[:, None]])
    sizes = np.bincount(pair_indices).clip(max=MAX_SIZE)
    multiples = per_site.clip(max=12)[:, None] / 2
    return count_indices, ratios, multiples, _compute_fourier_features(site_counts / totals), sizes


class ContextNetwork:
    """The forward pass of `atomvec.toolkit.embeddings.context.ContextModule`."""

    def __init__(self, symbols: Sequence[str], weights: Weights) -> None:
        self.symbols = tuple(symbols)
        self.weights = {name: np.asarray(array, np.float32, "F") for name, array in weights.items()}

    def predict_open_site(self, queries: Any) -> NDArray:
        """Each symbol's probability of filling the open site X of each query."""
        groups = not set(self.symbols) <= set(BASE_SYMBOLS)
        compounds = parse_formulas(queries, groups=groups, open_site=True)
        sites = np.flatnonzero(compounds.codes == BASE_SYMBOLS.index(OPEN_SITE))
        site_counts = np.array([t.count(OPEN_SITE) - t.count("Xe") for t in list(compounds.texts)])
        has_site = np.isin(np.arange(len(compounds)), compounds.rows[sites])
        errors = compounds.find_missing_symbols(
            {*self.symbols, OPEN_SITE}, "the model has not seen"
        )
        for is_invalid, reason in (
            (compounds.sizes < 2, "X needs other elements beside it"),
            (site_counts > 1, "it has more than one open site X"),
            (~has_site, "it has no open site. Put X on one, as in CsPbX3"),
        ):
            errors |= compounds.format_row_errors(np.flatnonzero(is_invalid), reason)
        raise_row_errors(errors)
        return self.compute_probabilities(compounds, sites)

    def compute_probabilities(self, compounds: Compositions, entries: NDArray) -> NDArray:
        """Each symbol's probability of being each of `entries`, given the entry's compound."""
        pairs = PairIndex(compounds, self.symbols)
        logits = np.empty((len(entries), len(self.symbols)))
        for start in range(0, len(entries), 500):
            batch = pairs.get_batch(entries[start : start + 500])
            logits[start : start + 500] = self._compute_logits(batch)
        probabilities = np.exp(logits - logits.max(axis=1, keepdims=True))
        return probabilities / probabilities.sum(axis=1, keepdims=True)

    def _compute_logits(self, pairs: PairBatch) -> NDArray:
        weights = self.weights
        count_indices, ratios, multiples, site_features, sizes = encode_counts(pairs)
        inputs = apply_linear(weights, "from_atom", weights["embedding"])[pairs.context_codes]
        inputs += weights["by_counts"][count_indices] + apply_linear(weights, "from_ratios", ratios)
        values, gates = np.hsplit(inputs, 2)
        linear = weights["embedding"][pairs.context_codes] * multiples
        tokens = np.hstack([apply_gate(values * gates, gates), linear])
        sums = np.add.reduceat(tokens, np.searchsorted(pairs.pair_indices, np.arange(len(sizes))))
        state = apply_linear(weights, "from_sum", sums) + weights["by_size"][sizes]
        state += apply_linear(weights, "from_site", site_features)
        for block in range(DEPTH):
            normalized = apply_layer_norm(weights, f"blocks.{block}.0", state)
            values, gates = np.hsplit(apply_linear(weights, f"blocks.{block}.1", normalized), 2)
            state += apply_linear(weights, f"blocks.{block}.3", apply_gate(values, gates))
        logits = apply_linear(weights, "scores", apply_layer_norm(weights, "norm", state))
        logits[pairs.pair_indices, pairs.context_codes] = EXCLUDED_LOGIT
        return logits

    def save(self, path: str | Path) -> None:
        weights = {name: array.astype(np.float16) for name, array in self.weights.items()}
        write_archive(path, "context network", {"symbols": self.symbols, "weights": weights})


@cache
def load_context_network() -> ContextNetwork:
    return ContextNetwork(**load_embedded("vectors/context.npz", "context network"))
