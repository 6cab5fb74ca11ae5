"""Step for step against mpe2: play it, then repeat all of its steps from copies of its worlds."""

import collections
import importlib

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import optimize, stats

import jvec
from jvec.envs.mpe import _shape, collect_treasure, simple_line

from helpers import index, play

NAMES = [id.removeprefix("MPE/") for id in jvec.list_envs() if id.startswith("MPE/")]
CONTINUOUS, SUCCESS = {"continuous_actions": True}, {"terminate_on_success": True}
VARIANTS = [
    ("simple_spread_v4", {"N": 1}),
    ("simple_spread_v4", {"N": 12, "local_ratio": 0.2}),
    ("simple_spread_v4", {"N": 2, **SUCCESS}),
    ("simple_adversary_v3", {"N": 1}),
    ("simple_adversary_v3", {"N": 11}),
    ("simple_reference_v3", {"local_ratio": 0.9}),
    ("simple_formation_v2", {"N": 3, **SUCCESS}),
    ("simple_formation_v2", {"N": 12}),
    ("simple_line_v2", {"N": 1}),
    ("simple_line_v2", {"N": 5, **SUCCESS}),
    ("simple_tag_v4", {"num_good": 3, "num_adversaries": 12, "num_obstacles": 10}),
    ("simple_tag_v4", {"num_good": 2, "num_adversaries": 2, **SUCCESS}),
    ("simple_world_comm_v3", {"num_good": 1, "num_adversaries": 1, "num_forests": 0}),
    ("simple_world_comm_v3", {"num_good": 3, "num_obstacles": 0, "num_food": 1, "num_forests": 3}),
    ("collect_treasure_v1", {"num_collectors": 1, "num_deposits": 1, "num_treasures": 1}),
    ("collect_treasure_v1", {"num_collectors": 9, "num_deposits": 3, "num_treasures": 4}),
]


def make_both(name, **options):
    reference = importlib.import_module(f"mpe2.{name}").parallel_env(**options)
    return jvec.make(f"MPE/{name}", **options), reference


def stack(trees):
    return jax.tree.map(lambda *leaves: np.stack(leaves), *trees)


def by_group(env, values):
    """The reference's dict of agents, in our structure."""
    return jax.tree.map(
        lambda names: np.array([values[name] for name in names]),
        env.agent_names,
        is_leaf=lambda node: isinstance(node, tuple),
    )


def copy_world(name, reference, like):
    """The reference's world, with the type and dtypes of `like`."""
    agents, landmarks = reference.unwrapped.world.agents, reference.unwrapped.world.landmarks
    said = [agent.state.c for agent in agents]
    fields = {
        "position": [agent.state.p_pos for agent in agents if agent.movable],
        "velocity": [agent.state.p_vel for agent in agents if agent.movable],
        "landmarks": [landmark.state.p_pos for landmark in landmarks],
    }
    if name in ("simple_adversary_v3", "simple_push_v3"):
        fields["goal"] = landmarks.index(agents[0].goal_a)
    elif name == "simple_reference_v3":
        fields.update(goal=[landmarks.index(agent.goal_b) for agent in agents], heard=said[::-1])
    elif name == "simple_speaker_listener_v4":
        fields.update(goal=landmarks.index(agents[0].goal_b), heard=said[:1])
    elif name == "simple_world_comm_v3":
        fields["heard"] = said[0]
    elif name == "simple_crypto_v3":
        secret = landmarks.index(agents[0].goal_a)
        fields.update(messages=said, secret=secret, cipher_key=agents[2].key.argmax())
    elif name == "collect_treasure_v1":
        fields["treasures"] = fields["landmarks"]
        fields["kinds"] = [treasure.type if treasure.alive else -1 for treasure in landmarks]
        fields["holding"] = [-1 if a.holding is None else a.holding for a in agents if a.collector]
    parts = like._asdict().items()
    return type(like)(*(np.array(fields[k], x.dtype).reshape(x.shape) for k, x in parts))


def arrange(name, reference, start, generator):
    """Turn a fresh world into one that random play seldom reaches."""
    scenario, world = reference.unwrapped.scenario, reference.unwrapped.world
    agents, count = world.agents, len(world.agents)
    if start == "crowded":
        for body in agents if name == "simple_line_v2" else world.entities:
            body.state.p_pos *= 0.15
    elif start == "scattered":  # fast, and over the edge
        for agent in agents:
            agent.state.p_pos *= 2.5
            agent.state.p_vel = generator.uniform(-2, 2, 2) * agent.movable
    elif start == "placed":  # where they are needed, give or take a near miss
        places = [world.landmarks[i % len(world.landmarks)].state.p_pos for i in range(count)]
        if name == "simple_line_v2":
            places = scenario._expected_positions
        elif name == "simple_formation_v2":
            angles = 0.3 + 2 * np.pi * np.arange(count) / count
            places = places[0] + 0.5 * np.stack([np.cos(angles), np.sin(angles)], 1)
        slack = 0.085 if name in ("simple_spread_v4", "simple_world_comm_v3") else 0.04
        for agent, place in zip(agents, generator.permutation(places), strict=True):
            agent.state.p_pos = place + generator.uniform(-slack, slack, 2)
    elif start == "paired":  # each is near the next but one
        for agent, other in zip(agents[2:], agents, strict=False):
            agent.state.p_pos = other.state.p_pos + generator.uniform(-0.1, 0.1, 2)
    if name == "collect_treasure_v1" and start in ("paired", "scattered"):
        for collector in scenario.collectors(world)[::2]:
            collector.holding = int(generator.integers(world.num_deposits))


def draw_action(space, generator):
    if not space.shape:
        return generator.integers(space.n, dtype=np.int32)
    silent = generator.random() < 0.15
    return generator.uniform(-0.5, 0 if silent else 1.5, space.shape).astype(np.float32)


def record(name, env, reference):
    """The reference's steps: one whole episode, and the first few steps from directed starts."""
    generator, cases = np.random.default_rng(0), []
    like = jax.eval_shape(env.reset, jax.random.key(0))
    starts = ["fresh", *["crowded", "scattered", "placed", "placed", "paired"] * 6]
    for seed, start in enumerate(starts):
        reference.reset(seed=seed)
        world = reference.unwrapped.world
        arrange(name, reference, start if world.landmarks or start != "placed" else "", generator)
        for t in range(25 if start == "fresh" else 3):
            # Both sides start from the same numbers: stiff contacts would magnify the rounding.
            for body in world.entities:
                body.state.p_pos = body.state.p_pos.astype(like[0].dtype).astype(float)
            case = {"t": np.int32(t), "before": copy_world(name, reference, like)}
            case["state"] = reference.state()
            action = {
                a: draw_action(reference.action_space(a), generator) for a in reference.agents
            }
            results = reference.step(dict(action))[:4]
            keys = "action", "obs", "reward", "terminated", "truncated"
            case |= {k: by_group(env, x) for k, x in zip(keys, (action, *results), strict=True)}
            cases.append(case | {"after": copy_world(name, reference, like)})
            if not reference.agents:
                break
    return stack(cases)


def replay(env, case):
    """One of the reference's steps, taken by us. Treasures come back where they did there."""
    after, action = case["after"], case["action"]
    if hasattr(after, "treasures"):
        world, reward = env._transition(case["before"], action, after.treasures, after.kinds)
        terminated = False
        # The reference parks a taken treasure far away.
        world = world._replace(treasures=jnp.where(world.kinds[:, None] < 0, -999, world.treasures))
    else:
        world, reward, terminated = env.step(jax.random.key(0), case["before"], action)
    return {
        "state": env.global_state(case["before"]),
        "after": world,
        "obs": env.observe(world),
        "reward": reward,
        "terminated": jax.tree.map(lambda r: jnp.broadcast_to(terminated, r.shape), reward),
    }


def check_steps(name, options, tolerance=1e-5):
    env, reference = make_both(name, **options)
    cases = record(name, env, reference)
    got = jax.jit(jax.vmap(replay, (None, 0)))(env, cases)
    wanted = {key: cases[key] for key in got}
    assert jax.tree.structure(got) == jax.tree.structure(wanted)
    for (path, a), b in zip(jax.tree.leaves_with_path(got), jax.tree.leaves(wanted), strict=True):
        where = jax.tree_util.keystr(path)
        assert a.shape == b.shape, where
        allowed = max(tolerance, 1e-6 * (b.dtype == np.float32))  # it observes in float32
        np.testing.assert_allclose(a, b, allowed, allowed, err_msg=where)

    names = env.agent_names
    in_order = sum(names.values(), ()) if isinstance(names, dict) else names
    assert list(in_order) == reference.possible_agents
    spaces = {agent: reference.action_space(agent) for agent in in_order}
    sizes = by_group(env, {a: s.shape[0] if s.shape else s.n for a, s in spaces.items()})
    for space, size in zip(jax.tree.leaves(env.action_space), jax.tree.leaves(sizes), strict=True):
        ours = space.shape if env.continuous_actions else (*space.shape, space.n)
        assert ours == (len(size), size[0])

    ended = jax.tree.leaves(cases["terminated"])[0][:, 0]
    truncated = jax.tree.leaves(cases["truncated"])[0][:, 0]
    assert (truncated == (cases["t"] + 1 == env.max_steps) & ~ended).all()
    assert ended.any() == options.get("terminate_on_success", False)
    return cases


def rare_events(name, cases):
    """Masks of the events that the directed starts are there to bring about."""
    before, after, reward = cases["before"], cases["after"], cases["reward"]
    if name == "simple_crypto_v3":
        return {"wrong guess": reward["eve"] < 0}
    events = {}
    if name.split("_")[1] in ("spread", "push", "formation", "line", "tag", "world"):
        events["contact"] = abs(after.velocity - 0.75 * before.velocity) > 0.51
    if name in ("simple_formation_v2", "simple_line_v2"):
        events["cost at its cap"] = np.linalg.norm(after.position, axis=-1) > 2.8
    if name in ("simple_tag_v4", "simple_world_comm_v3"):
        x, speed = abs(after.position[:, -1]), np.linalg.norm(after.velocity, axis=-1)
        events |= {"near": (x > 0.9) & (x < 1), "out": (x > 1) & (x < 2), "far out": x > 2.2}
        events |= {"catch": reward["adversary"] > 4, "top speed": np.isclose(speed[:, -1], 1.3)}
    if name == "simple_world_comm_v3":
        good = cases["obs"]["agent"]
        events |= {"meal": reward["agent"] > 1, "in two forests": (good[..., -4:-2] == 1).all(-1)}
        events["hidden"] = good[..., 14] == 0
    if name == "collect_treasure_v1":
        taken = (after.kinds < 0).sum(1)
        picked = ((before.holding < 0) & (after.holding >= 0)).sum(1)
        near = np.linalg.norm(before.treasures[:, :, None] - after.position[:, None, :6], axis=-1)
        near = (near < 0.075) & (before.holding < 0)[:, None]
        events |= {"respawn": before.kinds < 0, "taken and delivered at once": taken > picked}
        events |= {"rivals": near.sum(2) > 1, "two in reach": near.sum(1) > 1}
        events["delivery"] = (before.holding >= 0) & (after.holding < 0)
        events["bump"] = reward["collector"] < -4
    return events


@pytest.mark.parametrize("options", [{}, CONTINUOUS], ids=["discrete", "continuous"])
@pytest.mark.parametrize("name", NAMES)
def test_steps(name, options):
    events = rare_events(name, check_steps(name, options))
    assert not [event for event, mask in events.items() if not mask.any()]


@pytest.mark.parametrize(("name", "options"), VARIANTS, ids=str)
def test_steps_with_other_options(name, options):
    check_steps(name, options)


@pytest.mark.parametrize("name", ["simple_spread_v4", "simple_world_comm_v3"])
def test_steps_in_float64(name):
    with jax.enable_x64():
        check_steps(name, {}, tolerance=1e-11)


@pytest.mark.parametrize("name", NAMES)
def test_reset_distribution(name):
    env, reference = make_both(name)
    ours = index(jax.jit(jax.vmap(env.reset))(jax.random.split(jax.random.key(0), 1500)), np.s_[:])
    like, theirs = index(ours, 0), []
    for seed in range(1500):
        reference.unwrapped.reset(seed=seed)
        theirs.append(copy_world(name, reference, like))
    ours, theirs = (np.hstack([x.reshape(1500, -1) for x in w]) for w in (ours, stack(theirs)))

    varies = theirs.std(0) > 0
    assert (ours[:, ~varies] == theirs[:, ~varies]).all()
    ours, theirs = ours[:, varies], theirs[:, varies]
    assert stats.ks_2samp(ours, theirs, method="asymp").pvalue.min() > 1e-4
    np.testing.assert_allclose(abs(ours).max(0), abs(theirs).max(0), atol=0.01)
    np.testing.assert_allclose(np.corrcoef(ours.T), np.corrcoef(theirs.T), atol=0.15)


def test_the_line_turns_as_the_reference_does():
    _, reference = make_both("simple_line_v2")
    starts, bearings, wanted = [], [], []
    for seed in range(300):
        reference.unwrapped.reset(seed=seed)
        wanted.append([landmark.state.p_pos for landmark in reference.unwrapped.world.landmarks])
        starts.append(wanted[-1][0])
        bearings.append(2 * np.pi * np.random.default_rng(seed).random(11)[-1])  # its last draw
    got = jax.jit(jax.vmap(simple_line._ends))(np.array(starts), np.array(bearings))
    np.testing.assert_allclose(got, wanted, atol=1e-5)


def test_taken_treasures_come_back_anywhere_and_of_any_kind():
    env = jvec.make("MPE/collect_treasure_v1", num_deposits=3, num_treasures=2)
    state = jvec.reset(env, 0, 1500)
    state = state.replace(world=state.world._replace(kinds=jnp.full_like(state.world.kinds, -1)))
    action = {"collector": np.zeros((1500, 6), np.int32), "deposit": np.zeros((1500, 3), np.int32)}
    world = index(jvec.step(env, state, action)[0].world, np.s_[:])
    assert stats.kstest(world.treasures.ravel(), stats.uniform(-0.95, 1.9).cdf).pvalue > 1e-3
    counts = collections.Counter(world.kinds.ravel().tolist())
    assert sorted(counts) == [0, 1, 2]
    assert stats.chisquare(list(counts.values())).pvalue > 1e-3
    draws = [x.reshape(1500, -1) for x in (world.treasures, world.kinds, state.world.treasures)]
    np.testing.assert_allclose(np.corrcoef(np.hstack(draws).T), np.eye(10), atol=0.1)


@pytest.mark.parametrize("n", [4, 7])
def test_assignment_is_optimal_with_ties_and_ends_on_nan(n):
    costs = np.random.default_rng(0).integers(0, 6, (200, n, n)).astype(np.float32)
    wanted = [cost[optimize.linear_sum_assignment(cost)].sum() for cost in costs]
    costs[0, 0], wanted[0] = np.nan, np.nan
    np.testing.assert_array_equal(jax.jit(jax.vmap(_shape._assigned))(costs).sum(1), wanted)


@pytest.mark.parametrize("many", [5, 6])
def test_bodies_at_equal_distances_are_listed_by_index(many, monkeypatch):
    """A crowd is sorted in another way than a few."""
    monkeypatch.setattr(collect_treasure, "_MANY_BODIES", many)
    gaps = np.array([[2, np.inf, 1, 2, 1, np.inf]])
    listed = jax.jit(lambda *x: collect_treasure._nearest_first(*x))(
        np.arange(6)[None, :, None], gaps
    )
    assert listed.ravel().tolist() == [2, 4, 0, 3, 1, 5]


def test_episodes_last_25_steps():
    traj = play(jvec.make("MPE/simple_v3"), 50)
    assert np.flatnonzero(traj.truncated).tolist() == [24, 49]
    assert traj.reward.shape == (50, 1)


@pytest.mark.parametrize(
    "name", ["simple_spread_v4", "simple_formation_v2", "simple_tag_v4", "collect_treasure_v1"]
)
def test_coincident_bodies_exert_no_force_and_give_no_nan(name):
    env, key = jvec.make(f"MPE/{name}"), jax.random.key(0)
    world = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), jax.eval_shape(env.reset, key))
    stay = jax.tree.map(lambda space: np.zeros(space.shape, np.int32), env.action_space)

    def total(position):
        after, reward, _ = env.step(key, world._replace(position=position), stay)
        return sum(x.sum() for x in jax.tree.leaves((reward, env.observe(after)))), after.velocity

    (value, velocity), gradient = jax.jit(jax.value_and_grad(total, has_aux=True))(world.position)
    assert np.isfinite(value)
    assert np.isfinite(gradient).all()
    assert not np.any(velocity)


@pytest.mark.parametrize("name", NAMES)
def test_frames_follow_the_world_and_keep_their_size(name):
    env, reference = make_both(name)
    like, frames = jax.eval_shape(env.reset, jax.random.key(0)), []
    reference.reset(seed=0)
    for start in ("fresh", "scattered"):
        arrange(name, reference, start, np.random.default_rng(0))
        frames.append(env.render(copy_world(name, reference, like)))
        reference.step(dict.fromkeys(reference.agents, 1))
    frames.append(env.render(copy_world(name, reference, like)))
    assert {(frame.shape, frame.dtype.name) for frame in frames} == {((256, 256, 3), "uint8")}
    assert (frames[0] != frames[1]).any()
