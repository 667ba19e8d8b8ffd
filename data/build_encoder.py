"""Export the trained encoder, calibrate it and score it: the last step of ``make encoder``."""

from typing import Any

import numpy as np
import pandas as pd
from build_encoder_labels import TASKS, USUAL_CHARGES
from build_gap_head import Settings, build_gap_head
from build_tables import DATA_DIRECTORY
from encoder_scores import write_scores
from encoder_training import CACHE_DIRECTORY
from numpy.typing import NDArray

import atomvec as av
from atomvec.chemistry.elements import ELEMENTS
from atomvec.toolkit.archive import write_archive
from atomvec.toolkit.embeddings.context import compute_principal_vectors
from atomvec.toolkit.embeddings.encoder import Encoder
from atomvec.toolkit.stability.estimates import convert_outputs
from atomvec.toolkit.stability.hull import load_reference

OUTPUT_DIRECTORY = DATA_DIRECTORY / "vectors"
MIN_COMMON_COUNT = 500
"""An element in fewer training compositions is rare."""
CALIBRATED_TASKS = list(TASKS)[1:6]


def export_encoder(training: av.Compositions) -> Encoder:
    """Fold the standardisation into the output layers, and round to the 16 bits that ship."""
    weights, labels = (dict(np.load(CACHE_DIRECTORY / f"{n}.npz")) for n in ("weights", "labels"))
    means, deviations = labels["means"], labels["deviations"]
    weights["head_out.weight"] = weights["head_out.weight"] * deviations[:, None]
    weights["head_out.bias"] = weights["head_out.bias"] * deviations + means
    weights["scale_out.bias"] = weights["scale_out.bias"] + np.log(deviations)
    symbols = list(training.count_occurrences())
    is_trained, embedding = np.isin(ELEMENTS, symbols), weights["embedding"]
    weights["embedding"] = np.where(is_trained[:, None], embedding, embedding[is_trained].mean(0))
    index = np.unique(training.hash_compositions().astype(np.uint32))
    return Encoder(**Encoder(symbols, list(TASKS), weights, index, USUAL_CHARGES).get_state())


def compute_scores(encoder: Encoder, validation: pd.DataFrame) -> dict[str, NDArray]:
    """Each task's values of |error| / scale.

    The gap's are from non-metals only: the many metals, which any interval down to 0 holds,
    would otherwise hide its misses.
    """
    compounds = av.parse_formulas(validation["formula"], literal=True)
    mixtures = load_reference().decompose(compounds)
    outputs = convert_outputs(compounds, encoder.encode(compounds), mixtures)
    estimates, scales = (pd.DataFrame(columns, validation.index) for columns in outputs)
    targets = validation[list(TASKS)].replace({"band_gap": {0: np.nan}})
    scores = (estimates - targets).abs() / scales
    return {name: scores[name].dropna().to_numpy() for name in CALIBRATED_TASKS}


def calibrate_encoder(
    encoder: Encoder, table: pd.DataFrame, measured_gaps: pd.DataFrame
) -> dict[str, NDArray]:
    """The sorted scores of the validation rows, as 16-bit numbers."""
    # The rows that only the OQMD has are hypothetical alloys, whose volumes are easy.
    is_used = table["split"].str.startswith("validation") & table["source"].notna()
    scores = compute_scores(encoder, table[is_used])
    # WBM's volumes are easy too: with them, the intervals would hold too few of MP's.
    mp_scores = compute_scores(encoder, table[is_used & (table["source"] == "MP")])
    scores["volume_per_atom"] = mp_scores["volume_per_atom"]
    rows = measured_gaps.query("split == 'validation' and target > 0")
    errors = (rows["estimate"] - rows["target"]).abs()
    scores["measured_band_gap"] = (errors / rows["scale"].clip(lower=1e-3)).to_numpy()
    return {name: np.sort(array).clip(max=1e4).astype(np.float16) for name, array in scores.items()}


def write_files(table: pd.DataFrame) -> None:
    training = av.parse_formulas(table.query("split == 'train'")["formula"], literal=True)
    encoder, counts = export_encoder(training), training.count_occurrences()
    write_archive(OUTPUT_DIRECTORY / "encoder.npz", "encoder", encoder.get_state())
    gap_head, measured_gaps = build_gap_head(encoder, Settings())
    calibration: dict[str, Any] = {
        "rare_symbols": [symbol for symbol, count in counts.items() if count < MIN_COMMON_COUNT],
        "scores": calibrate_encoder(encoder, table, measured_gaps),
        "gap_head": gap_head,
    }
    write_archive(OUTPUT_DIRECTORY / "encoder-calibration.npz", "encoder calibration", calibration)
    common = [symbol for symbol in encoder.symbols if symbol not in calibration["rare_symbols"]]
    embedding = av.AtomVectors(ELEMENTS, encoder.weights["embedding"]).get_rows(common)
    compute_principal_vectors(common, embedding, 20).save(OUTPUT_DIRECTORY / "encoder.csv")
    write_scores(table, measured_gaps, calibration["scores"]["measured_band_gap"])


if __name__ == "__main__":
    write_files(pd.read_csv(CACHE_DIRECTORY / "labels.csv", keep_default_na=False, na_values=[""]))
