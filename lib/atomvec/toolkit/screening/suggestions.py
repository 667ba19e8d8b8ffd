"""Rank the elements for an open site with the shipped context model."""

import re
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from atomvec.chemistry.batch import parse_formulas
from atomvec.chemistry.elements import OPEN_SITE
from atomvec.chemistry.formula import FormulaError, format_formula, get_formula_text, parse_formula
from atomvec.toolkit.embeddings.context_inference import load_context_network
from atomvec.toolkit.stability.charges import check_charge_balance
from atomvec.toolkit.stability.known import is_known


def suggest(formula: Any, k: int = 10) -> pd.DataFrame:
    """Rank the elements that could fill the open site X, as in ``CsPbX3``.

    A high rank means that the composition resembles what databases hold, not that it is stable or
    can be made.

    Returns
    -------
    DataFrame
        The `k` most probable, with the columns element, probability, formula, known (the Materials
        Project or COD holds it) and charge_balance (see `check_charge_balance`).
    """
    if k < 1:
        raise ValueError(f"k must be at least 1, got {k}.")
    text, network = get_formula_text(formula).strip(), load_context_network()
    try:
        [probabilities] = network.predict_open_site([text])
    except FormulaError as error:
        raise FormulaError(error.problems[0]) from None
    indices = np.argsort(-probabilities, kind="stable")[: min(k, np.count_nonzero(probabilities))]
    elements = [network.symbols[index] for index in indices]
    counts = parse_formula(text, open_site=True)
    formulas = [_fill_open_site(text, counts, element) for element in elements]
    compounds = parse_formulas(formulas)
    return pd.DataFrame(
        {
            "element": elements,
            "probability": probabilities[indices],
            "formula": formulas,
            "known": is_known(compounds),
            "charge_balance": check_charge_balance(compounds),
        }
    )


def _fill_open_site(text: str, counts: dict[str, float], element: str) -> str:
    """Substitute `element` for X, in the spelling of `text` if that parses to the same counts."""
    filled_counts = {element if s == OPEN_SITE else s: count for s, count in counts.items()}
    filled_text = re.sub(f"{OPEN_SITE}(?!e)", element, text)
    with suppress(FormulaError):
        if parse_formula(filled_text) == filled_counts:
            return filled_text
    return format_formula(filled_counts)
