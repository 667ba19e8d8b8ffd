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
# # Atom2Vec, reproduced
#
# Could a program that knows no chemistry find the periodic table?
# [Zhou et al. (2018)](https://doi.org/10.1073/pnas.1801181115) gave theirs, Atom2Vec,
# nothing but the formulas of known compounds. It learned a list of numbers, a *vector*, for each
# element, and elements of one group came out with similar vectors.
#
# This book reruns every method and figure of that paper from public data, says which claims hold, and
# then puts the vectors to work. You need some chemistry and some Python, but not the paper.
#
# To run it yourself, in [a copy of the repository](reference/installation.md) with Python 3.14 or later:
#
# ```bash
# make book   # run every chapter, and build this site
# make lab    # open the chapters in JupyterLab
# ```

# %% mystnb={"figure": {"caption": "Vectors learned from formulas alone, seen along their two main axes. The colours, which the method never saw, are the groups of the periodic table."}, "image": {"alt": "Scatter plot of 34 main-group elements, in which elements of the same colour lie close together."}}
import matplotlib.pyplot as plt

import atomvec as av
from atomvec import analyze, paper, plot

plot.use_style()
vectors = av.Atom2Vec().fit(av.load_formulas("mp-2021")).vectors_
plot.draw_projection(analyze.project_vectors(vectors.select(paper.MAIN_GROUP)))
plt.show()

# %% [markdown]
# ## The verdicts at a glance
#
# [What reproduces](what-reproduces.md) has all the claims. Errors are mean absolute errors on
# held-out compounds, so lower is better. Elpasolites and half-Heusler compounds are two families of
# crystals. One-hot labels say only which element is which.

# %% tags=["remove-input"]
groups = paper.load_results("periodic-table")
elpasolites = paper.load_results("elpasolites")
heuslers = paper.load_results("half-heuslers")


def format_verdict(name):
    verdict = elpasolites[f"verdict_{name}"]
    if recorded := elpasolites.get(f"recorded_{name}"):
        return f"{verdict}. *Recorded by the last full build:* {recorded}"
    return verdict


paper.show_markdown(f"""
    | The paper says | We find | Verdict |
    |---|---|---|
    | [Clusters of vectors are exactly the periodic table's groups](periodic-table.md#verdicts) | At best, {groups["neighbors"]} of the 34 main-group elements are nearest to a member of their own group, and {groups["neighbors_mp_2018"]} on the corpus `mp-2018`. The best clustering matches the groups at {groups["best_index"]:.2f}, where 1 is exact | {groups["verdict_groups"]} |
    | [Model-free vectors predict elpasolites' energies to 0.15 eV/atom](elpasolites.md#verdicts) | {elpasolites["free_20"]:.3f} eV/atom on {elpasolites["table_name"]} | {format_verdict("error")} |
    | [They beat an element's period and group](elpasolites.md#verdicts) | Period and group, padded with random numbers as in the paper, give {elpasolites["empirical_20"]:.3f} eV/atom. One-hot labels, a control that the paper lacks, give {elpasolites["one_hot"]:.3f} | {format_verdict("free")} |
    | [So do the vectors from its second, model-based method](elpasolites.md#verdicts) | Model-based vectors give {elpasolites["sgd_20"]:.3f} eV/atom with the paper's optimiser, and {elpasolites["based_20"]:.3f} with a faster one | {format_verdict("based")} |
    | [Both kinds help with half-Heusler compounds](half-heuslers.md#verdicts) | Model-free vectors give {heuslers["free"]:.2f} eV/atom, model-based vectors {heuslers["based"]:.2f}, and padded period and group {heuslers["empirical"]:.2f} | {heuslers["verdict_energy"]} |

    These figures come from {groups["results_source"]}. The elpasolite claims
    are tested only on the paper's own table, which `make fetch book` downloads.
""")

# %% [markdown]
# ## Going further
#
# First come more kinds of vectors, then the search for compounds with them, and last models of your own
# measurements.

# %% tags=["remove-input"]
site_error = paper.load_results("better-predictions")["mean_site_error"]
paper.show_markdown(f"""
    | To | Read |
    |---|---|
    | See which elements resemble yours | [Explore](explore.md) |
    | Learn vectors from a tensor, or from crystal structures | [The paper's outlook](outlook.md) |
    | Fill an open site in a formula | [Which element fits?](which-element.md) |
    | Get formulas and a phase diagram from a few elements | [From elements to formulas](from-elements-to-formulas.md) |
    | Estimate stability and properties with no training data | [Learning from properties](learning-from-properties.md) |
    | Screen a family of compounds, and choose the next experiments | [Finding new materials](finding-new-materials.md) |
    | Train a model on a spreadsheet of measurements | [Your own compounds](your-compounds.md) |
    | Predict the paper's elpasolites to {site_error:.3f} eV/atom, with a Gaussian process and 90% of the rows for training | [Better predictions](better-predictions.md) |
""")

# %% [markdown]
# Each chapter runs alone, and the settings worth changing stand in one of its first cells. The
# [glossary](reference/glossary.md) explains the terms.
