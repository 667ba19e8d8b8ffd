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
# # Better predictions
#
# The paper's network was built to compare vectors, not to predict well. How far can a formula take
# us with a better model, and how much of that is owed to the learned vectors? This chapter runs the
# package's two regressors, and sets the models beside published results.

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.model_selection import KFold

import atomvec as av
from atomvec import paper, plot

plot.use_style()

# %%
VECTORS = ["atom2vec", "magpie"]
COVERAGE = 0.9
TASK, QUANTITY, UNIT = "expt_gap", "gap", "eV"  # or "steels", "strength", "MPa"

# %% [markdown]
# ## One structure type: a Gaussian process
#
# When all the compounds share a structure, each is a short list of sites. A Gaussian process predicts
# a new compound from the known ones, giving more weight to those whose sites hold similar atoms. With
# $r$ the distance between two compounds' site vectors, their similarity is the Matérn kernel
#
# $$k(r) = (1 + r)\,e^{-r},$$
#
# averaged over both orders of the equivalent sites, so that swapping A and B changes nothing. The
# vectors start as Atom2Vec's and [Magpie](https://doi.org/10.1038/npjcompumats.2016.28)'s, and are
# then adjusted to make the training energies as likely as possible.

# %% mystnb={"figure": {"caption": "The Gaussian process on one split's test rows."}, "image": {"alt": "Predicted against reference energy, in a very narrow band along the diagonal."}}
table, is_papers = paper.load_elpasolites()
roles = paper.make_paper_splits(av.parse_formulas(table["formula"]))[0]
train, test = table[roles != "test"], table[roles == "test"]

site_model = av.SiteRegressor("ABC2D6", equivalent="AB", vectors=VECTORS)
site_model.fit(train["formula"], train["energy"])
energies = site_model.predict(test["formula"])
plot.draw_parity(test["energy"], energies, "energy (eV/atom)")
plt.show()

# %% tags=["hide-input"]
site_error = np.abs(energies - test["energy"]).mean()
bounds = site_model.predict_interval(test["formula"], COVERAGE)
site_coverage = test["energy"].between(*bounds.T).mean()
paper.show_markdown(f"""
    On this one 90/10 split of {"the paper's" if is_papers else "the stand-in"} elpasolites, the mean
    absolute error is {site_error:.3f} eV/atom, and the {COVERAGE:.0%} intervals hold
    {site_coverage:.0%} of the test rows.
""")

# %% [markdown]
# ### Every main-group elpasolite
#
# [Faber et al.](https://doi.org/10.1103/PhysRevLett.117.135502) trained a model on ten thousand
# computed elpasolites and predicted two million. We do the same for the paper's 34 main-group elements,
# since a [screen](finding-new-materials.md) takes any fitted model in place of the encoder.

# %%
family = av.CandidateFamily(
    "{A}{B}{C}2{D}6", dict.fromkeys("ABCD", "main_group"), equivalent="AB"
)
screened = av.screen_candidates(
    family, site_model, allow_unbalanced=True, values_only=True
)

# %% mystnb={"figure": {"caption": "The predicted formation energy of every main-group elpasolite. Each large cell is one choice of D and C. Within it, A runs across and B down, in the same order of elements."}, "image": {"alt": "A fine grid of 34 by 34 cells. The columns of oxygen and the halogens, fluorine above all, have the lowest energies."}}
both_orders = [screened, screened.rename(columns={"A": "B", "B": "A"})]
plot.draw_site_map(
    pd.concat(both_orders),
    ["D", "A"],
    ["C", "B"],
    "predicted_energy",
    label="Predicted formation energy (eV/atom)",
)
plt.show()

# %% tags=["remove-input"]
lowest = screened.nsmallest(1_000, "predicted_energy")
fluoride_share = (lowest["D"] == "F").mean()
balanced_share = av.is_charge_balanced(lowest["formula"]).mean()
stand_in_note = (
    "The stand-in holds few elpasolites without halogens or oxygen, so most of "
    "this map is extrapolation."
)
paper.show_markdown(f"""
    The map holds {len(screened):,} compounds. {"" if is_papers else stand_in_note} Of the
    {len(lowest):,} lowest energies, {fluoride_share:.0%} have fluorine on site D, and
    {balanced_share:.0%} pass charge balance. So a low formation energy is no sign of stability: it
    compares a compound with its elements, and not with its competing phases.
""")

# %% [markdown]
# ## Any compound: trees and a kernel
#
# Without common sites, `CompositionRegressor` describes a compound by statistics of its vectors, and by
# *chemistry terms*: the same statistics over its cations and its anions apart, the vectors of its most
# electronegative, least electronegative and majority elements, how nearly its ions' charges cancel, how
# full its d shells are, and its atomic fractions.
#
# It grows randomised decision trees and takes their median, which follows sharp steps. A support vector
# machine, which follows smooth trends, then moves that value as far as the trees' own disagreement
# allows. The same is done with the atomic fractions alone, which suit a family of alloys, and held-out
# training compounds decide how much each counts. For classes, the trees are averaged with gradient
# boosting.
#
# Half of the measured band gaps below are exactly zero, because the compound is a metal. A large table
# with many zeros also gets a *hurdle*: one boosted model decides whether the value is zero, and a
# second, which sees only the other rows, corrects the trees where it is not, the more so the
# surer the first one is.
#
# By default the model also sees the [encoder](learning-from-properties.md)'s outputs, which come from
# outside data. `pretrained=False` leaves them out. Here is the first fold of a
# [Matbench](https://doi.org/10.1038/s41524-020-00406-3) task.

# %% mystnb={"figure": {"caption": "The composition model on one fold's test rows."}, "image": {"alt": "Predicted against reference values, scattered round the diagonal, with many points at zero."}}
task = av.load_table(TASK)
folds = KFold(5, shuffle=True, random_state=18012019)
known, unknown = (task.iloc[rows] for rows in next(folds.split(task)))

model = av.CompositionRegressor(vectors=VECTORS, pretrained=False)
model.fit(known["formula"], known["target"])
values, lower, upper = model.predict_with_interval(
    unknown["formula"], COVERAGE
).T
plot.draw_parity(unknown["target"], values, f"{QUANTITY} ({UNIT})")
plt.show()

# %% tags=["hide-input"]
task_errors = np.abs(values - unknown["target"])
task_coverage = unknown["target"].between(lower, upper).mean()
paper.show_markdown(f"""
    The mean absolute error is {task_errors.mean():.3g} {UNIT}, and the intervals hold
    {task_coverage:.0%} of the rows. Both models set their intervals the same way: they hold some
    training compounds out, and scale their own uncertainty until it covers the requested share of
    those.
""")

# %% [markdown]
# ## Beside published results
#
# The full runs take too long for a book, so **the figures from here on are read from the
# [benchmarks](reference/benchmarks.md)**. They are means and standard deviations over Matbench's five
# official folds, **with no outside data**. The published figures are the best on
# [Matbench's leaderboard](https://github.com/materialsproject/matbench) at commit 102cff4f.

# %% tags=["hide-input"]
runs = pd.concat(
    [av.load_benchmark(f"accuracy-{part}") for part in ("elpasolites", "tasks")]
)
folds_by_model = runs.groupby(["task", "model"], sort=False)
means = folds_by_model["score"].mean().unstack()
spreads = folds_by_model["score"].std().unstack()
formatted, formatted_auc = (
    folds_by_model[column]
    .agg(lambda folds: f"{folds.mean():#.3g} ± {folds.std():.2g}")
    .unstack(fill_value="")
    for column in ("score", "auc")
)
ours, our_auc = formatted["no pretraining"], formatted_auc["no pretraining"]
gap_lead = 0.277 - means["no pretraining"]["expt_gap"]
scores = means["no pretraining"]
is_behind = {
    "steels": scores["steels"] > 75.4,
    "metals": scores["expt_is_metal"] < 0.960,
    "glasses": scores["glass"] < 0.960,
}
is_gap_tie = abs(gap_lead) < spreads["no pretraining"]["expt_gap"]
paper.show_markdown(f"""
    | Task | Measure | Ours | Published |
    |---|---|---|---|
    | Band gap | MAE, eV | {ours["expt_gap"]} | XStack 0.277; Darwin 0.2865 |
    | Steels' yield strength | MAE, MPa | {ours["steels"]} | TabPFN-MatSelect-HYD 75.4 |
    | Is it a metal? | Balanced accuracy | {ours["expt_is_metal"]} | Darwin 0.960; AMMExpress 0.921 |
    | | AUC | {our_auc["expt_is_metal"]} | |
    | Does it form a glass? | Balanced accuracy | {ours["glass"]} | MODNet 0.960; XStack 0.873 |
    | | AUC | {our_auc["glass"]} | XStack 0.961 |

    MAE is the mean absolute error, so lower is better. For the other measures, higher is. AUC is the
    probability that a positive row is scored above a negative one. The older entries were scored on
    classes alone, so they have none. Our classifiers use `class_weight="balanced"`.

    On gaps, our error is {abs(gap_lead):.3f} eV {"below" if gap_lead > 0 else "above"} the leader's,
    which is {"less" if is_gap_tie else "more"} than the spread over folds. Two submissions that are
    not yet accepted, pull requests 466 and 453, report 0.239 and 0.248 eV with no outside labels. Of
    the other three tasks, we are behind the best entry on
    {", ".join(name for name in is_behind if is_behind[name]) or "none"}.

    On five 90/10 splits of the elpasolites, the Gaussian process gives
    {formatted["default"]["elpasolites"]} eV/atom, and {formatted["no refinement"]["elpasolites"]}
    without refining the vectors. The paper reports 0.15 with 80% of the rows for training.
    [Faber et al.](https://doi.org/10.1103/PhysRevLett.117.135502) report 0.10, but on another table,
    which includes the noble gases, so that figure is no direct comparison.
""")

# %% [markdown]
# ## What each ingredient adds
#
# The middle column is the model above. "Magpie alone" takes the Atom2Vec vectors away from it, and
# "With the encoder" is the package's default.

# %% tags=["hide-input"]
matbench = ["expt_gap", "steels", "expt_is_metal", "glass"]
ingredients = {
    "Magpie alone": "Magpie alone",
    "no pretraining": "With Atom2Vec",
    "default": "With the encoder",
}
formatted.loc[matbench, list(ingredients)].rename(
    columns=ingredients
).rename_axis(index=None, columns=None)

# %% tags=["hide-input"]
changes = (means["no pretraining"] - means["Magpie alone"])[matbench].abs()
unchanged_count = (changes < spreads["no pretraining"][matbench]).sum()
gaps = runs.query("task == 'expt_gap'")
counts = gaps.query("model == 'no pretraining'").filter(like="_rows").sum()
measured_gaps = av.load_table("expt_gap")
in_database = pd.Series(
    av.parse_formulas(measured_gaps["formula"]).hash_compositions()
).isin(av.parse_formulas(av.load_formulas("mp-2018")).hash_compositions())
shares = in_database.groupby(measured_gaps["target"] == 0).mean()
unseen_errors = gaps.groupby("model")["unseen_nonzero_error"].mean()
paper.show_markdown(f"""
    Beside tabulated properties, the vectors learned from formulas change the score by less than the
    spread over folds on {unchanged_count} of the {len(matbench)} tasks.

    **The last column is no Matbench result.** The 2018 Materials Project holds {shares[True]:.0%} of
    the compounds with a zero gap, and only {shares[False]:.0%} of the others. So the zero gaps, and
    the metals of `expt_is_metal`, appear to be that database's own labels, and the encoder was trained
    on {counts["seen_zero_rows"]:,.0f} of those {counts["zero_rows"]:,.0f} compounds. Matbench counts
    such overlap as leakage, even when it is disclosed. On the {counts["unseen_nonzero_rows"]:,.0f}
    non-metals that the encoder never saw, the error is {unseen_errors["default"]:.3f} eV with it and
    {unseen_errors["no pretraining"]:.3f} without.
""")

# %% [markdown]
# ## Other tasks
#
# These use five folds by composition. The rival is a random forest on Magpie statistics, a common
# baseline. The table gives mean absolute errors.

# %% tags=["hide-input"]
published = pd.Series(
    {"dielectric": 0.320, "jdft2d": 45.6, "phonons": 46.6, "log_gvrh": 0.0996}
)
others = {
    "dielectric": "Refractive index",
    "jdft2d": "Exfoliation energy (meV/atom)",
    "phonons": "Phonon peak (cm⁻¹)",
    "log_gvrh": "Shear modulus (log₁₀ GPa)",
    "curie": "Curie temperature (K)",
    "li_conductivity": "Li conductivity (log₁₀ S/cm)",
    "mpea_hardness": "Alloy hardness (HV)",
}
differences = (means["no pretraining"] - published)[published.index].abs()
tie_count = (differences < spreads["no pretraining"][published.index]).sum()
gain = (1 - means["no pretraining"] / means["Magpie forest"]).dropna()
columns = ["no pretraining", "default", "Magpie forest"]
comparison = formatted.reindex(list(others))[columns]
comparison["published"] = published.map("{:#.3g}".format)
comparison.fillna("").rename(others).rename_axis(index=None, columns=None)

# %% tags=["remove-input"]
paper.show_markdown(f"""
    Without pretraining, our model has {gain.mean():.0%} less error than the forest on average, and
    {gain.min():.0%} less at the least. The last column is Matbench's best formula-only entry: CrabNet
    for the exfoliation energy, and [Finder](https://doi.org/10.1002/advs.202200164) for the others.
    Those figures are on the official folds, in which polymorphs of one formula can be on both sides.
    Without pretraining, we are within our spread over folds of them on {tie_count} of the
    {len(published)} tasks. The shear modulus is one of the encoder's targets, so it has no default.
""")

# %% tags=["remove-cell"]
paper.record_results(
    site_error=site_error,
    site_coverage=site_coverage,
    elpasolite_count=len(screened),
    fluoride_share=fluoride_share,
    task_error=task_errors.mean(),
    task_coverage=task_coverage,
    gap_error=means["default"]["expt_gap"],
    mean_site_error=means["default"]["elpasolites"],
    plain_gap_error=means["no pretraining"]["expt_gap"],
)

# %% [markdown]
# ## Why the figures are slightly optimistic
#
# The composition models' design was chosen by validation inside the training rows of the first fold of
# every task here but the shear modulus, and the Gaussian process's on the validation rows of the first
# elpasolite split. Those rows are test rows in other folds. Parts of the design, such as the hurdle,
# were also informed by scores on these tasks.
#
# ## Caveats
#
# Random folds put close relatives of most test compounds in the training rows. Expect larger errors
# on a new family of materials. The intervals are right on average over compounds, not for each one.
# An exact Gaussian process takes at most 12,000 rows.
#
# ## Exercises
#
# What does the composition model expect its own error to be, on new members of known chemical systems
# and on new systems? Do the test rows agree?

# %% tags=["solution"]
known_systems = av.parse_formulas(known["formula"]).hash_systems()
is_known = np.isin(
    av.parse_formulas(unknown["formula"]).hash_systems(), known_systems
)
masks = {"known system": is_known, "new system": ~is_known}
for kind, validated in model.validation_errors_.items():
    expected, actual = validated["error"], task_errors[masks[kind]].mean()
    paper.show_markdown(f"""
        In a {kind} it expects {expected:.3g} {UNIT}, and the test rows give
        {actual:.3g}, which is {actual / expected:.0%} of that.
    """)
paper.show_markdown("""
    The estimate tends to be the higher, as it comes from smaller ensembles on fewer
    rows. It is also noisy, as it rests on only some hundreds of compounds.
""")
