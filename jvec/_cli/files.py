"""Seed lists and TOML options, as editors and spreadsheets save them."""

import csv
import re
import tomllib
import unicodedata
import warnings
from pathlib import Path
from typing import Any

import jax

from jvec.extend import check_seed

_HEADING = re.compile(r'(?i)(?:^|(?<=[,;\t])) *"?seeds?"? *(?=[,;\t]|$)')
_COMMENT = re.compile("#(?!N/A|[A-Z/0]+[!?]).*")  # but not a spreadsheet's error, such as #REF!
_TOTAL = re.compile(
    r"(?i)((grand |sub-?)?totals?|all|overall|sum|mean|average|avg|median|count)\W*"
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


def check_commas(text: str, where: str) -> None:
    """Refuse a list that may be one number with a thousands separator, such as 1,024.

    64,128 and 256,256 are lists, but 1,500 and 16,384 may be either.
    """
    doubtful = re.findall(r"(?<![\w.])[0-9]+[, ]0[0-9]+(?![\w.])", text) + [
        word
        for word in re.findall(r"(?<!\S)[1-9][0-9]{0,2}(?:,[0-9]{3})+(?!\S)", text)
        if word[1] == "," or int(word.replace(",", "")).bit_count() == 1
    ]
    if doubtful:
        raise ValueError(
            f"{where}: {doubtful[0]:.60} may be one number or several; write a number without "
            "separators, and a list with a space after each comma"
        )


def read_seeds(path: Path) -> list[int]:
    """A plain list of integers, or the `seed` column of a CSV table."""
    lines = read_text(path).split("\n")
    top = next((i for i, line in enumerate(lines) if _HEADING.search(line)), -1)
    try:
        for number, line in enumerate(lines[: max(top, 0)], 1):  # a title may stand there
            if re.search(r"(^|[,;\t])\W*\d+\W*([,;\t]|$)", _COMMENT.sub("", line)):
                raise ValueError(f"line {number}: {line!r:.60} stands above the heading 'seed'")
        is_table = top >= 0 and not _HEADING.fullmatch(lines[top].rstrip(",;\t "))
        seeds = _read_table(lines, top) if is_table else _read_list(lines, top + 1)
    except ValueError as error:
        raise ValueError(f"{path}, {error}") from None
    if not seeds:
        raise ValueError(f"{path} has no seeds")
    _warn_of_repeats(path, seeds)
    return seeds


def _read_list(lines: list[str], start: int) -> list[int]:
    """One seed on each line, or all of them in one row or in brackets."""
    bare = (_COMMENT.sub("", line).strip(',;\t" ') for line in lines[start:])
    rows = {number: line for number, line in enumerate(bare, start + 1) if line}
    if len(rows) != 1 and not next(iter(rows.values()), "").startswith("["):
        return [_as_seed(number, line) for number, line in rows.items()]
    for number, line in rows.items():
        check_commas(line.strip("[]"), f"line {number}")
    return [_as_seed(n, x) for n, line in rows.items() for x in re.findall(r'[^][\s,;"]+', line)]


def _read_table(lines: list[str], top: int) -> list[int]:
    separator = next(mark for mark in "\t;," if mark in re.sub('".*?"', "", lines[top]) + ",")
    reader = csv.reader(lines[top:], delimiter=separator, skipinitialspace=True, strict=True)
    try:
        (_, headings), *found = ((top + reader.line_num, [*map(str.strip, x)]) for x in reader)
    except csv.Error as error:
        raise ValueError(f"line {top + reader.line_num}: {error}") from None
    rows = {number: row for number, row in found if any(row)}
    columns = [index for index, name in enumerate(headings) if _HEADING.fullmatch(name)]
    if len(columns) != 1:
        raise ValueError(f"line {top + 1}: exactly one column must be headed 'seed'")
    for number, row in rows.items():
        if len(row) < len(headings) or any(row[len(headings) :]):
            raise ValueError(f"line {number}: its cells do not match the headings")
    seeds = [_as_seed(number, row[columns[0]]) for number, row in rows.items()]
    if len(rows) > 1 and (total := _find_totals(rows, seeds)):
        raise ValueError(
            f"line {total}: this may be a row of totals; remove it, or keep only the seed column"
        )
    return seeds


def _find_totals(rows: dict[int, list[str]], seeds: list[int]) -> int | None:
    """The line of a row that is labelled so, or of a last row that is unlike those above it."""
    for column in zip(*rows.values(), strict=False):
        labelled = [n for n, cell in zip(rows, column, strict=True) if _TOTAL.fullmatch(cell)]
        if 0 < len(labelled) < len(rows):
            return labelled[0]
        if all(column[:-1]) and not column[-1]:
            return max(rows)
    *above, last = seeds
    is_sum = len(above) > 1 and last == sum(above)
    return (
        max(rows) if is_sum and last - above[-1] != above[-1] - above[-2] else None
    )  # not 1, 2, 3


def _as_seed(number: int, cell: str) -> int:
    # 7.0 is how a table saves an integer, but 7.000 may be seven thousand.
    if not (match := re.fullmatch(r"([-+]?[0-9]+)(\.00?)?", cell)):
        raise ValueError(
            f"line {number}: {cell!r:.60} is not a seed; put one plain integer on each line, or "
            "head their column 'seed'"
        )
    try:
        check_seed(seed := int(match[1]))
    except ValueError as error:
        raise ValueError(f"line {number}: {error}") from None
    return seed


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
