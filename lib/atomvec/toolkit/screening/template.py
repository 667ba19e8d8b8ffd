"""Templates such as ``La{1-x}{A}{x}MnO3``: what their braces range over, and the filled text."""

import ast
import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from atomvec.chemistry.batch import parse_formulas
from atomvec.chemistry.compositions import Compositions
from atomvec.chemistry.counting import SHARED_MULTIPLIER
from atomvec.chemistry.elements import ACTINOIDS, ELEMENTS, LANTHANOIDS, MAIN_GROUP, POSITION
from atomvec.chemistry.formula import FormulaError, format_formula, parse_formula
from atomvec.chemistry.notation import ELEMENT, expand_organic_cations
from atomvec.toolkit.stability.charges import NONMETALS

MAX_TEMPLATE_LENGTH = 200
MAX_SWEEP_POINTS = 2_000_000
AMOUNT_DECIMALS = 10

_OPERATORS = {ast.Add: np.add, ast.Sub: np.subtract, ast.Mult: np.multiply, ast.Div: np.divide}
_SLOT = re.compile(r"\{ *([^{}]*?) *\}")
_IMPLICIT_PRODUCT = re.compile(r"\b([0-9.]+) *(?=[^\W\d]|\()")
_BRACKET_CONTENT = r"(?:[^()\n]|\([^()\n]*\))*"
# A term of amount 0, an empty bracket, or a lone symbol's bracket, as in (V), an oxidation state.
_EMPTY_TERM = re.compile(
    rf"(?:{ELEMENT}|\({_BRACKET_CONTENT}\))0(?![0-9.])|\(\)[0-9.]*|\(({ELEMENT})\)"
)
# A count of 1, or a bracket that has no multiplier or holds one symbol.
_REDUNDANT_TEXT = re.compile(
    rf"(?<=[A-Za-z)])1(?![0-9./])|\(({ELEMENT}(?=\))|[^()\n]*(?=\)(?![0-9.])))\)"
)
# Commas or spaces separate the items, except the spaces of a literal spelling such as S1 C1 N1.
_ITEM = re.compile(r"(?:[A-Z][a-z]?[0-9]+ )*[^,\s]+")
# Radioactive elements and noble gases would otherwise lead many rankings.
_ALL = [s for s in ELEMENTS[:83] if s not in ("Tc", "Pm") and POSITION[s][1] != 18]
_METALS = [symbol for symbol in _ALL if symbol not in NONMETALS]
FAMILIES = {
    "all": _ALL,
    "metals": _METALS,
    "nonmetals": [symbol for symbol in _ALL if symbol in NONMETALS],
    "main_group": [symbol for symbol in _ALL if symbol in MAIN_GROUP],
    "alkali": [symbol for symbol in _METALS if POSITION[symbol][1] == 1],
    "alkaline_earth": [symbol for symbol in _METALS if POSITION[symbol][1] == 2],
    "transition_metals": [s for s in _ALL if 3 <= POSITION[s][1] <= 12 and s not in LANTHANOIDS],
    "post_transition_metals": [symbol for symbol in _METALS if POSITION[symbol][1] > 12],
    "lanthanoids": [symbol for symbol in _ALL if symbol in LANTHANOIDS],
    "rare_earth": [symbol for symbol in _ALL if POSITION[symbol][1] == 3],
    "actinoids": list(ACTINOIDS[:6]),
    "metalloids": ["B", "Si", "Ge", "As", "Sb", "Te"],
    "pnictogens": [symbol for symbol in _ALL if POSITION[symbol][1] == 15],
    "chalcogens": [symbol for symbol in _ALL if POSITION[symbol][1] == 16],
    "halogens": [symbol for symbol in _ALL if POSITION[symbol][1] == 17],
}


def resolve_choices(items: str | Iterable[str], parameter: str, literal: bool = False) -> list[str]:
    """Expand the families in `items`, and return the distinct elements and groups in order."""
    choices = []
    text = items if isinstance(items, str) else ",".join(map(str, items))
    for item in _ITEM.findall(text):
        if family := FAMILIES.get(item.lower().replace("-", "_")):
            choices += family
            continue
        item = expand_organic_cations(item).strip("()") if item in ("MA", "FA") else item
        try:
            counts = parse_formula(item, literal=literal)
        except FormulaError as error:
            hint = f"Give elements, groups such as PO4, or families: {', '.join(FAMILIES)}."
            raise ValueError(f"{parameter}: {error}\n{hint}") from None
        is_plain_group = len(counts) > 1 and item.isascii() and item.isalnum()
        choices.append(item if is_plain_group else format_formula(counts))
    return list(dict.fromkeys(choices))


def _build_sweep_values(name: str, sweep: Sequence, max_count: int) -> NDArray:
    """Return the values of a tuple (start, stop, step), or those that any other sequence lists."""
    try:
        values = np.array(list(sweep), float).ravel()
    except TypeError, ValueError:
        values = np.empty(0)
    start, stop, step = values if len(values) == 3 else [np.nan] * 3
    is_range = step > 0 and (start == stop or start + step <= stop + 1e-9)
    is_ambiguous = is_range and not np.all(np.diff(values) > 0)
    is_valid = is_range if isinstance(sweep, tuple) else len(values) and not is_ambiguous
    if not (is_valid and np.isfinite(values).all()):
        raise ValueError(
            f"In `sweeps`, {name} must be a range (start, stop, step) with 0 < step <= stop - "
            f"start, or a list of values in ascending order, got {sweep!r}. On the command line, "
            f"write {name}=0:0.5:0.05 or {name}=0.01,0.02,0.05."
        )
    if (len(values) if not isinstance(sweep, tuple) else (stop - start) / step + 1) > max_count:
        raise ValueError(f"The sweeps have over {MAX_SWEEP_POINTS:,} points, the limit.")
    if isinstance(sweep, tuple):
        values = np.append(np.arange(start, stop - step * 1e-6, step), stop)
    return values.round(AMOUNT_DECIMALS)


def build_sweep_grid(sweeps: Mapping[str, Sequence]) -> dict[str, NDArray]:
    """Return each variable's value at every point of the product of the sweeps."""
    axes: list[NDArray] = []
    for name, sweep in sweeps.items():
        axes.append(_build_sweep_values(name, sweep, MAX_SWEEP_POINTS // prod(map(len, axes))))
    grids = np.meshgrid(*axes, indexing="ij")
    return {name: grid.ravel() for name, grid in zip(sweeps, grids, strict=True)}


class Template:
    """Fixed text around braces, which hold sites and amounts. The formula parser reads the rest.

    Attributes
    ----------
    fixed_symbols : list of str
    amounts : dict
        For each expression in braces, its value at every sweep point.
    used_names : set of str
        The sites and variables that the braces name.
    """

    def __init__(self, text: str, sites: Collection[str], variables: Mapping[str, NDArray]) -> None:
        if len(text) > MAX_TEMPLATE_LENGTH:
            raise ValueError(f"The template is longer than {MAX_TEMPLATE_LENGTH} characters.")
        self.text, self._point_count = text, max(map(len, variables.values()), default=1)
        text = unicodedata.normalize("NFKC", text).translate(str.maketrans("−[]", "-()"))
        pieces = _SLOT.split(text)
        self._fixed = [expand_organic_cations("".join(piece.split())) for piece in pieces[::2]]
        self._slots = pieces[1::2]
        self.fixed_symbols = re.findall(ELEMENT, " ".join(self._fixed))
        self.used_names = set(self._slots) & set(sites)
        self.amounts = {
            slot: self._evaluate_amount(slot, variables)
            for slot in self._slots
            if slot not in sites
        }
        outline = _SLOT.sub(lambda match: "{}" if match[1] in self.amounts else "X", text)
        if re.search(r"[0-9}] *\{\}|\{\} *[0-9]", outline):
            raise self.format_error("an amount must follow an element, a site or a bracket.")
        if unused_sites := [name for name in sites if name not in self.used_names]:
            raise self.format_error(f"it does not contain {{{unused_sites[0]}}}.")

    def format_error(self, reason: str) -> ValueError:
        return ValueError(f"Cannot read the template {self.text}: {reason}")

    def raise_first_error(self, errors: Mapping[int, str]) -> None:
        if errors:
            raise self.format_error(errors[min(errors)])

    def fill(self, labels: list[str], choices: Mapping[str, NDArray], points: NDArray) -> list[str]:
        """Substitute each site's `choices`, which index `labels`, and the amounts at `points`."""
        texts = np.full(len(points), self._fixed[0], object)
        labels = [text if text in ELEMENTS else f"({text.replace(' ', '')})" for text in labels]
        for slot, fixed in zip(self._slots, self._fixed[1:], strict=True):
            if slot in self.amounts:
                values, indices = np.unique(self.amounts[slot][points], return_inverse=True)
                pieces = [np.format_float_positional(value + 0.0, trim="-") for value in values]
            else:
                pieces, indices = labels, choices[slot]
            texts += np.array([piece + fixed for piece in pieces], object)[indices]
        # An explicit 1 keeps a group from reading as a solvate, as it would in Cu1.5(H2O).
        text = re.sub(r"\)$", ")1", "\n".join(texts), flags=re.MULTILINE)
        return _remove_matches(_EMPTY_TERM, text) if re.search("[0(]", text) else text.split("\n")

    def parse(self, filled: list[str], literal: bool) -> Compositions:
        """Parse the `filled` texts, and spell each as a chemist would, or else with every count."""
        compounds = parse_formulas(filled, literal=True, keep_invalid=True)
        self.raise_first_error(compounds.problems)
        texts = np.array(_remove_matches(_REDUNDANT_TEXT, "\n".join(filled)), object)
        parsed = parse_formulas(texts, keep_invalid=True)
        if not literal:  # a generated formula holds no typing error, but it may be ambiguous
            problems = parsed.problems.items()
            self.raise_first_error(
                {row: text for row, text in problems if SHARED_MULTIPLIER in text}
            )
        atom_counts = [np.bincount(c.rows, c.counts, len(texts)) for c in (parsed, compounds)]
        for row in np.flatnonzero(~np.isclose(atom_counts[0], atom_counts[1])):
            counts = parse_formula(filled[row], literal=True)
            texts[row] = format_formula({s: round(n, AMOUNT_DECIMALS) for s, n in counts.items()})
        return replace(compounds, texts=texts)

    def find_valid_points(self) -> NDArray:
        """Return the sweep points at which no amount is negative, and some atoms are left."""
        lowest = np.min([np.ones(self._point_count), *self.amounts.values()], axis=0)
        points = np.flatnonzero(lowest == 0)
        texts = self.fill(["H"], dict.fromkeys(self._slots, points * 0), points)
        lowest[points] = [bool(text) for text in texts[: len(points)]]
        return np.flatnonzero(lowest > 0)

    def _evaluate_amount(self, text: str, variables: Mapping[str, NDArray]) -> NDArray:
        """Return the value of an arithmetic expression at each sweep point."""
        names = set()

        def evaluate_node(node: ast.AST) -> Any:
            match node:
                case ast.Constant(int() | float() as value) if value < 1e9:
                    return float(value)
                case ast.Name(name) if name in variables:
                    names.add(name)
                    return variables[name]
                case ast.Name(name) if name[0].isupper():
                    raise self.format_error(f"site {name} has no elements. List them in `sites`.")
                case ast.Name(name):
                    raise self.format_error(f"{name} has no values. Give them in `sweeps`.")
                case ast.UnaryOp(ast.USub(), operand):
                    return -evaluate_node(operand)
                case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
                    return _OPERATORS[type(operator)](evaluate_node(left), evaluate_node(right))
            raise SyntaxError

        try:
            tree = ast.parse(_IMPLICIT_PRODUCT.sub(r"\1*", text), mode="eval")
            with np.errstate(all="raise"):
                amounts = np.round(evaluate_node(tree.body), AMOUNT_DECIMALS)
        except SyntaxError, FloatingPointError:
            reason = "braces must hold a site's name or a finite amount, as in {1-x}."
            raise self.format_error(reason) from None
        # With several variables, as in {1-x-y}, the points with a negative amount are omitted.
        if len(names) < 2 and np.min(amounts) < 0:
            raise self.format_error(f"{text} is negative ({np.min(amounts):g}). Narrow the sweep.")
        self.used_names |= names
        return np.broadcast_to(amounts, self._point_count)


def _remove_matches(pattern: re.Pattern[str], text: str) -> list[str]:
    """Replace each match by its first group, if any, until none is left, and return the lines."""
    match_count = 1
    while match_count:
        text, match_count = pattern.subn(r"\1", text)
    return text.split("\n")
