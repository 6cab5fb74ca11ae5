"""Level-based foraging against lbforaging, and the warehouse against rware."""

import gymnasium
import jax
import lbforaging.foraging
import networkx
import numpy as np
import pytest
import rware.warehouse
from scipy import stats

import jvec
from jvec.envs.cooperation import foraging, warehouse

from helpers import index

WORLDS = 32


def stacked(worlds):
    return jax.tree.map(lambda *xs: np.array(xs), *worlds)


def assert_drawn_alike(ours, theirs):
    """Each column has the same distribution in both tables."""
    for a, b in zip(np.transpose(ours), np.transpose(theirs), strict=True):
        values = np.union1d(a, b)
        table = [(x[:, None] == values).sum(0) for x in (a, b)]
        assert stats.chi2_contingency(table).pvalue > 1e-4


def make_foraging(size, players, max_num_food, sight, force_coop, penalty=0.0):
    sizes = (size, size), max_num_food, sight or size, 50
    return lbforaging.foraging.ForagingEnv(
        players, 1, 2, 1, None, *sizes, force_coop, penalty=penalty
    )


def read_foraging(reference):
    foods = np.argwhere(reference.field)
    levels, missing = reference.field[tuple(foods.T)], reference.max_num_food - len(foods)
    return foraging.World(
        np.array([player.position for player in reference.players]),
        np.array([player.level for player in reference.players]),
        np.pad(foods, [(0, missing), (0, 0)], constant_values=1),
        np.pad(levels, (0, missing)),
        reference._food_spawned,
    )


FORAGING = [(6, 4, 3, None, False, 0.25), (8, 2, 2, 2, True, 0.0)]


@pytest.mark.parametrize("options", FORAGING)
def test_foraging_episodes(options):
    """Players head for the first food and load it, so they crowd, collide and cooperate."""
    names = "size", "players", "max_num_food", "sight", "force_coop", "penalty"
    env, random = (
        jvec.envs.Foraging(**dict(zip(names, options, strict=True))),
        np.random.default_rng(0),
    )
    going = {i: make_foraging(*options) for i in range(WORLDS)}
    for seed, reference in going.items():
        reference.reset(seed=seed)
    state = jvec.reset(env, 0, WORLDS).replace(world=stacked(map(read_foraging, going.values())))
    endings = set()
    while going:
        actions, mask = (
            random.integers(6, size=(WORLDS, env.players)),
            np.array(jvec.action_mask(env, state)),
        )
        for i, reference in going.items():
            for j, player in enumerate(reference.players):
                assert list(np.flatnonzero(mask[i, j])) == [
                    a.value for a in reference._valid_actions[player]
                ]
                down, right = np.argwhere(reference.field)[0] - player.position
                if random.random() < i / WORLDS:
                    move = 1 + (down > 0) if abs(down) > abs(right) else 3 + (right > 0)
                    actions[i, j] = foraging.LOAD if abs(down) + abs(right) == 1 else move
        state, step = jvec.step(env, state, actions, auto_reset=False)
        step = index(step, ...)
        for i, reference in list(going.items()):
            obs, reward, is_over, _, _ = reference.step(actions[i])
            np.testing.assert_array_equal(step.next_obs[i], obs)
            np.testing.assert_allclose(step.reward[i], reward, atol=1e-6)
            assert (step.done[i], step.terminated[i, 0]) == (is_over, not reference.field.any())
            if is_over:
                endings.add(bool(step.truncated[i]))
                del going[i]
    assert endings == {False, True}


@pytest.mark.parametrize("options", FORAGING)
def test_foraging_starts(options):
    def table(world):
        foods = np.where(world.food_levels[..., None], world.foods, 0)
        gaps = abs(world.players[:, :1] - foods[:, :1]).sum(-1)
        parts = world.players, world.levels, foods, world.food_levels, world.food_spawned, gaps
        return np.hstack([np.reshape(x, (len(foods), -1)) for x in parts])

    names = "size", "players", "max_num_food", "sight", "force_coop", "penalty"
    env, reference, starts = (
        jvec.envs.Foraging(**dict(zip(names, options, strict=True))),
        make_foraging(*options),
        [],
    )
    for seed in range(250):
        for player in reference.players:
            player.position = None  # or the last episode's cells would be kept free
        reference.reset(seed=seed)
        starts.append(read_foraging(reference))
    ours = stacked([jvec.reset(env, seed, WORLDS).world for seed in range(32)])
    ours = jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), ours)
    assert_drawn_alike(table(ours), table(stacked(starts)))


def make_warehouse(env, seed):
    reward = rware.warehouse.RewardType(int(not env.global_reward))
    layout = env.shelf_columns, env.column_height, env.shelf_rows, env.n_agents, 0
    reference = rware.warehouse.Warehouse(
        *layout, env.sensor_range, env.request_queue_size, None, 500, reward
    )
    reference.reset(seed=seed)
    return reference


def read_warehouse(reference):
    def words(shelves):
        return np.bincount(
            [s.y for s in shelves], [2**s.x for s in shelves], reference.grid_size[0]
        )

    robots = [(a.x, a.y, a.dir.value, a.carrying_shelf is not None) for a in reference.agents]
    x, y, direction, is_carrying = np.transpose(robots)
    shelves, requests = (
        words(x).astype(np.int32) for x in (reference.shelfs, reference.request_queue)
    )
    return warehouse.World(x, y, direction, is_carrying > 0, shelves, requests)


def place(reference, robots):
    """Each robot is `(x, y, direction)`, and perhaps the index of a shelf that it carries."""
    for agent, (x, y, direction, *shelf) in zip(reference.agents, robots, strict=True):
        agent.x, agent.y, agent.dir = x, y, rware.warehouse.Direction(direction)
        if shelf:
            agent.carrying_shelf = reference.request_queue[shelf[0]]
            agent.carrying_shelf.x, agent.carrying_shelf.y = x, y
    reference._recalc_grid()


def step_warehouse(reference, actions, requests, monkeypatch):
    """With our rule for equally long queues, and our draws of new requests."""
    longest_path = networkx.algorithms.dag_longest_path

    def by_lowest_robot(graph):
        def queue(cell):
            behind = sorted(graph.predecessors(cell), key=lambda c: reference.grid[0, c[1], c[0]])
            return [*max(map(queue, behind), key=len, default=[]), cell]

        theirs = longest_path(graph)
        assert len(queue(theirs[-1])) == len(theirs)
        return queue(theirs[-1])

    class Draws:
        def choice(self, shelves):
            wanted = [s for s in shelves if requests[s.y] >> s.x & 1]
            return (wanted or [s for s in shelves if (s.x, s.y) in reference.goals])[0]

    with monkeypatch.context() as patch:
        patch.setattr(networkx.algorithms, "dag_longest_path", by_lowest_robot)
        reference.np_random = Draws()
        return reference.step(actions)


def test_warehouse_steps(monkeypatch):
    up, down, left, right = range(4)
    env = jvec.envs.Warehouse(column_height=2, n_agents=6, request_queue_size=3)  # 10 x 5
    references, random = (
        [make_warehouse(env, seed) for seed in range(WORLDS)],
        np.random.default_rng(0),
    )
    ring = [(0, 0, right), (1, 0, down), (1, 1, left), (0, 1, up)]
    apart = [(9, 0, up), (9, 4, down)]
    scenes = [
        [*ring, (2, 0, left), (3, 0, left)],  # a ring turns, and a queue waits
        [(0, 0, right), (1, 0, left), (2, 0, left), (5, 0, right), *apart],  # no swapping
        [(2, 0, right), (4, 0, left), (5, 0, left), (3, 1, up), *apart],  # the longer queue goes
        [(4, 3, down, 0), (5, 3, down, 1), (4, 2, down, 2), (0, 0, up), *apart],  # two deliveries
        [(0, 1, right, 0), (3, 1, left), (0, 0, down), (5, 0, up), *apart],  # a load meets a shelf
    ]
    for reference, scene in zip(references, scenes, strict=False):
        place(reference, scene)
    state = jvec.reset(env, 0, WORLDS).replace(world=stacked(map(read_warehouse, references)))
    for t in range(80):
        actions = (
            random.choice(5, (WORLDS, 6), p=[0.05, 0.55, 0.1, 0.1, 0.2])
            if t
            else np.ones((WORLDS, 6), int)
        )
        state, step = jvec.step(env, state, actions)
        step, world = index((step, state.world), ...)
        for i, reference in enumerate(references):
            obs, reward, *_ = step_warehouse(reference, actions[i], world.requests[i], monkeypatch)
            assert (step.next_obs[i] == obs).all()
            assert step.reward[i].tolist() == reward
            assert all(map(np.array_equal, index(world, i), read_warehouse(reference)))
        if t == 0:
            assert world.x[:3, :4].tolist() == [[1, 1, 0, 0], [0, 1, 2, 6], [2, 3, 4, 3]]
            assert step.reward[3, :2].tolist() == [1, 1]


def test_warehouse_starts_and_new_requests():
    def table(world):
        rows = np.bitwise_count(world.requests) @ np.arange(world.requests.shape[1])
        columns = np.bitwise_count(np.bitwise_or.reduce(world.requests, 1) & 0b1010101010)
        return np.column_stack(
            [world.x, world.y, world.direction, world.shelves, rows // 3, columns]
        )

    env = jvec.make("RWARE/rware-tiny-2ag-v2", global_reward=True)
    state, reference = jvec.reset(env, 0, 1024), make_warehouse(env, 0)
    starts = [read_warehouse(reference) for _ in range(300) if reference.reset()]
    assert_drawn_alike(table(index(state.world, ...)), table(stacked(starts)))

    place(reference, [(4, 9, 1, 0), (0, 0, 0)])
    state = state.replace(world=stacked([before := read_warehouse(reference)] * 1024))
    state, step = jvec.step(env, state, np.ones((1024, 2), int))
    assert (step.reward == 1).all()
    counts = np.unique(state.world.requests & ~before.requests, axis=0, return_counts=True)[1]
    assert len(counts) == 32 - 2
    assert stats.chisquare(counts).pvalue > 1e-3


@pytest.mark.parametrize("id", ["rware-medium-6ag-hard-v2", "Foraging-2s-9x9-3p-4f-coop-v3"])
def test_the_references_own_ids(id):
    env, reference = jvec.make(id), gymnasium.make(id, disable_env_checker=True).unwrapped
    assert env.observation_space.shape == np.shape(reference.reset(seed=0)[0])
    for name in ("request_queue_size", "max_num_food", "sight", "force_coop"):
        assert getattr(env, name, None) == getattr(reference, name, None)
    assert "rware" not in id or env._racks.tolist() == (reference.highways == 0).tolist()
