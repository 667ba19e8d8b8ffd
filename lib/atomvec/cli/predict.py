"""The subcommands that learn a property from a table of measurements."""

import warnings
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from typer import Context, Option

import atomvec
from atomvec.cli import common
from atomvec.cli.common import File, Output, Plot, SkipInvalid, TableOptions, print_status

Targets = Annotated[list[str], Option("--target", help="The column to predict. Repeats.")]


class _ValidationOptions(NamedTuple):
    conditions: Annotated[
        list[str] | None,
        Option("--with", help="A column of conditions: numbers or categories. Repeats."),
    ] = None
    task: Annotated[
        Literal["regression", "classification"] | None,
        Option(help="Default: classes if the target is all text, or all 0 and 1."),
    ] = None
    weight: Annotated[str | None, Option(help="A column of row weights.")] = None
    group: Annotated[
        str | None, Option(help="A column, such as a paper or a batch, to hold out whole.")
    ] = None
    vectors: Annotated[list[str] | None, Option(help="A vector set's name or file. Repeats.")] = (
        None
    )
    hold_out: Annotated[
        Literal["composition", "system"],
        Option(help="What validation keeps out of the training rows."),
    ] = "composition"
    cv: Annotated[int, Option(min=2, help="The number of folds.")] = 5


class _ModelOptions(NamedTuple):
    pretrained: Annotated[bool, Option(help="Use the encoder, trained on outside DFT data.")] = True
    target_scale: Annotated[
        Literal["auto", "linear", "log"], Option(help="A numeric target's scale.")
    ] = "auto"
    bounds: Annotated[str, Option(help="A target's limits: auto, none, 0:1, 0: or :100.")] = "auto"
    sites: Annotated[str | None, Option(help="A pattern that all rows fit, such as ABC2D6.")] = None
    equivalent: Annotated[str | None, Option(help="Sites that can be swapped, such as AB.")] = None
    ties: Annotated[
        Literal["electronegativity", "written"] | None,
        Option(help="How to fill sites of the same count."),
    ] = None


def _open_training_table(
    file: str, targets: list[str], options: dict[str, Any], **overrides: Any
) -> tuple[Any, dict[str, Any]]:
    """Return the training table, and the given options that are not about reading it."""
    table_options = {name: options[name] for name in TableOptions._fields} | overrides
    names = [*targets, *(options["conditions"] or []), options["weight"], options["group"]]
    table = common.open_table(file, property_columns=list(filter(None, names)), **table_options)
    return table, {k: v for k, v in options.items() if k not in table_options and v is not None}


def _train_models(table: Any, targets: list[str], bounds: str, **settings: Any) -> list[Any]:
    models = atomvec.train_model(table, targets, bounds=_parse_bounds(bounds), **settings)
    for model in models:
        print_status(atomvec.describe_model(model))
    print_status("To override what was inferred, pass --task, --target-scale or --bounds.")
    return models


def _parse_bounds(text: str) -> Any:
    if text.lower() in ("auto", "none"):
        return "auto" if text.lower() == "auto" else None
    try:
        low, high = (float(end) if end.strip() else None for end in text.split(":"))
    except ValueError:
        raise ValueError(
            f"--bounds must be auto, none or LOW:HIGH, as in 0:1 or 0:, got {text!r}."
        ) from None
    return low, high


@common.add_command(_ValidationOptions, _ModelOptions, TableOptions)
def train(
    file: File,
    targets: Targets,
    output: Annotated[Path, Option("--output", "-o", help="The model file, such as gap.atomvec.")],
    report: Annotated[Path | None, Option(help="Also write a report, as an .html file.")] = None,
    skip_invalid: SkipInvalid = False,
    **options: Any,
) -> None:
    """Fit a model to your measurements, report its errors, and save it.

    Example: atomvec train measured.xlsx --target gap -o gap.atomvec --report report.html
    """
    if output.suffix.lower() in (".csv", ".tsv", ".txt", ".xlsx", ".html"):
        raise ValueError(f"Cannot write a model to {output}: name a file such as model.atomvec.")
    if report and (report.suffix.lower() not in (".html", ".htm") or report == output):
        raise ValueError(f"Cannot write the report to {report}: name an .html file.")
    for path in filter(None, (output, report)):
        common.check_output_path(path, file, *options["vectors"] or [])
    table, settings = _open_training_table(file, targets, options)
    models = _train_models(table, targets, skip_invalid=skip_invalid, **settings)
    atomvec.save_model(models, output)
    if report:
        atomvec.write_report(models, report)


@common.add_command(_ValidationOptions, _ModelOptions, TableOptions)
def predict(
    context: Context,
    file: File,
    model: Annotated[str | None, Option(help="A model file from atomvec train.")] = None,
    train: Annotated[str | None, Option(help="Or a table of measurements to learn from.")] = None,
    targets: Targets = [],  # noqa: B006
    output: Output = None,
    train_column: common.TrainColumn = None,
    train_sheet: common.TrainSheet = None,
    train_basis: Annotated[
        common.BasisName | None, Option(help="--basis for the training table.")
    ] = None,
    skip_invalid: SkipInvalid = False,
    **options: Any,
) -> None:
    """Predict a property of each row, with a 90% interval, from a model or from measurements.

    Example: atomvec predict new.csv --model gap.atomvec -o predicted.csv
    """
    from atomvec.toolkit.tables.detect import FormulaColumnError
    from atomvec.toolkit.tables.samples import select_samples
    from atomvec.toolkit.tables.values import read_labels
    from atomvec.toolkit.tables.write import write_results
    from atomvec.toolkit.workflows.predictor import Predictor

    if (model is None) == (train is None) or (train and not targets):
        raise ValueError("Pass either --model FILE, or --train FILE with --target COLUMN.")
    common.check_outputs(output, None, file, model or train or "", *options["vectors"] or [])
    table_options = {name: options[name] for name in TableOptions._fields}
    if train is None:
        for name in ("targets", *_ValidationOptions._fields, *_ModelOptions._fields):
            if (source := context.get_parameter_source(name)) and source.name != "DEFAULT":
                raise ValueError(f"`{name}` is set by the model file. Omit it, or use --train.")
        predictor = Predictor(model)
        models = predictor.models
        table = common.open_table(file, **table_options, **predictor.table_options)
        print_status("\n".join(map(atomvec.describe_model, models)))
    else:
        overrides = {"column": train_column or options["column"], "sheet": train_sheet}
        overrides |= {"basis": train_basis or options["basis"], "is_training": True}
        try:
            measured, settings = _open_training_table(train, targets, options, **overrides)
        except FormulaColumnError:  # --column names a column that only the other table has
            overrides["column"] = train_column
            measured, settings = _open_training_table(train, targets, options, **overrides)
        conditions = options["conditions"] or []
        table_options |= {"property_columns": targets + conditions, "default_basis": measured.basis}
        table = common.open_table(file, **table_options)
        with warnings.catch_warnings(action="ignore"):  # fail before the training, if at all
            select_samples(table, dict.fromkeys(conditions, read_labels), skip_invalid=skip_invalid)
        models = _train_models(measured, targets, skip_invalid=skip_invalid, **settings)
    write_results(output, atomvec.predict_table(table, models, skip_invalid=skip_invalid), table)


@common.add_command(_ValidationOptions, TableOptions)
def compare(
    file: File,
    target: Annotated[str, Option(help="The column to predict.")],
    output: Output = None,
    plot: Plot = None,
    skip_invalid: SkipInvalid = False,
    **options: Any,
) -> None:
    """Find out which vectors predict your data best, and whether any beat the controls.

    Example: atomvec compare samples.xlsx --target ZT --with temperature
    """
    from atomvec.toolkit.models.compare import format_conclusion

    common.check_outputs(output, plot, file, *options["vectors"] or [])
    table, settings = _open_training_table(file, [target], options)
    results = atomvec.compare_table(table, target, skip_invalid=skip_invalid, **settings)
    summary = atomvec.summarize_comparison(results)
    runs = {name: results["error"][results["vectors"] == name] for name in summary.index}
    label = f"{results['metric'].iloc[0].capitalize()} in {target}"
    with common.save_plot_on_success(plot, lambda figures: figures.draw_errors(runs, label)):
        common.show_columns(summary.reset_index().to_dict("list"), output)
    print_status(format_conclusion(results))
