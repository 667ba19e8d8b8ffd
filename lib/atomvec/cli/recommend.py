"""The subcommand that chooses the next experiments."""

import sys
from typing import Annotated, Any

from typer import Option

from atomvec.cli import common
from atomvec.cli.common import File, Output, SkipInvalid, TrainColumn, TrainSheet


@common.add_command(common.TableOptions)
def recommend(
    file: File,
    train: Annotated[str, Option(help="The table of measurements so far.")],
    target: Annotated[str, Option(help="The measured column.")],
    maximize: Annotated[bool, Option("--maximize", help="Search for high values.")] = False,
    minimize: Annotated[bool, Option("--minimize", help="Search for low values.")] = False,
    closest_to: Annotated[float | None, Option(help="Search for this value.")] = None,
    k: Annotated[int, Option("-k", min=1, help="How many experiments to choose.")] = 10,
    conditions: Annotated[
        list[str] | None,
        Option("--with", help="A column of both tables, or T=700 for all candidates. Repeats."),
    ] = None,
    exploration: Annotated[
        float, Option(help="The weight of uncertainty. 0 chooses the best predictions.")
    ] = 2.0,
    output: Output = None,
    train_column: TrainColumn = None,
    train_sheet: TrainSheet = None,
    skip_invalid: SkipInvalid = False,
    **options: Any,
) -> None:
    """Choose the next experiments from a table of candidates, given the measurements so far.

    Example: atomvec recommend candidates.csv --train measured.xlsx --target Tc --maximize -k 10
    """
    from atomvec.toolkit.screening.recommend import recommend_experiments
    from atomvec.toolkit.tables.write import write_results

    if maximize + minimize + (closest_to is not None) != 1:
        raise ValueError("Pass exactly one of --maximize, --minimize and --closest-to VALUE.")
    common.check_outputs(output, None, file, train)
    values: dict[str, str | None] = {name: None for name in conditions or [] if "=" not in name}
    values |= common.parse_pairs([pair for pair in conditions or [] if "=" in pair], "--with")
    options["property_columns"] = [target, *values]
    train_options = options | {"column": train_column, "sheet": train_sheet}
    history = common.open_table(train, is_training=True, **train_options)
    # As a default, the basis spares the formulas that screen has already converted from weight.
    options |= {"basis": None, "default_basis": history.basis}
    table = common.open_table(file, **options)
    results = recommend_experiments(
        table,
        history,
        target,
        closest_to if closest_to is not None else "max" if maximize else "min",
        k,
        conditions=values,
        exploration=exploration,
        skip_invalid=skip_invalid,
    )
    if output is None and sys.stdout.isatty():  # the last five columns are the new ones
        names = [table.header[table.formula_column], *values, *results.columns[-5:]]
        common.show_columns(results.filter(names).to_dict("list"), None)
    else:
        write_results(output, results, table.take(results.attrs["rows"]))
    if tried := results.attrs["tried"]:
        examples = ", ".join(tried[:3]) + (" and others" if len(tried) > 3 else "")
        common.print_status(f"Left out {len(tried):,} already tried, within rounding: {examples}.")
    common.print_status(
        f"{results.columns[-5]} comes from recommend's own Gaussian process. It is not the "
        "prediction of a model from atomvec train, and will differ from one."
    )
