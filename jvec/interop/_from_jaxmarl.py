"""A JaxMARL environment as a jvec environment."""

import contextlib
import re
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jvec import Discrete, Env, parameter
from jvec.extend import prepare, require, suggest
from jvec.interop._adapted import (
    AdaptedWithClock,
    World,
    check_has_raw_step,
    make_native,
    without_limit,
)
from jvec.interop._from_brax import without_resets
from jvec.interop._native_spaces import from_space, to_member
from jvec.interop._pictures import as_pixels, cannot_draw, figure_pixels
from jvec.interop._snapshot import Snapshot, copy_layers
from jvec.typing import Action, Obs, PyTree

Names = tuple[str, ...]


def native_ids() -> list[str]:
    return list(require("jaxmarl", "jaxmarl").registered_envs)


def from_jaxmarl(env: Any, **options: Any) -> Env:
    """Adapt a JaxMARL environment, or the one that `jaxmarl.make(env, **options)` gives.

    Agents with the same spaces, whose names differ only in a last number, share a leading axis.
    Several such groups make a dict. The result's `agent_names` gives the name of the agent at each
    position.
    """
    jaxmarl = require("jaxmarl", "jaxmarl")
    if isinstance(env, str) and "SMAX" in env and isinstance(options.get("scenario"), str):
        options["scenario"] = _smax_scenario(options["scenario"])
    env = make_native(env, options, "JaxMARL", native_ids(), jaxmarl.make)
    check_has_raw_step(env, jaxmarl.environments.MultiAgentEnv, "JaxMARL")
    env = copy_layers(env, "_env")
    if _is_brax(env):
        env.env, max_steps = without_resets(env.env)
        native_limit = None
    else:
        max_steps = native_limit = _longest_episode(env, jaxmarl.environments)
    snapshot = Snapshot(env)
    return prepare(FromJaxMARL(snapshot, native_limit, _find_groups(env), max_steps=max_steps))


class FromJaxMARL(AdaptedWithClock):
    """One of JaxMARL's environments."""

    groups: tuple[tuple[str, Names], ...] = parameter((), static=True)
    """The name and the members of each group."""

    @property
    def agent_names(self) -> Names | dict[str, Names]:
        """JaxMARL's names: a tuple, or a dict of tuples with the keys of the reward."""
        return self._for_groups(lambda names: names)

    @property
    def action_space(self) -> Any:
        return self._for_groups(lambda names: _action_space(self.native, names))

    def observe(self, world: World) -> Obs:
        return self._for_groups(lambda names: _stack(world.obs, names))

    def action_mask(self, world: World) -> PyTree:
        env = self.native
        try:
            legal = getattr(env, "get_legal_moves", env.get_avail_actions)(world.state)
        except NotImplementedError:
            return None

        def mask(names: Names) -> Array | None:
            space, stacked = _action_space(env, names), _stack(legal, names)
            # Some environments give a placeholder, whatever their actions are.
            fits = isinstance(space, Discrete) and stacked.shape == (*space.shape, space.n)
            return stacked.astype(bool) if fits else None

        masks = self._for_groups(mask)
        return masks if jax.tree.leaves(masks) else None

    def global_state(self, world: World) -> PyTree:
        """JaxMARL's world state, or else every observation in one vector, in its agents' order."""
        env = self.native
        if "world_state" in world.obs:
            return world.obs["world_state"]
        if hasattr(env, "get_world_state"):
            seen = env.get_world_state(world.state)
        else:
            seen = [world.obs[name] for name in env.agents]
        return jnp.concatenate([jnp.ravel(leaf) for leaf in jax.tree.leaves(seen)])

    def _for_groups(self, function: Callable[[Names], Any]) -> Any:
        results = {group: function(names) for group, names in self.groups}
        return results if len(results) > 1 else results[self.groups[0][0]]

    def render(self, world: World) -> Any:
        env, mpe = self.native, require("jaxmarl.environments.mpe", "jaxmarl")
        state = jax.tree.map(jnp.asarray, world.state)
        with contextlib.redirect_stdout(None):  # the viewers print, and some games draw in text
            if isinstance(env, mpe.SimpleMPE):
                return figure_pixels(mpe.MPEVisualizer(env, [state]).fig)
            picture = env.render(state) if hasattr(env, "render") else None
        if picture is None:
            raise cannot_draw(self, "JaxMARL")
        return as_pixels(picture)

    def _begin(self, key: Array) -> tuple[Any, Any]:
        obs, state = self.native.reset(jax.random.key_data(key) if _is_brax(self.native) else key)
        return state, obs

    def _advance(self, key: Array, state: Any, action: Action) -> tuple[World, Any, Any]:
        env, actions = self.native, {}
        for group, names in self.groups:
            together = action[group] if len(self.groups) > 1 else action
            for row, name in enumerate(names):
                own = jax.tree.map(lambda x, row=row: x[row], together)
                actions[name] = to_member(env.action_space(name), _spaces(), own)

        ended = None
        if hasattr(env, "max_steps"):
            timeless = without_limit(env, "_env", "max_steps")
            ended = timeless.step_env(jax.random.clone(key), state, actions)[3]
        obs, state, rewards, dones, info = env.step_env(key, state, actions)
        if outcome := _smax_outcome(env, state):
            info = info | outcome
        if ended is None:
            # A repeated game ends by its clock alone, which is out of reach in a closure.
            ended = {"__all__": False} if hasattr(env, "num_outer_steps") else dones

        def gather(names: Names, value: Callable[[str], Any]) -> Array:
            return jnp.stack([jnp.reshape(value(name), ()) for name in names])

        def has_ended(name: str) -> Array:
            return jnp.logical_or(ended["__all__"], ended.get(name, False))

        return (
            World(state, obs, info, jnp.asarray(dones["__all__"], bool).reshape(())),
            self._for_groups(lambda names: gather(names, rewards.__getitem__)),
            self._for_groups(lambda names: gather(names, has_ended)),
        )


def _smax_scenario(name: str) -> Any:
    known = require("jaxmarl.environments.smax.smax_env", "jaxmarl").MAP_NAME_TO_SCENARIO
    if name not in known:
        raise ValueError(f"SMAX has no scenario {name!r}. {suggest(name, known)}")
    return known[name]


def _smax_outcome(env: Any, state: Any) -> dict[str, Array]:
    """The allies win if one of them outlives every enemy."""
    battle = getattr(env, "_env", env)
    if not isinstance(battle, require("jaxmarl.environments", "jaxmarl").SMAX):
        return {}
    is_alive = (state if battle is env else state.state).unit_alive
    return {"won": is_alive[: battle.num_allies].any() & ~is_alive[battle.num_allies :].any()}


def _spaces() -> Any:
    return require("jaxmarl.environments.spaces", "jaxmarl")


def _action_space(env: Any, names: Names) -> Any:
    with jax.ensure_compile_time_eval():  # a space made on demand would hold traced counts
        return from_space(env.action_space(names[0]), _spaces(), (len(names),))


def _stack(by_agent: Mapping[str, Any], names: Names) -> Any:
    return jax.tree.map(lambda *rows: jnp.stack(rows), *(by_agent[name] for name in names))


def _is_brax(env: Any) -> bool:
    """MABrax holds a Brax environment that has an auto-reset and a time limit of its own."""
    return any(cls.__name__ == "MABraxEnv" for cls in type(env).__mro__)


def _longest_episode(env: Any, environments: Any) -> int | None:
    """None for another package's environment, since there is no telling how it counts."""
    if isinstance(getattr(env, "_env", env), environments.SimpleMPE | environments.SMAX):
        return env.max_steps + 1  # these read the clock before they advance it
    if not type(env).__module__.startswith("jaxmarl."):
        return None
    if hasattr(env, "num_outer_steps"):
        return env.num_inner_steps * env.num_outer_steps
    return getattr(env, "max_steps", None)


def _find_groups(env: Any) -> tuple[tuple[str, Names], ...]:
    """Agents whose names share a stem are one group if they are alike, and else a group each."""
    obs = jax.eval_shape(lambda: env.reset(jax.random.PRNGKey(0))[0])
    if not isinstance(obs, Mapping) or not all(name in obs for name in env.agents):
        raise TypeError(
            f"{type(env).__name__} does not keep to JaxMARL's interface: its observations must be "
            f"a dict with an entry for each of the agents {env.agents}"
        )

    def looks(name: str) -> Any:
        shapes = jax.tree.map(lambda x: (x.shape, x.dtype), obs[name])
        return shapes, _action_space(env, (name,))

    by_stem: dict[str, list[str]] = {}
    for name in env.agents:
        by_stem.setdefault(re.sub(r"[_ ]?\d+$", "", str(name)) or "agent", []).append(name)
    groups: list[tuple[str, Names]] = []
    for stem, names in by_stem.items():
        if all(looks(name) == looks(names[0]) for name in names):
            groups.append((stem, tuple(names)))
        else:
            groups.extend((str(name), (name,)) for name in names)
    return tuple(groups)
