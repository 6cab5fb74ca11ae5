"""Two ways to spend less on resets than one for every world on every step.

Both give the results of `transition.restart_if`, since a start depends on its episode's key alone.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jvec._core.engine.branching import worth_running
from jvec._core.engine.costs import has_costly_reset
from jvec._core.engine.devices import vary_like
from jvec._core.engine.mapping import over_batch
from jvec._core.world import transition
from jvec._core.world.env import Env
from jvec._core.world.state import State, select
from jvec.typing import World

_GROUPS = 32  # a lazy round resets one world in this many


class PrefetchedResets(NamedTuple):
    """Each world's next start, drawn ahead of need."""

    world: World
    drawn_for: Array
    """The low word of its episode's key. A prefetched reset is stale unless that is the next."""

    @classmethod
    def stale(cls, state: State) -> "PrefetchedResets":
        """Placeholders, so that nothing is drawn until an episode ends."""
        return cls(state.world, state.streams.low)


def from_prefetched(
    env: Env, state: State, done: Array, prefetched: PrefetchedResets
) -> tuple[State, PrefetchedResets]:
    """Restart from prefetched resets, and redraw them all only when a world needs a stale one.

    Draws are therefore at least the shortest episode apart.
    """

    def draw() -> PrefetchedResets:
        start = over_batch(lambda state: transition.next_start(env, state.streams), done.ndim)
        return PrefetchedResets(vary_like(start(state), state), state.streams.next_low)

    is_short = jnp.any(done & (prefetched.drawn_for != state.streams.next_low))
    prefetched = lax.cond(worth_running(is_short), draw, lambda: prefetched)
    return over_batch(transition.restart_from, done.ndim)(state, done, prefetched.world), prefetched


def cheaply(env: Env, state: State, done: Array) -> State:
    """For a call that can keep nothing for the next one."""
    return (lazily if has_costly_reset(env, done.size) else by_select)(env, state, done)


def by_select(env: Env, state: State, done: Array) -> State:
    """Reset every world, and keep the starts that are needed."""
    restart = over_batch(functools.partial(transition.restart_if, env), done.ndim)
    result: State = restart(state, done)
    return result


@jax.custom_jvp
def lazily(env: Env, state: State, done: Array) -> State:
    """Gather the finished worlds a few at a time, reset them, and scatter them back."""
    count = done.size
    size = -(-count // _GROUPS)
    flat = jax.tree.map(lambda x: x.reshape(count, *x.shape[done.ndim :]), state)

    def reset_some(carry: tuple[Any, Array]) -> tuple[Any, Array]:
        world, waiting = carry
        is_waiting, index = lax.top_k(waiting, size)
        streams = jax.tree.map(lambda x: x[index], flat.streams)
        fresh = jax.vmap(functools.partial(transition.next_start, env))(streams)
        fresh = select(is_waiting > 0, fresh, jax.tree.map(lambda x: x[index], world))
        world = jax.tree.map(lambda x, new: x.at[index].set(new), world, fresh)
        return world, waiting.at[index].set(0)

    waiting = done.ravel().astype(jnp.float32)  # the only type with a fast top_k on CPU
    world, _ = lax.while_loop(lambda carry: carry[1].any(), reset_some, (flat.world, waiting))
    world = jax.tree.map(lambda x, like: x.reshape(like.shape), world, state.world)
    restart = over_batch(transition.restart_from, done.ndim)
    return restart(state, done, world).replace(world=world)


@lazily.defjvp
def _differentiate_the_select(arguments: Any, tangents: Any) -> Any:
    """A loop of unknown length has no reverse derivative."""
    return jax.jvp(by_select, arguments, tangents)
