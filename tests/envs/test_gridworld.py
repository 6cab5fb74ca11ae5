"""The gridworlds against minigrid. A batch of worlds is an integer table, one row a world."""

import collections
import functools
import itertools

import gymnasium
import jax
import minigrid.envs
import numpy as np
import pytest
from minigrid.core.grid import Grid
from minigrid.core.world_object import Door, Goal, Key, Wall
from scipy import ndimage, stats

import jvec
from jvec.envs.gridworld import door_key, empty, four_rooms
from jvec.envs.gridworld._sight import sight

from helpers import assert_same, constant, index, play

LEFT, RIGHT, FORWARD, PICKUP, DROP, TOGGLE, DONE = range(7)
OPEN, CLOSED, LOCKED = range(3)
WORLDS = {"Empty": empty.World, "FourRooms": four_rooms.World, "DoorKey": door_key.World}


def make(name, **options):
    return jvec.make(f"MiniGrid/{name}-v0", **options)


def make_reference(name, **options):
    if name == "FourRooms":  # it has no size option, but lays out whatever grid it is given
        size = options.pop("size", 19)
        reference = minigrid.envs.FourRoomsEnv(**{"max_steps": 100 * size // 19, **options})
        reference.width = reference.height = size
    elif name == "Empty":
        see_through_walls = options.pop("see_through_walls", True)
        reference = minigrid.envs.EmptyEnv(**{"agent_start_pos": None, **options})
        reference.see_through_walls = see_through_walls
    else:
        reference = minigrid.envs.DoorKeyEnv(**options)
    reference.reset(seed=0)
    return reference


def read(name, reference):
    """The reference's state, as a row."""
    grid, size = reference.grid, reference.width

    def find(kind):
        cell = next(i for i, thing in enumerate(grid.grid) if isinstance(thing, kind))
        return cell % size, cell // size

    row = (*reference.agent_pos, reference.agent_dir, reference.step_count)
    if name == "DoorKey":
        key = reference.agent_pos if reference.carrying else find(Key)
        return (*row, *key, *find(Door), grid.get(*find(Door)).encode()[2])
    if name == "FourRooms":
        ys = [y for y in range(size) if not isinstance(grid.get(size // 2, y), Wall)]
        xs = [x for x in range(size) if not isinstance(grid.get(x, size // 2), Wall)]
        return (*row, *find(Goal), *ys, *xs)
    return row


def write(name, reference, row):
    world, size = WORLDS[name](*map(int, row)), reference.width
    reference.agent_pos, reference.agent_dir = (world.x, world.y), world.direction
    reference.step_count, reference.carrying = world.steps, None
    grid = reference.grid = Grid(size, size)
    grid.wall_rect(0, 0, size, size)
    if name == "FourRooms":
        middle = size // 2
        grid.vert_wall(middle, 0)
        grid.horz_wall(0, middle)
        for y, x in [(world.north_y, world.west_x), (world.south_y, world.east_x)]:
            grid.set(middle, y, None)
            grid.set(x, middle, None)
        grid.set(world.goal_x, world.goal_y, Goal())
        return
    grid.set(size - 2, size - 2, Goal())
    if name == "DoorKey":
        grid.vert_wall(world.door_x, 0)
        door = Door("yellow", world.door_state == OPEN, world.door_state == LOCKED)
        grid.set(world.door_x, world.door_y, door)
        if (world.key_x, world.key_y) == (world.x, world.y):
            reference.carrying = Key("yellow")
        else:
            grid.set(world.key_x, world.key_y, Key("yellow"))


def as_world(name, rows):
    return WORLDS[name](*np.asarray(rows, np.int32).T)


def as_rows(world):
    return np.stack(world, -1)


def as_obs(observations):
    return {
        "direction": np.array([obs["direction"] for obs in observations], np.int32),
        "image": np.array([obs["image"] for obs in observations]),
    }


@jax.jit
def draw(env, keys):
    return jax.vmap(env.reset)(keys)


def draw_starts(env, count):
    return as_rows(draw(env, jax.random.split(jax.random.key(0), count)))


def every_state(name, size, layouts=None):
    """Every state in which an episode can go on, and some that none reaches, at `steps` 0."""
    inside, middle = range(1, size - 1), size // 2
    cells, corner = set(itertools.product(inside, inside)), (size - 2, size - 2)
    tables = []

    def add(places, *rest):
        tables.append(np.array([(*at, way, 0, *rest) for at in places for way in range(4)]))

    if name == "Empty":
        add(cells - {corner})
    elif name == "DoorKey":
        for door in itertools.product(range(2, size - 2), range(1, size - 2)):
            floor = {(x, y) for x, y in cells if x != door[0]} - {corner}
            for key, state in itertools.product(floor, (OPEN, CLOSED, LOCKED)):
                add(floor | {door} if state == OPEN else floor, *key, *door, state)
            add([door], *door, *door, OPEN)  # carrying the key through the doorway
    else:
        rooms = {cell for cell in cells if middle not in cell}
        for north, south, west, east in every_gaps(size) if layouts is None else layouts[:, 2:]:
            floor = rooms | {(middle, north), (middle, south), (west, middle), (east, middle)}
            for goal in floor if layouts is None else floor & set(map(tuple, layouts[:, :2])):
                add(floor - {goal}, *goal, north, south, west, east)
    return np.concatenate(tables)


def every_gaps(size):
    near, far = range(1, size // 2), range(size // 2 + 1, size - 1)
    return list(itertools.product(near, far, near, far))


def is_start(name, rows):
    if name != "DoorKey":
        return np.ones(len(rows), bool)
    world = as_world(name, rows)
    carrying = (world.key_x == world.x) & (world.key_y == world.y)
    on_the_left = (world.x < world.door_x) & (world.key_x < world.door_x)
    return on_the_left & ~carrying & (world.door_state == LOCKED)


def number(rows):
    """One integer for each row, whatever its `steps`."""
    rows = np.delete(rows, 3, -1)
    return np.ravel_multi_index(tuple(np.moveaxis(rows, -1, 0)), (32,) * rows.shape[-1])


class Solution:
    """Shortest routes to the goal under the environment's own `step`, from a closed set."""

    def __init__(self, name, env, rows):
        self.rows = rows[np.argsort(number(rows))]
        self.numbers = number(self.rows)
        step = jax.jit(jax.vmap(functools.partial(env.step, None), (0, None)))
        successors = []
        for action in range(7):
            world, _, arrived = step(as_world(name, self.rows), action)
            successor = np.full(len(rows), len(rows))  # one past the end stands for the goal
            successor[~np.asarray(arrived)] = self.find(as_rows(world)[~np.asarray(arrived)])
            successors.append(successor)
        self.successors = np.array(successors)
        self.steps = np.append(np.full(len(rows), np.inf), 0)
        while not np.array_equal(self.steps[:-1], steps := 1 + self.steps[successors].min(0)):
            self.steps[:-1] = steps

    def find(self, rows):
        found = np.searchsorted(self.numbers, number(rows))
        assert np.array_equal(self.numbers[found], number(rows))
        return found

    def best_action(self, row):
        return self.steps[self.successors[:, self.find(np.array([row]))[0]]].argmin()


@functools.cache
def solve(name, size):
    return Solution(name, make(name, size=size), every_state(name, size))


def facing(reference):
    thing = reference.grid.get(*reference.front_pos)
    if isinstance(thing, Door):
        return ("open", "closed", "locked")[thing.encode()[2]]
    return thing.type if thing else "floor"


def assert_steps_agree(name, options, rows):
    """Try each action in each state. Count the cases by (what is ahead, carrying, action)."""
    env, reference = make(name, **options), make_reference(name, **options)
    rows, actions = np.repeat(rows, 7, 0), np.tile(np.arange(7), len(rows))
    rows[:, 3] = np.random.default_rng(0).integers(reference.max_steps, size=len(rows))
    cases, results = collections.Counter(), []
    for row, action in zip(rows, actions, strict=True):
        write(name, reference, row)
        cases[facing(reference), reference.carrying is not None, action] += 1
        obs, reward, terminated, _, _ = reference.step(action)
        results.append((read(name, reference), obs, reward, terminated))
    after, observations, rewards, flags = zip(*results, strict=True)

    def step(world, action):
        world, reward, terminated = env.step(None, world, action)
        return world, env.observe(world), reward, terminated

    got = jax.jit(jax.vmap(step))(as_world(name, rows), actions)
    expected = as_world(name, after), as_obs(observations), np.float32(rewards), np.array(flags)
    assert_same(got, expected, 1e-6)
    return cases


def test_door_key_agrees_in_every_state_of_the_smallest_size():
    cases = assert_steps_agree("DoorKey", {"size": 5}, every_state("DoorKey", 5))
    things = ["floor", "wall", "goal", "open", "closed", "locked"]
    assert set(cases) == {
        *itertools.product(things, (False, True), range(7)),
        *itertools.product(["key"], [False], range(7)),
    }


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("Empty", {}),
        ("Empty", {"size": 4, "agent_view_size": 3}),
        ("Empty", {"size": 6, "see_through_walls": False, "max_steps": 9}),
        ("DoorKey", {}),
        ("DoorKey", {"size": 7, "agent_view_size": 9}),
        ("DoorKey", {"size": 6, "agent_view_size": 5, "see_through_walls": True}),
        ("FourRooms", {"size": 7}),
    ],
    ids=str,
)
def test_steps_agree(name, options):
    rows = every_state(name, options.get("size", 8))
    rows = np.random.default_rng(0).permutation(rows)[:200]
    cases = assert_steps_agree(name, options, rows)
    assert all(cases[thing, False, FORWARD] for thing in ("floor", "wall", "goal"))


def test_four_rooms_agrees_at_full_size():
    rows = draw_starts(make("FourRooms"), 100_000)
    world = as_world("FourRooms", rows)
    by_goal = abs(world.x - world.goal_x) + abs(world.y - world.goal_y) == 1
    in_gap, goal_in_gap = (world.x == 9) | (world.y == 9), (world.goal_x == 9) | (world.goal_y == 9)
    chosen = [rows[:100], *(rows[mask][:40] for mask in (by_goal, in_gap, by_goal & goal_in_gap))]
    cases = assert_steps_agree("FourRooms", {}, np.concatenate(chosen))
    assert all(cases[thing, False, FORWARD] > 5 for thing in ("floor", "wall", "goal"))


@pytest.mark.parametrize(
    ("name", "options"), [("FourRooms", {}), ("DoorKey", {}), ("DoorKey", {"size": 16})], ids=str
)
def test_first_views_of_the_references_own_layouts_agree(name, options):
    reference = make_reference(name, **options)
    observations, rows = zip(
        *((reference.reset()[0], read(name, reference)) for _ in range(500)), strict=True
    )
    got = jax.jit(jax.vmap(make(name, **options).observe))(as_world(name, rows))
    assert_same(got, as_obs(observations))


@pytest.mark.parametrize("span", [3, 7, 9, 31])
def test_sight_agrees_among_scattered_walls(span):
    """Both versions: the compiled one for observations, and NumPy's for pictures."""
    densities = np.linspace(0, 0.6, 100)[:, None, None]
    mazes = np.random.default_rng(span).random((100, span, span)) < densities
    mazes[:, span // 2, -1] = False
    expected = []
    for walls in mazes:
        grid = Grid(span, span)
        grid.grid = [Wall() if wall else None for wall in walls.T.ravel()]
        expected.append(grid.process_vis((span // 2, span - 1)))
    across = np.arange(span, dtype=np.int32)[:, None]
    clear = (~mazes << across).sum(1, dtype=np.int32)
    for masks in (jax.jit(jax.vmap(sight))(clear), list(map(sight, clear))):
        np.testing.assert_array_equal(np.asarray(masks)[:, None] >> across & 1, expected)


@pytest.mark.parametrize(("name", "size"), [("Empty", 8), ("DoorKey", 8), ("FourRooms", 7)])
def test_whole_episodes_agree(name, size):
    """Only the start is copied. Mostly the best action is taken, and otherwise any."""
    episodes, limit = 40, {"Empty": 14, "DoorKey": 50, "FourRooms": 12}[name]
    env = make(name, size=size, max_steps=limit)
    reference = make_reference(name, size=size, max_steps=limit)
    rng, starts, records, events = np.random.default_rng(0), [], [], set()
    actions = np.full((episodes, limit), DONE, np.int32)
    for script in actions:
        reference.reset()
        starts.append(read(name, reference))
        records.append([])
        for t in range(limit):
            best = solve(name, size).best_action(read(name, reference))
            script[t] = rng.integers(7) if rng.random() < 0.5 else best
            events.add((facing(reference), reference.carrying is not None, script[t]))
            obs, reward, terminated, truncated, _ = reference.step(script[t])
            records[-1].append((obs, reward, terminated, truncated and not terminated))
            if terminated:
                break

    def act(state, action):
        return jvec.step(env, state, action)

    state = jvec.reset(env, 0, episodes).replace(world=as_world(name, starts))
    traj = jax.device_get(jax.lax.scan(act, state, actions.T)[1])
    for episode, record in enumerate(records):
        observations, rewards, terminated, truncated = zip(*record, strict=True)
        got = traj.next_obs, traj.reward, traj.terminated, traj.truncated
        assert_same(
            index(got, (slice(len(record)), episode)),
            (as_obs(observations), np.float32(rewards), np.array(terminated), np.array(truncated)),
            1e-6,
        )
    assert {record[-1][2:] for record in records} == {(True, False), (False, True)}
    if name == "DoorKey":
        assert {("floor", True, DROP), ("open", True, TOGGLE), ("closed", True, TOGGLE)} <= events


@pytest.mark.parametrize(
    ("name", "size"),
    [
        ("Empty", 4),
        ("Empty", 8),
        ("DoorKey", 5),
        ("DoorKey", 8),
        ("FourRooms", 5),
        ("FourRooms", 7),
    ],
)
def test_reset_draws_every_layout_and_each_is_solvable_in_time(name, size):
    env, solution = make(name, size=size), solve(name, size)
    starts = solution.rows[is_start(name, solution.rows)]
    drawn = draw_starts(env, 40 * len(starts))
    assert not drawn[:, 3].any()
    np.testing.assert_array_equal(np.unique(number(drawn)), number(starts))
    assert solution.steps[solution.find(starts)].max() <= env.max_steps
    if (name, size) == ("DoorKey", 8):
        assert len(starts) == 20_400


def test_all_walls_of_full_size_four_rooms_leave_the_floor_connected():
    gaps = np.array(every_gaps(19)).T[..., None, None]
    walls = make("FourRooms")._is_wall(four_rooms.World(*[0] * 6, *gaps), *np.indices((19, 19)))
    assert len(walls) == 4096
    assert {ndimage.label(~wall)[1] for wall in walls} == {1}


def test_full_size_four_rooms_is_solvable_in_time_with_the_gaps_furthest_out():
    env = make("FourRooms")
    layouts = np.array([(1, 1, 1, 17, 1, 17), (8, 8, 1, 10, 8, 17), (17, 1, 8, 17, 1, 10)])
    steps = Solution("FourRooms", env, every_state("FourRooms", 19, layouts)).steps
    assert 32 < steps.max() <= env.max_steps


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("Empty", {}),
        ("Empty", {"agent_start_pos": (1, 1)}),
        ("Empty", {"agent_start_pos": (2, 5), "agent_start_dir": 3}),
        ("DoorKey", {}),
        ("FourRooms", {}),
        ("FourRooms", {"size": 7, "agent_pos": (2, 4)}),
        ("FourRooms", {"size": 7, "agent_pos": (5, 1), "goal_pos": (1, 4)}),
    ],
    ids=str,
)
def test_layouts_are_distributed_as_the_references(name, options):
    """Every field alone, and every pair together."""
    reference, theirs = make_reference(name, **options), []
    for _ in range(5000):
        reference._gen_grid(reference.width, reference.height)  # `reset` without its slow view
        theirs.append(read(name, reference))
    samples = np.array(theirs), draw_starts(make(name, **options), 5000)
    for a, b in itertools.combinations_with_replacement(range(len(theirs[0])), 2):
        table = np.array([np.bincount(32 * s[:, a] + s[:, b], minlength=1024) for s in samples])
        assert stats.chi2_contingency(table[:, table.any(0)]).pvalue > 1e-4, (a, b)


def test_agent_never_starts_on_a_fixed_goal():
    world = as_world("FourRooms", draw_starts(make("FourRooms", size=5, goal_pos=(3, 1)), 1000))
    assert set(zip(world.goal_x, world.goal_y, strict=True)) == {(3, 1)}
    floor = set(itertools.product((1, 2, 3), repeat=2)) - {(2, 2)}
    assert set(zip(world.x, world.y, strict=True)) == floor - {(3, 1)}


@pytest.mark.parametrize(
    ("id", "name", "options"),
    [
        ("Empty-8x8", "Empty", {}),
        ("Empty-16x16", "Empty", {"size": 16}),
        ("DoorKey-5x5", "DoorKey", {"size": 5}),
        ("DoorKey-8x8", "DoorKey", {}),
        ("FourRooms", "FourRooms", {}),
    ],
)
def test_limits_and_spaces_are_those_registered(id, name, options):
    env, reference = make(name, **options), gymnasium.make(f"MiniGrid-{id}-v0").unwrapped
    assert (env.size, env.max_steps) == (reference.width, reference.max_steps)
    assert env.see_through_walls == reference.see_through_walls
    assert env.action_space == jvec.Discrete(reference.action_space.n)
    image = reference.observation_space["image"]
    assert env.observation_space["image"] == jvec.Box(image.low, image.high, dtype=image.dtype)


def test_limit_follows_the_size_unless_it_is_set():
    env = make("DoorKey")
    assert env.replace(size=5).max_steps == 250
    assert jax.jit(lambda env: env.replace(size=5).max_steps)(env) == 250
    assert env.replace(size=5, max_steps=7).max_steps == 7
    assert make("DoorKey", max_steps=7).replace(size=5).max_steps == 7
    assert make("DoorKey", max_steps=None).replace(size=5).max_steps is None
    assert make("FourRooms", size=9).max_steps == 47


@pytest.mark.parametrize(("limit", "reward"), [(None, 1), (9, 0.9), (1, 0.1)])
def test_reward_follows_the_limit(limit, reward):
    env = make("Empty", size=4, agent_start_pos=[1, 2], max_steps=limit)
    step = index(play(env, 1, policy=constant(FORWARD)), 0)
    assert (step.reward, step.terminated, step.truncated) == (pytest.approx(reward), True, False)


@pytest.mark.parametrize(
    ("name", "options", "error"),
    [
        ("Empty", {"size": 3}, ValueError),
        ("Empty", {"size": 0}, ValueError),
        ("Empty", {"size": "8"}, TypeError),
        ("Empty", {"agent_start_pos": (0, 1)}, ValueError),
        ("Empty", {"agent_start_pos": (6, 6)}, ValueError),
        ("Empty", {"agent_start_pos": (1.5, 1)}, TypeError),
        ("Empty", {"agent_start_pos": 1}, TypeError),
        ("Empty", {"agent_start_dir": 4}, ValueError),
        ("DoorKey", {"size": 4}, ValueError),
        ("DoorKey", {"max_steps": 0}, ValueError),
        ("DoorKey", {"agent_view_size": 6}, ValueError),
        ("DoorKey", {"agent_view_size": 33}, ValueError),
        ("FourRooms", {"size": 18}, ValueError),
        ("FourRooms", {"agent_pos": (9, 3)}, ValueError),
        ("FourRooms", {"goal_pos": (18, 3)}, ValueError),
        ("FourRooms", {"goal_pos": (2, 3), "agent_pos": (2, 3)}, ValueError),
    ],
    ids=str,
)
def test_impossible_options_are_refused_by_name(name, options, error):
    with pytest.raises(error, match=f"{name}: {next(iter(options))} must be"):
        make(name, **options)


def test_check_env_with_a_fixed_start():
    """Only `reset` differs from the default, which gets every check with the catalogue."""
    env = make("Empty", agent_start_pos=(1, 1))
    jvec.testing.check_env(env, skip=("purity", "key_reuse", "vmap", "spaces"))


def test_pictures_tell_states_apart():
    env, start = make("DoorKey"), door_key.World(2, 2, 0, 0, 1, 4, 3, 2, LOCKED)
    changes = [{}, {"direction": 1}, {"key_x": 2, "key_y": 2}, {"key_y": 5}]
    changes += [{"door_state": OPEN}, {"door_state": CLOSED}]
    frames = [env.render(start._replace(**change)) for change in changes]
    assert len({frame.tobytes() for frame in frames}) == len(changes)
