"""Progress bars and error lists."""

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence


def track_progress[T](steps: Sequence[T], label: str, show: bool = True) -> Iterable[T]:
    """Yield the steps, with a bar on standard error when that is a terminal."""
    if not (show and len(steps) > 1 and sys.stderr.isatty()):
        return steps
    from rich.console import Console
    from rich.progress import track

    return track(steps, label, console=Console(stderr=True), transient=True)


def format_error_list(errors: Mapping[int, str], format_location: Callable[[int], str]) -> str:
    """List the first 50 `errors`, keyed by row index, each after its location."""
    lines = [f"{format_location(row)}: {errors[row]}" for row in sorted(errors)[:50]]
    if len(errors) > len(lines):
        lines.append(f"... and {len(errors) - len(lines):,} more rows.")
    return "\n".join(lines)
