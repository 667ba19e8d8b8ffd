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
# # Model-free vectors
#
# Each atom's row of the [matrix](environments.md) has over a hundred thousand numbers, nearly all
# zero. How do we get from there to twenty? The paper's main method takes two steps, and assumes no
# model of how atoms combine.

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import atomvec as av
from atomvec import paper, plot

plot.use_style()

# %%
D = 20
P = 2
CORPUS = "mp-2021"
TOY = ["Bi2Se3", "Bi2S3", "Sb2O3", "Bi2Te3", "Sb2Se3", "Sb2Te3", "In2Se3"]

# %% [markdown]
# ## Step 1: normalise the rows
#
# Oxygen is in far more compounds than any other element, and would dominate. So each row is scaled:
#
# $$\mathcal{X}_{ij} = X_{ij} \Big/ \Big(\sum_j X_{ij}^p\Big)^{1/p}.$$
#
# With the paper's $p = 2$ every row has length 1, and the dot product of two rows is the cosine of
# the angle between them: 1 for atoms with the same environments, and 0 for atoms that share none.

# %%
toy = av.parse_formulas(TOY)
toy_symbols = paper.find_common_symbols(toy, min_frequency=0)
rows = paper.normalize_rows(paper.count_pairs(toy, toy_symbols), P)
pd.DataFrame((rows @ rows.T).toarray(), toy_symbols, toy_symbols).round(2)

# %% [markdown]
# ## Step 2: keep the strongest patterns
#
# The singular value decomposition (SVD) writes the matrix as $\mathcal{X} = U D V^T$. Each column of
# $U$ is a pattern over the atoms, such as "all the halogens together", and its *singular value* in
# the diagonal matrix $D$ is that pattern's strength. Keeping the $d$ strongest gives the vectors, as
# the rows of
#
# $$F = \tilde{U}\tilde{D}.$$
#
# The tildes mean the first $d$ columns of $U$ and the $d$ largest singular values. In the code, $d$ is
# the setting `D`.
#
# In the table above, S and O have a cosine of 0. Here is what happens to it as patterns are dropped.

# %%
u, singular_values = paper.compute_svd(rows)
cosines = {}
for d in range(len(toy_symbols), 1, -1):
    toy_vectors = av.AtomVectors(toy_symbols, u[:, :d] * singular_values[:d])
    cosines[f"d = {d}"] = toy_vectors.neighbors("S", k=len(toy_symbols))["O"]
pd.DataFrame(cosines, ["Cosine of S and O"]).round(2) + 0.0

# %% [markdown]
# With every pattern kept, nothing changes. With two, only the patterns "metal" and "non-metal" are
# left, and S and O coincide. Throwing detail away is what makes the method generalise: both resemble
# Se, and there is no longer room to say that they differ.
#
# ## The real spectrum
#
# `Atom2Vec` does the filtering, the counting and both steps. Its defaults are the paper's.

# %% mystnb={"figure": {"caption": "The singular values of the normalised matrix. The blue ones are kept."}, "image": {"alt": "Singular values against their rank, falling quickly over the first few and then slowly."}}
corpus = av.parse_formulas(av.load_formulas(CORPUS), groups=True)
model = av.Atom2Vec(n_components=D, p=P).fit(corpus)
ranks = np.arange(1, len(model.spectrum_) + 1)

_, ax = plt.subplots(figsize=(6.4, 3))
ax.bar(ranks, model.spectrum_, color=np.where(ranks <= D, "C0", "0.7"))
ax.set(xlabel="Dimension", ylabel="Singular value")
plt.show()

# %% tags=["remove-input"]
first, second, third = model.spectrum_[:3]
explained = np.sum(model.singular_values_**2) / np.sum(model.spectrum_**2)
paper.show_markdown(f"""
    The three largest are {first:.4f}, {second:.4f} and {third:.4f}. The rest
    fall slowly, with no gap that would dictate $d$. The paper sets a threshold,
    and shows $d = 20$. Here $d = {D}$ corresponds to `Atom2Vec(threshold=...)`
    just under {model.singular_values_[-1]:.3f}, and those dimensions hold
    {explained:.0%} of the matrix's sum of squares.
""")


# %%
def tabulate_neighbors(vectors, symbols=("Na", "S", "Cl", "Fe", "La")):
    columns = {}
    for symbol in symbols:
        neighbors = vectors.neighbors(symbol).items()
        columns[symbol] = [f"{name} {cosine:.2f}" for name, cosine in neighbors]
    return pd.DataFrame(columns, index=range(1, 6))


vectors = model.vectors_
tabulate_neighbors(vectors)

# %% [markdown]
# Each column lists an element's nearest neighbours with their cosines. Nobody told the method which
# elements are alkali metals or halogens.
#
# ## Which distance?
#
# The paper measures distance as $1 - f_1 \cdot f_2$. That suits rows of length 1, but dropping
# dimensions shortens them. Taken literally, the formula then puts an atom at a distance from itself.

# %%
lengths = np.linalg.norm(vectors.values, axis=1)
paper.show_markdown(
    f"The lengths range from {lengths.min():.2f} to {lengths.max():.2f}."
)
pd.DataFrame(
    {s: 1 - vectors[s] @ vectors[s] for s in ("H", "O", "Na", "La")},
    ["1 - f·f"],
).round(2)

# %% [markdown]
# The paper also calls its measure a cosine distance, so we use that: one minus the cosine.
# [What reproduces](what-reproduces.md#sensitivity-to-the-settings) tries the literal form too.

# %% tags=["remove-cell"]
paper.record_results(first=first, second=second, third=third)

# %% [markdown]
# ## Caveats
#
# A pattern and its negative are equally good, so we make each one's largest entry positive. Patterns
# of nearly equal strength can swap or mix when the corpus changes, so our dimension numbers need not
# match the paper's. Cosines between atoms are far more stable than single dimensions.

# %% [markdown]
# ## Exercises
#
# **1.** Set `D = 80`. What happens to the cosines of the nearest neighbours, and why?

# %% tags=["solution"]
paper.show_markdown("""
    They fall. With nearly every pattern kept, the cosines approach those of the
    sparse rows, which count only the environments that two atoms share
    directly.
""")
tabulate_neighbors(av.Atom2Vec(n_components=80, p=P).fit(corpus).vectors_)

# %% [markdown]
# **2.** Set `P = 1`, which shrinks the rows of atoms that have many environments. Do the neighbours
# change?

# %% tags=["solution"]
rescaled = av.Atom2Vec(n_components=D, p=1).fit(corpus).vectors_
changed_count = sum(
    vectors.neighbors(symbol).index[0] != rescaled.neighbors(symbol).index[0]
    for symbol in vectors
)
paper.show_markdown(
    f"The nearest neighbour changes for {changed_count} of {len(vectors)} symbols."
)
tabulate_neighbors(rescaled)
