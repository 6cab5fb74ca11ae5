"""A step and restart of a batch, in parts, so that a kernel can stand in for the environment's."""

import functools
from collections.abc import Callable
from typing import Any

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
from jvec.typing import Action

Restart = Callable[[State, Array], State]
"""`restart(state, done)`, for a batch."""


class Player:
    """With `keeps_obs`, one kernel steps and observes. Otherwise a second observes for a policy."""

    def __init__(self, *, keeps_obs: bool = False) -> None:
        parts: Any = _observe, transition.act, transition.advance
        self._observe, self._act, self._advance = map(backends.traced_once, parts)
        self._keeps_obs = keeps_obs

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

        def in_lane(env: Env, inputs: tuple[State, Action]) -> tuple[State, Step, Array]:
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
    ) -> tuple[State, Step, Array]:
        """`transition.advance`, and then any `restart`, which the memory follows."""
        bare, kernel = transition.without_memory(state), choice.parts[0] if choice.parts else None
        plain = self._step(env, bare, action, restart)
        after, step, invalid = backends.prefer(
            kernel, plain, state.batch_shape, env, (bare, action)
        )
        memory = select(step.done, state.initial_memory, state.memory) if restart else state.memory
        return after.replace(memory=memory, initial_memory=state.initial_memory), step, invalid

    def play(
        self,
        env: Env,
        policy: Policy,
        state: State,
        restart: Restart | None = None,
        choice: Choice = XLA,
    ) -> tuple[State, Step, Array]:
        """`step` by the policy's action."""
        shape, bare = state.batch_shape, transition.without_memory(state)
        obs = over_batch(functools.partial(self._observe, env), len(shape))(bare)
        obs = backends.prefer(choice.parts[1] if choice.parts else None, obs, shape, env, bare)
        act = over_batch(functools.partial(self._act, env, policy), len(shape))
        action, memory, extras = act(state, obs)
        after, step, invalid = self.step(env, state.replace(memory=memory), action, restart, choice)
        return after, step.replace(obs=obs, extras=extras), invalid

    def _step(
        self, env: Env, state: State, action: Action, restart: Restart | None
    ) -> tuple[State, Step, Array]:
        advance = over_batch(functools.partial(self._advance, env), state.t.ndim)
        after, step, invalid = advance(state, action)
        after = restart(after, step.done) if restart else after
        return after, step if self._keeps_obs else step.replace(obs=None), invalid


def _observe(env: Env, state: State) -> Any:
    return as_arrays(env.observe(state.world))
