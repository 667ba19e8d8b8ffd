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
# # The periodic table again
#
# Do the vectors rediscover the groups of the periodic table? This is the paper's best-known claim
# (its Fig. 2). We test it on the same 34 main-group elements, with the book's corpus. The snapshot of
# May 2018 is closer to the paper's, and is tested beside it only if you have
# [downloaded](reference/installation.md) it.

# %%
import matplotlib.pyplot as plt
import pandas as pd

import atomvec as av
from atomvec import analyze, paper, plot

plot.use_style()

# %%
D = 20  # at least 4
CORPUS = "mp-2021"
LINKAGE = "single"  # or "average", "complete"

# %% [markdown]
# ## Nearest neighbours
#
# The simplest test asks whether each element's nearest neighbour is in its own group. The answer
# depends on the candidates: the other 33 main-group elements, or every symbol, as in
# `vectors.neighbors("Be")`.

# %%
corpora = paper.load_corpora(CORPUS)
vector_sets = {
    name: av.Atom2Vec(n_components=D).fit(corpus).vectors_
    for name, corpus in corpora.items()
}
main_groups = {
    name: vectors.select(paper.MAIN_GROUP)
    for name, vectors in vector_sets.items()
}
neighbor_counts = {
    name: [
        analyze.count_own_group_neighbors(vectors, main_group_only=True),
        analyze.count_own_group_neighbors(vectors, main_group_only=False),
    ]
    for name, vectors in vector_sets.items()
}
pd.DataFrame(neighbor_counts, ["Among the 34", "Among all symbols"])

# %% tags=["remove-input"]
exceptions = [
    f"{symbol} finds {neighbor}"
    for symbol, group in paper.MAIN_GROUP.items()
    for neighbor in vector_sets[CORPUS].neighbors(symbol, k=1).index
    if paper.MAIN_GROUP.get(neighbor) != group
]
vectors_2018 = av.Atom2Vec(D).fit(av.load_formulas("mp-2018")).vectors_
count_2018 = analyze.count_own_group_neighbors(vectors_2018)
shipped_count = analyze.count_own_group_neighbors(av.load_vectors("atom2vec"))
is_best = neighbor_counts[CORPUS][0] > max(count_2018, shipped_count)
paper.show_markdown(f"""
    On {CORPUS}, {neighbor_counts[CORPUS][0]} of the 34 have their nearest
    neighbour in their own group when only main-group elements are candidates.
    Among all symbols it is {neighbor_counts[CORPUS][1]}, with these exceptions:
    {", ".join(exceptions) or "none"}.

    {"This is the best case." if is_best else "The count depends on the corpus."}
    Among the 34, the smaller corpus `mp-2018` gives {count_2018}, and the
    package's shipped vectors give {shipped_count}.
""")

# %% [markdown]
# ## The tree
#
# The paper says more: that the clusters are *exactly* the groups. Hierarchical clustering starts with
# each element alone, and keeps merging the two closest clusters. With the paper's *single linkage*,
# two clusters are as close as their two closest members.
#
# Cutting the resulting tree gives any number of clusters from 1 to 34, and the paper does not say
# where to cut. So we score every cut by the adjusted Rand index, which is 0 for chance and 1 for an
# exact match with the seven groups. The paper also describes five regions: groups I, II, VI and VII
# apart, and III to V together. We score the cuts against those too.

# %% mystnb={"figure": {"caption": "The agreement of every cut of the tree with the seven groups (left) and the five regions (right)."}, "image": {"alt": "Two plots of the adjusted Rand index against the number of clusters. Each curve rises to a peak below ten clusters, and then falls to zero."}}
regions = {
    symbol: "III to V" if group in ("III", "IV", "V") else group
    for symbol, group in paper.MAIN_GROUP.items()
}
partitions = {"Seven groups": paper.MAIN_GROUP, "Five regions": regions}
cut_scores = {}
_, panels = plt.subplots(1, 2, figsize=(7.2, 2.8), sharey=True)
for ax, (title, classes) in zip(panels, partitions.items(), strict=True):
    for name, vectors in main_groups.items():
        scores = analyze.score_tree_cuts(vectors, classes, LINKAGE)
        scores.plot(ax=ax, marker=".", label=name, title=title)
        cut_scores[title, name] = scores
    ax.set(xlabel="Clusters", ylabel="Adjusted Rand index", ylim=(-0.03, 1.03))
panels[1].legend()
plt.show()

# %% mystnb={"figure": {"caption": "Fig. 2a. Each row is an element's vector. The tree on the left shows the order of merging, and the dashed boxes are the clusters of the cut that agrees best with the groups."}, "image": {"alt": "Heat map of 34 elements by dimension with a dendrogram. Elements of one group mostly stand in neighbouring rows."}}
trees, best_clusters = {}, {}
for name, vectors in main_groups.items():
    trees[name] = analyze.cluster_vectors(vectors, linkage=LINKAGE)
    best_cut = cut_scores["Seven groups", name].idxmax()
    best_clusters[name] = analyze.cut_tree(vectors, trees[name], best_cut)
plot.draw_clustermap(main_groups[CORPUS], trees[CORPUS], best_clusters[CORPUS])
plt.show()

# %% tags=["remove-input"]
for name, clusters in best_clusters.items():
    scores = cut_scores["Seven groups", name]
    listing = " / ".join(
        " ".join(rows.index)
        for _, rows in clusters.groupby(clusters, sort=False)
    )
    paper.show_markdown(f"""
        On {name}, the cut at seven clusters scores {scores[7]:.2f}. The best
        cut, at {scores.idxmax()}, scores {scores.max():.2f}: {listing}.
    """)

# %% mystnb={"figure": {"caption": "Fig. 2a again, on a corpus from the year of the paper, which the title names."}, "image": {"alt": "Heat map with a dendrogram like the first, for the older corpus."}}
older_name = "May 2018" if "May 2018" in corpora else "mp-2018"
older = vector_sets.get(older_name, vectors_2018).select(paper.MAIN_GROUP)
tree = analyze.cluster_vectors(older, linkage=LINKAGE)
best_cut = analyze.score_tree_cuts(older, linkage=LINKAGE).idxmax()
ax = plot.draw_clustermap(older, tree, analyze.cut_tree(older, tree, best_cut))
ax.figure.suptitle(older_name)
plt.show()


# %% [markdown]
# ## Heavy elements
#
# In the paper's tree, Tl lies near the alkali metals and Pb near the alkaline earths, which it reads
# as heavy elements being more metallic. These are the branches that the two first merge with.


# %%
def find_sibling_branch(name, symbol):
    for branch in analyze.list_branches(main_groups[name], trees[name]):
        if symbol in branch and len(branch) > 1:
            return [member for member in branch if member != symbol]


siblings = pd.DataFrame(
    {
        name: {s: find_sibling_branch(name, s) for s in ("Tl", "Pb")}
        for name in trees
    }
)
siblings.map(" ".join)


# %% [markdown]
# ## Single dimensions
#
# The paper points to one dimension for the carbon family, one for the active metals and one for the
# active non-metals. We score each dimension by how well it alone separates a family from the other
# elements: the area under the ROC curve, which is 1 for a clean split and 0.5 for none.


# %%
def list_members(*groups):
    return [s for s, group in paper.MAIN_GROUP.items() if group in groups]


def score_dimensions(vectors):
    table = vectors.to_frame().set_axis(range(1, D + 1), axis=1)
    return pd.DataFrame(
        {
            " and ".join(groups): analyze.score_separation(
                table, list_members(*groups)
            )
            for groups in (["IV"], ["I", "II"], ["VI", "VII"])
        }
    )


scores = score_dimensions(main_groups[CORPUS])
pd.DataFrame(
    {"Best dimension": scores.idxmax(), "Score": scores.max().round(2)}
)

# %% [markdown]
# ## Projections
#
# Principal components (PCs) are the directions along which these 34 vectors spread most.

# %% mystnb={"figure": {"caption": "Fig. 2b. The elements on the first two principal components."}, "image": {"alt": "Scatter plot of the main-group elements, coloured by group."}}
projection = analyze.project_vectors(main_groups[CORPUS])
plot.draw_projection(projection, "PC1", "PC2")
plt.show()

# %% mystnb={"figure": {"caption": "Fig. 2c. The elements on the third and fourth principal components."}, "image": {"alt": "Scatter plot of the main-group elements on two further axes, coloured by group."}}
plot.draw_projection(projection, "PC3", "PC4")
plt.show()


# %% [markdown]
# The paper sees groups I and II set apart by PC1 and PC2, and a moderate trend of valence along PC3.
# The table gives each axis's separation score for the two groups, and its rank correlation with the
# number of valence electrons, ignoring the sign.


# %%
def score_axes(vectors):
    points = analyze.project_vectors(vectors).coordinates
    electrons = points.index.to_series().map(paper.count_valence_electrons)
    return pd.DataFrame(
        {
            "Group I": analyze.score_separation(points, list_members("I")),
            "Group II": analyze.score_separation(points, list_members("II")),
            "Valence": points.corrwith(electrons, method="spearman").abs(),
        }
    )


pd.concat({name: score_axes(v) for name, v in main_groups.items()}).round(2)

# %% [markdown]
# ## Verdicts
#
# A claim *holds* if all of its conditions are met, and *holds in part* if some are. Semicolons
# separate the conditions, which are ours and [not independent of the results](what-reproduces.md#how-to-read-a-verdict).

# %% tags=["hide-input"]
CLAIMS = {
    "groups": (
        "The clusters are exactly the groups",
        "Some cut has an index of 1; 30 neighbours among the 34 are in their own group",
    ),
    "regions": (
        "Groups I, II, VI and VII lie apart, and III to V together",
        "Some cut has an index of 1; some cut reaches 0.5",
    ),
    "metallic": (
        "Tl lies near group I, and Pb near group II",
        "Tl first merges with a branch that is mostly group I; Pb, mostly group II",
    ),
    "dimensions": (
        "Single dimensions pick out three families",
        "Each of the three has a dimension that scores 0.9",
    ),
    "apart": (
        "PC1 and PC2 set groups I and II apart",
        "Each group scores 0.9 on one of the two",
    ),
    "valence": (
        "PC3 moderately resembles valence",
        "The correlation is at least 0.5",
    ),
}


def judge_claims(name):
    groups, five = (cut_scores[title, name] for title in partitions)
    among_main, among_all = neighbor_counts[name]
    branches = siblings[name]
    is_metallic = [
        pd.Series(branches[symbol]).isin(list_members(group)).mean() > 0.5
        for symbol, group in (("Tl", "I"), ("Pb", "II"))
    ]
    dimensions = score_dimensions(main_groups[name]).max()
    axes = score_axes(main_groups[name])
    separations = axes.loc[["PC1", "PC2"], ["Group I", "Group II"]].max()
    valence = axes.loc["PC3", "Valence"]
    return {
        "groups": (
            paper.judge_claim(groups.max() == 1, among_main >= 30),
            f"index {groups.max():.2f} at {groups.idxmax()} clusters; {among_main} "
            f"neighbours among the 34, and {among_all} among all symbols",
        ),
        "regions": (
            paper.judge_claim(five.max() == 1, five.max() >= 0.5),
            f"index {five.max():.2f} at {five.idxmax()} clusters",
        ),
        "metallic": (
            paper.judge_claim(*is_metallic),
            "; ".join(f"{s} joins {' '.join(b)}" for s, b in branches.items()),
        ),
        "dimensions": (
            paper.judge_claim(*dimensions >= 0.9),
            "scores {:.2f}, {:.2f} and {:.2f}".format(*dimensions),
        ),
        "apart": (
            paper.judge_claim(*separations >= 0.9),
            "scores {:.2f} and {:.2f}".format(*separations),
        ),
        "valence": (
            paper.judge_claim(valence >= 0.5),
            f"correlation {valence:.2f}; {axes['Valence'].idxmax()} has the "
            f"highest, {axes['Valence'].max():.2f}",
        ),
    }


findings = {name: judge_claims(name) for name in trees}
paper.report_verdicts(CLAIMS, findings, "periodic-table")

# %% tags=["remove-cell"]
scores = cut_scores["Seven groups", CORPUS]
paper.record_results(
    neighbors=neighbor_counts[CORPUS][0],
    neighbors_mp_2018=count_2018,
    neighbors_shipped=shipped_count,
    neighbors_all=neighbor_counts[CORPUS][1],
    seven=scores[7],
    best_index=scores.max(),
    best_cut=scores.idxmax(),
)
if "May 2018" in trees:
    paper.record_results(
        neighbors_2018=neighbor_counts["May 2018"][0],
        best_index_2018=cut_scores["Seven groups", "May 2018"].max(),
    )

# %% [markdown]
# ## Caveats
#
# Single linkage is fragile: one element between two groups chains them together, and one outlier
# takes a cluster for itself. The best cut is chosen with the groups in view, so it shows that the tree
# contains them, not that one would find them unaided. Its score is also
# [sensitive to the corpus and the settings](what-reproduces.md#sensitivity-to-the-settings). Picking the best of twenty dimensions likewise
# flatters the score of a small family.

# %% [markdown]
# ## Exercises
#
# **1.** Try average and complete linkage. Does the tree come closer to the groups?

# %% tags=["solution"]
linkage_scores = pd.DataFrame(
    {
        linkage: analyze.score_tree_cuts(main_groups[CORPUS], linkage=linkage)
        for linkage in ("single", "average", "complete")
    }
)
best, at_seven = linkage_scores.max(), linkage_scores.loc[7]
gain = best[["average", "complete"]].max() - best["single"]
paper.show_markdown(f"""
    At its best cut, the tree comes {"closer" if gain > 0.005 else "no closer"}:
    average linkage scores {best["average"]:.2f} and complete linkage
    {best["complete"]:.2f}, against {best["single"]:.2f} for single linkage. Cut
    at seven clusters, they score {at_seven["average"]:.2f} and
    {at_seven["complete"]:.2f}, against {at_seven["single"]:.2f}.
""")

# %% [markdown]
# **2.** Learn only 8 dimensions. Which groups are still a whole branch of the tree?

# %% tags=["solution"]
intact = {}
for d in (8, D):
    vectors = av.Atom2Vec(d).fit(corpora[CORPUS]).vectors_
    vectors = vectors.select(paper.MAIN_GROUP)
    tree = analyze.cluster_vectors(vectors, LINKAGE)
    branches = [set(b) for b in analyze.list_branches(vectors, tree)]
    groups = dict.fromkeys(paper.MAIN_GROUP.values())
    whole = [group for group in groups if set(list_members(group)) in branches]
    intact[d] = ", ".join(whole) or "none"
paper.show_markdown(f"""
    With 8 dimensions, the groups that form a whole branch are: {intact[8]}.
    With $d = {D}$ they are: {intact[D]}.
""")
