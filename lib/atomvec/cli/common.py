"""The options, messages and output that the subcommands share."""

import re
import shlex
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple

from typer import Argument, Option, Typer
from typer.core import TyperCommand, TyperOption

from atomvec import files

if TYPE_CHECKING:
    from atomvec.toolkit.tables.table import Table

app = Typer(
    help="Learn atom vectors from formulas, and use them on your own compounds.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
File = Annotated[str, Argument(help="A CSV, a workbook or a list of formulas; - for stdin.")]
Output = Annotated[
    Path | None, Option("--output", "-o", help="A .csv or .xlsx file. Default: standard output.")
]
BasisName = Literal["atomic", "weight"]
TrainColumn = Annotated[str | None, Option(help="--column for the training table.")]
TrainSheet = Annotated[str | None, Option(help="--sheet for the training table.")]
Vectors = Annotated[
    str,
    Option(
        help="A file, or atom2vec, context, tensor, encoder, magpie, mat2vec, skipatom, one-hot "
        "or random."
    ),
]
SkipInvalid = Annotated[
    bool, Option("--skip-invalid", help="List the bad rows and go on, with no result for them.")
]
Plot = Annotated[Path | None, Option(help="Also draw the result, in a .png, .svg or .pdf file.")]
Top = Annotated[int, Option("-k", min=1, help="How many elements to list.")]

_PARAMETER = re.compile(r'`(\w+)(?:=(True|False|"[^"`]*"|[-+.0-9]+))?`')
_flags: dict[str, list[str]] = {}
"""For each Python parameter of the running command, its flag and then any negated flag."""


class TableOptions(NamedTuple):
    """The options of `open_table`."""

    column: Annotated[str | None, Option(help="The formula column's name or number.")] = None
    sheet: Annotated[str | None, Option(help="Default: the first worksheet with formulas.")] = None
    basis: Annotated[
        BasisName | None, Option(help="Atomic (molar) or by weight, if the headers do not say.")
    ] = None
    base_metal: Annotated[
        str | None, Option(help="The element that is the balance and has no column, such as Fe.")
    ] = None
    literal: Annotated[
        bool, Option("--literal", help="Read formulas as written, with no check for typing errors.")
    ] = False


def add_command(*groups: Any) -> Callable:
    """Register a subcommand, with each field of `groups` as an option in its ``**options``."""

    def register_command(command: Any) -> Any:
        named = [p for p in signature(command).parameters.values() if p.kind != p.VAR_KEYWORD]
        added = [p for group in groups for p in signature(group).parameters.values()]
        parameters = [p.replace(kind=Parameter.KEYWORD_ONLY) for p in named + added]
        command.__signature__ = Signature(parameters)
        command.__annotations__ = {p.name: p.annotation for p in parameters}
        return app.command(cls=Command, no_args_is_help=bool(parameters))(command)

    return register_command


class Command(TyperCommand):
    """A subcommand that refuses a repeated option, and records its flags for `format_message`."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, occurrences = self.make_parser(ctx).parse_args(list(args))
        _flags.clear()
        for option in self.params:
            if not isinstance(option, TyperOption):
                continue
            flag = option.opts[0]
            if occurrences.count(option) > 1 and not (option.multiple or option.is_flag):
                ctx.fail(f"{flag} takes one value, and was given more than once.")
            for name in (option.name or "", flag.lstrip("-").replace("-", "_")):
                _flags[name] = [flag, *option.secondary_opts]
        return super().parse_args(ctx, args)


def format_message(message: str) -> str:
    """Show each parameter that a library message names in backticks as the command's flag.

    ``basis="weight"`` becomes ``--basis weight``, and ``literal=True`` becomes ``--literal``.
    """

    def format_flag(match: re.Match) -> str:
        name, value = match.groups()
        if name not in _flags:
            return match[0]
        if value in (None, "True", "False"):
            return _flags[name][-1 if value == "False" else 0]
        return f"{_flags[name][0]} {shlex.quote(value.strip('"'))}"

    return _PARAMETER.sub(format_flag, message)


def print_status(message: str) -> None:
    print(format_message(message), file=sys.stderr)


def check_outputs(output: Path | None, plot: Path | None, *inputs: str) -> None:
    """Raise, before any work, for an output that cannot be written or would replace an input."""
    outputs = (output, (".csv", ".xlsx", ".tsv", ".txt", "")), (plot, (".png", ".svg", ".pdf"))
    for path, suffixes in outputs:
        if path is not None:
            if path.suffix.lower() not in suffixes:
                raise ValueError(f"Cannot write {path}: name a {' or '.join(suffixes[:2])} file.")
            check_output_path(path, *inputs)


def check_output_path(path: Path, *inputs: str) -> None:
    """As `check_outputs`, for one file of any type."""
    if path.is_dir():
        raise ValueError(f"Cannot write {path}: it is a directory. Name a file.")
    if not path.parent.is_dir():
        raise ValueError(f"Cannot write {path}: there is no directory {path.parent}.")
    if path.exists() and any(Path(name).exists() and path.samefile(name) for name in inputs):
        raise ValueError(f"{path} is also an input. Choose another name for the output.")
    files.check_writable(path)


def parse_pairs(options: list[str] | None, flag: str) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for option in options or []:
        name, _, value = (part.strip() for part in option.partition("="))
        if not (name and value) or name in pairs:
            raise ValueError(f"{flag} takes NAME=VALUE, with each name once, got {option!r}.")
        pairs[name] = value
    return pairs


def open_table(
    file: str | list[str],
    column: str | None,
    sheet: str | None,
    basis: str | None = None,
    *,
    is_training: bool = False,
    **options: Any,
) -> Table:
    """Call `read_table` with these options, and print what was detected unless that is obvious.

    With `is_training`, an error names --train-column and --train-sheet.
    """
    from atomvec.toolkit.tables.read import read_table

    try:
        table = read_table(file, column, sheet, basis, **options)
    except ValueError as error:
        if is_training:
            error.args = (re.sub("`(column|sheet)`", r"`train_\1`", str(error)),)
        raise
    notes = [f"reading sheet {table.sheet!r}"] if table.sheet and not sheet else []
    if notes := notes + table.notes:
        print_status(f"{table.name}: {'; '.join(notes)}.")
    return table


@contextmanager
def save_plot_on_success(path: Path | None, draw: Callable[[Any], Any]) -> Iterator[None]:
    """Draw a figure with `draw(plot)`, and keep it only if the block within succeeds."""
    if path is None:
        yield
        return
    import io

    import matplotlib

    matplotlib.use("agg")
    from atomvec import plot

    plot.use_style()
    matplotlib.rcParams["text.parse_math"] = False  # users' text may hold a dollar sign
    image = io.BytesIO()
    draw(plot).figure.savefig(image, format=path.suffix[1:].lower(), bbox_inches="tight")
    with files.open_atomic(path) as stream:
        stream.write(image.getvalue())
        stream.flush()
        yield


def _format_value(value: Any) -> str:
    if value is None or value != value:  # NaN
        return ""
    if not isinstance(value, float):
        return str(value)
    return f"{value:.0f}" if 100 <= abs(value) < 1e6 else f"{value:#.3g}"


def show_columns(columns: Mapping[str, Any], output: Path | None) -> None:
    """Write a short result to a file or as CSV to standard output, or draw it on a terminal."""
    if output is None and sys.stdout.isatty():
        return print_table(columns, zip(*columns.values(), strict=True))
    from atomvec.toolkit.tables.write import write_results

    write_results(output, columns)


def print_table(headings: Iterable[str], rows: Iterable[Iterable]) -> None:
    from rich import box, console, table, text

    columns = (table.Column(text.Text(name), overflow="fold") for name in headings)
    grid = table.Table(*columns, box=box.SIMPLE_HEAD, padding=(0, 1, 0, 0), show_edge=False)
    for row in rows:
        grid.add_row(*(text.Text(_format_value(value)) for value in row))
    console.Console().print(grid)
