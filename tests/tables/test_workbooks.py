import struct
import zipfile
from datetime import datetime

import openpyxl
import pandas as pd
import pytest
import xlsxwriter
from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.cell.text import InlineFont

from atomvec.chemistry.batch import parse_formulas
from atomvec.toolkit.tables.read import read_table
from atomvec.toolkit.tables.values import read_numbers
from atomvec.toolkit.tables.write import write_results


def test_workbook_round_trip_preserves_types(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Data")
    row = ["007", "NaN", -1.5, datetime(2024, 5, 1, 9, 30), "=1+1", True]
    for cells in ([], ["Title"], ["id", "Formula", "x", "day", "note", "ok"], [], row):
        sheet.append(cells)
    sheet["E5"].data_type = "s"
    book.save(tmp_path / "in.xlsx")
    table = read_table(tmp_path / "in.xlsx")
    assert (table.sheet, table.row_numbers.tolist()) == ("Data", [5])
    write_results(tmp_path / "out.xlsx", [{"x": [2.5]}], table)
    written = openpyxl.load_workbook(tmp_path / "out.xlsx").active
    assert list(written.values) == [(*table.header, "x_2"), (*row, 2.5)]
    assert written["E2"].data_type == "s"
    with pytest.raises(ValueError, match="no sheet 'Other'"):
        read_table(tmp_path / "in.xlsx", sheet="Other")


def test_glossary_sheet_is_skipped_and_merged_cells_repeat(tmp_path):
    book = openpyxl.Workbook()
    for cells in (["Formula", "what was made"], ["T", "temperature"], ["ZT", "figure of merit"]):
        book.active.append(cells)
    sheet = book.create_sheet("Data")
    for cells in (["Formula", "T"], ["ZnO", 300], [None, 600], ["GaN", 300]):
        sheet.append(cells)
    sheet.merge_cells("A2:A3")
    book.save(tmp_path / "in.xlsx")
    assert read_table(tmp_path / "in.xlsx").formulas.to_list() == ["ZnO", "ZnO", "GaN"]


def test_superscripts_are_preserved(case_directory):
    table = read_table(case_directory / "superscript.xlsx")
    assert table.cells.rows() == [("ZnO", "10³"), ("Fe2O3", "10⁻⁴")]
    assert read_numbers(table, "conductivity")[0].tolist() == [1e3, 1e-4]
    table = read_table(case_directory / "superscript-formula.xlsx")
    assert list(parse_formulas(table.formulas, keep_invalid=True).problems) == [1, 2]


def test_column_name_matches_without_superscripts(read_text):
    assert read_text("formula,σ (S cm⁻¹)\nZnO,3\n").get_column("σ (S cm-1)") == ["3"]


def test_superscript_letter_in_inline_string_is_marked(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["formula"])
    book.active.append([CellRichText("SiC", TextBlock(InlineFont(vertAlign="superscript"), "a"))])
    book.save(tmp_path / "in.xlsx")
    assert read_table(tmp_path / "in.xlsx").formulas.to_list() == ["SiC^a"]


def test_opendocument_superscripts_are_preserved(tmp_path):
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    texts = "formula", 'TiO2<text:span text:style-name="T1">12</text:span>'
    rows = "".join(f"<table:table-row>{cell.format(text)}</table:table-row>" for text in texts)
    with zipfile.ZipFile(tmp_path / "in.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr(
            "content.xml",
            '<office:document-content><style:style style:name="T1" style:family="text">'
            '<style:text-properties style:text-position="super 58%"/></style:style>'
            f'<table:table table:name="a">{rows}</table:table></office:document-content>',
        )
    assert read_table(tmp_path / "in.ods").formulas.to_list() == ["TiO2¹²"]


def test_error_and_uncomputed_cells_are_text(case_directory, tmp_path):
    table = read_table(case_directory / "error-cells.xlsx")
    assert list(read_numbers(table, "ratio")[1]) == [0, 1]
    write_results(tmp_path / "out.xlsx", [{"n": range(4)}], table)
    rows = list(openpyxl.load_workbook(tmp_path / "out.xlsx", data_only=True).active.values)
    expected = [("ZnO", "#DIV/0!"), ("GaN", "=1/4"), ("#REF!", None), ("MgO", 0.5)]
    assert [row[:2] for row in rows[1:]] == expected


@pytest.mark.parametrize("reference", ["XFD1048576", "A1048576", "XFD1"])
def test_outlying_cell_is_named_and_other_sheets_are_readable(tmp_path, reference):
    book = xlsxwriter.Workbook(tmp_path / "in.xlsx")
    for title in ("Data", "Clean"):
        book.add_worksheet(title).write_column("A1", ["formula", "ZnO"])
    book.get_worksheet_by_name("Data").write(reference, "x")
    book.close()
    with pytest.raises(ValueError, match=f"cell {reference} is far"):
        read_table(tmp_path / "in.xlsx")
    assert read_table(tmp_path / "in.xlsx", sheet="Clean").formulas.to_list() == ["ZnO"]


def test_superscripts_in_xls_are_preserved(case_directory):
    table = read_table(case_directory / "superscript.xls")
    assert table.cells.rows() == [("ZnO", "10³"), ("Fe2O3", "10⁻⁴")]


def write_xlsb(path, script_style):
    """One column, formula and ZnO, and one font. Each record is its type, length and content."""

    def pack_text(text):
        return struct.pack("<I", len(text)) + text.encode("utf-16-le")

    def pack_record(record_type, content=b""):
        low, high = record_type % 128, record_type // 128
        return bytes([low + 128, high] if high else [low]) + bytes([len(content)]) + content

    font = struct.pack("<4H13x", 220, 0, 400, script_style) + pack_text("Arial")
    sheet = pack_record(148, struct.pack("<4I", 0, 1, 0, 0)) + pack_record(145)
    for row, text in enumerate(["formula", "ZnO"]):
        sheet += pack_record(0, struct.pack("<I13x", row)) + pack_record(
            6, bytes(8) + pack_text(text)
        )
    sheet_entry = pack_record(156, bytes(8) + pack_text("rId1") + pack_text("Data"))
    relation = '<Relationship Id="rId1" Target="worksheets/sheet1.bin"/>'
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("xl/workbook.bin", sheet_entry + pack_record(144) + pack_record(132))
        archive.writestr("xl/_rels/workbook.bin.rels", f"<Relationships>{relation}</Relationships>")
        archive.writestr("xl/worksheets/sheet1.bin", sheet + pack_record(146) + pack_record(130))
        archive.writestr("xl/styles.bin", pack_record(43, font) + pack_record(617, bytes(4)))


def test_xlsb_is_refused_only_with_superscripts(tmp_path):
    write_xlsb(tmp_path / "subscript.xlsb", script_style=2)
    assert read_table(tmp_path / "subscript.xlsb").formulas.to_list() == ["ZnO"]
    write_xlsb(tmp_path / "superscript.xlsb", script_style=1)
    with pytest.raises(ValueError, match="has superscripts"):
        read_table(tmp_path / "superscript.xlsb")


def test_formula_that_pandas_wrote_is_not_zero(tmp_path):
    frame = pd.DataFrame({"formula": ["ZnO", "GaN"], "gap": ["=1+2", 0]})
    frame.to_excel(tmp_path / "in.xlsx", index=False, engine="xlsxwriter")
    numbers, errors = read_numbers(read_table(tmp_path / "in.xlsx"), "gap")
    assert (numbers[1], list(errors)) == (0, [0])
    assert '"=1+2" is not a number' in errors[0]


def test_computed_formula_keeps_its_value(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "in.xlsx") as book:
        book.set_calc_mode("manual")  # no recalculation on load, as in a file that Excel saved
        sheet = book.add_worksheet()
        sheet.write_column("A1", ["formula", "ZnO", "GaN"])
        sheet.write("B1", "gap")
        sheet.write_formula("B2", "=1-1", value=0)
        sheet.write_formula("B3", "=1+2", value=3)
    assert read_table(tmp_path / "in.xlsx").get_column("gap") == ["0", "3"]
