"""Tables for spreadsheets, and figures for papers."""

import csv
import re
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jvec import _files

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# A spreadsheet reads these as formulas, numbers, truth values or dates.
_NOT_TEXT = re.compile(
    r"[^a-z]|(true|false)$|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\W?\d+$", re.I
)


def print_csv(names: list[str], rows: Iterable[dict[str, Any]]) -> None:
    table = [names, *([_as_cell(row.get(name)) for name in names] for row in rows)]
    csv.writer(sys.stdout, lineterminator="\n").writerows(table)


def _as_cell(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and _NOT_TEXT.match(value) else value


def check_picture(path: Path, flag: str) -> None:
    from matplotlib.backend_bases import FigureCanvasBase  # slow to import

    if path.suffix[1:].lower() not in FigureCanvasBase.get_supported_filetypes():
        raise ValueError(f"{flag} must end in a picture's suffix, such as .png; got {str(path)!r}")
    if not path.parent.is_dir():
        raise FileNotFoundError(f"there is no folder {str(path.parent)!r} for {flag}")


def save_picture(figure: "Figure", path: Path) -> None:
    import matplotlib

    fonts = matplotlib.rc_context({"pdf.fonttype": 42})  # publishers refuse the default Type 3
    with fonts, _files.replacing(path.resolve()) as draft:
        figure.savefig(draft, dpi=200, format=path.suffix[1:].lower())
