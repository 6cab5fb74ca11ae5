"""Step for step against dm_control: copy a state across, step both, and compare.

float64 runs on XLA, and float32 in a kernel.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jvec

from helpers import index
from mujoco_reference import assert_same_distribution, converge
from reference_models import dm_control_task

IDS = [id for id in jvec.list_envs() if id.startswith("dm_control/")]
WORLDS = 256


def marked(ids):
    is_costly = lambda id: any(x in id for x in ("humanoid", "manipulator", "swimmer15"))  # noqa: E731
    return pytest.mark.parametrize(
        "id", [pytest.param(id, marks=[pytest.mark.slow] * is_costly(id)) for id in ids]
    )


def target_of(id, physics):
    """dm_control writes it into the model."""
    model = physics.named.model
    if "finger-turn" in id:
        return (model.site_pos["target"] - model.body_pos["spinner"])[::2]
    if "manipulator" in id:
        w, _, y, _ = model.body_quat["target_ball"]
        return np.append(model.body_pos["target_ball"][::2], 2 * np.arctan2(y, w))
    size = 3 if "fish-swim" in id else 2 if "reacher" in id or "swimmer" in id else 0
    return model.geom_pos["target"][:size].copy() if size else np.zeros(0)


def state_of(id, physics):
    return physics.data.qpos.copy(), physics.data.qvel.copy(), target_of(id, physics)


def near_success(id, physics, rng):
    """Move to where the reward changes, which random play seldom finds."""
    data, model = physics.data, physics.named.model
    jitter = rng.normal(size=physics.model.nq)
    with_data = physics.named.data
    if any(x in id for x in ("acrobot", "cartpole", "pendulum", "point_mass")):
        data.qpos = jitter * (0.02 if "point_mass" in id else 0.12)
    elif "ball_in_cup" in id:
        data.qpos, data.qvel = np.array([0, 0, 0, 0.35]) + 0.015 * jitter, 0
    elif "finger-spin" in id:
        data.qpos[:2], data.qvel[2] = -1.5, -20 + 10 * jitter[0]
    elif "finger-turn" in id:
        data.qpos[2] = np.arctan2(*target_of(id, physics)) + 0.4 * jitter[0]
    elif any(x in id for x in ("hopper", "walker", "humanoid", "cheetah")):
        data.qpos, data.qvel = physics.model.qpos0 + 0.03 * jitter, 0
        data.qvel[int("walker" in id)] = rng.uniform(-1, 12) * rng.uniform()
    elif "manipulator" in id:
        model.body_pos["target_ball", ::2] = with_data.xpos["ball"][::2] + 0.02 * jitter[:2]
    elif "fish-swim" in id:
        model.geom_pos["target"] = with_data.geom_xpos["mouth"] + 0.05 * jitter[:3]
    elif "reacher" in id or "swimmer" in id:
        tip, spread = ("finger", 0.02) if "reacher" in id else ("nose", 0.1)
        model.geom_pos["target", :2] = with_data.geom_xpos[tip][:2] + spread * jitter[:2]


@functools.cache
def cases(id):
    """States that float32 can hold, actions, and what dm_control makes of them."""
    reference, rng, found = dm_control_task(id), np.random.default_rng(0), []
    physics, size = reference.physics, reference.action_spec().shape
    converge(physics.model.ptr)
    for i in range(WORLDS):
        if i % 32 == 0:
            reference.reset()
        held = rng.uniform(-1, 1, size)
        for _ in range(6):
            reference.step(held)
        if i % 32 >= 24:
            near_success(id, physics, rng)
        physics.data.qpos, physics.data.qvel = map(np.float32, state_of(id, physics)[:2])
        physics.data.ctrl = 0
        physics.after_reset()
        state, first = state_of(id, physics), reference.task.get_observation(physics)
        first, action = (
            jax.tree.map(np.array, dict(first)),
            np.float32(rng.uniform(-1.2, 1.2, size)),
        )
        step = reference.step(action.astype(float))
        assert step.mid()
        found.append(
            (state, action, first, jax.tree.map(np.array, dict(step.observation)), step.reward)
        )
    return jax.tree.map(lambda *x: np.array(x, float), *found)


def assert_close(got, expected, tolerance):
    assert jax.tree.map(np.shape, got) == jax.tree.map(np.shape, expected)
    for name in got:
        np.testing.assert_allclose(got[name], expected[name], 0, tolerance, err_msg=name)


@pytest.mark.usefixtures("x64")
@marked(IDS)
def test_float64_steps(id):
    env, (state, action, first_obs, obs, reward) = jvec.make(id), cases(id)

    @jax.jit
    @jax.vmap
    def play(state, action):
        start = env.world_from(*state)
        world, reward, terminated = env.step(None, start, action)
        return env.observe(start), env.observe(world) | {"reward": reward}, terminated

    got_first, got, terminated = play(state, action)
    assert_close(got_first, first_obs, 1e-6)
    assert_close(got, obs | {"reward": reward}, 1e-6)
    assert not terminated.any()
    assert np.ptp(reward) > 0.3
    assert "touch" not in obs or obs["touch"].any()


class Given(jvec.Policy):
    def act(self, key, obs, memory):
        return memory, memory, None


@pytest.mark.slow
@pytest.mark.parametrize(
    "id", [*{type(jvec.make(id)): id for id in IDS}.values(), "dm_control/cartpole-balance-v0"]
)
def test_float32_steps_and_starts_in_a_kernel(id):
    env, (state, action, _, obs, reward) = jvec.make(id, max_steps=1), cases(id)
    blank = jvec.reset(env, 0, WORLDS, memory=np.zeros(action.shape[1], np.float32))
    qpos, qvel, target = (jnp.asarray(x, float) for x in state)
    world = blank.world._replace(qpos=qpos, qvel=qvel.at[-1].set(jnp.nan), target=target)
    before = blank.replace(world=world, memory=jnp.asarray(action, float))
    after, traj = jvec.rollout(env, Given(), before, 1, backend="kernel")

    step, broken = index(traj, np.s_[0, :-1]), index(traj, np.s_[0, -1])
    assert (broken.terminated, np.isnan(broken.reward), step.terminated.any()) == (
        True,
        True,
        False,
    )
    ours, theirs = (
        np.hstack([x.reshape(len(x), -1) for x in jax.tree.leaves(tree)])
        for tree in ((step.next_obs, step.reward), index((obs, reward), np.s_[:-1]))
    )
    errors = abs(ours - theirs).max(1) / abs(theirs).max(1).clip(1)
    assert np.median(errors) < 2e-5
    assert np.quantile(errors, 0.95) < 1e-3

    reference = dm_control_task(id, seed=1)
    starts = [reference.reset() and np.hstack(state_of(id, reference.physics)) for _ in range(600)]
    assert_same_distribution(np.r_[np.hstack(after.world[:3]), np.hstack(blank.world[:3])], starts)

    pictures = [env.render(index(after.world, i)) for i in (0, 1)]
    assert (pictures[0] != pictures[1]).any()


def test_the_ids_times_and_actions_are_dm_controls():
    references = {id: dm_control_task(id) for id in IDS}
    from dm_control import suite

    assert {f"dm_control/{domain}-{task}-v0" for domain, task in suite.BENCHMARKING} == set(IDS)
    for id, reference in references.items():
        env, spec = jvec.make(id), reference.action_spec()
        assert env.dt == pytest.approx(reference.control_timestep())
        np.testing.assert_array_equal(env.action_space.low, spec.minimum)
        np.testing.assert_array_equal(env.action_space.high, spec.maximum)
        reference.reset()
        endings = [reference.step(np.zeros(spec.shape)) for _ in range(env.max_steps)][-2:]
        assert [(x.last(), x.discount) for x in endings] == [(False, 1), (True, 1)]


def test_the_manipulator_can_be_blind():
    env = jvec.make("dm_control/manipulator-bring_ball-v0", fully_observable=False)
    assert set(env.observation_space) == {"arm_pos", "arm_vel", "touch"}


def test_a_model_with_no_clear_start_diverges(tmp_path):
    model = jvec.make("dm_control/ball_in_cup-catch-v0").model
    jvec.physics.save(model, path := tmp_path / "crowded.json")
    path.write_text(path.read_text().replace("[0.025, 0.0, 0.0]", "[2.5, 0.0, 0.0]"))
    env = jvec.make("dm_control/ball_in_cup-catch-v0", xml_file=path)
    assert np.isnan(jvec.reset(env, 0).world.qpos).all()


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: jvec.make("dm_control/swimmer-swimmer6-v0", n_links=4), "n_links must be 6 or 15"),
        (
            lambda: jvec.make("dm_control/walker-run-v0", move_speed=-1),
            "move_speed must be at least",
        ),
        (lambda: jvec.envs.DMCReacher().world_from([0, 0], [0, 0], [1]), r"target.*\(2,\)"),
        (lambda: jvec.envs.DMCReacher().world_from([0], [0, 0]), r"qpos.*\(2,\)"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()
