"""A run's progress on standard error: a bar on a terminal, and plain lines in a log."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

from rich import progress as bars
from rich.console import Console

from jvec.learn._protocol import Algorithm, count_updates
from jvec.learn._runs.metrics import Row

LABELS = {"mean_return": "return", "eval_return": "evaluation"}
_KEPT = *LABELS, "eval_policy"
_SECONDS_BETWEEN_LINES = 30


def compiling(is_shown: bool) -> contextlib.AbstractContextManager[Any]:
    console = Console(stderr=True)
    return (
        console.status("compiling")
        if is_shown and console.is_interactive
        else contextlib.nullcontext()
    )


@contextlib.contextmanager
def reporter(
    learner: Algorithm[Any], done: int, is_shown: bool, label: str = ""
) -> Iterator[Callable[[Row], None]]:
    """A function to call with each row of metrics, after `done` earlier updates."""
    console, latest = Console(stderr=True), dict[str, Any]()
    total, printed = count_updates(learner) * learner.frames_per_update, time.monotonic()

    def describe(row: Row) -> str:
        latest.update({name: row[name] for name in _KEPT if row.get(name) is not None})
        shown = (name for name in LABELS if name in latest)
        returns = "".join(f", {LABELS[name]} {latest[name]:.4g}" for name in shown)
        way = f" ({latest['eval_policy']})" if "eval_policy" in latest else ""
        return f"{label}{row['frames']:,} of {total:,} frames{returns}{way}"

    def print_line(row: Row) -> None:
        nonlocal printed
        line, is_overdue = describe(row), time.monotonic() - printed > _SECONDS_BETWEEN_LINES
        if is_shown and ("eval_return" in row or row["frames"] == total or is_overdue):
            print(line, file=sys.stderr, flush=True)
            printed = time.monotonic()

    if not is_shown or not console.is_interactive:
        yield print_line
        return
    columns = bars.BarColumn(None), bars.TimeRemainingColumn(elapsed_when_finished=True)
    # Redirecting standard output would send a callback's prints to standard error.
    options: Any = {"refresh_per_second": 4, "redirect_stdout": sys.stdout.isatty()}
    with bars.Progress("{task.description}", *columns, console=console, **options) as bar:
        task = bar.add_task("starting", total=count_updates(learner), completed=done)
        yield lambda row: bar.update(task, completed=row["update"], description=describe(row))
