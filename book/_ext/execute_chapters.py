"""Execute the named chapters and every outdated one in parallel, into _build/executed."""

import argparse
import asyncio
import json
import os
import re
import sys
import tempfile
import time
from importlib import import_module
from pathlib import Path

import jupytext
import nbformat
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError, CellTimeoutError
from nbformat import NotebookNode

from atomvec.datasets import DOWNLOADS, get_download_directory
from atomvec.paper.display import RESULTS_VARIABLE

CELL_TIMEOUT_SECONDS = 900
MAX_KERNEL_COUNT = 8  # limits peak memory
THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "POLARS_MAX_THREADS",
    "LOKY_MAX_CPU_COUNT",
)
# Longest first, so that no long chapter runs alone at the end. The others follow by name.
SLOW_CHAPTERS = (
    "elpasolites",
    "better-predictions",
    "which-element",
    "outlook",
    "your-compounds",
    "finding-new-materials",
    "model-based",
    "learning-from-properties",
    "half-heuslers",
)
DOWNLOAD_CALL = re.compile(r"\bload_(corpora|download|elpasolites)\b")
RESULTS_CALL = re.compile(r"\bload_results\b")


class CellStderrError(Exception):
    """A cell wrote to standard error, as a warning does."""


def list_chapters(root: Path) -> list[str]:
    """Return the chapter names in execution order."""
    names = sorted(path.stem for path in root.glob("book/*.py"))
    return [name for name in dict.fromkeys([*SLOW_CHAPTERS, *names]) if name in names]


def list_code_cells(notebook: NotebookNode) -> list[NotebookNode]:
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def check_stderr(notebook: NotebookNode) -> None:
    for cell in list_code_cells(notebook):
        text = "".join(output.text for output in cell.outputs if output.get("name") == "stderr")
        if text and "remove-stderr" not in cell.metadata.get("tags", []):
            raise CellStderrError(f"This cell wrote to standard error:\n{cell.source}\n\n{text}")


def list_downloads() -> list[str]:
    """Return the names of the tables that are present in the download directory."""
    return [name for name in DOWNLOADS if (get_download_directory() / name).exists()]


def count_kernels() -> int:
    return min(os.process_cpu_count() or 1, MAX_KERNEL_COUNT)


class Chapter:
    """The source of one chapter under `root`, and the files that executing it writes."""

    def __init__(self, root: Path, name: str) -> None:
        self.name = name
        self.source_path = root / f"book/{name}.md"
        self.executed_path = root / f"_build/executed/{name}.ipynb"
        self.results_path = root / f"_build/results/{name}.json"
        self.notebook = jupytext.read(self.source_path)
        self.code = [cell.source for cell in list_code_cells(self.notebook)]
        self.reads_downloads = any(map(DOWNLOAD_CALL.search, self.code))
        self.reads_results = any(map(RESULTS_CALL.search, self.code))

    def read_executed(self) -> NotebookNode | None:
        """Return the last successful execution, or None if the code cells have changed since."""
        if not self.executed_path.exists():
            return None
        executed = nbformat.read(self.executed_path, as_version=4)
        is_current = [cell.source for cell in list_code_cells(executed)] == self.code
        return executed if is_current else None

    def read_results(self) -> dict:
        return json.loads(self.results_path.read_text(encoding="utf-8"))

    def describe_inputs(self, results: dict) -> str:
        """Serialize what the outputs depend on, other than the code cells and the package."""
        downloads = list_downloads() if self.reads_downloads else None
        return json.dumps([downloads, results if self.reads_results else None], sort_keys=True)

    def is_outdated(self, results: dict) -> bool:
        executed = self.read_executed()
        return executed is None or executed.metadata.inputs != self.describe_inputs(results)

    def make_environment(self, temporary_directory: Path) -> dict[str, str]:
        """Return the kernel's environment variables, with its share of the threads."""
        download_directory = get_download_directory().resolve()
        if not self.reads_downloads:
            # Empty files fail the checksum. A chapter that reads a download without matching
            # DOWNLOAD_CALL therefore raises, and cannot keep outdated outputs unnoticed.
            download_directory = temporary_directory / "undeclared-downloads"
            download_directory.mkdir()
            for name in DOWNLOADS:
                (download_directory / name).touch()
        thread_count = (os.process_cpu_count() or 1) // count_kernels()
        return {
            **os.environ,
            **dict.fromkeys(THREAD_VARIABLES, str(thread_count)),
            "OMP_WAIT_POLICY": "passive",  # a spinning thread slows every process on its core
            "MPLBACKEND": "module://matplotlib_inline.backend_inline",
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()]),
            "ATOMVEC_DATA": str(download_directory),
            RESULTS_VARIABLE: str(self.results_path),
        }

    async def execute(self, results: dict) -> None:
        """Run all cells in an empty working directory, as a downloaded notebook would run."""
        for path in (self.executed_path, self.results_path):
            path.parent.mkdir(parents=True, exist_ok=True)
        self.executed_path.unlink(missing_ok=True)
        self.results_path.write_text("{}", encoding="utf-8")
        client = NotebookClient(self.notebook, timeout=CELL_TIMEOUT_SECONDS, record_timing=False)
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory:
            working_directory = Path(directory, "notebook")
            working_directory.mkdir()
            environment = self.make_environment(Path(directory))
            await client.async_execute(
                cwd=working_directory, env=environment, transport_encryption="auto"
            )
        check_stderr(self.notebook)
        self.notebook.metadata.inputs = self.describe_inputs(results)
        nbformat.write(self.notebook, self.executed_path)


async def execute_concurrently(chapters: list[Chapter], results: dict) -> list[str]:
    """Execute `chapters` in order on `count_kernels` kernels, and return the failed names."""
    semaphore, failed_names = asyncio.Semaphore(count_kernels()), []

    async def execute_chapter(chapter: Chapter) -> None:
        async with semaphore:
            print(f"{chapter.name}: started", flush=True)
            start_time = time.monotonic()
            try:
                await chapter.execute(results)
            except (CellExecutionError, CellTimeoutError, CellStderrError) as error:
                print(f"{chapter.name}: failed\n{error}", file=sys.stderr, flush=True)
                failed_names.append(chapter.name)
            else:
                elapsed_seconds = time.monotonic() - start_time
                print(f"{chapter.name}: finished in {elapsed_seconds:.0f} s", flush=True)

    await asyncio.gather(*map(execute_chapter, chapters))
    return failed_names


def update_chapters(root: Path, forced_names: list[str]) -> dict[str, dict]:
    """Execute `forced_names` and the outdated chapters, and return every chapter's results."""
    chapters = [Chapter(root, name) for name in list_chapters(root)]
    results = {}
    for reads_results in (False, True):
        stage = [chapter for chapter in chapters if chapter.reads_results == reads_results]
        pending = [c for c in stage if c.name in forced_names or c.is_outdated(results)]
        if failed_names := asyncio.run(execute_concurrently(pending, results)):
            sys.exit(f"Execution failed in: {', '.join(failed_names)}")
        results |= {chapter.name: chapter.read_results() for chapter in stage}
    return results


def main() -> None:
    root = Path(__file__).resolve().parents[2]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", choices=list_chapters(root), metavar="NAME")
    parser.add_argument("--snapshot", action="store_true", help="write data/results/book.json")
    options = parser.parse_args()
    if options.snapshot and list_downloads() != list(DOWNLOADS):
        parser.error("--snapshot requires the downloads. Run make fetch.")
    # Build the font cache here: in a kernel, its notice on stderr would fail the build.
    import_module("matplotlib.font_manager")
    results = update_chapters(root, options.names)
    if options.snapshot:
        text = json.dumps(results, indent=2, sort_keys=True, ensure_ascii=False) + "\n"
        (root / "data/results/book.json").write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
