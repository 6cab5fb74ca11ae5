"""Trace-time checks of what environments, policies and callers hand to the core."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jvec._core.world.env import Env, as_arrays, name_of
from jvec._core.world.spaces import Space, same_kind, saturating_cast
from jvec.typing import Action, PyTree, Reward, Shape, World

TRACING_ADVICE = (
    "Worlds, actions and an environment's fields are traced. Use jnp.where and jax.numpy in place "
    "of Python's `if` and NumPy, and declare a field that sets a shape or chooses a branch with "
    "jvec.parameter(..., static=True)."
)


def describe_array(array: Any) -> str:
    """A dtype and shape for a message, such as "float32[3, 4]"."""
    return f"{array.dtype}[{', '.join(map(str, array.shape))}]"


def same_structure(a: Any, b: Any) -> bool:
    structure: Any = jax.tree.structure(a)
    return structure == jax.tree.structure(b)


def pair_leaves(where: str, name: str, expected: Any, got: Any, fix: str) -> list[Any]:
    """Check that two pytrees have the same structure, and list `(label, expected leaf, leaf)`."""
    leaves = jax.tree.leaves_with_path(expected)
    if not same_structure(expected, got):
        raise TypeError(
            f"{where}: {name} has the wrong structure: expected {_outline(expected)}, "
            f"got {_outline(got)}. {fix}"
        )
    pairs = zip(leaves, jax.tree.leaves(got), strict=True)
    return [(name + jax.tree_util.keystr(path), like, leaf) for (path, like), leaf in pairs]


def conform(
    where: str, name: str, expected: Any, got: Any, fix: str, batch: Shape = (), cast: bool = False
) -> Any:
    """Return `got` once each leaf has `expected`'s shape, after `batch`, and dtype.

    Weakly typed leaves, or all if `cast`, are converted to a dtype of the same kind.
    """
    conformed = []
    for label, like, leaf in pair_leaves(where, name, expected, got, fix):
        leaf = jnp.asarray(leaf)
        wanted = jax.ShapeDtypeStruct(batch + like.shape, like.dtype)
        if getattr(leaf, "weak_type", False):
            if same_kind(leaf.dtype, like.dtype) or jnp.issubdtype(like.dtype, jnp.floating):
                leaf = leaf.astype(like.dtype)
        elif cast and leaf.dtype != like.dtype and same_kind(leaf.dtype, like.dtype):
            leaf = leaf.astype(like.dtype)
        if (leaf.shape, leaf.dtype) != (wanted.shape, wanted.dtype):
            error = ValueError if leaf.shape != wanted.shape else TypeError
            raise error(
                f"{where}: {label} should be {describe_array(wanted)}, "
                f"got {describe_array(leaf)}. {fix}"
            )
        conformed.append(leaf)
    return jax.tree.unflatten(jax.tree.structure(expected), conformed)


def action_space_of(env: Env) -> Any:
    space = env.action_space
    leaves = jax.tree.leaves(space)
    if not leaves or not all(isinstance(leaf, Space) for leaf in leaves):
        raise TypeError(
            f"{name_of(env)}: action_space must be a property that returns a jvec.Discrete, "
            f"a jvec.Box or a pytree of them, got {space!r:.200}"
        )
    return space


def check_action(env: Env, action: Action, batch: Shape = (), name: str = "action") -> Any:
    """Return the action in its space's dtypes, if its structure, shapes and kinds are right."""
    space = action_space_of(env)
    fix = f"The action space is {space}" + (f" and the batch shape is {batch}." if batch else ".")
    checked = []
    for label, part, leaf in pair_leaves(name_of(env), name, space, action, fix):
        leaf = jnp.asarray(leaf)
        wanted = jax.ShapeDtypeStruct(batch + part.shape, part.dtype)
        if leaf.shape != wanted.shape or not part.accepts(leaf.dtype):
            error = ValueError if leaf.shape != wanted.shape else TypeError
            raise error(
                f"{name_of(env)}: {label} should be {describe_array(wanted)}, "
                f"got {describe_array(leaf)}. {fix}"
            )
        checked.append(saturating_cast(leaf, part.dtype))
    return jax.tree.unflatten(jax.tree.structure(space), checked)


def call_step(env: Env, key: Array, world: World, action: Action) -> tuple[Any, Any, Any]:
    """`env.step`, with its results checked: float rewards, and bool flags shaped like them."""
    where = f"{name_of(env)}.step"
    result = env.step(key, world, action)
    if not isinstance(result, tuple) or len(result) != 3:
        raise TypeError(
            f"{where} must return (world, reward, terminated), got {_outline(result)}. "
            "Observations come from observe(world)."
        )
    next_world, reward, terminated = result
    fix = "Make step return the structure, shapes and dtypes that reset returns."
    next_world = conform(where, "world", world, next_world, fix)

    if not jax.tree.leaves(reward):
        raise TypeError(f"{where}: reward should hold a number for each agent, got {reward!r}")
    reward = jax.tree.map(_as_reward, as_arrays(reward))
    if same_structure(terminated, False) and jnp.ndim(terminated) == 0:
        terminated = jax.tree.map(lambda r: jnp.broadcast_to(result[2], r.shape), reward)
    flags = jax.tree.map(lambda r: jax.ShapeDtypeStruct(r.shape, bool), reward)
    fix = "Return booleans shaped like the reward, or one boolean for all agents."
    return next_world, reward, conform(where, "terminated", flags, terminated, fix)


def check_agents(env: Env, reward: Reward) -> None:
    """Each group of rewards must own a part of the action space, with the same leading axes."""
    space = action_space_of(env)

    def leads(group: Any, part: Any) -> bool:
        return all(leaf.shape[: group.ndim] == group.shape for leaf in jax.tree.leaves(part))

    try:
        agree = jax.tree.all(jax.tree.map(leads, reward, space))
    except ValueError:
        agree = False
    if not agree:
        raise ValueError(
            f"{name_of(env)}.step: reward is {_outline(reward)}, which does not match the agents "
            f"of the action space {space}. One agent has a scalar reward, alike agents share a "
            "leading axis, and unlike groups share their dict keys."
        )


def _as_reward(reward: Array) -> Array:
    """At least float32, which can hold NaN and can sum an episode."""
    is_wide_float = jnp.issubdtype(reward.dtype, jnp.floating) and reward.dtype.itemsize >= 4
    return reward if is_wide_float else reward.astype(jnp.float32)


def _outline(tree: PyTree) -> str:
    def show(leaf: Any) -> str:
        return describe_array(leaf) if hasattr(leaf, "dtype") else type(leaf).__name__

    return repr(jax.tree.map(show, tree)).replace("'", "")
