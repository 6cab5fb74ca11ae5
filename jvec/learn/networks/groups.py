"""A group of alike agents, which share their networks and their running statistics."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
from jax import Array

import jvec
from jvec import dense
from jvec.extend import Backend, select
from jvec.learn.networks.distributions import Joint, first_choice, to_action, to_choice
from jvec.learn.networks.models import Output, Towers, over
from jvec.learn.networks.modules import Module, from_user
from jvec.learn.networks.moments import Moments
from jvec.typing import Action, Memory, Obs, Params, PyTree, Shape

_CLIP = 10  # standard deviations of a normalised observation

Seen = dict[str, Any]
"""`"obs"`, and any `"action_mask"` and `"global_state"`."""


class Statistics(NamedTuple):
    """Each is None where nothing is normalised."""

    inputs: Any
    returns: Moments | None


class Apply(Protocol):
    """The function with which a loss calls the model. It normalises `obs`, and adds the context."""

    def __call__(self, params: Params, obs: Obs, action: list[Array] | None = None) -> Output:
        """Return the model's output for `obs`, or given an `action`, that of the Q-networks."""


@dataclasses.dataclass(frozen=True)
class Group:
    """A group of agents of one kind: their spaces, and the model that they share."""

    agents: Shape
    """The shape of their rewards."""
    seen: Seen
    """The shapes of what the group sees in one world: `"obs"`, and any context."""
    input_space: dict[str, Any]
    """The spaces of `"obs"`, and of `"global_state"` for a central critic."""
    action_space: Any
    place: tuple[int, int]
    """This group's index, and the number of groups."""
    stacks: dict[Shape, int]
    """The number of frame axes, by shape, of the observations whose frames become channels."""
    model: Any = None
    backend: Backend = "auto"

    @property
    def action_parts(self) -> tuple[tuple[int, int | None], ...]:
        """`(size, number of choices)` for each leaf of an agent's action. A `Box` has None."""
        return tuple(
            (math.prod(self._own_shape(space)), getattr(space, "n", None))
            for space in jax.tree.leaves(self.action_space)
        )

    @property
    def is_recurrent(self) -> bool:
        """Whether the model has a recurrent cell."""
        return isinstance(self.model, Towers) and self.model["actor"].cell is not None

    @property
    def sees_images(self) -> bool:
        """Whether any input of the networks is `[height, width, depth]`."""
        return any(x.ndim == 3 for x in jax.tree.leaves(jax.eval_shape(self.blank_inputs)))

    @property
    def is_alone(self) -> bool:
        """Whether the world has only one agent, so that the episode ends when that agent does."""
        return math.prod(self.agents) * self.place[1] == 1

    def own_key(self, key: Array) -> Array:
        """Derive this group's own key from a key that all groups share."""
        index, count = self.place
        return key if count == 1 else jvec.random.split(key, count)[index]

    def module(self, network: Any, central: bool = False) -> Module:
        """Adapt any kind of network, such as a linen, NNX or Equinox module, to the group.

        A `central` network also sees the global state.
        """
        return from_user(
            network, lambda: self.blank_inputs() if central else self.blank_inputs()["obs"]
        )

    def initial_params(self, key: Array) -> Params:
        """Return freshly initialised weights for the model."""
        action = [jnp.zeros(size, jnp.float32) for size, _ in self.action_parts]
        params = self.model.init(self.own_key(key), self.blank_inputs(), action)
        for index, space in enumerate(jax.tree.leaves(self.action_space)):
            if isinstance(space, jvec.Box) and isinstance(self.model, Towers):
                start = first_choice(space).reshape(math.prod(self.agents), -1).mean(0)
                params["actor"]["head"][f"part{index}"]["bias"] += start
        return params

    def initial_memory(self) -> dict[str, Memory]:
        """Return the agents' initial memory for each network that runs during a rollout."""
        memory = self.model.memory()
        return jax.tree.map(lambda x: jnp.broadcast_to(x, self.agents + x.shape), memory)

    def initial_statistics(self, of_inputs: bool, of_returns: bool) -> Statistics:
        """Return fresh running statistics of the inputs and of the returns, where asked for."""

        def moments(space: Any) -> Moments | None:
            is_number = isinstance(space, jvec.Box) and space.dtype != bool
            return Moments.standard(self._own_shape(space)) if of_inputs and is_number else None

        inputs = jax.tree.map(moments, self.input_space)
        return Statistics(inputs, Moments.standard() if of_returns else None)

    def count_inputs(self, statistics: Statistics, traj: jvec.Step) -> Statistics:
        """Return `statistics`, updated with the live agents' inputs in a collected rollout."""

        def include(_: Any, moments: Moments | None, x: Array) -> Moments | None:
            return moments and moments.including(x, traj.alive)

        seen = {x: traj.obs if x == "obs" else traj.extras.context[x] for x in self.input_space}
        inputs = jax.tree.map(include, self.input_space, statistics.inputs, seen)
        return statistics._replace(inputs=inputs)

    def apply(
        self,
        params: Params,
        statistics: Statistics,
        seen: Seen,
        memory: dict[str, Memory] | None = None,
        action: list[Array] | None = None,
    ) -> tuple[Output, Memory]:
        """The model's output and next memory, for any leading axes. Illegal actions are masked.

        Given an `action`, it runs the Q-networks (SAC's and TD3's critics) instead.
        """
        leaf, space = (jax.tree.leaves(x["obs"])[0] for x in (seen, self.input_space))
        axes = leaf.shape[: leaf.ndim - len(self._own_shape(space))]
        inputs = self.encode(statistics, seen)
        with dense.use_backend(self.backend):
            if action is not None:
                return over(axes, self.model.criticise, params)(inputs, action), None
            memory = memory or dict.fromkeys(self.model.memory())
            output, memory = over(axes, self.model.apply, params)(inputs, memory)
        return self._mask(output, seen), memory

    def map_loss(
        self, loss: Callable[..., Any], params: Params, statistics: Statistics, samples: Any
    ) -> dict[str, Array]:
        """Call `loss(params, sample, apply)` on each sample. Return the metrics and `"loss"`."""

        def of_sample(sample: Any, unrolled: Output | None) -> dict[str, Array]:
            def apply(weights: Params, obs: Obs, action: list[Array] | None = None) -> Output:
                output = unrolled
                if output is None or weights is not params or obs is not sample.obs:
                    seen = sample.context | {"obs": obs}
                    output, _ = self.apply(weights, statistics, seen, sample.memory, action)
                # Masking the loss is not enough: 0 times an infinite slope is NaN.
                return select(sample.counts, output, jax.lax.stop_gradient(output))

            return _checked_metrics(loss, loss(params, sample, apply))

        # Through time once, which `apply` then looks up.
        unrolled = self._unroll(params, statistics, samples)[0] if self.is_recurrent else None
        return over(samples.counts.shape, of_sample)(samples, unrolled)

    def apply_next(self, params: Params, statistics: Statistics, samples: Any) -> Output:
        """Return the model's output for each `next_obs` of a replayed batch.

        A recurrent model is given its memory of the steps before it.
        """
        memory = None
        if self.is_recurrent:
            time, *others = jnp.indices(samples.span.shape, sparse=True)
            last = (time + samples.span - 1).clip(0, len(time) - 1), *others
            memory = jax.tree.map(lambda x: x[last], self._unroll(params, statistics, samples)[1])
        return self.apply(params, statistics, samples.next_seen, memory)[0]

    def action(self, choices: list[Array]) -> Action:
        """Convert the policy's choices for one world to the environment's action."""
        spaces, structure = jax.tree.flatten(self.action_space)
        return jax.tree.unflatten(structure, map(to_action, spaces, choices))

    def choices(self, action: Action) -> list[Array]:
        """Convert the environment's action to choices: the inverse of `action`, up to clipping."""
        choices = jax.tree.leaves(jax.tree.map(to_choice, self.action_space, action))
        return [x.reshape(*self.agents, -1) for x in choices]

    def blank_inputs(self) -> dict[str, Any]:
        """What one agent's networks are given for an observation of zeros."""
        obs = jax.tree.map(lambda s: jnp.zeros(self._own_shape(s), s.dtype), self.input_space)
        return self.encode(self.initial_statistics(False, False), obs)

    def encode(self, statistics: Statistics, seen: Seen) -> dict[str, Any]:
        """Encode inputs as floats: one-hot for a `Discrete`, normalised if it has statistics."""

        def encode(space: Any, moments: Moments | None, x: Array) -> Array:
            if isinstance(space, jvec.Discrete):
                return jax.nn.one_hot(x, space.n, dtype=jnp.float32)
            x = x.astype(jnp.float32)
            return x if moments is None else moments.normalize(x).clip(-_CLIP, _CLIP)

        inputs = {
            name: jax.tree.map(encode, space, statistics.inputs[name], seen[name])
            for name, space in self.input_space.items()
            if name in seen
        }
        return inputs | {"obs": jax.tree.map(self._unstack, self.input_space["obs"], inputs["obs"])}

    def _unroll(self, params: Params, stats: Statistics, samples: Any) -> tuple[Output, Memory]:
        seen = samples.context | {"obs": samples.obs}
        recorded = self.encode(stats, seen), samples.memory, samples.is_first
        with dense.use_backend(self.backend):
            output, memories = self.model.unroll(params, *recorded)
        return self._mask(output, seen), memories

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

    def _mask(self, output: Output, seen: Seen) -> Output:
        masks: list[Array | None] = []
        jax.tree.map(  # None may stand for several parts
            lambda mask, spaces: masks.extend([mask] * len(jax.tree.leaves(spaces))),
            seen.get("action_mask"),
            self.action_space,
            is_leaf=lambda mask: mask is None,
        )
        parts = zip(output.policy.parts, masks, strict=True)
        return output._replace(policy=Joint([x if m is None else x.masked(m) for x, m in parts]))

    def _own_shape(self, space: Any) -> Shape:
        return space.shape[len(self.agents) :]


def _checked_metrics(loss: Any, result: Any) -> dict[str, Array]:
    name = getattr(loss, "__qualname__", "a loss")
    if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
        raise TypeError(f"{name} must return the loss and a dict of metrics, got {result!r:.200}")
    metrics = {key: jnp.asarray(x) for key, x in (result[1] | {"loss": result[0]}).items()}
    for key, x in metrics.items():
        if x.shape:
            raise ValueError(f"{name} is for one sample, so {key} must be a scalar; got {x.shape}")
    return metrics


def frame_stacks(env: jvec.Env) -> dict[Shape, int]:
    """The shapes that a `FrameStack` shows. An observation that was reshaped since has another."""
    if not isinstance(env, jvec.Wrapper):
        return {}
    inner = frame_stacks(env.env)
    if not isinstance(env, jvec.wrappers.FrameStack):
        return inner
    pairs = zip(
        *map(jax.tree.leaves, (env.observation_space, env.env.observation_space)), strict=True
    )
    return {stack.shape: 1 + inner.get(frame.shape, 0) for stack, frame in pairs}


def per_group(function: Any, count: int, groups: PyTree, *trees: PyTree) -> tuple[Any, ...]:
    """Map a function that returns `count` results over the groups, and give a tree of each."""
    results = jax.tree.map(function, groups, *trees)
    return tuple(jax.tree.map(lambda _, each, i=i: each[i], groups, results) for i in range(count))
