"""The subcommands that need no measurements: estimate, learn, neighbors, featurize and fetch."""

import re
import sys
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

import atomvec
from atomvec.cli import common
from atomvec.cli.common import print_status


@common.add_command(common.TableOptions)
def estimate(
    sources: Annotated[
        list[str], Argument(metavar="FILE|FORMULA...", help="One table, or formulas.")
    ],
    properties: Annotated[
        list[str] | None,
        Option(
            "--property",
            help="formation_energy, decomposition_energy, hull_energy, band_gap, density, "
            "measured_band_gap, bulk_modulus, shear_modulus or volume_per_atom. Repeats. "
            "Default: all.",
        ),
    ] = None,
    coverage: Annotated[float, Option(help="The share of values that an interval holds.")] = 0.9,
    use_database: Annotated[
        bool, Option("--database/--no-database", help="Use a known compound's database energies.")
    ] = True,
    output: common.Output = None,
    skip_invalid: common.SkipInvalid = False,
    **options: Any,
) -> None:
    """Estimate stability and properties from a formula alone, with no training data.

    Example: atomvec estimate LiFePO4 CsSnI3
    """
    from atomvec.toolkit.stability.estimates import PROPERTIES
    from atomvec.toolkit.tables.write import write_results
    from atomvec.toolkit.workflows.formulas import estimate_rows

    common.check_outputs(output, None, *sources)
    # No formula ends in a suffix of lower-case letters, so a missing file is reported as one.
    is_file = Path(sources[0]).exists() or re.fullmatch(r"-|.+\.[a-z]+", sources[0])
    source = sources[0] if is_file and len(sources) == 1 else sources
    table = common.open_table(source, **options)
    columns, mask = estimate_rows(table, skip_invalid, properties, coverage, use_database)
    units = {name: PROPERTIES[name] for name in columns if name in PROPERTIES}
    print_status(
        f"Estimates, with {100 * coverage:g}% intervals, of DFT values for a database's best "
        "structure; measured_band_gap estimates an experiment. Where source is database, the "
        "energies are that database's own. space_group is the analog's."
    )
    if output is not None or not sys.stdout.isatty() or mask.sum() > 20:
        print_status(f"Units: {', '.join(f'{name} in {unit}' for name, unit in units.items())}.")
        return write_results(output, columns, table, mask)
    formulas = table.formulas.filter(mask).to_list()
    rows = [
        (
            formula,
            name,
            *(float(columns[name + end][row]) for end in ("", "_lower", "_upper")),
            unit,
        )
        for row, formula in enumerate(formulas)
        for name, unit in units.items()
    ]
    common.print_table(["formula", "property", "estimate", "lower", "upper", "unit"], rows)
    print()
    names = "source", "competing_phases", "analog", "space_group", "outside_training"
    details = {name: columns[name] for name in names if any(columns[name])}
    common.show_columns({"formula": formulas} | details, None)


@common.add_command(common.TableOptions)
def learn(
    file: Annotated[
        str,
        Argument(help="A table of formulas, or for --method structure a CIF file or directory."),
    ],
    output: common.Output = None,
    method: Annotated[
        Literal["model-free", "model-based", "context", "tensor", "structure"],
        Option(help="context needs torch, and structure needs ase."),
    ] = "model-free",
    n_components: Annotated[int, Option("--dim", min=1, help="The number of dimensions.")] = 20,
    paper: Annotated[
        bool, Option("--paper", help="Use the paper's brackets, size limits, cut-offs and loss.")
    ] = False,
    skip_invalid: common.SkipInvalid = False,
    plot: common.Plot = None,
    **options: Any,
) -> None:
    """Learn a vector for each element from a table of formulas, or from CIF files.

    Example: atomvec learn compounds.csv -o vectors.csv --plot vectors.png
    """
    from atomvec.toolkit.workflows.formulas import is_structure_path, learn_vectors

    common.check_outputs(output, plot, file)
    is_table = method != "structure" and not is_structure_path(file)
    source = common.open_table(file, **options) if is_table else file
    vectors = learn_vectors(
        source, method, n_components, paper=paper, skip_invalid=skip_invalid, **options
    )
    print_status(f"{vectors.citation} {len(vectors)} symbols have a vector.")
    if plot and len(vectors) < 2:
        raise ValueError("--plot needs at least 2 vectors to cluster, got 1.")
    with common.save_plot_on_success(
        plot,
        lambda p: p.draw_clustermap(vectors, atomvec.analyze.cluster_vectors(vectors, "average")),
    ):
        if output is None:
            sys.stdout.buffer.write(vectors.to_csv().encode("utf-8"))
            sys.stdout.buffer.flush()
        elif output.suffix.lower() in (".xlsx", ".tsv"):
            common.show_columns(vectors.to_frame().reset_index().to_dict("list"), output)
        else:
            vectors.save(output)


@common.add_command()
def neighbors(
    element: Annotated[str, Argument(help="A symbol, such as Fe.")],
    k: common.Top = 5,
    vectors: common.Vectors = "atom2vec",
    output: common.Output = None,
    plot: common.Plot = None,
) -> None:
    """List the elements most like one, by cosine similarity.

    Example: atomvec neighbors Fe -k 8
    """
    common.check_outputs(output, plot, vectors)
    vector_set = atomvec.load_vectors(vectors)
    similarities = vector_set.find_nearest(element, len(vector_set))
    columns = {"element": list(similarities)[:k], "similarity": list(similarities.values())[:k]}
    label = f"Cosine similarity to {element}"
    with common.save_plot_on_success(
        plot, lambda p: p.draw_periodic_table(similarities, label, marked=[element])
    ):
        common.show_columns(columns, output)


@common.add_command(common.TableOptions)
def featurize(
    file: common.File,
    output: common.Output = None,
    vectors: common.Vectors = "atom2vec",
    stats: Annotated[
        str, Option(help="Some of mean, std, min, max, range and sum, with commas between.")
    ] = "mean,std,min,max",
    skip_invalid: common.SkipInvalid = False,
    **options: Any,
) -> None:
    """Add features to a table: statistics of the vectors of each formula's elements.

    Example: atomvec featurize samples.xlsx -o features.csv
    """
    common.check_outputs(output, None, file, vectors)
    table = common.open_table(file, **options)
    names = stats.lower().replace(",", " ").split()
    atomvec.featurize_table(table, vectors, names, skip_invalid=skip_invalid, output=output or "-")


@common.add_command()
def fetch() -> None:
    """Download the two tables that the book's full version needs.

    They go to the directory in ATOMVEC_DATA, or else to your cache directory.
    """
    from atomvec import datasets

    for name in datasets.DOWNLOADS:
        print_status(f"{name} is in {datasets.fetch(name).parent}.")
