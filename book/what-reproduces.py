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
# # What reproduces
#
# Which of the paper's claims survive a rerun? This page collects the verdicts, and each claim links to
# its rule and its measurement. It then tests how much the central claim depends on our settings.

# %% tags=["hide-input"]
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns

import atomvec as av
from atomvec import analyze, paper, plot

plot.use_style()

# %% [markdown]
# ## How to read a verdict
#
# The paper makes most of its claims in words, so the rules that turn a measurement into a verdict are
# ours. Each chapter states its own, beside its verdicts. **The rules were chosen with the
# results in view.** They are not predictions made in advance, so weigh the measurement beside each
# verdict, too. We had the paper's
# text, but not its figures or supplement.
#
# Each claim is judged with vectors from two corpora: `mp-2021`, which the book uses, and the snapshot of
# May 2018, which is closer to the paper's and is one of the [downloads](reference/installation.md). A
# figure after ± is the standard deviation over splits. An *index* is the adjusted Rand index, which is
# 1 when clusters match exactly and 0 for chance.

# %% tags=["remove-input"]
EVIDENCE_SECTIONS = {
    "environments": {"corpus": "is-it-the-papers-matrix"},
    "periodic-table": {
        "groups": "the-tree",
        "regions": "the-tree",
        "metallic": "heavy-elements",
        "dimensions": "single-dimensions",
        "apart": "projections",
        "valence": "projections",
    },
    "elpasolites": {
        **dict.fromkeys(
            ["error", "larger", "free", "based", "sgd", "order"], "the-errors"
        ),
        "site": "the-weights",
        "normal": "the-residuals",
    },
    "beyond-main-groups": {
        "clusters": "finding-the-three-clusters",
        "metals": "shared-dimensions",
        "divalent": "shared-dimensions",
    },
    "half-heuslers": {
        **dict.fromkeys(["energy", "sgd", "level"], "formation-energy"),
        "rule": "metal-or-insulator",
    },
}
results = {
    chapter: paper.load_results(chapter) for chapter in EVIDENCE_SECTIONS
}


def show_claims(*chapters):
    lines = ["| The paper | On mp-2021 | On May 2018 |", "|---|---|---|"]
    for chapter in chapters:
        for name, section in EVIDENCE_SECTIONS[chapter].items():
            claim = results[chapter][f"claim_{name}"]
            table = section if chapter == "environments" else "verdicts"
            links = f"[{claim}]({chapter}.md#{table})"
            if table != section:
                links += f" ([experiment]({chapter}.md#{section}))"
            cells = paper.format_verdict_cells(results[chapter], name)
            lines.append(f"| {links} | {cells} |")
    paper.show_markdown("\n".join(lines))


verdicts = pd.DataFrame(
    [results[chapter][f"verdict_{name}{suffix}"] for suffix in ("", "_2018")]
    for chapter, sections in EVIDENCE_SECTIONS.items()
    for name in sections
)
counts = verdicts[0].value_counts().items()
tally = ", ".join(f"*{verdict}* ({count})" for verdict, count in counts)
compared = verdicts[(verdicts != paper.NOT_TESTED).all(axis=1)]
changed_count = (compared[0] != compared[1]).sum()
changes = (
    f'On May 2018, {changed_count} of them differ, and are marked "changed".'
)
missing = (
    "This build had no downloads. Beside each claim that it could not test "
    "stands the verdict that the last full build recorded."
)
paper.show_markdown(f"""
    These figures come from {results["elpasolites"]["results_source"]}. The
    {len(verdicts)} verdicts on mp-2021 are: {tally}.
    {changes if len(compared) else missing}
""")

# %% [markdown]
# ## The claims
#
# ### The corpus and the periodic table

# %% tags=["remove-input"]
show_claims("environments", "periodic-table")

# %% [markdown]
# ### Elpasolites

# %% tags=["remove-input"]
elpasolites = results["elpasolites"]
show_claims("elpasolites")
paper.show_markdown(f"""
    Errors are in eV/atom, on {elpasolites["table_name"]}. The one-hot control,
    which knows no chemistry, gives {elpasolites["one_hot"]:.3f} ±
    {elpasolites["one_hot_spread"]:.3f}.
""")

# %% [markdown]
# ### Beyond the main groups, and half-Heusler compounds

# %% tags=["remove-input"]
show_claims("beyond-main-groups", "half-heuslers")

# %% [markdown]
# ## Sensitivity to the settings
#
# We change one thing at a time, and measure the central claim again: by the own-group neighbours among
# the 34 main-group elements, and by the adjusted Rand index of the tree's best cut.

# %%
N_RESAMPLES = 20
DIMENSIONS = (5, 10, 30, 50)
NORMS = (1, 3)


# %%
def score_corpus(corpus, linkage="single", literal=False, **settings):
    vectors = av.Atom2Vec(**settings).fit(corpus).vectors_
    cuts = analyze.score_tree_cuts(vectors, linkage=linkage, literal=literal)
    return analyze.count_own_group_neighbors(vectors), cuts.max()


formulas = av.load_formulas("mp-2021")
corpus = av.parse_formulas(formulas, groups=True)
snapshots = paper.load_corpora("mp-2018") | {
    "mp-2024": av.load_formulas("mp-2024")
}

runs = [("The book's settings", *score_corpus(corpus))]
runs += [
    (f"Snapshot {name}", *score_corpus(snapshots[name])) for name in snapshots
]
runs += [(f"p = {p}", *score_corpus(corpus, p=p)) for p in NORMS]
runs += [
    (f"d = {d}", *score_corpus(corpus, n_components=d)) for d in DIMENSIONS
]
runs += [("No duplicates", *score_corpus(sorted(set(formulas))))]
runs += [("Brackets expanded", *score_corpus(formulas, groups=False))]
for linkage in ("average", "complete"):
    runs += [(f"{linkage.title()} linkage", *score_corpus(corpus, linkage))]
runs += [("Literal distance in the tree", *score_corpus(corpus, literal=True))]

# %% [markdown]
# To see what chance alone does, we also resample the corpus at random, with replacement.

# %% mystnb={"figure": {"caption": "The two measures under each change. The line marks the book's settings, and each resampled corpus has a dot."}, "image": {"alt": "Two dot plots side by side. The count of neighbours varies less than the agreement of the best cut."}}
rng = np.random.default_rng(0)
for rows in rng.integers(len(corpus), size=(N_RESAMPLES, len(corpus))):
    runs += [("Resampled", *score_corpus(corpus.take(rows)))]
measures = ["Own-group neighbours, of 34", "Index of the best cut"]
scores = pd.DataFrame(runs, columns=["Change", *measures])

_, panels = plt.subplots(1, 2, figsize=(7.2, 4.8), sharey=True)
for ax, name, maximum in zip(panels, measures, (34, 1), strict=True):
    sns.scatterplot(scores, x=name, y="Change", alpha=0.7, ax=ax)
    ax.axvline(scores[name][0], color="0.6", linewidth=0.8, zorder=0)
    ax.set(xlim=(0, 1.05 * maximum), ylabel="")
    ax.grid(axis="y", color="0.93")
    ax.set_axisbelow(True)
plt.show()

# %% tags=["remove-input"]
is_resampled = scores["Change"] == "Resampled"
is_changed = ~is_resampled & (scores.index > 0)
is_other_corpus = is_resampled | scores["Change"].str.startswith("Snapshot")
neighbors, index = (scores[name] for name in measures)
paper.show_markdown(f"""
    Resampling alone moves the index between {index[is_resampled].min():.2f} and
    {index[is_resampled].max():.2f}, while the neighbours stay at
    {neighbors[is_resampled].min()} or more. The other changes give
    {neighbors[is_changed].min()} to {neighbors[is_changed].max()}
    neighbours, and an index of {index[is_changed].min():.2f} to
    {index[is_changed].max():.2f}. The clusters are exactly the groups in
    {(index == 1).sum()} of these {len(index)} runs.

    The book's settings score {index[0]:.2f}, and {(index > index[0]).sum()} of
    the other runs score higher. The median over the other snapshots and the
    resampled corpora is {index[is_other_corpus].median():.2f}, which is a better
    guide to what another corpus would give.
""")

# %% tags=["remove-cell"]
paper.record_results(
    resampled_neighbors=neighbors[is_resampled].min(),
    resampled_low=index[is_resampled].min(),
    best_index=index.max(),
    median_index=index[is_other_corpus].median(),
    changed_count=changed_count,
)

# %% [markdown]
# ## Where we depart from the paper
#
# | Departure | Reason |
# |---|---|
# | A later, larger snapshot | The paper's was not published. |
# | A group is whatever stands in brackets | The paper does not say how it found groups. |
# | Counts are compared as ratios | The size of a cell is not chemistry. |
# | Cosine distance, in place of $1 - f_1 \cdot f_2$ | Truncated vectors are shorter than 1. |
# | $d$ is set directly | The threshold is in the supplement, which we did not have. |
# | Adam trains the model-based vectors | It reaches [a lower loss](model-based.md#the-papers-optimiser) in fewer steps. The paper's optimiser has verdicts of its own, from a recorded run. |
# | The network uses Adam and standardised inputs | The paper gives no optimiser, and the vector sets differ in scale. |
# | Ten splits | The paper's methods say ten, and a caption five. |
# | Repeated formulas stay on one side of a split | They would leak answers into the test rows. |
# | A stand-in half-Heusler set, with sites by electronegativity | The paper's text gives neither its set nor its site order. |
# | One-hot and random controls | Without them one cannot tell what the vectors add. |
#
# ## Caveats
#
# The resampled corpora come from one database, so they show sampling noise and not its bias. A claim
# about one axis, one dimension or one branch can change greatly with the corpus, as the marked rows
# show.

# %% [markdown]
# ## Exercises
#
# **1.** Keep the rare symbols, with `min_frequency=0.001`. Do they do any harm?

# %% tags=["solution"]
rare_neighbors, rare_index = score_corpus(corpus, min_frequency=0.001)
is_worse = rare_neighbors < neighbors[0] or rare_index < index[0] - 0.01
paper.show_markdown(f"""
    {"Yes" if is_worse else "No"}. With them, {rare_neighbors} neighbours are in
    their own group and the index is {rare_index:.2f}, against {neighbors[0]}
    and {index[0]:.2f} without. Resampling alone takes the index as low as
    {index[is_resampled].min():.2f}.
""")

# %% [markdown]
# **2.** Learn from a random fifth of the corpus, and then a twentieth. When do the neighbours give way?

# %% tags=["solution"]
order = np.random.default_rng(0).permutation(len(corpus))
sizes = len(corpus) // 5, len(corpus) // 20
fifth, twentieth = (score_corpus(corpus.take(order[:n]))[0] for n in sizes)
paper.show_markdown(f"""
    Of 34 neighbours, {neighbors[0]} are in their own group with the whole
    corpus, {fifth} with {sizes[0]:,} compounds and {twentieth} with
    {sizes[1]:,}. They give way gradually: the fewer the compounds, the fewer
    environments two elements share, and similarity rests on nothing else.
""")
