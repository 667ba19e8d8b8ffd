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
# # Half-Heusler compounds
#
# Do the vectors help when there are only a few hundred compounds, most with transition metals? The
# paper tries two tasks on half-Heusler compounds, ABC (its Fig. 4b to 4d): predicting the formation
# energy, and telling metals from insulators.

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import atomvec as av
from atomvec import paper, plot

plot.use_style()

# %%
D = 20
N_SPLITS = 10

# %% [markdown]
# ## The compounds

# %% mystnb={"figure": {"caption": "Fig. 4b. The half-Heusler cell. A and C form a rock-salt lattice, and B fills half of its tetrahedral holes."}, "image": {"alt": "A cubic cell with three kinds of atom."}}
paper.draw_half_heusler()
plt.show()

# %% [markdown]
# The paper's text does not list its 250 or so compounds, so we use a [stand-in](reference/data.md) from
# the Materials Project. A formula does not say which atom sits where, so we order the three by
# electronegativity. The vector sets are [those of the elpasolites](elpasolites.md#what-we-compare).

# %%
CORPUS = "mp-2021"
corpora, vector_sets = paper.load_corpora(CORPUS), {}
for name, corpus in corpora.items():
    vector_sets[name, "Model-free"] = av.Atom2Vec(D).fit(corpus).vectors_
    vector_sets[name, "Model-based"] = (
        av.ModelBasedAtom2Vec(D).fit(corpus).vectors_
    )
    vector_sets[name, "Model-based, SGD"] = paper.load_sgd_vectors(name)
variant = av.ModelBasedAtom2Vec(D, "bilinear", exclude_own_element=True)
vector_sets |= {
    (CORPUS, "Model-based variant"): variant.fit(corpora[CORPUS]).vectors_,
    (CORPUS, "Empirical"): paper.make_empirical_vectors(D),
    (CORPUS, "Empirical, unpadded"): paper.make_empirical_vectors(2),
    (CORPUS, "One-hot"): av.load_vectors("one-hot"),
    (CORPUS, "Random"): paper.make_random_vectors(D),
}
full_table = av.load_table("half-heusler")
table = paper.select_supported_rows(full_table, vector_sets.values())
paper.show_markdown(f"""
    All sets have vectors for {len(table)} of the {len(full_table)} compounds.
""")


# %% [markdown]
# ## Formation energy
#
# With so few rows the paper uses ridge regression: a linear model, with a penalty on large weights.
# We choose the penalty on each split's validation rows.


# %% mystnb={"figure": {"caption": "Fig. 4c. Test errors of ridge regression. Bars are means, dots are single splits, and the controls are grey."}, "image": {"alt": "Horizontal bars of error for eight kinds of vector."}}
def compute_errors(vectors, formulas, target, splits):
    featurizer = av.SiteFeaturizer(
        "ABC", ties="electronegativity", vectors=vectors
    )
    features = featurizer.fit_transform(formulas)
    return paper.compute_linear_errors(features, target, splits)


def select_corpus(errors, corpus):
    return {kind: errors[name, kind] for name, kind in errors if name == corpus}


compounds = av.parse_formulas(table["formula"])
splits = paper.make_paper_splits(compounds, N_SPLITS)
energy_errors = {
    key: compute_errors(vectors, compounds, table["energy"], splits)
    for key, vectors in vector_sets.items()
}
plot.draw_errors(
    select_corpus(energy_errors, CORPUS), "Mean absolute error (eV/atom)"
)
plt.show()

# %% tags=["remove-input"]
means = pd.DataFrame(select_corpus(energy_errors, CORPUS)).mean()
paper.show_markdown(f"""
    Model-free vectors give {means["Model-free"]:.3f} eV/atom, and the empirical
    features {means["Empirical"]:.3f}. Model-based vectors give
    {means["Model-based"]:.3f} when trained by Adam, and
    {means["Model-based, SGD"]:.3f} by the paper's optimiser. The one-hot
    control gives {means["One-hot"]:.3f}.
""")

# %% [markdown]
# ## Metal or insulator?
#
# The 18-electron rule says that a half-Heusler compound has a band gap when its three atoms bring 18
# valence electrons, which fill the s, p and d shells. We count electrons by the group number from 1 to
# 18, less 10 in the p block, and 3 for a lanthanoid: Ti has 4, Ni 10 and Sn 4. Compounds without d electrons close their shells at 8, so we
# also show the rule "8 or 18".

# %%
examples = ["TiNiSn", "LuPtBi", "LiMgN", "TiCoSn"]
pd.DataFrame([paper.count_electrons(examples)], ["Valence electrons"], examples)

# %% [markdown]
# We compare the rules with logistic regression, the linear model for two classes, on the compounds
# whose gap we have.

# %% mystnb={"figure": {"caption": "Fig. 4d. The fraction of test compounds put in the wrong class."}, "image": {"alt": "Horizontal bars of error rate for the two electron rules and eight kinds of vector, with widely scattered dots."}}
gap_table = table.dropna()
gap_compounds = av.parse_formulas(gap_table["formula"])
is_insulator = gap_table["gap"].to_numpy() > 0
gap_splits = paper.make_paper_splits(gap_compounds, N_SPLITS)
error_rates = {
    key: compute_errors(vectors, gap_compounds, is_insulator, gap_splits)
    for key, vectors in vector_sets.items()
}

electrons = paper.count_electrons(gap_compounds)
rule_predictions = {
    "18-electron rule": electrons == 18,
    "8 or 18 electrons": np.isin(electrons, (8, 18)),
}
rule_rates = {
    rule: [
        np.mean((predicted != is_insulator)[roles == "test"])
        for roles in gap_splits
    ]
    for rule, predicted in rule_predictions.items()
}
plot.draw_errors(rule_rates | select_corpus(error_rates, CORPUS), "Error rate")
plt.show()

# %% tags=["remove-input"]
rates = pd.DataFrame(rule_rates | select_corpus(error_rates, CORPUS)).mean()
paper.show_markdown(f"""
    The 18-electron rule is wrong for {rates["18-electron rule"]:.0%} of the
    test rows, model-free vectors for {rates["Model-free"]:.0%}, and model-based
    ones for {rates["Model-based"]:.0%}. But random vectors give
    {rates["Random"]:.0%}, so this test says little about what was learned. The
    rule "8 or 18" gives {rates["8 or 18 electrons"]:.0%}. Of the
    {len(gap_table)} compounds, a split has only {np.sum(gap_splits[0] == "test")} test rows, so one compound
    moves its dot a long way.
""")

# %% [markdown]
# ## Verdicts
#
# *Beats* is the same paired test as for the [elpasolites](elpasolites.md#verdicts). The conditions
# are ours, and [not independent of the results](what-reproduces.md#how-to-read-a-verdict). Energy errors are
# in eV/atom, and the columns name the corpus that the vectors come from.

# %% tags=["hide-input"]
CLAIMS = {
    "energy": (
        "Both kinds of learned vectors beat empirical features on energies",
        "Holds if both do, and in part if one does",
    ),
    "sgd": (
        "Model-based vectors beat empirical features, with the paper's optimiser",
        "The recorded run at $d = 20$",
    ),
    "level": (
        "The better kind reaches 0.27 eV/atom",
        "Inconclusive if it misses by less than the standard deviation over splits",
    ),
    "rule": (
        "Both are about as good as the 18-electron rule",
        "Fails if the rule beats either, and holds if both beat it. So few rows "
        "cannot show a tie, so all else is inconclusive",
    ),
}


def describe_errors(errors, name, baseline):
    kinds = [
        f"{kind.lower()} {paper.format_errors(errors[name, kind], 2)}"
        for kind in ("Model-free", "Model-based")
    ]
    return f"{' and '.join(kinds)}, against {paper.format_errors(baseline, 2)}"


def judge_claims(name):
    keys = [(name, "Model-free"), (name, "Model-based")]
    empirical, rule = (
        energy_errors[CORPUS, "Empirical"],
        rule_rates["18-electron rule"],
    )
    on_energy = [
        paper.compare_errors(energy_errors[key], empirical) for key in keys
    ]
    sgd = energy_errors[name, "Model-based, SGD"]

    best = min((energy_errors[key] for key in keys), key=np.mean)
    level = paper.judge_claim(best.mean() <= 0.27)
    if 0 < best.mean() - 0.27 < best.std(ddof=1):
        level = paper.INCONCLUSIVE

    on_gaps = {paper.compare_errors(error_rates[key], rule) for key in keys}
    against_rule = (
        paper.HOLDS if on_gaps == {paper.HOLDS} else paper.INCONCLUSIVE
    )
    return {
        "energy": (
            paper.combine_verdicts(*on_energy),
            describe_errors(energy_errors, name, empirical),
        ),
        "sgd": (
            paper.compare_errors(sgd, empirical),
            " against ".join(
                paper.format_errors(e, 2) for e in (sgd, empirical)
            ),
        ),
        "level": (level, paper.format_errors(best)),
        "rule": (
            paper.FAILS if paper.FAILS in on_gaps else against_rule,
            "error rates of " + describe_errors(error_rates, name, rule),
        ),
    }


findings = {name: judge_claims(name) for name in corpora}
paper.report_verdicts(CLAIMS, findings, "half-heuslers")

# %% tags=["remove-cell"]
paper.record_results(
    n_rows=len(table),
    free=energy_errors[CORPUS, "Model-free"],
    based=energy_errors[CORPUS, "Model-based"],
    empirical=energy_errors[CORPUS, "Empirical"],
    rule=rule_rates["18-electron rule"],
)

# %% [markdown]
# ## Caveats
#
# These are not the paper's compounds, so a verdict here says whether its finding carries over to a
# similar set. The gaps are computed, and such calculations tend to underestimate them: some of our
# metals may be narrow-gap semiconductors.

# %% [markdown]
# ## Exercises
#
# **1.** How do tabulated element properties compare on the energies? Try `av.load_vectors("magpie")`.

# %% tags=["solution"]
magpie = compute_errors(
    av.load_vectors("magpie"), compounds, table["energy"], splits
)
free = energy_errors[CORPUS, "Model-free"]
comparison = {paper.HOLDS: "better", paper.FAILS: "worse"}.get(
    paper.compare_errors(magpie, free), "about as well"
)
paper.show_markdown(f"""
    They do {comparison}: Magpie's properties give {paper.format_errors(magpie)}
    eV/atom, and model-free vectors {paper.format_errors(free)}.
""")

# %% [markdown]
# **2.** The electron rules need no training, so they can be scored on every compound. Which kind of
# mistake does the 18-electron rule make more often?

# %% tags=["solution"]
missed_gaps = np.sum(is_insulator & (electrons != 18))
false_gaps = np.sum(~is_insulator & (electrons == 18))
mistake = "misses a gap" if missed_gaps > false_gaps else "predicts a false gap"
paper.show_markdown(f"""
    It more often {mistake}.
    It calls {missed_gaps} insulators metals, of which
    {np.sum(is_insulator & (electrons == 8))} have 8 electrons, and it predicts a
    gap for {false_gaps} metals.
""")
pd.crosstab(
    pd.Series(np.where(is_insulator, "Insulator", "Metal"), name="Computed"),
    pd.Series(np.where(electrons == 18, "18", "Other"), name="Electrons"),
)
