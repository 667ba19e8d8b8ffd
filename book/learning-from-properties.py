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
# # Learning from properties
#
# The paper learns from *which* compounds exist. Databases also say what those compounds are *like*.
# Can a network that is trained on computed properties answer questions with no measurements from you,
# and does it give features that tabulated properties lack? This chapter tests the *encoder* that
# ships with the package.

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import atomvec as av
from atomvec import analyze, paper, plot

plot.use_style()

# %%
FORMULAS = ["GaAs", "LiFePO4", "Li3YCl6", "Li9Cl"]
COVERAGE = 0.9
TASKS = {"expt_gap": "Measured gap (eV)", "steels": "Yield strength (MPa)"}
TRAINING_SIZES = [25, 50, 100, 200]
N_DRAWS = 3

# %% [markdown]
# ## Ask it
#
# `band_gap` estimates what density functional theory (DFT) gives for the lowest structure that a
# database has tried at that composition. DFT gaps are too small, so `measured_band_gap` estimates
# what an experiment would find. In a [terminal](reference/installation.md), this is
# `atomvec estimate GaAs LiFePO4`. Gaps are in eV. Densities, in g/cm³, come from DFT's volumes, which
# are usually a few per cent too large. Li₉Cl is a control: it gets numbers too, although it cannot exist.

# %%
estimates = av.estimate_properties(FORMULAS, coverage=COVERAGE)
estimates = estimates.set_index("formula").round(2)
estimates[["band_gap", "measured_band_gap", "density"]]

# %% [markdown]
# ## Stable against what?
#
# A compound is stable if no mixture of other phases with the same overall composition $x$ has a
# lower energy. With phases of composition $x_p$ and formation energy $E_p$, the best mixture is a
# linear programme in their shares $s_p \ge 0$:
#
# $$E_\text{competing} = \min \sum_p s_p E_p \quad \text{subject to} \quad \sum_p s_p x_p = x.$$
#
# The package solves it over an embedded table of the Materials Project (MP). The *decomposition
# energy* is the compound's own formation energy minus $E_\text{competing}$, in eV/atom: below zero,
# the compound beats every known mixture. For a composition in the table, both terms are looked up.
# For any other, the encoder estimates the difference.

# %%
estimates[["decomposition_energy", "source", "competing_phases"]]

# %% [markdown]
# ## The network
#
# Each element of a compound is a *token*: a learned vector of 128 numbers, plus a function of its
# atomic fraction $f$ and of the oxidation state that would make the compound neutral. In each of three layers, every token $i$ takes a weighted mean of messages $v_j$
# from the compound's tokens:
#
# $$\sum_j w_{ij} v_j, \qquad w_{ij} \propto f_j \exp(q_i \cdot k_j),$$
#
# where $q$, $k$ and $v$ are linear functions of a token. This is *attention*, with the factor $f_j$
# added so that a trace dopant has little say. The tokens are then averaged by atomic fraction, and a
# small network turns that *pooled vector* into eleven properties and the error that it expects for each.

# %% tags=["hide-input"] mystnb={"figure": {"caption": "The encoder, for LiFePO\u2084."}, "image": {"alt": "Four element tokens pass through three attention layers to one pooled vector, and then to estimates and expected errors."}}
_, ax = plt.subplots(figsize=(7.2, 2.6))
heights = np.linspace(0, 3, 4)
box = {"boxstyle": "round", "facecolor": "white", "edgecolor": "0.2"}
for height, token in zip(
    heights, ["O 4/7", "P 1/7", "Fe 1/7", "Li 1/7"], strict=True
):
    ax.text(-0.15, height, token, ha="right", va="center")
    for layer in range(3):
        ax.plot([layer, layer + 1], [[height] * 4, heights], "0.75", lw=0.7)
    ax.plot([3, 4.2], [height, 1.5], "C0", lw=1)
    ax.plot(range(4), [height] * 4, "o", color="C0", zorder=3)
ax.plot([4.2, 5.6], [[1.5, 1.5], [0.7, 2.3]], "C0", lw=1)
labels = {
    "Pooled\nvector": (4.2, 1.5),
    "Estimates": (5.6, 2.3),
    "Expected\nerrors": (5.6, 0.7),
}
for label, position in labels.items():
    ax.text(*position, label, ha="center", va="center", bbox=box)
ax.text(1.5, 3.45, "Three attention layers", ha="center")
ax.set(xlim=(-0.9, 6.2), ylim=(-0.3, 3.8))
ax.set_axis_off()
plt.show()

# %% [markdown]
# It was trained on computed properties from [MP](https://doi.org/10.1063/1.4812323), the
# [OQMD](https://doi.org/10.1007/s11837-013-0755-4) and
# [WBM](https://doi.org/10.1038/s41524-020-00481-6). MP holds compounds that someone already thought
# plausible. WBM holds candidates that were made by substituting elements, and most of them turned out
# unstable, as most of a screen's do. The [stability page](reference/stability.md) gives the recipe.
#
# ## Held-out accuracy
#
# One chemical system in 25 was kept out of training, whole. The table gives mean absolute errors on
# those systems, with the database switched off and each compound's own entry left out of the hull.
# Beside the encoder are the best constant, and a *lookup*: the mean of the training compounds that
# differ by one element of the same group. WBM's rows are not shipped, so **the tables of this section
# and the next two are read from the scores that `make encoder` records**.

# %% tags=["hide-input"]
LABELS = {
    "formation_energy": "Formation (eV/atom)",
    "hull_energy": "Above hull (eV/atom)",
    "band_gap": "DFT gap (eV)",
    "bulk_modulus": "Bulk modulus (log10)",
    "shear_modulus": "Shear modulus (log10)",
    "volume_per_atom": "Volume (log10)",
}
COLUMNS = {
    "rows": "Rows",
    "error": "Encoder",
    "lookup_error": "Lookup",
    "constant_error": "Constant",
}
recorded = av.load_benchmark("encoder-errors").query("held_out == 'systems'")
recorded = recorded.set_index(["subset", "property", "source"]).sort_index()


def format_errors(table):
    table = table[list(COLUMNS)].rename(index=LABELS, columns=COLUMNS)
    return table.rename_axis([None] * table.index.nlevels).round(3)


format_errors(recorded.loc["all"].loc[list(LABELS)])

# %% [markdown]
# Most of WBM is metals, whose gap of zero is easy to get right. Here they are apart from the
# non-metals. MP's table of gaps leaves out most compounds far above the hull, so its hull errors are
# smaller here than above.

# %% tags=["hide-input"]
by_class = recorded.reorder_levels(["property", "source", "subset"]).loc[
    ["hull_energy", "band_gap"], ["MP", "WBM"], ["metals", "non-metals"]
]
format_errors(by_class)

# %% tags=["hide-input"] mystnb={"figure": {"caption": "Estimates for held-out compounds of the Materials Project."}, "image": {"alt": "Three scatter plots of estimated against computed values. Formation energies lie close to the diagonal, and hull energies and gaps scatter more."}}
held_out = av.load_table("encoder-held-out")
names = list(LABELS)[:3]
predicted = av.estimate_properties(
    held_out["formula"], names, COVERAGE, use_database=False
)
_, axes = plt.subplots(1, 3, figsize=(7.8, 2.8))
for ax, name in zip(axes, names, strict=True):
    ax.scatter(held_out[name], predicted[name], s=2, alpha=0.3, linewidths=0)
    ax.axline((0, 0), slope=1, color="black", linewidth=0.6)
    ax.set(xlabel="DFT", title=LABELS[name])
axes[0].set_ylabel("Estimate")
plt.show()

# %% [markdown]
# ## Can a screen rely on it?
#
# An interval should hold where people look, and not only on average. These are the shares of
# held-out values inside the 90% intervals.

# %% tags=["hide-input"]
SUBSETS = {
    "Decomposition energy, all": ("all", "decomposition_energy"),
    "The same, most stable tenth": (
        "most stable tenth",
        "decomposition_energy",
    ),
    "The same, non-metals": ("non-metals", "decomposition_energy"),
    "DFT gap, non-metals": ("non-metals", "band_gap"),
    "The same, estimated at 1 to 2 eV": ("estimated at 1 to 2 eV", "band_gap"),
}
coverages = pd.DataFrame(
    {label: recorded.loc[key]["coverage"] for label, key in SUBSETS.items()}
).T.rename_axis(columns=None)
coverages.map("{:.0%}".format)

# %% tags=["remove-input"]
ranking = av.load_benchmark("encoder-ranking").set_index(["source", "method"])
wbm, wbm_lookup = ranking.loc["WBM", "encoder"], ranking.loc["WBM", "lookup"]
decoys = av.load_benchmark("encoder-decoys").set_index(["method", "subset"])
wins = decoys["real_below_decoy"]
paper.show_markdown(f"""
    In telling stable WBM compounds from unstable ones, the encoder's F1 score is {wbm["f1"]:.2f}, and
    the lookup's {wbm_lookup["f1"]:.2f}. [The next chapter](finding-new-materials.md#is-the-ranking-better-than-a-lookup)
    tests the top of its ranking. Published scores on WBM usually come from training on MP alone, which is
    harder, so they are not comparable with these.

    Held-out WBM systems resemble the training ones, so here is a test on another source. Take a
    compound that has been synthesised, from the Crystallography Open Database, and a *decoy*: a
    charge-balanced formula of the same elements that no database holds. In
    {decoys["pairs"]["encoder", "all"]:,} such pairs, the encoder puts the real compound lower
    {wins["encoder", "all"]:.0%} of the time, where chance gives 50% and the lookup
    {wins["lookup", "all"]:.0%}. For the real compounds that it was not trained on, it does so
    {wins["encoder", "not in training"]:.0%} of the time, and the lookup
    {wins["lookup", "not in training"]:.0%}. That is a modest skill. To choose among the formulas
    of one system, see [From elements to formulas](from-elements-to-formulas.md).
""")

# %% [markdown]
# ## Measured gaps
#
# `measured_band_gap` is a kernel regression from the encoder's outputs to the measurements of
# `expt_gap`, with a second output that decides whether the compound is a metal. It is no part of the
# encoder, so it never reaches a model's features.

# %% tags=["remove-input"]
measured = av.load_benchmark("encoder-measured-gap").query("split == 'test'")
measured = measured.set_index("subset")
non_metals, metals = measured.loc["non-metals"], measured.loc["metals"]
paper.show_markdown(f"""
    With whole systems held out of that regression, its error on {non_metals["rows"]} non-metals is
    {non_metals["error"]:.2f} ± {non_metals["standard_error"]:.2f} eV, where `band_gap` is off by
    {non_metals["band_gap_error"]:.2f} and a constant by {non_metals["constant_error"]:.2f}. That
    includes the {non_metals["estimated_as_zero"]:.0%} that it takes for metals, and its intervals hold
    {non_metals["coverage"]:.0%} of the values. It gives exactly zero for
    {metals["estimated_as_zero"]:.0%} of the metals. The encoder has seen the DFT gaps of many of
    these compounds, so expect more error on one that nobody has computed.

    The table's labels are unreliable in two ways. Its metals include salts such as La₂CuO₄, which DFT
    takes for metals, and it gives a gap to true metals such as LaB₆. So a salt's interval always reaches
    the gap that it would have as a non-metal, and the interval reaches zero wherever DFT's gap does. The
    share above was measured without that widening.
""")

# %% [markdown]
# ## Its element vectors
#
# The tokens' learned vectors are atom vectors too. Here are their principal components beside the
# paper's vectors.

# %% mystnb={"figure": {"caption": "The main-group elements, from the paper's method (top) and from the encoder (bottom)."}, "image": {"alt": "Two scatter plots of 34 elements, coloured by group."}}
sets = {name: av.load_vectors(name) for name in ("atom2vec", "encoder")}
_, axes = plt.subplots(2, 1, figsize=(6.8, 8.4))
for ax, vectors in zip(axes, sets.values(), strict=True):
    main_group = vectors.select(paper.MAIN_GROUP)
    plot.draw_projection(analyze.project_vectors(main_group), ax=ax)
plt.show()
neighbors = {n: analyze.count_own_group_neighbors(v) for n, v in sets.items()}

# %% tags=["remove-input"]
paper.show_markdown(f"""
    Among the 34 main-group elements, the nearest is in the element's own group for {neighbors["encoder"]}  with the
    encoder's vectors, and for {neighbors["atom2vec"]} with the shipped Atom2Vec set. Substitution in
    formulas depends mostly on valence, while energies and volumes also depend on an atom's size and
    electronegativity.
""")

# %% [markdown]
# ## Does it help with measurements?
#
# By default the [composition models](better-predictions.md) add the encoder's estimates and pooled
# vector to their features. We train small models with and without them, on random draws from two
# tables of measurements, and test on other rows.

# %% tags=["hide-input"] mystnb={"figure": {"caption": "Learning curves. Each point is the mean test error over the draws, and each bar its standard deviation."}, "image": {"alt": "Two panels of error against training size, each with a curve with pretraining and one without."}}
_, axes = plt.subplots(1, len(TASKS), figsize=(7.6, 3), squeeze=False)
curves = {}
for ax, (task, label) in zip(axes[0], TASKS.items(), strict=True):
    for pretrained in (True, False):
        errors = np.empty((len(TRAINING_SIZES), N_DRAWS))
        for row, draw in np.ndindex(errors.shape):
            table = av.load_table(task).sample(frac=1, random_state=draw)
            train, test = (
                table[: TRAINING_SIZES[row]],
                table[TRAINING_SIZES[-1] :][:600],
            )
            model = av.CompositionRegressor(
                n_trees=100, calibrate=False, pretrained=pretrained
            )
            model.fit(train["formula"], train["target"])
            errors[row, draw] = np.abs(
                model.predict(test["formula"]) - test["target"]
            ).mean()
        curves[task, pretrained] = errors.mean(axis=1)
        name = "With pretraining" if pretrained else "Without"
        ax.errorbar(
            TRAINING_SIZES,
            errors.mean(1),
            errors.std(1),
            marker="o",
            label=name,
        )
    ax.set(xlabel="Training rows", ylabel="Mean absolute error", title=label)
axes[0, 0].legend()
plt.show()

# %% [markdown]
# The full runs take too long for a book, so **the figures from here on are read from the
# [benchmarks](reference/benchmarks.md)**. The table gives the default model's error over the error
# with `pretrained=False`, on the same five folds of [nine tasks](better-predictions.md#other-tasks). Below 1, pretraining helps. The spread is the
# standard error of that ratio over the folds.

# %% tags=["hide-input"]
ratios, spreads = {}, {}
for label, part in {
    "100 training rows": "small",
    "Whole table": "tasks",
}.items():
    runs = av.load_benchmark(f"accuracy-{part}")
    folds = runs.pivot_table("score", ["task", "fold"], "model")
    folds.loc[["expt_is_metal", "glass"]] = (
        1 - folds.loc[["expt_is_metal", "glass"]]
    )
    means = folds.groupby("task").mean()
    ratios[label] = means["default"] / means["no pretraining"]
    spreads[label] = (
        (folds["default"] / folds["no pretraining"]).groupby("task").sem()
    )
TASK_NAMES = {
    "curie": "Curie temperature",
    "expt_gap": "Measured gap",
    "expt_is_metal": "Metal or not",
    "glass": "Glass formation",
    "jdft2d": "Exfoliation energy",
    "li_conductivity": "Li conductivity",
    "mpea_hardness": "Alloy hardness",
    "phonons": "Phonon peak",
    "steels": "Steel strength",
}
ratios = pd.DataFrame(ratios).dropna().rename(TASK_NAMES)
spreads = pd.DataFrame(spreads).rename(TASK_NAMES).loc[ratios.index]
overall = np.exp(np.log(ratios).mean())
text = ratios.map("{:.2f}".format) + spreads.map(" ± {:.2f}".format)
text.loc["Geometric mean"] = overall.map("{:.3f}".format)
text.rename_axis(None)

# %% tags=["hide-input"]
gaps = av.load_benchmark("accuracy-tasks").query("task == 'expt_gap'")
subsets = {"seen": "Seen in pretraining", "unseen": "Not seen"}
columns = {"default": "With pretraining", "no pretraining": "Without"}
by_subset = pd.DataFrame(
    {
        label: gaps.pivot(
            index="fold", columns="model", values=f"{subset}_error"
        ).stack()
        for subset, label in subsets.items()
    }
).unstack()
gains = {
    label: by_subset[label]["no pretraining"] - by_subset[label]["default"]
    for label in subsets.values()
}
seen_share = (
    gaps["seen_rows"].sum() / (gaps["seen_rows"] + gaps["unseen_rows"]).sum()
)
whole = ratios["Whole table"]
seen_gain, unseen_gain = gains.values()
is_clear = (
    abs(unseen_gain.mean()) > 2.776 * unseen_gain.sem()
)  # t, four degrees of freedom
paper.show_markdown(f"""
    On whole tables the ratio runs from {whole.min():.2f} ({whole.idxmin()}) to {whole.max():.2f}
    ({whole.idxmax()}). The encoder helps where the measured property is close to one that it
    learned, and adds little elsewhere.

    ## Where the band-gap gain comes from

    Most compounds that someone has measured have also been computed: the encoder was trained on
    {seen_share:.0%} of the compositions in `expt_gap`. For those, pretraining lowers the error by
    {seen_gain.mean():.3f} ± {seen_gain.sem():.3f} eV. For the others the gain is
    {unseen_gain.mean():z.3f} ± {unseen_gain.sem():.3f} eV, which is
    {"more than" if is_clear else "within"} the noise between folds.

    Part of the first gain is [overlap with the labels](better-predictions.md#what-each-ingredient-adds).
    The mean absolute errors in eV are:
""")
by_subset.mean().unstack()[list(columns)].rename(columns=columns).rename_axis(
    columns=None
).round(3)

# %% tags=["remove-cell"]
paper.record_results(
    wbm_hull_error=recorded["error"]["all", "hull_energy", "WBM"],
    wbm_f1=wbm["f1"],
    least_coverage=coverages.min(axis=None),
    measured_gap_error=non_metals["error"],
    gap_ratio=(curves["expt_gap", True] / curves["expt_gap", False]).mean(),
    small_ratio=overall["100 training rows"],
    whole_ratio=overall["Whole table"],
)

# %% [markdown]
# ## Caveats
#
# The encoder is outside data. That is a real help in practice, but a comparison with models that saw
# only the task's own rows is not like for like. The exfoliation energies and phonons are computed tables whose
# compounds are largely in the Materials Project, though their targets were not in pretraining.
#
# Held-out compounds resemble the databases, which hold plausible compounds and systematic
# substitutions. Expect larger errors on arbitrary formulas. The databases have few dilute or
# disordered compositions, so an estimate along a doping series interpolates between ordered compounds
# and can wiggle within its interval. One interval in ten misses, and a miss can be large.
#
# A database's energy is that of the structures that were tried, at 0 K, so a better structure may
# exist. Many compounds a little above the hull have been made, and a phase that MP lacks cannot compete.
#
# The held-out figures are slightly optimistic, because the test rows informed the network's inputs, its
# loss weights and the form of the gap's intervals.
#
# ## Exercises
#
# How far are the DFT gap estimates from *measured* gaps, and in which direction?

# %% tags=["solution"]
gapped = av.load_table("expt_gap").query("target > 0")
dft_gaps = av.estimate_properties(gapped["formula"], "band_gap")["band_gap"]
differences = dft_gaps - gapped["target"]
paper.show_markdown(f"""
    They are off by {differences.abs().mean():.2f} eV on average, and too small for
    {(differences < 0).mean():.0%} of the non-metals.
""")

# %% [markdown]
# Does the encoder know when it is unsure? Sort the held-out formation energies by the width of their
# intervals, and compare the errors.

# %% tags=["solution"]
name = "formation_energy"
errors = (predicted[name] - held_out[name]).abs()
widths = predicted[f"{name}_upper"] - predicted[f"{name}_lower"]
narrowest, *_, widest = errors.groupby(pd.qcut(widths, 4)).mean()
paper.show_markdown(f"""
    {"It does" if widest > 2 * narrowest else "Hardly"}: the mean error is {narrowest:.3f} eV/atom in
    the quarter with the narrowest intervals, and {widest:.3f} in the quarter with the widest.
""")
