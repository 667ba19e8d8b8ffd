"""The atomvec command. Each subcommand imports what it needs when it runs, to start quickly."""

import gc
import os
import signal
import sys
import warnings

from atomvec.cli import formulas, predict, recommend, screen  # noqa: F401  (they add the commands)
from atomvec.cli.common import app, format_message, print_status


def main() -> None:
    """Run the command, and turn an input or file error into one short message."""
    warnings.showwarning = lambda message, *_, **__: print_status(f"Note: {message}")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # unwinding removes a temporary file
    gc.set_threshold(100_000)  # frequent collections slow the imports, and large tables fivefold
    try:
        app()
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}." if error.filename else error.strerror
        # What is left in standard output's buffer would fail again on the way out.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(cause or str(error))
    except MemoryError:
        sys.exit("There is not enough memory. Split the input.")
    except (ValueError, ImportError) as error:
        sys.exit(format_message(str(error)))
