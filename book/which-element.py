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
# # Which element fits?
#
# What else could sit on this site? Besides [a tensor and structures](outlook.md), the paper asks for
# a richer model of the environment than a sum of vectors. This chapter builds one, and tests it as a
# forecast: given the compounds known in 2018, can it name those that were added by 2024?

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import atomvec as av
from atomvec import paper, plot

plot.use_style()

# %%
QUERY = "CsPbX3"
EPOCHS = 4  # the default of 20 takes a few minutes

# %% [markdown]
# ## Ask it
#
# Write X on the open site. In a terminal, [once installed](reference/installation.md), this is
# `atomvec suggest CsPbX3`. A *known* formula is in a database, perhaps only as a calculation.

# %%
COLUMNS = ["element", "formula", "probability", "known"]
av.suggest(QUERY, k=6)[COLUMNS].round(3)

# %% mystnb={"figure": {"caption": "Each element's probability of filling the open site. Outlined elements give a known compound. Grey ones are in the query, or unknown to the model."}, "image": {"alt": "Periodic table coloured by probability, darkest for the halogens."}}
ranked = av.suggest(QUERY, k=100).set_index("element")
probabilities = ranked["probability"].clip(lower=1e-4)
known = ranked.index[ranked["known"]]
plot.draw_periodic_table(
    probabilities, f"Probability for {QUERY}", marked=known, log=True
)
plt.show()

# %% [markdown]
# ## The model
#
# The game is the one from the [model-based chapter](model-based.md), but the player is stronger. Each
# other element $j$ of the compound gives a message, from its vector $f_j$ and its count $n_j$ beside
# the site's count $n$. One half of the message, $g$, passes through a smooth switch $\sigma$ and gates
# the other half, $a$. The messages are summed, and a small network $R$ turns the sum into a score for
# each element. The *softmax* makes those probabilities, by exponentiating them and dividing by their total:
#
# $$P(\text{element} \mid \text{site}) = \mathrm{softmax}\; R\Big(\sum_j a(f_j, n_j, n)\,\sigma\big(g(f_j, n_j, n)\big)\Big).$$
#
# A sum does not depend on the order of the elements, and counts are reduced to their simplest ratio
# first. Unlike in the paper's model, the hidden element is never part of its own environment.
#
# The shipped model has seen the 2024 compounds, so for a fair forecast we train a new one. Its size
# and settings depend on the compounds of 2018 alone. To keep the chapter quick, it trains for fewer
# passes over the data than the default.

# %%
past = av.load_formulas("mp-2018")
model = av.ContextAtom2Vec(epochs=EPOCHS).fit(past)

# %% [markdown]
# ## The forecast
#
# We take the compounds of two to four elements that are stable (on the convex hull) in the 2024
# snapshot and absent from the 2018 one, and hide each element in turn. A method ranks all elements
# except those in the query and the site's *known occupants*, which already filled it in 2018. A tie
# counts against the method.
#
# The simplest baseline names the most frequent elements. Two others name the elements nearest to a
# known occupant: by Mendeleev number, an ordering of the elements by chemical similarity, or by the
# cosine of the paper's vectors. Frequency breaks their ties.

# %%
stable = av.load_table("mp-2024").query("hull == 0")["formula"]
forecast = paper.Forecast(past, stable, model.classes_)
model_free = av.Atom2Vec(groups=False, min_frequency=0).fit(past).vectors_
scores = {
    "Element frequency": forecast.score_by_frequency(),
    "Mendeleev number": forecast.score_by_mendeleev_number(),
    "Model-free cosine": forecast.score_by_cosine(model_free),
    "Context model": forecast.score_by_context(model),
}
ranks = pd.DataFrame(
    {name: forecast.compute_ranks(values) for name, values in scores.items()}
)
rates = pd.DataFrame(
    {
        "Top 1": (ranks <= 1).mean(),
        "Top 5": (ranks <= 5).mean(),
        "Top 5, an occupant known": (ranks[forecast.has_occupant] <= 5).mean(),
        "Top 5, none known": (ranks[~forecast.has_occupant] <= 5).mean(),
    }
)
rates.round(3)

# %% tags=["remove-input"]
context, cosine = rates.loc["Context model"], rates.loc["Model-free cosine"]
paper.show_markdown(f"""
    The {len(forecast.compounds):,} new compounds give {len(ranks):,} queries
    over {len(model.classes_)} elements. The context model has the right element
    among its first five in {context["Top 5"]:.1%} of them, against
    {cosine["Top 5"]:.1%} for the paper's vectors. In
    {1 - forecast.has_occupant.mean():.0%} of the queries no occupant was known,
    which leaves the baselines with frequency alone. The model still finds
    {context["Top 5, none known"]:.1%} of those.
""")

# %% mystnb={"figure": {"caption": "How often the hidden element is among a method's first k suggestions."}, "image": {"alt": "Four rising curves, with the context model's far above the others."}}
k = np.arange(1, 21)
top_k_rates = pd.DataFrame([(ranks <= top).mean() for top in k], k)
top_k_rates.plot(
    xlabel="Suggestions, k",
    ylabel="Fraction of queries",
    ylim=(0, 1),
    xticks=[1, 5, 10, 15, 20],
)
plt.legend(loc="upper left", bbox_to_anchor=(1, 1), reverse=True)
plt.show()

# %% [markdown]
# ### Other databases
#
# This table quotes a recorded [benchmark](reference/benchmarks.md), which repeats the test with the
# full training, and on other sources' compounds that `mp-2018` lacks. The figures are top-5 rates. The rate carries over to AFLOW,
# and falls on the other two: the OQMD rows are not filtered for stability, and the measured gaps
# include many doped formulas, unlike the training corpus.

# %% tags=["hide-input"]
av.load_benchmark("accuracy-forecast").set_index("Compounds")

# %% [markdown]
# ## Its vectors
#
# The network scores each element with a row of weights, and the principal components of those rows
# are atom vectors too. Use them anywhere as `vectors="context"`.
# [The paper's outlook](outlook.md#all-the-vectors-on-the-same-tests) scores them beside the others.

# %% tags=["remove-cell"]
paper.record_results(
    n_queries=len(ranks),
    top_5=context["Top 5"],
    cosine_top_5=cosine["Top 5"],
)

# %% [markdown]
# ## Caveats
#
# A suggestion says that a composition resembles what databases hold. It does not say that the
# compound is stable, which [Finding new materials](finding-new-materials.md) estimates, or that it can
# be made. Databases grow largely by substitution into known
# structures, so the forecast partly predicts what researchers will compute next. The probabilities
# also always add up to 1, even for a site that no element could fill.

# %% [markdown]
# ## Exercises
#
# **1.** Ask for `"LiXPO4"`, `"XTiO3"` and `"X2TiO3"`. Does the model balance the charges?

# %% tags=["solution"]
suggestions = {
    query: av.suggest(query, k=5) for query in ("LiXPO4", "XTiO3", "X2TiO3")
}
paper.show_markdown(
    "With P at +5 and Ti at +4, the three sites call for +2, +2 and +1."
)
for query, table in suggestions.items():
    balanced_count = av.is_charge_balanced(table["formula"]).sum()
    paper.show_markdown(f"""
        For {query} the model suggests {", ".join(table["element"])}, and
        {balanced_count} of the five can balance the charges.
    """)

# %% [markdown]
# **2.** Try a doped formula such as `"La0.7X0.3MnO3"`. How far would you trust the answer?

# %% tags=["solution"]
paper.show_markdown("""
    The well-known dopants are Sr, Ca and Ba. The corpus has few formulas like
    this one, and the forecast is less accurate on the table with doped
    formulas, so check such a list against the literature.
""")
av.suggest("La0.7X0.3MnO3", k=5)[COLUMNS].round(3)
