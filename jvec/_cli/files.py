"""Seed lists and TOML options, as editors and spreadsheets save them."""

import csv
import re
import tomllib
import unicodedata
import warnings
from pathlib import Path
from typing import Any

import jax

from jvec._core.arguments import check_seed

_LABEL = re.compile(r"^\W*seeds?\W*[:=]|^sep=.$", re.IGNORECASE)  # the second is Excel's
_COMMENT = re.compile("#(?!N/A|[A-Z/0]+[!?]).*")  # but not a spreadsheet's error, such as #REF!
_HEADINGS = ("seed", "seeds")
_TOTAL = re.compile(
    r"(grand |sub-?)?(totals?|sum|mean|average|avg|median|count)\W*$", re.IGNORECASE
)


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
    """Integers in a row, a column or a list, or the `seed` column of a table."""
    lines = [_LABEL.sub("", _COMMENT.sub("", line)) for line in read_text(path).split("\n")]
    headings: list[str] = []
    rows: dict[int, list[str]] = {}  # by line number
    separator = None  # a table's, once its headings are found
    for number, line in enumerate(lines, 1):
        if not any(cells := _cells(line, separator)):
            continue
        if rows or _is_seed_heading(headings) or any(re.match(r"\W*\d", cell) for cell in cells):
            rows[number] = cells
        else:  # the last one counts. Words with only spaces between them are a title
            headings = cells if _separator(line) != " " else [" ".join(cells)]
            separator = (
                _separator(line) if len(headings) > 1 and _is_seed_heading(headings) else None
            )
    if not rows:
        raise ValueError(f"{path} has no seeds")

    if separator:
        found = _seed_column(path, headings, rows)
    else:
        _check_not_a_table(
            path,
            headings,
            rows,
            [lines[number - 1].strip() for number in rows],
            "".join(lines).rstrip().endswith(("]", ")")),
        )
        found = [(number, cell) for number, cells in rows.items() for cell in cells if cell]
    seeds = [_as_seed(path, number, cell) for number, cell in found]
    _warn_of_repeats(path, seeds)
    return seeds


def _separator(line: str) -> str:
    return next((mark for mark in "\t;," if mark in line), " ")  # a comma may be decimal


def _cells(line: str, separator: str | None) -> list[str]:
    line, separator = line.strip(" ").strip("[](){}"), separator or _separator(line)
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip().strip("\"'[]").strip() for cell in cells]


def _is_seed_heading(headings: list[str]) -> bool:
    return sum(name.lower() in _HEADINGS for name in headings) == 1


def _seed_column(path: Path, headings: list[str], rows: dict[int, list[str]]) -> list[Any]:
    column = next(i for i, name in enumerate(headings) if name.lower() in _HEADINGS)
    for number, cells in rows.items():
        if any(map(_TOTAL.match, cells)):
            raise ValueError(f"{path}, line {number}: this looks like a row of totals; remove it")
        if len(cells) <= column or any(cells[len(headings) :]):
            raise ValueError(f"{path}, line {number}: its cells do not match the headings")
    return [(number, cells[column]) for number, cells in rows.items()]


def _check_not_a_table(
    path: Path,
    headings: list[str],
    rows: dict[int, list[str]],
    lines: list[str],
    has_brackets: bool,
) -> None:
    """Several numbers on a line are seeds only in a lone row, or in a list that wraps."""
    is_bracketed = len(lines) == 1 or has_brackets
    goes_on = all(line.endswith(",") for line in lines[:-1]) and not lines[-1].endswith(",")
    for (number, cells), line in zip(rows.items(), lines, strict=True):
        is_list = (is_bracketed or goes_on) and len(headings) != len(cells)
        if sum(map(bool, cells)) > 1 and not is_list:
            raise ValueError(
                f"{path}, line {number}: {line!r:.60} may be several seeds, one number or a row of "
                "a table; put one plain integer on each line, or head their column 'seed'"
            )


def _warn_of_repeats(path: Path, seeds: list[int]) -> None:
    """A key holds a seed's low bits, so -1 is the same seed as 4294967295."""
    period, first = 2 ** (64 if jax.enable_x64.value else 32), dict[int, int]()
    for seed in seeds:
        if (earlier := first.get(seed % period)) is not None:
            same = f" as {seed}" * (seed != earlier)
            message = f"{path} repeats the seed {earlier}{same}, whose episode counts each time"
            warnings.warn(message, stacklevel=3)
            return
        first[seed % period] = seed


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
