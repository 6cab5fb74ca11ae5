"""A policy's step over a batch, in parts, so that a kernel can stand in for the environment's."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
from jax import Array

from jvec._core import backends, checks, transition
from jvec._core.backends import Backend
from jvec._core.batch import over_batch
from jvec._core.env import Env, as_arrays, name_of
from jvec._core.policy import Policy
from jvec._core.state import State, Step, select
from jvec._kernel import Kernel, Unsupported


class Choice(NamedTuple):
    whole: Kernel | None = None  # with the policy inside
    observe: Kernel | None = None  # or else these two, around a policy that XLA runs
    advance: Kernel | None = None
    reason: Unsupported | None = None  # why no more is in a kernel


XLA = Choice()


class Player:
    def __init__(self) -> None:
        parts: Any = _observe, transition.act, transition.advance
        self._observe, self._act, self._advance = map(backends.traced_once, parts)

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
            if policy is None or whole is None:
                raise Unsupported("there is no policy")
            obs = jax.eval_shape(self._observe, env, bare)
            backends.check_policy_is_small(jax.make_jaxpr(self._act)(env, policy, state, obs).jaxpr)
            return whole()

        def advance(env: Env, inputs: tuple[State, Any]) -> tuple[State, Step, Array]:
            state, step, invalid = self._advance(env, *inputs)
            if restarts:
                state = transition.restart_if(env, state, step.done, may_branch=True)
            return state, step.replace(obs=None), invalid

        bare = transition.without_memory(state)
        if isinstance(first := backends.attempt(backend, with_policy), Kernel):
            return Choice(whole=first)
        inputs = bare, backends.one_world(checks.action_space_of(env), 0)
        stepper = backends.for_each_world(backend, name_of(env), advance, env, inputs)
        if isinstance(stepper, Unsupported):
            return Choice(reason=stepper)
        observer = backends.for_each_world(backend, name_of(env), self._observe, env, bare)
        if isinstance(observer, Unsupported):
            return Choice(reason=observer)
        return Choice(observe=observer, advance=stepper, reason=first)

    def play(
        self,
        env: Env,
        policy: Policy,
        state: State,
        restart: Callable[[State, Array], State] | None = None,
        choice: Choice = XLA,
    ) -> tuple[State, Step, Array]:
        """`transition.advance` by the policy's action, and then any `restart(state, done)`."""
        shape, bare = state.batch_shape, transition.without_memory(state)

        def each(function: Callable[..., Any], *shared: Any) -> Any:
            return over_batch(functools.partial(function, *shared), len(shape))

        obs = backends.prefer(choice.observe, each(self._observe, env)(bare), shape, env, bare)
        action, memory, extras = each(self._act, env, policy)(state, obs)

        after, step, invalid = each(self._advance, env)(bare, action)
        after = after if restart is None else restart(after, step.done)
        plain = after, step.replace(obs=None), invalid
        after, step, invalid = backends.prefer(choice.advance, plain, shape, env, (bare, action))
        if restart is not None:
            memory = select(step.done, state.initial_memory, memory)
        after = after.replace(memory=memory, initial_memory=state.initial_memory)
        return after, step.replace(obs=obs, extras=extras), invalid


def _observe(env: Env, state: State) -> Any:
    return as_arrays(env.observe(state.world))
