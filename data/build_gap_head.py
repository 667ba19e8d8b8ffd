"""Fit the kernel regression from the frozen encoder's outputs to measured band gaps."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.linalg import cho_factor, cho_solve
from scipy.optimize import bisect

import atomvec as av
from atomvec.chemistry.compositions import hash_uint64
from atomvec.chemistry.elements import ELEMENTS
from atomvec.toolkit.embeddings.encoder import Encoder
from atomvec.toolkit.stability.estimates import (
    GAP_LENGTH_SCALE,
    build_gap_inputs,
    compute_gap_kernel,
    predict_measured_gap,
)

FOLD_COUNT = 10


class Settings(NamedTuple):
    """Chosen on the validation folds. Each weight scales a block of inputs of unit variance."""

    estimates_weight: float = 0.5
    gaps_weight: float = 0.7
    pooled_weight: float = 1.0
    magpie_weight: float = 1.0
    fractions_weight: float = 0.7
    dimension_count: int = 80
    penalty: float = 0.01
    margin_exponent: float = 0.2
    max_metal_gap: float = 0.7
    metal_recall: float = 0.91


def fit_projection(inputs: NDArray, tasks: list[str], settings: Settings) -> NDArray:
    """The linear map from centred `inputs` to the kernel's space: weighted blocks, then PCA."""
    sections = np.cumsum([len(tasks), len(tasks), inputs.shape[1] - 2 * len(tasks) - len(ELEMENTS)])
    estimates, clipped, pooled, fractions = np.hsplit(np.eye(inputs.shape[1]), sections)
    magpie = av.load_vectors("magpie").standardize_mixed_units().reindex_values(ELEMENTS)
    blocks = [
        estimates / (inputs @ estimates).std(axis=0),
        clipped[:, [name.endswith("band_gap") for name in tasks]],
        pooled,
        fractions @ np.nan_to_num(magpie),
        fractions,
    ]
    scaled = [
        weight * block / np.sqrt((inputs @ block).var(axis=0).sum())
        for weight, block in zip(settings, blocks, strict=False)
    ]
    matrix = np.hstack(scaled)
    variances, axes = np.linalg.eigh(np.cov(inputs @ matrix, rowvar=False))
    scale = GAP_LENGTH_SCALE / np.sqrt(2 * variances.sum())
    return scale * matrix @ axes[:, -settings.dimension_count :]


def fit_head(
    inputs: NDArray, gaps: NDArray, tasks: list[str], settings: Settings
) -> dict[str, NDArray]:
    """The weights of `predict_measured_gap`, with a centre at each row and no threshold yet.

    The gap is the DFT estimate plus a correction fitted to the non-metals. The margin is fitted
    to a small power of the gap, so that a wide gap is less often taken for a metal. A second
    margin is the DFT estimate less `max_metal_gap`, since DFT seldom overestimates a gap.
    """
    is_gapped = gaps > 0
    mean = inputs[is_gapped].mean(axis=0)
    projection = fit_projection(inputs[is_gapped] - mean, tasks, settings)
    centers = ((inputs - mean) @ projection).round().astype(np.float32)
    gram = compute_gap_kernel(centers, centers)
    gram[np.diag_indices_from(gram)] += settings.penalty
    linear, coefficients = np.zeros((3, inputs.shape[1])), np.zeros((2, len(gaps)))
    linear[[0, 2], len(tasks) + tasks.index("band_gap")] = 1
    residuals = (gaps - inputs @ linear[0])[is_gapped]
    for output, mask, targets in (
        (0, is_gapped, residuals - residuals.mean()),
        (1, slice(None), gaps**settings.margin_exponent),
    ):
        factors = cho_factor(gram[mask][:, mask])
        coefficients[output, mask] = cho_solve(factors, targets.astype(np.float32))
    weights = {
        "projection.weight": projection.T,
        "projection.bias": -mean @ projection,
        "centers": centers,
        "coefficients": coefficients,
        "linear.weight": linear,
        "linear.bias": [residuals.mean(), 0, -settings.max_metal_gap],
    }
    return {name: np.array(array, np.float32) for name, array in weights.items()}


def apply_threshold(head: dict[str, NDArray], threshold: float) -> dict[str, NDArray]:
    return head | {"linear.bias": head["linear.bias"] - np.array([0, threshold, 0], np.float32)}


def build_gap_head(encoder: Encoder, settings: Settings) -> tuple[dict[str, NDArray], pd.DataFrame]:
    """Fit the head on all of expt_gap, and cross-validate it with whole systems held out.

    Six of the ten folds are for validation: they set the margin's threshold and the intervals.
    The returned table has each row's target, held-out estimate and scale, and split.
    """
    table = av.load_table("expt_gap")
    compounds, gaps = av.parse_formulas(table["formula"], literal=True), table["target"].to_numpy()
    inputs = build_gap_inputs(compounds, encoder.encode(compounds))
    folds = hash_uint64(compounds.hash_systems()) % FOLD_COUNT
    masks, is_validation = [folds == fold for fold in range(FOLD_COUNT)], folds % 5 < 3
    heads = [fit_head(inputs[~mask], gaps[~mask], encoder.tasks, settings) for mask in masks]

    def predict_held_out(threshold: float) -> NDArray:
        outputs = np.empty((2, len(gaps)))
        for mask, head in zip(masks, heads, strict=True):
            weights = apply_threshold(head, threshold)
            outputs[:, mask] = predict_measured_gap(weights, inputs[mask])[:2]
        return outputs

    def compute_recall_excess(threshold: float) -> float:
        estimates = predict_held_out(threshold)[0, is_validation & (gaps == 0)]
        return (estimates == 0).mean() - settings.metal_recall

    threshold = bisect(compute_recall_excess, 0, 2, xtol=0.005)
    estimates, scales = predict_held_out(threshold)
    splits = np.where(is_validation, "validation", "test")
    head = apply_threshold(fit_head(inputs, gaps, encoder.tasks, settings), threshold)
    return head, table.assign(estimate=estimates, scale=scales, split=splits)
