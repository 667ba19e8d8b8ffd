"""Estimates from the pretrained encoder and the reference hull, with no training data."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from atomvec.chemistry.compositions import Compositions, raise_row_errors
from atomvec.chemistry.elements import ELEMENTS
from atomvec.chemistry.masses import ATOMIC_MASSES
from atomvec.toolkit.archive import load_embedded
from atomvec.toolkit.embeddings.encoder import Encoding, load_encoder
from atomvec.toolkit.embeddings.layers import Weights, apply_linear
from atomvec.toolkit.intervals import compute_conformal_factor
from atomvec.toolkit.stability.analogs import compute_analog_columns
from atomvec.toolkit.stability.charges import check_charge_balance
from atomvec.toolkit.stability.hull import Mixtures, build_frame, format_mixtures, load_reference

PROPERTIES = {
    "formation_energy": "eV/atom",
    "decomposition_energy": "eV/atom",
    "hull_energy": "eV/atom",
    "band_gap": "eV",
    "measured_band_gap": "eV",
    "bulk_modulus": "GPa",
    "shear_modulus": "GPa",
    "volume_per_atom": "Å³",
    "density": "g/cm³",
}
"""Each property's unit."""
MAX_USUAL_SIZE = 6
"""Under 0.1% of the training compositions have more elements than this."""
GAP_LENGTH_SCALE = 256
_MASSES = 1.66053907 * np.array(list(ATOMIC_MASSES.values()))  # in 1e-24 g
_SIGNED = ("formation_energy", "decomposition_energy")
_DILUTE_SHARE = 0.1
_OXIDANTS = [ELEMENTS.index(symbol) for symbol in ("O", "F", "Cl")]
_BLOCK_ROWS = 96
_load_calibration = partial(load_embedded, "vectors/encoder-calibration.npz", "encoder calibration")


def is_in_training_set(compounds: Compositions) -> NDArray:
    """Whether the encoder was trained on each composition, for any property."""
    return load_encoder().was_trained_on(compounds.hash_compositions())


def find_unsupported_rows(compounds: Compositions) -> dict[int, str]:
    """Map each row with an element that the encoder was not trained on to a message."""
    return compounds.find_missing_symbols(load_encoder().symbols, "the encoder was not trained on")


def convert_outputs(
    compounds: Compositions, encoding: Encoding, mixtures: Mixtures | None
) -> tuple[dict[str, NDArray], dict[str, NDArray]]:
    """The estimates by task, and the scales of their errors. The energies need `mixtures`."""
    tasks = load_encoder().tasks
    estimates, scales = (dict(zip(tasks, array.T, strict=True)) for array in encoding[:2])
    # The network is too sure of a zero gap, and too unsure of a wide one.
    estimates["band_gap"] = estimates["band_gap"].clip(min=0)
    scales["band_gap"] = np.sqrt(scales["band_gap"])
    if mixtures:
        # The mean of two routes beats both. But a doped compound's distance must fall to zero
        # with its dopant, where the direct route tends to the host's own distance.
        host_shares = np.maximum.reduceat(mixtures.shares, compounds.offsets[:-1])
        weights = ((1 - host_shares) / _DILUTE_SHARE).clip(0, 1)
        indirect = estimates["formation_energy"] - mixtures.energies
        difference = estimates["decomposition_energy"] - indirect
        distances = weights * (indirect + weights * difference / 2)
        # The labels put most compounds with a large excess of oxidant far below the hull.
        excess = np.bincount(compounds.rows, mixtures.shares * np.isin(mixtures.phases, _OXIDANTS))
        highest_charges = compounds.fractions * load_encoder().usual_charges[compounds.codes, 1]
        is_excess = (excess > 0.2) & (np.bincount(compounds.rows, highest_charges) < -1e-6)
        estimates["decomposition_energy"] = np.where(is_excess, distances.clip(min=0), distances)
        scales["decomposition_energy"] = np.sqrt(weights) * scales["decomposition_energy"]
    return estimates, scales


def build_gap_inputs(compounds: Compositions, encoding: Encoding) -> NDArray:
    """The encoder's estimates, as they are and clipped at 0, its vector and the fractions."""
    (estimates, _, pooled), fractions = encoding, compounds.tabulate_fractions()
    return np.hstack([estimates, estimates.clip(min=0), pooled, fractions], dtype=np.float32)


def compute_gap_kernel(points: NDArray, centers: NDArray) -> NDArray:
    """1 / (1 + distance / GAP_LENGTH_SCALE), between rows of small whole numbers.

    Their products are exact in float32, so a row's result does not depend on its batch.
    """
    kernel = -2 * points @ centers.T
    kernel += np.vecdot(centers, centers)
    kernel += np.vecdot(points, points)[:, None]
    np.sqrt(kernel, kernel)
    kernel += GAP_LENGTH_SCALE
    return np.divide(GAP_LENGTH_SCALE, kernel, kernel)


def predict_measured_gap(weights: Weights, inputs: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    """The gap, which is 0 for a predicted metal; its error's scale; and the gap as a non-metal."""
    points = apply_linear(weights, "projection", inputs).round()
    outputs = apply_linear(weights, "linear", inputs)
    for start in range(0, len(points), _BLOCK_ROWS):
        kernel = compute_gap_kernel(points[start : start + _BLOCK_ROWS], weights["centers"])
        outputs[start : start + _BLOCK_ROWS, :2] += np.matvec(weights["coefficients"], kernel)
    gaps, margins = outputs[:, 0].clip(min=0), outputs[:, 1:].max(axis=1)
    # A metal has two negative margins, and the scale falls to 0 as that becomes certain.
    return gaps * (margins > 0), np.sqrt(2 + gaps) * (1 + 4 * margins).clip(0, 1), gaps


def _bound_measured_gap(compounds: Compositions, encoding: Encoding, factor: float) -> NDArray:
    """Rows of estimates and bounds, which span both classes where the labels are unreliable."""
    inputs = build_gap_inputs(compounds, encoding)
    gaps, scales, nonmetal_gaps = predict_measured_gap(_load_calibration()["gap_head"], inputs)
    # The labels give a gap to some metals, such as LaB6, and none to many salts, as DFT does.
    is_dft_metal = encoding.estimates[:, load_encoder().tasks.index("band_gap")] < 0.05
    is_salt = check_charge_balance(compounds) == "balanced"
    lower, upper = gaps - factor * scales, gaps + factor * scales
    nonmetal_upper = nonmetal_gaps + factor * np.sqrt(2 + nonmetal_gaps)
    return np.array(
        [gaps, np.where(is_dft_metal, 0, lower), np.where(is_salt, nonmetal_upper, upper)], float
    )


def compute_estimates(
    compounds: Compositions,
    properties: Iterable[str] | None = None,
    coverage: float | None = None,
    use_database: bool = True,
    mixtures: Mixtures | None = None,
) -> dict[str, NDArray]:
    """A column for each property and, if `coverage` is given, two for its interval.

    `mixtures` is the compounds' decomposition, if the caller has it already.
    """
    names = [properties] if isinstance(properties, str) else list(properties or PROPERTIES)
    if unknown := [name for name in names if name not in PROPERTIES]:
        raise ValueError(f"properties must be among {', '.join(PROPERTIES)}, got {unknown[0]!r}.")
    raise_row_errors(find_unsupported_rows(compounds))
    encoding = load_encoder().encode(compounds)
    if any(name.endswith("energy") for name in names):
        mixtures = mixtures or load_reference().decompose(compounds)
        competing, listed = mixtures.energies, mixtures.listed_energies
    estimates, scales = convert_outputs(compounds, encoding, mixtures)

    def compute_factor(task: str) -> float:
        scores = _load_calibration()["scores"][task]
        return 0.0 if coverage is None else compute_conformal_factor(scores, coverage)

    def add_bounds(task: str) -> NDArray:
        """Rows of estimates, lower bounds and upper bounds, on the network's scale."""
        return estimates[task] + np.outer([0, -1, 1], scales[task]) * compute_factor(task)

    columns: dict[str, NDArray] = {}
    for name in names:
        if name.endswith("energy"):
            values = competing + add_bounds("decomposition_energy")
            values = np.where(np.isfinite(listed) & use_database, listed, values)
            if name != "formation_energy":
                values = (values - competing).round(9) + 0  # exactly +0 on a tie line
        elif name == "band_gap":
            values = add_bounds(name)
        elif name == "measured_band_gap":
            values = _bound_measured_gap(compounds, encoding, compute_factor(name))
        elif name == "density":
            masses = np.bincount(compounds.rows, compounds.fractions * _MASSES[compounds.codes])
            values = masses / 10 ** add_bounds("volume_per_atom")[[0, 2, 1]].clip(-3, 4)
        else:
            values = 10 ** add_bounds(name).clip(-3, 4)
        values = values if name in _SIGNED else values.clip(min=0)
        suffixes = [""] if coverage is None else ["", "_lower", "_upper"]
        columns |= {name + suffix: values[index] for index, suffix in enumerate(suffixes)}
    return columns


def describe_novelty(compounds: Compositions) -> list[str]:
    """How each composition differs from the encoder's training data, or "" if it does not."""
    notes: list[list[str]] = [[] for _ in range(len(compounds))]
    is_rare = compounds.get_symbol_indices(_load_calibration()["rare_symbols"]) >= 0
    for row, code in zip(compounds.rows[is_rare], compounds.codes[is_rare], strict=True):
        notes[row].append(f"rare element {compounds.symbols[code]}")
    for row in compounds.rows[compounds.codes == ELEMENTS.index("Yb")]:
        notes[row].append("the reference's Yb is divalent")
    for row in np.flatnonzero(compounds.sizes > MAX_USUAL_SIZE):
        notes[row].append(f"more than {MAX_USUAL_SIZE} elements")
    return ["; ".join(note) for note in notes]


def compute_estimate_columns(
    compounds: Compositions,
    properties: Iterable[str] | None = None,
    coverage: float = 0.9,
    use_database: bool = True,
) -> dict[str, Any]:
    """The columns of `estimate_properties` after the formula, without the import of pandas."""
    with ThreadPoolExecutor(1) as executor:
        analogs = executor.submit(compute_analog_columns, compounds)
        mixtures = load_reference().decompose(compounds)
        columns = compute_estimates(compounds, properties, coverage, use_database, mixtures)
    is_listed = np.isfinite(mixtures.listed_energies) & use_database
    return {
        **columns,
        "source": np.where(is_listed, "database", "estimate"),
        "competing_phases": format_mixtures(compounds, mixtures),
        **analogs.result(),
        "is_in_training_set": is_in_training_set(compounds),
        "outside_training": describe_novelty(compounds),
    }


def estimate_properties(
    formulas: Any,
    properties: Iterable[str] | None = None,
    coverage: float = 0.9,
    use_database: bool = True,
) -> Any:
    """Estimate each composition's stability and properties, with the evidence for them.

    All but measured_band_gap estimate what density functional theory (DFT) gives for the lowest
    structure that a database has tried. DFT's own band gaps are usually too small.

    Parameters
    ----------
    formulas : str, list, Series or one-column frame
    properties : list of str, optional
        Some of formation_energy, decomposition_energy and hull_energy (eV/atom), band_gap and
        measured_band_gap (eV), bulk_modulus and shear_modulus (GPa), volume_per_atom (Å³) and
        density (g/cm³). By default all. The decomposition energy is the formation energy minus
        that of the competing phases, and the hull energy is that, clipped at zero.
    coverage : float
        The share of held-out compounds whose value lies in the interval. For the gaps, it is
        the share of non-metals.
    use_database : bool
        Give the reference's own three energies for a composition that it holds.

    Returns
    -------
    DataFrame
        The columns are formula; NAME, NAME_lower and NAME_upper for each property; source, which
        says whether the energies are an "estimate" or from the "database"; competing_phases; the
        columns of `find_analogs`; is_in_training_set; and outside_training, which names a rare
        element, too many elements, or Yb.

    Examples
    --------
    >>> estimate_properties("Si")[["hull_energy", "source"]].values.tolist()
    [[0.0, 'database']]
    """
    compute_columns = partial(
        compute_estimate_columns,
        properties=properties,
        coverage=coverage,
        use_database=use_database,
    )
    return build_frame(formulas, compute_columns).astype({"space_group": "Int64"})
