"""`jvec plot`."""

from pathlib import Path

from jvec import learn
from jvec._cli.imports import Imports
from jvec._cli.outputs import check_picture, save_picture


def plot(
    runs: list[Path],
    /,
    out: Path | None = None,
    metric: str | None = None,
    labels: tuple[str, ...] = (),
    smooth: int = 1,
    title: str | None = None,
    ylabel: str | None = None,
    imports: Imports = (),
) -> None:
    """Draw a learning curve for each group of runs, with a band across their training seeds.

    Args:
        runs: Runs or sweeps. Runs that differ only in their seeds form a group.
        out: The .png, .svg or .pdf file to write. By default, curves.png in the first folder.
        metric: A key of metrics.jsonl. By default eval_return, or mean_return if there is none.
        labels: A name for each curve, in the order of jvec report.
        smooth: Average each run over so many points.
        title: In place of the environment's name.
        ylabel: In place of the metric's name.
    """
    figure = learn.plot_runs(runs, metric=metric, labels=labels or None, smooth=smooth)
    out = out or runs[0] / "curves.png"
    check_picture(out, "--out")
    for panel in figure.axes:
        panel.set_ylabel(panel.get_ylabel() if ylabel is None else ylabel)
    if title is not None:
        (figure.axes[0].set_title if len(figure.axes) == 1 else figure.suptitle)(
            title, parse_math=False
        )
    save_picture(figure, out)
    print(f"wrote {out}")
