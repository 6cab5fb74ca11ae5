"""`jvec report`."""

import json as jsonlib
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from jvec import learn
from jvec._cli.imports import Imports
from jvec._cli.outputs import print_csv

_COLUMNS = {"mean": "mean", "interquartile_mean": "interquartile mean", "improvement": "P(better)"}


def report(
    folders: list[Path],
    /,
    metric: str | None = None,
    baseline: str | None = None,
    json: bool = False,
    csv: bool = False,
    imports: Imports = (),
) -> None:
    """Compare groups of runs over their training seeds.

    Args:
        folders: Runs or sweeps. Runs that differ only in their seeds form a group.
        metric: A key of metrics.jsonl, whose last value is a run's score. By default eval_return.
        baseline: The group that the others are compared with. By default, the first.
        json: Print JSON, with each run's score.
        csv: Print CSV.
    """
    if json and csv:
        raise ValueError("choose one of --json and --csv")
    rows = learn.report(folders, metric=metric, baseline=baseline)
    if json:
        print(jsonlib.dumps(rows, indent=2, allow_nan=False))
    elif csv:
        print_csv([name for name in rows[0] if name != "scores"], rows)
    else:
        for env in dict.fromkeys(row["env"] for row in rows):
            _print_table([row for row in rows if row["env"] == env])
        print("In brackets: 95% intervals over training seeds.")


def _print_table(rows: list[dict[str, Any]]) -> None:
    def figure(row: dict[str, Any], name: str) -> str:
        if row[name] is None:
            return ""
        low, high, style = (
            row[f"{name}_low"],
            row[f"{name}_high"],
            ".2f" if name == "improvement" else ".4g",
        )
        return f"{row[name]:{style}}" + ("" if low is None else f" [{low:{style}}, {high:{style}}]")

    table = Table("group", "runs", *_COLUMNS.values(), box=None, pad_edge=False)
    for row in rows:
        runs = f"{row['runs']}" + f" ({row['unfinished']} unfinished)" * bool(row["unfinished"])
        runs += f", and {row['failed']} failed" * bool(row["failed"])
        table.add_row(*map(Text, (row["group"], runs, *(figure(row, x) for x in _COLUMNS))))
    baseline = next((row["baseline"] for row in rows if row["baseline"]), None)
    print(
        f"{rows[0]['env']}, {rows[0]['metric']}".lstrip(", ")
        + f"; P(better) is against {baseline}" * bool(baseline)
    )
    Console(width=10_000).print(table)  # wrapping would split a name
