"""`jvec render`."""

from pathlib import Path

import jvec
from jvec._core.arguments import as_count


def render(
    env: str, /, out: Path, worlds: int = 1, length: int = 100, seed: int = 0, fps: float = 20
) -> None:
    """Save a GIF of random play.

    Args:
        env: An environment id, such as CartPole-v1.
        out: The .gif file to write.
        worlds: Worlds to tile.
        length: Frames.
        seed: Sets the starts and the actions.
        fps: Frames a second.
    """
    made = jvec.make(env)
    state = jvec.reset(made, seed, as_count("--worlds", worlds))
    jvec.save_gif(made, jvec.random_policy(made), state, out, length=length, fps=fps)
    print(f"wrote {out}")
