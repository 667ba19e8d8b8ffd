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
# # Beyond the main groups
#
# Transition metals, lanthanoids and functional groups do not line up in tidy families. What do the
# vectors make of them? The paper sees three clusters (its Fig. 4a): metals like gold, metals like
# iron, and the lanthanoids with the actinoids.

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import atomvec as av
from atomvec import analyze, paper, plot

plot.use_style()

# %%
D = 20
CORPUS = "mp-2021"
LINKAGE = "single"
REPRESENTATIVES = {"Au": "d block", "Fe": "d block", "Nd": "f block"}


# %% [markdown]
# ## Finding the three clusters
#
# The paper gives no rule for where its clusters end, so we need one. We take one element for each, and let its
# cluster grow up the tree until the next merge would bring in one of the other two.


# %%
def find_clusters(vectors, linkage):
    others = vectors.select(s for s in vectors if s not in paper.MAIN_GROUP)
    tree = analyze.cluster_vectors(others, linkage=linkage)
    clusters = dict.fromkeys(REPRESENTATIVES)
    for branch in analyze.list_branches(others, tree):  # from the leaves up
        representatives = [s for s in branch if s in REPRESENTATIVES]
        if len(representatives) == 1:
            clusters[representatives[0]] = branch
    return others, tree, clusters


vector_sets = {
    name: av.Atom2Vec(n_components=D).fit(corpus).vectors_
    for name, corpus in paper.load_corpora(CORPUS).items()
}
vectors = vector_sets[CORPUS]
others, tree, clusters = find_clusters(vectors, LINKAGE)
paper.show_markdown(
    "\n".join(f"- **Like {s}:** {' '.join(clusters[s])}" for s in clusters)
)

# %% mystnb={"figure": {"caption": "Fig. 4a. The vectors of the symbols outside the main groups. The dashed boxes are the clusters around Au, Fe and Nd."}, "image": {"alt": "Tall heat map with a dendrogram, of transition metals, f-block elements and bracketed groups."}}
labels = pd.Series({member: s for s in clusters for member in clusters[s]})
plot.draw_clustermap(others, tree, labels)
plt.show()

# %% tags=["remove-input"]
groups = [symbol for symbol in others if symbol not in paper.ELEMENTS]
nearest = {group: vectors.neighbors(group, 1).index[0] for group in groups}
paper.show_markdown(f"""
    Most lanthanoids are interchangeable in compounds, and their rows are nearly
    the same. Of the {len(groups)} bracketed groups,
    {sum(symbol in groups for symbol in nearest.values())} are nearest to another
    group: {", ".join(f"{group} to {s}" for group, s in nearest.items())}.
""")


# %% [markdown]
# ## Shared dimensions
#
# The paper finds one dimension that marks both metal clusters. It finds another that the iron-like
# metals share with group II, and reads that as their common charge of +2. As
# [before](periodic-table.md#single-dimensions), a score of 1 means that one dimension alone separates
# a set from the rest. The second score is the lowest of three, so that the dimension has to mark the
# iron-like metals, group II, and both together.


# %%
def score_dimensions(vectors):
    others, _, clusters = find_clusters(vectors, LINKAGE)
    iron_like, table = clusters["Fe"], vectors.to_frame()
    group_two = [s for s, group in paper.MAIN_GROUP.items() if group == "II"]
    metals = analyze.score_separation(
        others.to_frame(), clusters["Au"] + iron_like
    )
    divalent = [
        analyze.score_separation(table.drop(group_two), iron_like),
        analyze.score_separation(table.drop(iron_like), group_two),
        analyze.score_separation(table, iron_like + group_two),
    ]
    scores = pd.DataFrame(
        {
            "Au-like and Fe-like": metals,
            "Fe-like and II": pd.DataFrame(divalent).min(),
        }
    )
    best = scores.idxmax().astype(int) + 1
    return pd.DataFrame({"Best dimension": best, "Score": scores.max()})


dimension_scores = {
    name: score_dimensions(v) for name, v in vector_sets.items()
}
pd.concat(dimension_scores).round(2)

# %% [markdown]
# ## Verdicts
#
# The conditions are ours, and [not independent of the results](what-reproduces.md#how-to-read-a-verdict).
# The May 2018 snapshot, the closest to the paper's corpus, is tested only if you have
# [downloaded](reference/installation.md) it.

# %% tags=["hide-input"]
CLAIMS = {
    "clusters": (
        "There are Au-like, Fe-like and lanthanoid clusters",
        "Each has at least five members, 80% of them from the expected block",
    ),
    "metals": ("One dimension marks both metal clusters", "It scores 0.9"),
    "divalent": (
        "Fe-like metals share a dimension with group II",
        "It scores 0.9",
    ),
}


def compute_purities(clusters):
    return np.array(
        [
            np.mean([paper.get_family(s) == block for s in clusters[symbol]])
            for symbol, block in REPRESENTATIVES.items()
        ]
    )


def judge_claims(name):
    *_, clusters = find_clusters(vector_sets[name], LINKAGE)
    sizes = np.array([len(members) for members in clusters.values()])
    purities = compute_purities(clusters)
    metals, divalent = dimension_scores[name]["Score"]
    return {
        "clusters": (
            paper.judge_claim(*(sizes >= 5) & (purities >= 0.8)),
            "{}, {} and {} members".format(*sizes)
            + f", at least {purities.min():.0%} from the expected block",
        ),
        "metals": (paper.judge_claim(metals >= 0.9), f"score {metals:.2f}"),
        "divalent": (
            paper.judge_claim(divalent >= 0.9),
            f"score {divalent:.2f}",
        ),
    }


findings = {name: judge_claims(name) for name in vector_sets}
paper.report_verdicts(CLAIMS, findings, "beyond-main-groups")

# %% tags=["remove-cell"]
paper.record_results(purity=compute_purities(clusters).min())

# %% [markdown]
# ## Caveats
#
# Which dimension carries which pattern changes with the corpus, so a claim about single dimensions
# can fail here and still have been true of the paper's snapshot. A bracketed group occurs only where
# the database happened to write brackets, which makes its vector less trustworthy than an element's.

# %% [markdown]
# ## Exercises
#
# **1.** Most lanthanoids are +3, but Eu and Yb are often +2. Do their nearest neighbours show that? If
# not, compare each lanthanoid's cosine with Sr, which is always +2.

# %% tags=["solution"]
lanthanoids = [s for s in paper.ELEMENTS[56:71] if s in vectors]
cosines = vectors.neighbors("Sr", k=len(vectors))[lanthanoids]
leaders = ", ".join(f"{s} ({c:.2f})" for s, c in cosines.nlargest(3).items())
nearest = {s: ", ".join(vectors.neighbors(s).index) for s in ("Eu", "Yb")}
paper.show_markdown(f"""
    Only faintly. Eu is nearest to {nearest["Eu"]}, and Yb to {nearest["Yb"]}.
    Most of those are +3: a database that is filled by substitution puts Eu and
    Yb wherever it puts other lanthanoids. The +2 state is clearer in the
    comparison with Sr. The lanthanoids closest to Sr are {leaders}, against a
    median of {cosines.median():.2f}.
""")

# %% [markdown]
# **2.** Set `LINKAGE = "average"`. Which symbols change cluster?

# %% tags=["solution"]
*_, average_clusters = find_clusters(vectors, "average")
for symbol, members in clusters.items():
    before, after = set(members), set(average_clusters[symbol])
    gained, lost = (
        ", ".join(sorted(change)) or "nothing"
        for change in (after - before, before - after)
    )
    paper.show_markdown(
        f"The cluster around {symbol} gains {gained}, and loses {lost}."
    )
