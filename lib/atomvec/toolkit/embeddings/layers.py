"""Torch's layers in numpy. `weights` is a module's state dictionary, and `name` a layer in it."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

type Weights = Mapping[str, NDArray]


def apply_linear(weights: Weights, name: str, x: NDArray) -> NDArray:
    """A matrix product would round a row differently at each index, and `np.vecmat` does not."""
    output = np.vecmat(x, weights[f"{name}.weight"].T)
    output += weights[f"{name}.bias"]
    return output


def apply_layer_norm(weights: Weights, name: str, x: NDArray) -> NDArray:
    output = x - x.mean(axis=-1, keepdims=True)
    output /= np.sqrt(np.vecdot(output, output) / x.shape[-1] + 1e-5)[..., None]
    output *= weights[f"{name}.weight"]
    output += weights[f"{name}.bias"]
    return output


def apply_gate(values: NDArray, gates: NDArray) -> NDArray:
    """`values` times the logistic function of `gates`. With one array for both, this is SiLU."""
    with np.errstate(over="ignore"):
        denominators = np.exp(-gates)
    denominators += 1
    return np.divide(values, denominators, out=denominators)
