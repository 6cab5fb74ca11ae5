"""Seed lists and TOML options, as editors and spreadsheets save them."""

import collections
import re
import tomllib
import unicodedata
import warnings
from pathlib import Path
from typing import Any

from jvec._core.arguments import check_seed

_LABEL = re.compile(r"^\W*seeds?\W*[:=]|^sep=.$", re.IGNORECASE)  # the second is Excel's
_COMMENT = re.compile("#(?!N/A|[A-Z/0]+[!?]).*")  # but not a spreadsheet's error, such as #REF!


def read_text(path: Path) -> str:
    """The file's text, without a byte-order mark and with plain newlines."""
    try:
        text = path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        text = None
    if text is None or "\0" in text:
        raise ValueError(f"{path} is not UTF-8 text; save it as plain text or CSV in UTF-8")
    return text


def read_toml(path: Path) -> dict[str, Any]:
    text = read_text(path)
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        found = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(found[1]) - 1] if found else text.rstrip().split("\n")[-1]
        odd = dict.fromkeys(unicodedata.name(c, ascii(c)) for c in line if not c.isascii())
        hint = f", which has a {' and a '.join(odd).lower()}" if odd else ""
        raise ValueError(
            f"{path} is not valid TOML: {error} in {line.strip()!r:.80}{hint}"
        ) from None


def read_seeds(path: Path) -> list[int]:
    """Integers in a row, a column or a wrapped list, or the `seed` column of a table."""
    header, lines = "", dict[int, str]()
    for number, line in enumerate(read_text(path).split("\n"), 1):
        line = _LABEL.sub("", _COMMENT.sub("", line))
        if not any(cells := _cells(line)):
            continue
        if lines or _seed_columns(header) or any(re.match(r"\W*\d", cell) for cell in cells):
            lines[number] = line.strip(" ")
        else:
            header = line  # the last one counts, after any titles
    if not lines:
        raise ValueError(f"{path} has no seeds")

    seeds = [_as_seed(path, number, cell) for number, cell in _seed_cells(path, header, lines)]
    if repeated := [seed for seed, count in collections.Counter(seeds).items() if count > 1]:
        warnings.warn(
            f"{path} repeats the seed {repeated[0]}, whose episode counts each time", stacklevel=2
        )
    return seeds


def _seed_cells(path: Path, header: str, lines: dict[int, str]) -> list[tuple[int, str]]:
    """`line number, text` of each cell that should hold a seed."""
    rows = {number: _cells(line) for number, line in lines.items()}
    named, width = _seed_columns(header), len(_cells(header))
    if width > 1 and len(named) == 1:
        for number, row in rows.items():
            if len(row) <= named[0] or any(row[width:]):
                raise ValueError(f"{path}, line {number}: its cells do not match the headings")
        return [(number, row[named[0]]) for number, row in rows.items()]
    cells = [(number, cell) for number, row in rows.items() for cell in row if cell]
    is_table = width > 1 and all(len(row) == width for row in rows.values())
    if len(cells) > len(rows) and (len(rows) > 1 or is_table):
        _check_not_columns(path, lines, is_table)
    return cells


def _seed_columns(header: str) -> list[int]:
    """Words with only spaces between them are a title, such as "Test seeds", and not headings."""
    names = _cells(header) if re.search("[\t;,]", header) else [" ".join(_cells(header))]
    return [index for index, name in enumerate(names) if name.lower() in ("seed", "seeds")]


def _cells(line: str) -> list[str]:
    line = line.strip(" ").strip("[](){}")
    separator = next((mark for mark in "\t;," if mark in line), " +")  # a comma may be decimal
    cells = re.split(f'{separator}(?=(?:[^"]*"[^"]*")*[^"]*$)' if '"' in line else separator, line)
    return [cell.strip().strip("\"'[]").strip() for cell in cells]


def _check_not_columns(path: Path, lines: dict[int, str], has_headings: bool) -> None:
    """Several lines with several numbers are a wrapped list, unless they may be something else."""
    widths = {number: sum(map(bool, _cells(line))) for number, line in lines.items()}
    is_list = all(line.endswith(",") for line in list(lines.values())[:-1]) and not has_headings
    widest = max(widths.values())
    for number, line in lines.items():
        is_grouped = re.fullmatch(r"[-+]?\d{1,3}([, ]\d{3})+", line) and widest <= 4
        if widths[number] > 1 and not is_list and (has_headings or widest == 2 or is_grouped):
            raise ValueError(
                f"{path}, line {number}: {line!r:.60} may be several seeds, one number or a row of "
                "a table; put one plain integer on each line, or head their column 'seed'"
            )


def _as_seed(path: Path, number: int, cell: str) -> int:
    # 7.0 is how a table saves an integer. But 7.000 may be seven thousand, as may 7,000 in a row.
    match = re.fullmatch(r"([-+]?[0-9]+)(\.00?)?", cell)
    if not match or re.fullmatch("0[0-9][0-9]", cell):
        raise ValueError(
            f"{path}, line {number}: {cell!r:.60} is not a seed; write plain integers, "
            "without thousands separators or leading zeros"
        )
    try:
        check_seed(int(match[1]))
    except ValueError as error:
        raise ValueError(f"{path}, line {number}: {error}") from None
    return int(match[1])
