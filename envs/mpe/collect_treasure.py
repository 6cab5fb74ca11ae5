"""MPE/collect_treasure_v1."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

import jvec
from jvec.envs._canvas import BLUE, GREEN, MIST, ORANGE, PAPER, PURPLE, RED, SKY
from jvec.envs.mpe._arrays import (
    as_choice,
    distances,
    for_each,
    join,
    norm,
    of_others,
    offsets,
    one_hot,
    scatter,
)
from jvec.envs.mpe._physics import Groups, Names, ParticleEnv, grouped
from jvec.envs.mpe._scene import Scene

_NONE = -1  # the kind of a treasure that has been taken, and of an empty hand
_MANY_BODIES = 64
_TREASURE_RANGE = 0.95
_PRIZE, _BUMP, _PER_DISTANCE = 5.0, 5.0, 0.1
_COLOURS = (BLUE, ORANGE, GREEN, RED, PURPLE, SKY)


class World(NamedTuple):
    position: Array  # [agent, 2]: collectors, then deposits
    velocity: Array  # [agent, 2]
    treasures: Array  # [treasure, 2]
    kinds: Array  # [treasure]: the deposit that wants it, or -1 on the step after it is taken
    holding: Array  # [collector]: a kind, or -1


class CollectTreasure(ParticleEnv, kw_only=True):
    """Collectors pick up treasures and carry each to the moving deposit of its kind."""

    num_collectors: int = jvec.parameter(6, at_least=1, static=True)
    num_deposits: int = jvec.parameter(2, at_least=1, at_most=len(_COLOURS), static=True)
    num_treasures: int = jvec.parameter(6, at_least=1, static=True)
    collector_size: float = jvec.parameter(0.05, at_least=0)  # radius
    deposit_size: float = jvec.parameter(0.075, at_least=0)
    treasure_size: float = jvec.parameter(0.025, at_least=0)
    deposit_mass: float = jvec.parameter(2.25, above=0)  # a collector's is 1
    agent_accel: float = 1.5  # at mass 1
    agent_max_speed: float = jvec.parameter(1.0, above=0)

    @property
    def _num_pairs(self) -> int:
        agents = self.num_collectors + self.num_deposits
        return agents * (agents + self.num_treasures)

    @property
    def agent_names(self) -> dict[str, Names]:
        return grouped(collector=self.num_collectors, deposit=self.num_deposits)

    def reset(self, key: Array) -> World:
        position, treasures, kinds = self._draw(key, self.num_collectors + self.num_deposits)
        holding = jnp.full(self.num_collectors, _NONE, jnp.int32)
        return World(position, jnp.zeros_like(position), treasures, kinds, holding)

    def step(self, key: Array, world: World, action: Groups) -> tuple[World, Groups, bool]:
        _, treasures, kinds = self._draw(key, 0)
        return *self._transition(world, action, treasures, kinds), False

    def observe(self, world: World) -> Groups:
        """Own motion and load; then the others, and the treasures, each from the nearest on."""
        position, velocity, treasures, kinds, holding = world
        agents, split, n = len(position), self.num_collectors, self.num_deposits
        load = one_hot(holding, n)
        # A deposit shows its kind in the first n places, and a collector its load in the last n.
        badges = jnp.concatenate([jnp.pad(load, ((0, 0), (n, 0))), jnp.eye(n, 2 * n)])
        shown = for_each(agents, join(velocity, badges))
        others = of_others(jnp.concatenate([offsets(position, position), shown], 2))
        others = _nearest_first(others, norm(others[..., :2]))

        present = kinds != _NONE
        loot = [offsets(position, treasures), for_each(agents, one_hot(kinds, n))]
        seen = jnp.where(present[:, None], jnp.concatenate(loot, 2), 0)
        seen = _nearest_first(seen, jnp.where(present, distances(position, treasures), jnp.inf))
        return {
            "collector": join(
                position[:split], velocity[:split], load, others[:split], seen[:split]
            ),
            "deposit": join(position[split:], velocity[split:], others[split:], seen[split:]),
        }

    def render(self, world: World) -> np.ndarray:
        scene, position = Scene(world), np.asarray(world.position)
        size = float(self.treasure_size)
        diamond = 1.6 * size * np.array([(1, 0), (0, 1), (-1, 0), (0, -1)])
        for kind, centre in enumerate(position[self.num_collectors :]):
            scene.agents(self.num_collectors + kind, self.deposit_size, _COLOURS[kind])
            scene.polygon(centre + diamond, PAPER)
        scene.agents(np.s_[: self.num_collectors], self.collector_size, MIST)
        places = [*np.asarray(world.treasures), *position[: self.num_collectors]]
        kinds = [*np.asarray(world.kinds), *np.asarray(world.holding)]
        for centre, kind in zip(places, kinds, strict=True):
            if kind != _NONE:
                scene.polygon(centre + diamond, _COLOURS[kind])
        return scene.pixels()

    def _draw(self, key: Array, agents: int) -> tuple[Array, Array, Array]:
        """Places for that many agents, and a place and a kind for every treasure."""
        position, treasures, spare = scatter(key, agents, self.num_treasures, self.num_treasures)
        return position, _TREASURE_RANGE * treasures, as_choice(spare[:, 0], self.num_deposits)

    def _transition(
        self, world: World, action: Groups, new_treasures: Array, new_kinds: Array
    ) -> tuple[World, Groups]:
        """A step, given the places and kinds with which taken treasures would come back."""
        split = self.num_collectors
        mass = jnp.where(np.arange(len(world.position)) < split, 1, self.deposit_mass)
        drive = self.agent_accel * self._direction(self._merge(action)) / mass[:, None]
        world = self._integrate(world, drive, jnp.asarray(self.agent_max_speed))
        collectors, deposits = world.position[:split], world.position[split:]

        near = distances(world.treasures, collectors) < self.treasure_size + self.collector_size
        holding, taken = lax.scan(_pick_up, world.holding, (near, world.kinds))
        returning = world.kinds == _NONE
        treasures = jnp.where(returning[:, None], new_treasures, world.treasures)
        kinds = jnp.where(returning, new_kinds, jnp.where(taken, _NONE, world.kinds))

        at_deposit = distances(deposits, collectors) < self.deposit_size + self.collector_size
        delivered = (at_deposit & self._wanted(holding)).any(0)
        holding = jnp.where(delivered, _NONE, holding)

        world = world._replace(treasures=treasures, kinds=kinds, holding=holding)
        prize = _PRIZE * (taken.sum(dtype=float) + delivered.sum(dtype=float))
        return world, {group: prize - cost for group, cost in self._costs(world).items()}

    def _costs(self, world: World) -> Groups:
        """Each agent's distance from where it is needed, and the collectors' bumps."""
        split = self.num_collectors
        collectors, deposits = world.position[:split], world.position[split:]
        wanted, to_deposit = self._wanted(world.holding), distances(deposits, collectors)
        present = (world.kinds != _NONE)[:, None]
        to_treasure = _least(distances(world.treasures, collectors), present, 0)
        to_centre = norm(deposits - collectors.sum(0) / split)
        touching = distances(collectors, collectors) < 2 * self.collector_size
        bumps = (touching & ~np.eye(split, dtype=bool)).astype(float).sum(0)
        return {
            "collector": _PER_DISTANCE * _least(to_deposit, wanted, to_treasure) + _BUMP * bumps,
            "deposit": _PER_DISTANCE * _least(to_deposit.T, wanted.T, to_centre),
        }

    def _wanted(self, holding: Array) -> Array:
        """Who carries whose kind: `[deposit, collector]`."""
        return holding == np.arange(self.num_deposits)[:, None]


def _pick_up(holding: Array, treasure: tuple[Array, Array]) -> tuple[Array, Array]:
    """Give one treasure to the first empty-handed collector that touches it."""
    near, kind = treasure
    able, index = near & (holding == _NONE) & (kind != _NONE), np.arange(len(holding))
    first = jnp.where(able, index, len(holding)).min(0)
    return jnp.where(index == first, kind, holding), first < len(holding)


def _least(gaps: Array, counts: Array, otherwise: Array | float) -> Array:
    """The least of the gaps that count, along the first axis; `otherwise` where none does."""
    least = jnp.where(counts, gaps, jnp.inf).min(0)
    return jnp.where(least == jnp.inf, otherwise, least)


def _nearest_first(features: Array, gaps: Array) -> Array:
    """Sort each agent's `[agent, body, feature]` by `[agent, body]`; ties keep their order."""
    if gaps.shape[1] > _MANY_BODIES:
        return jnp.take_along_axis(features, gaps.argsort(1)[..., None], axis=1)
    # For so few bodies, counting rivals is less work than a sort.
    index, rival, own = np.arange(gaps.shape[1]), gaps[:, :, None], gaps[:, None]
    rank = jnp.where(index[:, None] < index, rival <= own, rival < own).sum(1)
    order = jnp.where(rank[..., None] == index, index[:, None], 0).sum(1)
    return jnp.take_along_axis(features, order[..., None], axis=1)
