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
# # Model-based vectors
#
# Can the vectors be learned by playing a game instead: hide one atom of a compound, and guess it from
# the others? That is the paper's second method. It reports that the result is worse. We find that two of
# its three scores collapse, and show why. The third, which the paper's figures use, is weak too, for a
# reason that we have not found.

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
from scipy import stats

import atomvec as av
from atomvec import analyze, paper, plot

plot.use_style()

# %%
D = 20
CORPUS = "mp-2018"
RANDOM_STATE = 0
SCORES = ["inverse_square", "bilinear", "gaussian"]

# %% [markdown]
# ## The model
#
# The environment's vector is the sum over every atom but the hidden one. For Bi in Bi₂Se₃,
#
# $$f^{env} = f_\mathrm{Bi} + 3 f_\mathrm{Se}.$$
#
# A *score* $S$ rates each candidate atom. The paper tries three, all built on the thought that an
# atom should cancel its environment, as charges do:
#
# | Inverse square | Bilinear | Gaussian |
# |---|---|---|
# | $1 / \lVert f + f^{env} \rVert^2$ | $\exp(-f \cdot f^{env})$ | $\exp(-\lVert f + f^{env} \rVert^2)$ |
#
# Dividing by the sum over all candidates turns scores into probabilities, and training lowers the
# *loss*, the mean of $-\ln$ of the probability given to the right atom:
#
# $$\text{loss} = \mathbb{E}\left[-\ln \frac{S(f_i, f^{env})}{\sum_l S(f_l, f^{env})}\right].$$
#
# Compounds with a rare symbol are left out, since it has no vector to add.
#
# ## Training
#
# We train each score twice. The *faithful* model is the one above. The *variant*, which is ours and
# not the paper's, leaves all of the hidden element out of the sum: $f^{env} = 3 f_\mathrm{Se}$. Both use
# Adam, a form of gradient descent that adapts its step size;
# [the paper's own optimiser](#the-papers-optimiser) follows below.
#
# This chapter trains many models, so it uses `mp-2018`, a smaller corpus without duplicates that comes
# with the package. It is not the May 2018 download.

# %%
formulas = av.parse_formulas(av.load_formulas(CORPUS), groups=True)
models = {}
for kind in ("faithful", "variant"):
    for score in SCORES:
        model = av.ModelBasedAtom2Vec(
            D,
            score,
            exclude_own_element=kind == "variant",
            random_state=RANDOM_STATE,
        )
        models[kind, score] = model.fit(formulas)

# %% tags=["hide-input"]
compounds = paper.filter_compounds(
    formulas, min_symbols=2, max_symbols=4, min_frequency=0.01
)
frequency_loss = stats.entropy(list(compounds.count_occurrences().values()))
failures = [
    f"{kind} {score.replace('_', '-')}"
    for (kind, score), model in models.items()
    if model.loss_curve_[-1] > frequency_loss
]
paper.show_markdown(f"""
    On {CORPUS}, a baseline that knows only how common each atom is has a loss
    of {frequency_loss:.3f}. A model has to get below that to be of any use in
    the game, and {len(failures)} of the {len(models)} do not:
    {", ".join(failures)}.
""")


# %% mystnb={"figure": {"caption": "The loss during training. The dotted line is the loss from the atoms' frequencies alone."}, "image": {"alt": "Six falling curves. The lowest two belong to the bilinear and Gaussian variants."}}
def draw_curves(curves, x, y):
    table = pd.DataFrame(curves).rename(lambda row: row + 1).unstack()
    table = table.rename_axis(["Model", "Score", x]).reset_index(name=y)
    ax = sns.lineplot(table, x=x, y=y, hue="Score", style="Model")
    sns.move_legend(ax, "upper left", bbox_to_anchor=(1, 1))
    return ax


losses = {key: model.loss_curve_ for key, model in models.items()}
ax = draw_curves(losses, "Epoch", "Loss")
ax.axhline(frequency_loss, color="black", linestyle=":")
plt.show()


# %% [markdown]
# ## What they learn, and what they miss
#
# The *rank* below is the number of directions that hold 99.9% of the vectors' squared lengths. The
# last column counts the 34 main-group elements whose nearest neighbour among those 34 is in their own
# group.


# %%
def summarize_run(vectors, loss):
    return {
        "Loss": loss,
        "Rank": analyze.compute_effective_rank(vectors),
        "Own-group neighbours": analyze.count_own_group_neighbors(vectors),
    }


rows = [summarize_run(m.vectors_, m.loss_curve_[-1]) for m in models.values()]
summary = pd.DataFrame(rows, pd.MultiIndex.from_tuples(models))
model_free = av.Atom2Vec(D).fit(formulas).vectors_
free_count = analyze.count_own_group_neighbors(model_free)
paper.show_markdown(
    f"Model-free vectors of the same corpus reach {free_count}."
)
summary.round(3)

# %% mystnb={"figure": {"caption": "The singular values of each set of vectors, as shares of the largest. A curve that plunges means that the later dimensions are unused."}, "image": {"alt": "Six curves on a logarithmic scale. The faithful bilinear and Gaussian curves drop sharply after the second dimension."}}
spectra = {k: np.linalg.svdvals(m.vectors_.values) for k, m in models.items()}
relative = {key: values / values[0] for key, values in spectra.items()}
ax = draw_curves(relative, "Dimension", "Relative singular value")
ax.set(yscale="log", xticks=[1, *range(5, D + 1, 5)])
plt.show()

# %% tags=["remove-input"]
ranks, neighbors = summary["Rank"], summary["Own-group neighbours"]
paper.show_markdown(f"""
    Given {D} dimensions, the faithful bilinear and Gaussian models use
    {ranks["faithful", "bilinear"]} and {ranks["faithful", "gaussian"]}. Their
    variants use {ranks["variant", "bilinear"]} and
    {ranks["variant", "gaussian"]}. With the inverse-square score the faithful
    model uses {ranks["faithful", "inverse_square"]}, and the variant
    {ranks["variant", "inverse_square"]}. In
    {np.mean(compounds.whole_counts > 1):.0%} of the pairs the hidden element
    has more than one atom, so that the two kinds of model differ.
""")

# %% [markdown]
# ## Why two scores collapse
#
# In such a pair the faithful model has the hidden element's own vector in its environment. The bilinear
# score of an element with $n$ atoms then has the factor $e^{-(n-1)\lVert f \rVert^2}$, which penalises
# the right answer for its length: a vector cannot point away from itself. The Gaussian score has a
# similar factor. A direction survives only if it gains more than it costs, and few do, so the vectors
# *collapse* to a low rank. The variant removes just that term, and these two scores regain their rank.
#
# **This does not explain the inverse-square score**, which is the one in the paper's figures. Its
# variant has a higher loss than the faithful model and does not reach full rank, and we have not found
# what limits either.
#
# To check that the collapse is not an accident of training, we start from other random vectors, and
# train with a smaller learning rate for three times as long.

# %%
rows = {}
for score in SCORES:
    model = av.ModelBasedAtom2Vec(
        D, score, learning_rate=0.005, epochs=36, random_state=RANDOM_STATE + 1
    ).fit(formulas)
    rows[score] = summarize_run(model.vectors_, model.loss_curve_[-1])
longer = pd.DataFrame.from_dict(rows, orient="index")
longer.round(3)

# %% [markdown]
# ## The paper's optimiser
#
# The paper trains by plain stochastic gradient descent (SGD), with a learning rate of 0.001, for about
# 100 passes over the data (*epochs*) in batches of 200. That is too slow for a chapter, so this table
# **quotes a recorded run** of `benchmarks/paper_optimizer.py`: the faithful model on `mp-2018`, with
# $d = 20$. The last column is the correlation between the final vectors and the random ones that
# training started from.

# %%
recorded = av.load_benchmark("paper-optimizer").query("corpus == 'mp-2018'")
rows = {
    run.score: summarize_run(
        paper.load_sgd_vectors(run.corpus, run.score), run.loss
    )
    | {"Correlation with the start": run.initial_correlation}
    for run in recorded.itertuples()
}
sgd = pd.DataFrame.from_dict(rows, orient="index")
sgd.round(3)

# %% tags=["remove-input"]
correlations = sgd["Correlation with the start"]
paper.show_markdown(f"""
    The lowest of these losses is {sgd["Loss"].min():.3f}. Above, Adam reached
    {summary.loc["faithful", "Loss"].min():.3f}, and the frequencies alone gave
    {frequency_loss:.3f}. The ranks are {sgd["Rank"].min()} or more, but the
    correlations of {correlations.min():.2f} to {correlations.max():.2f} show
    that part of the random start is still there. These runs have not converged,
    so their rank is no evidence against the collapse. The
    [elpasolite](elpasolites.md#verdicts) and
    [half-Heusler](half-heuslers.md#verdicts) chapters give verdicts with both
    optimisers.
""")

# %% tags=["remove-cell"]
paper.record_results(
    bilinear_rank=ranks["faithful", "bilinear"],
    gaussian_rank=ranks["faithful", "gaussian"],
    variant_rank=ranks["variant", "bilinear"],
    gaussian_variant_rank=ranks["variant", "gaussian"],
    inverse_square_variant_rank=ranks["variant", "inverse_square"],
    inverse_square_loss_gap=summary.loc[("variant", "inverse_square"), "Loss"]
    - summary.loc[("faithful", "inverse_square"), "Loss"],
    longer_rank=longer.loc[["bilinear", "gaussian"], "Rank"].max(),
    faithful_neighbors=neighbors["faithful", "inverse_square"],
    variant_neighbors=neighbors["variant", "bilinear"],
)

# %% [markdown]
# ## Caveats
#
# We did not have the paper's supplement, which may hold details that avoid the collapse. The paper does
# not give the scale of the random start (ours has a standard deviation of 0.1), and a run that stops
# before it converges depends on that. We average the loss over each batch; summing it would make the
# paper's learning rate 200 times as effective. The counts of neighbours move by a few from seed to seed.

# %% [markdown]
# ## Exercises
#
# **1.** Set `D = 2`. How much does the faithful bilinear model lose?

# %% tags=["solution"]
small = av.ModelBasedAtom2Vec(2, "bilinear", random_state=RANDOM_STATE).fit(
    formulas
)
paper.show_markdown(f"""
    Its loss is {small.loss_curve_[-1]:.3f}, against
    {summary.loc[("faithful", "bilinear"), "Loss"]:.3f} with $d = {D}$. A
    collapsed model has no use for the other dimensions.
""")

# %% [markdown]
# **2.** The scores assume that an atom cancels its environment, as charges do. Does the leading
# direction of the faithful bilinear vectors separate anions from cations?

# %% tags=["solution"]
main_group = models["faithful", "bilinear"].vectors_.select(paper.MAIN_GROUP)
leading = analyze.project_vectors(main_group).coordinates["PC1"].sort_values()
anions = [s for s, group in paper.MAIN_GROUP.items() if group in ("VI", "VII")]
separation = analyze.score_separation(leading.to_frame(), anions)["PC1"]
paper.show_markdown(f"""
    {"Mostly" if separation > 0.75 else "Hardly"}. It separates groups VI and VII
    from the rest with a score of {separation:.2f}, where 1 is a clean split and
    0.5 is none. The order along it is {" ".join(leading.index)}.
""")
