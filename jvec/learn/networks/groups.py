"""A group of alike agents, which share their networks and their running statistics."""

import dataclasses
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

import jvec
from jvec.extend import agents_of
from jvec.interop.host import HostEnv
from jvec.learn.networks.distributions import first_choice, to_action
from jvec.learn.networks.moments import Moments
from jvec.learn.networks.towers import Tower
from jvec.typing import Obs, Params, Reward, Shape

_CLIP = 10  # standard deviations of a normalised observation


class Statistics(NamedTuple):
    """Each is None where nothing is normalised."""

    inputs: Any
    returns: Moments | None


@dataclasses.dataclass(frozen=True)
class Group:
    """Observations are those of `AugmentObservation`, with any leading axes before the agents'."""

    agents: Shape
    input_space: dict[str, Any]
    """Of `"obs"`, and of `"global_state"` for a central critic."""
    action_space: Any
    towers: dict[str, Tower] = dataclasses.field(default_factory=dict)
    """`"actor"`, whose outputs are distributions, and any others."""
    stacks: dict[Shape, int] = dataclasses.field(default_factory=dict)
    """For the shapes of the observations whose frames become depth, how many axes of frames."""

    @property
    def action_parts(self) -> tuple[tuple[int, int | None], ...]:
        return tuple(
            (math.prod(self._own_shape(space)), getattr(space, "n", None))
            for space in jax.tree.leaves(self.action_space)
        )

    @property
    def is_recurrent(self) -> bool:
        return self.towers["actor"].cell is not None

    @property
    def sees_images(self) -> bool:
        return any(x.ndim == 3 for x in jax.tree.leaves(jax.eval_shape(self.blank_inputs)))

    def initial_params(self, key: Array) -> dict[str, Any]:
        keys, inputs = jax.random.split(key, len(self.towers)), self.blank_inputs()
        choices = [jnp.zeros(size, jnp.float32) for size, _ in self.action_parts]
        params = {
            name: self.towers[name].init(k, inputs, choices)
            for name, k in zip(self.towers, keys, strict=True)
        }
        for index, space in enumerate(jax.tree.leaves(self.action_space)):
            if isinstance(space, jvec.Box):
                start = first_choice(space).reshape(math.prod(self.agents), -1).mean(0)
                params["actor"]["head"][f"part{index}"]["bias"] += start
        return params

    def initial_memory(self) -> dict[str, Any]:
        return {name: tower.memory(self.agents) for name, tower in self.towers.items()}

    def initial_statistics(self, of_inputs: bool, of_returns: bool) -> Statistics:
        def moments(space: Any) -> Moments | None:
            is_number = isinstance(space, jvec.Box) and space.dtype != bool
            return Moments.standard(self._own_shape(space)) if of_inputs and is_number else None

        inputs = jax.tree.map(moments, self.input_space)
        return Statistics(inputs, Moments.standard() if of_returns else None)

    def count_inputs(self, statistics: Statistics, obs: Obs, alive: Array) -> Statistics:
        def include(_: Any, moments: Moments | None, x: Array) -> Moments | None:
            return moments and moments.including(x, alive)

        seen = {name: obs[name] for name in self.input_space}
        inputs = jax.tree.map(include, self.input_space, statistics.inputs, seen)
        return statistics._replace(inputs=inputs)

    def step(
        self, params: Params, statistics: Statistics, obs: Obs, memory: dict[str, Any]
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """For one world: the outputs and next memory of each tower that `memory` names."""
        inputs, outputs, remembered = self._encode(statistics, obs), {}, {}
        for name in memory:
            outputs[name], remembered[name] = self.towers[name].step(
                params[name], inputs, memory[name], self.agents
            )
        return self._mask(outputs, obs), remembered

    def unroll(
        self, params: Params, statistics: Statistics, obs: Obs, memories: Any, is_first: Array
    ) -> dict[str, Any]:
        inputs = self._encode(statistics, obs)
        outputs = {
            name: tower.unroll(params[name], inputs, memories[name], is_first)
            for name, tower in self.towers.items()
        }
        return self._mask(outputs, obs)

    def apply(
        self, name: str, params: Params, statistics: Statistics, obs: Obs, *choices: list[Array]
    ) -> Any:
        """The outputs of one tower that has no memory, for `[sample, agent, ...]`."""
        axes = (len(jax.tree.leaves(obs)[0]), *self.agents)
        output, _ = self.towers[name].step(
            params, self._encode(statistics, obs), None, axes, *choices
        )
        return self._mask({name: output}, obs)[name] if name == "actor" else output

    def action(self, choices: list[Array]) -> Any:
        spaces, structure = jax.tree.flatten(self.action_space)
        return jax.tree.unflatten(structure, map(to_action, spaces, choices))

    def _encode(self, statistics: Statistics, obs: dict[str, Any]) -> dict[str, Any]:
        """Floats throughout: one-hot for a `Discrete`, and normalised where there are moments."""

        def encode(space: Any, moments: Moments | None, x: Array) -> Array:
            if isinstance(space, jvec.Discrete):
                return jax.nn.one_hot(x, space.n, dtype=jnp.float32)
            x = x.astype(jnp.float32)
            return x if moments is None else moments.normalize(x).clip(-_CLIP, _CLIP)

        inputs = {
            name: jax.tree.map(encode, space, statistics.inputs[name], obs[name])
            for name, space in self.input_space.items()
            if name in obs
        }
        return inputs | {"obs": jax.tree.map(self._unstack, self.input_space["obs"], inputs["obs"])}

    def _unstack(self, space: Any, x: Array) -> Array:
        """A stack of images or grids as `[height, width, frames * depth]`. Any other is flat."""
        if not (frame_axes := self.stacks.get(space.shape)):
            return x
        frame = self._own_shape(space)[frame_axes:]
        one_hot = isinstance(space, jvec.Discrete)
        outer = x.shape[: x.ndim - frame_axes - len(frame) - one_hot]
        if len(frame) < 2 or len(frame) + one_hot > 3:
            return x.reshape(*outer, -1)
        frames = math.prod(self._own_shape(space)[:frame_axes])
        x = jnp.moveaxis(x.reshape(*outer, frames, *frame[:2], -1), -4, -2)
        return x.reshape(*outer, *frame[:2], -1)

    def _mask(self, outputs: dict[str, Any], obs: dict[str, Any]) -> dict[str, Any]:
        def spread(mask: Array | None, spaces: Any) -> list[Array | None]:
            return [mask] * len(jax.tree.leaves(spaces))  # None may stand for several parts

        masks: list[Array | None] = []
        jax.tree.map(
            lambda mask, spaces: masks.extend(spread(mask, spaces)),
            obs.get("action_mask"),
            self.action_space,
            is_leaf=lambda mask: mask is None,
        )
        parts = zip(outputs["actor"], masks, strict=True)
        return outputs | {"actor": [part if m is None else part.masked(m) for part, m in parts]}

    def blank_inputs(self) -> dict[str, Any]:
        """For one agent."""
        obs = jax.tree.map(lambda s: jnp.zeros(self._own_shape(s), s.dtype), self.input_space)
        return self._encode(self.initial_statistics(False, False), obs)

    def _own_shape(self, space: Any) -> Shape:
        return space.shape[len(self.agents) :]


def groups_of(env: jvec.Env, *, frames_as_depth: bool) -> Any:
    """A `Group` with no towers yet for each leaf of the rewards.

    `env` is an `AugmentObservation`, or else a `HostEnv`, which has one agent and no masks.
    """
    if isinstance(env, HostEnv):
        return Group((), {"obs": env.observation_space}, env.action_space)

    def describe(reward: Reward, seen: dict[str, Any], action_space: Any) -> Group:
        inputs = {name: space for name, space in seen.items() if name != "action_mask"}
        return Group(reward.shape, inputs, action_space, stacks=stacks)

    stacks = _stacks(env) if frames_as_depth else {}
    return jax.tree.map(describe, agents_of(env), env.observation_space, env.action_space)


def _stacks(env: jvec.Env) -> dict[Shape, int]:
    """The shapes that a `FrameStack` shows. An observation that was reshaped since has another."""
    if not isinstance(env, jvec.Wrapper):
        return {}
    inner = _stacks(env.env)
    if not isinstance(env, jvec.wrappers.FrameStack):
        return inner
    pairs = zip(
        *map(jax.tree.leaves, (env.observation_space, env.env.observation_space)), strict=True
    )
    return {stack.shape: 1 + inner.get(frame.shape, 0) for stack, frame in pairs}


def per_group(function: Any, count: int, groups: Any, *trees: Any) -> tuple[Any, ...]:
    """Map a function that returns `count` results over the groups, and give a tree of each."""
    results = jax.tree.map(function, groups, *trees)
    return tuple(jax.tree.map(lambda _, each, i=i: each[i], groups, results) for i in range(count))


def keys_for(groups: Any, key: Array) -> Any:
    each, structure = jax.tree.flatten(groups)
    keys = [key] if len(each) == 1 else list(jvec.random.split(key, len(each)))
    return jax.tree.unflatten(structure, keys)
