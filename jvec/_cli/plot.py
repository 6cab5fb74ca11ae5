"""`jvec plot`."""

from pathlib import Path

from jvec import learn
from jvec._cli.imports import Imports


def plot(
    runs: list[Path], /, out: Path | None = None, metric: str | None = None, imports: Imports = ()
) -> None:
    """Draw learning curves.

    Args:
        runs: The folders of one or more runs.
        out: The .png, .svg or .pdf file to write. By default, curves.png in the first run's folder.
        metric: A key of metrics.jsonl. By default eval_return, or mean_return if there is none.
    """
    figure = learn.plot_runs(runs, metric=metric)
    out = out or runs[0] / "curves.png"
    if out.suffix[1:].lower() not in figure.canvas.get_supported_filetypes():
        raise ValueError(f"--out must end in a picture's suffix, such as .png; got {str(out)!r}")
    figure.savefig(out, dpi=150)
    print(f"wrote {out}")
