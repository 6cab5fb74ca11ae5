"""`jvec export`."""

from pathlib import Path

from jvec import learn
from jvec._cli.imports import Imports
from jvec.learn.extend import check_export_path, has_distribution


def export(
    run: Path,
    /,
    out: Path | None = None,
    best: bool = False,
    explore: bool = False,
    wrapped: bool = False,
    without_search: bool = False,
    imports: Imports = (),
) -> None:
    """Write a run's policy as one file that needs no jvec, and plays the bare environment.

    Args:
        run: A run's folder, or one of its checkpoints.
        out: The .onnx or .jaxexport file to write. By default, policy.onnx in the run's folder.
        best: Take the weights that had the best evaluation, instead of the latest.
        explore: Let the file draw actions as in training, from an input of standard normal noise.
        wrapped: Leave out what the wrappers do to observations and actions.
        without_search: Accept the network alone in place of a policy that searches.
    """
    check_export_path(out)
    learner, state = learn.open_run(run, weights_only=True, best=best)
    options = {"greedy": not explore, "wrapped": wrapped, "without_search": without_search}
    exported = learn.export(learner, state, out := out or run / "policy.onnx", **options)
    print(
        f"wrote {out}: the policy after {int(state.updates) * learner.frames_per_update:,} frames"
    )
    if not explore and not learn.is_greedy_better(run, best=best):
        advice = (
            "Sample from its distribution, or export" if has_distribution(exported) else "Export"
        )
        print(
            "The run's score came from sampled actions, but the file's `action` is the greedy one. "
            f"{advice} with --explore."
        )
