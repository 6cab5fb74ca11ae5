"""The engine against MuJoCo,: round robots, other masses, gradients and precision."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jvec
from jvec import physics

from mujoco_reference import (
    accelerations,
    assert_equals_mujoco,
    has_limit,
    in_mujoco,
    load,
    scale_masses,
    touching_bodies,
)
from random_robots import walkers

pytestmark = pytest.mark.usefixtures("x64")


def random_states(model, count):
    rng = np.random.default_rng(0)
    qpos = model.qpos0 + rng.uniform(-0.3, 0.3, (count, model.nq))
    return qpos, rng.normal(size=(count, model.nv)), rng.normal(size=(count, model.nu))


@pytest.mark.parametrize("seed", range(3))
def test_random_robots_step_as_in_mujoco(seed, tmp_path):
    """As written, with other numbers, and with those saved."""
    model, reference = load(walkers(seed))
    states = random_states(model, 64)
    step = jax.jit(jax.vmap(lambda *x: physics.step(*x, 2), (None, 0, 0, 0)))
    expected = [in_mujoco(reference, *state, 2) for state in zip(*states, strict=True)]
    assert_equals_mujoco(step(model, *states), expected)
    bodies = np.concatenate([touching_bodies(data) for data in expected])
    assert set(bodies.all(1)) == {False, True}
    assert any(map(has_limit, expected)) == reference.jnt_limited.any()

    masses = np.linspace(0.5, 2, reference.nbody)
    model = model.scaled(mass=masses, friction=0.6, motors=np.array([2, 3]))
    model = model.replace(gravity=np.array([1.0, 2, -3]))
    scale_masses(reference, masses)
    reference.geom_friction[:, 0] *= 0.6
    reference.actuator_gear[:, 0] *= [2, 3]
    reference.opt.gravity = 1, 2, -3
    expected = [in_mujoco(reference, *state, 2) for state in zip(*states, strict=True)]
    assert_equals_mujoco(step(model, *states), expected)

    physics.save(model, tmp_path / "robot.json")
    saved = physics.load(tmp_path / "robot.json").description
    for name in ["body_mass", "body_inertia", "body_invweight0", "dof_invweight0", "geom_friction"]:
        np.testing.assert_allclose(getattr(saved, name), getattr(reference, name), 1e-9, 1e-12)
    np.testing.assert_array_equal(saved.actuator_gear, reference.actuator_gear)
    np.testing.assert_array_equal(saved.gravity, reference.opt.gravity)


ODD_BODIES = """<mujoco><worldbody><geom type="plane" size="5 5 1" solref="0.04 -3"/>
    <body pos="0 0 0.09">{0}<geom size="0.1" density="{1}" solref="0.03 0.5"/></body>
    <body pos="1 0 0.09" simple="false">{0}<geom size="0.1" density="{1}" solref="-90 -4"/></body>
    <body pos="2 0 0.09"><joint axis="0 1 0" range="1 9" solreflimit="-500 0.5"/>
        <geom size="0.1" pos="0.1 0 0" density="{1}"/></body>
    </worldbody></mujoco>"""
SLIDE = '<joint type="slide" armature="2" range="0.01 1"/>'


def test_other_masses_and_solrefs_of_mixed_signs_act_as_in_a_recompiled_model(
    tmp_path, monkeypatch
):
    """MuJoCo weighs a "simple" body on a slide by a rule of its own."""
    monkeypatch.chdir(tmp_path)  # MuJoCo writes a log of its warnings
    model, _ = load(ODD_BODIES.format(SLIDE, 1000))
    heavy, reference = load(ODD_BODIES.format(SLIDE, 1500))
    assert reference.body_simple.tolist() == [1, 2, 0, 0]
    model = model.replace(body_mass=heavy.body_mass, body_inertia=heavy.body_inertia)
    got = accelerations(model, model.qpos0, -np.ones(3))
    np.testing.assert_allclose(got, in_mujoco(reference, model.qpos0, -1, [], 0).qacc, 1e-9)


PILE = """<mujoco><option timestep="0.005"/><worldbody>
    <geom type="plane" size="5 5 1"/>
    <geom type="cylinder" size="0.1 0.05" pos="0.33 0 0.1" conaffinity="2" contype="0"/>
    <body pos="0 0 0.095"><freejoint/><geom type="capsule" size="0.1 0.1" zaxis="1 0 0.02"/></body>
    <body pos="0.02 0 0.24"><joint name="lift" type="slide" range="0 1"/>
        <geom type="capsule" size="0.05 0.3" zaxis="1 0.3 -0.2" contype="3"/></body>
    </worldbody><actuator><motor joint="lift"/></actuator></mujoco>"""


@pytest.mark.slow
def test_gradients_through_contacts_equal_finite_differences():
    """With friction on the floor, two moving bodies, a cylinder's rim and a joint limit."""
    model, reference = load(PILE)
    qpos = model.qpos0 - 0.001 * np.eye(8)[7]
    data = in_mujoco(reference, qpos, 0, 0, 0)
    assert {*map(tuple, np.sort(touching_bodies(data)))} == {(0, 1), (1, 2), (0, 2)}
    assert has_limit(data)

    @jax.jit
    @jax.value_and_grad
    def outcome(x):
        changed = model.scaled(mass=x[0], friction=x[1], motors=x[2])
        changed = changed.replace(gravity=model.gravity * x[3])
        after = physics.step(changed, qpos + x[4:12] - 1, x[12:19] - 1.1, x[19:], 3)
        return jnp.sin(after.qvel + np.arange(7)).sum() + 0.01 * after.cfrc_ext.sum()

    x, steps = np.ones(20), 1e-7 * np.eye(20)
    differences = [(outcome(x + step)[0] - outcome(x - step)[0]) / 2e-7 for step in steps]
    gradient = outcome(x)[1]
    np.testing.assert_allclose(gradient, differences, 1e-4, 1e-6)
    assert np.count_nonzero(gradient) == 19  # all but the length of the quaternion


@pytest.mark.slow
def test_the_gradient_of_a_rollout_on_the_ground():
    env = jvec.make("HalfCheetah-v5")
    state = jvec.reset(env, 0)
    state = state.replace(world=state.world._replace(qpos=state.world.qpos.at[1].set(-0.1)))

    @jax.jit
    @jax.value_and_grad
    def total_reward(x):
        changed = env.replace(mass_scale=x[0], friction_scale=x[1], gravity=9.81 * x[2])
        return jvec.rollout(changed, lambda _, obs: x[3:] - 0.7, state, 3)[1].reward.sum()

    x, steps = np.ones(9), 1e-7 * np.eye(9)
    differences = [(total_reward(x + h)[0] - total_reward(x - h)[0]) / 2e-7 for h in steps]
    np.testing.assert_allclose(total_reward(x)[1], differences, 1e-4)


@pytest.mark.parametrize("shape", ["sphere", "capsule"])
def test_a_cylinder_pushes_as_in_mujoco_at_any_depth(shape):
    text = f"""<mujoco><worldbody>
        <geom type="cylinder" size="0.3 0.2" condim="1"/>
        <body><freejoint/><geom type="{shape}" size="0.1 0.25" condim="1"/></body>
        </worldbody></mujoco>"""
    model, reference = load(text)
    states = random_states(model, 300)
    states[0][:, :3] *= 1.3
    states[0][:, 3:] = np.random.default_rng(1).normal(size=(300, 4))
    got = jax.vmap(accelerations, (None, 0, 0))(model, *states[:2])
    expected = [in_mujoco(reference, *state, 0) for state in zip(*states, strict=True)]
    assert sum(data.contact.dist.min(initial=0) < -0.1 for data in expected) > 50
    # MuJoCo's search is iterative. Its error even spins a frictionless capsule about its axis.
    np.testing.assert_allclose(got[:, :5], [data.qacc[:5] for data in expected], 1e-5, 1e-3)
    np.testing.assert_allclose(got[:, 5], 0, atol=1e-6)


def test_a_capsule_that_stands_square_on_a_slope():
    slope = 'zaxis="0.3 0.4 1"'
    text = f"""<mujoco><worldbody><geom type="plane" size="1 1 1" pos="0 0 -0.2" {slope}/>
        <body><freejoint/><geom type="capsule" size="0.1 0.1" {slope}/></body>
        </worldbody></mujoco>"""
    model, reference = load(text)
    expected = in_mujoco(reference, model.qpos0, np.arange(6), [], 0).qacc
    with jax.enable_x64(False):
        got = accelerations(model, model.qpos0, np.arange(6))
    np.testing.assert_allclose(got, expected, 1e-4, 1e-2)


def test_inside_a_users_shard_map():
    model, _ = load(PILE)
    mesh, split = jax.make_mesh((2,), ("x",)), jax.P("x")

    def step(ctrl):
        return physics.step(model, model.qpos0, np.zeros(7), ctrl, 2).qvel

    mapped = jax.shard_map(step, mesh=mesh, in_specs=split, out_specs=split)
    assert (
        jax.eval_shape(mapped, jax.device_put(np.ones(2), jax.NamedSharding(mesh, split))).size
        == 14
    )


def test_float32_is_as_precise_far_from_the_origin():
    ball = (
        '<body pos="0 0 0.09"><freejoint/><geom size="0.1"/><geom size="0.1" pos="0.3 0 0"/></body>'
    )
    text = f'<mujoco><worldbody><geom type="plane" size="1 1 1"/>{ball}</worldbody></mujoco>'
    model, _ = load(text)
    with jax.enable_x64(False):
        step = jax.jit(lambda qpos: physics.step(model, qpos, np.ones(6), substeps=5).qvel)
        near, far = (step(model.qpos0 + x * np.eye(7)[0]) for x in (0, 1e4))
    np.testing.assert_array_equal(near, far)
