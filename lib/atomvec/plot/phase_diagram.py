"""The phase diagram of a binary or ternary system."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
import textalloc
from matplotlib.axes import Axes
from matplotlib.patheffects import withStroke
from numpy.typing import NDArray
from scipy.spatial import ConvexHull

from atomvec.chemistry.batch import parse_formulas
from atomvec.chemistry.compositions import raise_row_errors
from atomvec.plot.style import ACCENT, MARK, resolve_axes

MAX_LABEL_COUNT = 10
_CORNERS = np.array([[0, 0], [1, 0], [0.5, 0.75**0.5]])
_SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")


def draw_phase_diagram(
    elements: Sequence[str], stable: Any, proposals: Any, ax: Axes | None = None
) -> Axes:
    """Draw the `stable` phases of two or three `elements`, their tie lines, and the `proposals`.

    Both frames have the columns formula and formation_energy, and `stable` includes the elements.
    The first ten proposals are labelled with their rank. Only a binary needs their energies.
    """
    if len(elements) not in (2, 3):
        raise ValueError(f"elements must be 2 or 3 symbols, got {len(elements)}.")
    ax = resolve_axes(ax, (8, 5.6 if len(elements) == 3 else 4.4))
    # Phases on the edges are labelled first, to take the space beside them.
    sizes = parse_formulas(stable["formula"], literal=True).sizes
    stable = pd.DataFrame(stable).iloc[sizes.argsort(stable=True)]
    phases, points = _locate(stable, elements), _locate(proposals, elements)
    energies = np.asarray(stable["formation_energy"], float)
    lines = phases[_find_tie_lines(np.column_stack([phases[:, : len(elements) - 1], energies]))]
    ax.plot(*lines.T, color=ACCENT, alpha=0.4, linewidth=0.9, zorder=1)
    ax.scatter(*phases.T, s=14, color="black", label="Stable phase (DFT)", zorder=3)
    ax.scatter(*points.T, s=40, facecolors="none", edgecolors=MARK, label="Proposal", zorder=2)
    names = [text.translate(_SUBSCRIPTS) for text in proposals["formula"]][:MAX_LABEL_COUNT]
    for rank, name in enumerate(names, 1):
        ax.plot([], linestyle="none", label=f"{rank}. {name}")
    if len(elements) == 3:
        ax.set(aspect="equal", xlim=(-0.12, 1.12), ylim=(-0.08, 0.93))
        ax.set_axis_off()
    else:
        ax.set(xlabel=f"Atomic fraction of {elements[1]}", ylabel="Formation energy (eV/atom)")
        ax.margins(0.1, 0.2)
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1), handletextpad=0.2)

    x, y = np.vstack([phases, points]).T
    labels = [text.translate(_SUBSCRIPTS) for text in stable["formula"]]
    ax.figure.draw_without_rendering()  # the layout fixes the sizes that textalloc measures
    textalloc.allocate(
        ax,
        x[: len(phases) + len(names)],
        y[: len(phases) + len(names)],
        labels + [str(rank + 1) for rank in range(len(names))],
        x_scatter=x,
        y_scatter=y,
        x_lines=list(lines[:, :, 0]),
        y_lines=list(lines[:, :, 1]),
        textsize=8.5,
        textcolor=["black"] * len(labels) + [MARK] * len(names),
        linecolor="#555555",
        linewidth=0.4,
        margin=0.006,
        min_distance=0.012,
        max_distance=0.4,
        nbr_candidates=1000,
        avoid_label_lines_overlap=True,
        path_effects=[withStroke(linewidth=2.5, foreground="white")],
    )
    return ax


def _locate(table: Any, elements: Sequence[str]) -> NDArray:
    """Return each row's position: in the triangle, or a binary's fraction and energy."""
    compounds = parse_formulas(table["formula"], literal=True)
    raise_row_errors(compounds.find_missing_symbols(elements, "the diagram has no corner for"))
    fractions = compounds.tabulate_fractions(elements)
    if len(elements) == 3:
        return fractions @ _CORNERS
    return np.column_stack([fractions[:, 1], table["formation_energy"]])


def _find_tie_lines(points: NDArray) -> NDArray:
    """Return the index pairs that the lower convex hull joins. The last column is the energy."""
    # A point above the centre gives the hull a volume even if only the elements are stable.
    hull = ConvexHull(np.vstack([points, [*points[:, :-1].mean(axis=0), 1]]))
    facets = np.sort(hull.simplices[hull.equations[:, -2] < -1e-9])
    return np.unique([pair for facet in facets for pair in combinations(facet, 2)], axis=0)
