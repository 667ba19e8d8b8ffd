"""The subcommands that search for new compounds."""

import shutil
import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import atomvec
from atomvec.cli import common
from atomvec.cli.common import Output, Plot, SkipInvalid, Top, print_status

_MAX_TERMINAL_ROWS = 200
_MAX_PROPOSALS = 20


@common.add_command()
def suggest(
    formula: Annotated[str, Argument(help="A formula with X on the open site, such as CsPbX3.")],
    k: Top = 10,
    output: Output = None,
    plot: Plot = None,
) -> None:
    """Suggest elements for an open site.

    A suggestion resembles what databases hold. That does not mean it is stable or can be made.

    Example: atomvec suggest CsPbX3
    """
    common.check_outputs(output, plot)
    ranked = atomvec.suggest(formula, k=200)
    probabilities = ranked.set_index("element")["probability"].clip(lower=1e-4)
    known = set(ranked["element"][ranked["known"]])
    label = f"Probability for {formula} (known: outlined)"
    with common.save_plot_on_success(
        plot, lambda p: p.draw_periodic_table(probabilities, label, marked=known, log=True)
    ):
        common.show_columns(ranked.head(k).to_dict("list"), output)


@common.add_command(common.TableOptions)
def screen(
    candidates: Annotated[
        str,
        Argument(
            help='Elements such as Li-Y-Cl, a template such as "La{1-x}{A}{x}MnO3", or a table.'
        ),
    ],
    sites: Annotated[
        list[str] | None,
        Option("--site", help="A site's elements, groups or families: A=K,NH4,alkali. Repeats."),
    ] = None,
    sweeps: Annotated[
        list[str] | None,
        Option("--sweep", help="A variable's values: x=0:0.5:0.05 or x=0.01,0.02,0.05. Repeats."),
    ] = None,
    equivalent: Annotated[
        list[str] | None, Option(help="Sites that can be swapped, such as BC. Repeats.")
    ] = None,
    exclude: Annotated[
        list[str] | None, Option(help="Elements or families to leave out, such as Pb,Cd.")
    ] = None,
    allow_unbalanced: Annotated[
        bool, Option("--allow-unbalanced", help="Keep compounds whose charges cannot balance.")
    ] = False,
    model: Annotated[str | None, Option(help="A model file from atomvec train.")] = None,
    conditions: Annotated[
        list[str] | None,
        Option("--with", help="A value for the model's condition: temperature=300. Repeats."),
    ] = None,
    where: Annotated[
        list[str] | None,
        Option(help='A filter: "band_gap>1", "Ni>=0.05" or "outside_training==false". Repeats.'),
    ] = None,
    minimize: Annotated[
        list[str] | None, Option(help="Rank by this, lowest first. Repeats.")
    ] = None,
    maximize: Annotated[
        list[str] | None, Option(help="Rank by this, highest first. Repeats.")
    ] = None,
    top_k: Annotated[
        int | None, Option("--top", min=1, help="How many rows to keep. Default: all that pass.")
    ] = None,
    values_only: Annotated[
        bool, Option("--values-only", help="Skip the intervals, flags and unused estimates.")
    ] = False,
    output: Output = None,
    plot: Plot = None,
    skip_invalid: SkipInvalid = False,
    **table_options: Any,
) -> None:
    """Enumerate compounds, filter them, and rank them by estimated or predicted properties.

    Example: atomvec screen Li-Y-Cl --top 10 --plot diagram.png

    Example: atomvec screen "{A}{B}{X}3" --site A=alkali --site B=metals --site X=halogens
    --exclude Pb --where "measured_band_gap>1" --minimize hull_energy --top 10
    """
    from atomvec.toolkit.screening.columns import parse_filter
    from atomvec.toolkit.screening.screen import Screen, concatenate_frames, is_system
    from atomvec.toolkit.tables.write import write_results
    from atomvec.toolkit.workflows.predictor import Predictor

    common.check_outputs(output, plot, candidates, model or "")
    predictor = Predictor(model)
    source: Any = candidates
    if sites or sweeps or equivalent or ("{" in candidates and not Path(candidates).is_file()):
        ranges = {
            name: tuple(text.split(":")) if ":" in text else text.split(",")
            for name, text in common.parse_pairs(sweeps, "--sweep").items()
        }
        options = {name: table_options.pop(name) for name in ("basis", "literal")}
        site_lists = common.parse_pairs(sites, "--site")
        source = atomvec.CandidateFamily(candidates, site_lists, ranges, equivalent, **options)
    elif not is_system(candidates):
        names = [*(minimize or []), *(maximize or []), *(parse_filter(w).name for w in where or [])]
        table_options |= predictor.table_options
        source = common.open_table(candidates, filter_columns=names, **table_options)
        table_options = {}
    if unused_names := [name for name, value in table_options.items() if value]:
        raise ValueError(f"`{unused_names[0]}` applies to a table, and {candidates} is not one.")
    job = Screen(
        source, predictor.models or None, where, minimize, maximize, top_k, exclude,
        allow_unbalanced, common.parse_pairs(conditions, "--with"), values_only, skip_invalid,
    )  # fmt: skip
    order = [f"{'lowest' if low else 'highest'} {name}" for name, low in job.objectives.items()]
    ranking = f", {' and '.join(order)} first" if order else ""
    print_status(f"Screening {job.candidate_count:,} candidates{ranking}.")

    frames: Any = job.iter_frames()
    if plot or job.table is not None:
        frames = [frame := concatenate_frames(frames)]
    if plot and frame.empty:
        print_status(f"No candidate passed, so {plot} is not written.")
        plot = None
    is_terminal = output is None and sys.stdout.isatty()
    with common.save_plot_on_success(plot, lambda figures: _draw_results(figures, job, frame)):
        if is_terminal:
            row_count = top_k or (_MAX_PROPOSALS if job.system else _MAX_TERMINAL_ROWS)
            head = concatenate_frames(part[:row_count] for part in frames)[:row_count]
            common.show_columns(_summarize_results(job, head), None)
        elif job.table is None:
            write_results(output, map(job.format_results, frames))
        else:
            write_results(output, job.format_results(frame), job.table.take(frame.index))
    remaining_count = job.candidate_count
    for name, removed_count in job.removed.items():
        remaining_count -= removed_count
        examples = f", such as {', '.join(job.examples[name])}" if job.examples.get(name) else ""
        cause = f"failed {name}" if name in (where or []) else name
        print_status(f"Removed {removed_count:,}, leaving {remaining_count:,}: {cause}{examples}.")
    if job.removed.get("charge balance"):
        print_status("To keep the candidates that fail charge balance, pass --allow-unbalanced.")
    if is_terminal:
        hint = "Pass -o FILE for every row and column. space_group is the analog's."
        print_status(f"Shown: {len(head):,} rows. {hint}")


def _list_used_names(job: Any) -> list[str]:
    """Return the columns that are ranked, then predicted, then filtered, and the hull energy."""
    names = [*job.objectives, *job.predictor.value_names, *dict(job.filters)]
    return list(dict.fromkeys(names if job.values_only else [*names, "hull_energy"]))


def _summarize_results(job: Any, frame: Any) -> dict[str, list]:
    """Return the columns that the screen used, and then as much evidence as fits the terminal."""
    main_name, *names = _list_used_names(job) or ["formula"]
    columns = frame.filter(["formula", main_name]).to_dict("list")
    if bounds := job.get_bounds(frame, main_name):
        columns["90% interval"] = [f"{x:.3g} to {y:.3g}" for x, y in zip(*bounds, strict=True)]
    columns |= frame.filter([*names, "pareto_rank", "known"]).to_dict("list")
    if job.table is not None and job.table.formula_column:  # it usually identifies the sample
        columns = {job.table.header[0]: job.table.take(frame.index).get_cells(0)} | columns
    if (frame["charge_balance"] == "unbalanced").any():
        columns["charges"] = frame["charge_balance"].tolist()
    if any(is_outside := list(map(bool, frame.get("outside_training", [])))):
        columns["outside"] = is_outside
    evidence = frame.filter(["analog", "space_group", "competing_phases"])
    for key, values in evidence.rename(columns={"competing_phases": "competitors"}).items():
        cells = values.astype("str").fillna("").str.replace(r" \(\S+%\)", "", regex=True).tolist()
        texts = ([name, *column] for name, column in (columns | {key: cells}).items())
        width = sum(max(len(x) for x in column if isinstance(x, str)) + 2 for column in texts)
        if width <= shutil.get_terminal_size().columns:
            columns[key] = cells
    return columns


def _draw_results(figures: Any, job: Any, frame: Any) -> Any:
    """Draw a Pareto front, a phase diagram, a sweep, a map of two sites, or else the ranking."""
    from atomvec.toolkit.stability.estimates import PROPERTIES
    from atomvec.toolkit.stability.hull import get_stable_phases

    names = [n for n in _list_used_names(job) if n in job.objectives or frame[n].dtype.kind == "f"]
    if not names:
        raise ValueError("--plot with --values-only needs a model, a filter or a ranking.")
    name, labels = names[0], [f"{n} ({PROPERTIES[n]})" if n in PROPERTIES else n for n in names]
    if len(job.objectives) > 1:
        return figures.draw_pareto_front(frame, *names[:2], labels=labels[:2])
    if 0 < len(job.system) <= 3:
        phases, energies = get_stable_phases(job.system)
        stable = {"formula": list(phases.texts), "formation_energy": energies}
        best = frame["formula"][: job.top_k or _MAX_PROPOSALS]
        proposals = atomvec.estimate_properties(best, ["formation_energy"])
        return figures.draw_phase_diagram(job.system, stable, proposals)
    if job.system:
        print_status("A phase diagram takes two or three elements, so the plot shows the ranking.")
    variables, sites = job.variables, job.sites
    site_names = sorted((n for n in sites if len(sites[n]) > 1), key=lambda n: -len(sites[n]))
    if len(variables) == 1:
        return figures.draw_sweep(frame, *variables, name, by=site_names, label=labels[0])
    if len(axes := (variables or site_names)[:2]) < 2:
        return figures.draw_ranking(frame, name, label=labels[0])
    options = {"maximize": bool(job.maximize), "label": labels[0]}
    options["symmetric"] = any(set(axes) <= set(group) for group in job.candidates.equivalent)
    return figures.draw_site_map(frame, *axes, name, **options)
