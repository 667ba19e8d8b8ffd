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
# # From elements to formulas
#
# The paper's title promises atoms learned *for materials discovery*. A chemist who sets out to
# discover something usually knows the elements, and not the formula. Can the vectors supply it? We take
# one chemical system from its elements to a phase diagram, and then test the method on systems that it
# has never seen.

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import atomvec as av
from atomvec import paper, plot

plot.use_style()

# %%
SYSTEM = "Li-Y-Cl"  # two or three elements
K = 10  # proposals for each system
N_SYSTEMS = 50  # systems in the small test

# %% [markdown]
# ## The nearest analog
#
# Two atoms have similar vectors when they stand in for each other in known formulas. So we can run the
# idea backwards: a formula is plausible if swapping its atoms for similar ones gives a known compound.
#
# Write a formula's counts in ascending order, and call that its *pattern*. Li₃YCl₆ has the pattern
# (1, 3, 6), as does cryolite, Na₃AlF₆. Match their elements by count: Y with Al, Li with Na, and Cl with
# F. The known compound of that pattern whose matched elements have the highest mean cosine similarity
# is the *nearest analog*, and *its* space group is a first guess at the structure.

# %%
av.find_analogs(["Li3YCl6", "BaZrS3", "Cs2AgInBr6"])

# %% [markdown]
# The known compounds are those within 0.05 eV/atom of being stable in the Materials Project (MP), which
# is computed, and those in the Crystallography Open Database (COD), which collects crystal structures
# from experiments.
#
# ## A score for every formula
#
# One close analog may be an accident, and many are evidence. So a candidate $q$ gets a term from each
# known compound $a$ of its pattern:
#
# $$
# \text{score}(q) = \log \sum_a w_a \prod_j k(q_j, a_j), \qquad
# k(x, y) = \begin{cases} 1 & x = y \\ e^{-\lambda - \beta\,(1 - \cos(f_x, f_y))} & x \ne y \end{cases}
# $$
#
# The product is over the matched elements, and $f_x$ is the vector of $x$. Every substitution costs
# $\lambda$, and a dissimilar one costs more. The weight $w_a$ is 1 for a stable compound, and less for
# others; [the reference](reference/analogs.md#the-score) has the values. To search a system, we put its
# elements into every known pattern in every order, and keep the formulas whose charges can balance.

# %%
proposals = av.propose_formulas(SYSTEM, k=K)
proposals.drop(columns=["known_in", "analog_similarity"]).round(2)

# %% tags=["remove-input"]
first, second, third = proposals.head(3).itertuples()
paper.show_markdown(f"""
    {first.formula} and {second.formula} lead. The score is a logarithm, so
    {first.formula} has {np.exp(first.analog_score - third.analog_score):.0f}
    times the evidence of the third, {third.formula}. The databases hold
    {proposals["known"].sum() or "none"} of these {len(proposals)} formulas.
""")

# %% [markdown]
# Li₃YCl₆ is a real solid electrolyte for batteries, which our snapshots lack. Finding it is no forecast:
# they do hold close relatives, such as Li₃YBr₆ and Li₃ErCl₆.
#
# ## The phase diagram
#
# A score is not an energy. To exist at equilibrium, a compound must lie below every mixture of other
# phases with the same atoms. The [encoder](learning-from-properties.md) estimates that difference, the
# decomposition energy, which is negative for a compound that beats the mixture.

# %% tags=["hide-input"]
estimates = av.estimate_properties(proposals["formula"])
lines = [
    f"| {row.formula} | {row.decomposition_energy:+.3f} "
    f"| {row.decomposition_energy_lower:+.3f} to "
    f"{row.decomposition_energy_upper:+.3f} | {row.competing_phases} |"
    for row in estimates.head(5).itertuples()
]
header = "| Formula | eV/atom | 90% interval | Competes with |\n" + "|---" * 4
paper.show_markdown("\n".join([header + "|", *lines]))

# %% tags=["remove-input"]
is_undecided = (estimates["decomposition_energy_lower"] < 0) & (
    estimates["decomposition_energy_upper"] > 0
)
paper.show_markdown(f"""
    For {is_undecided.sum()} of the {len(estimates)} proposals the interval
    includes zero, so the estimate cannot say whether they are stable. Nor does a
    few hundredths of an eV above the hull rule a compound out: Li₃YCl₆ has been
    made.
""")

# %% [markdown]
# The diagram shows where those mixtures come from. A *tie line* joins two stable phases that can
# coexist. A proposal on a line competes with its two ends, and one inside a triangle with its three
# corners.

# %% mystnb={"figure": {"caption": "The stable phases of the Materials Project, their tie lines, and the proposals by rank. A point's distance from a side gives its share of the opposite element."}, "image": {"alt": "A triangle with lithium, yttrium and chlorine at its corners. Ten numbered proposals lie along the line from LiCl to YCl3."}}
elements = SYSTEM.split("-")
phases, energies = av.get_stable_phases(elements)
stable = pd.DataFrame({"formula": phases.texts, "formation_energy": energies})
plot.draw_phase_diagram(elements, stable, estimates)
plt.show()

# %% [markdown]
# In Li-Y-Cl, charge balance alone puts every proposal on the line from LiCl to YCl₃. Analogy says
# where on that line to look first. One command does all of this, and takes every
# [filter and objective](reference/screening.md) of a screen:
#
# ```bash
# atomvec screen Li-Y-Cl --top 10 --plot diagram.png
# ```
#
# ## Does it find what exists?
#
# To test the method, hide some ternary systems, and ask for them back. Their compounds must leave both
# the analogs and the formulas that the vectors learn from. *Recall* is the share of their stable
# compounds that come back among each system's first ten proposals. Here is the test in small.

# %%
mp = av.load_table("mp-2024")
compounds = av.parse_formulas(mp["formula"], literal=True)
systems = compounds.hash_systems()
is_target = (compounds.sizes == 3) & (mp["hull"] == 0).to_numpy()
hidden = np.random.default_rng(0).choice(
    np.unique(systems[is_target]), N_SYSTEMS, replace=False
)
targets = compounds.take(is_target & np.isin(systems, hidden))

known = av.build_corpus().compounds
corpus = av.build_corpus(known.take(~np.isin(known.hash_systems(), hidden)))
training = compounds.take(~np.isin(systems, hidden))


# %%
def learn_vectors(d):
    model = av.Atom2Vec(d, groups=False, min_frequency=0)
    return model.fit(training).vectors_


def compute_recall(vectors):
    formulas = []
    for system in {
        frozenset(av.parse_formula(f, literal=True)) for f in targets.texts
    }:
        found = av.propose_formulas(system, K, vectors=vectors, corpus=corpus)
        formulas.extend(found["formula"])
    hashes = av.parse_formulas(formulas).hash_compositions()
    return np.isin(targets.hash_compositions(), hashes).mean()


sample_recall = compute_recall(learn_vectors(20))
paper.show_markdown(f"""
    Of the {len(targets)} stable compounds in {N_SYSTEMS} hidden systems,
    {sample_recall:.0%} come back.
""")

# %% [markdown]
# ## Do the learned vectors help?
#
# So few systems cannot separate close methods. `make analogs` runs the test in full, on eight folds
# that each hide a tenth of all systems, and we load its record. It tries four other rankings:
#
# - **Magpie** vectors are tabulated properties of the elements.
# - **One-hot** vectors know only whether two elements are the same.
# - **Random** vectors add meaningless likenesses to that.
# - **Pattern frequency** ignores the elements, and prefers common patterns.
#
# Each vector set has its own $\beta$ and $\lambda$, chosen on two other folds.
#
# MP was itself filled partly by substituting elements in known structures, and a database filled by
# substitution flatters analogy. So the second test asks for the compounds of COD that MP lacks.

# %% tags=["hide-input"] mystnb={"figure": {"caption": "Recall among the first ten proposals, on hidden ternary systems. Bars are means, dots are single folds, and \u00b1 is their standard deviation."}, "image": {"alt": "Two panels of horizontal bars for five rankings. Every bar is far longer for the Materials Project than for the compounds that only COD has."}}
record = av.load_benchmark("analogs-recall")
record["recall"] = record["found"] / record["compounds"]
record["space_group"] = record["right_space_group"] / record["compounds"]
TITLES = {"MP": "Stable in MP", "COD only": "In COD, and not in MP"}


def get_folds(source, column):
    rows = record[record["source"] == source]
    return dict(list(rows.groupby("method", sort=False)[column]))


_, axes = plt.subplots(2, figsize=(6.4, 4.8), sharex=True)
for ax, (source, title) in zip(axes, TITLES.items(), strict=True):
    plot.draw_errors(get_folds(source, "recall"), "Recall at 10", ax)
    ax.set(title=title, xlim=(0, 1.2), xticks=np.linspace(0, 1, 6))
    ax.label_outer()
plt.show()

# %% tags=["remove-input"]
totals = record[record["method"] == "Atom2Vec"].groupby("source").sum()
on_mp, on_cod = totals.loc["MP"], totals.loc["COD only"]
paper.show_markdown(f"""
    With Atom2Vec, {on_mp.found:,} of MP's {on_mp.compounds:,} stable compounds
    come back. Another {on_mp.compounds - on_mp.balanced} fail charge balance,
    so no ranking could return them; among those that pass, recall is
    {on_mp.found / on_mp.balanced:.2f}. Of the {on_cod.compounds} compounds that
    only COD has, {on_cod.found} come back, and
    {on_cod.compounds - on_cod.balanced} fail charge balance.
""")

# %% [markdown]
# The same hidden compounds test the guess at the structure. Pattern frequency guesses the pattern's
# most common space group.

# %% tags=["remove-input"]
space_groups = pd.DataFrame(
    {
        title: {
            method: paper.format_errors(shares, 2)
            for method, shares in get_folds(source, "space_group").items()
        }
        for source, title in TITLES.items()
    }
)
space_groups.rename_axis(columns="Share with the right space group")

# %% [markdown]
# ## Verdict
#
# The claim is that Atom2Vec's recall beats another ranking's. We judge it by the paired test of the
# [elpasolites](elpasolites.md#verdicts), over the eight folds. The learned vectors *help* if they beat
# the three rankings that have no likeness between elements to go on.

# %% tags=["hide-input"]
CONTROLS = ["One-hot", "Random", "Pattern frequency"]


def judge_rankings(source):
    folds = get_folds(source, "recall")
    misses = 1 - folds.pop("Atom2Vec")
    return {m: paper.compare_errors(misses, 1 - folds[m]) for m in folds}


verdicts = pd.DataFrame({TITLES[s]: judge_rankings(s) for s in TITLES})
verdicts.rename_axis(columns="Atom2Vec beats")

# %% tags=["remove-input"]
helps_mp, helps_cod = (
    paper.combine_verdicts(*verdicts.loc[CONTROLS, title]) for title in verdicts
)
magpie_mp, magpie_cod = verdicts.loc["Magpie"]
recalls = get_folds("MP", "recall")
paper.show_markdown(f"""
    | Claim | Stable in MP | In COD, and not in MP |
    |---|---|---|
    | The learned vectors help | **{helps_mp}** | **{helps_cod}** |
    | They beat tabulated properties | **{magpie_mp}** | **{magpie_cod}** |

    On MP, one-hot vectors already reach {recalls["One-hot"].mean():.2f},
    beside Atom2Vec's {recalls["Atom2Vec"].mean():.2f}. Most of the recall needs only
    the patterns, charge balance, and analogs that share some elements.
""")

# %% tags=["remove-cell"]
paper.record_results(
    first_proposal=first.formula,
    sample_recall=sample_recall,
    recall=recalls["Atom2Vec"],
    recall_cod=get_folds("COD only", "recall")["Atom2Vec"],
    space_group=get_folds("MP", "space_group")["Atom2Vec"],
    verdict_helps=helps_mp,
    verdict_helps_cod=helps_cod,
    verdict_magpie=magpie_mp,
)

# %% [markdown]
# ## Caveats
#
# - Analogy returns only patterns that some known compound has. It cannot propose a new one.
# - Every hidden system has a compound to find. Given elements that form none, the method still returns
#   a list, so check the energies.
# - Neither test is a sample of future discoveries. MP's favours analogy. COD's keeps only what MP
#   left out, which includes organic molecules, and hydrates whose hydrogen atoms were never located.
# - A space group is not a structure, and one formula can crystallise in several. Li₃YCl₆ is
#   reported as trigonal, while its nearest analog is monoclinic.

# %% [markdown]
# ## Exercises
#
# **1.** How many dimensions does analogy need? Repeat the small test with $d = 3$.

# %% tags=["solution"]
low_recall = compute_recall(learn_vectors(3))
difference = round((sample_recall - low_recall) * len(targets))
paper.show_markdown(f"""
    Three dimensions give a recall of {low_recall:.0%}, and twenty
    {sample_recall:.0%}: a difference of {abs(difference)} among {len(targets)}
    compounds. So three dimensions keep {low_recall / sample_recall:.0%} of the
    recall. Raise `N_SYSTEMS` before you rank two close settings.
""")

# %% [markdown]
# **2.** Hide the system Li-La-Zr-O from the analogs. Does the garnet electrolyte Li₇La₃Zr₂O₁₂ come
# back, and which compound points to it?

# %% tags=["solution"]
garnet = av.parse_formulas(["Li7La3Zr2O12"])
others = known.take(known.hash_systems() != garnet.hash_systems())
ranking = av.propose_formulas("Li-La-Zr-O", k=1000, corpus=others)
hashes = av.parse_formulas(ranking["formula"]).hash_compositions()
[row] = ranking[hashes == garnet.hash_compositions()].itertuples()
paper.show_markdown(f"""
    It comes back at rank {row.Index + 1} of {len(ranking)}. Its nearest analog
    is {row.analog}, in space group {row.space_group}. The shipped vectors have
    seen this system, so the test is easier than the ones above.
""")
