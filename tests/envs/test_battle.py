"""Battle has no reference: it is held to its documented rules, and to their invariants."""

import collections
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jvec
from jvec import wrappers
from jvec.envs.combat.battle import Battle, World

from helpers import assert_same, index

# A small board, so that much is in range, and values that differ, so that none can be mixed up.
ENV = Battle(
    num_knights=2,
    num_archers=1,
    num_healers=2,
    size=5,
    knight_health=8.0,
    archer_health=5.0,
    healer_health=4.0,
    knight_damage=3.0,
    archer_damage=2.0,
    healing=1.5,
    hesitation=0.0,
    injury_cost=0.3,
    win_reward=2.0,
)
N, FIGHTERS, LAST, CASES = 5, 3, 4, 1500
FULL, POWER, REACH = np.float32([8, 8, 5, 4, 4]), [3, 3, 2, 1.5, 1.5], [1, 1, 3, 2, 2]
MOVES = {1: (1, 0), 2: (-1, 0), 3: (0, 1), 4: (0, -1)}


def join(groups):
    return jnp.concatenate([groups[name] for name in ("knights", "archers", "healers")])


def split(units):
    return {"knights": units[:2], "archers": units[2:3], "healers": units[3:]}


def swap(worlds):
    return index(worlds, np.s_[:, ::-1])


@jax.jit
@jax.vmap
def _advance(env, key, world, action):
    after, reward, terminated = env.step(key, world, split(action))
    obs, mask = env.observe(world), env.action_mask(world)
    mask["healers"] = jnp.pad(mask["healers"], ((0, 0), (0, N - FIGHTERS)))
    return {
        "world": after,
        "reward": join(reward),
        "terminated": join(terminated),
        "info": env.info(after),
        # These four are of the world before the step.
        "obs": join(obs),
        "mask": join(mask),
        "state": env.global_state(world),
        "script": join(env.scripted_policy(key, obs)),
    }


def advance(worlds, actions, **changes):
    envs = jax.tree.map(lambda x: np.full(CASES, x), ENV.replace(**changes))
    keys = jax.random.split(jax.random.key(0), CASES)
    return jax.device_get(_advance(envs, keys, worlds, actions))


@pytest.fixture(scope="module")
def worlds():
    """Battles at every stage. The last third have one weak fighter a side, close together."""
    rng = np.random.default_rng(0)
    shape = (CASES, 2, N)
    x, y = rng.integers(0, LAST + 1, (2, *shape), np.int32)
    health = np.minimum(rng.integers(1, 11, shape), FULL)
    lives = rng.random(shape) < rng.random((CASES, 2, 1)) + 0.2
    lives[1000:], health[1000:] = False, rng.integers(1, 5, (500, 2, N))
    x[1000:], y[1000:] = rng.integers(1, 4, (2, 500, 2, N))
    survivor = rng.integers(0, FIGHTERS, (CASES, 2, 1)) == np.arange(N)
    lives |= survivor & ~lives.any(-1, keepdims=True)
    return World(x, y, np.float32(health * lives), np.full(shape, -1, np.int32))


@pytest.fixture(scope="module")
def actions(worlds):
    """Half the script's, and half uniform: legal or not, for the living and the dead."""
    rng = np.random.default_rng(1)
    uniform = rng.integers(0, [10, 10, 10, 8, 8], (CASES, N), np.int32)
    return np.where(rng.random((CASES, N)) < 0.5, uniform, advance(worlds, uniform)["script"])


def squares(world):
    """`[..., team, unit, xy]` on the one board."""
    places = np.stack([world.x, world.y], -1)
    places[..., 1, :, :] = LAST - places[..., 1, :, :]
    return places


def referee(world, actions, events):
    """One step by the docs, a unit at a time, with both teams on the one board."""
    places, health = squares(world), world.health
    moved, healing, damage = places.copy(), np.zeros((2, N)), np.zeros((2, N))
    for team, i in itertools.product(range(2), range(N)):
        action, heals = actions[team][i], i >= FIGHTERS
        if health[team, i] == 0 or action == 0:
            continue
        if action in MOVES:
            place = places[team, i] + np.array(MOVES[action]) * (1, -1)[team]
            if place.min() >= 0 and place.max() <= LAST:
                moved[team, i] = place
            else:
                events["off the board"] += 1
            continue
        other = (team if heals else 1 - team, action - 5)
        if health[other] == 0:
            events["dead target"] += 1
        elif abs(places[other] - places[team, i]).max() > REACH[i]:
            events["out of range"] += 1
        else:
            (healing if heals else damage)[other] += POWER[i]
    after = np.maximum(np.minimum(health + healing, FULL) - damage, 0)
    events["healing capped"] += ((health < FULL) & (health + healing > FULL)).sum()
    events["saved by a healer"] += ((damage >= health) & (after > 0)).sum()
    events["overkill"] += (damage > health + healing).sum()
    return moved, after


def test_steps_follow_the_rules(worlds, actions):
    """The referee is given the public script's actions for team 1, so it is the opponent's too."""
    got, replies = advance(worlds, actions), advance(swap(worlds), actions)["script"]
    events = collections.Counter()
    steps = [referee(index(worlds, k), (actions[k], replies[k]), events) for k in range(CASES)]
    places, health = map(np.array, zip(*steps, strict=True))
    np.testing.assert_array_equal(squares(got["world"]), places)
    np.testing.assert_array_equal(got["world"].health, health)

    allies, enemies = (health > 0).sum(2, np.int32).T
    ends = {
        "won": (allies > 0) & (enemies == 0),
        "lost": (allies == 0) & (enemies > 0),
        "drawn": allies + enemies == 0,
    }
    assert_same(got["info"], {**ends, "allies": allies, "enemies": enemies})
    np.testing.assert_array_equal(got["terminated"], (health[:, 0] == 0) | (enemies == 0)[:, None])
    suffered, dealt = (worlds.health - health).sum(2).T / FULL.sum()
    reward = dealt - 0.3 * suffered + 2 * ends["won"]
    np.testing.assert_allclose(got["reward"], np.tile(reward, (N, 1)).T, atol=1e-6)
    events.update({name: flags.sum() for name, flags in ends.items()})
    assert len(events) == 9
    assert min(events.values()) >= 10, events


def test_health_rises_only_by_healing(worlds, actions):
    rise = advance(worlds, actions)["world"].health - worlds.health
    healers = (worlds.health[..., FIGHTERS:] > 0).sum(2)
    assert (rise.clip(0).sum(2) <= 1.5 * healers).all()
    assert (rise[..., FIGHTERS:] <= 0).all()
    assert (worlds.health + rise <= FULL).all()
    assert (rise > 0).sum() > 100


def test_the_dead_neither_move_nor_act_nor_see_nor_matter(worlds, actions):
    got, dead = advance(worlds, actions), worlds.health == 0
    assert_same(index(got["world"], dead), index(worlds, dead))
    assert not got["obs"][dead[:, 0]].any()
    assert (got["mask"][dead[:, 0]] == (np.arange(10) == 0)).all()

    moved = worlds._replace(x=np.where(dead, LAST - worlds.x, worlds.x))
    other = advance(moved, np.where(dead[:, 0], 5, actions))
    assert_same(index(other.pop("world"), ~dead), index(got.pop("world"), ~dead))
    assert_same(other, got)


def test_masks_are_exactly_the_actions_that_have_effect(worlds):
    """Each unit tries each action, while all others on both teams wait."""
    waits = np.zeros((CASES, N), np.int32)
    idle = advance(worlds, waits, hesitation=1.0)
    assert_same(idle["world"], worlds)
    assert idle["mask"][..., 0].all()
    for unit in range(N):
        for action in range(1, 10 if unit < FIGHTERS else 8):
            tried = waits.copy()
            tried[:, unit] = action
            after = advance(worlds, tried, hesitation=1.0)["world"]
            effect = (np.array(after[:3]) != np.array(worlds[:3])).any((0, 2, 3))
            np.testing.assert_array_equal(idle["mask"][:, unit, action], effect)
            assert 0 < effect.sum() < CASES


def test_the_teams_are_symmetric(worlds, actions):
    ours, theirs = (advance(w, advance(w, actions)["script"]) for w in (worlds, swap(worlds)))
    assert_same(swap(theirs["world"]), ours["world"])
    np.testing.assert_array_equal(theirs["info"]["won"], ours["info"]["lost"])


def test_observations_and_global_state_follow_the_docs(worlds, actions):
    got, places, alive = advance(worlds, actions), squares(worlds) / LAST, worlds.health > 0
    gauge = worlds.health / 8
    for i, kind in enumerate([0, 0, 1, 2, 2]):
        columns = [places[:, 0, i], gauge[:, 0, i, None], np.tile(np.eye(3)[kind], (CASES, 1))]
        for team in range(2):
            offsets = (places[:, team] - places[:, 0, i, None]) * alive[:, team, :, None]
            columns += [offsets[..., 0], offsets[..., 1], gauge[:, team]]
        expected = np.hstack([*columns, got["mask"][:, i, 5:]]) * alive[:, 0, i, None]
        np.testing.assert_allclose(got["obs"][:, i], expected, atol=1e-6)
    state = np.stack([places[..., 0], places[..., 1], gauge], 1) * alive[:, None]
    np.testing.assert_allclose(got["state"], state.reshape(CASES, -1), atol=1e-6)


def test_the_script_follows_the_docs(worlds, actions):
    got, places = advance(worlds, actions), squares(worlds)
    assert np.take_along_axis(got["mask"], got["script"][..., None], 2).all()
    for k, i in np.argwhere(worlds.health[:, 0] > 0):
        team, count = (1, N) if i < FIGHTERS else (0, FIGHTERS)
        health, expected = worlds.health[k, team, :count], 0
        offsets = places[k, team, :count][health > 0] - places[k, 0, i]
        if len(targets := np.flatnonzero(got["mask"][k, i, 5:])):
            expected = 5 + targets[health[targets].argmin()]
        elif len(offsets):
            dx, dy = offsets[abs(offsets).sum(1).argmin()]
            if max(abs(dx), abs(dy)) > 1:
                expected = (1 if dx > 0 else 2) if abs(dx) >= abs(dy) else (3 if dy > 0 else 4)
        assert got["script"][k, i] == expected, (k, i)
    assert set(got["script"].ravel()) == set(range(10))

    hesitant = advance(worlds, actions, hesitation=0.3)["script"]
    assert (hesitant[got["script"] > 0] == 0).mean() == pytest.approx(0.3, abs=0.03)


def test_both_teams_start_alike_and_independently():
    env = Battle()
    world = jax.jit(jax.vmap(env.reset))(jax.random.split(jax.random.key(0), 4000))
    assert (world.health == np.array([20, 20, 10, 10, 10])).all()
    for coordinate, count in [(world.x, 2), (world.y, 10)]:
        shares = (np.asarray(coordinate)[..., None] == np.arange(count)).mean(0)
        np.testing.assert_allclose(shares, 1 / count, atol=0.03)
    draws = np.hstack([world.x, world.y]).reshape(4000, -1)
    assert abs(np.corrcoef(draws.T) - np.eye(20)).max() < 0.07


class Team(jvec.Policy):
    """The script, uniform choices or legal ones: a traced switch, so that one program plays all."""

    choice: int

    def act(self, key, obs, memory):
        env = Battle()
        script = env.scripted_policy(key, {name: group["obs"] for name, group in obs.items()})
        noise = jvec.random.uniform(key, (5, 10), minval=1, maxval=2)
        noise = {"knights": noise[:2], "archers": noise[2:4], "healers": noise[4:]}

        def choose(name, mask):
            scores = noise[name][:, : mask.shape[1]] * (mask | (self.choice == 1))
            return jnp.where(self.choice == 0, script[name], scores.argmax(1))

        return {name: choose(name, group["action_mask"]) for name, group in obs.items()}, memory, ()


def test_the_script_beats_random_teams_and_is_even_with_itself():
    env = wrappers.AugmentObservation(jvec.make("Battle-v0"))
    script, uniform, legal = (jvec.evaluate(env, Team(i), range(1000)) for i in range(3))
    assert script.compare(uniform).difference.interval[0] > 0.5
    assert script.compare(legal).difference.interval[0] > 0.5
    assert legal.compare(uniform).difference.interval[0] > 0
    assert (script.agent_lengths["knights"] < script.lengths[:, None]).any()
    # Only a win lifts a return above 1.
    assert 0.42 < (script.scores() > 1).mean() < 0.54


@pytest.mark.slow
def test_empty_groups_are_left_out():
    env = jvec.make("Battle-v0", num_knights=0, num_archers=3, num_healers=0)
    assert env.action_space == {"archers": jvec.Discrete(8, (3,))}
    jvec.testing.check_env(env, skip=["x64", "vmap", "retracing"])


def test_the_program_does_not_grow_with_the_teams():
    def lines(count):
        def play(env, key):
            return jvec.rollout(env, env.scripted_policy, jvec.reset(env, key, 2), 128)

        env = Battle(num_knights=count, num_archers=count + 1, num_healers=count + 2)
        return jax.jit(play).lower(env, 0).as_text().count("\n")

    assert lines(30) <= lines(3)


@pytest.mark.parametrize(
    "options",
    [{"num_knights": 0, "num_archers": 0}, {"num_healers": -1}, {"size": 3}, {"hesitation": 2}],
)
def test_impossible_options_are_refused(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        jvec.make("Battle-v0", **options)


def test_frames_show_the_world(worlds, actions):
    after = advance(worlds, actions)["world"]
    frames = np.array([ENV.render(index(after, k)) for k in range(20)])
    assert (frames.shape, frames.dtype) == ((20, 256, 256, 3), np.uint8)
    assert len({frame.tobytes() for frame in frames}) == 20
