"""Battle-v0. The rules are in docs/environments/combat.md.

Each team's squares are kept in its own frame, in which it starts on the left. So the rules are
written once, for team 0, and team 1 plays by them in the `_swap`ped world.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

import jvec
from jvec.envs._sizes import check_size
from jvec.envs.combat._picture import draw
from jvec.extend import MAX_COUNT

_WAIT, _FORWARD, _BACK, _LEFT, _RIGHT, _TARGET = range(6)  # action _TARGET + j picks unit j
_OWN = 6  # columns of the observation that describe the observer
_BYTES_PER_PAIR = 150  # of units, at the peak of a step


class World(NamedTuple):
    """Every leaf is `[team, unit]`: the agents, then the script; knights, archers, then healers."""

    x: Array  # squares forward of the team's own edge
    y: Array  # squares from the edge on the team's right
    health: Array  # 0 is dead
    target: Array  # whom it struck or healed in the last step, or -1; only for rendering


class Battle(jvec.Env, kw_only=True):
    """Lead knights, archers and healers against an equal team that a script commands."""

    max_steps: int | None = 100
    num_knights: int = jvec.parameter(2, at_least=0, static=True)  # in each team
    num_archers: int = jvec.parameter(2, at_least=0, static=True)
    num_healers: int = jvec.parameter(1, at_least=0, static=True)
    size: int = jvec.parameter(10, at_least=4, at_most=1024)  # squares along a side
    knight_health: float = jvec.parameter(20.0, above=0)
    archer_health: float = jvec.parameter(10.0, above=0)
    healer_health: float = jvec.parameter(10.0, above=0)
    knight_damage: float = jvec.parameter(3.0, above=0)  # per step
    archer_damage: float = jvec.parameter(2.0, above=0)
    healing: float = jvec.parameter(2.0, above=0)
    # Squares; a diagonal counts as one.
    knight_range: int = jvec.parameter(1, at_least=1, at_most=MAX_COUNT)
    archer_range: int = jvec.parameter(3, at_least=1, at_most=MAX_COUNT)
    healer_range: int = jvec.parameter(2, at_least=1, at_most=MAX_COUNT)
    hesitation: float = jvec.parameter(0.1, at_least=0, at_most=1)  # chance a scripted unit waits
    injury_cost: float = jvec.parameter(0.25, at_least=0)  # for losing all of the team's health
    win_reward: float = jvec.parameter(1.0, at_least=0)

    def __post_init__(self) -> None:
        if self.num_knights == 0 and self.num_archers == 0:
            raise ValueError("Battle: num_knights and num_archers must not both be 0")
        check_size(self, lambda: _BYTES_PER_PAIR * self._num_units**2)

    @property
    def action_space(self) -> dict[str, jvec.Discrete]:
        return {
            name: jvec.Discrete(self._num_actions(name), units.stop - units.start)
            for name, units in self._groups.items()
        }

    @property
    def observation_space(self) -> dict[str, jvec.Box]:
        width = _OWN + 7 * self._num_units
        return {
            name: jvec.Box(-1, 1, (units.stop - units.start, width), dtype=float)
            for name, units in self._groups.items()
        }

    def reset(self, key: Array) -> World:
        shape = (2, self._num_units)
        limits = jnp.array([self.size // 4, self.size])[:, None, None]
        x, y = jvec.random.randint(key, (2, *shape), 0, limits)
        return World(x, y, jnp.broadcast_to(self._full_health, shape), jnp.full_like(x, -1))

    def step(
        self, key: Array, world: World, action: dict[str, Array]
    ) -> tuple[World, dict[str, Array], dict[str, Array]]:
        reply = self._script(key, self._view(_swap(world)))
        after = self._resolve(world, self._join(action), reply)

        suffered, dealt = (world.health - after.health).sum(1) / self._full_health.sum()
        wins = _has_won(after) & ~_has_won(world)
        reward = dealt - self.injury_cost * suffered + self.win_reward * wins
        terminated = (after.health[0] <= 0) | (after.health[1] <= 0).all()
        return after, self._split(jnp.full(self._num_units, reward)), self._split(terminated)

    def observe(self, world: World) -> dict[str, Array]:
        return self._split(self._view(world))

    def action_mask(self, world: World) -> dict[str, Array]:
        masks = self._split(self._legal(world))
        return {name: mask[:, : self._num_actions(name)] for name, mask in masks.items()}

    def global_state(self, world: World) -> Array:
        """The x, then the y, then the health of both teams, in the agents' frame. 0 if dead."""
        x, y = (self._board(p) / (self.size - 1) for p in (world.x, world.y))
        return jnp.where(world.health > 0, jnp.stack([x, y, self._gauge(world)]), 0).ravel()

    def info(self, world: World) -> dict[str, Array]:
        allies, enemies = (world.health > 0).sum(1, dtype=jnp.int32)
        return {
            "won": _has_won(world),
            "lost": _has_won(_swap(world)),
            "drawn": (allies == 0) & (enemies == 0),
            "allies": allies,
            "enemies": enemies,
        }

    def scripted_policy(self, key: Array, obs: dict[str, Array]) -> dict[str, Array]:
        """The opponent's own script: pick the weakest target, or else close on the nearest."""
        return self._split(self._script(key, self._join(obs)))

    def render(self, world: World) -> np.ndarray:
        size, kinds = int(self.size), np.repeat(range(3), self._counts)
        full = np.array([self.knight_health, self.archer_health, self.healer_health])[kinds]
        return draw(world, size, kinds, full)

    # The rules, for team 0. Arrays are [unit, ...], over all groups.

    def _resolve(self, world: World, ours: Array, theirs: Array) -> World:
        """Carry out both teams' actions at once."""
        both = zip(self._obey(world, ours), self._obey(_swap(world), theirs), strict=True)
        x, y, target, healing, damage = map(jnp.stack, both)
        healed = jnp.minimum(world.health + healing, self._full_health)
        return World(x, y, jnp.maximum(healed - damage[::-1], 0), target)

    def _obey(self, world: World, action: Array) -> tuple[Array, ...]:
        """New squares, targets, and the healing to each ally and damage to each enemy."""
        does = self._legal(world) & (action[:, None] == jnp.arange(_TARGET + self._num_units))
        x = world.x[0] + does[:, _FORWARD] - does[:, _BACK]
        y = world.y[0] + does[:, _LEFT] - does[:, _RIGHT]
        picks = does[:, _TARGET:]
        target = jnp.where(picks.any(1), action - _TARGET, -1).astype(world.target.dtype)
        power = self._by_kind(self.knight_damage, self.archer_damage, self.healing)
        effect, fighters = jnp.where(picks, power[:, None], 0), self._num_fighters
        return x, y, target, effect[fighters:].sum(0), effect[:fighters].sum(0)

    def _legal(self, world: World) -> Array:
        """`[unit, action]`. Healers' rows are padded with False."""
        x, y, alive, last = world.x[0], world.y[0], world.health[0] > 0, self.size - 1
        moves = [alive & room for room in (x < last, x > 0, y < last, y > 0)]
        return jnp.hstack([jnp.stack([jnp.ones_like(alive), *moves], -1), self._targets(world)])

    def _targets(self, world: World) -> Array:
        """`[unit, unit]`: the enemies that a fighter can strike; the allies a healer can heal."""
        dx, dy = self._offsets(world)
        reach = self._by_kind(self.knight_range, self.archer_range, self.healer_range)
        alive, heals = world.health > 0, self._heals
        near = (jnp.maximum(abs(dx), abs(dy)) <= reach[:, None]) & alive[:, None]
        wounded = (world.health[0] < self._full_health) & ~heals
        return alive[0][:, None] & jnp.where(heals[:, None], near[0] & wounded, near[1])

    def _offsets(self, world: World) -> tuple[Array, Array]:
        """`[team, unit, other]`: from each of our units to each unit of either team."""
        dx, dy = (self._board(p)[:, None] - p[0][:, None] for p in (world.x, world.y))
        return dx, dy

    def _view(self, world: World) -> Array:
        """`[unit, feature]`."""
        last, alive, gauge = self.size - 1, world.health > 0, self._gauge(world)
        kind = self._by_kind(0, 1, 2)
        own = [world.x[0] / last, world.y[0] / last, gauge[0], kind == 0, kind == 1, kind == 2]
        dx, dy = (jnp.where(alive[:, None], d / last, 0) for d in self._offsets(world))
        health = jnp.broadcast_to(gauge[:, None], dx.shape)
        blocks = [dx[0], dy[0], health[0], dx[1], dy[1], health[1], self._targets(world)]
        view = jnp.hstack([jnp.stack(own, -1), *blocks], dtype=gauge.dtype)
        return jnp.where(alive[0][:, None], view, 0)

    def _script(self, key: Array, view: Array) -> Array:
        """Legal actions, from the observations alone."""
        heals, blocks = self._heals, jnp.split(view[:, _OWN:], 7, axis=1)
        # Fighters attend to the enemies, and healers to their own fighters.
        dx, dy, health = (jnp.where(heals[:, None], blocks[i], blocks[3 + i]) for i in range(3))
        candidates, targets = (health > 0) & ~(heals[:, None] & heals), blocks[6] > 0
        weakest = jnp.where(targets, health, jnp.inf).argmin(1)

        # Back to whole squares, so that rounding cannot break a tie.
        dx, dy = (jnp.round(d * (self.size - 1)).astype(jnp.int32) for d in (dx, dy))
        nearest = jnp.where(candidates, abs(dx) + abs(dy), 2 * self.size).argmin(1)
        is_goal = candidates & (jnp.arange(self._num_units) == nearest[:, None])
        dx, dy = (jnp.where(is_goal, d, 0).sum(1) for d in (dx, dy))
        along, across = jnp.where(dx > 0, _FORWARD, _BACK), jnp.where(dy > 0, _LEFT, _RIGHT)
        move = jnp.where(abs(dx) >= abs(dy), along, across)
        move = jnp.where(jnp.maximum(abs(dx), abs(dy)) > 1, move, _WAIT)

        action = jnp.where(targets.any(1), _TARGET + weakest, move)
        hesitates = jvec.random.bernoulli(key, self.hesitation, self._num_units)
        return jnp.where(hesitates, _WAIT, action).astype(jnp.int32)

    def _board(self, coordinate: Array) -> Array:
        """Both teams' x or y in team 0's frame, which is the other's turned half round."""
        return jnp.stack([coordinate[0], self.size - 1 - coordinate[1]])

    def _gauge(self, world: World) -> Array:
        """Health as a share of the toughest unit's, so that kinds can be compared."""
        return jnp.minimum(world.health / self._full_health.max(), 1)

    # Kinds of unit, and the groups that they make.

    @property
    def _counts(self) -> tuple[int, int, int]:
        return self.num_knights, self.num_archers, self.num_healers

    @property
    def _num_units(self) -> int:
        return sum(self._counts)

    @property
    def _num_fighters(self) -> int:
        return self.num_knights + self.num_archers

    @property
    def _groups(self) -> dict[str, slice]:
        groups = {
            "knights": slice(0, self.num_knights),
            "archers": slice(self.num_knights, self._num_fighters),
            "healers": slice(self._num_fighters, self._num_units),
        }
        return {name: units for name, units in groups.items() if units.stop > units.start}

    @property
    def _heals(self) -> Array:
        return jnp.arange(self._num_units) >= self._num_fighters

    @property
    def _full_health(self) -> Array:
        health = self._by_kind(self.knight_health, self.archer_health, self.healer_health)
        return health.astype(float)

    def _by_kind(self, knight: float, archer: float, healer: float) -> Array:
        is_knight = jnp.arange(self._num_units) < self.num_knights
        return jnp.where(is_knight, knight, jnp.where(self._heals, healer, archer))

    def _num_actions(self, group: str) -> int:
        return _TARGET + (self._num_fighters if group == "healers" else self._num_units)

    def _split(self, values: Array) -> dict[str, Array]:
        return {name: values[units] for name, units in self._groups.items()}

    def _join(self, groups: dict[str, Array]) -> Array:
        return jnp.concatenate([groups[name] for name in self._groups])


def _swap(world: World) -> World:
    return World(*(leaf[::-1] for leaf in world))


def _has_won(world: World) -> Array:
    return (world.health[0] > 0).any() & (world.health[1] <= 0).all()
