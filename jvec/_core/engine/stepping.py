"""A step and restart of a batch, in parts, so that a kernel can stand in for the environment's."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
from jax import Array

from jvec._core.engine import backends
from jvec._core.engine.backends import XLA, Backend, Choice
from jvec._core.engine.mapping import over_batch
from jvec._core.world import checks, transition
from jvec._core.world.env import Env, as_arrays, name_of
from jvec._core.world.policy import Policy
from jvec._core.world.state import State, Step, select
from jvec._kernel import Kernel
from jvec.typing import Action, Obs

Restart = Callable[[State, Array], State]
"""`restart(state, done)`, for a batch."""


class Played(NamedTuple):
    state: State
    step: Step
    is_invalid: Array  # the action
    obs: Obs  # of `state`, if the player looks ahead


class Player:
    """With `keeps_obs`, one kernel steps and observes. Otherwise a second observes for a policy.

    With `looks_ahead`, a step on an accelerator also observes for the next, which saves a launch.
    """

    def __init__(self, *, keeps_obs: bool = False, looks_ahead: bool = False) -> None:
        parts: Any = _observe, transition.act, transition.advance
        self._observe, self._act, self._advance = map(backends.traced_once, parts)
        self._keeps_obs, self._looks_ahead = keeps_obs, looks_ahead and backends.is_on_accelerator()

    def choose(
        self,
        backend: Backend,
        env: Env,
        state: State,
        policy: Policy | None = None,
        whole: Callable[[], Kernel] | None = None,
        *,
        restarts: bool,
    ) -> Choice:
        """The most that kernels can do. `state` is one world's, and `whole` includes the policy."""

        def with_policy() -> Kernel:
            obs = jax.eval_shape(self._observe, env, bare)
            backends.check_policy_is_small(jax.make_jaxpr(self._act)(env, policy, state, obs).jaxpr)
            return whole()  # type: ignore[misc]

        def in_lane(env: Env, inputs: tuple[State, Action]) -> Played:
            restart = functools.partial(transition.restart_if, env, may_branch=True)
            return self._step(env, *inputs, restart if restarts else None)

        bare = transition.without_memory(state)
        parts: Any = [(in_lane, (bare, backends.one_world(checks.action_space_of(env), 0)))]
        parts += [] if self._keeps_obs else [(self._observe, bare)]
        has_policy = policy is not None and whole is not None
        return backends.choose(
            backend, name_of(env), env, parts, with_policy if has_policy else None
        )

    def step(
        self, env: Env, state: State, action: Action, restart: Restart | None, choice: Choice
    ) -> Played:
        """`transition.advance`, and then any `restart`, which the memory follows."""
        bare, kernel = transition.without_memory(state), choice.parts[0] if choice.parts else None
        plain = self._step(env, bare, action, restart)
        played: Played = backends.prefer(kernel, plain, state.batch_shape, env, (bare, action))
        first, memory = state.initial_memory, state.memory
        memory = select(played.step.done, first, memory) if restart else memory
        return played._replace(state=played.state.replace(memory=memory, initial_memory=first))

    def observe(self, env: Env, state: State, choice: Choice = XLA) -> Obs:
        shape, bare = state.batch_shape, transition.without_memory(state)
        obs = over_batch(functools.partial(self._observe, env), len(shape))(bare)
        return backends.prefer(choice.parts[1] if choice.parts else None, obs, shape, env, bare)

    def first_obs(self, env: Env, state: State, choice: Choice) -> Obs:
        """What a loop gives `play` at first: None, unless a kernel looks ahead."""
        return self.observe(env, state, choice) if choice.parts and self._looks_ahead else None

    def play(
        self,
        env: Env,
        policy: Policy,
        state: State,
        restart: Restart | None = None,
        choice: Choice = XLA,
        obs: Obs = None,
    ) -> Played:
        """`step` by the policy's action. Given the state's `obs`, it returns the next state's."""
        seen = self.observe(env, state, choice) if obs is None else obs
        act = over_batch(functools.partial(self._act, env, policy), state.t.ndim)
        action, memory, extras = act(state, seen)
        played = self.step(env, state.replace(memory=memory), action, restart, choice)
        step = played.step.replace(obs=seen, extras=extras)
        return played._replace(step=step, obs=None if obs is None else played.obs)

    def _step(self, env: Env, state: State, action: Action, restart: Restart | None) -> Played:
        advance = over_batch(functools.partial(self._advance, env), state.t.ndim)
        after, step, invalid = advance(state, action)
        after = restart(after, step.done) if restart else after
        obs = self.observe(env, after) if self._looks_ahead else None
        return Played(after, step if self._keeps_obs else step.replace(obs=None), invalid, obs)


def _observe(env: Env, state: State) -> Any:
    return as_arrays(env.observe(state.world))
