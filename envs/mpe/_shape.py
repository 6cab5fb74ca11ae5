"""What formation and line share: agents are paid for filling places, one each."""

import itertools

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

import jvec
from jvec.envs.mpe._arrays import distances, for_each, join, offsets
from jvec.envs.mpe._physics import Names, SolidParticleEnv, World, numbered

_CAPTURE_RADIUS = 0.05
_MAX_COST = 2.0  # of one agent's distance
_FEW = 4  # up to this many agents, trying every assignment is fastest


class ShapeEnv(SolidParticleEnv, kw_only=True):
    N: int = jvec.parameter(4, at_least=1, static=True)
    terminate_on_success: bool = jvec.parameter(False, static=True)
    agent_size: float = jvec.parameter(0.05, at_least=0)  # radius
    agent_accel: float = 5.0

    @property
    def _num_pairs(self) -> int:
        return self.N**2

    @property
    def agent_names(self) -> Names:
        return numbered("agent", self.N)

    def step(self, key: Array, world: World, action: Array) -> tuple[World, Array, Array | bool]:
        push = self._contact_forces(world.position, self.agent_size)
        world = self._integrate(world, self.agent_accel * self._direction(action) + push)
        gaps = _assigned(distances(world.position, self._places(world)))
        reward = -jnp.minimum(gaps, _MAX_COST).sum(0) / self.N
        formed = self.terminate_on_success and jnp.all(gaps < _CAPTURE_RADIUS)
        return world, for_each(self.N, reward), formed

    def observe(self, world: World) -> Array:
        """Velocity, position, and offsets to the landmarks. Agents do not see one another."""
        return join(world.velocity, world.position, offsets(world.position, world.landmarks))

    def _places(self, world: World) -> Array:
        """`[place, 2]`."""
        raise NotImplementedError


def _assigned(cost: Array) -> Array:
    """The entries of `cost`, one from each row and column, that have the least sum."""
    n = len(cost)
    if n <= _FEW:
        orders = np.array(list(itertools.permutations(range(n))))
        options = cost[np.arange(n), orders]  # [order, row]
        return options[jnp.argmin(options.sum(1))]

    from optax.assignment import hungarian_algorithm  # slow to import, and seldom needed

    # The search may never end on the costs of a diverged world.
    finite = jnp.where(jnp.isfinite(cost), lax.stop_gradient(cost), 0)
    return cost[hungarian_algorithm(finite)]
