"""The pretrained composition encoder: estimates of computed properties, and a vector."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from atomvec.chemistry.compositions import Compositions
from atomvec.toolkit.archive import load_embedded
from atomvec.toolkit.embeddings.layers import (
    Weights,
    apply_gate,
    apply_layer_norm,
    apply_linear,
)

HEAD_COUNT = 4
MAX_LOGIT = 30
AMOUNT_WIDTH = 25
_BLOCK_TOKENS = 600  # each step's arrays then stay in the processor's cache


def sort_entries(compounds: Compositions) -> Compositions:
    """Order each formula by atomic number, so that rounding does not depend on its spelling."""
    order = np.argsort(compounds.rows * len(compounds.symbols) + compounds.codes, stable=True)
    return replace(compounds, codes=compounds.codes[order], counts=compounds.counts[order])


def split_by_size(
    sizes: NDArray, get_row_limit: Callable[[int], int]
) -> Iterator[tuple[int, NDArray]]:
    """Yield each size with blocks of the row indices that have it."""
    for size in np.unique(sizes).tolist():
        rows, limit = np.flatnonzero(sizes == size), max(get_row_limit(size), 1)
        for start in range(0, len(rows), limit):
            yield size, rows[start : start + limit]


def encode_amounts(compounds: Compositions, usual_charges: NDArray) -> NDArray:
    """Each entry's inputs: Fourier features of its atomic fraction and its implied oxidation state.

    The implied state makes the compound neutral when the other elements all have their lowest, or
    all their highest, usual charge. A band gap opens where it is a whole number, which is too
    sharp a function of the fractions for the network to learn from them alone.
    """
    fractions, rows = compounds.fractions[:, None], compounds.rows
    charges = fractions * usual_charges[compounds.codes]
    totals = np.add.reduceat(charges, compounds.offsets[:-1])[rows]
    states = ((charges - totals) / fractions).clip(-6.5, 8.5)
    is_whole = np.exp(-20 * np.abs(states - states.round()))
    phases = np.pi * fractions * np.arange(1, 9)
    state_features = np.sin(np.pi / 2 * states), np.cos(np.pi * states), states / 4, is_whole
    return np.hstack([fractions, np.sin(phases), np.cos(phases), *state_features], dtype=np.float32)


class Encoding(NamedTuple):
    estimates: NDArray
    """Of shape (n, n_tasks), before clipping. Moduli and volumes are base-10 logarithms."""
    scales: NDArray
    """The absolute errors that the network expects of `estimates`."""
    pooled: NDArray
    """The mean of the last layer's tokens, of shape (n, width)."""


@dataclass(eq=False, repr=False)
class Encoder:
    """The forward pass of `EncoderModule`, in ``data/encoder_training.py``.

    Parameters
    ----------
    symbols : sequence of str
        The elements that it was trained on. Any other has their mean embedding.
    tasks : sequence of str
    weights : dict of arrays
        With each task's standardisation folded into the output layers.
    training_index : array
        The sorted low 32 bits of the training compositions' hashes. One miss in 10,000 matches.
    usual_charges : array of shape (118, 2)
        Each element's lowest and highest charge, as `encode_amounts` had them in training.
    """

    symbols: Sequence[str]
    tasks: Sequence[str]
    weights: Weights
    training_index: NDArray
    usual_charges: NDArray

    def __post_init__(self) -> None:
        self.weights = {name: array.astype(np.float32, "F") for name, array in self.weights.items()}

    def get_state(self) -> dict[str, Any]:
        """The constructor's arguments, with 16-bit weights."""
        weights = {name: array.astype(np.float16) for name, array in self.weights.items()}
        return vars(self) | {"weights": weights}

    def was_trained_on(self, composition_hashes: NDArray) -> NDArray:
        keys = composition_hashes.astype(np.uint32)
        return self.training_index.take(self.training_index.searchsorted(keys), mode="clip") == keys

    def encode(self, compounds: Compositions) -> Encoding:
        """Run the network. A row's result is the same, bit for bit, in any batch."""
        weights, sizes, ordered = self.weights, compounds.sizes, sort_entries(compounds)
        pooled = np.empty((len(compounds), weights["embedding"].shape[1]), np.float32)
        estimates, scales = np.empty((2, len(compounds), len(self.tasks)), np.float32)

        def encode_block(rows: NDArray) -> None:
            block = ordered.take(rows)
            amounts = encode_amounts(block, self.usual_charges).reshape(len(rows), -1, AMOUNT_WIDTH)
            pooled[rows] = self._pool_tokens(block.codes.reshape(len(rows), -1), amounts)
            hidden = apply_linear(weights, "head_in", pooled[rows])
            hidden = apply_gate(hidden, hidden)
            estimates[rows] = apply_linear(weights, "head_out", hidden)
            hidden = apply_linear(weights, "scale_in", hidden)
            scales[rows] = np.exp(apply_linear(weights, "scale_out", apply_gate(hidden, hidden)))

        blocks = [rows for _, rows in split_by_size(sizes, lambda size: _BLOCK_TOKENS // size)]
        with ThreadPoolExecutor(os.process_cpu_count()) as executor:
            list(executor.map(encode_block, blocks))
        return Encoding(estimates, scales, pooled)

    def _pool_tokens(self, codes: NDArray, amounts: NDArray) -> NDArray:
        """Run the transformer on compounds of one size, given as arrays of shape (n, size)."""
        weights, fractions = self.weights, amounts[:, :, 0]
        tokens = apply_linear(weights, "from_amount", amounts)
        tokens += weights["embedding"][codes]
        for index in range(sum(name.endswith("feed_in.bias") for name in weights)):
            layer = f"layers.{index}"
            normalized = apply_layer_norm(weights, f"{layer}.attention_norm", tokens)
            projected = apply_linear(weights, f"{layer}.attention_in", normalized)
            heads = projected.reshape(*codes.shape, 3, HEAD_COUNT, -1)
            queries, keys, values = heads.transpose(2, 0, 3, 1, 4)
            logits = (queries @ keys.mT / keys.shape[-1] ** 0.5).clip(-MAX_LOGIT, MAX_LOGIT)
            attention = np.exp(logits) * fractions[:, None, None, :]
            attended = attention / attention.sum(axis=-1, keepdims=True) @ values
            attended = attended.swapaxes(1, 2).reshape(tokens.shape)
            tokens += apply_linear(weights, f"{layer}.attention_out", attended)
            normalized = apply_layer_norm(weights, f"{layer}.feed_norm", tokens)
            hidden = apply_linear(weights, f"{layer}.feed_in", normalized)
            tokens += apply_linear(weights, f"{layer}.feed_out", apply_gate(hidden, hidden))
        return np.vecmat(fractions, apply_layer_norm(weights, "norm", tokens))


@cache
def load_encoder() -> Encoder:
    return Encoder(**load_embedded("vectors/encoder.npz", "encoder"))
