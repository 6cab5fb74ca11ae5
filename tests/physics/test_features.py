"""Actuators, constraints, shapes, sensors and flags against MuJoCo, a step at a time."""

import jax
import mujoco
import numpy as np
import pytest

from jvec import physics

from mujoco_reference import assert_equals_mujoco, in_mujoco, load
from random_robots import heap, mechanism

pytestmark = [pytest.mark.usefixtures("x64"), pytest.mark.slow]


def random_inputs(reference, count, spread):
    """Every argument of `step`, for each world."""
    rng, m = np.random.default_rng(0), reference
    shapes = {"qvel": [m.nv], "ctrl": [m.nu], "act": [m.na], "qfrc_applied": [m.nv]}
    shapes |= {"xfrc_applied": [m.nbody, 6], "mocap_pos": [m.nmocap, 3]}
    shapes |= {"mocap_quat": [m.nmocap, 4]}
    inputs = {name: rng.normal(size=[count, *shape]) for name, shape in shapes.items()}
    return inputs | {"qpos": m.qpos0 + rng.uniform(-1, 1, (count, m.nq)) * spread}


@jax.jit
def step(model, inputs):
    return jax.vmap(lambda x: physics.step(model, substeps=2, **x))(inputs)


def step_in_mujoco(reference, inputs, substeps=2):
    worlds = (dict(zip(inputs, x, strict=True)) for x in zip(*inputs.values(), strict=True))
    return [in_mujoco(reference, substeps=substeps, **world) for world in worlds]


@pytest.mark.parametrize(("seed", "integrator"), [(0, "Euler"), (1, "implicitfast"), (2, "RK4")])
def test_a_mechanism_as_written_and_with_other_numbers(seed, integrator):
    model, reference = load(mechanism(seed, integrator))
    inputs = random_inputs(reference, 32, 0.3)
    expected = step_in_mujoco(reference, inputs)
    assert_equals_mujoco(step(model, inputs), expected)
    assert set(np.concatenate([data.efc_type for data in expected])) == {0, 1, 2, 3, 4}

    rng, changes = np.random.default_rng(1), {}
    names = "body_ipos dof_damping dof_armature dof_frictionloss actuator_gainprm actuator_biasprm"
    for name in names.split():
        old = getattr(model, name)
        changes[name] = old * rng.uniform(0.5, 1.5, old.shape) + 0.01 * name.startswith("dof")
        getattr(reference, name)[tuple(map(slice, old.shape))] = changes[name]
    reference.body_sameframe = reference.body_simple = 0  # MuJoCo's short cuts no longer hold
    reference.geom_sameframe = 0
    mujoco.mj_setConst(reference, mujoco.MjData(reference))
    assert_equals_mujoco(step(model.replace(**changes), inputs), step_in_mujoco(reference, inputs))


@pytest.mark.parametrize(("seed", "cone"), [(0, "pyramidal"), (1, "elliptic")])
def test_a_heap_of_shapes(seed, cone):
    model, reference = load(heap(seed, cone))
    inputs = random_inputs(reference, 1500, np.tile([0.25, 0.25, 0.1, 1, 1, 1, 1], 5))
    starts = step_in_mujoco(reference, inputs, 0)
    is_shallow = [data.contact.dist.min(initial=0) > -0.07 for data in starts]
    inputs = {name: x[is_shallow][:96] for name, x in inputs.items()}
    expected = step_in_mujoco(reference, inputs)
    assert_equals_mujoco(step(model, inputs), expected)
    assert set(np.concatenate([data.contact.dim for data in expected])) >= {3, 4, 6}
    touching = np.concatenate([data.contact.geom for data in expected])
    assert len(np.unique(touching, axis=0)) == 5 + 6
    is_touched = np.array([data.sensordata[:5] > 0 for data in expected])
    assert np.count_nonzero(is_touched.any(0) & ~is_touched.all(0)) >= 4


SWITCHED = """<mujoco><option timestep="0.01"><flag {}/></option><worldbody>
    <geom type="plane" size="1 1 1" solref="0.005 1"/>
    <body pos="0 0 0.09" gravcomp="0.5"><geom size="0.1"/>
    <joint name="a" type="slide" stiffness="9" damping="9" frictionloss="2"/>
    <body pos="0.1 0 0.1"><geom size="0.1"/><joint name="b" axis="0 1 0" pos="0.1 0 0"
        range="10 20"/></body>
    </body></worldbody><equality><joint joint1="b"/></equality>
    <actuator><position joint="a" kp="9" ctrlrange="0 1"/></actuator></mujoco>"""
FLAGS = "constraint equality frictionloss limit contact spring damper gravity clampctrl"
FLAGS += " filterparent actuation refsafe eulerdamp spring+damper"


@pytest.mark.parametrize("flags", FLAGS.split())
def test_a_flag(flags):
    state = np.array([-0.01, 0.1]), np.array([-0.1, 0.2]), np.array([2.0])
    model, reference = load(SWITCHED.format(" ".join(f'{x}="disable"' for x in flags.split("+"))))
    expected = in_mujoco(reference, *state, 1).qvel
    got = jax.jit(lambda *state: physics.step(model, *state).qvel)(*state)
    np.testing.assert_allclose(got, expected, 1e-9)
    assert abs(expected - in_mujoco(load(SWITCHED.format(""))[1], *state, 1).qvel).max() > 1e-6


CLAMP = """<mujoco><option cone="elliptic" integrator="implicitfast"/><worldbody>
    <geom type="box" size="0.3 0.3 0.1" condim="4"/>
    <body pos="0.1 0 0.148" euler="0.1 0.2 20"><freejoint/><geom type="box" size="0.1 0.1 0.05"/>
        <site name="s" size="0.3"/></body>
    <body pos="0.09 0 0.24"><joint name="a" type="slide" frictionloss="1"/>
        <geom size="0.05"/></body>
    </worldbody><actuator><position joint="a" kp="50" kv="3"/></actuator>
    <sensor><touch site="s"/><accelerometer site="s"/></sensor></mujoco>"""


def test_gradients_through_boxes_an_elliptic_cone_and_sensors():
    model, reference = load(CLAMP)
    assert in_mujoco(reference, model.qpos0, 0, 0, 0).ncon >= 5
    names = "body_ipos", "dof_frictionloss", "actuator_biasprm", "geom_friction"

    @jax.jit
    @jax.value_and_grad
    def outcome(x):
        changes = {name: (getattr(model, name) + 0.01) * x[i] for i, name in enumerate(names)}
        after = physics.step(model.replace(**changes), model.qpos0 * x[4], x[5:12] - 0.9, x[12:], 2)
        return after.qvel @ np.arange(7) + 0.01 * after.sensordata.sum()

    x, steps = np.ones(13), 1e-6 * np.eye(13)
    differences = [(outcome(x + step)[0] - outcome(x - step)[0]) / 2e-6 for step in steps]
    np.testing.assert_allclose(outcome(x)[1], differences, 1e-4)
    assert np.all(differences)
