"""`jvec export`."""

from pathlib import Path

from jvec import learn
from jvec._cli.imports import Imports
from jvec.learn._export import check_export_path


def export(
    run: Path, /, out: Path | None = None, best: bool = False, imports: Imports = ()
) -> None:
    """Write a run's greedy policy as one file that needs no jvec.

    Args:
        run: A run's folder, or one of its checkpoints.
        out: The .onnx or .jaxexport file to write. By default, policy.onnx in the run's folder.
        best: Take the weights that had the best evaluation, instead of the latest.
    """
    check_export_path(out)
    learner, state = learn.open_run(run, weights_only=True, best=best)
    learn.export(learner, state, out := out or run / "policy.onnx")
    print(
        f"wrote {out}: the policy after {int(state.updates) * learner.frames_per_update:,} frames"
    )
