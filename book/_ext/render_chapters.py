"""A Sphinx extension that turns each executed chapter into a page and a downloadable notebook."""

import os
import re
from copy import deepcopy
from itertools import groupby
from pathlib import Path
from urllib.parse import urljoin

import nbformat
from execute_chapters import Chapter, list_chapters, list_code_cells
from nbformat import NotebookNode
from nbformat.v4 import new_code_cell, new_markdown_cell
from sphinx.application import Sphinx
from sphinx.config import Config
from sphinx.errors import ExtensionError

from atomvec.paper.display import RELATIVE_LINK

REPOSITORY_URL = os.environ.get("ATOMVEC_REPOSITORY_URL", "")
SITE_URL = os.environ.get("ATOMVEC_SITE_URL", "")


def merge_outputs(chapter: Chapter) -> NotebookNode:
    """Return the chapter's current source with the outputs of its last execution."""
    executed = chapter.read_executed()
    if executed is None:
        raise ExtensionError(f"Chapter {chapter.name} has no current outputs. Run make update.")
    notebook = deepcopy(chapter.notebook)
    for cell, executed_cell in zip(*map(list_code_cells, (notebook, executed)), strict=True):
        cell.update(outputs=executed_cell.outputs, execution_count=executed_cell.execution_count)
    # Jupytext's pairing metadata would stop a lone .ipynb file from opening.
    notebook.metadata = {key: executed.metadata[key] for key in ("kernelspec", "language_info")}
    return notebook


def is_markdown_output(output: NotebookNode) -> bool:
    return "text/markdown" in output.get("data", {})


def make_page_cells(cell: NotebookNode) -> list[NotebookNode]:
    """Fold a solution cell. Split any other, so that its Markdown outputs become page text."""
    tags = cell.metadata.get("tags", [])
    if "solution" in tags:
        cell.metadata.tags = [*tags, "hide-cell"]
        prompts = {"code_prompt_show": "Show solution", "code_prompt_hide": "Hide solution"}
        cell.metadata.mystnb = cell.metadata.get("mystnb", {}) | prompts
        # MyST-NB would put the caption under the answer's text too. The alt text stays.
        cell.metadata.mystnb.pop("figure", None)
        return [cell]
    if not cell.get("outputs") or {"remove-cell", "remove-output", "hide-cell"} & set(tags):
        return [cell]
    outputs, cell.outputs, cells = cell.outputs, [], [cell]
    for is_markdown, group in groupby(outputs, is_markdown_output):
        if is_markdown:
            cells += [new_markdown_cell(output.data["text/markdown"]) for output in group]
        elif len(cells) == 1:
            cell.outputs = list(group)
        else:
            metadata = cell.metadata | {"tags": sorted({*tags, "remove-input"})}
            cells.append(new_code_cell(cell.source, metadata=metadata, outputs=list(group)))
    is_empty = "remove-input" in tags and not cell.outputs
    return cells[1:] if is_empty else cells


def resolve_links(text: str, site_url: str) -> str:
    """Point links to other pages at `site_url`. Without a URL, keep only each link's label."""

    def resolve_link(link: re.Match) -> str:
        if not (site_url and link["path"].endswith(".md")):
            return link["label"]
        page = link["path"].removesuffix(".md") + ".html" + link["fragment"]
        return f"[{link['label']}]({urljoin(site_url.rstrip('/') + '/book/', page)})"

    return RELATIVE_LINK.sub(resolve_link, text)


def make_download(notebook: NotebookNode, site_url: str) -> NotebookNode:
    """Return a copy of `notebook` that reads like its page in JupyterLab, in any directory."""
    download, cells = deepcopy(notebook), []
    for cell in download.cells:
        cells.append(cell)
        tags = set(cell.metadata.get("tags", []))
        if tags & {"remove-cell", "remove-input", "solution"}:
            cell.metadata.jupyter = {"source_hidden": True, "outputs_hidden": "solution" in tags}
        if cell.cell_type == "markdown":
            cell.source = resolve_links(cell.source, site_url)
        for output in filter(is_markdown_output, cell.get("outputs", [])):
            output.data["text/markdown"] = resolve_links(output.data["text/markdown"], site_url)
        caption = cell.metadata.pop("mystnb", {}).get("figure", {}).get("caption")
        if caption and "solution" not in tags:
            cells.append(new_markdown_cell(f"> {resolve_links(caption, site_url)}"))
    download.cells = cells
    return download


def read_chapter(source: str, root: str, name: str) -> NotebookNode:
    """Write the chapter's download and return its page. MyST-NB calls this with `source`."""
    notebook = merge_outputs(Chapter(Path(root), name))
    download_path = Path(root, f"_build/notebooks/{name}.ipynb")
    download_path.parent.mkdir(exist_ok=True)
    nbformat.write(make_download(notebook, SITE_URL), download_path)
    link = f"{{download}}`Download this chapter as a notebook </_build/notebooks/{name}.ipynb>`"
    link += " ([how to run it](reference/installation.md#running-a-chapter))"
    title, _, introduction = notebook.cells[0].source.partition("\n")
    notebook.cells[0].source = f"{title}\n\n{link}\n\n{introduction}"
    notebook.cells = [part for cell in notebook.cells for part in make_page_cells(cell)]
    return notebook


def configure_site(app: Sphinx, config: Config) -> None:
    root = Path(app.srcdir)
    # MyST-NB matches these keys against the end of a path, so a full path selects one file.
    config.nb_custom_formats = {
        str(root / f"book/{name}.md"): [
            f"{__name__}.read_chapter",
            {"root": str(root), "name": name},
        ]
        for name in list_chapters(root)
    }
    config.html_baseurl = SITE_URL
    config.html_theme_options |= {
        "repository_url": REPOSITORY_URL,
        "use_repository_button": bool(REPOSITORY_URL),
    }


def insert_clone_command(app: Sphinx, docname: str, source: list[str]) -> None:
    if REPOSITORY_URL:
        command = f"```bash\ngit clone {REPOSITORY_URL} atomvec\ncd atomvec\n```"
        source[0] = source[0].replace("<!-- clone command -->", command)


def remove_thebe_scripts(app: Sphinx, page: str, template: str, context: dict, _: object) -> None:
    """Jupyter Book always loads Thebe. No page uses it, and its script raises an error."""
    context["script_files"] = [
        script
        for script in context["script_files"]
        if "thebe" not in f"{script.filename} {script.attributes}".lower()
    ]


def setup(app: Sphinx) -> None:
    # Run after MyST-NB has registered the keys of nb_custom_formats as source suffixes.
    app.connect("config-inited", configure_site, priority=900)
    app.connect("source-read", insert_clone_command)
    app.connect("html-page-context", remove_thebe_scripts, priority=900)
