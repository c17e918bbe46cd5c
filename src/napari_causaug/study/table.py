"""Measurements as a file for a spreadsheet."""

from collections.abc import Sequence
from dataclasses import astuple, fields
from pathlib import Path

from napari_causaug.errors import CausaugError
from napari_causaug.files import write_csv
from napari_causaug.study.measurements import Measurement

COLUMNS = tuple(each.name for each in fields(Measurement))
_DIGITS = 6


def check_table_name(path: Path) -> None:
    """Refuse a name that says no format."""
    if path.suffix.lower() not in (".csv", ".xlsx"):
        raise CausaugError(f"{path} is no table's name; end it with .csv or .xlsx.")


def write_table(draft: Path, rows: Sequence[Measurement]) -> None:
    """Fill a draft, in the format that its suffix names. No cell is taken for a formula, a number or a link."""
    cells = [
        [float(f"{cell:.{_DIGITS}g}") if isinstance(cell, float) else cell for cell in astuple(row)] for row in rows
    ]
    if draft.suffix.lower() == ".csv":
        write_csv(draft, [COLUMNS, *([str(e).lower() if isinstance(e, bool) else e for e in row] for row in cells)])
        return
    import xlsxwriter  # Slow to import.

    with draft.open("wb") as stream, xlsxwriter.Workbook(stream, {"in_memory": True}) as book:
        sheet = book.add_worksheet("Measurements")
        sheet.add_write_handler(
            str, lambda own, row, column, text, *style: own.write_string(row, column, text, *style) if text else 0
        )
        sheet.write_row(0, 0, COLUMNS, book.add_format({"bold": True}))
        for number, row in enumerate(cells, 1):
            sheet.write_row(number, 0, row)
        sheet.freeze_panes(1, 2)
        sheet.autofilter(0, 0, len(cells), len(COLUMNS) - 1)
        sheet.autofit()
