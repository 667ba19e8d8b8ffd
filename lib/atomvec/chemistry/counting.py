"""The grammar of symbols, counts and brackets."""

import re

from atomvec.chemistry import notation
from atomvec.chemistry.diagnosis import diagnose_token
from atomvec.chemistry.elements import ELEMENTS
from atomvec.chemistry.notation import NotationError, is_near

MAX_DEPTH = 20
SHARED_MULTIPLIER = "a multiplier may be shared by the elements in its bracket"
SYMBOLS = {symbol: symbol for symbol in ELEMENTS} | {"D": "H"}

Counts = dict[str, float]
Units = list[tuple[Counts, float]]
"""Elements, brackets or parts of a formula, each with its multiplier."""

_NONMETALS = frozenset("H C N O F P S Cl As Se Br Sb Te I".split())  # noqa: SIM905
_CLOSING = {"(": ")", "[": "]", "{": "}"}
_TOKEN = re.compile(rf"({notation.ELEMENT}|[)\]}}])({notation.NUMBER})?|(\S)")
# A symbol with a small nonzero count. Anything else gives an empty symbol.
_find_simple_units = re.compile(
    rf"([A-Z][a-z]?+)((?:[1-9][0-9]?+|0(?=\.0{{0,5}}+[1-9]))(?:\.[0-9]++(?!{notation.SOLVENT}))?+|)|(?s:.)"
).findall


def count_simple(text: str, symbol_of: dict = SYMBOLS) -> Counts:
    """Count the atoms quickly if `text` has only symbols and small counts. Else return none."""
    counts: Counts = {}
    for token, number in _find_simple_units(text):
        if not (symbol := symbol_of.get(token)):
            return {}
        counts[symbol] = counts.get(symbol, 0.0) + (float(number) if number else 1.0)
    return counts


def count_atoms(
    body: str, text: str, groups: bool = False, symbol_of: dict = SYMBOLS, literal: bool = True
) -> Counts:
    """Count the atoms in `body`, which is one part of the formula `text`."""
    units: Units = []
    stack: list[tuple[Units, str, int]] = []  # outer units, closing bracket and start index
    for match in _TOKEN.finditer(body):
        token, number, other = match.groups("")
        multiplier = notation.read_number(number)
        if token in symbol_of:
            units.append(({symbol_of[token]: 1.0}, multiplier))
        elif other in _CLOSING:
            if len(stack) == MAX_DEPTH:
                raise NotationError(f"its brackets nest more than {MAX_DEPTH} deep, the limit")
            stack.append((units, _CLOSING[other], match.end()))
            units = []
        elif token in _CLOSING.values():
            if not stack or stack[-1][1] != token:
                raise NotationError(f"the bracket {token} closes nothing. Pair the brackets")
            counts = sum_units(_resolve_multipliers(units, literal))
            if not counts:
                raise NotationError("a bracket holds no atoms. Fill it or remove it")
            total = sum(unit[1] for unit in units)
            units, _, start = stack.pop()
            name = body[start : match.start()]
            if is_percentages(counts, total, multiplier) and name != body[1:-1]:
                counts = {symbol: count / total for symbol, count in counts.items()}
                if not number:
                    raise NotationError(
                        "a bracket of percentages needs a multiplier, as in (Cu50Zr50)94Al6"
                    )
            if groups and not stack:
                name = name.replace(" ", "")
                counts = {symbol_of.get(name, name): 1.0}
            units.append((counts, multiplier))
        else:
            raise NotationError(diagnose_token(text, token or other))
    if stack:
        raise NotationError(f"a bracket is not closed. Add {stack[-1][1]}")
    return sum_units(_resolve_multipliers(units, literal))


def sum_units(units: Units) -> Counts:
    """Add up the counts of `units`, in the order written and without zeros."""
    total: Counts = {}
    for counts, multiplier in units:
        for symbol, count in counts.items():
            if count * multiplier:
                total[symbol] = total.get(symbol, 0.0) + count * multiplier
    return total


def is_percentages(counts: Counts, total: float, multiplier: float) -> bool:
    """Whether `counts`, written with the sum `total`, are percentages and not a molecule."""
    if len(counts) < 2 or not is_near(total, 100):
        return False
    return not (multiplier in range(1, 10) and ("H" in counts or "O" in counts))


def _resolve_multipliers(units: Units, literal: bool) -> Units:
    """Divide each alloy bracket's multiplier among its elements, if the multipliers total 100.

    In ``(CoCrFeNi)94Al6`` the four metals share 94, whereas in ``(GeTe)85(AgSbTe2)15`` the
    multipliers count formula units. Unless `literal`, refuse what may be either.
    """
    total = sum([multiplier for _, multiplier in units])
    if not (is_near(total, 100) or is_near(total, 1)):
        return units
    sizes = [sum(counts.values()) for counts, _ in units]
    compounds = [c for (c, _), size in zip(units, sizes, strict=True) if len(c) > 1 and size > 1.5]
    alloys = [counts for counts in compounds if _NONMETALS.isdisjoint(counts)]
    if not alloys or max(sizes) - min(sizes) < 0.01:  # both readings give one composition
        return units
    has_element = any(len(counts) == 1 for counts, _ in units)
    is_equiatomic = all(set(counts.values()) == {1} for counts in alloys)
    if is_near(total, 100) and alloys == compounds and (has_element or is_equiatomic):
        return [
            (c, n / size if c in alloys else n) for (c, n), size in zip(units, sizes, strict=True)
        ]
    if not literal and (is_near(total, 100) or (has_element and is_equiatomic)):
        shares = "".join(
            f"{s}{100 * n / sum(alloys[0].values()):.4g}" for s, n in alloys[0].items()
        )
        raise NotationError(
            f"{SHARED_MULTIPLIER}. If so, write ({shares}). "
            "To multiply each of them, pass `literal=True`"
        )
    return units
