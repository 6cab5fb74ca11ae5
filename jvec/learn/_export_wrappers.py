"""Turning a policy for a wrapper into one for the environment inside it.

Wrappers are shown what an exported file will be given, in place of a world. Whatever still reads
the world or a key afterwards cannot go in a file, which the caller finds by tracing.
"""

import dataclasses
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.extend import core

import jvec
from jvec import wrappers
from jvec.extend import Space, agents_of, as_arrays, check_action, select
from jvec.learn._export_sampling import Clipped, Decision, Squashed
from jvec.typing import Action, Memory, Obs, PyTree, World


class Inputs(NamedTuple):
    """For one world. All but `noise` are the results of an environment's hooks, or None."""

    acting: PyTree
    action_mask: PyTree
    global_state: PyTree
    noise: PyTree
    obs: Obs


class Actor(NamedTuple):
    decide: Callable[[Inputs, Memory], Decision]
    initial_memory: Memory


def refusal(name: str, reason: str) -> ValueError:
    return ValueError(
        f"{name} {reason}, so an exported file cannot do what it does. To export the policy for "
        "the wrapped environment, without what any wrapper does, add wrapped=True, or --wrapped"
    )


def unwrap(wrapper: jvec.Wrapper, world: World, key: Array, outer: Actor) -> Actor:
    """`outer` plays `wrapper`, and the result plays `wrapper.env` in the same way."""
    stateful: dict[type, Callable[[Any, Actor], Actor]] = {
        wrappers.ActionRepeat: _repeat_actions,
        wrappers.FrameStack: _stack_frames,
        wrappers.StickyActions: lambda _, outer: outer,  # it is the environment's own noise
        wrappers.Versus: _take_both_seats,
    }
    if type(wrapper) in stateful:
        return stateful[type(wrapper)](wrapper, outer)

    def decide(inputs: Inputs, memory: Memory) -> Decision:
        probe = Probe(wrapper.env, inputs, wrapper.inner(world)[1])
        probed = jvec.Env.replace(wrapper, env=probe)
        shown = inputs._replace(
            acting=probed.acting(world),
            action_mask=probed.action_mask(world),
            global_state=None if inputs.global_state is None else probed.global_state(world),
            obs=as_arrays(probed.observe(world)),
        )
        action, distribution, memory = outer.decide(shown, memory)

        def pass_on(action: Action) -> Action:
            if type(wrapper) is wrappers.TransformAction:  # whose step hides invalid results
                return check_action(wrapper.env, wrapper.function(action))
            probe.calls.clear()
            probed.step(key, world, action)
            return probe.only_action(type(wrapper).__name__)

        passed = pass_on(action)
        if distribution is not None and not _is_same(action, passed):
            distribution = _transform(wrapper, distribution, action, pass_on)
        return Decision(passed, distribution, memory)

    return Actor(decide, outer.initial_memory)


class Probe(jvec.Wrapper):
    """Answers for `world` with `inputs`, and notes the actions that it is given."""

    _inputs: Inputs
    _world: World
    calls: list[Any] = dataclasses.field(default_factory=list, metadata={"pytree_node": False})
    """JAX's trace at each call, with the action of a step, or None for a reset."""

    def __getattr__(self, name: str) -> Any:
        """A wrapper may read the parameters of the environment that this stands for."""
        if name.startswith("__") or name == "env":
            raise AttributeError(name)
        return getattr(self.env, name)

    def reset(self, key: Array) -> World:
        self.calls.append((core.get_opaque_trace_state(), None))
        return super().reset(key)

    def step(self, key: Array, world: World, action: Action) -> tuple[World, Any, Any]:
        self.calls.append((core.get_opaque_trace_state(), action))
        return world, jax.tree.map(jnp.zeros_like, agents_of(self.env)), False

    def only_action(self, wrapper_name: str) -> Action:
        """Steps from a reset of their own are those by which a wrapper finds shapes."""
        trials = [trace for trace, action in self.calls if action is None]
        steps = [call for call in self.calls if call[0] not in trials]
        if [trace for trace, _ in steps] != [core.get_opaque_trace_state()]:
            raise refusal(wrapper_name, "does not simply take one inner step for each of its own")
        return steps[0][1]

    def _ask(self, method: str, world: World) -> Any:
        given = getattr(self._inputs, "obs" if method == "observe" else method, None)
        is_given = given is not None and _is_same(world, self._world)
        return given if is_given else super()._ask(method, world)


def _is_same(a: PyTree, b: PyTree) -> bool:
    """Whether they are the very same traced values."""
    (a_leaves, a_structure), (b_leaves, b_structure) = jax.tree.flatten(a), jax.tree.flatten(b)
    return a_structure == b_structure and all(map(operator.is_, a_leaves, b_leaves))  # type: ignore[operator]


def _transform(
    wrapper: Any, distribution: PyTree, action: Action, pass_on: Callable[[Action], Action]
) -> PyTree:
    """The distribution of the inner action, where it is of the same family."""

    def rescale(space: Space, part: Any) -> Any:
        if not isinstance(space, jvec.Box) or space.dtype.kind != "f":
            return part
        low, high = (jnp.asarray(bound, jnp.float32) for bound in (space.low, space.high))
        if isinstance(part, Squashed):
            return part._replace(low=low, high=high)
        slope = (high - low) / (wrapper.high - wrapper.low)
        return Clipped(low + slope * (part.mean - wrapper.low), slope * part.std, low, high)

    if type(wrapper) is wrappers.ClipAction:
        return distribution
    if type(wrapper) is wrappers.RescaleAction:
        return jax.tree.map(rescale, wrapper.env.action_space, distribution)
    structure: Any = jax.tree.structure(action)
    parts = structure.flatten_up_to(distribution)
    family = type(parts[0])
    is_of_boxes = all(isinstance(part, Clipped | Squashed) for part in parts)
    if type(wrapper) is wrappers.FlattenAction and is_of_boxes:
        fields = (pass_on(structure.unflatten(field)) for field in zip(*parts, strict=True))
        return jax.tree.map(family, *fields)
    return None


def _zeros_in(space: Any) -> PyTree:
    return jax.tree.map(lambda part: jnp.zeros(part.shape, part.dtype), space)


def _stack_frames(wrapper: wrappers.FrameStack, outer: Actor) -> Actor:
    def decide(inputs: Inputs, memory: Memory) -> Decision:
        pushed = wrapper.push_frame(memory["frames"], inputs.obs)
        frames = select(memory["steps"] > 0, pushed, wrapper.first_frames(inputs.obs))
        decision = outer.decide(inputs._replace(obs=frames), memory["policy"])
        steps = memory["steps"] + 1
        return decision._replace(
            memory={"frames": frames, "steps": steps, "policy": decision.memory}
        )

    frames = _zeros_in(wrapper.observation_space)
    return Actor(decide, {"frames": frames, "steps": jnp.int32(0), "policy": outer.initial_memory})


def _repeat_actions(wrapper: wrappers.ActionRepeat, outer: Actor) -> Actor:
    def decide(inputs: Inputs, memory: Memory) -> Decision:
        action, _, remembered = outer.decide(inputs, memory["policy"])
        fresh = {"action": action, "steps": memory["steps"], "policy": remembered}
        kept = select(memory["steps"] % wrapper.repeats == 0, fresh, memory)
        return Decision(kept["action"], None, kept | {"steps": memory["steps"] + 1})

    action = _zeros_in(wrapper.action_space)
    return Actor(decide, {"action": action, "steps": jnp.int32(0), "policy": outer.initial_memory})


def _take_both_seats(wrapper: wrappers.Versus, outer: Actor) -> Actor:
    def for_seat(inputs: Inputs, memory: Memory) -> Decision:
        decision = outer.decide(inputs, memory)
        if inputs.acting is None:
            return decision
        return decision._replace(memory=select(inputs.acting, decision.memory, memory))

    seat_axes = Inputs(acting=0, action_mask=0, global_state=None, noise=0, obs=0)
    memory = jax.tree.map(lambda x: jnp.stack([x, x]), outer.initial_memory)
    return Actor(jax.vmap(for_seat, (seat_axes, 0)), memory)
