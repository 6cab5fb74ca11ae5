"""Step for step against Gymnasium: copy a state across, step both, and compare.

float64 runs on XLA, and float32 in a kernel. With `-s`, pytest prints the errors.
"""

import dataclasses
import functools
import inspect
from pathlib import Path

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import jvec

from helpers import assert_same, index
from mujoco_reference import IDS, has_limit, make_converged, scale_masses, touching_bodies

WORLDS = 256
EVERY_ID = pytest.mark.parametrize("id", IDS)
WITH_FLOOR = {"Hopper-v5", "Walker2d-v5", "HalfCheetah-v5", "Ant-v5"}
WITH_SELF_CONTACT = {"Hopper-v5", "Humanoid-v5", "HumanoidStandup-v5", "Pusher-v5"}


def reference_for(id, **options):
    reference = make_converged(id, **options)
    reference.reset(seed=0)
    return reference


def contorted(reference, rng):
    """Joints anywhere in their ranges or just past them, lowered until something just touches."""
    model, data = reference.model, reference.data
    joints = model.jnt_qposadr[model.jnt_limited == 1]
    low, high = model.jnt_range[model.jnt_limited == 1].T
    is_pusher = model.nq == 11
    while True:
        qpos = model.qpos0 + rng.normal(size=model.nq) * 0.7
        qpos[joints] = np.clip(rng.uniform(2 * low - high, 2 * high - low), low - 0.02, high + 0.02)
        if is_pusher:  # the cylinder goes to the fingers
            reference.set_state(qpos, np.zeros(model.nv))
            qpos[7:9] = (data.body("tips_arm").xpos - [0.45, -0.05, 0])[1::-1]
            qpos[7:] += rng.uniform(-0.12, 0.12, 4)
        reference.set_state(qpos, rng.normal(size=model.nv))
        if data.contact.dist.min(initial=0) > -0.015 and (not is_pusher or data.nefc > 9):
            return data.qpos.copy(), data.qvel.copy()


@functools.cache
def cases(id):
    """`qpos, qvel, action`, as float32 can hold them. Play goes on after a fall."""
    reference, rng, states = reference_for(id), np.random.default_rng(0), []
    bounds = reference.model.actuator_ctrlrange.T
    for i in range(WORLDS * 3 // 4):
        if i % 48 == 0:
            reference.reset()
        states.append((reference.data.qpos.copy(), reference.data.qvel.copy()))
        for _ in range(3):
            reference.step(rng.uniform(*bounds))
    states += [contorted(reference, rng) for _ in range(WORLDS // 4)]
    actions = rng.uniform(*1.2 * bounds, (WORLDS, reference.model.nu))
    return tuple(np.float32(x).astype(float) for x in (*zip(*states, strict=True), actions))


def in_gymnasium(reference, qpos, qvel, action, steps):
    """The first observation, and each step's outcome, stacked over the cases."""

    def play(qpos, qvel, action):
        reference.reset()
        reference.set_state(qpos, qvel)
        results = [reference._get_obs()]
        for _ in range(steps):
            obs, reward, terminated, _, info = reference.step(action)
            state = {"qpos": reference.data.qpos.copy(), "qvel": reference.data.qvel.copy()}
            results.append({"obs": obs, "reward": reward, "terminated": terminated} | info | state)
        return results

    return jax.tree.map(lambda *x: np.array(x), *map(play, qpos, qvel, action))


@jax.jit
@functools.partial(jax.vmap, in_axes=(None, 0, 0))
def start(env, qpos, qvel):
    return env.world_from(qpos, qvel)


@jax.jit
@functools.partial(jax.vmap, in_axes=(None, 0, 0))
def advance(env, world, action):
    world, reward, terminated = env.step(None, world, action)
    outcome = {"obs": env.observe(world), "reward": reward, "terminated": terminated}
    return world, outcome | env.info(world) | {"qpos": world.qpos, "qvel": world.qvel}


def other_options(id):
    """Another value for every option of Gymnasium's that needs no new compile."""

    def changed(name, value):
        if isinstance(value, bool):
            return not value
        if isinstance(value, tuple):
            return (-0.5, 0.01) if "cost" in name else tuple(0.9 * x + 0.02 for x in value)
        return 1.7 * value

    env = jvec.make(id)
    theirs = inspect.signature(type(gymnasium.make(id).unwrapped)).parameters
    ignored = {"uph_cost_weight"}  # by Gymnasium
    return {
        field.name: changed(field.name, getattr(env, field.name))
        for field in dataclasses.fields(env)
        if field.name in theirs.keys() - ignored and field.metadata.get("pytree_node", True)
    }


def assert_steps_as_gymnasium(id, chosen, steps, **options):
    env, (qpos, qvel, action) = jvec.make(id, **options), index(cases(id), chosen)
    first_obs, *outcomes = in_gymnasium(reference_for(id, **options), qpos, qvel, action, steps)
    world = start(env, qpos, qvel)
    np.testing.assert_allclose(jax.jit(jax.vmap(env.observe))(world), first_obs, 0, 1e-6)
    errors = []
    for expected in outcomes:
        world, got = advance(env, world, action)
        assert not got.pop("diverged").any()
        assert got.keys() == expected.keys()
        for name, ours in got.items():
            np.testing.assert_allclose(ours, expected[name], 0, 1e-6, err_msg=name)
        errors.append(abs(got["qvel"] - expected["qvel"]).max())
    return errors[0]


HUMANOIDS_SLOW = pytest.mark.parametrize(
    "id", [pytest.param(id, marks=[pytest.mark.slow] * ("Humanoid" in id)) for id in IDS]
)


@pytest.mark.usefixtures("x64")
@HUMANOIDS_SLOW
def test_float64_steps(id):
    """A second step starts from positions that, as in Gymnasium, lag behind `qpos`."""
    worst = assert_steps_as_gymnasium(id, np.s_[:], 2)
    print(f"\n{id}, float64: worst error in qvel {worst:.0e}")
    assert_steps_as_gymnasium(id, np.s_[:], 1, **other_options(id))


@EVERY_ID
def test_the_cases_reach_limits_the_floor_and_self_contact(id):
    reference, limits, bodies = reference_for(id), 0, []
    for qpos, qvel, _ in zip(*cases(id), strict=True):
        reference.set_state(qpos, qvel)
        limits += has_limit(reference.data)
        bodies.append(touching_bodies(reference.data))
    bodies = np.concatenate(bodies)
    assert limits > 20
    assert bodies.all(1).sum() >= 5 or id not in WITH_SELF_CONTACT
    if id in WITH_FLOOR or "Humanoid" in id:
        assert (np.sort(bodies) == [0, 1]).all(1).any(), "the torso never lay on the floor"


class GivenOrRandom(jvec.Policy):
    """Plays its memory, or at random where that is NaN. So one kernel serves every test."""

    bound: np.ndarray

    def act(self, key, obs, memory):
        drawn = self.bound * jvec.random.uniform(key, memory.shape, minval=-1, maxval=1)
        return jnp.where(jnp.isnan(memory), drawn, memory), memory, None


def in_kernel(env, state):
    policy = GivenOrRandom(np.float32(env.action_space.high))
    state, traj = jvec.rollout(env, policy, state, 1, backend="kernel")
    return state, index(traj, 0)


def fresh(env):
    return jvec.reset(env, 0, WORLDS, memory=np.full(env.action_space.shape, np.nan, np.float32))


def at_the_cases(env, id):
    qpos, qvel, action = cases(id)
    return fresh(env).replace(world=start(env, qpos, qvel), memory=jnp.asarray(action))


@HUMANOIDS_SLOW
def test_float32_in_a_kernel(id):
    """One test, so that one worker compiles it."""
    env = jvec.make(id, max_steps=100)
    check_single_steps(env, id)
    check_random_play(env, id)
    check_a_world_that_blows_up(env, id)
    pictures = [env.render(index(at_the_cases(env, id).world, i)) for i in (0, -1)]
    assert (pictures[0].dtype, pictures[0].shape) == (np.uint8, (256, 256, 3))
    assert (pictures[0] != pictures[1]).any()


def check_single_steps(env, id):
    """An error is relative to the largest speed, or to 1 if that is smaller."""
    (_, expected), reference = in_gymnasium(reference_for(id), *cases(id), 1), reference_for(id)
    _, step = in_kernel(env, at_the_cases(env, id))
    np.testing.assert_array_equal(step.terminated, expected["terminated"])
    np.testing.assert_allclose(step.reward, expected["reward"], 1e-4, 1e-3)
    assert step.next_obs.shape[1:] == reference.observation_space.shape

    scale = np.maximum(abs(expected["obs"]).max(1), 1)
    errors = abs(step.next_obs - expected["obs"]).max(1) / scale
    print(f"\n{id}, float32: median {np.median(errors):.0e}, worst {errors.max():.0e}")
    assert np.median(errors) < 1e-5
    assert errors.max() < 1e-3


def check_random_play(env, id):
    state, returns, lengths = fresh(env), np.zeros(WORLDS), np.zeros(WORLDS, int)
    for _ in range(env.max_steps):
        state, step = in_kernel(env, state)
        returns += step.reward * (step.episode == 0)
        lengths += step.episode == 0

    reference = gymnasium.make(id, max_episode_steps=env.max_steps)
    reference = gymnasium.wrappers.RecordEpisodeStatistics(reference)
    reference.action_space.seed(0)
    for seed in range(100):
        reference.reset(seed=seed)
        while not any(reference.step(reference.action_space.sample())[2:4]):
            pass
    for ours, theirs in (returns, reference.return_queue), (lengths, reference.length_queue):
        print(f"{id}, random play: {np.mean(ours):.4g} against {np.mean(theirs):.4g}")
        assert stats.ks_2samp(ours, theirs, method="asymp").pvalue > 0.002


def check_a_world_that_blows_up(env, id):
    state = at_the_cases(env, id)
    qpos, qvel = np.array(state.world.qpos), np.array(state.world.qvel)
    qpos[3, 0], qpos[4, -1], qvel[5, 0], qvel[6, 1] = np.nan, np.inf, np.nan, 1e20
    broken = state.world._replace(qpos=jnp.asarray(qpos), qvel=jnp.asarray(qvel))
    after, step = in_kernel(env, state.replace(world=broken))
    assert step.terminated[3:7].all()
    assert np.isnan(step.reward[3:7]).all()
    assert np.flatnonzero(step.info["diverged"]).tolist() == [3, 4, 5, 6]
    assert all(np.isfinite(x).all() for x in jax.tree.leaves(after.world))
    others = np.r_[:3, 7:WORLDS]
    assert_same(index(step, others), index(in_kernel(env, state)[1], others), 0)


@EVERY_ID
def test_starts_spaces_and_options_are_gymnasiums(id):
    env, reference = jvec.make(id), gymnasium.make(id).unwrapped
    assert env.max_steps == gymnasium.spec(id).max_episode_steps
    assert env.dt == reference.dt
    np.testing.assert_allclose(env.action_space.high, reference.action_space.high)
    np.testing.assert_allclose(env.action_space.low, reference.action_space.low)
    for name, option in inspect.signature(type(reference)).parameters.items():
        if name not in ("xml_file", "default_camera_config", "kwargs"):
            assert getattr(env, name) == option.default, name
        elif name == "xml_file":
            assert jvec.make(id, xml_file=option.default) == env

    def draw(seed):
        reference.reset(seed=seed)
        return reference.state_vector()

    qpos, qvel = jax.jit(jax.vmap(env._start))(jax.random.split(jax.random.key(0), 1000))
    ours, theirs = np.c_[qpos, qvel], np.float32([draw(seed) for seed in range(1000)])
    if id in ("Reacher-v5", "Pusher-v5"):  # the distance of the target or the cylinder
        place = np.s_[:, 2:4] if id == "Reacher-v5" else np.s_[:, 7:9]
        ours, theirs = (np.c_[x, np.linalg.norm(x[place], axis=1)] for x in (ours, theirs))
    assert stats.ks_2samp(ours, theirs, method="asymp").pvalue.min() > 1e-4


@pytest.mark.parametrize("id", [id for id in IDS if id in WITH_FLOOR or "Humanoid" in id])
def test_options_that_change_the_observation(id):
    env, (qpos, qvel, _) = jvec.make(id), cases(id)
    world = index(start(env, qpos, qvel), 60)
    for name in (f.name for f in dataclasses.fields(env) if f.name.endswith("_observation")):
        reference = reference_for(id, **{name: False})
        reference.set_state(qpos[60], qvel[60])
        obs = jax.jit(env.replace(**{name: False}).observe)(world)
        np.testing.assert_allclose(obs, reference._get_obs(), 1e-4, 1e-4)


@pytest.mark.usefixtures("x64")
def test_another_file_frame_skip_and_main_body(tmp_path):
    text = Path(gymnasium.make("Ant-v5").unwrapped.fullpath).read_text()
    # Without the floor's contacts, it compiles sooner.
    text = text.replace('gear="150"', 'gear="90"').replace('conaffinity="1"', 'conaffinity="0"')
    (path := tmp_path / "ant.xml").write_text(text)
    options = {"xml_file": str(path), "frame_skip": 2, "main_body": "aux_1"}
    assert_steps_as_gymnasium("Ant-v5", np.s_[::8], 2, **options)


def test_the_height_of_standing_up_has_a_weight():
    env = jvec.make("HumanoidStandup-v5", uph_cost_weight=2)
    world = index(start(env, *cases("HumanoidStandup-v5")[:2]), 0)
    terms = env._score(world, world, np.zeros(17))[2]
    assert terms["reward_linup"] == pytest.approx(2 * world.qpos[2] / 0.003)


def draw_physics(key):
    mass, friction, motors, gravity = jvec.random.uniform(key, 4, minval=0.5, maxval=1.5)
    scales = {"mass_scale": mass, "friction_scale": friction, "motor_scale": motors}
    return scales | {"gravity": 9.81 * gravity}


@pytest.mark.usefixtures("x64")
def test_randomized_physics_in_a_kernel():
    env = jvec.Randomize(jvec.make("Hopper-v5", terminate_when_unhealthy=False), draw_physics)
    first = jvec.reset(env, 0, 5)
    last, traj = jvec.rollout(env, jvec.random_policy(env), first, 40, backend="kernel")
    for i in range(5):
        drawn, reference = index(first.world.parameters, i), reference_for("Hopper-v5")
        model = reference.model
        scale_masses(model, float(drawn["mass_scale"]))
        model.geom_friction *= drawn["friction_scale"]
        model.actuator_gear *= drawn["motor_scale"]
        model.opt.gravity[2] = -drawn["gravity"]
        reference.set_state(first.world.inner.qpos[i], first.world.inner.qvel[i])
        for action in np.array(traj.action[:, i]):
            reference.step(action)
        np.testing.assert_allclose(last.world.inner.qvel[i], reference.data.qvel, 0, 1e-6)


def test_speed_is_paid_as_exactly_after_a_long_run():
    env = jvec.make("HalfCheetah-v5", max_steps=100)
    state = fresh(env)
    far = state.world._replace(qpos=state.world.qpos.at[:, 0].add(5000))
    rewards = (in_kernel(env, x)[1].reward for x in (state, state.replace(world=far)))
    np.testing.assert_array_equal(*rewards)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: jvec.make("Hopper-v5", healthy_z_range=0.7), "healthy_z_range must be a pair"),
        (lambda: jvec.make("Hopper-v5", healthy_z_range=[2, 1]), "in that order"),
        (lambda: jvec.make("Hopper-v5", mass_scale=0), "mass_scale must be above 0"),
        (lambda: jvec.make("Hopper-v5", mass_scale=(1, 2)).model, "mass needs 1 factor or 5"),
        (lambda: jvec.make("Hopper-v5", gravity=-9.81), "gravity must be at least 0"),
        (lambda: jvec.make("Hopper-v5", gravity=(0, 0, 9)).model, "gravity must be one number"),
        (lambda: jvec.make("Ant-v5", main_body="head"), "main_body.*torso"),
        (lambda: jvec.make("Ant-v5").world_from(np.ones(14), np.ones(14)), r"qpos.*\(15,\)"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()
