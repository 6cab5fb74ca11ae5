"""`check_env`: each check is a function that raises, with advice on how to mend the fault."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

import jvec
from jvec._core.support.arguments import as_count, is_key, suggest
from jvec._core.support.node import is_static
from jvec._core.world import spaces
from jvec._core.world.checks import TRACING_ADVICE, action_space_of, describe_array, pair_leaves
from jvec._core.world.env import Env, as_arrays, name_of
from jvec._core.world.parameters import prepare
from jvec._core.world.shapes import agents_of
from jvec._core.world.state import any_agent
from jvec._core.world.turns import takes_turns
from jvec.testing._seeds import draws_from_fixed_seed
from jvec.typing import PyTree, Reward

_WORLDS = 8


class EnvCheckError(AssertionError):
    """An environment failed the check named `check`."""

    check: str


def check_env(env: Env, *, steps: int = 64, seed: int = 0, skip: Iterable[str] = ()) -> None:
    """Check that `env` follows the `Env` contract, or raise `EnvCheckError` saying what to fix.

    The checks are "purity", "jit", "agreement", "key_reuse", "vmap", "turns", "spaces",
    "retracing" and "x64". Those that play take random legal actions, in 8 worlds for `steps` steps.
    """
    trial = _Trial(prepare(env), jax.random.key(seed), as_count("steps", steps))
    skipped = {skip} if isinstance(skip, str) else set(skip)
    for name in skipped - _CHECKS.keys():
        raise ValueError(f"there is no check {name!r}. {suggest(name, _CHECKS)}")
    _run("definition", _check_definition, "See the documentation of jvec.Env.", trial)
    for name, (check, advice) in _CHECKS.items():
        if name not in skipped:
            _run(name, check, advice, trial)


@dataclasses.dataclass
class _Trial:
    env: Env
    key: Array
    steps: int


def _run(name: str, check: Callable[[_Trial], None], advice: str, trial: _Trial) -> None:
    try:
        check(trial)
    except Exception as cause:
        error = EnvCheckError(
            f"{name_of(trial.env)} failed the {name} check: {str(cause).strip()}\n"
            f"To mend it: {advice}"
        )
        error.check = name
        raise error from cause


def _one_step(env: Env, key: Array) -> dict[str, Any]:
    """Reset, step and observe one world, with nothing of the core in between."""
    reset_key, action_key, step_key = jax.random.split(key, 3)
    world = as_arrays(env.reset(reset_key))
    mask = None if env.acting(world) is None else env.action_mask(world)
    stepped = env.step(step_key, _copy(world), spaces.sample(env.action_space, action_key, mask))
    return as_arrays({"reset": world, "step": stepped, "observe": env.observe(_copy(world))})


def _check_definition(trial: _Trial) -> None:
    action_space_of(trial.env)
    _one_step(trial.env, trial.key)


def _check_purity(trial: _Trial) -> None:
    env, key = trial.env, trial.key
    first = _one_step(env, key)
    for _ in range(4):
        _assert_same("two calls with the same key", first, _one_step(env, key), tolerance=0)
    world, action = _copy(first["reset"]), spaces.sample(env.action_space, key)
    env.step(key, world, action)
    env.observe(world)
    _assert_same("the world before and after it was passed in", first["reset"], world, tolerance=0)


def _check_jit(trial: _Trial) -> None:
    compiled = jax.jit(_one_step)(trial.env, trial.key)
    _assert_same("eager and compiled results", _one_step(trial.env, trial.key), compiled)


def _check_agreement(trial: _Trial) -> None:
    env = trial.env
    jax.eval_shape(
        lambda key: jvec.rollout(env, jvec.random_policy(env), jvec.reset(env, key), 1), trial.key
    )


def _check_key_reuse(trial: _Trial) -> None:
    def one_step(key: Array) -> Any:  # a new function, so that no earlier trace is reused
        return _one_step(trial.env, key)

    with jax.debug_key_reuse(True):
        if _repeats_its_draws(trial.env, jax.random.clone(trial.key)):
            raise AssertionError("it makes a key from a seed of its own, and so repeats its draws")
        jax.jit(one_step)(jax.random.clone(trial.key))


def _repeats_its_draws(env: Env, key: Array) -> bool:
    """A parameter may seed a level in `reset`. A step's draws must depend on its key or world."""

    def reset(env: Env, key: Array) -> Any:
        return as_arrays(env.reset(key))

    def step(key: Array, world: Any) -> Any:
        return env.step(key, world, jax.tree.map(spaces.neutral, env.action_space))

    resetting, world = jax.make_jaxpr(reset, return_shape=True)(env, key)
    stepping = jax.make_jaxpr(step)(jax.eval_shape(lambda: jax.random.key(0)), world)
    return any(draws_from_fixed_seed(traced.jaxpr) for traced in (resetting, stepping))


def _check_vmap(trial: _Trial) -> None:
    keys = jax.random.split(trial.key, _WORLDS)
    together = jax.jit(jax.vmap(_one_step, (None, 0)))(trial.env, keys)
    apart = [jax.jit(_one_step)(trial.env, key) for key in keys]
    stacked = jax.tree.map(lambda *leaves: np.stack(leaves), *_on_host(apart))
    _assert_same("worlds run apart and under vmap", stacked, together)


def _check_turns(trial: _Trial) -> None:
    env = trial.env
    if not takes_turns(env):
        return
    state, policy = jvec.reset(env, trial.key, _WORLDS), jvec.random_policy(env)
    for _ in range(trial.steps):
        acting, masks = jvec.acting(env, state), jvec.action_mask(env, state)
        if not any_agent(acting, 1).all():
            raise AssertionError("it is nobody's turn, in an episode that has not ended")
        for turn, mask in _by_group(acting, masks):
            if not np.asarray(mask)[np.asarray(turn)].any(-1).all():
                raise AssertionError("the player whose turn it is has no legal action")
        state, _ = jvec.rollout(env, policy, state, 1)


def _by_group(acting: PyTree, masks: PyTree) -> Iterator[tuple[Array, Array]]:
    groups: Any
    turns, groups = jax.tree.flatten(acting)
    for turn, own in zip(turns, [] if masks is None else groups.flatten_up_to(masks), strict=False):
        yield from ((turn, mask) for mask in jax.tree.leaves(own))


def _check_spaces(trial: _Trial) -> None:
    env = trial.env
    _check_mask(
        env, jax.eval_shape(lambda key: env.action_mask(as_arrays(env.reset(key))), trial.key)
    )
    state = jvec.reset(env, trial.key, _WORLDS)
    _, trajectory = jvec.rollout(env, jvec.random_policy(env, legal=True), state, trial.steps)
    for name in ("obs", "next_obs"):
        observed = _on_host(getattr(trajectory, name))
        for label, space, x in pair_leaves("observe", name, env.observation_space, observed, ""):
            one = jax.ShapeDtypeStruct(x.shape[2:], x.dtype)
            is_discrete = isinstance(space, jvec.Discrete)
            fits = space.accepts(x.dtype) if is_discrete else x.dtype == space.dtype
            if one.shape != space.shape or not fits:
                raise AssertionError(f"{label} is {describe_array(one)}, but its space is {space}")
            low, high = (0, space.n - 1) if is_discrete else _on_host((space.low, space.high))
            outside = ~((x >= low) & (x <= high))
            if outside.any():
                raise AssertionError(f"{label} took the value {x[outside][0]}, outside {space}")
    if not all(np.isfinite(reward).all() for reward in jax.tree.leaves(trajectory.reward)):
        raise AssertionError("a valid action earned a reward that is NaN or infinite")

    def check_group(reward: Reward, group: Any) -> None:
        for space in jax.tree.leaves(group):
            if space.shape[: reward.ndim] != reward.shape:
                raise AssertionError(f"{space} does not start with the agent axes {reward.shape}")

    jax.tree.map(check_group, agents_of(env), env.observation_space)


def _check_mask(env: Env, masks: Any) -> None:
    def check(space: Any, mask: Any) -> None:
        wanted = (*space.shape, space.n) if isinstance(space, jvec.Discrete) else None
        if mask is not None and (mask.shape, mask.dtype) != (wanted, np.bool_):
            raise AssertionError(
                f"action_mask for {space} is {describe_array(mask)}, not bool {wanted}"
            )

    if masks is not None:
        jax.tree.map(check, env.action_space, masks)


def _check_retracing(trial: _Trial) -> None:
    def step(env: Env, state: jvec.State) -> jvec.State:
        return jvec.step(env, state, jax.tree.map(spaces.neutral, env.action_space))[0]

    chex.clear_trace_counter()
    traced_once = jax.jit(chex.assert_max_traces(step, n=1))
    state = jax.eval_shape(lambda key: jvec.reset(trial.env, key), trial.key)
    for _ in range(3):
        state = traced_once.eval_shape(_rebuild(trial.env), state)


def _rebuild(env: Env) -> Env:
    """An equal environment, as running the user's constructor again would give."""
    changes: dict[str, Any] = {}
    for field in dataclasses.fields(env):
        value = getattr(env, field.name)
        if isinstance(value, Env):
            changes[field.name] = _rebuild(value)
        elif is_static(field):
            if isinstance(value, np.ndarray | jax.Array):
                raise AssertionError(f"the static field {field.name} holds an array")
            if field.init and field.default_factory is not dataclasses.MISSING:
                changes[field.name] = field.default_factory()
    return dataclasses.replace(env, **changes)


def _check_x64(trial: _Trial) -> None:
    """Play again with 64-bit types the other way round."""
    with jax.enable_x64(not jax.enable_x64.value):
        _check_spaces(trial)


def _copy(tree: PyTree) -> Any:
    """New containers around the same arrays."""
    return jax.tree.map(lambda leaf: leaf, tree)


def _on_host(tree: PyTree) -> Any:
    return jax.tree.map(lambda x: np.asarray(jax.random.key_data(x) if is_key(x) else x), tree)


def _assert_same(what: str, first: Any, second: Any, tolerance: float = 1e-4) -> None:
    for label, a, b in pair_leaves(what, "", _on_host(first), _on_host(second), ""):
        try:
            if jnp.issubdtype(a.dtype, jnp.floating):
                chex.assert_trees_all_close(a, b, rtol=tolerance, atol=tolerance)
            else:
                chex.assert_trees_all_equal(a, b)
        except AssertionError:
            raise AssertionError(f"{what} differ at {label}: {a!r:.200} and {b!r:.200}") from None


_CHECKS: dict[str, tuple[Callable[[_Trial], None], str]] = {
    "purity": (
        _check_purity,
        "Draw only from the key, keep all state in the world, and return a new world rather than "
        "changing the one passed in.",
    ),
    "jit": (_check_jit, TRACING_ADVICE),
    "agreement": (
        _check_agreement,
        "Give each leaf of the world an explicit dtype and shape in reset, keep them in step, and "
        "shape reward and terminated like the agents.",
    ),
    "key_reuse": (
        _check_key_reuse,
        "Split the key that you are given (jvec.random.split), and use each part once.",
    ),
    "vmap": (
        _check_vmap,
        "Write the rules for one world, in JAX operations; a callback needs a vmap_method that "
        "keeps worlds apart.",
    ),
    "turns": (
        _check_turns,
        "Until the episode ends, make acting true for some live player, and give that player a "
        "legal action, such as a pass.",
    ),
    "spaces": (
        _check_spaces,
        "Make observe and observation_space agree (the last observation of an episode counts too), "
        "put the agent axis first, and keep rewards finite.",
    ),
    "retracing": (
        _check_retracing,
        "Static fields must equal their copies: use numbers, strings, tuples and module-level "
        "functions, and leave arrays traced.",
    ),
    "x64": (
        _check_x64,
        "With x64 on, JAX's default dtypes are float64 and int64. Name the dtype wherever you make "
        "an array, or name it nowhere and declare Box(..., dtype=float).",
    ),
}
