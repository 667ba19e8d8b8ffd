"""Read the cells of a spreadsheet workbook."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from datetime import datetime, time
from itertools import pairwise
from typing import Any
from xml.etree import ElementTree

from atomvec.files import check_size

_ARCHIVE_ERRORS = zipfile.BadZipFile, zlib.error, ElementTree.ParseError, KeyError, RuntimeError
_MAX_SPARSE_AREA = 200_000
_SUPERSCRIPTS = str.maketrans("0123456789+-−–", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻⁻")
_XLSX_SUPERSCRIPT = r'(vertAlign val="superscript"(?:(?!<(?:\w+:)?t[ >]).){0,500}<[^>]*>)([^<]*)'
_ODS_SUPERSCRIPT_STYLE = r'style:name="(\w+)"[^>]*><[^>]*text-position="(?:super|[1-9])'
# A BrtFont record: its type, length, height and flags, a normal or bold weight, and superscript.
_XLSB_SUPERSCRIPT_FONT = re.compile(rb"(?s)\x2b.{5}(?:\x90\x01|\xbc\x02)\x01\x00")
_FORMULA_CELL = r'<c (r="\w+")(?![^>]*t="str")[^>]*><f\b[^>]*?(?:/>|>([^<]*)</f>)(?:{})?</c>'
_PERCENT_FORMAT = re.compile(rb'numFmtId="(?:9|10)"|formatCode="[^"]*%|value-type="percentage"')
_FILLED_CELL = re.compile(r'<(?:\w+:)?c [^>]*?\br="([A-Z]{1,3})([0-9]{1,7})"[^>]*(?<!/)>')


def is_workbook(raw: bytes) -> bool:
    return raw.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0"))


def has_percent_format(raw: bytes) -> bool:
    """Return whether an .xlsx or .ods workbook may show a value such as 0.18 as 18%."""
    if not raw.startswith(b"PK"):
        return False
    with zipfile.ZipFile(io.BytesIO(raw)) as archive:
        names = {"xl/styles.xml", "content.xml"}.intersection(archive.namelist())
        return any(_PERCENT_FORMAT.search(archive.read(name)) for name in names)


def read_sheets(raw: bytes, name: str, sheet: str | None = None) -> Iterator[tuple[str, list]]:
    """Yield each visible sheet's title and rows from A1, or only `sheet`'s. A blank row is []."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        has_merges = b"opendocument" not in raw[:200]  # calamine cannot read that format's
        raw, outliers = _rewrite_archive(raw, name) if raw.startswith(b"PK") else (raw, {})
        book = CalamineWorkbook.from_filelike(io.BytesIO(raw))
        titles = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        if sheet is not None:
            titles = [title for title in book.sheet_names if title.casefold() == sheet.casefold()]
            if not titles and sheet.isdecimal() and int(sheet):
                titles = book.sheet_names[int(sheet) - 1 :][:1]
            if not titles:
                raise ValueError(f"{name} has no sheet {sheet!r}, only {book.sheet_names}.")
        for title in titles:
            if outliers.get(title):
                raise ValueError(
                    f"{name}, sheet {title!r}: cell {outliers[title]} is far from the other "
                    "cells. Delete it, or pick another sheet with `sheet`."
                )
            cells = book.get_sheet_by_name(title, load_merged_cells=has_merges)
            rows: list[list] = cells.to_python(skip_empty_area=False, preserve_errors=True)
            if not raw.startswith(b"PK"):
                _restore_xls_superscripts(raw, title, rows)
            for (top, left), (bottom, _) in cells.merged_cell_ranges if has_merges else []:
                for row in rows[top + 1 : bottom + 1]:  # a merged cell counts in each of its rows
                    row[left : left + 1] = rows[top][left : left + 1]
            yield title, [row if row.count("") < len(row) else [] for row in rows]
    except (CalamineError, OSError, *_ARCHIVE_ERRORS) as error:
        raise ValueError(f"{name} is a damaged or locked workbook, or none: {error}") from None


def _rewrite_archive(raw: bytes, name: str) -> tuple[bytes, dict[str, str | None]]:
    """Write into the cells what calamine would drop, and find each sheet's outlying cell.

    calamine ignores superscripts, so that 10³ becomes 103, and reads an uncomputed formula as
    empty. It also allocates the whole rectangle that a sheet's cells span.
    """
    source, output = zipfile.ZipFile(io.BytesIO(raw)), io.BytesIO()
    check_size(sum(member.file_size for member in source.infolist()), name)
    # XlsxWriter, and so pandas, stores 0 for every formula, and asks the reader to compute them.
    workbook_xml = source.read("xl/workbook.xml") if "xl/workbook.xml" in source.namelist() else b""
    is_uncomputed = re.search(b'fullCalcOnLoad="(?:1|true)"', workbook_xml)
    uncomputed_cell = _FORMULA_CELL.format(
        "<v ?/>|<v>0?</v>" if is_uncomputed else "<v ?/>|<v></v>"
    )
    outliers = {}
    with zipfile.ZipFile(output, "w") as target:
        for path in dict.fromkeys(source.namelist()):
            content = source.read(path)
            if path == "xl/styles.bin" and _XLSB_SUPERSCRIPT_FONT.search(content):
                raise ValueError(
                    f"{name} has superscripts, so 10³ would read as 103. Save it as .xlsx."
                )
            if path.endswith(".xml"):
                xml = _rewrite_superscripts(content.decode("utf-8", "surrogateescape"))
                xml = re.sub(uncomputed_cell, r'<c \1 t="str"><v>=\2</v></c>', xml)
                outliers[path.rpartition("/")[2]] = _find_outlier(xml)
                content = xml.encode("utf-8", "surrogateescape")
            target.writestr(path, content)
    if not any(outliers.values()):
        return output.getvalue(), {}
    relations = ElementTree.fromstring(source.read("xl/_rels/workbook.xml.rels"))
    paths = {item.get("Id"): item.get("Target", "").rpartition("/")[2] for item in relations}
    return output.getvalue(), {
        sheet.attrib["name"]: outliers.get(paths[value])
        for sheet in ElementTree.fromstring(workbook_xml).iterfind(".//{*}sheet")
        for key, value in sheet.items()
        if key.endswith("}id")
    }


def _format_superscript(text: str) -> str:
    return f"^{text}" if re.search("[A-Za-z.]", text) else text.translate(_SUPERSCRIPTS)


def _restore_xls_superscripts(raw: bytes, title: str, rows: list[list]) -> None:
    """Rewrite the cells of `rows` that have a superscript, which only xlrd reports."""
    import xlrd

    options = {"formatting_info": True, "on_demand": True, "ignore_workbook_corruption": True}
    try:
        book = xlrd.open_workbook(file_contents=raw, logfile=io.StringIO(), **options)
        runs_by_cell = book.sheet_by_name(title).rich_text_runlist_map
    except Exception as error:  # xlrd's errors have no common base
        raise RuntimeError(f"{error}. Save it as .xlsx.") from None
    for (row, column), runs in runs_by_cell.items():
        text = rows[row][column]
        for (start, font), (end, _) in reversed(list(pairwise([*runs, (len(text), 0)]))):
            if book.font_list[font].escapement == 1:
                text = text[:start] + _format_superscript(text[start:end]) + text[end:]
        rows[row][column] = text


def _rewrite_superscripts(xml: str) -> str:
    def replace(match: re.Match) -> str:
        return match[1] + _format_superscript(match[2])

    if styles := re.findall(_ODS_SUPERSCRIPT_STYLE, xml):
        return re.sub(
            rf'(<text:span text:style-name="(?:{"|".join(styles)})">)([^<]*)', replace, xml
        )
    return re.sub(_XLSX_SUPERSCRIPT, replace, xml, flags=re.DOTALL) if "<font" not in xml else xml


def _find_outlier(xml: str) -> str | None:
    """Return the reference of the farthest cell, if the sheet is large and under 1% filled."""
    cells = _FILLED_CELL.findall(xml)
    if not cells:
        return None
    lowest = max(cells, key=lambda cell: int(cell[1]))
    rightmost = max(cells, key=lambda cell: (len(cell[0]), cell[0]))
    height = int(lowest[1])
    width = sum(26**power * (ord(c) - ord("@")) for power, c in enumerate(rightmost[0][::-1]))
    if height * width <= max(_MAX_SPARSE_AREA, 100 * len(cells)) and width <= 100 + len(cells):
        return None
    return "".join(lowest if height > len(cells) + width else rightmost)


def format_cell(cell: Any) -> str:
    """Format a cell as a spreadsheet does by default: 7 and not 7.0, a date without midnight."""
    if isinstance(cell, bool):
        return str(cell).upper()
    if isinstance(cell, datetime) and cell.time() == time():
        return str(cell.date())
    if isinstance(cell, float):
        return str(cell).removesuffix(".0")
    return str(getattr(cell, "value", cell))  # an error, such as #DIV/0!, has a value
