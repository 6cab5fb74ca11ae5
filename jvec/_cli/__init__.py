"""The `jvec` command."""

import csv
import gc
import os
import sys
import warnings
from collections.abc import Callable, Sequence

from jvec._cli.bench.command import bench
from jvec._cli.catalogue import catalogue
from jvec._cli.check import check
from jvec._cli.collect import collect
from jvec._cli.evaluate import evaluate
from jvec._cli.export import export
from jvec._cli.flags import with_learner_flags
from jvec._cli.imports import import_modules, safe_children
from jvec._cli.parsing import parse
from jvec._cli.plot import plot
from jvec._cli.programs import kept_on_disk
from jvec._cli.render import render
from jvec._cli.report import report
from jvec._cli.sweep import sweep
from jvec._cli.train import train

_MISTAKES = (
    csv.Error,
    ImportError,
    ValueError,
    TypeError,
    OSError,
    MemoryError,
    RuntimeError,
    FloatingPointError,
)


def main(arguments: Sequence[str] | None = None) -> None:
    if arguments is None:  # the process is ours
        arguments = sys.argv[1:]
        gc.set_threshold(200_000, 20, 100)  # tracing makes many objects, and few are garbage
        gc.freeze()  # nor are the modules that are loaded by now
    try:
        with warnings.catch_warnings(), safe_children(), kept_on_disk(arguments):
            warnings.showwarning = lambda text, *_, **__: _say(f"warning: {text}")
            import_modules(arguments)
            parse(_commands(), arguments)()
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except _MISTAKES as error:
        cause = str(error).partition("\n\nTraceback")[0]  # a worker's error brings its own
        sys.exit(_line(cause or type(error).__name__))
    except KeyboardInterrupt as interrupt:
        _say(str(interrupt) or "interrupted")
        sys.exit(130)


def _commands() -> dict[str, Callable[..., None]]:
    return {
        "list": catalogue,
        "train": with_learner_flags(train),
        "sweep": with_learner_flags(sweep),
        "eval": evaluate,
        "report": report,
        "render": render,
        "plot": plot,
        "export": export,
        "collect": collect,
        "check": check,
        "bench": bench,
    }


def _line(text: str) -> str:
    return f"jvec: {' '.join(text.split())}"


def _say(text: str) -> None:
    print(_line(text), file=sys.stderr)
