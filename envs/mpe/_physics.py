"""What the particle worlds share: their actions, and discs in a plane with soft contacts."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

import jvec
from jvec.envs._sizes import check_size
from jvec.envs.mpe._arrays import norm, one_hot

Space = jvec.Discrete | jvec.Box
Groups = dict[str, Array]
Names = tuple[str, ...]

_MOVES = 5  # stay, left, right, down, up
_MANY_BODIES = 24
_BYTES_PER_PAIR = 60  # at the peak of a step
_LINEAR = 40.0  # beyond this, softplus(x) is x even in float64


class World(NamedTuple):
    position: Array  # [agent, 2], in the order of `agent_names`
    velocity: Array  # [agent, 2]
    landmarks: Array  # [landmark, 2]


class GoalWorld(NamedTuple):
    position: Array  # [agent, 2], in the order of `agent_names`
    velocity: Array  # [agent, 2]
    landmarks: Array  # [landmark, 2]
    goal: Array  # index of a landmark


def numbered(prefix: str, count: int) -> Names:
    return tuple(f"{prefix}_{i}" for i in range(count))


def grouped(**counts: int) -> dict[str, Names]:
    return {prefix: numbered(prefix, count) for prefix, count in counts.items() if count}


class Scenario(jvec.Env, kw_only=True):
    """Agents that move, speak, or do both at once."""

    render_fps = 10

    max_steps: int | None = 25
    continuous_actions: bool = jvec.parameter(False, static=True)

    def __post_init__(self) -> None:
        check_size(self, lambda: _BYTES_PER_PAIR * self._num_pairs)

    @property
    def _num_pairs(self) -> int:
        """Of an agent and a body, where parameters set their numbers."""
        return 0

    @property
    def agent_names(self) -> Any:
        """mpe2's names, in its order: a tuple, or a dict of tuples with the keys of the reward."""
        raise NotImplementedError

    @property
    def action_space(self) -> Any:
        names = self.agent_names
        if isinstance(names, dict):
            return {group: self._space(len(members)) for group, members in names.items()}
        return self._space(len(names))

    def global_state(self, world: Any) -> Array:
        """Every observation in one vector, in the order of `agent_names`."""
        obs = self.observe(world)
        if isinstance(obs, dict):
            return jnp.concatenate([obs[group].ravel() for group in self.agent_names])
        return jnp.ravel(obs)

    def _space(self, agents: int, *, moves: bool = True, words: int = 0) -> Space:
        """A choice is `move + 5 * word`. A vector is the moves' efforts, then the words'."""
        if self.continuous_actions:
            return jvec.Box(0, 1, (agents, _MOVES * moves + words), float)
        return jvec.Discrete((_MOVES if moves else 1) * (words or 1), (agents,))

    def _message(self, action: Array, words: int, *, moves: bool = True) -> Array:
        """What each agent says: `[agent, word]`."""
        if self.continuous_actions:
            return jnp.clip(action[:, -words:], 0, 1)
        return one_hot(action // _MOVES if moves else action, words)

    def _merge(self, groups: Groups) -> Array:
        """The groups on one agent axis."""
        return jnp.concatenate([groups[group] for group in self.agent_names])


class ParticleEnv(Scenario, kw_only=True):
    """Agents that coast in a plane."""

    dt: float = jvec.parameter(0.1, above=0)
    damping: float = jvec.parameter(0.25, at_least=0, at_most=1)  # share of velocity lost per step

    def _direction(self, action: Array, *, speaks: bool = False) -> Array:
        """Where each agent steers: `[agent, 2]`, each part from -1 to 1."""
        if self.continuous_actions:
            effort = jnp.clip(action[:, :_MOVES], 0, 1)
            return effort[:, 2::2] - effort[:, 1::2]
        move = action % _MOVES if speaks else action
        left, right, down, up = ((move == i).astype(jnp.int32) for i in range(1, _MOVES))
        return jnp.stack([right - left, up - down], 1).astype(float)

    def _integrate(self, world: Any, acceleration: Array, max_speed: Array | None = None) -> Any:
        """Position moves with the old velocity."""
        velocity = (1 - self.damping) * world.velocity + self.dt * acceleration
        if max_speed is not None:
            velocity *= (max_speed / jnp.maximum(norm(velocity), max_speed))[..., None]
        return world._replace(position=world.position + self.dt * world.velocity, velocity=velocity)


class SolidParticleEnv(ParticleEnv, kw_only=True):
    """Agents of mass 1 that also bump into things."""

    contact_force: float = jvec.parameter(100.0, at_least=0)  # per unit of overlap
    contact_margin: float = jvec.parameter(1e-3, above=0)  # distance over which contact fades in

    def _contact_forces(self, bodies: Array, sizes: ArrayLike, agents: int | None = None) -> Array:
        """The push, `[agent, 2]`, on the first `agents` of `[body, 2]`; by default on them all."""
        n = len(bodies)
        agents = agents or n
        x, y, radius = jnp.column_stack([bodies, jnp.broadcast_to(sizes, n)]).T
        if n > _MANY_BODIES:
            own = np.s_[:agents, None]
            push = self._repulsion(x[own] - x, y[own] - y, radius[own] + radius)
            return jnp.stack([part.sum(1) for part in push], 1)
        # Each pair once, by matrix products. Their cost is cubic, so crowds take the way above.
        first, second = np.triu_indices(agents, 1, n)
        signs = np.eye(n)[first] - np.eye(n)[second]  # [pair, body]
        push = self._repulsion(_dot(signs, x), _dot(signs, y), _dot(abs(signs), radius))
        return jnp.stack([_dot(signs[:, :agents].T, part) for part in push], 1)

    def _repulsion(self, x: Array, y: Array, reach: Array) -> tuple[Array, Array]:
        """The force on a disc at `(x, y)` from another."""
        squared = x**2 + y**2
        distance = jnp.sqrt(jnp.maximum(squared, 1e-30))
        overlap = self.contact_margin * _softplus((reach - distance) / self.contact_margin)
        # A disc has no direction from one at the same place: no force, and no gradient.
        strength = self.contact_force * overlap * jnp.sign(squared) / distance
        return strength * x, strength * y


def _dot(a: ArrayLike, b: ArrayLike) -> Array:
    return jnp.dot(a, b, precision="highest")  # accelerators would otherwise round the inputs


def _softplus(x: Array) -> Array:
    """`jax.nn.softplus` calls log1p, which XLA does not vectorise on CPU."""
    return jnp.maximum(x, jnp.log(1 + jnp.exp(jnp.minimum(x, _LINEAR))))
