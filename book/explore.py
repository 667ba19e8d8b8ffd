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
# # Explore
#
# Which elements can stand in for yours? Pick one, and every cell shows its similarity to your
# choice: the cosine between their vectors. The arrow keys move the selection, and on the site the
# address keeps it, so you can share a view.

# %% tags=["hide-input"]
from IPython.display import HTML

import atomvec as av
from atomvec import paper, plot

# Names of vector sets, or paths of your own files.
LEARNED = ["atom2vec", "context", "tensor", "encoder"]
PUBLISHED = ["magpie", "mat2vec", "skipatom"]

vector_sets = {name: av.load_vectors(name) for name in LEARNED + PUBLISHED}
HTML(plot.render_explorer(vector_sets, start="Fe"))

# %% [markdown]
# Grey elements have no vector in the chosen set.
#
# ## The vector sets
#
# | Set | Source | File |
# |---|---|---|
# | `atom2vec` | The package's default: [the paper's method](model-free.md) on a larger corpus than the figures use, with brackets expanded and no element cut as rare | [atom2vec.csv](../data/vectors/atom2vec.csv) |
# | `context` | The model of [Which element fits?](which-element.md) | [context.csv](../data/vectors/context.csv) |
# | `tensor` | A tensor of element pairs, from [The paper's outlook](outlook.md) | [tensor.csv](../data/vectors/tensor.csv) |
# | `encoder` | The network of [Learning from properties](learning-from-properties.md) | [encoder.csv](../data/vectors/encoder.csv) |
# | `magpie` | Tabulated properties, each standardised before the cosine is taken ([Ward et al., 2016](https://doi.org/10.1038/npjcompumats.2016.28)) | |
# | `mat2vec` | Words in the abstracts of papers ([Tshitoyan et al., 2019](https://doi.org/10.1038/s41586-019-1335-8)) | |
# | `skipatom` | Neighbours in crystal structures ([Antunes et al., 2022](https://doi.org/10.1038/s41524-022-00729-3)) | |
#
# Each file has a row for each element. With the package [installed](reference/installation.md),
# `av.load_vectors("skipatom").save("skipatom.csv")` writes any set, and `atomvec neighbors Fe` lists
# the nearest elements in a terminal.
#
# ## Caveats
#
# In the default set, similarity means taking each other's place in otherwise identical formulas. It
# does not say that a swap keeps a material's structure or properties. The noble gases occur in so few compounds that their
# vectors mean little. Each set has its own spread of cosines, so compare the order of neighbours
# between sets, and not the values.
#
# ## Exercises
#
# **1.** Textbooks pair Li with Mg, Be with Al, and B with Si: the *diagonal relationships*. Pick Li, Be
# and B. Is the diagonal partner nearer than the element directly below?

# %% tags=["solution"]
vectors = vector_sets["atom2vec"]
for symbol, diagonal, below in map(
    str.split, ["Li Mg Na", "Be Al Mg", "B Si Al"]
):
    cosines = vectors.neighbors(symbol, k=len(vectors))
    paper.show_markdown(f"""
        {symbol} has a cosine of {cosines[diagonal]:.2f} with {diagonal} and
        {cosines[below]:.2f} with {below} below it, so it is nearer to
        {cosines[[diagonal, below]].idxmax()}.
    """)

# %% [markdown]
# **2.** Pick H. Does it side with the alkali metals or with the halogens? Do the sets agree?

# %% tags=["solution"]
rows = ["| Set | Alkali metals | Halogens |", "|---|---|---|"]
sides = {"alkali metals": [], "halogens": []}
for name, vectors in vector_sets.items():
    cosines = vectors.neighbors("H", k=len(vectors))
    alkali = cosines[["Li", "Na", "K", "Rb", "Cs"]].mean()
    halogen = cosines[["F", "Cl", "Br", "I"]].mean()
    rows.append(f"| `{name}` | {alkali:.2f} | {halogen:.2f} |")
    sides["alkali metals" if alkali > halogen else "halogens"].append(name)
paper.show_markdown(f"""
    The sets {"disagree" if all(sides.values()) else "agree"}. H sides with the
    alkali metals in {", ".join(sides["alkali metals"]) or "none"}, and with the
    halogens in {", ".join(sides["halogens"]) or "none"}. The table gives its mean
    cosine with each family.
""")
paper.show_markdown("\n".join(rows))
