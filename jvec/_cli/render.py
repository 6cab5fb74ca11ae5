"""`jvec render`."""

from pathlib import Path
from typing import Annotated

import tyro

import jvec
from jvec import learn
from jvec._cli.imports import Imports
from jvec._core.arguments import as_count
from jvec._core.backends import Backend
from jvec._core.registry import suggest_id
from jvec.interop.host import HostEnv
from jvec.learn._protocol import acting_env, initial_memory
from jvec.learn._runs.folder import checkpoints


def render(
    source: Annotated[str, tyro.conf.arg(metavar="RUN|ID")],
    /,
    out: Path | None = None,
    worlds: int = 1,
    length: int = 100,
    seed: int = 0,
    fps: float = 20,
    explore: bool = False,
    backend: Backend = "auto",
    imports: Imports = (),
) -> None:
    """Save a GIF of a run's policy, or of random play.

    Args:
        source: A run's folder or one of its checkpoints, or else an id such as CartPole-v1.
        out: The .gif file to write. For a run, by default policy.gif in its folder.
        worlds: Worlds to tile.
        length: Frames.
        seed: Sets the starts and the actions.
        fps: Frames a second.
        explore: Draw a run's actions as in training, instead of taking the best.
        backend: What steps the environment.
    """
    folder, ids = Path(source), jvec.list_envs()
    worlds = as_count("--worlds", worlds)
    policy: jvec.Policy
    if source in ids and not checkpoints(folder):  # people name runs after their ids
        if out is None:
            raise ValueError("name the file to write, as in: --out play.gif")
        env, memory = jvec.make(source), None
        policy, subject = jvec.random_policy(env), "random play"
    elif folder.exists():
        learner, trained = learn.open_run(folder, weights_only=True)
        env, memory = acting_env(learner), initial_memory(learner)
        policy, subject = learner.policy(trained, greedy=not explore), f"the policy of {folder}"
        out = out or folder / "policy.gif"
    else:
        raise ValueError(f"there is no run or environment {source!r}. {suggest_id(source)}")
    if isinstance(env, HostEnv):
        env.save_gif(policy, seed, out, num_envs=worlds, memory=memory, length=length, fps=fps)
    else:
        state = jvec.reset(env, seed, worlds, memory=memory)
        jvec.save_gif(env, policy, state, out, length=length, fps=fps, backend=backend)
    print(f"wrote {out}: {subject}")
