"""Reports of `jvec bench`: reading saved ones, and showing several side by side.

A report is what `--json` prints: `describe_machine`'s entries, and a list of rows as "results".
"""

import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from rich.console import Console
from rich.table import Table
from rich.text import Text

from jvec._cli.outputs import print_csv
from jvec.extend import show_bytes

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Report = dict[str, Any]
Reports = dict[str, Report]
"""By a name for each."""

_NUMBERS = "steps_per_second", "slowest", "fastest", "compile_seconds", "kept_bytes", "memory_bytes"
_CSV = "report", "machine", "work", "batch_size", "length", "backend", *_NUMBERS, "ratio", "error"
_STYLES = "o-", "s--", "^-.", "D:"


class Line(NamedTuple):
    """A row, as it is shown."""

    work: str
    batch_size: int
    length: int
    report: str
    backend: str
    numbers: dict[str, float]
    error: str


def read(path: Path) -> Report:
    try:
        report: Report = json.loads(path.read_bytes())  # a shell may have saved it as UTF-16
        describe(report)
        if not _lines({"": report}):
            raise ValueError("it has no results")
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"{path} is not a report from jvec bench --json: {cause}") from None
    return report


def describe(report: Report) -> str:
    devices = f"{report['device_count']} x {report['platform']}"
    return f"{report['device']} ({devices}), JAX {report['versions']['jax']}"


def print_table(reports: Reports) -> None:
    table, is_several = Table(box=None), len(reports) > 1
    for heading in ("work", *["report"] * is_several, "back end"):
        table.add_column(heading, overflow="fold")
    for heading in ("worlds", "steps/s", "spread", "ratio", "compile", "kept", "memory"):
        table.add_column(heading, justify="right", no_wrap=True)
    for line, ratio in _with_ratios(reports):
        cells, numbers = [line.error.split(":")[0]], line.numbers
        if not line.error:
            speed = numbers["steps_per_second"]
            ends = [numbers[end] / speed - 1 for end in ("slowest", "fastest") if end in numbers]
            cells = [f"{speed:,.0f}", " ".join(f"{end:+.0%}" for end in ends)]
            cells += [f"{ratio:.3g}" if ratio else "", f"{numbers['compile_seconds']:.2f} s"]
            cells += [show_bytes(int(numbers[x])) for x in ("kept_bytes", "memory_bytes")]
        names = line.work, *[line.report] * is_several, line.backend, f"{line.batch_size:,}"
        table.add_row(*map(Text, (*names, *cells)))
    for name, report in reports.items():
        print(f"{name}: " * is_several + describe(report))
    console = Console()
    if not console.is_terminal:  # a file has no width to fit
        console.width = 1000
    console.print(table)


def print_as_csv(reports: Reports) -> None:
    rows = (
        line._asdict() | line.numbers | {"machine": describe(reports[line.report]), "ratio": ratio}
        for line, ratio in _with_ratios(reports)
    )
    print_csv(list(_CSV), rows)


def draw(reports: Reports) -> "Figure":
    """Speed against worlds. A work has a colour, and a bar reaches over the turns' speeds."""
    from matplotlib.figure import Figure  # slow to import

    curves: dict[tuple[str, str], list[Line]] = {}
    for line in sorted(_lines(reports), key=lambda line: line.batch_size):
        if not line.error:
            runner = line.backend + f", {line.report}" * (len(reports) > 1)
            curves.setdefault((f"{line.work}, {line.length} steps", runner), []).append(line)
    if not curves:
        raise ValueError("no run finished, so there is nothing to plot")
    works, runners = (list(dict.fromkeys(names)) for names in zip(*curves, strict=True))
    figure = Figure((7, 4 + 0.2 * len(curves)), layout="constrained")
    axes = figure.add_subplot(xlabel="Worlds", ylabel="Steps a second", xscale="log", yscale="log")
    handles = []
    for (work, runner), lines in curves.items():
        worlds, colour = [line.batch_size for line in lines], f"C{works.index(work)}"
        speeds, slowest, fastest = (
            [line.numbers.get(name, line.numbers["steps_per_second"]) for line in lines]
            for name in _NUMBERS[:3]
        )
        style = _STYLES[runners.index(runner) % len(_STYLES)]
        handles += axes.plot(worlds, speeds, style, color=colour, markersize=4)
        axes.vlines(worlds, slowest, fastest, color=colour, linewidth=1)
    title = (f"{name}: " * (len(reports) > 1) + describe(x) for name, x in reports.items())
    axes.set_title("\n".join(title), fontsize="small", parse_math=False)
    axes.grid(alpha=0.25)
    labels = [f"{work}: {runner}" for work, runner in curves]
    legend = figure.legend(handles, labels, loc="outside lower left", frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)
    return figure


def _with_ratios(reports: Reports) -> Iterator[tuple[Line, float | None]]:
    """Lines of equal work together, each with its speed as a multiple of the first one's."""
    groups: dict[tuple[str, int, int], list[Line]] = {}
    for line in _lines(reports):
        groups.setdefault(line[:3], []).append(line)
    for lines in groups.values():
        speeds = [None if line.error else line.numbers["steps_per_second"] for line in lines]
        timed = [speed for speed in speeds if speed]
        for line, speed in zip(lines, speeds, strict=True):
            yield line, speed / timed[0] if speed and len(timed) > 1 else None


def _lines(reports: Reports) -> list[Line]:
    return [_line(name, row) for name, report in reports.items() for row in report["results"]]


def _line(report: str, row: dict[str, Any]) -> Line:
    chunks = {"chunk_size": row["chunk_size"]} if row.get("chunk_size") else {}
    options = row.get("env_options", {}) | chunks
    # Through JSON, so that a tuple reads like the list that a saved report has in its place.
    words = [f"{name}={json.dumps(x)}" for name, x in sorted(options.items())]
    words += [f"({row.get('algorithm') or 'ppo'})"] * (row["work"] == "train")
    needed = () if "error" in row else ("steps_per_second", *_NUMBERS[3:])
    numbers = {name: row[name] for name in _NUMBERS if name in row or name in needed}
    for name in (*numbers, "batch_size", "length"):
        least = 0 if name.endswith("bytes") else math.ulp(0)
        if type(row[name]) not in (int, float) or not least <= row[name] < math.inf:
            raise ValueError(f"{name} is {row[name]!r:.40}, and not a positive number")
    backend, error = row.get("ran_on", row.get("backend", "auto")), row.get("error", "")
    size = row["batch_size"], row["length"]
    return Line(" ".join([row["env"], *words]), *size, report, str(backend), numbers, str(error))
