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
# # Finding new materials
#
# The last chapters proposed formulas for given elements, and estimated a formula's stability and band
# gap. Now start from a need. Which lead-free double perovskites may be stable and absorb sunlight? This
# chapter screens a whole family, reads the result as a chemist would, and then asks how to choose
# the next samples once some have been measured.

# %%
from tempfile import TemporaryDirectory

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import atomvec as av
from atomvec import paper, plot

plot.use_style()
directory = TemporaryDirectory()  # the commands' files

# %%
MIN_GAP, MAX_GAP = 1, 2  # eV
EXCLUDED = "Pb,Cd,Hg,Tl"
CAMPAIGN_COUNT = 8

# %% [markdown]
# ## Charge balance
#
# Most formulas that can be written cannot be neutral, and it is cheap to discard them first. Let
# element $i$ have the count $n_i$ and an oxidation state between $q_i^-$ and $q_i^+$. The formula
# passes if
#
# $$\sum_i n_i q_i^- \le 0 \le \sum_i n_i q_i^+,$$
#
# with the most electronegative non-metals as anions. A range, unlike a list of states, admits mixed
# valence, and a dopant may take the charge of the ion that it replaces. Oxidation states say little
# about alloys, so those pass as *unchecked*.

# %%
examples = ["CsPbI3", "Fe3O4", "Zn0.96Al0.04O", "NaCl2", "NiAl"]
pd.DataFrame([av.check_charge_balance(examples)], ["Result"], examples)

# %% [markdown]
# A good filter keeps real compounds and discards the rest.
# [The reference](reference/recommending.md#charge-balance) measures both, beside the filter of
# [SMACT](https://doi.org/10.21105/joss.01361).

# %% [markdown]
# ## Lead-free double perovskites
#
# A double perovskite A₂BCX₆ has two metals in place of a halide perovskite's lead. In a *template*,
# braces hold the sites. B and C are *equivalent*: swapping them gives the same crystal. The command
# below can be pasted into a [terminal](reference/installation.md). It keeps the compounds that are in
# no embedded database and not among the encoder's training rows, and whose
# [estimated gap](learning-from-properties.md), as an experiment would measure it, suits a solar cell.
# It ranks them by *decomposition energy*, which is negative if no mixture of known phases is more stable.

# %% tags=["remove-input"]
paper.run_command(
    'atomvec screen "{A}2{B}{C}{X}6" --site A=K,Rb,Cs --site B=metals,Ge,Sb '
    f"--site C=metals,Ge,Sb --site X=halogens --equivalent BC --exclude {EXCLUDED} "
    '--where "known==false" --where "is_in_training_set==false" '
    f'--where "measured_band_gap>{MIN_GAP}" --where "measured_band_gap<{MAX_GAP}" '
    "--minimize decomposition_energy -o hits.csv",
    directory.name,
)


# %% [markdown]
# Here are the first ten rows of `hits.csv`. Each energy, in eV/atom, has its 90% interval. The gap, in
# eV, is the estimate of a measurement, and then that of density functional theory (DFT). The analog is
# the most similar known compound, with its space group. The competing phases are what the compound would
# decompose into.


# %% tags=["hide-input"]
def show_hits(rows):
    lines = [
        "| Formula | Energy | Gap (DFT) | Analog | Competing phases | `outside_training` |",
        "|---|---|---|---|---|---|",
    ]
    phases = rows["competing_phases"].str.replace(
        r" \([0-9.]+%\)", "", regex=True
    )
    for row, mixture in zip(rows.itertuples(), phases, strict=True):
        lines.append(
            f"| {row.formula} | {row.decomposition_energy:z.2f} "
            f"± {row.decomposition_energy_upper - row.decomposition_energy:.2f} "
            f"| {row.measured_band_gap:.1f} ({row.band_gap:.1f}) "
            f"| {row.analog} ({row.space_group}) | {mixture} "
            f"| {row.outside_training or 'no'} |"
        )
    paper.show_markdown("\n".join(lines))


hits = pd.read_csv(f"{directory.name}/hits.csv", keep_default_na=False)
top_ten = hits.head(10)
show_hits(top_ten)

# %% [markdown]
# ## Reading the list as a chemist
#
# The charges of B and C must sum to +4. If that leaves a d or f shell partly filled, DFT describes it
# badly, and the smallest gap may be a transition within the shell, or into it. Such a transition gives
# no mobile carriers, so a solar cell cannot use it. So we list each metal's charges that leave these
# shells empty or full, and ask whether a pair of them sums to +4.

# %%
CLOSED_SHELLS = {
    1: "Li Na K Rb Cs Cu Ag Au Ga In",
    2: "Be Mg Ca Sr Ba Zn Ge Sn Yb",
    3: "Al Sc Y La Lu Ga In Sb Bi",
}
closed_pairs = {
    (b, c)
    for charge, metals in CLOSED_SHELLS.items()
    for b in metals.split()
    for c in CLOSED_SHELLS[4 - charge].split()
}
hits["is_open_shell"] = [
    pair not in closed_pairs for pair in zip(hits["B"], hits["C"], strict=True)
]

# %% tags=["remove-input"]
open_count = hits["is_open_shell"].head(10).sum()
undecided = (hits["decomposition_energy_lower"] < 0) & (
    hits["decomposition_energy_upper"] > 0
)
cubic_count = (top_ten["space_group"].astype(str) == "225").sum()
is_lighter = top_ten["analog"].str.contains(r"F\d") & (top_ten["X"] != "F")
has_element = top_ten["competing_phases"].str.contains(
    r"(?:^|\+ )[A-Z][a-z]? \("
)
outside_count = (top_ten["outside_training"] != "").sum()
europium_count = top_ten["formula"].str.contains("Eu").sum()
may_be_metal = top_ten["measured_band_gap_lower"] == 0
sizes = {"K": 1, "Rb": 2, "Cs": 3}
is_oversized = hits[["B", "C"]].map(sizes.get).max(axis=1) > hits["A"].map(
    sizes
)
paper.show_markdown(f"""
    - **Open shells.** {open_count} of the ten have an open d or f shell, as do
      {hits["is_open_shell"].mean():.0%} of all {len(hits):,} hits. On average, DFT's estimate accounts
      for {top_ten["band_gap"].mean():.1f} of their {top_ten["measured_band_gap"].mean():.1f} eV, and the
      rest is a learned correction.
      For {may_be_metal.sum()} of the ten the gap's interval reaches zero, so they may be metals.
    - **Europium.** It is in {europium_count} of the ten. Beside a metal of charge +1 it would have to be
      Eu³⁺, which bromide and iodide tend to reduce. The energy does not check which ion takes which charge.
    - **Stability is undecided.** The energy's interval holds zero for {undecided.head(10).sum()} of the
      ten, and for {undecided.sum():,} hits in all. Their order means little.
    - **Oxidation states.** For {is_lighter.sum()} of the ten, the analog is a fluoride and the
      candidate is not. Fluoride tolerates oxidising ions, such as Cu²⁺ and Co³⁺, that iodide or
      bromide may reduce. For {has_element.sum()} of the ten a competing phase is a pure element,
      which hints that a metal is in a state that it does not favour.
    - **Structure.** The analog has the cubic double perovskite's space group, 225, for {cubic_count} of
      the ten. The estimates see only a formula, so any of them may take another structure.
    - **Size.** The screen has no rule for ionic radii. In {is_oversized.sum()} of all the hits, a larger
      alkali metal stands on an octahedral site than on A, so the two would trade places.
    - **Novelty.** `outside_training` flags {outside_count} of the ten. It tests only for rare or very
      many elements, and for Yb, so it cannot raise any of these doubts.
""")

# %% [markdown]
# The remedy is to give the screen that knowledge. We now allow only the closed shells, and drop the
# upper limit on the gap. Two objectives, a low energy and a narrow gap, then rank the compounds by *Pareto
# front*: the first front holds those that no other beats on both. In Python, the screen is:

# %%
metals = " ".join(CLOSED_SHELLS.values())
candidates = av.generate_candidates(
    "{A}2{B}{C}{X}6",
    sites={"A": "K,Rb,Cs", "B": metals, "C": metals, "X": "halogens"},
    equivalent="BC",
)
is_closed = [
    pair in closed_pairs
    for pair in zip(candidates["B"], candidates["C"], strict=True)
]
ranked = av.screen_candidates(
    candidates[is_closed],
    where=[
        "known==false",
        "is_in_training_set==false",
        f"measured_band_gap>{MIN_GAP}",
    ],
    minimize=["decomposition_energy", "measured_band_gap"],
)

# %% mystnb={"figure": {"caption": "New double perovskites of closed-shell ions. The front marks the narrowest gap at each energy, and the band is the range of gaps that we asked for."}, "image": {"alt": "A scatter plot of estimated gap against decomposition energy. The marked front runs along its lower left edge."}}
labels = "Decomposition energy (eV/atom)", "Estimated measured gap (eV)"
ax = plot.draw_pareto_front(
    ranked, "decomposition_energy", "measured_band_gap", labels=labels
)
ax.axhspan(MIN_GAP, MAX_GAP, color="C0", alpha=0.1, linewidth=0)
plt.show()

# %% tags=["remove-input"]
in_range = ranked[ranked["measured_band_gap"].between(MIN_GAP, MAX_GAP)]
answers = in_range[in_range["decomposition_energy_lower"] <= 0]
plausible = ranked[ranked["decomposition_energy_lower"] <= 0]
paper.show_markdown(f"""
    Of these {len(ranked):,} new compounds, {len(in_range)} have a gap in range. The energy's interval
    reaches the hull for {len(answers)} of those: {", ".join(answers["formula"]) or "none"}.

    These five have the narrowest gaps among the {len(plausible):,} that may be stable:
""")
show_hits(plausible.nsmallest(5, "measured_band_gap"))

# %% [markdown]
# Closed shells bring doubts of their own. In⁺ and Ga⁺ oxidise easily or disproportionate, Ge²⁺, Sn²⁺
# and Yb²⁺ oxidise in air, and Cu⁺ and Be²⁺ prefer four neighbours to a perovskite's six. Where the
# competing phases are two perovskites, as CsSnI₃ and CsGeI₃ are for Cs₂GeSnI₆, expect their solid
# solution and not an ordered compound.
#
# ## Is the ranking better than a lookup?
#
# A chemist with a database would guess without a network: swap one element for another of its group,
# and average the energies of the compounds that this finds. The table is read from
# [a benchmark](reference/stability.md) on chemical systems that were withheld from both methods. It gives
# the share of stable compounds in the tenth that each ranks best. WBM is a set of candidates made by
# substitution, as a template's are.

# %% tags=["hide-input"]
ranking = av.load_benchmark("encoder-ranking").set_index(["method", "source"])
precision = pd.DataFrame(
    {
        "Chance": ranking["stable"]["encoder"],
        "Same-group lookup": ranking["stable_in_best_tenth"]["lookup"],
        "The screen": ranking["stable_in_best_tenth"]["encoder"],
    }
)
precision.map("{:.0%}".format).rename({"MP": "Materials Project"}).rename_axis(
    None
)

# %% tags=["remove-input"]
gains = precision.div(precision["Chance"], axis=0)
paper.show_markdown(f"""
    In the Materials Project, the screen finds {gains["The screen"]["MP"]:.1f} times as many stable
    compounds as chance, and the lookup {gains["Same-group lookup"]["MP"]:.1f} times. In WBM the figures
    are {gains["The screen"]["WBM"]:.1f} and {gains["Same-group lookup"]["WBM"]:.1f}. Only the margin
    over the lookup is the network's own. Both sets resemble the training data, and on
    [compounds that have been made](learning-from-properties.md#can-a-screen-rely-on-it) the ranking is
    much less sure.
""")

# %% [markdown]
# ## Choosing the next experiments
#
# Once a few samples have been measured, the best prediction is not always the best experiment: an
# uncertain candidate may be better, and teaches more. `recommend` fits a Gaussian process to the
# measurements, and scores each candidate by its mean and standard deviation,
#
# $$a(x) = \mu(x) + 2\sigma(x).$$
#
# After each choice it lowers $\sigma$ around that candidate, as if it had been measured, so that a
# batch spreads out. With a screen's output in `hits.csv`, and a table of your own with the columns
# `formula` and `gap` in `measured.csv`, this chooses ten:
#
# ```bash
# atomvec recommend hits.csv --train measured.csv --target gap --closest-to 1.4 -k 10
# ```
#
# To test it, we replay a campaign. We hide the yield strengths of a table of steels, reveal 30 from the
# weaker half, and ask for ten at a time.

# %%
steels = av.load_table("steels").rename(columns={"target": "strength"})
weaker_half = steels.nsmallest(len(steels) // 2, "strength")
threshold = steels["strength"].quantile(0.95)


def replay_campaign(seed, round_count=6, **options):
    batches = [weaker_half.sample(30, random_state=seed)]
    for _ in range(round_count):
        measured = pd.concat(batches)[["formula", "strength"]]
        batches.append(
            av.recommend_experiments(
                steels, measured, "strength", k=10, **options
            )
        )
    return batches


def count_found(batches):
    return np.cumsum(
        [(batch["strength"] >= threshold).sum() for batch in batches]
    )


campaigns = [replay_campaign(seed) for seed in range(CAMPAIGN_COUNT)]
found = np.array([count_found(batches) for batches in campaigns])

# %% mystnb={"figure": {"caption": "How many of the strongest 5% of the steels each campaign has found."}, "image": {"alt": "Rising curves, one for each campaign, most of which start below the straight line of random choice and end well above it."}}
experiment_counts = 10 * np.arange(found.shape[1])
strong_count = (steels["strength"] >= threshold).sum()
by_chance = experiment_counts * strong_count / (len(steels) - 30)
_, ax = plt.subplots()
ax.plot(experiment_counts, found.T, color="C0", alpha=0.25, linewidth=1)
ax.plot(experiment_counts, found.mean(axis=0), "o-", label="Recommended, mean")
ax.plot(experiment_counts, by_chance, "k--", label="Random choice, expected")
ax.set(xlabel="Experiments", ylabel=f"Found, of the {strong_count} strongest")
ax.legend()
plt.show()

# %% tags=["remove-input"]
enrichment = found[:, -1] / by_chance[-1]
chosen = pd.concat(batch for batches in campaigns for batch in batches[1:])
coverage = (
    chosen["strength"].between(chosen["lower_90"], chosen["upper_90"]).mean()
)
paper.show_markdown(f"""
    After {experiment_counts[-1]} experiments, a campaign has found {enrichment.mean():.1f} ±
    {enrichment.std(ddof=1):.1f} times as many as chance (mean and standard deviation of
    {CAMPAIGN_COUNT} campaigns). The 90% intervals held {coverage:.0%} of the chosen steels' strengths,
    and their median width was {(chosen["upper_90"] - chosen["lower_90"]).median():.0f} MPa. The steels
    were among the tables on which the method's settings were chosen, so these figures are optimistic.
    [A benchmark](reference/recommending.md#replayed-campaigns) repeats the replay on three other tables,
    on one of which it does no better than chance: a campaign that starts in the wrong family can stay there.
""")

# %% tags=["remove-cell"]
paper.record_results(
    hit_count=len(hits),
    open_shell_count=open_count,
    europium_count=europium_count,
    closed_shell_count=len(ranked),
    gain_over_chance=gains["The screen"]["WBM"],
    lookup_gain_over_chance=gains["Same-group lookup"]["WBM"],
    enrichment=enrichment,
    chosen_coverage=coverage,
)

# %% [markdown]
# ## Caveats
#
# A hit is a composition worth computing or making, and no more.
#
# - The hull is for zero temperature, and holds only the phases that have been computed. It says nothing
#   of how to make a compound, or whether it survives in air.
# - An estimate is for the lowest structure, which need not be a perovskite.
# - A gap of the right size may be indirect, or its transition forbidden. A formula does not show that.
# - A compound that is not `known` may still be in the literature or in another database.
# - A replay chooses among compounds that someone has already made. Real candidates include many that
#   cannot be.
#
# ## Exercises
#
# **1.** Sweep the bromine content of CsPb(I₁₋ₓBrₓ)₃. How does the estimated gap change, and should the
# bends in the curve be believed?

# %% tags=["solution"] mystnb={"figure": {"caption": "The estimated gap from CsPbI\u2083 to CsPbBr\u2083, with its 90% interval."}, "image": {"alt": "A curve of band gap against bromine content, inside a wide band."}}
series = av.screen_candidates(
    av.CandidateFamily("CsPb(I{1-x}Br{x})3", sweeps={"x": (0, 1, 0.05)})
)
plot.draw_sweep(series, "x", "measured_band_gap", label=labels[1])
plt.show()
gaps = series["measured_band_gap"].to_numpy()
bend = np.abs(gaps - np.linspace(gaps[0], gaps[-1], len(gaps))).max()
half_width = (series["measured_band_gap_upper"] - gaps).min()
paper.show_markdown(f"""
    The gap goes from {gaps[0]:.1f} to {gaps[-1]:.1f} eV. The curve strays up to {bend:.2f} eV from a
    straight line, and the interval is at least ±{half_width:.2f} eV. Do not believe the bends, which lie within the
    interval: the encoder has seen few mixed compositions, and interpolates between ordered compounds.
    Nor are these the gaps of the perovskites. The estimate is for a composition's lowest structure, which
    for CsPbI₃ is a yellow phase with a much wider gap than the black perovskite.
""")

# %% [markdown]
# **2.** Set `exploration=0`, so that only the predictions count. How many of the strongest steels do
# the first three campaigns find?

# %% tags=["solution"]
greedy = [count_found(replay_campaign(s, exploration=0))[-1] for s in range(3)]
paper.show_markdown(f"""
    Without exploration they find {", ".join(map(str, greedy))} of the {strong_count} strongest, against
    {", ".join(map(str, found[:3, -1]))} by default. A search that trusts its predictions stays near
    the best samples so far, and these campaigns start among weak ones. Three are few, though: the default
    campaigns alone range from {found[:, -1].min()} to {found[:, -1].max()}.
""")
