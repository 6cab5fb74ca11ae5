"""Which axes are time and batch, and where along time the episodes break."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jvec import Step
from jvec.extend import as_shape
from jvec.typing import PyTree, Shape


def check_step(traj: Any, *fields: str, needs_time: bool = True) -> Shape:
    """Check that a trajectory has `done` and `fields`, and return `(time, *batch)`."""
    if not isinstance(traj, Step):
        raise TypeError(
            f"traj must be a jvec.Step, as in `state, traj = jvec.rollout(...)`, got a "
            f"{type(traj).__name__}. To record less, return step.replace(obs=None, ...)."
        )
    for field in ("done", *fields):
        if getattr(traj, field) is None:
            raise ValueError(f"traj.{field} is needed but is None; keep it in record=")
    shape = np.shape(traj.done)
    if needs_time and (not shape or 0 in shape):
        raise ValueError(
            f"traj must have a time axis and at least one step, but traj.done has shape {shape}"
        )
    for field in fields:
        check_leading(f"traj.{field}", getattr(traj, field), shape)
    return shape


def find_step(tree: PyTree) -> Step | None:
    """The first `Step` in a pytree that still has its `done`."""
    nodes = jax.tree.leaves(tree, is_leaf=lambda node: isinstance(node, Step))
    return next((node for node in nodes if isinstance(node, Step) and node.done is not None), None)


def frame_shape(tree: PyTree, batch_shape: int | Shape | None) -> Shape:
    """The `(time, *batch)` with which every leaf starts, from a `Step` or from the caller."""
    batch = None if batch_shape is None else as_shape("batch_shape", batch_shape)
    traj, leaves = find_step(tree), jax.tree.leaves(tree)
    if traj is not None:
        shape = check_step(traj)
        if batch not in (None, shape[1:]):
            raise ValueError(f"batch_shape is {batch}, but the trajectory's is {shape[1:]}")
    elif batch is None:
        raise TypeError(
            "tree holds no jvec.Step whose `done` tells worlds from agents; "
            "pass batch_shape=state.batch_shape"
        )
    elif not leaves or np.shape(leaves[0])[:1] in ((), (0,)):
        raise ValueError("tree must hold arrays with a time axis and at least one step")
    else:
        shape = (np.shape(leaves[0])[0], *batch)
    check_leading("tree", tree, shape)
    return shape


def check_leading(name: str, tree: PyTree, shape: Shape, axes: str = "[time, *batch]") -> None:
    for path, leaf in jax.tree.leaves_with_path(tree):
        if np.shape(leaf)[: len(shape)] != shape:
            raise ValueError(
                f"{name}{jax.tree_util.keystr(path)} must start with the axes {axes} = {shape}, "
                f"got shape {np.shape(leaf)}"
            )


def breaks(done: Array, episode: Array | None) -> Array:
    """`[time, *batch]`: the next row does not continue this step's episode."""
    if episode is not None:  # `reset_where` can abandon an episode that is not done
        done = done | (episode != jnp.roll(episode, -1, axis=0))
    return done.at[-1].set(True)


def expand(per_world: Array, like: Array) -> Array:
    """Add trailing axes, so that worlds never broadcast against agents."""
    return per_world.reshape(per_world.shape + (1,) * (like.ndim - per_world.ndim))
