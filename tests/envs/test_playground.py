"""Step for step against MuJoCo Playground: copy a state across, step both, and compare."""

from pathlib import Path

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import pytest
from playground_reference import playground

import jvec

from helpers import assert_same, index
from mujoco_reference import assert_same_distribution

GO1, ROUGH, G1, PANDA = (
    f"Playground/{name}-v0"
    for name in (
        "Go1JoystickFlatTerrain",
        "Go1JoystickRoughTerrain",
        "G1JoystickFlatTerrain",
        "PandaPickCube",
    )
)
KEY = jax.random.key(0)
KEYS = jax.random.split(KEY, 600)
EXAMPLES = Path(__file__).parents[2] / "examples"


def play(reference, episodes, length, act, prepare=lambda episode, state: state):
    """Playground's states before and after each step, and the actions, stacked."""
    reset, step, found = jax.jit(reference.reset), jax.jit(reference.step), []
    for episode in range(episodes):
        state = prepare(episode, reset(KEYS[episode]))
        for _ in range(length):
            action = act(episode, state)
            found.append((state, action, state := step(state, action)))
            if state.done:
                break
    for state in (x for step in found for x in step[::2]):
        state.info["rng"] = None
    return jax.tree.map(lambda *x: np.array(x), *found)


def as_ours(id, env, state):
    """The world of a joystick task in Playground's `state`."""
    info, data = state.info, state.data
    world = jax.tree.map(jnp.zeros_like, jax.eval_shape(env.reset, KEY))
    if id == G1:
        clocks = info["push_step"], info["push_interval_steps"], info["phase"], info["phase_dt"][0]
    else:
        since, wait = info["steps_since_last_pert"], info["steps_until_next_pert"]
        clock = jnp.where(since < wait, since, wait + info["pert_steps"])
        bearing = jnp.arctan2(info["pert_dir"][1], info["pert_dir"][0])
        kick = info["pert_duration_seconds"], info["pert_mag"], bearing
        clocks = info["steps_until_next_cmd"], clock, wait, *kick
    feet = info["last_contact"], info["feet_air_time"], info["swing_peak"]
    return world._replace(
        qpos=data.qpos,
        qvel=data.qvel,
        command=info["command"],
        action=info["last_act"],
        feet=world.feet._make(feet),
        schedule=world.schedule._make(clocks),
    )


def assert_close(got, expected):
    for name, theirs in expected.items():
        np.testing.assert_allclose(np.float64(got[name]), theirs, 1e-7, 1e-6, err_msg=name)


def assert_joystick_steps_agree(id, env, before, actions, after, dynamics=None, ties=0):
    """In up to `ties` steps, MuJoCo's search may settle a contact on a height field its own way."""

    @jax.jit
    @jax.vmap
    def step(state, action):
        world = as_ours(id, env, state)._replace(dynamics=dynamics)
        world, reward, terminated = env.step(KEY, world, action)
        seen = {"state": env.observe(world), "privileged_state": env.global_state(world)}
        return world, seen | env.info(world) | {"reward": reward, "done": terminated}

    world, got = step(before, actions)
    errors = abs(world.qvel - after.data.qvel).max(1)
    assert (errors > 1e-6).sum() <= ties
    assert errors.max() < 0.02
    before, after, world, got = index((before, after, world, got), errors <= 1e-6)
    terms = {x.replace("/", "_"): after.metrics[x] for x in after.metrics if "reward/" in x}
    assert terms.keys() == {name for name in got if name.startswith("reward_")}
    miss = before.info["command"][:, :2] - after.obs["state"][:, :2]
    ending = {"reward": after.reward, "done": after.done, "tracking_error": np.hypot(*miss.T)}
    assert_close(got, after.obs | terms | ending)

    expected = jax.jit(jax.vmap(lambda state: as_ours(id, env, state)))(after)
    assert_same((world[:2], world[3:5]), (expected[:2], expected[3:5]), 1e-6)
    if id == G1:
        assert_same(world.schedule, expected.schedule, 1e-6)
    else:
        np.testing.assert_array_equal(world.schedule.clock, expected.schedule.clock)
        goes_on = (before.info["steps_until_next_cmd"] > 1) & (after.done == 0)
        counts = ((x.command, x.schedule.command_steps) for x in (world, expected))
        assert_same(*(index(x, goes_on) for x in counts), 0)
    return terms


def flail(size):
    """Each episode has larger actions than the last."""
    rng = np.random.default_rng(0)
    return lambda episode, state: rng.uniform(-1, 1, size) * 0.3 * 2**episode


def with_command(episode, state):
    state.info["command"] *= episode != 1
    return state


@pytest.mark.slow
@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize("id", [GO1, G1])
def test_float64_steps_of_a_joystick_task(id):
    """Every term has a weight, though some of G1's usually have none."""
    kicks = {"pert_config.enable": True, "pert_config.kick_wait_times": [0.1, 0.4]}
    theirs = {"noise_config.level": 0.0} | (kicks | {"Kp": 30.0, "Kd": 0.6} if id == GO1 else {})
    ours = {"kicks": True, "kp": 30, "kd": 0.6} if id == GO1 else {"max_contact_force": 200}
    if id == G1:
        unused = [
            x[:-7] for x, value in vars(jvec.make(id)).items() if "_weight" in x and not value
        ]
        theirs |= {f"reward_config.scales.{x}": 1e-3 for x in unused}
        theirs["reward_config.max_contact_force"] = 200.0
        ours |= {f"{x}_weight": 1e-3 for x in unused}
    env = jvec.make(id, noise_level=0, **ours)
    with playground(id, **theirs) as reference:
        steps = play(reference, 5, 60, flail(reference.action_size), with_command)
    terms = assert_joystick_steps_agree(id, env, *steps)
    assert [name for name, x in terms.items() if not x.any()] == []
    assert id == G1 or steps[2].data.xfrc_applied.any()


@pytest.mark.slow
@pytest.mark.usefixtures("x64")
def test_float64_steps_on_rough_ground_with_other_dynamics():
    env = jvec.make(ROUGH, noise_level=0, randomize=True)
    dynamics = jax.tree.map(np.array, env._draw_dynamics(KEY))
    with playground(ROUGH, **{"noise_config.level": 0.0}) as reference:
        model = reference.mj_model
        model.geom_friction[0, 0] = dynamics.friction
        model.dof_frictionloss *= dynamics.frictionloss_scale
        model.dof_armature *= dynamics.armature_scale
        model.body_mass *= dynamics.mass_scale
        model.body_mass[1] += dynamics.load
        model.body_ipos[1] += dynamics.centre_shift
        model.qpos0[7:] += dynamics.joint_offsets
        mujoco.mj_setConst(model, mujoco.MjData(model))
        steps = play(reference, 1, 60, flail(12))
    assert_joystick_steps_agree(ROUGH, env, *steps, dynamics, ties=2)
    assert steps[2].info["last_contact"].all(1).any()


@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize("id", [GO1, G1])
def test_starts_noise_commands_and_dynamics_in_distribution(id):
    env, keys = jvec.make(id, randomize=False), jax.random.split(jax.random.key(1), 600)
    with playground(id) as reference:
        from mujoco_playground import registry

        starts = jax.jit(jax.vmap(reference.reset))(KEYS)
        name = id[len("Playground/") : -3]
        varied, _ = registry.get_domain_randomizer(name)(reference.mjx_model, KEYS)
        assert (env.dt, env.max_steps) == (
            reference.dt,
            registry.get_default_config(name).episode_length,
        )
    ours, theirs = (
        jax.jit(jax.vmap(env.reset))(keys),
        jax.vmap(lambda x: as_ours(id, env, x))(starts),
    )

    def columns(*parts):
        return np.column_stack(jax.tree.leaves(parts))

    assert_same_distribution(*(columns(x[:6]) for x in (ours, theirs)))
    accelerometer = ours.obs.shape[1] + np.arange(3, 6)  # ours reads 0 at the start
    seen = np.c_[ours.obs, ours.privileged], np.array(starts.obs["privileged_state"])
    assert_same_distribution(*(np.delete(x, accelerometer, 1) for x in seen))

    due = ours.schedule._replace(**{"steps": 500} if id == G1 else {"command_steps": 1})
    due = ours._replace(schedule=jax.tree.map(lambda x, like: x + 0 * like, due, ours.schedule))
    drawn = jax.vmap(reference.sample_command)(KEYS, *[theirs.command] * (id == GO1))
    assert_same_distribution(jax.vmap(env._move_on)(KEYS[::-1], due).command, drawn)

    dynamics = jax.vmap(env._draw_dynamics)(keys)
    models = jax.vmap(env._varied)(dynamics)
    for field in "body_mass", "dof_armature", "dof_frictionloss", *["body_ipos"] * (id == GO1):
        assert_same_distribution(getattr(models, field), getattr(varied, field))
    friction = varied.geom_friction if id == GO1 else varied.pair_friction
    assert_same_distribution(dynamics.friction, friction[:, 0, 0])
    assert_same_distribution(dynamics.joint_offsets, varied.qpos0[:, 7:])


def test_g1_is_pushed_when_it_is_due():
    env = jvec.make(G1)
    world = jax.tree.map(jnp.zeros_like, jax.eval_shape(env.reset, KEY))

    def push(env, steps, key):
        schedule = world.schedule._replace(steps=steps, push_period=250)
        return env._disturb(key, world._replace(schedule=schedule))[0].qvel

    x, y, *others = jax.vmap(push, (None, None, 0))(env, 499, KEYS).T
    expected = np.random.default_rng(0).uniform([0.1, -np.pi], [2, np.pi], (2000, 2))
    assert_same_distribution(np.c_[np.hypot(x, y), np.arctan2(y, x)], expected)
    assert not np.any(others)
    assert not np.any([push(env, 500, KEY), push(env.replace(pushes=False), 499, KEY)])


@pytest.mark.slow
@pytest.mark.usefixtures("x64")
def test_float64_steps_and_starts_of_the_panda():
    env, rng = jvec.make(PANDA), np.random.default_rng(0)

    def prepare(episode, state):
        """Later episodes start with the cube between the fingers, or flying out of bounds."""
        grasp, qvel = env.model.keyframe("pickup"), np.eye(15)[9] * 9 * (episode == 3)
        pose = {"qpos": grasp.qpos, "ctrl": grasp.ctrl} if episode in (1, 2) else {}
        return state.replace(data=state.data.replace(qvel=qvel, **pose))

    def act(episode, state):
        """Wander, close the hand and lift, or press on the floor."""
        aim = [np.zeros(8), [0, -0.1, 0, 0, 0, 0, 0, -1], [0, 0.3, 0, 0, 0, 0, 0, 1], np.zeros(8)]
        return np.array(aim[episode]) + rng.uniform(-1, 1, 8) * (0.05 if episode else 1)

    with playground(PANDA) as reference:
        before, actions, after = play(reference, 4, 40, act, prepare)
        starts = jax.jit(jax.vmap(reference.reset))(KEYS)
        assert env.dt == reference.dt

    @jax.jit
    @jax.vmap
    def step(state, action):
        world = env.world_from(state.data.qpos, state.data.qvel, state.info["target_pos"])
        world = world._replace(ctrl=state.data.ctrl, has_reached=state.info["reached_box"] > 0)
        world, reward, terminated = env.step(KEY, world, action)
        return env.info(world) | {"obs": env.observe(world), "reward": reward, "done": terminated}

    ending = {"reward": after.reward, "done": after.done}
    assert_close(step(before, actions), {"obs": after.obs, "out_of_bounds": after.done} | ending)
    assert after.done.any()
    assert after.metrics["box_target"].any()
    assert not after.metrics["no_floor_collision"].all()
    ours = jax.jit(jax.vmap(env.reset))(jax.random.split(jax.random.key(1), 600))
    assert_same_distribution(
        np.c_[ours.qpos, ours.qvel, ours.ctrl, ours.target],
        np.c_[starts.data.qpos, starts.data.qvel, starts.data.ctrl, starts.info["target_pos"]],
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"feet": "FR"}, "feet must list"),
        ({"feet": ["paw"]}, "no site 'paw'; there are.*'FR'"),
        ({"keyframe": "sit"}, "no keyframe 'sit'"),
        ({"max_command": (1, 1)}, "max_command needs 3 numbers"),
        ({"command_chances": (1, 1, 2)}, "command_chances must be at most 1"),
        ({"kick_durations": 0.1}, "kick_durations must be a pair"),
        ({"xml_file": EXAMPLES / "crawler.xml"}, "needs a free joint first"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        jvec.reset(jvec.make(GO1, **options), 0)
