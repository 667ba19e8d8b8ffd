# ---
# jupyter:
#   jupytext:
#     default_lexer: ipython3
#     formats: py:percent,md:myst
#     notebook_metadata_filter: -jupytext.text_representation.jupytext_version
#     text_representation:
#       extension: .py
#       format_name: percent
#       format_version: '1.3'
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Atoms and environments
#
# How can formulas say that two elements are alike? They can if the two take each other's place:
# Bi₂S₃ and Bi₂Se₃ both exist, so S and Se have something in common. This chapter turns that idea
# into a matrix, first by hand and then for the whole corpus (the paper's Fig. 1).

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns

import atomvec as av
from atomvec import paper, plot

plot.use_style()

# %%
TOY = ["Bi2Se3", "Bi2S3", "Sb2O3", "Bi2Te3", "Sb2Se3", "Sb2Te3", "In2Se3"]
CORPUS = "mp-2021"

# %% [markdown]
# ## Seven compounds by hand
#
# Pick one element of a compound as the *target*. Its *environment* is its own count, in brackets,
# and then the rest of the formula. Bi₂Se₃ gives two pairs: Bi in `(2)Se3`, and Se in `(3)Bi2`.
#
# The paper's example has seven compounds, of which its text names the first three above. We chose
# the other four. The matrix $X$ counts the pairs: $X_{ij}$ is how often atom $i$ occurs in
# environment $j$.

# %% mystnb={"figure": {"caption": "Fig. 1. Each compound gives one pair for each of its elements (left), and the pairs are counted in the atom-environment matrix (right)."}, "image": {"alt": "A list of seven compounds with their atom-environment pairs, beside a grid of atoms against environments with ones in it."}}
pairs = paper.list_pairs(TOY)
toy_matrix = pd.crosstab(pairs["atom"], pairs["environment"])
toy_matrix = toy_matrix.loc[toy_matrix.idxmax(axis=1).sort_values().index]
descriptions = (
    (pairs["atom"] + " in " + pairs["environment"])
    .groupby(pairs["formula"])
    .agg(",  ".join)
)

_, (left, right) = plt.subplots(1, 2, figsize=(7.6, 3.3), width_ratios=(1, 1.1))
for row, formula in enumerate(TOY):
    left.text(0, row, formula, weight="bold", va="center")
    left.text(0.21, row, f"→  {descriptions[formula]}", va="center")
left.set(ylim=(len(TOY) - 0.5, -0.5), title="Compounds and their pairs")
left.set_axis_off()
sns.heatmap(
    toy_matrix,
    annot=True,
    cmap="Blues",
    vmax=1.4,
    cbar=False,
    linewidths=1,
    ax=right,
)
right.set(xlabel="Environment", ylabel="Atom", title="The matrix X")
right.tick_params(axis="y", rotation=0)
plt.show()

# %% [markdown]
# Similar rows mean similar atoms: Se and Te share two environments. S and O share none, yet each
# shares one with Se. The [next chapter](model-free.md) turns such indirect links into similarity.
#
# Two things that the paper leaves open are settled here. The order of the symbols does not matter,
# and neither does the size of the cell, because both are accidents of how a formula was written.
# Atomic fractions are compared to about one part in a million.

# %%
paper.list_pairs(["Fe2O3", "O6Fe4", "FeO1.5"])

# %% [markdown]
# ## The real matrix
#
# Now the same counting on the whole corpus. Rare symbols get no row, but they stay in the
# environments of other symbols.

# %%
corpora = paper.load_corpora(CORPUS)
formulas = corpora[CORPUS]
compounds = formulas.take(paper.mask_by_size(formulas, 2, 4))
symbols = paper.find_common_symbols(compounds, min_frequency=0.01)
matrix = paper.count_pairs(compounds, symbols)
symbol_counts = (matrix > 0).sum(axis=0)

# %% tags=["remove-input"]
paper.show_markdown(f"""
    That gives {matrix.sum():,.0f} pairs, in a matrix of {matrix.shape[0]}
    symbols by {matrix.shape[1]:,} environments. Only
    {matrix.nnz / np.prod(matrix.shape):.1%} of its cells are not zero, and
    {np.mean(symbol_counts == 1):.0%} of the environments are filled by only one
    symbol. Those say nothing about which atoms are alike: the signal is in the
    rest.
""")

# %% mystnb={"figure": {"caption": "Most environments are filled by one symbol, and a few by dozens."}, "image": {"alt": "Histogram on a logarithmic scale that falls steeply with the number of symbols sharing an environment."}}
_, ax = plt.subplots(figsize=(6.4, 2.8))
ax.hist(symbol_counts, np.arange(0.5, symbol_counts.max() + 1), log=True)
ax.set(xlabel="Symbols that fill the environment", ylabel="Environments")
plt.show()


# %% [markdown]
# ## Is it the paper's matrix?
#
# The paper's snapshot of the Materials Project was not published. The closest that we could find is
# from May 2018, and is one of the [downloads](reference/installation.md). For this claim it is the
# one that counts, as the database has grown since. A build without it quotes the last full build.


# %% tags=["hide-input"]
def judge_corpus(corpus):
    model = av.Atom2Vec().fit(corpus)
    kept_fraction = model.n_compounds_ / len(corpus)
    sizes = (
        len(corpus),
        kept_fraction,
        len(model.spectrum_),
        model.n_environments_,
    )
    is_close = np.isclose(sizes, [60_000, 0.9, 85, 54_032], rtol=0.1)
    template = "{:,} compounds, {:.0%} kept, {} symbols, {:,} environments"
    return {"corpus": (paper.judge_claim(*is_close), template.format(*sizes))}


claim = "About 60,000 compounds, 90% kept, 85 symbols, 54,032 environments"
conditions = "Holds if all four are within 10%, and in part if some are"
findings = {name: judge_corpus(corpus) for name, corpus in corpora.items()}
paper.report_verdicts({"corpus": (claim, conditions)}, findings, "environments")

# %% tags=["remove-cell"]
paper.record_results(
    n_pairs=int(matrix.sum()),
    n_rows=matrix.shape[0],
    n_environments=matrix.shape[1],
)

# %% [markdown]
# ## Caveats
#
# An environment knows nothing of structure, so rutile and anatase give the same pairs. Environments
# are also either equal or unrelated: `(2)Se3` is no closer to `(2)Te3` than to anything else.

# %% [markdown]
# ## Exercises
#
# **1.** Add `"Bi2O3"` to `TOY`. With which atoms does O now share environments?

# %% tags=["solution"]
overlaps = {}
for label, corpus in (("Before", TOY), ("After", [*TOY, "Bi2O3"])):
    listed = paper.list_pairs(corpus)
    counts = pd.crosstab(listed["atom"], listed["environment"])
    overlaps[label] = (counts @ counts.loc["O"]).drop("O")
before, after = (
    ", ".join(shared.index[shared > 0]) for shared in overlaps.values()
)
paper.show_markdown(f"""
    O now fills `(3)Bi2` too, and shares an environment with {after}. Before, it
    shared one with {before}. The table counts the shared environments.
""")
pd.DataFrame(overlaps).T

# %% [markdown]
# **2.** Add `"Bi4Se6"`. Predict the change in the matrix before you run it.

# %% tags=["solution"]
listed = paper.list_pairs([*TOY, "Bi4Se6"])
paper.show_markdown(
    "It reduces to Bi₂Se₃, so it adds no column. These pairs now occur twice:"
)
listed.value_counts(["atom", "environment"]).to_frame().query("count > 1")
