"""Long runs in float32, which single steps miss: piles, grasps, and the bound on contacts."""

import jax
import numpy as np
import pytest

import jvec
from jvec import physics

from mujoco_reference import in_mujoco, load

pytestmark = pytest.mark.slow

TOWER = """<mujoco><option cone="{}"/><worldbody><geom type="plane" size="1 1 1"/>
    <body pos="0 0 0.051"><freejoint/><geom type="box" size="0.1 0.1 0.05"/></body>
    <body pos="0.02 0 0.155"><freejoint/><geom type="box" size="0.1 0.1 0.05"/></body>
    <body pos="0 0.01 0.26" euler="0 0 30"><freejoint/>
        <geom type="box" size="0.07 0.06 0.05"/></body>
    <body pos="0 0 0.35"><freejoint/><geom type="capsule" size="0.03 0.1" zaxis="1 0 0"/></body>
    </worldbody></mujoco>"""
GRIPPER = """<mujoco><option cone="{}" impratio="10" integrator="implicitfast"/>
    <default><joint type="slide" damping="2"/><geom type="box" condim="4"/></default>
    <worldbody><geom type="plane" size="1 1 1"/>
    <body pos="0 0 0.02"><freejoint/><geom size="0.02 0.02 0.02"/></body>
    <body pos="0 0 0.03" gravcomp="1"><joint name="lift" damping="40"/>
        <geom size="0.05 0.01 0.01" pos="0 0 0.05"/>
        <body pos="0.026 0 0"><joint name="left" axis="-1 0 0"/>
            <geom size="0.005 0.01 0.02"/></body>
        <body pos="-0.026 0 0"><joint name="right" axis="1 0 0"/>
            <geom size="0.005 0.01 0.02"/></body>
    </body></worldbody>
    <equality><joint joint1="left" joint2="right"/></equality>
    <actuator><position joint="lift" kp="300"/><motor joint="left"/></actuator></mujoco>"""


def run(model, ctrl, substeps):
    return jax.jit(lambda: physics.step(model, model.qpos0, np.zeros(model.nv), ctrl, substeps))()


@pytest.mark.parametrize("cone", ["pyramidal", "elliptic"])
def test_a_tower_comes_to_rest_as_in_mujoco(cone):
    model, reference = load(TOWER.format(cone))
    got, expected = run(model, None, 1000), in_mujoco(reference, model.qpos0, 0, [], 1000)
    assert expected.ncon >= 14
    assert abs(got.qvel).max() < max(1e-3, 2 * abs(expected.qvel).max())
    np.testing.assert_allclose(got.xpos, expected.xpos, atol=1e-4)


@pytest.mark.parametrize("cone", ["pyramidal", "elliptic"])
def test_a_gripper_lifts_a_cube_and_holds_it_as_in_mujoco(cone):
    (model, reference), ctrl = load(GRIPPER.format(cone)), np.array([0.1, 9])
    got, expected = run(model, ctrl, 1000), in_mujoco(reference, model.qpos0, 0, ctrl, 1000)
    assert expected.xpos[1, 2] > 0.09
    assert abs(got.qvel).max() < max(1e-3, 2 * abs(expected.qvel).max())
    np.testing.assert_allclose(got.xpos, expected.xpos, atol=1e-4)


def test_a_world_with_too_many_contacts_says_so_and_diverges_alone():
    balls = "".join(f'<body pos="{x} 0 0"><freejoint/><geom size="0.6"/></body>' for x in range(3))
    model = physics.load(f"<mujoco><worldbody>{balls}</worldbody></mujoco>", max_contacts=1)
    qpos = np.stack([model.qpos0, model.qpos0 - np.eye(21)[0]])  # two contacts, and then one
    got = jax.vmap(lambda qpos: physics.step(model, qpos, np.zeros(18), substeps=3))(qpos)
    assert got.too_many_contacts.tolist() == got.diverged.tolist() == [True, False]
    assert got.qvel[1, 12] > 0


def test_a_kernel_finds_the_same_contacts_as_xla():
    """Its lanes have lists of different lengths."""
    model = physics.load(TOWER.format("elliptic"))

    class Tower(jvec.Env):
        action_space = jvec.Discrete(1)

        def reset(self, key):
            return model.qpos0 + 0.01 * jvec.random.uniform(key, model.nq, minval=-1, maxval=1)

        def observe(self, world):
            return world

        def step(self, key, world, action):
            return physics.step(model, world, np.zeros(model.nv), substeps=5).qpos, 0.0, False

    env = Tower()
    state, policy = jvec.reset(env, 0, 20), jvec.random_policy(env)
    kernel, xla = (jvec.rollout(env, policy, state, 1, backend=x)[1] for x in ("kernel", "xla"))
    assert abs(xla.next_obs - xla.obs).max() > 0.005
    np.testing.assert_allclose(kernel.next_obs, xla.next_obs, atol=1e-4, equal_nan=False)
