"""A game for two as a task for one, against a fixed policy or a pool of them."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jvec import Box, Discrete, Env, parameter, random
from jvec.extend import (
    Captured,
    Space,
    agents_of,
    as_arrays,
    as_policy,
    call_step,
    is_cut_off,
    is_traced,
    name_of,
    nan_if,
    neutral,
    select,
    usable_action,
    who_acts,
)
from jvec.typing import Action, Memory, Obs, PyTree
from jvec.wrappers._base import Wrapper
from jvec.wrappers._opponents import Opponents, identify


class Seated(NamedTuple):
    inner: Any
    seat: Array
    opponent: Array  # its id
    memory: Memory  # the opponent's
    t: Array  # inner steps taken
    terminated: Array  # [seat]
    unpaid: Array  # reward since the agent's last step


class Versus(Wrapper):
    """Play one seat of a game for two. The other seat's moves happen inside `reset` and `step`.

    `opponent` is a policy for the whole game, or a list of policies that differ only in their
    weights. Each episode draws one of those, in proportion to `weights`, and draws the agent's
    `seat` if that is None. Changing the weights never recompiles. `memory` is the opponent's
    initial memory.

    After `replace(opponent=...)`, games that are under way finish against their old opponents. A
    game whose opponent is in neither the current list of opponents nor the previous one is
    truncated.
    """

    opponent: Any
    seat: int | None = parameter(None, at_least=0, at_most=1, static=True)
    weights: Any = parameter(None, at_least=0)
    memory: Any = None
    _ids: Any = dataclasses.field(default=None, kw_only=True, repr=False)
    _former: Any = dataclasses.field(default=None, kw_only=True, repr=False)  # `Opponents`

    def __post_init__(self) -> None:
        if getattr(agents := agents_of(self.env), "shape", None) != (2,):
            raise ValueError(
                f"Versus needs two alike agents; {name_of(self.env)} has rewards of shape "
                f"{jax.tree.map(np.shape, agents)}"
            )
        given = self.opponent if isinstance(self.opponent, list | tuple) else [self.opponent]
        pool = tuple(as_policy(policy, self.env) for policy in given)
        if len({jax.tree.structure(policy) for policy in pool}) != 1:
            raise ValueError("Versus needs one opponent, or several that differ only in weights")
        object.__setattr__(self, "opponent", pool)
        if not is_traced(self._ids):  # a copy inside a compiled step keeps them
            object.__setattr__(self, "_ids", identify(pool, self.env, self.memory))
        object.__setattr__(self, "_former", self._former or self._pool)
        if self.weights is not None:
            weights = (
                jnp.asarray(self.weights) if is_traced(self.weights) else np.array(self.weights)
            )
            if weights.shape != (len(pool),) or not (
                is_traced(weights) or 0 < weights.sum() < np.inf
            ):
                raise ValueError(
                    f"Versus: weights must be {len(pool)} finite numbers, one for each opponent, "
                    f"and not all 0; got {self.weights!r:.200}"
                )
            object.__setattr__(self, "weights", weights.astype(np.float32))

    @property
    def action_space(self) -> Any:
        return jax.tree.map(_one_seat, self.env.action_space)

    @property
    def observation_space(self) -> Any:
        return jax.tree.map(_one_seat, self.env.observation_space)

    def replace(self, **changes: Any) -> Any:
        if "opponent" in changes:
            changes |= {"_ids": None, "_former": self._pool}
        return super().replace(**changes)

    def inner(self, world: Seated) -> tuple[Env, Any]:
        return self.env, world.inner

    def reset(self, key: Array) -> Seated:
        reset_key, seat_key, pool_key, play_key = random.split(key, 4)
        weights = jnp.ones(len(self.opponent)) if self.weights is None else self.weights
        world = Seated(
            inner=super().reset(reset_key),
            seat=random.randint(seat_key, (), 0, 2) if self.seat is None else jnp.int32(self.seat),
            opponent=jnp.asarray(self._ids)[random.categorical(pool_key, jnp.log(weights))],
            memory=as_arrays(self.memory),
            t=jnp.int32(0),
            terminated=jnp.zeros(2, bool),
            unpaid=jnp.zeros((), agents_of(self.env).dtype),
        )
        return self._wait(play_key, world)

    def step(self, key: Array, world: Seated, action: Action) -> tuple[Seated, Array, Array]:
        move_key, wait_key = random.split(key)
        world = select(self._is_over(world), world, self._play(move_key, world, action))
        world = self._wait(wait_key, world)
        paid = world._replace(unpaid=jnp.zeros_like(world.unpaid))
        return paid, world.unpaid, world.terminated[world.seat]

    def observe(self, world: Seated) -> Obs:
        return _of_seat(super().observe(world), world.seat)

    def action_mask(self, world: Seated) -> PyTree:
        return _of_seat(super().action_mask(world), world.seat)

    def acting(self, world: Seated) -> PyTree:
        """Whether it is the agent's turn: false only if the game ended before its first turn."""
        return _of_seat(who_acts(self.env, world.inner, ~world.terminated), world.seat)

    def truncated(self, world: Seated) -> Array:
        is_known = self._pool.matches(world.opponent).any()
        is_known |= self._former.matches(world.opponent).any()
        return is_cut_off(self.env, world.inner, world.t) | ~is_known

    @property
    def _pool(self) -> Opponents:
        return Opponents(self.opponent, self._ids)

    def _as_it_reads_now(self) -> Env:
        nodes = jax.tree.leaves(self.opponent, is_leaf=lambda node: isinstance(node, Captured))
        has_functions = any(isinstance(node, Captured) for node in nodes)
        return Env.replace(self) if has_functions and not is_traced(self._ids) else self

    def _has_acting_hook(self) -> bool:
        return self.env._has_acting_hook()

    def _among(self, alive: PyTree) -> Env:
        return Env.replace(self)  # a copy, which tells the core to look for NaN rewards

    def _is_over(self, world: Seated) -> Array:
        return world.terminated.all() | self.truncated(world)

    def _wait(self, key: Array, world: Seated) -> Seated:
        """Play on until it is the agent's turn, or the game is over."""

        def waits(world: Seated) -> Array:
            return ~self.acting(world) & ~self._is_over(world)

        def reply(world: Seated) -> Seated:
            return self._play(random.fold_in(key, world.t), world, idle)

        idle = jax.tree.map(neutral, self.action_space)
        return world if self.acting(world) is None else jax.lax.while_loop(waits, reply, world)

    def _play(self, key: Array, world: Seated, action: Action) -> Seated:
        """One inner step."""
        policy_key, step_key = random.split(key)
        turn = world.opponent, self.env, policy_key, world.inner, 1 - world.seat, world.memory
        choice = self._pool.choose(*turn)
        some_left = (jnp.asarray(self._former.ids)[:, None] != self._ids).all(1).any()
        former = jax.lax.cond(some_left, lambda: self._former.choose(*turn), lambda: choice)
        theirs, memory = select(self._pool.matches(world.opponent).any(), choice, former)
        own = jax.tree.map(lambda x: jnp.stack([x, x]), action)
        joint, alive = select(jnp.arange(2) == world.seat, own, theirs), ~world.terminated
        joint, invalid, _ = usable_action(self.env, world.inner, joint, alive)
        inner, reward, ended = call_step(self.env._among(alive), step_key, world.inner, joint)
        return world._replace(
            inner=inner,
            memory=memory,
            t=world.t + 1,
            terminated=world.terminated | ended,
            unpaid=world.unpaid + nan_if(invalid, reward[world.seat]),
        )


def _one_seat(space: Space) -> Space:
    if isinstance(space, Discrete):
        return Discrete(space.n, space.shape[1:])
    return Box(space.low.min(0), space.high.max(0), space.shape[1:], space.dtype)


def _of_seat(tree: PyTree, seat: Array) -> PyTree:
    return jax.tree.map(lambda x: jnp.where(seat == 0, x[0], x[1]), tree)
