"""`jvec render`."""

import contextlib
import re
from pathlib import Path
from typing import Annotated, Any

import tyro

import jvec
from jvec import learn
from jvec._cli.evaluate import choose_greedy
from jvec._cli.imports import Imports, in_working_folder
from jvec._cli.mujoco_pictures import drawn_by_mujoco
from jvec.extend import Backend, as_count, is_env_id, suggest_id
from jvec.learn.extend import POLICY_NAMES, acting_env, checkpoints, initial_memory
from jvec.learn.sources import as_source


def render(
    source: Annotated[str, tyro.conf.arg(metavar="RUN|ID")],
    /,
    out: Path | None = None,
    worlds: int = 1,
    length: int = 100,
    seed: int = 0,
    fps: float = 20,
    explore: bool = False,
    greedy: bool = False,
    backend: Backend = "auto",
    size: Annotated[str | None, tyro.conf.arg(metavar="WIDTH[xHEIGHT]")] = None,
    best: bool = False,
    mjcf: Path | None = None,
    imports: Imports = (),
) -> None:
    """Save a film or a picture of a run's policy, or of random play.

    Args:
        source: A run or one of its checkpoints; or else an environment's id, or module:name.
        out: A .gif, an .mp4, or a .png of the last frame. By default, policy.gif in the run.
        worlds: Worlds to tile.
        length: Frames.
        seed: Sets the starts and the actions.
        fps: Frames a second.
        explore: Sample a run's actions as in training, whichever way it reports.
        greedy: Take its most likely actions, whichever way it reports.
        backend: What steps the environment.
        size: In pixels. By default, the size at which the environment draws itself.
        best: Take the weights that had the best evaluation, instead of the latest.
        mjcf: Draw this file's robot in each pose, with MuJoCo's own renderer.
    """
    folder = Path(source)
    worlds = as_count("--worlds", worlds)
    policy: jvec.Policy
    if size is not None and not re.fullmatch("[0-9]+(x[0-9]+)?", size):
        raise ValueError(
            f"--size takes a width, or a width and a height as in 640x480; got {size!r}"
        )
    film: Any = {"length": length, "fps": fps, "size": size and tuple(map(int, size.split("x")))}
    is_named = is_env_id(source) or (":" in source and not folder.exists())
    if is_named and not checkpoints(folder):  # people name runs after their ids
        if out is None:
            raise ValueError("name the file to write, as in: --out play.gif")
        env, memory = jvec.make(in_working_folder(source)), None
        policy, subject = jvec.random_policy(env), "random play"
    elif folder.exists():
        learner, trained = learn.open_run(folder, weights_only=True, best=best)
        env, memory = acting_env(learner), initial_memory(learner)
        greedy = choose_greedy(folder, best, greedy, explore)
        policy = learner.policy(trained, greedy=greedy)
        subject = f"the policy of {folder}, with {POLICY_NAMES[greedy]} actions"
        out = out or folder / "policy.gif"
    else:
        raise ValueError(f"there is no run or environment {source!r}. {suggest_id(source)}")
    film |= {"num_envs": worlds, "memory": memory}
    with drawn_by_mujoco(env, mjcf) if mjcf else contextlib.nullcontext(env) as env:
        as_source(env, backend).save_video(policy, seed, out, **film)
    print(f"wrote {out}: {subject}")
