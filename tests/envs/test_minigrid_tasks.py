"""The gridworlds that have MiniGrid's full mechanics, against minigrid."""

import collections

import gymnasium
import jax
import minigrid
import numpy as np
import pytest
from scipy import ndimage, stats

import jvec
from jvec.envs.gridworld import _cells, _objects
from jvec.envs.gridworld._aliases import MINIGRID

from helpers import index
from minigrid_solver import plan

WORLDS, STARTS = 16, 1024
TASKS = [
    "BlockedUnlockPickup-v0",
    "DistShift2-v0",
    "KeyCorridorS4R3-v0",
    "LavaCrossingS9N3-v0",
    "LavaGapS7-v0",
    "MemoryS13Random-v0",
    "MultiRoom-N6-v0",
    "ObstructedMaze-1Dl-v0",
    "ObstructedMaze-2Q-v1",
    "RedBlueDoors-6x6-v0",
    "SimpleCrossingS11N5-v0",
    "Unlock-v0",
    "UnlockPickup-v0",
]


def make_reference(task, seed=0):
    reference = gymnasium.make(f"MiniGrid-{task}").unwrapped
    reference.reset(seed=seed)
    return reference


def code(thing):
    if thing is None:
        return _cells.EMPTY
    return (
        _cells.boxed_key(thing.contains.encode()[1])
        if thing.contains
        else _cells.code(*thing.encode())
    )


def read(reference, like):
    """The reference's start as a world. `like` has the shapes."""
    cells = {
        (x, y): reference.grid.get(x, y)
        for y in range(reference.height)
        for x in range(reference.width)
    }

    def words(kind):
        rows = np.zeros(reference.height, np.int32)
        for (x, y), thing in cells.items():
            rows[y] |= (thing is not None and thing.type == kind) << x
        return rows

    firsts = [getattr(reference, name, None) for name in ("obj", "door", "red_door")]
    order = [cell for cell, x in cells.items() if x and x.type not in ("wall", "lava")]
    order.sort(key=lambda c: (cells[c] not in firsts and cells[c].type != "goal", c))
    padding = [(_objects.GONE, _cells.EMPTY)] * (len(like.places[0]) - len(order))
    places, things = np.array([(_objects.place(*c), code(cells[c])) for c in order] + padding).T
    pose = *reference.agent_pos, reference.agent_dir, 0
    lava = None if like.lava is None else words("lava")
    return _objects.World(*pose, words("wall"), lava, places, things)


def start_from(env, references):
    state = jvec.reset(env, 0, STARTS)
    worlds = jax.tree.map(
        lambda *xs: np.array(xs, np.int32), *(read(x, state.world) for x in references)
    )
    return index(state, np.s_[: len(references)]).replace(world=worlds)


def grids(env, worlds):
    """`[world, x, y]`."""
    worlds = index(worlds, ...)
    cells = np.indices(env.shape, np.int32)
    return np.array([env._cells(index(worlds, i), *cells, np) for i in range(len(worlds.x))])


def assert_same_step(step, i, result):
    obs, reward, terminated, truncated, _ = result
    assert (step.next_obs["image"][i] == obs["image"]).all()
    assert (step.next_obs["direction"][i], step.terminated[i]) == (obs["direction"], terminated)
    assert step.truncated[i] == (truncated and not terminated)
    assert abs(step.reward[i] - reward) < 1e-6


@pytest.mark.parametrize("task", TASKS)
def test_episodes(task):
    """Half of the worlds are solved, and in the others random actions interrupt the solver."""
    env, random = jvec.make(f"MiniGrid-{task}", max_steps=1500), np.random.default_rng(0)
    going = {i: make_reference(task, i) for i in range(WORLDS)}
    state, plans, returns = start_from(env, list(going.values())), [[] for _ in going], {}
    for t in range(1500):
        actions, results = np.zeros(WORLDS, np.int32), {}
        for i, reference in going.items():
            reference.max_steps = 1500
            if i % 2 and t < 150 and random.random() < i / WORLDS:
                plans[i] = [random.integers(7)]
            plans[i] = plans[i] or plan(reference, random)
            actions[i] = plans[i].pop(0)
            results[i] = reference.step(actions[i])
        state, step = jvec.step(env, state, actions, auto_reset=False)
        step = index(step, ...)
        for i, result in results.items():
            assert_same_step(step, i, result)
            if step.done[i] or (i % 2 and t == 200):
                returns[i] = result[1]
                del going[i]
        if not going:
            break
    assert all(returns[i] > 0 for i in range(0, WORLDS, 2))


def features(cells, x, y, direction):
    """What is where, how many there are of each kind, and what the agent is beside."""
    kinds = collections.Counter((cells & 255).ravel().tolist())
    yield from (("count", *pair) for pair in kinds.items())
    yield from [("x", x), ("y", y), ("direction", direction)]
    yield "ahead", cells[x + _cells.heading(direction)[0], y + _cells.heading(direction)[1]] & 255
    yield "colours", len(set(cells[cells & 255 > 2] >> 8 & 255))
    for at in np.argwhere(cells != _cells.EMPTY).tolist():
        cell = int(cells[tuple(at)])
        yield "cell", *at, cell & 0xFF00FF
        if cell != _cells.WALL:
            yield "thing", cell


def can_be_solved(cells, x, y):
    """Every thing can be reached, if the agent opens each door whose key it has come to."""
    kinds, keys = cells & 255, set()
    is_key = (kinds == _cells.KEY_KIND) | (cells >> 24 > 0)
    colours = np.where(cells >> 24, (cells >> 24) - 1, cells >> 8 & 255)
    for _ in range(8):
        is_shut = (cells >> 16 == _cells.LOCKED) & ~np.isin(colours, list(keys))
        regions = ndimage.label(~np.isin(cells, [_cells.WALL, _cells.LAVA]) & ~is_shut)[0]
        reached = regions == regions[x, y]
        if reached[~np.isin(cells, [_cells.WALL, _cells.LAVA, _cells.EMPTY])].all():
            return True
        keys |= set(colours[reached & is_key])
    return False


@pytest.mark.parametrize("task", [*TASKS, "Dynamic-Obstacles-Random-6x6-v0"])
def test_levels_are_drawn_alike_and_can_be_solved(task):
    env, reference = jvec.make(f"MiniGrid-{task}", max_steps=1500), make_reference(task)
    ours, theirs, draws = collections.Counter(), collections.Counter(), 400
    worlds = index(jvec.reset(env, 0, STARTS).world, ...)
    for cells, *pose in zip(grids(env, worlds), *(x.tolist() for x in worlds[:3]), strict=True):
        ours.update(set(features(cells, *pose)))
        assert can_be_solved(cells, *pose[:2])
    for _ in range(draws):
        reference.agent_pos = (-1, -1)
        reference._gen_grid(reference.width, reference.height)  # `reset` without its slow view
        cells = np.reshape(list(map(code, reference.grid.grid)), env.shape[::-1]).T
        theirs.update(set(features(cells, *map(int, reference.agent_pos), reference.agent_dir)))
    names = list(ours | theirs)
    a, b = np.array([(ours[name], theirs[name]) for name in names]).T
    split = stats.hypergeom(STARTS + draws, a + b, draws)
    chances = 2 * np.minimum(split.cdf(b), split.sf(b - 1))
    assert chances.min() > 1e-3 / len(names), names[chances.argmin()]


def test_moving_obstacles():
    """The reference's balls go where ours did, once that is found to be a move open to them."""
    task, random = "Dynamic-Obstacles-Random-6x6-v0", np.random.default_rng(0)
    env, going = jvec.make(f"MiniGrid-{task}"), {i: make_reference(task, i) for i in range(64)}
    state, ranks, endings = start_from(env, list(going.values())), [], set()
    for reference in going.values():
        reference.obstacles.sort(key=lambda ball: tuple(ball.cur_pos))

    def steer(reference, places):
        def place_obj(ball, top, size, max_tries):
            y, x = divmod(next(places), 256)
            cells = [(top[0] + i, top[1] + j) for i, j in np.ndindex(size)]
            free = [
                c for c in cells if not reference.grid.get(*c) and c != tuple(reference.agent_pos)
            ]
            ranks.append((free.index((x, y)) + random.random()) / len(free) if free else 0.5)
            if not free:
                raise RecursionError
            reference.put_obj(ball, x, y)

        reference.place_obj = place_obj

    while going:
        actions = random.choice(3, 64, p=[0.4, 0.4, 0.2])
        state, step = jvec.step(env, state, actions, auto_reset=False)
        step, places = index((step, state.world.places), ...)
        for i, reference in list(going.items()):
            steer(reference, iter(places[i, 1:].tolist()))
            count = len(ranks)
            assert_same_step(step, i, reference.step(actions[i]))
            assert len(ranks) == count + 3  # the reference hides what place_obj raises
            if step.done[i]:
                endings.add(np.sign(step.reward[i]))
                del going[i]
    assert endings >= {-1, 1}
    assert stats.kstest(ranks, "uniform").pvalue > 1e-3


def test_every_id_of_minigrids_makes_its_task():
    assert minigrid.__version__.startswith("3.3")
    for id in MINIGRID:
        env, reference = jvec.make(id), gymnasium.make(id).unwrapped
        assert (env.shape, env.max_steps) == (
            (reference.width, reference.height),
            reference.max_steps,
        )
        assert (env.see_through_walls, env.action_space.n) == (
            reference.see_through_walls,
            reference.action_space.n,
        )
        for name in (
            "key_in_box",
            "blocked",
            "num_crossings",
            "n_obstacles",
            "random_length",
            "strip2_row",
            "agent_start_pos",
        ):
            assert not hasattr(env, name) or getattr(env, name) == getattr(reference, name), id
    with pytest.raises(ValueError, match="Did you mean 'MiniGrid-ObstructedMaze-Full-v1'"):
        jvec.make("MiniGrid-ObstructedMaze-Full-v0")


def test_mazes_can_be_solved():
    env = jvec.make("MiniGrid/Maze-v0", max_density=0.8)
    for worlds in (env.held_out(), jvec.reset(env, 0, STARTS).world):
        cells, worlds = grids(env, worlds), index(worlds, ...)
        assert all(map(can_be_solved, cells, worlds.x, worlds.y))
        assert (cells[np.arange(len(cells)), worlds.x, worlds.y] == _cells.EMPTY).all()
        assert ((cells == _cells.GOAL).sum((1, 2)) == 1).all()
    density = (cells[:, 1:-1, 1:-1] == _cells.WALL).mean((1, 2))
    assert np.quantile(density, [0.25, 0.75]) == pytest.approx([0.2, 0.6], abs=0.05)
    with pytest.raises(ValueError, match="13 rows of 13"):
        env.world_from(">.G")
