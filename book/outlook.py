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
# # The paper's outlook
#
# The paper ends with two proposals: replace the matrix of atoms and environments with a tensor, and
# take the environments from crystal structures. Does either give better vectors? We build both, and
# score them beside our other vectors and SkipAtom's, on the same tests.

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.decomposition import PCA

import atomvec as av
from atomvec import analyze, paper, plot

plot.use_style()

# %%
D = 20
PARTNER_RANK, PATTERN_RANK = 40, 200
SHELL_FACTOR = 1.2
N_SUBSETS = 20
N_SPLITS = 10

# %% [markdown]
# ## Vectors from a tensor
#
# In [the matrix](environments.md), an environment is a single label: the O₃ of Fe₂O₃ has nothing in
# common with the S₃ of Bi₂S₃, or with the O of FeO. A tensor keeps its parts separate. $N_{ijk}$
# counts the compounds in which element $i$ has the *partner* $j$ in the *pattern* $k$. A pattern is
# all the counts in the formula, then $i$'s count, then $j$'s:
#
# | Compound | Element | Partner | Pattern |
# |---|---|---|---|
# | Fe₂O₃ | Fe | O | ({2, 3}, 2, 3) |
# | Bi₂S₃ | Bi | S | ({2, 3}, 2, 3) |
# | FeO | Fe | O | ({1, 1}, 1, 1) |
#
# The first two rows now share a pattern, and the first and last a partner. We expand brackets, take
# the compounds of two to four elements, and drop the patterns with fewer than five counts. Then we
# set $T = \ln(1 + N)$, scale each element's slice to unit norm, and fit a *Tucker decomposition*:
#
# $$T_{ijk} \approx \sum_{abc} G_{abc} U_{ia} V_{jb} W_{kc}.$$
#
# It extends the SVD to three indices: $U$, $V$ and $W$ compress the elements, partners and patterns.
# Each in turn becomes the leading singular vectors of $T$ projected on the other two, for four sweeps.
# The atom vectors are the rows of $U$ times the singular values, as in
# [the model-free method](model-free.md).

# %%
formulas = av.load_formulas("mp-2021")
tensor = av.TensorAtom2Vec(D, PARTNER_RANK, PATTERN_RANK).fit(formulas)
paper.show_markdown(f"""
    The {tensor.n_compounds_:,} compounds from `mp-2021` give a tensor of shape
    {len(tensor.vectors_)} × {len(tensor.vectors_)} × {tensor.n_patterns_:,}.
    The nearest neighbours of Fe are
    {", ".join(tensor.vectors_.neighbors("Fe", 3).index)}.
""")

# %% [markdown]
# ## Vectors from crystal structures
#
# A formula does not say which atoms are bonded. In a structure, we take a site's environment to be its
# *shell*: every atom within `SHELL_FACTOR` times the distance to the nearest one, and within 4.6 Å. The
# site's own element is written `self`, so that different elements can share an environment.
#
# The structures come from the American Mineralogist Crystal Structure Database
# ([AMCSD](reference/data.md); Downs and Hall-Wallace, 2003): its fully ordered compounds, one for each
# formula and space group.

# %%
structures = av.load_structures()
structure = av.StructureAtom2Vec(D, SHELL_FACTOR).fit(structures)
shells = structure.shells_

# %% tags=["hide-input"]
metadata = pd.DataFrame([atoms.info for atoms in structures])
structure_keys = list(
    zip(metadata["formula"], metadata["space_group"], strict=True)
)
lines = ["| Mineral | Element | Environment |", "|---|---|---|"]
for mineral, formula, space_group in [
    ("Halite", "NaCl", "F m 3 m"),
    ("Rutile", "TiO2", "P 42/m n m"),
    ("Calcite", "CaCO3", "R -3 c"),
]:
    index = structure_keys.index((formula, space_group))
    for row in shells[shells["structure"] == index].itertuples():
        lines.append(
            f"| {mineral}, {formula} | {row.element} | `{row.environment}` |"
        )
paper.show_markdown("\n".join(lines))
oxygen_fraction = np.mean(["O" in atoms.symbols for atoms in structures])
paper.show_markdown(f"""
    The {len(structures):,} structures have {shells["element"].nunique()} elements and
    {structure.n_environments_:,} distinct environments. Oxygen is in {oxygen_fraction:.0%} of them.
""")


# %% [markdown]
# $X_{ie}$ counts the structures in which element $i$ has environment $e$. A few environments, such as
# `O6`, are common around many elements. We therefore replace each count with its *positive pointwise
# mutual information* (PPMI), which measures how far it exceeds chance, and take the SVD of that:
#
# $$P_{ie} = \max\left(0, \ln \frac{X_{ie} \sum_{jf} X_{jf}}{\sum_f X_{if} \sum_j X_{je}}\right).$$
#
# ### Does structure help?
#
# The fair baseline is the model-free method on the formulas of the same minerals, with no compound or
# element filtered out. The test is the one
# from [The periodic table again](periodic-table.md): how many of the 34 main-group elements have their
# nearest neighbour, among the 34, in their own group? We repeat it on random 80% subsets, and also try
# scaling each row of $P$ to unit norm, as the paper does with its counts.


# %%
def learn_mineral_vectors(indices):
    subset = shells[shells["structure"].isin(indices)]
    unfiltered = av.Atom2Vec(D, max_symbols=None, min_frequency=0)
    models = {
        "Structure": av.StructureAtom2Vec(D).fit_shells(subset),
        "Structure, unit rows": av.StructureAtom2Vec(
            D, normalize=True
        ).fit_shells(subset),
        "Mineral formulas": unfiltered.fit(metadata["formula"][indices]),
    }
    return {name: model.vectors_ for name, model in models.items()}


rng, rows = np.random.default_rng(0), []
for _ in range(N_SUBSETS):
    indices = rng.permutation(len(structures))[: int(0.8 * len(structures))]
    subset_sets = pd.Series(learn_mineral_vectors(indices))
    rows.append(subset_sets.map(analyze.count_own_group_neighbors))
subset_scores = pd.DataFrame(rows)

# %% mystnb={"figure": {"caption": "Shells against formulas, for the same minerals. Bars are means, dots are single subsets, and longer is better."}, "image": {"alt": "Three horizontal bars count the elements whose nearest neighbour is in their own group: two for vectors from structures, and one for vectors from the same minerals' formulas."}}
ax = plot.draw_errors(
    dict(subset_scores.items()), "Nearest neighbours in their own group, of 34"
)
ax.set_xticks([0, 10, 20, 30, 34])
plt.show()

# %% tags=["remove-input"]
margins = subset_scores.sub(subset_scores["Mineral formulas"], axis=0)
losses, wins = (margins < 0).sum(), (margins > 0).sum()
structure_helps = wins.max() > N_SUBSETS / 2
paper.show_markdown(f"""
    **Structure {"helps" if structure_helps else "does not help"} to recover the groups here.**
    Shells score {subset_scores["Structure"].mean():.1f} on average, against
    {subset_scores["Mineral formulas"].mean():.1f} for the formulas, and score lower on
    {losses["Structure"]} of the {N_SUBSETS} subsets. With unit rows they score
    {subset_scores["Structure, unit rows"].mean():.1f}, and lower on {losses["Structure, unit rows"]}.
""")

# %% [markdown]
# One possible reason is that a shell describes size more than valence: `O6` surrounds Mg²⁺, Al³⁺ and
# Ti⁴⁺ alike, whereas the counts in a formula must balance the charges.
#
# ## All the vectors on the same tests
#
# The sets differ in more than their method:
#
# | Set | Learned from | Note |
# |---|---|---|
# | [Model-free](model-free.md) | The formulas of `mp-2021` | The paper's settings: brackets kept, rare symbols cut. [Elpasolites](elpasolites.md#the-errors) compares them with the model-based vectors. |
# | Tensor | The formulas of `mp-2021` | Brackets expanded, and no element cut. |
# | Model-free, expanded | The same | The matrix, on exactly the tensor's compounds. |
# | Context | `mp-2021` and the newer formulas of `mp-2024` | The shipped set, from the model of [the next chapter](which-element.md). It also uses compounds of five or more elements. The elpasolites' validation rows chose the layer that it comes from, so its error is slightly optimistic. |
# | Structure, mineral formulas | The AMCSD minerals | A far smaller corpus than the others. |
# | [SkipAtom](https://doi.org/10.1038/s41524-022-00729-3) | Neighbouring atoms in 126,335 Materials Project structures | The authors' published vectors, and their projection on `D` principal components. |
# | Random | Nothing | A control. |

# %%
models = {
    "Model-free": av.Atom2Vec(D).fit(formulas),
    "Model-free, expanded": av.Atom2Vec(D, min_frequency=0, groups=False).fit(
        formulas
    ),
    "Tensor": tensor,
}
skipatom = av.load_vectors("skipatom")
components = PCA(D, svd_solver="full").fit_transform(skipatom.values)
vector_sets = {
    **{name: model.vectors_ for name, model in models.items()},
    "Context": av.load_vectors("context"),
    **learn_mineral_vectors(metadata.index),
    "SkipAtom": skipatom,
    "SkipAtom, projected": av.AtomVectors(skipatom, components),
    "Random": paper.make_random_vectors(D),
}


# %% [markdown]
# The first test counts neighbours, as above. The second builds the paper's tree of the 34 elements, and
# scores its best cut against the seven groups by the adjusted Rand index, where 1 is exact and 0 is
# chance. The third is the paper's network for the formation energy of [elpasolites](elpasolites.md),
# with the same compounds and the same splits for every set.


# %%
def compute_test_errors(vectors, table):
    compounds = av.parse_formulas(table["formula"])
    splits = paper.make_paper_splits(compounds, N_SPLITS)
    featurizer = av.SiteFeaturizer("ABC2D6", equivalent="AB", vectors=vectors)
    features = featurizer.fit_transform(compounds)
    return paper.train_networks(features, table["energy"], splits).test_errors


full_table, is_paper_table = paper.load_elpasolites()
table = paper.select_supported_rows(full_table, vector_sets.values())
errors, own_group, tree_scores = {}, {}, {}
for name, vectors in vector_sets.items():
    own_group[name] = analyze.count_own_group_neighbors(vectors)
    tree_scores[name] = analyze.score_tree_cuts(vectors).max()
    errors[name] = compute_test_errors(vectors, table)

# %% tags=["hide-input"]
lines = [
    "| Set | Dimensions | Own group, of 34 | Tree | Error (eV/atom) |",
    "|---|--:|--:|--:|--:|",
]
for name, vectors in vector_sets.items():
    lines.append(
        f"| {name} | {len(vectors.dimensions)} | {own_group[name]} "
        f"| {tree_scores[name]:.2f} | {paper.format_errors(errors[name])} |"
    )
paper.show_markdown("\n".join(lines))
table_name = (
    "the paper's table"
    if is_paper_table
    else "a stand-in from the Materials Project, because the paper's table is not "
    "[downloaded](reference/installation.md)"
)
paper.show_markdown(f"""
    The errors are mean absolute errors, with their standard deviation over {N_SPLITS} splits, on
    {len(table):,} of the {len(full_table):,} elpasolites in {table_name}.
""")

# %% mystnb={"figure": {"caption": "Test errors of the paper's elpasolite network. Bars are means, dots are single splits, and shorter is better."}, "image": {"alt": "Horizontal bars of elpasolite error for each vector set, sorted from the lowest error to the highest."}}
ranking = sorted(errors, key=lambda name: errors[name].mean())
plot.draw_errors(
    {name: errors[name] for name in ranking}, "Mean absolute error (eV/atom)"
)
plt.show()

# %% [markdown]
# One error is *lower* than another if a paired t-test at the 5% level says so, with the variance
# widened because the splits overlap.

# %% tags=["remove-input"]
PHRASES = {
    paper.HOLDS: "lower than",
    paper.FAILS: "higher than",
    paper.INCONCLUSIVE: "not distinguishable from",
}


def format_comparison(name, baseline, errors=errors):
    verdict = paper.compare_errors(errors[name], errors[baseline])
    return f"{PHRASES[verdict]} {errors[baseline].mean():.3f}"


paper.show_markdown(f"""
    - **The tensor's** error of {errors["Tensor"].mean():.3f} eV/atom is
      {format_comparison("Tensor", "Model-free")} for the paper's model-free vectors, and
      {format_comparison("Tensor", "Model-free, expanded")} for the matrix on the same compounds. It
      finds {own_group["Tensor"]} neighbours in their own group, against their
      {own_group["Model-free"]} and {own_group["Model-free, expanded"]}.
    - **The structure vectors'** error of {errors["Structure"].mean():.3f} is
      {format_comparison("Structure", "Mineral formulas")} for the same minerals' formulas, and
      {format_comparison("Structure", "Random")} for random vectors. With unit rows it is
      {errors["Structure, unit rows"].mean():.3f}, which is
      {format_comparison("Structure, unit rows", "Mineral formulas")} for the formulas.
    - **SkipAtom** learns from about {126_335 / len(structures):.0f} times as many structures, and finds
      {own_group["SkipAtom"]} neighbours in their own group. Its error of
      {errors["SkipAtom"].mean():.3f}, with {len(skipatom.dimensions)} dimensions, is
      {format_comparison("SkipAtom", "Tensor")} for the tensor. Projected on {D}, it is
      {errors["SkipAtom, projected"].mean():.3f}, which is
      {format_comparison("SkipAtom, projected", "Tensor")}.
""")

# %% [markdown]
# The tensor's settings are tuned to the paper's table, so its error there is optimistic. The Materials
# Project's elpasolites are an independent check. They are also the stand-in when that table is not
# downloaded.

# %% tags=["hide-input"]
mp_table = paper.select_supported_rows(
    av.load_table("mp-elpasolites"), vector_sets.values()
)
mp_errors = {
    name: compute_test_errors(vector_sets[name], mp_table)
    for name in ("Tensor", "Model-free")
}
paper.show_markdown(f"""
    On these {len(mp_table):,} compounds, the tensor's error of {mp_errors["Tensor"].mean():.3f} eV/atom
    is {format_comparison("Tensor", "Model-free", mp_errors)} for the model-free vectors.
""")
tensor_helps = paper.compare_errors(*mp_errors.values()) == paper.HOLDS
paper.show_markdown(f"""
    So the tensor's gain {"survives" if tensor_helps else "does not survive"} the
    independent check, and structures recover the groups
    {"better" if structure_helps else "no better"} than the same minerals' formulas.
""")

# %% tags=["remove-cell"]
paper.record_results(
    n_rows=len(table),
    n_structures=len(structures),
    tensor_own_group=own_group["Tensor"],
    structure_own_group=own_group["Structure"],
    skipatom_own_group=own_group["SkipAtom"],
    subset_structure=subset_scores["Structure"],
    subset_formulas=subset_scores["Mineral formulas"],
    tensor_error=errors["Tensor"],
    model_free_error=errors["Model-free"],
    context_error=errors["Context"],
    structure_error=errors["Structure"],
    verdict_tensor=paper.compare_errors(errors["Tensor"], errors["Model-free"]),
    verdict_tensor_mp=paper.compare_errors(*mp_errors.values()),
    verdict_structure_groups=paper.judge_claim(structure_helps),
    verdict_structure_error=paper.compare_errors(
        errors["Structure"], errors["Mineral formulas"]
    ),
)

# %% [markdown]
# ## Your own data
#
# `av.load_vectors("tensor")` loads tensor vectors learned from the context set's corpus. To learn
# from your own formulas or CIF files, use the two estimators above, or the
# [command](reference/command-line.md#learn):
#
# ```bash
# atomvec learn compounds.csv --method tensor -o vectors.csv
# atomvec learn my-structures/ --method structure -o vectors.csv
# ```
#
# For the structure vectors with unit rows, use `av.StructureAtom2Vec(normalize=True)`.
#
# ## Caveats
#
# The settings of both methods are tuned to these same tests, so their figures are optimistic. The
# tensor differs from the matrix in its logarithm as well as in its order, and these runs do not
# separate the two. A difference of one or two in the neighbour count is noise.
#
# The tests favour formulas: a main group is a statement about valence, and all elpasolites share one
# structure. The result for structures is about a small set of minerals and one definition of a shell.
# It does not rule out the graph networks that the paper has in mind. Each structure is the database's
# first entry for its formula and space group, used as it stands, and a few have wrong coordinates.
#
# ## Exercises
#
# **1.** How much does the shell's radius matter? Learn again with a shell factor of 1.3, and count the
# environments and the neighbours in their own group.

# %% tags=["solution"]
wider = av.StructureAtom2Vec(D, shell_factor=1.3).fit(structures)
wider_count = analyze.count_own_group_neighbors(wider.vectors_)
is_closed = wider_count >= own_group["Mineral formulas"] - 2
paper.show_markdown(f"""
    The environments go from {structure.n_environments_:,} to
    {wider.n_environments_:,}, and the neighbours in their own group from
    {own_group["Structure"]} to {wider_count}. That
    {"closes" if is_closed else "does not close"} the gap to the same minerals'
    formulas, which give {own_group["Mineral formulas"]}.
""")

# %% [markdown]
# **2.** For which main-group elements is the tensor's nearest neighbour in another group? Are those
# pairs at least close in the periodic table?

# %% tags=["solution"]
main_group = tensor.vectors_.select(paper.MAIN_GROUP)
positions = paper.make_empirical_vectors(2)  # period and group
pairs = {"adjacent": [], "distant": []}
for symbol, group in paper.MAIN_GROUP.items():
    neighbor = main_group.neighbors(symbol, 1).index[0]
    if paper.MAIN_GROUP[neighbor] != group:
        steps = np.abs(positions[symbol] - positions[neighbor]).max()
        kind = "adjacent" if steps == 1 else "distant"
        pairs[kind].append(f"{symbol} finds {neighbor}")
paper.show_markdown(f"""
    In these pairs, the two elements touch in the table, side by side or
    diagonally: {", ".join(pairs["adjacent"]) or "none"}. In these they do not:
    {", ".join(pairs["distant"]) or "none"}.
""")
