"""RWARE/...: the robot warehouse."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

import jvec
from jvec.envs import _canvas
from jvec.envs._canvas import Canvas
from jvec.extend import worth_running

NOOP, FORWARD, LEFT, RIGHT, TOGGLE_LOAD = range(5)
_DX, _DY = np.array([(0, -1), (0, 1), (-1, 0), (1, 0)], np.int32).T  # up, down, left, right


class World(NamedTuple):
    x: Array  # [robot]
    y: Array
    direction: Array
    is_carrying: Array
    shelves: Array  # int32 [y], with bit x set; a carried shelf is in its robot's cell
    requests: Array  # likewise: the shelves that are wanted


class Warehouse(jvec.Env, kw_only=True):
    """Carry the requested shelves to the goals, and put them back to be free for the next."""

    render_fps = 10

    max_steps: int | None = 500
    shelf_rows: int = jvec.parameter(1, at_least=1, at_most=8, static=True)
    shelf_columns: int = jvec.parameter(3, at_least=3, at_most=9, static=True)  # odd
    column_height: int = jvec.parameter(8, at_least=1, at_most=16, static=True)
    n_agents: int = jvec.parameter(2, at_least=1, at_most=32, static=True)
    request_queue_size: int = jvec.parameter(2, at_least=0, at_most=64, static=True)
    sensor_range: int = jvec.parameter(1, at_least=1, at_most=5, static=True)
    global_reward: bool = jvec.parameter(False, static=True)  # pay every robot for each delivery

    def __post_init__(self) -> None:
        sizes = self.shelf_rows, self.shelf_columns, self.column_height, self.request_queue_size
        if not all(isinstance(size, int) and 0 < size <= 64 for size in sizes):
            return  # refused by its bounds
        if self.shelf_columns % 2 == 0:
            raise ValueError(f"Warehouse: shelf_columns must be odd, got {self.shelf_columns}")
        if self.shelf_columns > 1 and self.request_queue_size >= (shelves := self._racks.sum()):
            raise ValueError(f"Warehouse: request_queue_size must be under its {shelves} shelves")

    @property
    def action_space(self) -> jvec.Discrete:
        return jvec.Discrete(5, self.n_agents)

    @property
    def observation_space(self) -> jvec.Box:
        height, width = self._racks.shape
        high = [width - 1, height - 1] + [1] * (6 + 7 * (2 * self.sensor_range + 1) ** 2)
        return jvec.Box(0, high, (self.n_agents, len(high)))

    def reset(self, key: Array) -> World:
        cells_key, direction_key, requests_key = jvec.random.split(key, 3)
        racks, count = self._racks, self.n_agents
        y, x = divmod(jvec.random.distinct(cells_key, count, racks.size), racks.shape[1])
        wanted = jvec.random.distinct(requests_key, self.request_queue_size, int(racks.sum()))
        rows, columns = jnp.asarray(np.nonzero(racks), jnp.int32)[:, wanted]
        direction = jvec.random.randint(direction_key, count, 0, 4)
        requests = self._marks(columns, rows, True)
        return World(x, y, direction, jnp.zeros(count, bool), jnp.asarray(_words(racks)), requests)

    def step(self, key: Array, world: World, action: Array) -> tuple[World, Array, bool]:
        x, y = self._move(world, action == FORWARD)
        is_requested = _holds(world.requests, world.x, world.y)

        def carried_on(words: Array, carries: Array) -> Array:
            return words & ~self._marks(world.x, world.y, carries) | self._marks(x, y, carries)

        lifts = _holds(world.shelves, world.x, world.y) & ~world.is_carrying
        lowers = _holds(_words(self._racks), x, y) & world.is_carrying
        turned = world.direction ^ 2 ^ ((world.direction >> 1) ^ (action == RIGHT))
        after = World(
            x=x,
            y=y,
            direction=jnp.where((action == LEFT) | (action == RIGHT), turned, world.direction),
            is_carrying=world.is_carrying ^ ((action == TOGGLE_LOAD) & (lifts | lowers)),
            shelves=carried_on(world.shelves, world.is_carrying),
            requests=carried_on(world.requests, world.is_carrying & is_requested),
        )
        is_due = after.requests[-1] >> self._goals[0] & 3 != 0
        nothing = after.requests, jnp.zeros(self.n_agents, jnp.int32)
        requests, paid = jax.lax.cond(
            worth_running(is_due), lambda: self._deliver(key, after), lambda: nothing
        )
        reward = jnp.broadcast_to(paid.sum(), paid.shape) if self.global_reward else paid
        return after._replace(requests=requests), reward, False

    def observe(self, world: World) -> Array:
        """The robot's own 8 features, and then 7 for each cell in range, in reading order."""
        reach, height = self.sensor_range, len(world.shelves)
        offsets = np.arange(-reach, reach + 1, dtype=np.int32)
        x, y = world.x[:, None, None] + offsets, (world.y[:, None] + offsets)[..., None]

        def around(words: Array) -> Array:
            rows = jnp.where((y >= 0) & (y < height), words[y.clip(0, height - 1)], 0)
            return (x >= 0) & (rows >> x.clip(0, 31) & 1 == 1)

        cells, seen = 64 * y + x, jnp.int32(0)  # 0 for no robot, or 4 + its direction
        for place, direction in zip(64 * world.y + world.x, world.direction, strict=True):
            seen = jnp.where(cells == place, 4 + direction, seen)
        facing = [seen & 3 == direction for direction in range(4)]  # up, where there is none
        sensors = jnp.stack([seen > 0, *facing, around(world.shelves), around(world.requests)], -1)
        own = [world.x, world.y, world.is_carrying, *(world.direction == d for d in range(4))]
        own.append(~_holds(_words(self._racks), world.x, world.y))
        parts = jnp.stack(own, -1), sensors.reshape(self.n_agents, -1)
        return jnp.concatenate([part.astype(jnp.float32) for part in parts], -1)

    def render(self, world: World) -> np.ndarray:
        height, width = self._racks.shape
        canvas = Canvas((-0.5, width - 0.5), (height - 0.5, -0.5))
        y, x = np.indices((height, width))
        for flags, colour, half in [
            (self._racks, _canvas.MIST, 0.5),
            ((y == height - 1) & np.isin(x, self._goals), _canvas.INK, 0.48),
            (_holds(world.shelves, x, y, np), _canvas.GREY, 0.42),
            (_holds(world.requests, x, y, np), _canvas.GREEN, 0.42),
        ]:
            for centre in np.argwhere(flags.T):
                canvas.box(centre - half, centre + half, colour)
        for centre, direction, is_carrying in zip(
            np.transpose(world[:2]), *world[2:4], strict=True
        ):
            canvas.disc(centre, 0.33, _canvas.RED if is_carrying else _canvas.ORANGE)
            nose = np.add(centre, (0.33 * _DX[direction], 0.33 * _DY[direction]))
            canvas.line([centre, nose], _canvas.INK, 2)
        return canvas.pixels()

    @property
    def _racks(self) -> np.ndarray:
        """`[y, x]`: where a shelf may be put down. The rest is highway."""
        period = self.column_height + 1
        y, x = np.indices((period * self.shelf_rows + 2, 3 * self.shelf_columns + 1))
        is_queue = (y >= len(y) - period - 1) & np.isin(x, self._goals)
        return (x % 3 > 0) & (y % period > 0) & (y < len(y) - 1) & ~is_queue

    @property
    def _goals(self) -> tuple[int, int]:
        """Columns of the bottom row."""
        middle = (3 * self.shelf_columns + 1) // 2
        return middle - 1, middle

    def _marks(self, x: Array, y: Array, where: Any) -> Array:
        """Words with the bits of these different cells set."""
        is_row = np.arange(len(self._racks))[:, None] == y
        return jnp.where(is_row & where, 1 << x, 0).sum(-1, dtype=jnp.int32)

    def _move(self, world: World, goes: Array) -> tuple[Array, Array]:
        """Rings of three or more robots move, and so does the longest queue into a free cell."""
        (height, width), count = self._racks.shape, self.n_agents
        x = (world.x + goes * jnp.asarray(_DX)[world.direction]).clip(0, width - 1)
        y = (world.y + goes * jnp.asarray(_DY)[world.direction]).clip(0, height - 1)
        start = 64 * world.y + world.x
        meets_carrier = (((64 * y + x)[:, None] == start) & world.is_carrying).any(1)
        is_blocked = world.is_carrying & _holds(world.shelves, x, y) & ~meets_carrier
        target = jnp.where(is_blocked, start, 64 * y + x)
        follows = target[:, None] == start  # [robot, robot ahead]; one that stays follows itself

        # Robots queued behind each. In a ring that is endless, so a ring wins every contest.
        def deepen(_: Any, queue: Array) -> Array:
            return jnp.where(follows, queue[:, None] + 1, 0).max(0)

        claim = count * jax.lax.fori_loop(0, count, deepen, 0 * start) - np.arange(
            count, dtype=np.int32
        )
        loses = ((target[:, None] == target) & (claim[:, None] < claim)).any(1)
        stays = loses | (follows & follows.T).any(1)
        stays = jax.lax.fori_loop(1, count, lambda _, held: held | (follows & held).any(1), stays)
        return jnp.where(stays, world.x, x), jnp.where(stays, world.y, y)

    def _deliver(self, key: Array, world: World) -> tuple[Array, Array]:
        """The next requests, and each robot's deliveries. The goals take turns, left first."""
        height, width = self._racks.shape
        requests, paid = world.requests, jnp.zeros(self.n_agents, jnp.int32)
        for goal, own_key in zip(self._goals, jvec.random.split(key), strict=True):
            delivers = requests[-1] >> goal & 1 == 1
            others = (world.shelves & ~requests)[:, None] >> np.arange(width, dtype=np.int32) & 1
            y, x = divmod(jvec.random.among(own_key, others.ravel()), width)
            requests ^= self._marks(
                jnp.append(x, np.int32(goal)), jnp.append(y, height - 1), delivers
            )
            paid += delivers & (world.x == goal) & (world.y == height - 1)
        return requests, paid


def _words(flags: np.ndarray) -> np.ndarray:
    return (flags << np.arange(flags.shape[1])).sum(1).astype(np.int32)


def _holds(words: Any, x: Any, y: Any, xp: Any = jnp) -> Any:
    return xp.asarray(words)[y] >> x & 1 == 1
