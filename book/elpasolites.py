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
# # Elpasolites
#
# Are the vectors good for anything? The paper feeds them to a small neural network that predicts the
# formation energies of elpasolites, crystals with the formula ABC₂D₆ (its Fig. 3). A *formation
# energy* compares a compound with its elements, per atom. We do the same, and add two controls that the
# paper lacks.

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy import stats

import atomvec as av
from atomvec import paper, plot

plot.use_style()

# %%
SMALL_D, D, LARGE_D = 10, 20, 30
N_HIDDEN = 10
N_SPLITS = 10

# %% tags=["remove-input"]
full_table, is_paper_table = paper.load_elpasolites()
if is_paper_table:
    data_note = "The elpasolites are the paper's own table: the energies by Faber et al., without the noble gases."
else:
    data_note = (
        "The paper's elpasolite table is not downloaded, so a stand-in from the Materials Project is "
        "used, and the claims are not tested: the verdicts quote the last full build. "
        "[Run `make fetch`](reference/installation.md) to get the table."
    )
paper.show_markdown(f"> {data_note}")

# %% [markdown]
# ## The crystal and the network
#
# The network's input $l$ is the four sites' vectors, end to end. It has one hidden layer:
#
# $$h = \mathrm{ReLU}(W l + b), \qquad E = w \cdot h + e,$$
#
# where ReLU sets negative numbers to zero. Swapping A and B gives the same crystal, so we always put
# the lower atomic number first.

# %% mystnb={"figure": {"caption": "Fig. 3a and 3b. The elpasolite cell, and the network."}, "image": {"alt": "A cubic cell with four kinds of atom, beside a diagram of four input blocks joined to ten hidden units and one output."}}
_, (left, right) = plt.subplots(1, 2, figsize=(7.6, 3.4))
paper.draw_elpasolite(left).set_title("a")
paper.draw_network(N_HIDDEN, right).set_title("b")
plt.show()

# %% [markdown]
# ## What we compare
#
# - **Model-free** and **model-based** vectors, the latter with the inverse-square score and trained
#   by Adam. The set marked **SGD** uses the paper's own optimiser. That is slow, so it is loaded from
#   a [recorded run](model-based.md#the-papers-optimiser).
# - **Empirical** features, the paper's baseline: period and group, padded to $d$ with random numbers.
#   We also show the pair without padding.
# - Our bilinear **variant** of the [model-based method](model-based.md).
# - Two controls with no chemistry in them. **Random** vectors give each element $d$ fixed random
#   numbers, and **one-hot** vectors give each element an input of its own.
#
# We learn the vectors from `mp-2021`. If the snapshot of May 2018, which is closer to the paper's
# corpus, is downloaded, those that the verdicts need are learned from it too.

# %%
CORPUS = "mp-2021"
corpora, vector_sets = paper.load_corpora(CORPUS), {}
for name, corpus in corpora.items():
    for d in (SMALL_D, D, LARGE_D):
        vector_sets[name, "Model-free", d] = av.Atom2Vec(d).fit(corpus).vectors_
        if name == CORPUS or d == D:
            model = av.ModelBasedAtom2Vec(d).fit(corpus)
            vector_sets[name, "Model-based", d] = model.vectors_
    vector_sets[name, "Model-based, SGD", 20] = paper.load_sgd_vectors(name)

variant = av.ModelBasedAtom2Vec(D, "bilinear", exclude_own_element=True)
vector_sets[CORPUS, "Model-based variant", D] = variant.fit(
    corpora[CORPUS]
).vectors_
for d in (SMALL_D, D, LARGE_D):
    vector_sets[CORPUS, "Empirical", d] = paper.make_empirical_vectors(d)
    vector_sets[CORPUS, "Random", d] = paper.make_random_vectors(d)
vector_sets[CORPUS, "Empirical, unpadded", 2] = paper.make_empirical_vectors(2)

# %% [markdown]
# Every set gets the same compounds and the same random splits: 80% to train on, 10% to decide when to
# stop, and 10% to test. A formula that occurs twice stays on one side. The inputs are standardised on
# the training rows, and the optimiser is Adam; the paper specifies neither.

# %%
table = paper.select_supported_rows(full_table, vector_sets.values())
compounds = av.parse_formulas(table["formula"])
energy = table["energy"].to_numpy()
splits = paper.make_paper_splits(compounds, N_SPLITS)

elements = list(compounds.count_occurrences())
one_hot_key = CORPUS, "One-hot", len(elements)
vector_sets[one_hot_key] = av.AtomVectors(elements, np.eye(len(elements)))
paper.show_markdown(f"""
    All sets have vectors for {len(table):,} of the {len(full_table):,}
    compounds.
""")

# %%
features, runs = {}, {}
for key, vectors in vector_sets.items():
    featurizer = av.SiteFeaturizer("ABC2D6", equivalent="AB", vectors=vectors)
    features[key] = featurizer.fit_transform(compounds)
    runs[key] = paper.train_networks(
        features[key], energy, splits, n_hidden=N_HIDDEN
    )
errors = {key: run.test_errors for key, run in runs.items()}

# %% [markdown]
# ## The weights
#
# The paper finds the heaviest weights on site D, the anion.

# %% mystnb={"figure": {"caption": "Fig. 3c. The weights from the inputs to the hidden units in the first split's network, with the smallest model-free vectors."}, "image": {"alt": "Heat map of hidden units against inputs, divided into the four sites."}}
weights = runs[CORPUS, "Model-free", SMALL_D].weights
_, ax = plt.subplots(figsize=(7.2, 2.7))
plot.draw_heatmap(
    pd.DataFrame(weights[0], range(1, N_HIDDEN + 1)), "Weight", ax=ax
)
ax.set_xticks(
    np.arange(0.5, 4) * SMALL_D - 0.5, [f"Site {site}" for site in "ABCD"]
)
ax.vlines(np.arange(1, 4) * SMALL_D - 0.5, -0.5, N_HIDDEN - 0.5, color="black")
ax.set_ylabel("Hidden unit")
plt.show()

# %% tags=["hide-input"]
site_d_counts = {}
for name in corpora:
    magnitudes = np.abs(runs[name, "Model-free", SMALL_D].weights)
    by_site = magnitudes.reshape(N_SPLITS, N_HIDDEN, 4, SMALL_D).mean(
        axis=(1, 3)
    )
    site_d_counts[name] = np.sum(by_site.argmax(axis=1) == 3)
paper.show_markdown(f"""
    Site D has the largest mean absolute weight in {site_d_counts[CORPUS]} of
    our {N_SPLITS} networks.
""")

# %% [markdown]
# ## The errors

# %% mystnb={"figure": {"caption": "Fig. 3d. Test errors with vectors from mp-2021. Bars are means, dots are single splits, and the numbers give the mean and standard deviation. The controls are grey."}, "image": {"alt": "Horizontal bars of error for each kind of vector and dimension. Each bar has a dot for each split."}}
plot.draw_errors(
    {
        f"{kind}, d = {d}": errors[name, kind, d]
        for name, kind, d in sorted(errors)
        if name == CORPUS
    },
    "Mean absolute error (eV/atom)",
)
plt.show()

# %% tags=["remove-input"]
means = {key[1:]: errors[key].mean() for key in errors if key[0] == CORPUS}
leads = ", ".join(
    f"{means['Empirical', d] - means['Model-free', d]:.3f} at $d = {d}$"
    for d in (SMALL_D, D, LARGE_D)
)
paper.show_markdown(f"""
    At $d = {D}$, model-free vectors give {means["Model-free", D]:.3f} eV/atom,
    against {means["Empirical", D]:.3f} for the empirical features and
    {means["Random", D]:.3f} for random vectors. The paper's
    [model-based vectors](model-based.md) give {means["Model-based", D]:.3f}
    when trained by Adam, and {means["Model-based, SGD", 20]:.3f} by its own
    optimiser (at $d = 20$), so they do
    {"worse" if means["Model-based, SGD", 20] > means["Random", D] else "better"}
    than random ones.

    The lead of model-free vectors over the empirical features depends on $d$. It
    is {leads}. Without their random padding, the empirical features give
    {means["Empirical, unpadded", 2]:.3f}.

    The controls put this in proportion. One-hot vectors give
    {errors[one_hot_key].mean():.3f}, with no chemistry at all. With
    {len(table):,} compounds made of {len(elements)} elements, the network can
    learn each element for itself.
""")

# %% [markdown]
# ## The residuals

# %% mystnb={"figure": {"caption": "Fig. 3e. Predictions for the first split's test rows, with model-free vectors."}, "image": {"alt": "Scatter of predicted against reference energy along the diagonal, with an inset histogram of the errors."}}
predictions = runs[CORPUS, "Model-free", D].predictions
is_test = splits == "test"
plot.draw_parity(
    energy[is_test[0]], predictions[0, is_test[0]], "energy (eV/atom)"
)
plt.show()

# %% tags=["hide-input"]
moments = {}
for name in corpora:
    residuals = (runs[name, "Model-free", D].predictions - energy)[is_test]
    moments[name] = stats.skew(residuals), stats.kurtosis(residuals)
paper.show_markdown(f"""
    Over all the splits, the errors have a skewness of {moments[CORPUS][0]:.2f}
    and an excess kurtosis of {moments[CORPUS][1]:.2f}. Both are 0 for a normal
    distribution, and a positive kurtosis means heavier tails.
""")

# %% [markdown]
# ## Verdicts
#
# One set *beats* another if its errors are lower on the same splits by a paired t-test at the 5%
# level, with the variance widened because the splits overlap. A difference that fails the test either
# way is *inconclusive*. The conditions are ours, and [not independent of the results](what-reproduces.md#how-to-read-a-verdict).
# Errors are in eV/atom, and the columns name the corpus that the vectors come from.

# %% tags=["hide-input"]
CLAIMS = {
    "error": (
        "The error is as low as 0.15 eV/atom",
        f"The model-free mean at $d = {D}$ is at most 0.15",
    ),
    "larger": (
        "A larger $d$ helps slightly",
        "The largest $d$ has a lower error than the smallest; by less than 20%",
    ),
    "free": ("Model-free vectors beat empirical features", f"At $d = {D}$"),
    "based": (
        "Model-based vectors beat empirical features",
        f"At $d = {D}$, trained by Adam",
    ),
    "sgd": (
        "Model-based vectors beat empirical features, with the paper's optimiser",
        "The recorded run at $d = 20$",
    ),
    "order": (
        "Model-free vectors beat model-based ones",
        "Those trained by Adam; those by the paper's optimiser",
    ),
    "site": (
        "Site D has the heaviest weights",
        "In more than half of the networks",
    ),
    "normal": (
        "The errors are roughly normal",
        "The skewness is within ±0.5; the excess kurtosis within ±1",
    ),
}


def judge_errors(candidate, *baselines):
    verdicts = [paper.compare_errors(candidate, other) for other in baselines]
    others = " and ".join(map(paper.format_errors, baselines))
    evidence = f"{paper.format_errors(candidate)} against {others}"
    return paper.combine_verdicts(*verdicts), evidence


def judge_claims(name):
    free, based = errors[name, "Model-free", D], errors[name, "Model-based", D]
    sgd, empirical = (
        errors[name, "Model-based, SGD", 20],
        errors[CORPUS, "Empirical", D],
    )
    small, large = (
        errors[name, "Model-free", d].mean() for d in (SMALL_D, LARGE_D)
    )
    gain, (skewness, kurtosis) = 1 - large / small, moments[name]
    findings = {
        "error": (
            paper.judge_claim(free.mean() <= 0.15),
            paper.format_errors(free),
        ),
        "larger": (
            paper.judge_claim(gain > 0, 0 < gain < 0.2),
            f"{gain:.0%} less error at $d = {LARGE_D}$ than at {SMALL_D}",
        ),
        "free": judge_errors(free, empirical),
        "based": judge_errors(based, empirical),
        "sgd": judge_errors(sgd, empirical),
        "order": judge_errors(free, based, sgd),
        "site": (
            paper.judge_claim(site_d_counts[name] > N_SPLITS / 2),
            f"in {site_d_counts[name]} of {N_SPLITS} networks",
        ),
        "normal": (
            paper.judge_claim(abs(skewness) < 0.5, abs(kurtosis) < 1),
            f"skewness {skewness:.2f}, excess kurtosis {kurtosis:.2f}",
        ),
    }
    if is_paper_table:
        return findings
    return {
        key: (paper.NOT_TESTED, f"on the stand-in, {evidence}")
        for key, (_, evidence) in findings.items()
    }


findings = {name: judge_claims(name) for name in corpora}
paper.report_verdicts(CLAIMS, findings, "elpasolites")

# %% tags=["remove-cell"]
paper.record_results(
    data_note=data_note,
    table_name="the paper's table" if is_paper_table else "a stand-in table",
    n_rows=len(table),
    free_20=errors[CORPUS, "Model-free", D],
    based_20=errors[CORPUS, "Model-based", D],
    sgd_20=errors[CORPUS, "Model-based, SGD", 20],
    empirical_20=errors[CORPUS, "Empirical", D],
    one_hot=errors[one_hot_key],
)

# %% [markdown]
# ## Caveats
#
# The energies are computed, not measured, and most of these crystals are hypothetical.
# [Faber et al.](https://doi.org/10.1103/PhysRevLett.117.135502), who computed them, report 0.10 eV/atom
# with a kernel model. That is on another table, which includes compounds of the noble gases, and with
# about 10,000 training crystals, so it does not compare directly with the errors here.
#
# Padding the empirical features with noise is meant to be fair, but it also gives the network a
# fingerprint of each element, which is why they beat the unpadded pair. A wider network gains little
# (exercise 1). The Gaussian process of [Better predictions](better-predictions.md) gets much further.

# %% [markdown]
# ## Exercises
#
# **1.** Use 40 hidden units. Does the gap between model-free and one-hot vectors change? Three splits
# are enough for a first look.

# %% tags=["solution"]
keys = (CORPUS, "Model-free", D), one_hot_key
narrow = [errors[key][:3].mean() for key in keys]
wide = [
    paper.train_networks(
        features[key], energy, splits[:3], n_hidden=40
    ).test_errors.mean()
    for key in keys
]
paper.show_markdown(f"""
    With {N_HIDDEN} hidden units, model-free vectors give {narrow[0]:.3f} eV/atom
    and one-hot vectors {narrow[1]:.3f}. With 40 they give {wide[0]:.3f} and
    {wide[1]:.3f}, so the order
    {"reverses" if (narrow[0] > narrow[1]) != (wide[0] > wide[1]) else "stays"}.
    Three splits cannot settle it: the model-free error alone has a standard
    deviation of {errors[keys[0]].std(ddof=1):.3f} over the splits.
""")

# %% [markdown]
# **2.** Keep only 600 compounds. Do learned vectors matter more when data is scarce?

# %% tags=["solution"]
rows = np.random.default_rng(0).permutation(len(table))[:600]
sample_splits = paper.make_paper_splits(compounds.take(rows), N_SPLITS)
free, one_hot = (
    paper.train_networks(
        features[key][rows], energy[rows], sample_splits, n_hidden=N_HIDDEN
    ).test_errors
    for key in keys
)
is_better = paper.compare_errors(free, one_hot) == paper.HOLDS
paper.show_markdown(f"""
    On 600 compounds, model-free vectors give {paper.format_errors(free)} eV/atom
    and one-hot vectors {paper.format_errors(one_hot)}, so the learned vectors
    {"beat" if is_better else "do not clearly beat"} them. Their error is
    {free.mean() / one_hot.mean():.2f} times the one-hot error, against
    {errors[keys[0]].mean() / errors[keys[1]].mean():.2f} times on all
    {len(table):,} compounds.
""")
